"""The folder that a store is written to, and what may already be in it."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tokmill._base.locks import is_locked, locked
from tokmill._store import commit
from tokmill._store.manifest import (
    MANIFEST,
    UNFINISHED,
    Manifest,
    is_another_tools,
    is_manifest,
    parse_manifest,
)
from tokmill._store.own import manifest_bytes

PLAN = "plan.json"

_LOCK = "tokmill.lock"
_WORK = re.compile(r"[0-9a-f]{16}|committed")
_HARMLESS = {".DS_Store", "lost+found", commit.LOCK}


class StoreFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.unfinished = path, path / UNFINISHED

    def holds_store(self) -> bool:
        data = manifest_bytes(self.path)
        return data is not None and not is_another_tools(data)

    def manifest(self) -> Manifest | None:
        data = manifest_bytes(self.path)
        return None if data is None else parse_manifest(data, self.path / MANIFEST)

    def exists_error(self) -> FileExistsError:
        return FileExistsError(
            f"{self.path} already holds a store; `overwrite=True` replaces it, "
            "and `append=True` adds to it"
        )

    def refuse_if_taken(self, may_hold_store: bool) -> None:
        """Writes nothing."""
        self.refuse_other_files()
        if self.holds_store() and not may_hold_store:
            raise self.exists_error()
        self.refuse_if_in_use(self.work_folders())

    def refuse_other_files(self) -> None:
        # A run that commits meanwhile moves what is being looked at, but only once.
        if not (self._is_empty_or_ours() or self._is_empty_or_ours()):
            raise FileExistsError(
                f"{self.path} exists and is not a token store, so it is never replaced; "
                "choose a new or empty folder"
            )

    def _is_empty_or_ours(self) -> bool:
        if not self.path.is_dir():
            return not self.path.exists()
        names = set(os.listdir(self.path)) - _HARMLESS
        if not names or is_manifest(self.path / MANIFEST) or (self.unfinished / _LOCK).exists():
            return True
        if commit.INCOMING in names and self.holds_store():
            return True
        with suppress(OSError):
            if names == {UNFINISHED} and all(map(_WORK.fullmatch, os.listdir(self.unfinished))):
                return True
        return any((work / PLAN).exists() for work in self.work_folders())

    def work_folders(self) -> list[Path]:
        try:
            return [path for path in self.unfinished.iterdir() if _WORK.fullmatch(path.name)]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def refuse_if_in_use(self, work_folders: list[Path]) -> None:
        if any(is_locked(lock) for work in work_folders for lock in work.glob("*.lock")):
            raise FileExistsError(
                f"another prepare is running in {self.path}; wait for it, or choose another folder"
            )

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other runs from beginning or committing."""
        try:
            with locked(self.unfinished / _LOCK):
                yield
        finally:
            with suppress(OSError):
                self.unfinished.rmdir()

    def clear_spent_work(self) -> list[Path]:
        """Clears up after runs that were killed past their commits. Returns their work folders."""
        commit.finish(self.path)
        spent = [
            w for w in self.work_folders() if not ((w / PLAN).exists() and (w / "train").exists())
        ]
        committed = [work for work in spent if (work / PLAN).exists()]
        for work in spent:
            shutil.rmtree(work, ignore_errors=True)
        return committed
