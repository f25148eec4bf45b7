import uuid
from contextlib import closing

import pytest

from support.s3_server import BUCKET, Proxy, S3Server


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The environment points at it from here on, so ask for it before starting a Ray whose workers need S3.

    `with s3_server.paused():` is an outage in which every request hangs.
    """
    server = S3Server(tmp_path_factory.mktemp("s3"))
    with pytest.MonkeyPatch.context() as patch:
        server.apply(patch)
        with server:
            yield server


@pytest.fixture
def s3_url(s3_server, monkeypatch):
    """A fresh, empty prefix."""
    s3_server.apply(monkeypatch)
    return f"s3://{BUCKET}/{uuid.uuid4().hex[:12]}"


@pytest.fixture
def s3_outage(s3_server, s3_url, monkeypatch):
    """`with s3_outage():` drops every connection of this process, and of those that it started after the fixture."""
    with closing(Proxy(s3_server.port)) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        yield proxy.outage
