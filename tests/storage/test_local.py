import subprocess
import sys

import pytest
from qtilt.core import InputError, QtiltError
from qtilt.storage import check_run_name, open_store


def test_opening_and_checking_create_nothing(tmp_path):
    open_store(tmp_path / "runs").child("first").check()
    assert not list(tmp_path.iterdir())


def test_a_relative_folder_stays_put_when_the_directory_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = open_store("runs")
    monkeypatch.chdir("/")
    store.write("key", b"x")
    assert (tmp_path / "runs/key").read_bytes() == b"x"


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "runs").touch()
    with pytest.raises(InputError, match="runs is not a folder"):
        open_store(tmp_path / "runs/first").check()
    with pytest.raises(QtiltError, match=r"cannot write .*runs/key"):
        open_store(tmp_path / "runs").write("key", b"x")


@pytest.mark.parametrize("url", ["gs://bucket/runs", "https://example.invalid/t.csv", "s3://", " "])
def test_other_addresses_are_refused(url):
    with pytest.raises(InputError, match="s3://bucket/prefix"):
        open_store(url)


@pytest.mark.parametrize("name", ["", ".", "..", "../x", "a/b", "a\\b", "-x", "a b", "a\n", "$(x)", "a.", "x" * 101])
def test_a_run_name_cannot_leave_its_folder(name):
    with pytest.raises(InputError, match="run name"):
        check_run_name(name)


def test_usual_run_names_pass():
    for name in ("first", "2024-03-01_lr=0.1", "été"):
        assert check_run_name(name) == name


def test_a_local_store_imports_nothing_heavy():
    code = "import sys, qtilt.storage as s; s.open_store('.').check(); print({'boto3', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
