"""Many Ray tasks, a bounded number at a time."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import ray
from ray.exceptions import RayError

from ..core import QtiltError, Reporter, silent
from .failures import describe_failure
from .resources import Cluster, Resources

_NODE_CHECK_SECONDS = 5


def as_completed(
    cluster: Cluster,
    jobs: Mapping[str, Resources],
    start: Callable[[str], Any],
    doing: Callable[[str], str],
    report: Reporter = silent,
) -> Iterator[tuple[str, Any]]:
    """Each job's key with the result of the task that `start` begins for it. `doing` words a key for an error."""
    waiting, running = iter(jobs), {}
    requests = {tuple(request.items()): request for request in jobs.values()}
    limit = min(map(cluster.max_concurrent, requests.values()))
    try:
        while running := running | {start(key): key for key in islice(waiting, limit - len(running))}:
            while not (done := ray.wait(list(running), timeout=_NODE_CHECK_SECONDS)[0]):
                for key in running.values():  # Ray would wait for ever for a node that has gone.
                    cluster.wait_for(jobs[key], report)
            (ready,) = done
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
