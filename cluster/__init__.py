"""Ray: connecting, resources, job submission and cluster templates.

Names load on first use, so that reading an experiment's settings does not import Ray.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .settings import ClusterSettings

if TYPE_CHECKING:
    from .connection import connect
    from .resources import Cluster
    from .worker import limit_threads, worker_device

__all__ = ["Cluster", "ClusterSettings", "connect", "limit_threads", "worker_device"]

_MODULES = {
    "Cluster": "resources",
    "connect": "connection",
    "limit_threads": "worker",
    "worker_device": "worker",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
