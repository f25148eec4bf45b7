"""Bandwidth traces: reading them, and keeping some unseen."""

import numpy as np

from ...core import InputError
from ...storage import numeric_column, open_store, read_table
from .base import Split

_SUFFIXES = ("", "txt", "csv", "tsv", "log", "dat", "parquet")
_MIN_SECONDS, _MAX_SECONDS = 16, 10_000_000
_MIN_TRACES = 4
_SCALES, _PACES, _JITTER = (0.25, 1.25), (0.7, 1.4), 0.05


def read_traces(location: str) -> dict[str, np.ndarray]:
    """Each file's mean Mbit/s in every second, by name. `location` is a file, or a folder of them."""
    store = open_store(location)
    keys = [key for key in store.list() if _is_trace(key.rpartition("/")[2])]
    return {key: _read_trace(store.locate(key)) for key in keys} or {location.rpartition("/")[2]: _read_trace(location)}


def _is_trace(name: str) -> bool:
    suffix = name.rpartition(".")[2] if "." in name else ""
    return suffix.lower() in _SUFFIXES and not name.upper().startswith((".", "README", "LICENSE"))


def _read_trace(path: str) -> np.ndarray:
    table = read_table(path)
    if table.shape[1] != 2:
        raise InputError(f"{path} has {table.shape[1]} columns: give two, seconds and Mbit/s")
    seconds, rates = (numeric_column(table, column) for column in table.columns)
    bad = (rates < 0) | (np.diff(seconds, prepend=-np.inf) < 0)
    if bad.any():
        row = int(bad.argmax())
        raise InputError(
            f"{path}, sample {row + 1}: {seconds[row]:g} s, {rates[row]:g} Mbit/s; "
            "give times in order, and rates of 0 or more"
        )
    length = seconds[-1] - seconds[0]
    if not _MIN_SECONDS <= length <= _MAX_SECONDS:
        raise InputError(f"{path} lasts {length:g} s: give {_MIN_SECONDS} to {_MAX_SECONDS:,}, with times in seconds")
    # A sample is the rate since the sample before it.
    carried = np.concatenate([[0], np.cumsum(rates[1:] * np.diff(seconds))])
    return np.diff(np.interp(seconds[0] + np.arange(int(length) + 1), seconds, carried)).clip(0)


def split_traces(traces: dict[str, np.ndarray]) -> dict[Split, dict[str, np.ndarray]]:
    """Of every six traces in name order, three train, one validates and two test. Too few are first cut in quarters."""
    if len(traces) < _MIN_TRACES:
        traces = {
            f"{name} (quarter {i + 1})": piece
            for name, trace in traces.items()
            for i, piece in enumerate(np.array_split(trace, 4))
        }
    roles = ("train", "validation", "train", "test", "train", "test")
    train, validation, test = (
        {name: trace for i, (name, trace) in enumerate(traces.items()) if roles[i % len(roles)] == role}
        for role in ("train", "validation", "test")
    )
    return {"train": train, "collect": train, "live": train, "validation": validation, "test": test}


def stretch_of(trace: np.ndarray, seconds: int, rng: np.random.Generator, varied: bool) -> np.ndarray:
    """Part of a trace from a random start. One that is too short is played back and forth.

    An agent would learn a few traces by heart, so a `varied` part has any direction, pace and scale, and jitter.
    """
    moments = (np.arange(seconds) * (rng.uniform(*_PACES) if varied else 1)).astype(int)
    moments = (moments + rng.integers(max(1, len(trace) - moments[-1]))) % (2 * len(trace))
    part = trace[np.minimum(moments, 2 * len(trace) - 1 - moments)]
    if not varied:
        return part
    return part[:: rng.choice([-1, 1])] * np.exp(rng.uniform(*np.log(_SCALES)) + rng.normal(0, _JITTER, seconds))
