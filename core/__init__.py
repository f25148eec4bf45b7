"""The few things that every other folder shares."""

from .errors import InputError, QtiltError, printable
from .progress import Progress, Reporter, TrainingCallback, TrainingStep, silent
from .saving import State, dump_state, load_state

__all__ = [
    "InputError",
    "Progress",
    "QtiltError",
    "Reporter",
    "State",
    "TrainingCallback",
    "TrainingStep",
    "dump_state",
    "load_state",
    "printable",
    "silent",
]
