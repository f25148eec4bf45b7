"""Data preparation: from a table to leak-free splits, and from raw columns to a model's inputs."""

from .dataset import Dataset, Part, balanced_subsample
from .encoder import TableEncoder
from .load import load_table_data, trajectory_data
from .selector import FeatureSelector
from .settings import DataSettings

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
