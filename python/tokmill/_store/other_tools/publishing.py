"""Replaces the old files with an export's, in a local folder or in a bucket.

In a folder they are staged and then committed together: see `export_commit.py`. A bucket can
replace only one file at once, and other tools read no manifest. There, an export of several files

1. puts a placeholder, which is no valid token file, in place of each split's first file;
2. deletes the old files that it will not replace;
3. uploads the other files, one at a time;
4. uploads the first files, the training one last.

After a kill each split is all old, all new, or has the placeholder, and one is never old while the
other is new. A lone file is one upload, and needs none of this.
"""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tokmill._base.files import sync_file
from tokmill._store import export_commit
from tokmill._store.other_tools import megatron, names
from tokmill._store.other_tools.writing import PLACEHOLDER, OutputFile
from tokmill._store.storage import FOLDER, LocalStorage, Storage

_STAGING = ".tokmill-export"
_COMPARED_BYTES = 8 << 20


@dataclass
class Split:
    """The training files of an export, or its held-out ones."""

    name: str  # of its first file. An empty split has one too, to find an older export's files
    files: list[OutputFile]
    is_sharded: bool
    is_held_out: bool


@dataclass
class _Change:
    """What is to be done for one split."""

    first: str
    files: list[OutputFile]
    stale: list[str]


def write_to_folder(folder: Path, splits: list[Split], overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"cannot export into {folder}: it is a file; name a folder")
    folder.mkdir(parents=True, exist_ok=True)
    with export_commit.temporary_lock(folder / f"{_STAGING}.lock"), _staging_in(folder) as staging:
        storage = LocalStorage(folder)
        sizes = storage.list()
        for name in (file.name for split in splits for file in split.files):
            if (folder / name).exists():  # perhaps in another case, which the listing would miss
                is_file = (folder / name).is_file()
                sizes[name] = (folder / name).stat().st_size if is_file else FOLDER
        changes = _changes(storage, sizes, splits, overwrite)
        files = [file for change in changes for file in change.files]
        if not files:
            return
        for file in files:
            file.write(staging / file.name)
            sync_file(staging / file.name)
        stale = [name for change in changes for name in change.stale]
        export_commit.commit(staging, folder, [file.name for file in reversed(files)], stale)


@contextmanager
def _staging_in(folder: Path) -> Iterator[Path]:
    export_commit.finish(folder)
    staging = folder / _STAGING
    shutil.rmtree(staging, ignore_errors=True)  # a killed export may have left one
    staging.mkdir()
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def write_to_bucket(bucket: Storage, splits: list[Split], overwrite: bool) -> None:
    changes = _changes(bucket, bucket.list(), splits, overwrite)
    files = [file for change in changes for file in change.files]
    stale = [name for change in changes for name in change.stale]
    firsts = [change.first for change in changes]
    if len(files) + len(stale) > 1:
        for file in files:  # check while the old export is still whole
            if file.check is not None:
                file.check()
        for name in reversed(firsts):
            bucket.write(name, PLACEHOLDER)
        bucket.delete(name for name in stale if name not in firsts)
        bucket.delete(change.first for change in changes if not change.files)
    last = [change.files[0] for change in reversed(changes) if change.files]
    for file in [*(file for file in files if file.name not in firsts), *last]:
        with _draft_of(file, bucket) as draft:
            bucket.put(draft, file.name)


@contextmanager
def _draft_of(file: OutputFile, storage: Storage) -> Iterator[Path]:
    draft = storage.new_draft(_STAGING)
    try:
        file.write(draft)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _changes(
    storage: Storage, sizes: dict[str, int], splits: list[Split], overwrite: bool
) -> list[_Change]:
    """Plans each split's change, or raises if something is in the way.

    `sizes` is the listing of the target folder.
    """
    changes = []
    replaced = None
    for split in splits:
        new = [file.name for file in split.files]
        for name in new:
            if sizes.get(name) == FOLDER:
                raise OSError(f"cannot write {storage.name_of(name)}: it is not a regular file")
        old = _old_files(storage, sizes, split)
        is_unfinished = _is_placeholder(storage, sizes, split.name)
        if not split.files and not is_unfinished:  # old files may be another store's
            if old and replaced is not None and not _is_already_exported(storage, sizes, *replaced):
                raise FileExistsError(
                    f"{storage.name_of(old[0])} may hold documents that the new training files "
                    "have too, and this store has no validation part to replace it with; "
                    "remove it or move it away first"
                )
            continue
        if old and not overwrite and not is_unfinished:
            # A program may export a store and then its validation part, or the reverse.
            if split.is_held_out and _is_already_exported(storage, sizes, split, old):
                continue
            raise FileExistsError(f"{storage.name_of(old[0])} exists; `overwrite=True` replaces it")
        replaced = (split, old) if old else None
        changes.append(_Change(split.name, split.files, sorted(set(old) - set(new))))
    return changes


def _old_files(storage: Storage, sizes: dict[str, int], split: Split) -> list[str]:
    """Returns the files that are there and would be read as part of a split."""
    wanted = {split.name, *(file.name for file in split.files)}
    if split.name.endswith(".idx"):
        wanted.add(f"{split.name.removesuffix('.idx')}.bin")
    if split.is_sharded:  # a longer export has more
        wanted |= {name for name in sizes if _unnumbered(name) == _unnumbered(split.name)}
    sidecars = {sidecar for name in wanted for sidecar in names.sidecar_names(name)}
    for name in sidecars - wanted:
        if sizes.get(name, FOLDER) == FOLDER:
            continue
        if name.endswith(".idx"):  # other programs have files of that name too
            head = storage.read(name, 0, len(PLACEHOLDER)) if sizes[name] else b""
            if not megatron.is_index(head) and head != PLACEHOLDER:
                continue
        wanted.add(name)
    return sorted(name for name in wanted if sizes.get(name, FOLDER) != FOLDER)


def _unnumbered(name: str) -> str:
    return re.sub("[0-9]", "0", name)


def _is_placeholder(storage: Storage, sizes: dict[str, int], name: str) -> bool:
    return sizes.get(name) == len(PLACEHOLDER) and storage.read(name) == PLACEHOLDER


def _is_already_exported(
    storage: Storage, sizes: dict[str, int], split: Split, old: list[str]
) -> bool:
    """Returns whether the old files are this split's, byte for byte."""
    if set(old) != {file.name for file in split.files}:
        return False
    for file in split.files:
        with _draft_of(file, storage) as draft, draft.open("rb") as new:
            size = sizes[file.name]
            if draft.stat().st_size != size:
                return False
            for start in range(0, size, _COMPARED_BYTES):
                stop = min(start + _COMPARED_BYTES, size)
                if storage.read(file.name, start, stop) != new.read(stop - start):
                    return False
    return True
