"""Classical models: the yardsticks that every quantum model is held against."""

from .mlp import MLPClassifier
from .yardsticks import BoostedTrees, LogisticClassifier, RbfSVC

__all__ = ["BoostedTrees", "LogisticClassifier", "MLPClassifier", "RbfSVC"]
