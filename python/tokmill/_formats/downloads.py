"""Downloading and caching of vocabularies. Environment variables are read at each call."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_TIMEOUT_SECONDS = 30
_MAX_DOWNLOAD_SIZE = 512 << 20


def cache_name(url: str) -> str:
    """Returns the name that tiktoken keeps a URL's contents under."""
    import hashlib

    return hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest()


def user_folder() -> str:
    from platformdirs import user_cache_dir

    return user_cache_dir("tokmill", appauthor=False)


def _tiktoken_folder() -> str | None:
    """Returns the cache that the user has chosen, where "" turns caching off."""
    return os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR"))


def _folders(hash_is_known: bool) -> Iterator[str]:
    yield from filter(None, [os.environ.get("TOKMILL_VOCAB_DIR"), _tiktoken_folder()])
    if _tiktoken_folder() == "":
        return
    yield user_folder()
    if hash_is_known:  # anyone may write to the temporary folder
        from tempfile import gettempdir

        yield os.path.join(gettempdir(), "data-gym-cache")


def copies_of(url: str, hash_is_known: bool) -> Iterator[bytes]:
    """Yields the cached files that may hold the URL's contents.

    A file under the URL's plain name is tried only if there is a hash to verify it.
    """
    names = [cache_name(url), url.rpartition("/")[2]] if hash_is_known else [cache_name(url)]
    for folder in _folders(hash_is_known):
        for name in names:
            try:
                with open(os.path.join(folder, name), "rb") as file:
                    yield file.read()
            except OSError:
                continue


def keep(url: str, data: bytes) -> None:
    """Stores a download in the first cache that can be written, if any can."""
    from tokmill._base.files import write_atomically

    if _tiktoken_folder() == "":
        return
    for folder in filter(None, [_tiktoken_folder(), user_folder()]):
        try:
            os.makedirs(folder, exist_ok=True)
            return write_atomically(os.path.join(folder, cache_name(url)), data)
        except OSError:
            continue


def without_password(text: object) -> str:
    """Returns the text of a URL, or of a message, fit to be shown."""
    import re

    return re.sub(r"(://[^/\s:]*):[^/\s]*@", r"\1:***@", str(text))


def download(url: str) -> bytes:
    """Returns a URL's contents.

    Like tiktoken it uses requests, and so its certificates, proxies and netrc.
    """
    import requests

    try:
        with requests.get(url, timeout=_TIMEOUT_SECONDS, stream=True) as response:
            response.raise_for_status()
            data = bytearray()
            for block in response.iter_content(1 << 20):
                data += block
                if len(data) > _MAX_DOWNLOAD_SIZE:
                    raise OSError("the reply is over 512 MiB")
    except OSError as error:
        message = without_password(
            f"could not download {url} ({error}). To work offline, get that file elsewhere and "
            f"save it as {os.path.join(user_folder(), cache_name(url))}, or put it in a folder "
            "that TOKMILL_VOCAB_DIR names. `tokmill fetch -o FOLDER` makes such a folder."
        )
        if isinstance(error, requests.RequestException):  # tiktoken's callers catch this type
            raise type(error)(message, response=error.response) from None
        raise OSError(message) from None
    return bytes(data)


def blobfile() -> Any:
    """Imports blobfile, through which tiktoken reaches cloud storage."""
    from tokmill._base.optional import import_extra

    return import_extra("blobfile", None, "a vocabulary in cloud storage")


def read(location: str) -> bytes:
    """Returns the contents of a local file, an http(s) URL, or any path that blobfile reads."""
    if location.startswith(("http://", "https://")):
        return download(location)
    if "://" in location:
        return bytes(blobfile().read_bytes(location))
    with open(location, "rb") as file:
        return file.read()


def has_hash(data: bytes, expected_hash: str) -> bool:
    import hashlib

    return hashlib.sha256(data).hexdigest() == expected_hash


def read_cached(location: str, expected_hash: str | None) -> bytes:
    is_remote = "://" in location
    copies = copies_of(location, hash_is_known=expected_hash is not None) if is_remote else ()
    for data in copies:
        if expected_hash is None or has_hash(data, expected_hash):
            return data
    data = read(location)
    if expected_hash and not has_hash(data, expected_hash):
        shown = without_password(location)
        raise ValueError(
            f"Hash mismatch for {shown}: its SHA-256 should be {expected_hash}. "
            "It is damaged or is another file; fetch it again."
        )
    if is_remote:
        keep(location, data)
    return data
