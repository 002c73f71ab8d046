"""The work on one plan, which several runs may share.

Parts are written under `unfinished/<hash of the plan>/`, and a run killed at any point can be
finished by the next. Each run holds a lock there, so that one with another plan sees it and stops.
"""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

from tokmill._base.errors import warn
from tokmill._base.files import write_atomically
from tokmill._base.locks import locked
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.folder import PLAN, StoreFolder
from tokmill._prepare.part_writer import Receipt, is_staged, lock_of, read_receipt
from tokmill._prepare.plan import Plan
from tokmill._prepare.staging import publish, stage
from tokmill._store.commit import StillOpenError

_TIME = "time.txt"


class Workspace:
    def __init__(self, folder: StoreFolder, plan: Plan, overwrite: bool, is_shared: bool) -> None:
        self._folder, self._plan = folder, plan
        self._overwrite, self._is_shared = overwrite, is_shared
        self._work = folder.unfinished / plan.name
        self._sign_of_life = self._work / f"run-{uuid.uuid4().hex}.lock"

    def run(self, write: Callable[[Path], None], stats: ReadStats) -> bool:
        """Has `write` do its parts, and commits if all are there. Returns whether the store is."""
        self._folder.refuse_other_files()
        with ExitStack() as alive:
            with self._folder.held():
                if not self._begin():
                    return True
                alive.enter_context(locked(self._sign_of_life))
            try:
                write(self._work)
            except FileNotFoundError:
                with self._folder.held():
                    if not self._was_committed_by_another():
                        raise
                    return True
            with self._folder.held():
                if self._was_committed_by_another():
                    return True
                alive.close()  # Windows would not remove it while it is held
                return self._commit(stats)

    def _begin(self) -> bool:
        """Returns False if the store has already been made."""
        folder = self._folder
        has_committed = self._work in folder.clear_spent_work()
        if (has_committed or self._is_shared or self._plan.base) and self._is_published():
            return False
        others = [work for work in folder.work_folders() if work != self._work]
        folder.refuse_if_in_use(others)
        self._refuse_if_blocked()
        for other in others:
            self._discard(other)
        if not is_staged(self._work):
            for split in self._plan.job.splits:
                (self._work / split).mkdir(parents=True, exist_ok=True)
        if not (self._work / PLAN).exists():
            write_atomically(self._work / PLAN, self._plan.text)
        if self._plan.job.needs_time:
            self._plan.job.chat_time = self._time_of_store()
        return True

    def _time_of_store(self) -> str:
        """It is that of the first run, so that a store has one date however it is made."""
        path, base = self._work / _TIME, self._plan.base
        if not path.exists():
            time = base and base.manifests["train"].chat_time
            write_atomically(path, (time or datetime.now().isoformat(timespec="seconds")).encode())
        return path.read_text("ascii")

    def _discard(self, other: Path) -> None:
        changed = self._plan.change_from((other / PLAN).read_bytes())
        if changed and not self._overwrite and any(other.glob("[0-9]*.json")):
            cure = "start again, with `overwrite=True`"
            if self._plan.base is not None:
                cure = f"run that again as it was, or remove {other} to start again"
            raise ValueError(
                f"{self._folder.path} holds an unfinished store, and {changed} has changed "
                f"since; {cure}"
            )
        shutil.rmtree(other)

    def _is_published(self) -> bool:
        found = self._folder.manifest()
        return found is not None and self._plan.is_carried_out(self._folder.path, found)

    def _was_committed_by_another(self) -> bool:
        if self._sign_of_life.exists() and (self._work / "train").exists():
            return False
        with suppress(StillOpenError):
            self._folder.clear_spent_work()
        if not self._is_published():
            raise self._overtaken_error()
        return True

    def _refuse_if_blocked(self) -> None:
        base = self._plan.base
        if base is not None and self._folder.manifest() != base.manifests["train"]:
            raise self._overtaken_error()
        may_replace = base is not None or self._overwrite or is_staged(self._work)
        if self._folder.holds_store() and not may_replace:
            raise self._folder.exists_error()

    def _overtaken_error(self) -> FileExistsError:
        return FileExistsError(
            f"another prepare was running in {self._folder.path}, and has changed it; run it again"
        )

    def _needed_receipts(self) -> dict[int, Receipt] | None:
        """Returns the receipts of the parts that the store needs, or None if any is unfinished."""
        receipts, tokens, max_tokens = {}, 0, self._plan.job.max_tokens
        for part in self._plan.parts:
            if (receipt := read_receipt(self._work, part)) is None:
                return None
            receipts[part] = receipt
            tokens += receipt.shards["train"].tokens
            if max_tokens is not None and tokens >= max_tokens:
                break
        return receipts

    def _commit(self, stats: ReadStats) -> bool:
        if (receipts := self._needed_receipts()) is None:
            if not self._is_shared:  # another run is doing one of the parts again
                raise self._overtaken_error()
            return False
        for receipt in receipts.values():
            stats.add(receipt.stats)
        self._refuse_if_blocked()
        self._refuse_if_empty(list(receipts.values()), stats)
        if not is_staged(self._work):
            with locked(lock_of(self._work, max(receipts))):  # which may be cut short
                stage(self._plan, self._work, receipts)
        try:
            publish(self._work, self._folder.path, is_appended=self._plan.base is not None)
        except StillOpenError as error:
            if (self._work / "train").exists():  # it is an earlier commit that waits
                raise
            warn(str(error))
        shutil.rmtree(self._work, ignore_errors=True)
        return True

    def _refuse_if_empty(self, receipts: list[Receipt], stats: ReadStats) -> None:
        if self._plan.base is None and not any(each.shards["train"].tokens for each in receipts):
            shutil.rmtree(self._work, ignore_errors=True)
            left_out = "; ".join(stats.what_was_left_out())
            raise ValueError(
                "there is nothing to store: no document, or all were held out"
                + (left_out and f"; left out are {left_out}")
            )
