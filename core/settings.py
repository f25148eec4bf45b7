"""The base of each folder's section of the experiment. Kept out of `core`'s exports: it needs pydantic."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Validated, immutable settings. A field's docstring is its comment in `qtilt init` files."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, validate_default=True
    )
