"""Storage at a URL, through fsspec. Every request may be made again, and is if it fails."""

from __future__ import annotations

import errno
import os
import random
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from tokmill._base.files import StrPath
from tokmill._corpus.locations import asking, file_system, is_url, without_secrets
from tokmill._store.storage import FOLDER, LocalStorage, Storage

REQUESTS_AT_ONCE = 64
CLAIM = ".tokmill-claim-"
CLAIM_SECONDS = 10.0  # after which a claim is taken to be that of a killed writer
RETRY_SECONDS = (0.05, 0.2, 0.5, 1.0, 2.0)

_S3_UPLOAD = {"chunksize": 8 << 20, "max_concurrency": 4}  # s3fs would hold 500 MB at once
_Result = TypeVar("_Result")


def storage_at(where: StrPath, storage_options: Mapping[str, Any] | None = None) -> Storage:
    """Returns the storage for a path or a URL."""
    name = os.fspath(where)
    if not isinstance(storage_options or {}, Mapping):
        raise TypeError("`storage_options` must be a dict")
    if name.startswith(("file://", "local://")):
        name = name.partition("://")[2]
    if is_url(name):
        return Bucket(name, dict(storage_options or {}))
    if name.startswith(("s3:/", "gs:/", "gcs:/", "az:/", "abfs:/")) and not os.path.exists(name):
        raise ValueError("give a URL as a string: a Path drops one of its two slashes")
    return LocalStorage(Path(name).resolve())


class Bucket(Storage):
    """A prefix in any of fsspec's file systems. On S3, the commit is a conditional put."""

    def __init__(self, url: str, storage_options: dict[str, Any]) -> None:
        self.url, self.storage_options = url, storage_options
        self.name = without_secrets(url).rstrip("/")
        self._is_s3 = url.startswith(("s3://", "s3a://"))
        self._connection: tuple[int, Any, str] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Bucket, (self.url, self.storage_options)

    def _connect(self) -> tuple[Any, str]:
        """A forked process cannot use its parent's connections."""
        if self._connection is None or self._connection[0] != os.getpid():
            options = {"use_listings_cache": False, **self.storage_options}
            if self._is_s3:
                given = options.get("config_kwargs") or {}
                options["config_kwargs"] = {"max_pool_connections": REQUESTS_AT_ONCE, **given}
            self._connection = os.getpid(), *file_system(self.url, options)
        return self._connection[1:]

    def _request(self, verb: str, file: str, send: Callable[[Any, str], _Result]) -> _Result:
        system, root = self._connect()
        root, mark, query = root.partition("?") if self.url.startswith("http") else (root, "", "")
        path = f"{root.rstrip('/')}/{file}".rstrip("/") + mark + query
        with asking(self.name_of(file).rstrip("/"), verb):
            for seconds in RETRY_SECONDS:
                try:
                    return send(system, path)
                except (FileNotFoundError, PermissionError, NotImplementedError, ImportError):
                    raise
                except Exception:
                    time.sleep(seconds)
            return send(system, path)

    def read(self, file: str, start: int = 0, stop: int | None = None) -> bytes:
        def send(system: Any, path: str) -> bytes:
            if start == 0 and stop is None:
                # By default s3fs asks for the size first, and then for several ranges.
                how = {"max_concurrency": 1} if self._is_s3 else {}
                return bytes(system.cat_file(path, **how))
            return bytes(system.cat_file(path, start=start, end=stop))

        return b"" if start == stop else self._request("read", file, send)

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
            """A file system such as SFTP shows a file while it is written, and has folders."""
            folder = path.rpartition("/")[0]
            if not getattr(system, "async_impl", False):  # as object stores are, which have none
                system.makedirs(folder, exist_ok=True)
            draft = f"{folder}/.draft-{uuid.uuid4().hex}"
            send(system, draft)
            system.mv(draft, path)

        self._request("write", file, send if self._is_s3 else send_and_rename)

    def write(self, file: str, data: bytes) -> None:
        self._create(file, lambda system, path: system.pipe_file(path, data))

    def write_if_unchanged(self, file: str, old: bytes | None, new: bytes) -> bool:
        def put_conditionally(system: Any, path: str) -> bool:
            # The tag comes first, so that it is no newer than the bytes that are compared.
            condition = {"IfNoneMatch": "*"}
            with suppress(FileNotFoundError):
                condition = {"IfMatch": system.info(path, refresh=True).get("ETag", "")}
            if (found := self.read_if_there(file)) != old:
                return found == new  # an earlier attempt's answer may have been lost
            try:
                system.pipe_file(path, new, chunksize=1 << 30, **condition)
            except OSError as error:
                if error.errno != errno.ENOSYS:  # which is how s3fs says "501 Not Implemented"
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
        how = _S3_UPLOAD if self._is_s3 else {}
        self._create(file, lambda system, path: system.put_file(str(draft), path, **how))
        draft.unlink()

    def delete(self, files: Iterable[str]) -> None:
        def delete_one(file: str) -> None:
            with suppress(FileNotFoundError):
                self._request("delete", file, lambda system, path: system.rm_file(path))

        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            tuple(pool.map(delete_one, files))

    def delete_folder(self, folder: str) -> None:
        listed = self.list(folder)
        self.delete(f"{folder}/{name}" for name, size in listed.items() if size != FOLDER)
        system, root = self._connect()
        if not self._is_s3:
            with suppress(OSError):  # an object store has none to remove
                system.rmdir(f"{root.rstrip('/')}/{folder}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A writer puts a claim, and goes on if it then sees no other.

        Some servers ignore a put's condition. There, this is what keeps two commits apart.
        """
        mine = f"{CLAIM}{uuid.uuid4().hex}"
        first_seen: dict[str, float] = {}
        try:
            while True:
                self.write(mine, b"")
                others = [name for name in self.list() if name.startswith(CLAIM) and name != mine]
                if not others:
                    break
                now = time.monotonic()
                ages = {name: now - first_seen.setdefault(name, now) for name in others}
                self.delete([mine, *(name for name in others if ages[name] > CLAIM_SECONDS)])
                time.sleep(random.Random().uniform(0, CLAIM_SECONDS / 20))
                mine = f"{CLAIM}{uuid.uuid4().hex}"
            yield
        finally:
            with suppress(OSError):  # the next writer waits it out
                self.delete([mine])
