"""The folder or prefix that a store is written to: what it may hold, and what is swept from it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from tokmill._base.files import StrPath
from tokmill._prepare.appending import Base
from tokmill._prepare.work import Work
from tokmill._store import commit, legacy
from tokmill._store.bucket import CLAIM, storage_at
from tokmill._store.manifest import FORMAT, MANIFEST, UNFINISHED, VALIDATION, Manifest
from tokmill._store.own import is_work, open_store
from tokmill._store.storage import DRAFT, FOLDER, LOCK, LocalStorage
from tokmill._store.versions import manifest_bytes, parse_manifest

_OUR_FILE = re.compile(
    r"(?:validation/)?(?:shard-\d+|tokenizer|inputs|removed)-g(\d+)-[0-9a-f]{16}\..+"
)
_HARMLESS = {".DS_Store", "lost+found", LOCK, commit.LOCK}


def generation_of(manifest: bytes | None) -> int:
    """It is found in a damaged manifest too, so that such a store can be overwritten."""
    found = re.search(rb'"generation": (\d{1,15}),', (manifest or b"")[:256])
    return int(found[1]) if found else 0


class Destination:
    """Where a store is to be. Only the methods that say so write anything."""

    def __init__(self, out: StrPath, storage_options: Mapping[str, Any] | None) -> None:
        self.storage = storage = storage_at(out, storage_options)
        self.name = storage.name
        self.local = storage if isinstance(storage, LocalStorage) else None

    def manifest_bytes(self) -> bytes | None:
        return manifest_bytes(legacy.as_committed(self.storage))

    def parsed(self, manifest: bytes | None) -> Manifest | None:
        """Returns None for a damaged one too."""
        with suppress(ValueError):
            return None if manifest is None else parse_manifest(manifest, self.storage)
        return None

    def base(self) -> Base | None:
        store = None if self.manifest_bytes() is None else open_store(self.storage)
        return None if store is None else Base(store)

    def exists_error(self, could_append: bool = True) -> FileExistsError:
        more = ", and `append=True` adds to it" if could_append else ""
        return FileExistsError(
            f"{self.name} already holds a store; `overwrite=True` replaces it{more}"
        )

    def refuse_other_files(self) -> None:
        if not self._is_empty_or_ours():
            raise FileExistsError(
                f"{self.name} exists and is not a token store, so it is never replaced; "
                "choose a new or empty folder"
            )

    def refuse_to_share_validation(self, holds_out: bool) -> None:
        """A folder `validation` is either the held-out part of the store around it, or a store."""
        parent = self.storage.parent_if_named(VALIDATION)
        around = parent and self.parsed(manifest_bytes(legacy.as_committed(parent)))
        if around and VALIDATION in around.splits:
            raise FileExistsError(
                f"{self.name} is the held-out part of the store around it, and is written only "
                "with that; choose another folder"
            )
        own = self.parsed(self.manifest_bytes())
        if own is None or VALIDATION in own.splits or self._inner_manifest() is None:
            return
        # Beside an older store, a sweep could not tell it from a held-out part.
        if holds_out or (own.generation == 0 and not self._has_inner_store()):
            raise FileExistsError(
                f"{self.storage.name_of(VALIDATION)} is a store of its own, where the held-out "
                "part belongs; move it"
            )

    def _inner_manifest(self) -> bytes | None:
        return self.storage.read_if_there(f"{VALIDATION}/{MANIFEST}")

    def _has_inner_store(self) -> bool:
        is_begun = UNFINISHED in self.storage.list(VALIDATION)
        return is_begun or generation_of(self._inner_manifest()) > 0

    def _is_empty_or_ours(self) -> bool:
        """The looks go in the order that a run writes in, so one that goes on is not missed."""
        if self.local is not None and not self.local.folder.is_dir():
            return not self.local.folder.exists()
        names = self.storage.list().keys() - _HARMLESS
        others = {
            name for name in names if not (_OUR_FILE.fullmatch(name) or name.startswith(CLAIM))
        }
        if not others:
            return True
        work = self.storage.list(UNFINISHED)
        if any(map(is_work, work)):
            return True
        held_out = [f"{VALIDATION}/{name}" for name in self.storage.list(VALIDATION)]
        if others <= {UNFINISHED, VALIDATION} and not work and all(map(_OUR_FILE.match, held_out)):
            return True
        return FORMAT.encode() in (self.manifest_bytes() or b"")[:256]

    def works(self) -> list[Work]:
        found = (Work.named(self.storage, name) for name in self.storage.list(UNFINISHED))
        return list(filter(None, found))

    def is_alive(self, work: Work) -> bool:
        """Each run holds a lock in its work's folder. A bucket cannot tell."""
        if self.local is None:
            return False
        locks = [name for name in self.storage.list(work.folder) if name.endswith(".lock")]
        return any(self.local.is_locked(work.file(name)) for name in locks)

    def refuse_if_in_use(self, works: list[Work]) -> None:
        if any(map(self.is_alive, works)):
            raise FileExistsError(
                f"another prepare is running in {self.name}; wait for it, or choose another folder"
            )

    def locked_if_local(self) -> AbstractContextManager[object]:
        """In a bucket only the commit takes the lock, which costs several requests."""
        return nullcontext() if self.local is None else self.local.locked()

    def sizes(self) -> dict[str, int]:
        """Lists the files that may be a store's."""
        held_out = {f"{VALIDATION}/{n}": size for n, size in self.storage.list(VALIDATION).items()}
        return {n: size for n, size in (self.storage.list() | held_out).items() if size != FOLDER}

    def sweep(self) -> None:
        """Deletes what the manifest does not list, but for the next generation's work.

        Call it within `locked_if_local`.
        """
        if self.local is not None:
            commit.finish(self.local.folder)  # an earlier release's, that was cut off
        data = self.manifest_bytes()
        manifest = self.parsed(data)
        if manifest is None or manifest.generation == 0:
            return
        present, work_names = self.sizes(), self.storage.list(UNFINISHED)
        if self.manifest_bytes() != data:  # so some of those may be a later commit's
            return
        if VALIDATION not in manifest.splits and self._has_inner_store():
            present = {name: size for name, size in present.items() if "/" not in name}
        listed, coming = {file.name for file in manifest.files()}, manifest.generation + 1
        for name in legacy.spent_files(present, listed):
            self.storage.delete([name])
        ours = filter(None, map(_OUR_FILE.fullmatch, present.keys() - listed))
        self.storage.delete([found[0] for found in ours if int(found[1]) != coming])
        self.storage.delete(legacy.unlisted_shards(present, listed))
        for name in filter(is_work, work_names):
            if not name.startswith(f"g{coming}-"):
                self.storage.delete_folder(f"{UNFINISHED}/{name}")
        if self.local is not None:
            self.storage.delete(name for name in present if name.startswith(MANIFEST + DRAFT))
            self.remove_empty_folders()

    def remove_empty_folders(self) -> None:
        if self.local is None:
            return
        with suppress(OSError):  # a folder that is not empty stays, and a run may need the other
            with suppress(FileNotFoundError):
                (self.local.folder / UNFINISHED).rmdir()
            (self.local.folder / VALIDATION).rmdir()
