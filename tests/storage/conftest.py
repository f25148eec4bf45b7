import pytest
from qtilt.storage import open_store


@pytest.fixture(params=["local", "s3"])
def store(request, tmp_path):
    return open_store(tmp_path / "store" if request.param == "local" else request.getfixturevalue("s3_url"))
