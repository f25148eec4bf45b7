"""What went wrong on a worker, in words for the user."""

from ray.exceptions import RayTaskError

from ..core import QtiltError
from .credentials import redact


def describe_failure(error: BaseException) -> str:
    """One line, free of credentials."""
    cause = error.cause if isinstance(error, RayTaskError) else error
    text = str(cause) if isinstance(cause, QtiltError) else f"{type(cause).__name__}: {cause}"
    return redact(" ".join(text.split()))[:500]
