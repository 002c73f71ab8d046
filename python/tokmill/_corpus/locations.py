"""`Location`, through which every local or remote input is opened, and helpers for URLs."""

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
from urllib.parse import unquote
from weakref import WeakValueDictionary

from tokmill._base.optional import import_extra

STDIN = "-"

_URL = re.compile(r"(\w+::)*[a-zA-Z][\w+.-]+://")
_VERSION_KEYS = ("ETag", "etag", "generation", "blob_id", "mtime", "LastModified", "created")
_REQUEST_SIZE = 8 << 20
_WEB = ("http://", "https://")
_CONNECT_SECONDS, _SILENT_SECONDS = 60, 300
_RAW_CONTENT_ENCODINGS = ("identity", "gzip", "x-gzip", "zstd")

_NEXT_IN_CHAIN = re.compile(r"::(?=[\w+.-]+(?:://|::))")
_BETWEEN_LINKS = re.compile(r"::(?![\da-fA-F:.]*\])")  # but not within an IPv6 address
# A password may hold a slash that was not escaped. Digits before one are a port.
_USER = re.compile(r"(?<=://)(?:[^/?]*|[^/:@\[]*:(?!\d*[/?])[^@]*)@")
# Only on the web is every ? a query. Elsewhere it may be a glob's.
_WEB_QUERY, _QUERY = re.compile(r"(?s)[?#].*"), re.compile(r"(?s)\?.*=.*")
_AZURE_CONTAINER = re.compile(r"(abfss?|az|wasbs?)://[\w-]+@")  # not a user name

# A forked child keeps these file systems alive, or it would close its parent's connections.
_in_use: WeakValueDictionary[int, Any] = WeakValueDictionary()
_inherited: list[Any] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _inherited.extend(_in_use.values()), after_in_parent=_inherited.clear
    )


def is_url(name: str) -> bool:
    return bool(_URL.match(name)) and not os.path.exists(name)


def is_on_the_web(url: str) -> bool:
    return url.startswith(_WEB)


def is_on_s3(url: str) -> bool:
    return url.startswith(("s3://", "s3a://"))


def links_of(url: str) -> list[str]:
    """Splits a chain such as `zip://a.txt::s3://bucket/a.zip`. Any other URL is one link."""
    return _BETWEEN_LINKS.split(url)


def _secrets_in(url: str) -> Iterator[str]:
    """Yields each `user:password@` and each `?query` in a URL."""
    for link in _NEXT_IN_CHAIN.split(url):
        if (user := _USER.search(link)) and not _AZURE_CONTAINER.match(link):
            yield user[0]
            link = link.replace(user[0], "", 1)
        if query := (_WEB_QUERY if is_on_the_web(link.lower()) else _QUERY).search(link):
            yield query[0]


def without_secrets(path: str) -> str:
    """Returns a URL without its credentials and its query. A local path is unchanged."""
    for secret in _secrets_in(path) if is_url(path) else ():
        path = path.replace(secret, "", 1)
    return path


def _cause_of(error: BaseException, url: str) -> str:
    """Describes a library's error without secrets.

    The error may quote the URL, a part of it, or a URL that the request was redirected to.
    """
    if isinstance(status := getattr(error, "status", None), int) and status >= 400:
        cause = f"HTTP status {status} {getattr(error, 'message', '')}".strip()
    else:
        cause = f"{type(error).__name__}: {error}"
    for secret in _secrets_in(url):
        hidden = secret[:-1].split(":", 1)[-1] if secret.endswith("@") else secret[1:]
        for form in filter(None, (secret, hidden, unquote(hidden))):
            cause = cause.replace(form, "")
    return re.sub(r"\w+://[^\s'\"]+", lambda found: without_secrets(found[0]), cause)


def _as_os_error(error: BaseException, url: str, verb: str) -> OSError:
    if is_on_the_web(_NEXT_IN_CHAIN.split(url)[-1]):
        # fsspec says "not found" of whatever goes wrong with a web server.
        while isinstance(error, FileNotFoundError) and error.__cause__ is not None:
            error = error.__cause__
    if isinstance(error, FileNotFoundError) or getattr(error, "status", None) == 404:
        return FileNotFoundError(f"{without_secrets(url)}: no such file or folder")
    return OSError(
        f"cannot {verb} {without_secrets(url)} ({_cause_of(error, url)}); "
        "check `storage_options` and the connection, and run it again"
    )


@contextmanager
def url_errors(url: str, verb: str = "read") -> Iterator[None]:
    """Turns any error of a request to `url` into an OSError that holds no secrets.

    Each remote file system has errors of its own, and some quote the whole URL.
    """
    try:
        yield
    except ImportError:
        raise
    except Exception as error:
        os_error = _as_os_error(error, url, verb)
        try:
            raise os_error from None
        finally:
            os_error.__context__ = None  # `from None` only hides it, and error trackers still look


