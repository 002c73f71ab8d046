"""The protocol by which prepare, append, overwrite and curate write a store.

A run goes through four states:

1. **Begun.** The plan is in the work folder, `unfinished/g<generation>-<hash of the plan>/`.
   A crash leaves the old store, if there was one, and a work folder that the same call reuses.
2. **Writing parts.** Any process with the same plan puts a part's shards in the store's folder,
   and then the part's receipt in the work folder. No manifest lists those shards, so readers do
   not see them. A crash leaves the old store, and the same call writes only the parts that have no
   receipt. A run that reads a pipe or an iterator cannot resume, and starts again.
3. **Committed.** Once all the receipts exist, the manifest is replaced in one step, provided that
   it is still the one that the run began with. Of two writers, the second gets an error.
   A crash leaves the new store, and some unused files that the next writer deletes.
4. **Swept.** The files that the manifest does not list are deleted. Those of the next generation
   are kept, since a writer of that generation can still commit. A crash during the sweep leaves
   the new store, and the next writer finishes the sweep.

Each commit has a *generation*, one more than that of the manifest it replaces. A file's name holds
its generation and a hash of its content, so no file is ever changed, and no name is used again.

On a local disk, each run also holds a lock in its work folder, so that a run with another plan is
refused before it does any work.

`Workspace` takes one run through these states. `Destination` inspects and sweeps the folder.
"""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import Any

from tokmill._base.files import StrPath
from tokmill._base.locks import locked
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.appending import ExistingStore
from tokmill._prepare.parts import Parts
from tokmill._prepare.plan import StorePlan
from tokmill._prepare.work_folder import PLAN, Receipt, WorkFolder, receipt_name
from tokmill._store import export_commit, legacy
from tokmill._store.bucket import CLAIM, storage_at
from tokmill._store.manifest import FORMAT, MANIFEST, UNFINISHED, VALIDATION, File, Manifest
from tokmill._store.storage import DRAFT, FOLDER, LOCK, LocalStorage
from tokmill._store.tokmill_data import is_work_entry, open_store
from tokmill._store.versions import manifest_bytes, parse_manifest

_STORE_FILE = re.compile(
    r"(?:validation/)?(?:shard-\d+|tokenizer|inputs|removed)-g(\d+)-[0-9a-f]{16}\..+"
)
_IGNORED_NAMES = {".DS_Store", "lost+found", LOCK, export_commit.LOCK}

# A function that writes the given parts, and stops at a number of tokens if one is given.
WriteParts = Callable[[WorkFolder, Parts, int | None], None]


