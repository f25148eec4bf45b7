"""Ray for tests. It always runs on loopback with a token of its own."""

import pytest


@pytest.fixture(scope="module")
def ray_session(tmp_path_factory):
    """An embedded Ray with two CPUs. Its workers inherit the environment as it is when this fixture starts."""
    from qtilt.cluster import ClusterSettings, connect

    log_path = tmp_path_factory.mktemp("ray") / "ray.log"
    with connect("local", log_path, ClusterSettings(local_cpus=2)) as cluster:
        yield cluster
