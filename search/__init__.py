"""The experiment: data preparation, spaces, trials, results and the report."""

from typing import TYPE_CHECKING

from ..core.lazy import lazy_exports

if TYPE_CHECKING:
    from .experiment import Experiment
    from .run import Run

__all__ = ["Experiment", "Run"]
__getattr__ = lazy_exports(__name__, {"Experiment": "experiment", "Run": "run"})
