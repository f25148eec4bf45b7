"""A store in an S3 bucket. Endpoint, region and credentials come from boto3's usual sources, in each process."""

import builtins
import functools
import os
import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

import boto3
from botocore import exceptions as boto_errors
from botocore.awsrequest import AWSPreparedRequest
from botocore.config import Config
from botocore.handlers import add_expect_header

from ..core import InputError, QtiltError
from .store import Store, checked_key

OUTAGE_SECONDS = 180.0
"""How long a request is retried while the service is unreachable or failing."""
CHECK_SECONDS = 3.0
_CONNECTIONS = 16
_PASSING_CODES = {"RequestTimeout", "ConditionalRequestConflict", "OperationAborted"}
_CREDENTIALS_FIX = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"

T = TypeVar("T")


class S3Store(Store):
    is_local = False

    def __init__(self, url: str) -> None:
        bucket, _, prefix = url.partition(":")[2].lstrip("/").partition("/")
        if not re.fullmatch(r"[A-Za-z0-9._-]{3,255}", bucket):
            # The address is not repeated, as it may be of the form key:secret@bucket.
            raise InputError(f"an S3 address is s3://bucket/prefix, with no keys or port in it; {_CREDENTIALS_FIX}")
        prefix = prefix.strip("/")
        self.bucket = bucket
        self.prefix = f"{checked_key(prefix)}/" if prefix else ""
        self.url = f"s3://{bucket}/{prefix}".removesuffix("/")

    def check(self) -> None:
        self._ask(lambda s3: s3.list_objects_v2(Bucket=self.bucket, Prefix=self.prefix, MaxKeys=1), patient=False)

    def read(self, key: str) -> bytes:
        return self._ask(lambda s3: self._found(s3.get_object(**self._address(key)), key)["Body"].read(), key)

    def read_many(self, keys: Iterable[str]) -> builtins.list[bytes]:
        s3 = self._ask(lambda s3: s3)

        def fetch(key: str) -> bytes:
            # A signed URL, sent on the client's own connections, takes under half the CPU time of `get_object`.
            # Anything but plain success is left to `read`, which retries and explains.
            with suppress(boto_errors.BotoCoreError):
                url = s3.generate_presigned_url("get_object", self._address(key))
                reply = s3._endpoint.http_session.send(AWSPreparedRequest("GET", url, {}, None, False))
                if reply.status_code == 200 and reply.content:
                    return reply.content
            return self.read(key)

        pool = ThreadPoolExecutor(_CONNECTIONS)
        try:
            return [*pool.map(fetch, keys)]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def write(self, key: str, data: bytes) -> None:
        self._ask(lambda s3: s3.put_object(**self._address(key), Body=data), key)

    def create(self, key: str, data: bytes) -> bool:
        try:
            self._ask(lambda s3: s3.put_object(**self._address(key), Body=data, IfNoneMatch="*"), key)
        except FileExistsError:
            return False
        return True

    def size(self, key: str) -> int:
        return self._found(self._ask(lambda s3: s3.head_object(**self._address(key)), key), key)["ContentLength"]

    def delete(self, key: str) -> None:
        self._ask(lambda s3: s3.delete_object(**self._address(key)), key)

    def list(self, prefix: str = "") -> builtins.list[str]:
        folder = self.prefix + (f"{checked_key(prefix.removesuffix('/'))}/" if prefix else "")

        def all_pages(s3: Any) -> builtins.list[str]:
            pages = s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=folder)
            return [entry["Key"] for page in pages for entry in page.get("Contents", ())]

        # Consoles make empty objects that end in "/" to stand for folders.
        return sorted(key.removeprefix(self.prefix) for key in self._ask(all_pages) if not key.endswith("/"))

    def _address(self, key: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self.prefix + checked_key(key)}

    def _found(self, reply: dict[str, Any], key: str) -> dict[str, Any]:
        if reply.get("ETag") == '""':  # SeaweedFS answers for a folder as if it were an empty object.
            raise FileNotFoundError(self.locate(key))
        return reply

    def _ask(self, request: Callable[[Any], T], key: str = "", patient: bool = True) -> T:
        """Run a request, again and again through an outage. Errors are reworded: a server's own may quote a key."""
        place = self.locate(key) if key else self.url
        deadline = time.monotonic() + (OUTAGE_SECONDS if patient else 0.5)
        pause = 0.1
        while True:
            try:
                s3 = _client(patient)
            except (boto_errors.BotoCoreError, ValueError) as error:
                raise _setup_error(place, error) from None
            try:
                return request(s3)
            except boto_errors.ClientError as error:
                status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
                code = error.response.get("Error", {}).get("Code", str(status))
                if status < 500 and status != 429 and code not in _PASSING_CODES:
                    raise self._refusal(place, status, code, _endpoint(s3), bool(key)) from None
                trouble = code
            except boto_errors.SSLError:
                raise QtiltError(f"{place}: TLS with {_endpoint(s3)} failed; check it, or set AWS_CA_BUNDLE") from None
            except (boto_errors.ConnectionError, boto_errors.HTTPClientError, boto_errors.IncompleteReadError) as error:
                trouble = type(error).__name__
            except boto_errors.BotoCoreError as error:
                raise _setup_error(place, error) from None
            if time.monotonic() > deadline:
                raise QtiltError(
                    f"{place}: S3 at {_endpoint(s3)} does not answer ({trouble}); check the server and AWS_ENDPOINT_URL"
                )
            time.sleep(pause)
            pause = min(2 * pause, 2.0)

    def _refusal(self, place: str, status: int, code: str, endpoint: str, about_key: bool) -> Exception:
        if code == "NoSuchBucket":
            return InputError(f"{place}: there is no bucket {self.bucket!r} at {endpoint}; create it or mend the name")
        if status == 404 and about_key:
            return FileNotFoundError(place)
        if status == 412:
            return FileExistsError(place)
        if code == "RequestTimeTooSkewed":
            return QtiltError(f"{place}: this machine's clock is too far from that of {endpoint}; set the clock")
        if status in (401, 403) or "Token" in code:
            return InputError(f"{place}: {endpoint} refused the credentials ({code}); {_CREDENTIALS_FIX}")
        return QtiltError(f"{place}: {endpoint} refused the request ({code}); check AWS_ENDPOINT_URL and the region")


