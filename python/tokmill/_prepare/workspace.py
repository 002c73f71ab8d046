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

import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress

from tokmill._base.locks import locked
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.destination import Destination, generation_of
from tokmill._prepare.parts import Parts
from tokmill._prepare.plan import StorePlan
from tokmill._prepare.work import PLAN, Receipt, Work, receipt_name
from tokmill._store import legacy
from tokmill._store.manifest import MANIFEST, UNFINISHED, File
from tokmill._store.storage import DRAFT

# Writes some parts, each up to a number of tokens.
Write = Callable[[Work, Parts, int | None], None]


class Workspace:
    """One run's way through those steps."""

    _replaced: bytes | None  # the manifest that the run began with
    _work: Work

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
        was_cut_off = Work(self._storage, generation_of(replaced), plan.name) in works
        destination.sweep()
        if (was_cut_off or self._is_shared or plan.base) and self._is_carried_out(replaced):
            return False
        self._work = work = Work(self._storage, generation_of(replaced) + 1, plan.name)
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

    def _clear_away(self, others: list[Work]) -> None:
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
