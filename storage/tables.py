"""The one reader and the one writer of users' tables."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ..core import InputError
from .columns import column_key
from .options import TableOptions
from .store import open_parent


def read_table(
    source: str | Path | pd.DataFrame, options: TableOptions | None = None, *, text_columns: Iterable[str] = ()
) -> pd.DataFrame:
    """Columns of a file with no header are `column_1`, `column_2`, ... `text_columns` stay text, as written."""
    if isinstance(source, pd.DataFrame):
        frame = source.reset_index(drop=True)
        frame.attrs = {"has_header": True, "notes": [], "doubts": {}}
        return frame
    store, key = open_parent(source)
    try:
        data = store.read(key)
    except FileNotFoundError:
        raise InputError(f"{source} does not exist; check the path") from None
    if key.endswith(".parquet"):
        return store.read_frame(key)
    text = data.decode("utf-8-sig")
    delimiter = csv.Sniffer().sniff(text[:8000], ",;\t ").delimiter
    header = any(c.isalpha() and c not in "eE" for c in text.splitlines()[0])
    frame = pd.read_csv(io.StringIO(text), sep=delimiter, header=0 if header else None, dtype=str)
    frame.columns = [name.strip() if header else f"column_{name + 1}" for name in frame.columns]
    keep = {column_key(name) for name in text_columns}
    for name in frame.columns:
        numbers = pd.to_numeric(frame[name].str.replace(",", "."), errors="coerce")
        if column_key(name) not in keep and numbers.count() == frame[name].count():
            frame[name] = numbers
    frame.attrs = {"source": str(source), "first_row": 1 + header, "has_header": header, "notes": [], "doubts": {}}
    return frame


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    store, key = open_parent(path)
    store.write(key, frame.to_parquet(index=False) if key.endswith(".parquet") else frame.to_csv(index=False).encode())
