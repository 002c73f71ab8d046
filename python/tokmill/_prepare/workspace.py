"""How a store is written: the one protocol of prepare, append, overwrite and curate.

Each commit has a *generation*, one more than that of the manifest it replaces. A file's name holds
its generation and a hash of its content, so no file is ever changed, and no name is used again.

1. **Begin.** The run writes its plan to `unfinished/g<generation>-<hash of the plan>/`.
2. **Parts.** Anyone with the same plan puts a part's shards in the store's folder, and then its
   receipt beside the plan. No manifest lists those shards, so readers do not see them.
3. **Commit.** Once all the receipts are there, the manifest is written, provided that it is still
   the one that the run began with. Of two writers, the second is told that it was overtaken.
4. **Sweep.** The files that the manifest does not list are deleted. Those of the next generation
   are spared: only a writer of that one can still commit.

A kill before step 3 leaves the old store, and the same call goes on from the receipts. A kill after
it leaves the new store, and the next writer sweeps. On a local disk, each run also holds a lock in
its folder, so that one with another plan is refused before it does any work.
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
from tokmill._prepare.work import PLAN, Receipt, WorkFolder, receipt_name
from tokmill._store import export_commit, legacy
from tokmill._store.bucket import CLAIM, storage_at
from tokmill._store.manifest import FORMAT, MANIFEST, UNFINISHED, VALIDATION, File, Manifest
from tokmill._store.own import is_work, open_store
from tokmill._store.storage import DRAFT, FOLDER, LOCK, LocalStorage
from tokmill._store.versions import manifest_bytes, parse_manifest

# Writes some parts, each up to a number of tokens.
Write = Callable[[WorkFolder, Parts, int | None], None]


class Workspace:
    """One run's way through those steps."""

    _replaced: bytes | None  # the manifest that the run began with
    _work: WorkFolder

    def __init__(
        self, destination: Destination, plan: StorePlan, overwrite: bool, is_shared: bool
    ) -> None:
        self._destination, self._storage, self._plan = destination, destination.storage, plan
        self._overwrite, self._is_shared = overwrite, is_shared
        self._attempted: bytes | None = None  # the manifest that it has tried to write
        self._new_files: set[File] = set()  # the shards' files that only that one lists

    def run(self, write: Write, parts: Parts, stats: ReadStats) -> bool:
        """Writes these parts, and commits if all are there. Returns whether the store is."""
        self._destination.refuse_other_files()
        with ExitStack() as alive:
            with self._destination.locked_if_local():
                if not self._begin(parts, alive):
                    return True
            try:
                write(self._work, parts, self._plan.max_tokens)
                is_committed = self._commit(write, stats, alive)
            except OSError as error:
                if (found := self._manifest_after(error)) == self._replaced:
                    raise
            else:
                found = self._attempted if is_committed else self._destination.manifest_bytes()
        if found == self._replaced:
            if not self._is_shared:
                raise self._overtaken_error()
            return False
        # A commit has come: this run's, perhaps with its answer lost, or another's.
        is_done = (found is not None and found == self._attempted) or self._is_carried_out(found)
        # The commit stands in any case, and the next writer sweeps too.
        with suppress(OSError), self._destination.locked_if_local():
            self._destination.sweep()
            if is_done and (old := self._destination.parsed(self._replaced)) is not None:
                self._storage.delete(legacy.own_tokenizer_file(old))
        if not is_done:
            raise self._overtaken_error()
        return True

    def _manifest_after(self, error: OSError) -> bytes | None:
        try:
            return self._destination.manifest_bytes()
        except OSError:
            if self._attempted is None or self._plan.is_repeatable:
                raise error from None
            raise OSError(
                f"the connection was lost while {self._destination.name} was committed, so it may "
                "hold these documents or not; look before you give them again"
            ) from error

    def _is_carried_out(self, manifest: bytes | None) -> bool:
        """A stream has no plan to be known by, and the store may have grown since."""
        found = self._destination.parsed(manifest)
        if found is None:
            return False
        if self._plan.is_repeatable:
            return found.plan == self._plan.name
        return bool(self._new_files) and self._new_files <= set(found.files())

    def _overtaken_error(self) -> FileExistsError:
        return FileExistsError(
            f"another prepare was running in {self._destination.name}, and has changed it; "
            "run it again"
        )

    # Step 1.

    def _begin(self, parts: Parts, alive: ExitStack) -> bool:
        """Returns False if the store has already been made."""
        destination, plan = self._destination, self._plan
        self._replaced = replaced = destination.manifest_bytes()
        works = destination.works()
        was_cut_off = WorkFolder(self._storage, generation_of(replaced), plan.name) in works
        destination.sweep()
        if (was_cut_off or self._is_shared or plan.base) and self._is_carried_out(replaced):
            return False
        self._work = work = WorkFolder(self._storage, generation_of(replaced) + 1, plan.name)
        others = [each for each in works if each.generation == work.generation and each != work]
        destination.refuse_if_in_use(others)
        if plan.base is not None and replaced != plan.base.store.files.manifest:
            raise self._overtaken_error()
        if replaced is not None and plan.base is None and not self._overwrite:
            raise destination.exists_error(plan.could_append)
        self._clear_away(others)
        self._storage.write(work.file(PLAN), plan.text)
        self._forget_broken_parts(parts)
        plan.begin(work)
        if destination.local is not None:
            if not destination.is_alive(work):
                left_over = [name for name in self._storage.list(work.folder) if DRAFT in name]
                self._storage.delete(map(work.file, left_over))
            sign_of_life = work.file(f"run-{uuid.uuid4().hex}.lock")
            alive.enter_context(locked(destination.local.path_of(sign_of_life)))
        return True

    def _clear_away(self, others: list[WorkFolder]) -> None:
        """In a bucket their runs may be alive, so there they stay until a commit."""
        for name in filter(legacy.is_work, self._storage.list(UNFINISHED)):
            if legacy.has_finished_parts(self._storage, name):
                self._refuse_to_lose(f"{UNFINISHED}/{name}", "the release of tokmill")
        for other in others:
            text = self._storage.read_if_there(other.file(PLAN))
            if text and other.finished_parts() and (changed := self._plan.change_from(text)):
                self._refuse_to_lose(other.folder, changed)
        if self._destination.local is not None:
            for other in others:
                other.discard()

    def _refuse_to_lose(self, folder: str, changed: str) -> None:
        if self._overwrite:
            return
        cure = "start again, with `overwrite=True`"
        if self._plan.base is not None:
            cure = f"run that again as it was, or remove {self._storage.name_of(folder)}"
        raise ValueError(
            f"{self._destination.name} holds an unfinished store, and {changed} has changed "
            f"since; {cure}"
        )

    def _forget_broken_parts(self, parts: Parts) -> None:
        names = [name for name, part in self._work.finished_parts().items() if part in parts]
        self._storage.delete(map(self._work.file, self._broken(self._work.receipts(names))))

    def _broken(self, receipts: dict[str, Receipt]) -> list[str]:
        sizes = self._destination.sizes() if receipts else {}
        return [
            name
            for name, receipt in receipts.items()
            if any(sizes.get(file.name) != file.size for file in receipt.files())
        ]

    # Step 3.

    def _needed_receipts(self, write: Write) -> dict[int, tuple[str, Receipt]] | None:
        """Returns each with its name, or None if a part that the store needs is unfinished."""
        work, max_tokens = self._work, self._plan.max_tokens
        finished = work.finished_parts()
        if max_tokens is None and len(finished) < len(self._plan.parts):
            return None
        receipts, needed, left = work.receipts(list(finished)), {}, max_tokens
        for part, sources in self._plan.parts.items():
            exact, usual = receipt_name(part, left), receipt_name(part, max_tokens)
            name = exact if exact in receipts else usual
            if (
                left is not None
                and name != exact
                and name in receipts
                and receipts[name].toward_limit >= left
            ):
                write(work, {part: sources}, left)
                receipts, name = receipts | work.receipts([exact]), exact
            if name not in receipts:
                return None
            needed[part] = name, receipts[name]
            if left is not None and (left := left - receipts[name].toward_limit) == 0:
                break
        return needed

    def _commit(self, write: Write, stats: ReadStats, alive: ExitStack) -> bool:
        """Returns False if a part is unfinished, or another writer came first."""
        if (needed := self._needed_receipts(write)) is None:
            return False
        receipts = {part: receipt for part, (_, receipt) in needed.items()}
        for receipt in receipts.values():
            stats.add(receipt.stats)
        try:
            self._plan.check(receipts.values(), stats)
        except ValueError:
            with self._destination.locked_if_local():
                alive.close()  # Windows would not remove a lock that is held
                self._work.discard()
                self._destination.remove_empty_folders()
            raise
        manifest, files = self._plan.outcome(receipts, stats, self._work.generation)
        for name, data in files.items():
            self._storage.write(name, data)
        if broken := self._broken(dict(needed.values())):
            self._storage.delete(map(self._work.file, broken))
            raise FileNotFoundError(
                f"files of a finished part have gone from {self._destination.name}; run it again"
            )
        new = manifest.to_bytes()
        with self._storage.locked():
            self._attempted = new
            self._new_files = {file for receipt in receipts.values() for file in receipt.files()}
            return self._storage.write_if_unchanged(MANIFEST, self._replaced, new)


# The folder or prefix that a store is written to: what it may hold, and what is swept from it.

_OUR_FILE = re.compile(
    r"(?:validation/)?(?:shard-\d+|tokenizer|inputs|removed)-g(\d+)-[0-9a-f]{16}\..+"
)
_HARMLESS = {".DS_Store", "lost+found", LOCK, export_commit.LOCK}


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

    def base(self) -> ExistingStore | None:
        store = None if self.manifest_bytes() is None else open_store(self.storage)
        return None if store is None else ExistingStore(store)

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

    def works(self) -> list[WorkFolder]:
        found = (WorkFolder.named(self.storage, name) for name in self.storage.list(UNFINISHED))
        return list(filter(None, found))

    def is_alive(self, work: WorkFolder) -> bool:
        """Each run holds a lock in its work's folder. A bucket cannot tell."""
        if self.local is None:
            return False
        locks = [name for name in self.storage.list(work.folder) if name.endswith(".lock")]
        return any(self.local.is_locked(work.file(name)) for name in locks)

    def refuse_if_in_use(self, works: list[WorkFolder]) -> None:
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
            export_commit.finish(self.local.folder)  # an earlier release's, that was cut off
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