class Workspace:
    """Takes one run from its plan to a committed and swept store."""

    _old_manifest: bytes | None  # the manifest that the run began with
    _work_folder: WorkFolder

    def __init__(
        self, destination: Destination, plan: StorePlan, overwrite: bool, is_shared: bool
    ) -> None:
        """`is_shared` means that other processes write the rest of the parts."""
        self._destination = destination
        self._storage = destination.storage
        self._plan = plan
        self._overwrite = overwrite
        self._is_shared = is_shared
        self._new_manifest: bytes | None = None  # the manifest that this run has tried to write
        self._new_files: set[File] = set()  # the shard files that this run's manifest adds

    def run(self, write: WriteParts, parts: Parts, stats: ReadStats) -> bool:
        """Writes `parts`, and commits if all the plan's parts are finished.

        Returns whether the store is complete. Only a shared run can return False.
        """
        self._destination.check_no_other_files()
        with ExitStack() as run_lock:
            with self._destination.locked_if_local():
                if not self._begin(parts, run_lock):
                    return True
            try:
                write(self._work_folder, parts, self._plan.max_tokens)
                is_committed = self._commit(write, stats, run_lock)
            except OSError as error:
                found = self._manifest_after(error)
                if found == self._old_manifest:
                    raise
            else:
                found = self._new_manifest if is_committed else self._destination.manifest_bytes()
        if found == self._old_manifest:
            if not self._is_shared:
                raise self._overtaken_error()
            return False
        # The manifest has changed: by this run, whose reply may have been lost, or by another.
        is_done = (found is not None and found == self._new_manifest) or self._holds_result(found)
        # The commit stands in any case, and the next writer sweeps too.
        with suppress(OSError), self._destination.locked_if_local():
            self._destination.sweep()
            if is_done and (old := self._destination.try_parse(self._old_manifest)) is not None:
                self._storage.delete(legacy.own_tokenizer_file(old))
        if not is_done:
            raise self._overtaken_error()
        return True

    def _manifest_after(self, error: OSError) -> bytes | None:
        """Reads the manifest after `error`, to learn whether a commit happened anyway."""
        try:
            return self._destination.manifest_bytes()
        except OSError:
            if self._new_manifest is None or self._plan.is_repeatable:
                raise error from None
            raise OSError(
                f"the connection was lost while {self._destination.name} was committed, so it may "
                "hold these documents or not; look before you give them again"
            ) from error

    def _holds_result(self, manifest: bytes | None) -> bool:
        """Whether `manifest` holds the result of this plan.

        A stream's plan is not recorded, and the store may have grown since, so a stream is
        recognised by its shard files.
        """
        found = self._destination.try_parse(manifest)
        if found is None:
            return False
        if self._plan.is_repeatable:
            return found.plan == self._plan.name
        return bool(self._new_files) and self._new_files <= set(found.files())

    def _overtaken_error(self) -> FileExistsError:
        return FileExistsError(
            f"another run was writing to {self._destination.name}, and has changed it; run it again"
        )

    # Beginning a run.

    def _begin(self, parts: Parts, run_lock: ExitStack) -> bool:
        """Sets up the work folder. Returns False if the store has already been made."""
        destination = self._destination
        plan = self._plan
        self._old_manifest = old_manifest = destination.manifest_bytes()
        work_folders = destination.work_folders()
        was_interrupted = (
            WorkFolder(self._storage, generation_of(old_manifest), plan.name) in work_folders
        )
        destination.sweep()
        if (was_interrupted or self._is_shared or plan.existing) and self._holds_result(
            old_manifest
        ):
            return False
        self._work_folder = work_folder = WorkFolder(
            self._storage, generation_of(old_manifest) + 1, plan.name
        )
        others = [
            each
            for each in work_folders
            if each.generation == work_folder.generation and each != work_folder
        ]
        destination.check_not_in_use(others)
        if plan.existing is not None and old_manifest != plan.existing.store.files.manifest:
            raise self._overtaken_error()
        if old_manifest is not None and plan.existing is None and not self._overwrite:
            raise destination.exists_error(plan.could_append)
        self._discard_other_plans(others)
        self._storage.write(work_folder.file(PLAN), plan.text)
        self._forget_broken_parts(parts)
        plan.begin(work_folder)
        if destination.local is not None:
            if not destination.is_in_use(work_folder):
                drafts = [name for name in self._storage.list(work_folder.folder) if DRAFT in name]
                self._storage.delete(map(work_folder.file, drafts))
            lock_file = work_folder.file(f"run-{uuid.uuid4().hex}.lock")
            run_lock.enter_context(locked(destination.local.path_of(lock_file)))
        return True

    def _discard_other_plans(self, others: list[WorkFolder]) -> None:
        """Deletes other plans' work, unless that would lose finished parts without `overwrite`.

        In a bucket their runs may still be alive, so their work stays until a commit.
        """
        for name in filter(legacy.is_work_entry, self._storage.list(UNFINISHED)):
            if legacy.has_finished_parts(self._storage, name):
                self._check_may_discard(f"{UNFINISHED}/{name}", "the release of tokmill")
        for other in others:
            text = self._storage.read_if_there(other.file(PLAN))
            if text and other.finished_parts() and (changed := self._plan.first_difference(text)):
                self._check_may_discard(other.folder, changed)
        if self._destination.local is not None:
            for other in others:
                other.discard()

    def _check_may_discard(self, folder: str, changed: str) -> None:
        """Raises unless the finished parts in `folder` may be discarded."""
        if self._overwrite:
            return
        advice = "start again, with `overwrite=True`"
        if self._plan.existing is not None:
            advice = f"run that again as it was, or remove {self._storage.name_of(folder)}"
        raise ValueError(
            f"{self._destination.name} holds an unfinished store, and {changed} has changed "
            f"since; {advice}"
        )

    def _forget_broken_parts(self, parts: Parts) -> None:
        names = [name for name, part in self._work_folder.finished_parts().items() if part in parts]
        self._storage.delete(
            map(self._work_folder.file, self._broken_receipts(self._work_folder.receipts(names)))
        )

    def _broken_receipts(self, receipts: dict[str, Receipt]) -> list[str]:
        """Returns the names of the receipts that list a missing file, or one of the wrong size."""
        sizes = self._destination.sizes() if receipts else {}
        return [
            name
            for name, receipt in receipts.items()
            if any(sizes.get(file.name) != file.size for file in receipt.files())
        ]

    # Committing.

    def _needed_receipts(self, write: WriteParts) -> dict[int, tuple[str, Receipt]] | None:
        """Returns each needed part's receipt and its name, or None if one is unfinished.

        The part that reaches `max_tokens` is written again here, cut at the exact limit.
        """
        work_folder = self._work_folder
        max_tokens = self._plan.max_tokens
        finished = work_folder.finished_parts()
        if max_tokens is None and len(finished) < len(self._plan.parts):
            return None
        receipts = work_folder.receipts(list(finished))
        needed = {}
        tokens_left = max_tokens
        for part, sources in self._plan.parts.items():
            exact = receipt_name(part, tokens_left)
            name = exact if exact in receipts else receipt_name(part, max_tokens)
            if (
                tokens_left is not None
                and name != exact
                and name in receipts
                and receipts[name].toward_limit >= tokens_left
            ):
                write(work_folder, {part: sources}, tokens_left)
                receipts |= work_folder.receipts([exact])
                name = exact
            if name not in receipts:
                return None
            needed[part] = name, receipts[name]
            if tokens_left is not None:
                tokens_left -= receipts[name].toward_limit
                if tokens_left == 0:
                    break
        return needed

    def _commit(self, write: WriteParts, stats: ReadStats, run_lock: ExitStack) -> bool:
        """Writes the manifest. Returns False if a part is unfinished or another writer won."""
        if (needed := self._needed_receipts(write)) is None:
            return False
        receipts = {part: receipt for part, (_, receipt) in needed.items()}
        for receipt in receipts.values():
            stats.add(receipt.stats)
        try:
            self._plan.check(receipts.values(), stats)
        except ValueError:
            with self._destination.locked_if_local():
                run_lock.close()  # Windows would not remove a lock that is held
                self._work_folder.discard()
                self._destination.remove_empty_folders()
            raise
        manifest, files = self._plan.manifest_and_files(
            receipts, stats, self._work_folder.generation
        )
        for name, data in files.items():
            self._storage.write(name, data)
        if broken := self._broken_receipts(dict(needed.values())):
            self._storage.delete(map(self._work_folder.file, broken))
            raise FileNotFoundError(
                f"files of a finished part have gone from {self._destination.name}; run it again"
            )
        new = manifest.to_bytes()
        with self._storage.locked():
            self._new_manifest = new
            self._new_files = {file for receipt in receipts.values() for file in receipt.files()}
            return self._storage.write_if_unchanged(MANIFEST, self._old_manifest, new)


