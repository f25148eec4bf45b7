"""Run as `python watchdog.py FOLDER PID...`: when its parent dies, it ends those processes and deletes the folder.

The kernel ends Ray's main services with a killed driver, but their agents would linger.
"""

import shutil
import sys
from contextlib import suppress

import psutil


def main(folder: str, *pids: str) -> None:
    processes = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(pid)))  # It remembers the start time, so a reused id is safe.
    sys.stdin.read()  # The parent writes nothing, and the pipe closes with it.
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
