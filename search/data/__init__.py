"""Data preparation: from a table to leak-free splits, and from raw columns to a model's inputs."""

from typing import TYPE_CHECKING

from ...core.lazy import lazy_exports
from .settings import DataSettings

if TYPE_CHECKING:
    from .dataset import Dataset, Part, balanced_subsample
    from .encoder import TableEncoder
    from .load import load_table_data, trajectory_data
    from .selector import FeatureSelector

__all__ = [
    "DataSettings",
    "Dataset",
    "FeatureSelector",
    "Part",
    "TableEncoder",
    "balanced_subsample",
    "load_table_data",
    "trajectory_data",
]

__getattr__ = lazy_exports(
    __name__,
    dict.fromkeys(["Dataset", "Part", "balanced_subsample"], "dataset")
    | dict.fromkeys(["load_table_data", "trajectory_data"], "load")
    | {"TableEncoder": "encoder", "FeatureSelector": "selector"},
)
