"""Files, which reads the files that one manifest lists, and MappedFiles, which maps local ones."""

from __future__ import annotations

import errno
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._store.documents import token_stream
from tokmill._store.manifest import File
from tokmill._store.storage import LocalStorage, Storage
from tokmill._store.versions import manifest_bytes

# Linux lets a process map 65,530 files, so small ones are read.
_SMALL_FILE = 16 << 10
_VERIFIED_AT_ONCE = 8 << 20


class Stream(Protocol):
    """The ids of all shards, or their masks, end to end."""

    def __len__(self) -> int: ...
    def copy(self, start: int, count: int) -> NDArray[np.uint8]: ...


class Files(ABC):
    """Reads the files of one version of a store. Its errors tell if another has replaced it."""

    def __init__(self, storage: Storage, manifest: bytes) -> None:
        self.storage = storage
        self.manifest = manifest

    @abstractmethod
    def read(self, file: File, start: int, stop: int) -> bytes: ...

    @abstractmethod
    def whole(self, files: Sequence[File]) -> list[NDArray[np.uint8]]: ...

    @abstractmethod
    def stream(self, files: Sequence[File], dtype: np.dtype[Any]) -> Stream: ...

    def keep_open(self, files: Iterable[File]) -> None:  # noqa: B027
        """Keeps the files readable even if the store is replaced, where that can be done."""

    def verify(self, file: File) -> None:
        """Checks a file's checksum. It reads the storage itself, and not a mapping or a cache."""
        if file.size is None:
            return
        digest = hashlib.sha256()
        try:
            for start in range(0, file.size, _VERIFIED_AT_ONCE):
                digest.update(self.storage.read(file.name, start, start + _VERIFIED_AT_ONCE))
        except FileNotFoundError:
            raise self.error_for(file, "is missing") from None
        if digest.hexdigest() != file.sha256:
            raise self.error_for(file, "is damaged: its checksum differs")

    def error_for(self, file: File, problem: str) -> ValueError:
        """Returns the error for a bad file, which blames a replaced store if that explains it."""
        now = manifest_bytes(self.storage)
        if now != self.manifest and (file.sha256 or "?").encode() not in (now or b""):
            return ValueError(
                f"{self.storage.name} has been replaced since it was opened; open it again"
            )
        return ValueError(
            f"{self.storage.name_of(file.name)} {problem}; restore it, or prepare the store again"
        )


class MappedFiles(Files):
    """A local store's files, each mapped when it is first needed."""

    storage: LocalStorage

    def __init__(self, storage: LocalStorage, manifest: bytes) -> None:
        super().__init__(storage, manifest)
        self._mapped: dict[str, NDArray[np.uint8]] = {}

    def read(self, file: File, start: int, stop: int) -> bytes:
        return self._contents(file)[start:stop].tobytes()

    def whole(self, files: Sequence[File]) -> list[NDArray[np.uint8]]:
        return list(map(self._contents, files))

    def stream(self, files: Sequence[File], dtype: np.dtype[Any]) -> Stream:
        return token_stream(self.whole(files), dtype)

    def keep_open(self, files: Iterable[File]) -> None:
        for file in files:
            with suppress(ValueError):  # the error is raised again if the file is ever needed
                self._contents(file)

    def _contents(self, file: File) -> NDArray[np.uint8]:
        if (data := self._mapped.get(file.name)) is not None:
            return data
        try:
            data = self._read_or_map(file)
        except FileNotFoundError:
            raise self.error_for(file, "is missing") from None
        if file.size not in (None, len(data)):  # reading past a short file would kill the process
            raise self.error_for(file, f"has {len(data)} bytes and should have {file.size}")
        return self._mapped.setdefault(file.name, data)

    def _read_or_map(self, file: File) -> NDArray[np.uint8]:
        if file.size is not None and file.size <= _SMALL_FILE:
            data = self.storage.read(file.name, 0, file.size + 1)
            if len(data) == file.size:
                return np.frombuffer(data, np.uint8)
        path = self.storage.path_of(file.name)
        try:
            return _native.map_file(path)
        except OSError as error:
            if error.errno != errno.ENOMEM:
                raise
            raise OSError(
                f"cannot map {path}: this process has too many files mapped, or too little address "
                "space; raise the system's vm.max_map_count, or prepare with a larger `part_size`"
            ) from error
