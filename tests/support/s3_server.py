"""An S3 server on free loopback ports: SeaweedFS when `weed` is on the PATH, otherwise moto's."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

BUCKET = "qtilt-tests"
ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-key"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class S3Server:
    """A context manager. `environment` holds the variables that lead boto3 to this server and nowhere else."""

    def __init__(self, folder):
        self.folder = folder
        self.is_seaweed = shutil.which("weed") is not None
        self.port, *self._other_ports = free_ports(8)
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def __enter__(self):
        moto = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)]
        with (self.folder / "server.log").open("wb") as log:
            command = self._seaweed_command() if self.is_seaweed else moto
            environment = os.environ | self.environment
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder, env=environment)
        return self

    def __exit__(self, *_exception):
        self.process.kill()
        self.process.wait()
        for port in (self.port, *self._other_ports):
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()

    def apply(self, monkeypatch):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)

    @contextmanager
    def paused(self):
        """An outage in which requests hang."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def _seaweed_command(self):
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = ["s3.port.grpc"] + [f"{p}.port{g}" for p in ("master", "volume", "filer") for g in ("", ".grpc")]
        ports = [f"-{name}={port}" for name, port in zip(names, self._other_ports, strict=True)]
        options = (
            "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64 "
            "-volume.max=100 -filer.localSocket=filer.sock -s3.localSocket=s3.sock "
            f"-s3 -s3.ip.bind=127.0.0.1 -s3.port={self.port} -s3.port.iceberg=0 -s3.config=s3.json"
        )
        return ["weed", "server", *options.split(), *ports]

    def wait_until_writable(self):
        """SeaweedFS takes one write as it starts, and holds back all others for its first 15 s."""
        import boto3
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError

        session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name="us-east-1")
        self.client = session.client("s3", endpoint_url=self.endpoint, config=Config(retries={"total_max_attempts": 1}))
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(BotoCoreError, ClientError):
                self.client.create_bucket(Bucket=BUCKET)
            with suppress(BotoCoreError, ClientError):
                for key in ("first", "second"):
                    self.client.put_object(Bucket=BUCKET, Key=key, Body=b"ready")
                return
            time.sleep(0.1)
        raise RuntimeError(f"the S3 server did not start:\n{(self.folder / 'server.log').read_text()[-2000:]}")


class Proxy:
    """Passes loopback connections on to a port, except during `outage()`, when it drops them, old and new."""

    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open = []
        self._down = False
        self.endpoint = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def outage(self):
        self._down = True
        self._drop(*self._open)
        try:
            yield
        finally:
            self._down = False

    def close(self):
        self._drop(self._listener, *self._open)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                pair = client, socket.create_connection(self._target)
                self._open += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and not self._down:
                sink.sendall(data)
        self._drop(source, sink)

    @staticmethod
    def _drop(*sockets):
        for connection in sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            connection.close()
