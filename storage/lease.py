"""One driver at a time on a run.

Each driver creates the next numbered file under `lease/`, which only one can do, and the highest number holds the
run. The holder rewrites its file every few seconds. A newcomer watches that file by its own clock: if it changes the
holder is alive, and if it stands still for long enough the holder is dead.
"""

import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from ..core import Progress, QtiltError, Reporter, silent
from .store import Store

EXPIRY_SECONDS = 48.0
"""Long enough to outlast a 30 s outage and its retries, and short enough to take over within a minute."""
_RENEWALS_PER_EXPIRY = 24


class Lease:
    """`with Lease(store) as lease:` holds the run. Call `lease.check()` before each write that must be the only one."""

    def __init__(self, store: Store, report: Reporter = silent, expiry_seconds: float = EXPIRY_SECONDS) -> None:
        self._run_url = store.url
        self._files = store.child("lease")
        self._report = report
        self._expiry = expiry_seconds
        self._interval = expiry_seconds / _RENEWALS_PER_EXPIRY

    def __enter__(self) -> Self:
        self._holder = {"host": socket.gethostname(), "pid": os.getpid(), "pids": _pid_space(), "id": uuid.uuid4().hex}
        self._key = self._acquire()
        self._renewed_at = time.time()
        self._leaving = threading.Event()
        self._renewer = threading.Thread(target=self._renew_until_left, name="qtilt-lease", daemon=True)
        self._renewer.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._leaving.set()
        self._renewer.join(5)  # If the store is down, leave the lease to expire and do not hold up Ctrl-C.

    def check(self) -> None:
        """Raise if another driver has taken the run over. Asks the store only when renewals are overdue."""
        # The wall clock, because the monotonic one stops while a laptop sleeps.
        overdue = not 0 <= time.time() - self._renewed_at < self._expiry / 2
        if overdue and self._newest_key() != self._key:
            raise QtiltError(f"{self._run_url} was taken over by another driver while this one was stalled or cut off")

    def _acquire(self) -> str:
        while True:
            previous = self._newest_key()
            if previous:
                self._wait_until_abandoned(previous)
            key = f"{int(Path(previous).stem) + 1 if previous else 1:08d}.json"
            # A retried request can find its own first attempt, so the file's content decides.
            self._files.create(key, json.dumps(self._holder).encode())
            if self._read(key).get("id") == self._holder["id"] and self._newest_key() == key:
                if previous:
                    self._files.delete(previous)
                return key

    def _wait_until_abandoned(self, key: str) -> None:
        first = self._read(key)
        if first.get("released") or _is_dead_here(first):
            return
        driver = f"process {first.get('pid')} on {first.get('host')}"
        self._report(Progress("lease", f"Waiting up to {self._expiry:.0f} s to see whether {driver} is still running"))
        watched = 0.0
        while watched < self._expiry:
            started = time.monotonic()
            time.sleep(self._interval / 4)
            current = self._read(key)
            if current.get("released"):
                return
            if current != first:
                driver = f"process {current['pid']} on {current['host']}" if current else "another driver"
                raise QtiltError(f"{self._run_url} is in use by {driver}; stop that one, or choose another run name")
            # A read that hung in an outage proves nothing, as the holder could not write either.
            watched += min(time.monotonic() - started, self._interval)

    def _renew_until_left(self) -> None:
        beat = 0
        while not self._leaving.wait(self._interval):
            beat += 1
            started = time.time()
            with suppress(QtiltError, OSError):
                self._files.write_json(self._key, self._holder | {"beat": beat})
                if self._newest_key() != self._key:
                    self._renewed_at = 0.0
                    return
                self._renewed_at = started
        with suppress(QtiltError, OSError):
            self._files.write_json(self._key, self._holder | {"released": True})

    def _newest_key(self) -> str | None:
        return max((key for key in self._files.list() if key.removesuffix(".json").isdecimal()), default=None)

    def _read(self, key: str) -> dict[str, Any]:
        try:
            return json.loads(self._files.read(key))
        except (FileNotFoundError, ValueError):  # Replaced by a successor, or only just created.
            return {}


def _pid_space() -> str:
    """Equal for two processes only if a process number means the same to both: containers can share a host name."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + str(Path("/proc/self/ns/pid").readlink())
    except OSError:
        return f"{socket.gethostname()} {psutil.boot_time():.0f}"


def _is_dead_here(holder: dict[str, Any]) -> bool:
    if holder.get("pids") != _pid_space():
        return False
    try:
        return psutil.Process(holder["pid"]).status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return not psutil.pid_exists(holder["pid"])
