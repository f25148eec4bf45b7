"""Many Ray tasks, a bounded number at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from ..core import QtiltError
from .credentials import redact


def describe_failure(error: BaseException) -> str:
    """One line, free of credentials."""
    cause = error.cause if isinstance(error, RayTaskError) else error
    text = str(cause) if isinstance(cause, QtiltError) else f"{type(cause).__name__}: {cause}"
    return redact(" ".join(text.split()))[:500]


def as_completed(
    keys: Iterable[str], start: Callable[[str], Any], limit: int, doing: Callable[[str], str]
) -> Iterator[tuple[str, Any]]:
    """Each key with the result of the task that `start` begins for it. `doing` words a key for an error."""
    waiting, running = iter(keys), {}
    try:
        while running := running | {start(key): key for key in islice(waiting, limit - len(running))}:
            (ready,), _ = ray.wait(list(running))
            key = running.pop(ready)
            try:
                result = ray.get(ready)
            except RayError as error:
                raise QtiltError(
                    f"{doing(key)} failed, and finished work is kept: {describe_failure(error)}"
                ) from error
            yield key, result
    finally:
        for task in running:
            ray.cancel(task)
