"""Ray for tests. It always runs on loopback with a token of its own."""

import pytest


@pytest.fixture(scope="module")
def ray_session(tmp_path_factory):
    """An embedded Ray with two CPUs. Its workers inherit the environment as it is when this fixture starts."""
    from qtilt.cluster import ClusterSettings, connect

    log_path = tmp_path_factory.mktemp("ray") / "ray.log"
    with connect("local", log_path, ClusterSettings(local_cpus=2)) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def three_nodes(s3_server):
    """A `LoopbackCluster` whose nodes reach the S3 server. Use `.address` to join it and `.dashboard` for jobs.

    A test that calls `.kill_worker()` calls `.add_worker()` afterwards, for the tests that follow.
    """
    from support.ray_cluster import LoopbackCluster

    with LoopbackCluster() as cluster:
        yield cluster
