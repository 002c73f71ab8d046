"""A quick way to read ranges from S3: sign each file's URL once, and then ask with plain HTTP.

botocore spends several milliseconds on each request, which would bound a loader. Whatever this
way cannot do, the file system is asked for, and it words the errors.
"""

from __future__ import annotations

import threading
import time
import urllib.request
from typing import Any
from urllib.parse import urlsplit

import urllib3

from tokmill._corpus.locations import file_system

_SIGNED_SECONDS = 3600
_TIMEOUT = urllib3.Timeout(connect=5, read=15)
_FIRST_TRIES = 3
_SUCCESS = (200, 206)  # rclone gives a range with the first


class SignedRanges:
    """One process's connections. If its first few requests fail, it is never tried again."""

    def __init__(self, url: str, storage_options: dict[str, Any], connections: int) -> None:
        # Unless it is told, botocore signs URLs in an old way that new buckets refuse.
        config = {"signature_version": "s3v4", **storage_options["config_kwargs"]}
        self._system, _ = file_system(url, storage_options | {"config_kwargs": config})
        self._pool = urllib3.PoolManager(maxsize=connections, retries=False, timeout=_TIMEOUT)
        self._urls: dict[str, tuple[str, float]] = {}  # by path, with the time to sign it again
        self._signing = threading.Lock()
        self._has_worked, self._failures = False, 0

    def read(self, path: str, start: int, stop: int) -> bytes | None:
        """Returns None where the file system must be asked."""
        if self._failures >= _FIRST_TRIES and not self._has_worked:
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
        answer = self._pool.urlopen(
            "GET", url, headers=headers, redirect=False, preload_content=False
        )
        is_that_range = answer.headers.get("Content-Range", "").startswith(f"bytes {start}-")
        if answer.status in _SUCCESS and is_that_range:
            return answer.read(decode_content=False)
        answer.close()
        return None


def _needs_proxy(url: str) -> bool:
    parts = urlsplit(url)
    has_proxy = parts.scheme in urllib.request.getproxies()
    return has_proxy and not urllib.request.proxy_bypass(parts.netloc)
