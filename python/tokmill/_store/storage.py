"""Storage, the interface to a folder of a store's files, and LocalStorage, which is one on a disk.

bucket.py implements it for a URL, so it has only what a bucket can do. A file appears whole or not
at all, and is never changed in place. Names are relative, with slashes.
"""

from __future__ import annotations

import errno
import filecmp
import os
import posixpath
import shutil
import sys
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, TypeVar

from tokmill._base.files import keep_permissions, sync_file, sync_folder
from tokmill._base.locks import is_locked, locked
from tokmill._store.manifest import MANIFEST, VALIDATION

LOCK = ".tokmill.lock"
DRAFT = ".draft-"  # follows the name of a file that is being written

FOLDER = -1  # in a listing, in place of a size

# Windows will not replace a file that is open, nor open one that is being renamed.
_RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3) if sys.platform == "win32" else ()

_Result = TypeVar("_Result")


def _retry_while_in_use(operation: Callable[[], _Result]) -> _Result:
    """Runs a file operation, and retries while another process briefly has the file open."""
    for pause in _RETRY_SECONDS:
        with suppress(PermissionError):
            return operation()
        time.sleep(pause)
    return operation()


class Storage(ABC):
    """A folder of immutable files. It can be pickled, to be sent to workers."""

    name: str  # for messages, so it has no secret

    def name_of(self, file: str) -> str:
        return f"{self.name}/{file}"

    def map(self, read: Callable[..., _Result], *arguments: Iterable[Any]) -> Iterator[_Result]:
        """Like the built-in `map`, for calls that read. A bucket runs them side by side."""
        return map(read, *arguments)

    @abstractmethod
    def identity(self) -> Hashable:
        """Returns a value that is equal for every way of writing this folder's name."""

    @abstractmethod
    def parent_if_named(self, name: str) -> Storage | None:
        """Returns the parent folder if this folder has that name, and else None."""

    @abstractmethod
    def read(self, file: str, start: int = 0, stop: int | None = None) -> bytes:
        """Returns a range of bytes, cut short at the file's end. Raises FileNotFoundError."""

    def read_often(self, file: str, start: int, stop: int) -> bytes:
        """Like `read`, but quicker for a file from which many ranges will be read."""
        return self.read(file, start, stop)

    def read_if_there(self, file: str, stop: int | None = None) -> bytes | None:
        try:
            return self.read(file, 0, stop)
        except FileNotFoundError:
            return None

    @abstractmethod
    def list(self, folder: str = "") -> dict[str, int]:
        """Returns the size of each entry directly in a folder. A missing folder is empty."""

    @abstractmethod
    def write(self, file: str, data: bytes) -> None: ...

    @abstractmethod
    def write_if_unchanged(self, file: str, old: bytes | None, new: bytes) -> bool:
        """Writes only if the file holds `old`, or is absent for None. Call it within `locked`."""

    @abstractmethod
    def new_draft(self, folder: str) -> Path:
        """Returns a local temporary file to write and then `put`. On a disk it is in `folder`."""

    @abstractmethod
    def put(self, draft: Path, file: str) -> None:
        """Moves a local file into this storage, under the name `file`."""

    @abstractmethod
    def delete(self, files: Iterable[str]) -> None:
        """Deletes files. It skips missing ones, and on Windows those that are open."""

    @abstractmethod
    def delete_folder(self, folder: str) -> None: ...

    @abstractmethod
    def locked(self) -> AbstractContextManager[object]:
        """Returns a context manager that holds the writers' lock, and waits for it if need be."""


class LocalStorage(Storage):
    """A folder on a disk. Files are flushed before they get their names."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = str(folder)

    def name_of(self, file: str) -> str:
        return str(self.folder / file)

    def parent_if_named(self, name: str) -> Storage | None:
        return LocalStorage(self.folder.parent) if self.folder.name == name else None

    def identity(self) -> Hashable:
        return self.folder.resolve()

    def path_of(self, file: str) -> Path:
        return self.folder / file

    def read(self, file: str, start: int = 0, stop: int | None = None) -> bytes:
        path = self.path_of(file)
        if not os.path.isfile(path):  # opening a pipe would wait for ever
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        with _retry_while_in_use(lambda: path.open("rb")) as opened:
            size = os.fstat(opened.fileno()).st_size
            end = size if stop is None else min(stop, size)
            opened.seek(start)
            return opened.read(max(end - start, 0))

    def list(self, folder: str = "") -> dict[str, int]:
        sizes: dict[str, int] = {}
        if not os.path.isdir(self.folder / folder):
            return sizes
        with suppress(FileNotFoundError):  # another run may remove any of it
            for entry in tuple(os.scandir(self.folder / folder)):
                with suppress(FileNotFoundError):
                    sizes[entry.name] = FOLDER if entry.is_dir() else entry.stat().st_size
        return sizes

    def write(self, file: str, data: bytes) -> None:
        draft = self._new_file(f"{file}{DRAFT}{uuid.uuid4().hex}")
        try:
            draft.write_bytes(data)
            self.put(draft, file)
            sync_folder(draft.parent)
        finally:
            draft.unlink(missing_ok=True)

    def write_if_unchanged(self, file: str, old: bytes | None, new: bytes) -> bool:
        if self.read_if_there(file) != old:
            return False
        # The files that a new manifest lists must be on the disk before it is.
        for folder in (self.folder, self.folder / VALIDATION):
            if folder.is_dir():
                sync_folder(folder)
        self.write(file, new)
        return True

    def new_draft(self, folder: str) -> Path:
        return self._new_file(posixpath.join(folder, f"{DRAFT}{uuid.uuid4().hex}"))

    def _new_file(self, file: str) -> Path:
        draft = self.folder / file
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        keep_permissions(self.folder / MANIFEST, draft)  # the old store may be private
        return draft

    def put(self, draft: Path, file: str) -> None:
        target = self.folder / file
        sync_file(draft)
        target.parent.mkdir(parents=True, exist_ok=True)
        _retry_while_in_use(lambda: _replace_unless_equal(draft, target))

    def delete(self, files: Iterable[str]) -> None:
        for file in files:
            with suppress(FileNotFoundError, PermissionError):
                (self.folder / file).unlink()

    def delete_folder(self, folder: str) -> None:
        shutil.rmtree(self.folder / folder, ignore_errors=True)
        with suppress(OSError):  # an earlier release kept a file there too
            (self.folder / folder).unlink()

    def locked(self) -> AbstractContextManager[object]:
        return locked(self.folder / LOCK)

    def is_locked(self, file: str) -> bool:
        return is_locked(self.folder / file)


def _replace_unless_equal(draft: Path, target: Path) -> None:
    try:
        draft.replace(target)
    except PermissionError:
        # Two runs may write the same shard, and a reader may keep the first one mapped.
        if not (target.is_file() and filecmp.cmp(draft, target, shallow=False)):
            raise
        draft.unlink()
