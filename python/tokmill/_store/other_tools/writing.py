"""What the export formats share: safe narrowing, and files that appear only once all are whole."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tokmill._base.files import sync_file
from tokmill._base.locks import locked
from tokmill._store import commit

SHARD_TOKENS = 10**8
_STAGING = ".tokmill-export"


@dataclass
class Exported:
    """What the writers need of a store."""

    size: int
    is_validation: bool
    loss_mask: Callable[[int, int], NDArray[np.uint8]] | None  # from a start to a stop
    validation: Exported | None
    tokenizer_dtype: str | None  # the narrowest for its tokenizer's ids, if that is known
    blocks: Callable[[int, int | None], Iterator[NDArray[Any]]]  # from a start to a stop
    document_ends: Callable[[], NDArray[np.int64]]


class Destination(ExitStack):
    def __init__(self, store: Exported, path: Path, format: str, overwrite: bool) -> None:
        super().__init__()
        self.store = store
        self.path = path
        self._format = format
        self._overwrite = overwrite
        self.split = "val" if store.is_validation else "train"  # loaders go by these words
        self._staging: Path | None = None
        self._added: list[str] = []
        self._removed: list[str] = []

    def file(self, path: Path) -> Path:
        """Returns where to write what will become `path`. All go into one folder."""
        staging = self._staging_in(path.parent)
        self._claim(path)
        if path.exists() and not path.is_file():
            raise OSError(f"cannot write {path}: it is not a regular file")
        self._added.append(path.name)
        return staging / path.name

    def only_file(self, path: Path) -> Path:
        return self.file(path.resolve() if path.is_symlink() else path)

    def _staging_in(self, folder: Path) -> Path:
        if self._staging is None:
            folder.mkdir(parents=True, exist_ok=True)
            self.enter_context(locked(folder / f"{_STAGING}.lock"))
            commit.finish(folder)
            self._staging = folder / _STAGING
            shutil.rmtree(self._staging, ignore_errors=True)  # of an export that was killed
            self._staging.mkdir()
            self.callback(shutil.rmtree, self._staging, ignore_errors=True)
        return self._staging

    def commit(self) -> None:
        assert self._staging is not None
        for name in self._added:
            sync_file(self._staging / name)
        commit.commit(self._staging, self._staging.parent, self._added, self._removed)

    def _claim(self, path: Path) -> None:
        if path.exists() and not self._overwrite:
            raise FileExistsError(f"{path} exists; `overwrite=True` replaces it")

    def shards(self, suffix: str) -> Iterator[tuple[Path, int, int]]:
        """Yields each file and its range: one if the path has the suffix, and else a folder."""
        size = self.store.size
        if self.path.suffix.lower() == suffix:
            yield self.only_file(self.path), 0, size
            return
        self._staging_in(self.path)
        left_over = set(self.path.glob(f"{self.split}_{'[0-9]' * 6}{suffix}"))
        for number, start in enumerate(range(0, max(size, 1), SHARD_TOKENS)):
            path = self.path / f"{self.split}_{number:06}{suffix}"
            left_over.discard(path)
            yield self.file(path), start, min(start + SHARD_TOKENS, size)
        for path in left_over:  # of a longer export, which would be read as more of this one
            self._claim(path)
            self._removed.append(path.name)

    def narrowest(self, wide: DTypeLike) -> np.dtype[Any]:
        """Returns uint16 if the tokenizer's ids fit it, or failing that knowledge, the store's."""
        if self.store.tokenizer_dtype is None:
            fits = all(block.max() < 1 << 16 for block in self.store.blocks(0, None))
        else:
            fits = self.store.tokenizer_dtype == "uint16"
        return np.dtype(np.uint16 if fits else wide)

    def blocks(
        self, dtype: DTypeLike, start: int = 0, stop: int | None = None
    ) -> Iterator[NDArray[Any]]:
        for block in self.store.blocks(start, stop):
            converted = block.astype(dtype, copy=False)
            if converted is not block and (wrong := np.flatnonzero(converted != block)).size:
                raise ValueError(
                    f"the id {block[wrong[0]]} at position {start + wrong[0]} does not fit "
                    f"{converted.dtype}, which {self._format} needs; choose another format"
                )
            start += len(block)
            yield converted

    def write(self, path: Path, header: bytes, blocks: Iterator[NDArray[Any]]) -> None:
        with path.open("wb") as file:
            file.write(header)
            file.writelines(block.data for block in blocks)
