import json
import sys

import pytest
from qtilt.cli.main import main
from support.drivers import TINY, Driver


@pytest.fixture
def tiny(tmp_path):
    """An experiment file."""
    (tmp_path / "tiny.yaml").write_text(json.dumps(TINY))
    return str(tmp_path / "tiny.yaml")


@pytest.fixture
def start(tmp_path):
    """Start a `Driver`. None outlives the test."""
    drivers = []

    def start(*arguments, **options):
        drivers.append(Driver(tmp_path / f"driver-{len(drivers)}.log", *arguments, **options))
        return drivers[-1]

    yield start
    for driver in drivers:
        driver.kill()


@pytest.fixture
def qtilt(monkeypatch, capsys):
    """Run the command in this process, for its exit code and all that it printed."""

    def qtilt(*arguments):
        monkeypatch.setattr(sys, "argv", ["qtilt", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code or 0, "".join(capsys.readouterr())

    return qtilt
