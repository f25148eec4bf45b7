"""Leases here expire in about a second, where real ones take `EXPIRY_SECONDS`."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from qtilt.core import QtiltError
from qtilt.storage import Lease, open_store
from qtilt.storage.lease import EXPIRY_SECONDS

DRIVER = """
import sys
from qtilt.storage import Lease, open_store
with Lease(open_store(sys.argv[1]), expiry_seconds=1) as lease:
    print("holding", flush=True)
    input()
    lease.check()
"""


@contextmanager
def driver_process(store):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", DRIVER, store.url], text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "holding\n"
            yield process
        finally:
            process.kill()


def test_the_real_expiry_outlasts_an_outage_and_is_within_a_minute():
    assert 40 < EXPIRY_SECONDS < 55


def test_a_second_live_driver_is_refused_and_writes_nothing(store):
    with Lease(store, expiry_seconds=2) as first:
        with pytest.raises(QtiltError, match=r"is in use by process \d+ on "), Lease(store, expiry_seconds=20):
            pass
        first.check()
        assert len(store.list()) == 1


def test_a_released_lease_is_free_at_once_even_after_an_error(store):
    waits = []
    with pytest.raises(KeyboardInterrupt), Lease(store):
        raise KeyboardInterrupt
    with Lease(store, waits.append) as lease:
        lease.check()
    assert waits == []
    assert len(store.list()) == 1


def test_a_driver_killed_on_this_machine_is_taken_over_at_once(store):
    with driver_process(store):
        pass
    waits = []
    with Lease(store, waits.append):
        assert waits == []


def test_a_silent_driver_elsewhere_is_taken_over_after_the_expiry(store):
    store.write_json("lease/00000007.json", {"host": "far", "pid": 2**22 + 1, "pids": "another machine", "beat": 3})
    waits, started = [], time.monotonic()
    with Lease(store, waits.append, expiry_seconds=0.5):
        assert time.monotonic() - started >= 0.5
    assert "on far" in waits[0].message


def test_a_stalled_driver_learns_that_it_was_replaced(tmp_path):
    store = open_store(tmp_path)
    with driver_process(store) as stalled:
        stalled.send_signal(signal.SIGSTOP)
        with Lease(store, expiry_seconds=1) as lease:
            stalled.send_signal(signal.SIGCONT)
            assert "taken over by another driver" in stalled.communicate("\n")[1]
            lease.check()
            with pytest.raises(QtiltError, match="in use"), Lease(store, expiry_seconds=10):
                pass


def test_of_drivers_that_start_together_one_wins(store):
    start, finish = threading.Barrier(4), threading.Barrier(4)

    def drive(_):
        start.wait()
        try:
            with Lease(store, expiry_seconds=4):
                finish.wait(60)
                return True
        except QtiltError:
            finish.wait(60)
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(drive, range(4))) == 1


def test_an_outage_does_not_cost_a_live_driver_its_lease(s3_url, s3_outage):
    store, expiry = open_store(s3_url), 4
    with Lease(store, expiry_seconds=expiry) as lease, ThreadPoolExecutor(1) as pool:
        with s3_outage():
            rival = pool.submit(Lease(store, expiry_seconds=expiry).__enter__)
            time.sleep(expiry * 30 / EXPIRY_SECONDS)
        lease.check()
        with pytest.raises(QtiltError, match="in use"):
            rival.result()