def _without_total_timeout(storage_options: Mapping[str, Any]) -> dict[str, Any]:
    """Replaces aiohttp's limit of 5 minutes per download with a limit on the server's silence."""
    aiohttp = import_extra("aiohttp", "data", "reading http URLs")
    timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS)
    client = {"timeout": timeout, **(storage_options.get("client_kwargs") or {})}
    return {**storage_options, "client_kwargs": client}


def _without_range_checksums(storage_options: Mapping[str, Any]) -> dict[str, Any]:
    """Turns off botocore's optional checksum validation.

    Some servers send a whole object's checksum with a range of it, which would fail the check.
    """
    setting = "response_checksum_validation"
    config = storage_options.get("config_kwargs") or {}
    botocore = import_extra("botocore.config", None, "an s3 URL", "s3fs")
    if setting in botocore.Config.OPTION_DEFAULTS:
        config = {setting: "when_required", **config}
    return {**storage_options, "config_kwargs": config}


def file_system(url: str, storage_options: Mapping[str, Any]) -> tuple[Any, str]:
    """Returns fsspec's file system, and the path within it."""
    core = import_extra("fsspec.core", "data", "reading URLs")
    options = dict(storage_options)
    outermost = _NEXT_IN_CHAIN.split(url)[-1]
    if is_on_the_web(outermost):
        protocol = outermost.partition(":")[0]
        own = options.pop(protocol, {})  # in a chain, each link's options go under its protocol
        if outermost == url:
            options = _without_total_timeout(own | options)
        else:
            options[protocol] = _without_total_timeout(own)
    elif is_on_s3(url):
        options = _without_range_checksums(options)
    with url_errors(url):
        system, path = core.url_to_fs(url, **options)
    _in_use[id(system)] = system
    return system, path


def version_in(details: Mapping[str, Any]) -> str:
    return next((str(details[key]) for key in _VERSION_KEYS if details.get(key)), "")


@dataclass(frozen=True, slots=True)
class Location:
    """A file's path or URL, with the size and version that it had when it was found."""

    path: str  # absolute, so that a worker in another folder finds it; or a URL
    size: int | None = None  # None for a pipe, which can be read only once
    version: int | str = 0  # when it was modified, or the server's tag
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)  # for a URL

    def __repr__(self) -> str:
        return f"Location({without_secrets(self.path)!r}, {self.size!r}, {self.version!r})"

    @classmethod
    def of_file(cls, path: str) -> Location:
        status = os.stat(path)
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        return cls(os.path.abspath(path), size, status.st_mtime_ns)

    @classmethod
    def of_url(cls, url: str, storage_options: Mapping[str, Any]) -> Location:
        system, path = file_system(url, storage_options)
        with url_errors(url):
            system.invalidate_cache(path)
            details = system.info(path)
        return cls(url, details.get("size"), version_in(details), storage_options)

    @property
    def name(self) -> str:
        if self.path == STDIN:
            return "standard input"
        if self.storage_options is not None:
            # The end of a name tells the format, so a chain is named from the outside in.
            *inner, outer = links_of(without_secrets(self.path))
            paths = [link.partition("://")[2] for link in reversed(inner) if "://" in link]
            return "/".join([outer, *paths])
        return self.path.removeprefix(os.path.join(os.getcwd(), ""))

    @property
    def can_seek(self) -> bool:
        """False for a pipe, and for a web server, which need not support range requests."""
        return self.size is not None and not is_on_the_web(self.path)

    @contextmanager
    def open(self, sparsely: bool = False) -> Iterator[IO[bytes]]:
        """Opens the file. `sparsely` makes small requests, for reading only a few places."""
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
    """A file at a URL, which raises if a dropped connection makes it end early."""

    _file: Any = None

    def __init__(self, location: Location) -> None:
        system, path = file_system(location.path, location.storage_options or {})
        self._size = location.size
        with url_errors(location.path):
            if is_on_the_web(location.path):
                self._download(system, path)
            elif location.can_seek:
                self._file = system.open(path, "rb", cache_type="none")
            else:
                self._file = system.open(path, "rb", block_size=0)
        if isinstance(self._file, io.BytesIO):
            # fsspec's memory:// gives all readers one object, so they would share its position.
            self._file = io.BytesIO(self._file.getvalue())
        self._system = system  # some close their files when they are dropped
        self._location = location
        self._position = 0

    def _download(self, system: Any, url: str) -> None:
        """Starts a download, and leaves gzip and zstd compressed.

        The Content-Encoding header cannot say whether the file itself is a .gz.
        """
        headers = {"Accept-Encoding": "identity", **system.kwargs.get("headers", {})}
        # Giving any size stops fsspec from asking the server for it.
        open_options = {"block_size": 0, "size": 1, "headers": headers}
        self._file = system.open(url, "rb", auto_decompress=False, **open_options)
        encoding = self._file.r.headers.get("Content-Encoding", "").lower() or "identity"
        if encoding != "identity":
            self._size = None
        if encoding not in _RAW_CONTENT_ENCODINGS:
            self._file.close()
            self._file = system.open(url, "rb", **open_options)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._location.can_seek

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with url_errors(self._location.path):
            self._position = int(self._file.seek(offset, whence))
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = self._size
        with url_errors(self._location.path):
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
