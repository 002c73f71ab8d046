"""Bucket, a Storage at a URL through fsspec, and `storage_at`, which picks a Storage.

Every request is idempotent, and is retried if it fails.
"""

from __future__ import annotations

import errno
import functools
import glob
import inspect
import os
import random
import re
import tempfile
import threading
import time
import urllib.request
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import urllib3

from tokmill._base.files import StrPath
from tokmill._corpus.locations import (
    file_system,
    is_on_s3,
    is_on_the_web,
    url_errors,
    without_secrets,
)
from tokmill._store.storage import DRAFT, FOLDER, LocalStorage, Storage

REQUESTS_AT_ONCE = 64
CLAIM = ".tokmill-claim-"
CLAIM_SECONDS = 10.0  # an older claim is taken to be a killed writer's
RETRY_SECONDS = (0.05, 0.2, 0.5, 1.0, 2.0)
_RETRY_DEADLINE_SECONDS = 20  # the file system may add retries of its own

_URL = re.compile(r"(?P<chain>\w+::)*(?P<scheme>[A-Za-z][\w+.-]+):[/\\](?P<second_slash>/?)")
_PASSWORD = re.compile(r"[^/:]*:(?!\d+[/?])(?P<password>[^@]*)@")
_OBJECT_STORES = {"s3", "gs", "abfs", "oss", "oci"}  # where an upload appears whole or not at all
_S3_UPLOAD = {"chunksize": 8 << 20, "max_concurrency": 2}  # s3fs would hold 500 MB at once

# For presigned URLs.
_SIGNED_SECONDS = 3600
_TIMEOUT = urllib3.Timeout(connect=5, read=15)
_MAX_INITIAL_FAILURES = 3
_SUCCESS = (200, 206)  # rclone answers a range request with 200

_Result = TypeVar("_Result")


