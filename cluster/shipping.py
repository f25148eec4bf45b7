"""A copy of this package to send to machines that do not have it."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

FOLDERS = ("baselines", "cli", "cluster", "core", "qnn", "rl", "search", "storage")
JOB_MARK = "qtilt_name"
"""The key of a run's name in the metadata of jobs that we submit, which already carry this package."""


def own_version() -> str:
    """A shipped copy has no package metadata, and any on its node would be that of another qtilt."""
    return getattr(sys.modules["qtilt"], "__version__", None) or version("qtilt")


@contextmanager
def staged_package() -> Iterator[Path]:
    """A temporary `qtilt/` folder. An editable install has none: its folders lie among the checkout's other files."""
    source = Path(__file__).resolve().parents[1]
    with tempfile.TemporaryDirectory(prefix="qtilt-") as name:
        package = Path(name) / "qtilt"
        for folder in FOLDERS:
            shutil.copytree(source / folder, package / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        # A regular package wins over, and never mixes with, another qtilt installed on a node.
        (package / "__init__.py").write_text(f"__version__ = {own_version()!r}\n")
        yield package
