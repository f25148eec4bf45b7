import pytest
from qtilt.storage import open_store, read_table


@pytest.fixture(params=["local", "s3"])
def store(request, tmp_path):
    return open_store(tmp_path / "store" if request.param == "local" else request.getfixturevalue("s3_url"))


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read it as a table with the given options."""
    from qtilt.storage import TableOptions

    def save_and_read(content, name="t.csv", text_columns=(), **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, TableOptions(**options), text_columns=text_columns)

    return save_and_read
