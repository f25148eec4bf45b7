from pathlib import Path

import pytest

pytest_plugins = ["support.ray_fixtures", "support.s3_fixtures"]


@pytest.fixture(scope="session")
def shared():
    """Other people's data and reference values, which live beside the checkout and never in it."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no ../shared folder")
    return folder


@pytest.fixture(scope="session")
def stored_run():
    """A small, finished tilt run of format 1. Read it only: every release must open it as it is."""
    return Path(__file__).parent / "search" / "format1"