@functools.cache
def _pool_of(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(REQUESTS_AT_ONCE, "tokmill-request")


def request_pool() -> ThreadPoolExecutor:
    """Returns the threads that wait for servers. A forked process gets its own."""
    return _pool_of(os.getpid())


def without_file_scheme(name: str) -> str:
    return re.sub(r"^(file|local)://(/(?=[A-Za-z]:))?", "", name)  # Windows has file:///C:/


def is_meant_as_url(name: str) -> bool:
    """Returns whether a name is a URL, even one that has lost a slash in a Path."""
    return bool(_URL.match(name)) and not os.path.exists(name)


def storage_at(where: StrPath, storage_options: Mapping[str, Any] | None = None) -> Storage:
    """Returns the storage for a path or a URL."""
    name = without_file_scheme(os.fspath(where))
    if not isinstance(storage_options or {}, Mapping):
        raise TypeError("`storage_options` must be a dict")
    if is_meant_as_url(name):
        return Bucket(name, dict(storage_options or {}))
    return LocalStorage(Path(name).resolve())


def _check_url(url: str) -> None:
    """Raises ValueError for an unusable URL. The messages omit it, since it may hold a secret."""
    start = _URL.match(url)
    assert start is not None
    if not start["second_slash"]:
        raise ValueError("give a URL as a string, with two slashes: a Path drops one of them")
    rest = url[start.end() :]
    if "?" in rest and not is_on_the_web(url):
        raise ValueError(
            "this URL cannot have a query string, which would become part of the files' names; "
            "give credentials and settings in `storage_options=`"
        )
    if start["chain"] or ("::" in rest and "://" in rest):  # a cache would hide another's commit
        raise ValueError(
            "token files cannot lie behind fsspec's caches or within an archive; give the "
            "folder's own URL. TokenStore has a `cache=` of its own"
        )
    if "//" in rest.lstrip("/").partition("?")[0] and not _PASSWORD.match(rest):
        raise ValueError("this URL has two slashes in a row within its path; take one out")
    # These credentials would be taken for a bucket's or a host's name, and be quoted in an error.
    login = _PASSWORD.match(rest)
    if login and (start["scheme"] in ("s3", "s3a", "gs", "gcs") or "/" in login["password"]):
        raise ValueError("give the credentials in `storage_options=`, and not in the URL")


def _supported_options(method: Callable[..., Any], **options: int) -> dict[str, int]:
    """Returns the options that this release of s3fs has."""
    known = inspect.signature(method).parameters
    return {name: value for name, value in options.items() if name in known}


def _is_conditional_put_unsupported(error: Exception) -> bool:
    """Returns whether an error means that conditional puts are not supported.

    s3fs reports "501 Not Implemented" as ENOSYS, and an older botocore rejects the parameter.
    """
    is_refused = getattr(error, "errno", None) == errno.ENOSYS
    return is_refused or type(error).__name__ == "ParamValidationError"


class Bucket(Storage):
    """A prefix in any of fsspec's file systems. On S3, the commit is a conditional put."""

    def __init__(self, url: str, storage_options: dict[str, Any]) -> None:
        _check_url(url)
        self.url = url
        self.storage_options = storage_options
        self.name = without_secrets(url).rstrip("/")
        self._is_s3 = is_on_s3(url)
        self._connection: tuple[int, Any, str] | None = None
        self._presigned: _PresignedReader | None = None

    def map(self, read: Callable[..., _Result], *arguments: Iterable[Any]) -> Iterator[_Result]:
        return request_pool().map(read, *arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bucket, (self.url, self.storage_options)

    def parent_if_named(self, name: str) -> Storage | None:
        address, separator, query = self.url.partition("?")
        parent, _, last = address.rstrip("/").rpartition("/")
        is_named = last == name and not parent.endswith(":/")
        return Bucket(parent + separator + query, self.storage_options) if is_named else None

    def identity(self) -> Hashable:
        system, root = self._connect()
        return type(system).__name__, root.strip("/")

    def _connect(self) -> tuple[Any, str]:
        """Returns the file system and the root path. A forked process makes new connections."""
        if self._connection is None or self._connection[0] != os.getpid():
            options = {"use_listings_cache": False, **self.storage_options}
            if self._is_s3:
                given = options.get("config_kwargs") or {}
                options["config_kwargs"] = {"max_pool_connections": REQUESTS_AT_ONCE, **given}
                if "proxies" not in given:
                    self._presigned = _PresignedReader(self.url, options, REQUESTS_AT_ONCE)
            self._connection = os.getpid(), *file_system(self.url, options)
        return self._connection[1:]

    def _request(self, verb: str, file: str, send: Callable[[Any, str], _Result]) -> _Result:
        system, root = self._connect()
        separator = query = ""
        if self.url.startswith("http"):
            root, separator, query = root.partition("?")
        path = f"{root.rstrip('/')}/{file}".rstrip("/") + separator + query
        deadline = time.monotonic() + _RETRY_DEADLINE_SECONDS
        with url_errors(self.name_of(file).rstrip("/"), verb):
            for seconds in RETRY_SECONDS:
                try:
                    return send(system, path)
                except (FileNotFoundError, PermissionError, NotImplementedError, ImportError):
                    raise
                except Exception:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(seconds)
            return send(system, path)

    def read(self, file: str, start: int = 0, stop: int | None = None) -> bytes:
        def send(system: Any, path: str) -> bytes:
            if start == 0 and stop is None:
                # By default s3fs asks for the size first, and then for several ranges.
                options = (
                    _supported_options(system._cat_file, max_concurrency=1) if self._is_s3 else {}
                )
                return bytes(system.cat_file(path, **options))
            return bytes(system.cat_file(path, start=start, end=stop))

        return b"" if start == stop else self._request("read", file, send)

    def read_often(self, file: str, start: int, stop: int) -> bytes:
        _, root = self._connect()
        data = None
        if self._presigned is not None and start < stop:
            data = self._presigned.read(f"{root.rstrip('/')}/{file}", start, stop)
        return self.read(file, start, stop) if data is None else data

    def list(self, folder: str = "") -> dict[str, int]:
        def send(system: Any, path: str) -> dict[str, int]:
            sizes = {}
            for entry in system.ls(path, detail=True):
                parent, _, name = entry["name"].rstrip("/").rpartition("/")
                if parent.strip("/") == path.strip("/"):  # else it is the folder's own marker
                    sizes[name] = FOLDER if entry["type"] == "directory" else entry["size"]
            return sizes

        try:
            return self._request("list", folder, send)
        except FileNotFoundError:
            return {}

    def _create(self, file: str, send: Callable[[Any, str], object]) -> None:
        def send_and_rename(system: Any, path: str) -> None:
            """Writes atomically on a file system such as SFTP, which shows partial files."""
            system.makedirs(path.rpartition("/")[0], exist_ok=True)  # it has real folders
            draft = f"{path}{DRAFT}{uuid.uuid4().hex}"
            try:
                send(system, draft)
                system.mv(draft, path)
            except Exception:
                with suppress(Exception):
                    system.rm_file(draft)
                raise

        system, _ = self._connect()
        protocols = [system.protocol] if isinstance(system.protocol, str) else system.protocol
        is_atomic = not _OBJECT_STORES.isdisjoint(protocols)
        if not is_atomic and glob.has_magic(self.url):  # fsspec's `mv` would take it for a glob
            raise ValueError(f"cannot write to {self.name}; choose a name without *, ? or [")
        try:
            self._request("write", file, send if is_atomic else send_and_rename)
        except FileNotFoundError:
            raise FileNotFoundError(
                f"cannot write to {self.name}: there is no such bucket; create it first"
            ) from None

    def write(self, file: str, data: bytes) -> None:
        self._create(file, lambda system, path: system.pipe_file(path, data))

    def write_if_unchanged(self, file: str, old: bytes | None, new: bytes) -> bool:
        def put_conditionally(system: Any, path: str) -> bool:
            # The ETag is read first, so that it is no newer than the bytes that are compared.
            condition = {"IfNoneMatch": "*"}
            with suppress(FileNotFoundError):
                condition = {"IfMatch": system.info(path, refresh=True).get("ETag", "")}
            found = self.read_if_there(file)
            if found != old:
                return found == new  # an earlier attempt's response may have been lost
            try:
                system.pipe_file(path, new, chunksize=1 << 30, **condition)
            except Exception as error:
                if not _is_conditional_put_unsupported(error):
                    raise
                system.pipe_file(path, new)
            return True

        if self._is_s3:
            return self._request("write", file, put_conditionally)
        if self.read_if_there(file) != old:
            return False
        self.write(file, new)
        return True

    def new_draft(self, folder: str) -> Path:
        descriptor, path = tempfile.mkstemp(prefix="tokmill-")
        os.close(descriptor)
        return Path(path)

    def put(self, draft: Path, file: str) -> None:
        def send(system: Any, path: str) -> None:
            options = _supported_options(system._put_file, **_S3_UPLOAD) if self._is_s3 else {}
            system.put_file(str(draft), path, **options)

        self._create(file, send)
        draft.unlink()

    def delete(self, files: Iterable[str]) -> None:
        def delete_one(file: str) -> None:
            with suppress(FileNotFoundError):
                self._request("delete", file, lambda system, path: system.rm_file(path))

        tuple(request_pool().map(delete_one, files))

    def delete_folder(self, folder: str) -> None:
        listed = self.list(folder)
        self.delete(f"{folder}/{name}" for name, size in listed.items() if size != FOLDER)
        system, root = self._connect()
        if not self._is_s3:
            with suppress(OSError):  # an object store has none to remove
                system.rmdir(f"{root.rstrip('/')}/{folder}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Locks by writing a claim file, and proceeds if it then sees no other claim.

        Some servers ignore a put's condition. There, this is what keeps two commits apart.
        """
        claim = f"{CLAIM}{uuid.uuid4().hex}"
        first_seen: dict[str, float] = {}
        try:
            while True:
                self.write(claim, b"")
                others = [name for name in self.list() if name.startswith(CLAIM) and name != claim]
                if not others:
                    break
                now = time.monotonic()
                ages = {name: now - first_seen.setdefault(name, now) for name in others}
                self.delete([claim, *(name for name in others if ages[name] > CLAIM_SECONDS)])
                time.sleep(random.Random().uniform(0, CLAIM_SECONDS / 20))
                claim = f"{CLAIM}{uuid.uuid4().hex}"
            yield
        finally:
            with suppress(OSError):  # a claim that stays will expire
                self.delete([claim])


class _PresignedReader:
    """Reads ranges from S3 quickly: it signs each file's URL once, and then uses plain HTTP.

    botocore spends several milliseconds on each request, which would limit a loader's speed. When a
    read fails here, the caller falls back on fsspec, which also words the errors.

    Each process has one of these. If its first few requests all fail, it makes no more.
    """

    def __init__(self, url: str, storage_options: dict[str, Any], connections: int) -> None:
        # Unless it is told, botocore signs URLs in an old way that new buckets refuse.
        config = {"signature_version": "s3v4", **storage_options["config_kwargs"]}
        self._system, _ = file_system(url, storage_options | {"config_kwargs": config})
        self._pool = urllib3.PoolManager(maxsize=connections, retries=False, timeout=_TIMEOUT)
        self._urls: dict[str, tuple[str, float]] = {}  # by path, with the time to sign it again
        self._signing = threading.Lock()
        self._has_worked = False
        self._failures = 0

    def read(self, path: str, start: int, stop: int) -> bytes | None:
        """Returns the bytes, or None if the caller must fall back on fsspec."""
        if self._failures >= _MAX_INITIAL_FAILURES and not self._has_worked:
            return None
        try:
            data = self._get(self._url_of(path), start, stop)
        except Exception:  # each credential provider has errors of its own
            data = None
        if data is None:
            self._failures += 1
            self._urls.pop(path, None)  # its credentials may have expired
        else:
            self._has_worked = True
        return data

    def _url_of(self, path: str) -> str:
        with self._signing:
            url, renewal = self._urls.get(path, ("", 0.0))
            if not url or time.monotonic() > renewal:
                url = self._system.sign(path, _SIGNED_SECONDS)
                if _needs_proxy(url):
                    raise ConnectionError
                self._urls[path] = url, time.monotonic() + _SIGNED_SECONDS / 2
        return url

    def _get(self, url: str, start: int, stop: int) -> bytes | None:
        headers = {"Range": f"bytes={start}-{stop - 1}"}
        response = self._pool.urlopen(
            "GET", url, headers=headers, redirect=False, preload_content=False
        )
        is_that_range = response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
        if response.status in _SUCCESS and is_that_range:
            return response.read(decode_content=False)
        response.close()
        return None


def _needs_proxy(url: str) -> bool:
    parts = urlsplit(url)
    has_proxy = parts.scheme in urllib.request.getproxies()
    return has_proxy and not urllib.request.proxy_bypass(parts.netloc)
