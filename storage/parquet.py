"""Parquet files and folders."""

import pyarrow as pa
import pyarrow.parquet as pq

from ..core import InputError


def parse_parquet(data: bytes, name: str) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError):
        raise InputError(f"{name} is cut short or is not Parquet; write or copy it again") from None
