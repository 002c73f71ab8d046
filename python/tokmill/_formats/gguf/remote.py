"""The header of a GGUF file on the hub. The download stops where the header ends."""

from __future__ import annotations

from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.request import Request, urlopen

from tokmill._formats.gguf.header import MAX_HEADER_SIZE, Header, read_header

_TIMEOUT = 60  # seconds without an answer


class RemoteFile(NamedTuple):
    """What a request for a file needs."""

    url: str
    headers: dict[str, str]
    size: int | None


def fetch_header(file: Path | RemoteFile, address: str) -> Header:
    """Reads the header of a cached or a remote file.

    `address` is for messages, since the file's own URL may hold a signature.
    """
    if isinstance(file, Path):
        with file.open("rb") as stream:
            return read_header(stream, file.stat().st_size)
    # The hub's own client can only download a whole file.
    request = Request(file.url)
    for name, value in file.headers.items():
        request.add_unredirected_header(name, value)
    try:
        with urlopen(request, timeout=_TIMEOUT) as response:
            return read_header(response, file.size or MAX_HEADER_SIZE)
    except (OSError, HTTPException) as error:
        raise FileNotFoundError(
            f"{address}: its header could not be fetched ({error}); "
            "try again later, or download the file and give its path"
        ) from error
