"""The options that settle what a table file leaves open."""

from typing import Literal

from pydantic import Field

from ..core.settings import Section


class TableOptions(Section):
    """How to read a table. Each is worked out from the file when left unset."""

    header: bool | None = None
    """Whether the first row of the table holds column names."""
    skip_rows: int | None = Field(None, ge=0, le=10_000)
    """Rows above the table, such as a title."""
    delimiter: str | None = Field(None, pattern=r"^(tab|[\t !#-/:-@\\^|~])$")
    """The character between columns, or `tab`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where a number such as 1,234 could be read in two ways."""
    day_first: bool | None = None
    """Whether 01/02/2024 is the first of February."""
    encoding: str | None = Field(None, max_length=40)
    """The text encoding, such as cp1252."""
    sheet: str | None = Field(None, max_length=100)
    """The sheet of a workbook."""