def _setup_error(place: str, error: Exception) -> InputError:
    if isinstance(error, boto_errors.NoCredentialsError | boto_errors.PartialCredentialsError):
        return InputError(f"{place}: no S3 credentials were found; {_CREDENTIALS_FIX}")
    return InputError(
        f"{place}: the AWS settings cannot be used ({type(error).__name__}); check AWS_ENDPOINT_URL and AWS_PROFILE"
    )


def _endpoint(s3: Any) -> str:
    parts = urlsplit(s3.meta.endpoint_url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _client(patient: bool) -> Any:
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _cached_client(patient, os.getpid(), settings)


@functools.lru_cache(maxsize=4)
def _cached_client(patient: bool, _process: int, _settings: frozenset[tuple[str, str]]) -> Any:
    """A forked process, or a notebook that has changed its AWS variables, gets a new client."""
    config = Config(
        signature_version="s3v4",
        connect_timeout=CHECK_SECONDS,
        read_timeout=15 if patient else CHECK_SECONDS,
        retries={"total_max_attempts": 1},  # botocore counts attempts, and we promise seconds.
        max_pool_connections=_CONNECTIONS,
        request_checksum_calculation="when_required",  # Many S3-compatible servers reject the newer checksums.
        response_checksum_validation="when_required",
    )
    s3 = boto3.Session().client("s3", config=config)
    # "Expect: 100-continue" costs each write a round trip, and after an empty one the connection hangs.
    s3.meta.events.unregister("before-call.s3", add_expect_header)
    return s3
