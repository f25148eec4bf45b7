"""Bytes and tables in and out: a local folder or S3, and users' files. pandas and boto3 load on first use."""

import importlib
from typing import TYPE_CHECKING, Any

from .lease import Lease
from .store import Store, check_run_name, open_parent, open_store

if TYPE_CHECKING:
    from .columns import cell_place, column_key, find_column, numeric_column, require_column, row_numbers, source_name
    from .options import TableOptions
    from .tables import read_table
    from .writing import write_table

__all__ = [
    "Lease",
    "Store",
    "TableOptions",
    "cell_place",
    "check_run_name",
    "column_key",
    "find_column",
    "numeric_column",
    "open_parent",
    "open_store",
    "read_table",
    "require_column",
    "row_numbers",
    "source_name",
    "write_table",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = {"TableOptions": "options", "read_table": "tables", "write_table": "writing"}.get(name, "columns")
    return getattr(importlib.import_module(f".{module}", __name__), name)