def generation_of(manifest: bytes | None) -> int:
    """Returns a manifest's generation, or 0 if it has none.

    The manifest is not parsed, so that a damaged store can still be overwritten.
    """
    found = re.search(rb'"generation": (\d{1,15}),', (manifest or b"")[:256])
    return int(found[1]) if found else 0


class Destination:
    """The folder or bucket prefix that a store is written to.

    Only `sweep`, `remove_empty_folders` and the lock change anything in it.
    """

    def __init__(self, out: StrPath, storage_options: Mapping[str, Any] | None) -> None:
        self.storage = storage = storage_at(out, storage_options)
        self.name = storage.name
        self.local = storage if isinstance(storage, LocalStorage) else None

    def manifest_bytes(self) -> bytes | None:
        return manifest_bytes(legacy.as_committed(self.storage))

    def try_parse(self, manifest: bytes | None) -> Manifest | None:
        """Parses a manifest. Returns None if it is missing or damaged."""
        with suppress(ValueError):
            return None if manifest is None else parse_manifest(manifest, self.storage)
        return None

    def existing_store(self) -> ExistingStore | None:
        store = None if self.manifest_bytes() is None else open_store(self.storage)
        return None if store is None else ExistingStore(store)

    def exists_error(self, could_append: bool = True) -> FileExistsError:
        more = ", and `append=True` adds to it" if could_append else ""
        return FileExistsError(
            f"{self.name} already holds a store; `overwrite=True` replaces it{more}"
        )

    def check_no_other_files(self) -> None:
        if not self._is_empty_or_store():
            raise FileExistsError(
                f"{self.name} exists and is not a token store, so it is never replaced; "
                "choose a new or empty folder"
            )

    def check_validation_is_free(self, holds_out: bool) -> None:
        """Raises if a `validation` folder would be both a held-out split and a store."""
        parent = self.storage.parent_if_named(VALIDATION)
        outer = parent and self.try_parse(manifest_bytes(legacy.as_committed(parent)))
        if outer and VALIDATION in outer.splits:
            raise FileExistsError(
                f"{self.name} is the held-out split of the store around it, and is written only "
                "with that; choose another folder"
            )
        own = self.try_parse(self.manifest_bytes())
        if own is None or VALIDATION in own.splits or self._inner_manifest() is None:
            return
        # If the outer store is of an old format, a sweep would take the inner for its split.
        if holds_out or (own.generation == 0 and not self._has_inner_store()):
            raise FileExistsError(
                f"{self.storage.name_of(VALIDATION)} is a store of its own, where the held-out "
                "split belongs; move it"
            )

    def _inner_manifest(self) -> bytes | None:
        return self.storage.read_if_there(f"{VALIDATION}/{MANIFEST}")

    def _has_inner_store(self) -> bool:
        is_begun = UNFINISHED in self.storage.list(VALIDATION)
        return is_begun or generation_of(self._inner_manifest()) > 0

    def _is_empty_or_store(self) -> bool:
        """Whether the folder is missing, is empty, or holds a finished or unfinished store.

        The checks follow the order in which a run writes, so a run in progress is not missed.
        """
        if self.local is not None and not self.local.folder.is_dir():
            return not self.local.folder.exists()
        names = self.storage.list().keys() - _IGNORED_NAMES
        others = {
            name for name in names if not (_STORE_FILE.fullmatch(name) or name.startswith(CLAIM))
        }
        if not others:
            return True
        unfinished = self.storage.list(UNFINISHED)
        if any(map(is_work_entry, unfinished)):
            return True
        held_out = [f"{VALIDATION}/{name}" for name in self.storage.list(VALIDATION)]
        if (
            others <= {UNFINISHED, VALIDATION}
            and not unfinished
            and all(map(_STORE_FILE.match, held_out))
        ):
            return True
        return FORMAT.encode() in (self.manifest_bytes() or b"")[:256]

    def work_folders(self) -> list[WorkFolder]:
        found = (WorkFolder.named(self.storage, name) for name in self.storage.list(UNFINISHED))
        return list(filter(None, found))

    def is_in_use(self, work_folder: WorkFolder) -> bool:
        """Whether a run holds its lock in this work folder. Always False in a bucket."""
        if self.local is None:
            return False
        locks = [name for name in self.storage.list(work_folder.folder) if name.endswith(".lock")]
        return any(self.local.is_locked(work_folder.file(name)) for name in locks)

    def check_not_in_use(self, work_folders: list[WorkFolder]) -> None:
        if any(map(self.is_in_use, work_folders)):
            raise FileExistsError(
                f"another run is writing to {self.name}; wait for it, or choose another folder"
            )

    def locked_if_local(self) -> AbstractContextManager[object]:
        """Locks a local folder.

        In a bucket only the commit locks, as that costs several requests.
        """
        return nullcontext() if self.local is None else self.local.locked()

    def sizes(self) -> dict[str, int]:
        """Returns the size of each file that may belong to the store, by name."""
        held_out = {f"{VALIDATION}/{n}": size for n, size in self.storage.list(VALIDATION).items()}
        return {n: size for n, size in (self.storage.list() | held_out).items() if size != FOLDER}

    def sweep(self) -> None:
        """Deletes what the manifest does not list, except for the next generation's work.

        Call it within `locked_if_local`.
        """
        if self.local is not None:
            export_commit.finish(self.local.folder)  # an earlier release may have crashed in it
        data = self.manifest_bytes()
        manifest = self.try_parse(data)
        if manifest is None or manifest.generation == 0:
            return
        present = self.sizes()
        work_names = self.storage.list(UNFINISHED)
        if self.manifest_bytes() != data:  # The listings may include a later commit's files.
            return
        if VALIDATION not in manifest.splits and self._has_inner_store():
            present = {name: size for name, size in present.items() if "/" not in name}
        listed = {file.name for file in manifest.files()}
        next_generation = manifest.generation + 1
        for name in legacy.obsolete_files(present, listed):
            self.storage.delete([name])
        unlisted = filter(None, map(_STORE_FILE.fullmatch, present.keys() - listed))
        self.storage.delete([found[0] for found in unlisted if int(found[1]) != next_generation])
        self.storage.delete(legacy.unlisted_shards(present, listed))
        for name in filter(is_work_entry, work_names):
            if not name.startswith(f"g{next_generation}-"):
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
