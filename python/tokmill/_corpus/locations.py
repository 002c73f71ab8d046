"""Where a file is, here or at a URL. Every input is opened through this."""

from __future__ import annotations

import io
import os
import re
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from tokmill._base.optional import import_extra

STDIN = "-"

_URL = re.compile(r"(\w+::)*[a-zA-Z][\w+.-]+://")
_VERSION_KEYS = ("ETag", "etag", "generation", "blob_id", "mtime", "LastModified", "created")
_REQUEST_SIZE = 8 << 20


def is_url(name: str) -> bool:
    return bool(_URL.match(name)) and not os.path.exists(name)


def without_secrets(path: str) -> str:
    return re.sub(r"(?<=://)[^/]*@|(?<=\?).*=.*", "", path).rstrip("?") if is_url(path) else path


@contextmanager
def asking(url: str, verb: str = "read") -> Iterator[None]:
    """Each remote file system has errors of its own, and some quote the whole URL."""
    try:
        yield
    except ImportError:
        raise
    except FileNotFoundError:
        raise FileNotFoundError(f"{without_secrets(url)}: no such file or folder") from None
    except Exception as error:
        cause = re.sub(r"\w+://[^\s'\"]+", lambda found: without_secrets(found[0]), str(error))
        raise OSError(
            f"cannot {verb} {without_secrets(url)} ({type(error).__name__}: {cause}); "
            "check `storage_options` and the connection, and run it again"
        ) from None


def file_system(url: str, storage_options: Mapping[str, Any]) -> tuple[Any, str]:
    """Returns fsspec's file system, and the path within it."""
    core = import_extra("fsspec.core", "data", "reading URLs")
    with asking(url):
        return core.url_to_fs(url, **storage_options)  # type: ignore[no-any-return]


def version_in(details: Mapping[str, Any]) -> str:
    return next((str(details[key]) for key in _VERSION_KEYS if details.get(key)), "")


@dataclass(frozen=True)
class Location:
    path: str  # absolute, so that a worker in another folder finds it; or a URL
    size: int | None = None  # None for a pipe, which can be read only once
    version: int | str = 0  # when it was modified, or the server's tag
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)  # for a URL

    @classmethod
    def of_file(cls, path: str) -> Location:
        status = os.stat(path)
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        return cls(os.path.abspath(path), size, status.st_mtime_ns)

    @classmethod
    def of_url(cls, url: str, storage_options: Mapping[str, Any]) -> Location:
        system, path = file_system(url, storage_options)
        with asking(url):
            system.invalidate_cache(path)
            details = system.info(path)
        return cls(url, details.get("size"), version_in(details), storage_options)

    @property
    def name(self) -> str:
        if self.path == STDIN:
            return "standard input"
        if self.storage_options is not None:
            # The end of a name tells the format, so a chain is named from the outside in.
            *inner, outer = without_secrets(self.path).split("::")
            paths = [link.partition("://")[2] for link in reversed(inner) if "://" in link]
            return "/".join([outer, *paths])
        return self.path.removeprefix(os.path.join(os.getcwd(), ""))

    @property
    def can_seek(self) -> bool:
        """A web server need not answer for a range."""
        return self.size is not None and not self.path.startswith(("http://", "https://"))

    @contextmanager
    def open(self, sparsely: bool = False) -> Iterator[IO[bytes]]:
        """`sparsely` is for a look at a few places."""
        if self.path == STDIN:
            yield sys.stdin.buffer
        elif self.storage_options is None:
            with open(self.path, "rb", io.DEFAULT_BUFFER_SIZE) as file:
                yield file
        else:
            request_size = io.DEFAULT_BUFFER_SIZE if sparsely else _REQUEST_SIZE
            with io.BufferedReader(_RemoteFile(self), request_size) as file:
                yield file

    def check_unchanged(self) -> None:
        if self.size is None:
            return
        if self.storage_options is None:
            status = os.stat(self.path)
            now: tuple[int | None, int | str] = status.st_size, status.st_mtime_ns
        else:
            remote = self.of_url(self.path, self.storage_options)
            now = remote.size, remote.version
        if now != (self.size, self.version):
            raise ValueError(f"{self.name} changed while it was in use; run the command again")


class _RemoteFile(io.RawIOBase):
    """It fails, where a dropped connection would have it end early."""

    _file: Any = None

    def __init__(self, location: Location) -> None:
        system, path = file_system(location.path, location.storage_options or {})
        how = {"cache_type": "none"} if location.can_seek else {"block_size": 0}
        with asking(location.path):
            self._file = system.open(path, "rb", **how)
        self._system = system  # some close their files when they are dropped
        self._location, self._position = location, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._location.can_seek

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = int(self._file.seek(offset, whence))
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = self._location.size
        with asking(self._location.path):
            data = self._file.read(len(buffer))
            if not data and size is not None and self._position < size:
                raise EOFError(f"it ended after {self._position:,} of {size:,} bytes")
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()
