import uuid
from contextlib import closing

import pytest

from support.s3_server import BUCKET, Proxy, S3Server


@pytest.fixture(scope="session")
def starting_s3_server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session", autouse=True)
def start_s3_early(request):
    """The server warms up while other tests run."""
    if any("s3_server" in test.fixturenames for test in request.session.items):
        request.getfixturevalue("starting_s3_server")


@pytest.fixture(scope="session")
def s3_server(starting_s3_server):
    """The environment points at it from here on, so ask for it before starting a Ray whose workers need S3.

    `with s3_server.paused():` is an outage in which every request hangs.
    """
    with pytest.MonkeyPatch.context() as patch:
        starting_s3_server.apply(patch)
        starting_s3_server.wait_until_writable()
        yield starting_s3_server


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
