"""The folder of a store under construction, which several runs may share.

Parts are written under `unfinished/<hash of the plan>/`, so runs with different plans never touch
the same file, and a run killed at any point can be finished by the next.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokmill._base.files import locked, write_atomically
from tokmill._corpus.batch import ReadStats
from tokmill._corpus.sources import Source, total_size
from tokmill._facade import definition_of
from tokmill._formats.fingerprint import fingerprint
from tokmill._formats.versions import version_of
from tokmill._loading import is_builtin
from tokmill._prepare.commit import publish, stage
from tokmill._prepare.job import Job
from tokmill._prepare.part_writer import Receipt, is_staged, read_receipt
from tokmill._store.manifest import (
    MANIFEST,
    UNFINISHED,
    Manifest,
    is_manifest,
    read_manifest,
)

_LOCK = "tokmill.lock"
_PLAN = "plan.json"


class Workspace:
    def __init__(self, out: Path, job: Job, parts: list[list[Source]], part_size: int) -> None:
        """An iterator is one part with no sources."""
        self.out, self.job, self.part_count = out, job, len(parts)
        sources = [source for part in parts for source in part]
        encoding = job.encoding
        self._template = Manifest(
            dtype=job.tokenizer.id_dtype().name,
            eot=job.eot,
            has_loss_mask=job.is_chat,
            has_validation=False,
            tokenizer={
                "name": encoding.name,
                "builtin": is_builtin(encoding),
                "fingerprint": fingerprint(definition_of(encoding)),
                "n_vocab": encoding.n_vocab,
                "eot_token": encoding.eot_token if job.eot else None,
            },
            options={**job.options(), "part_size": part_size},
            input_bytes=total_size(sources) if sources else None,
            skipped=0,
            shards=[],
            version=version_of(definition_of(encoding)),
        )
        self._plan: dict[str, Any] = {
            **{f"the option {name}": value for name, value in self._template.options.items()},
            "the tokenizer": self._template.tokenizer,
            **{f"the file {s.path}": [s.size, s.modified_ns] for s in sources},
            "the list of inputs": [source.path for source in sources],
        }
        if self._template.input_bytes is None:  # a stream need not be the same twice
            self._plan["the stream"] = uuid.uuid4().hex
        self._unfinished = out / UNFINISHED
        plan_hash = hashlib.sha256(json.dumps(self._plan).encode()).hexdigest()
        self.work = self._unfinished / plan_hash[:16]

    def open(self, overwrite: bool, shared: bool) -> bool:
        """Readies the folder. Returns False if other jobs of a shared run have already finished."""
        self._overwrite = overwrite
        self._refuse_other_files()
        if self._is_blocked():
            if shared and self.is_published():
                return False
            self._sweep()
            raise self._exists_error()
        try:
            self._unfinished.mkdir(parents=True, exist_ok=True)
            with locked(self._unfinished / _LOCK):
                if self._is_blocked():
                    self._sweep()
                    return self.open(overwrite, shared)
                self._clear_other_plans()
                for split in self.job.splits:
                    (self.work / split).mkdir(parents=True, exist_ok=True)
                if not (self.work / _PLAN).exists():
                    write_atomically(self.work / _PLAN, json.dumps(self._plan).encode())
        except FileNotFoundError:
            if not self._is_blocked():
                raise
            return self.open(overwrite, shared)
        return True

    def refuse_if_taken(self, overwrite: bool) -> None:
        """Raises what `open` would for a folder that is in use, and writes nothing."""
        self._refuse_other_files()
        if (self.out / MANIFEST).exists() and not overwrite:
            raise self._exists_error()

    def _refuse_other_files(self) -> None:
        if not self._is_empty_or_ours():
            raise FileExistsError(
                f"{self.out} exists and is not a token store, so it is never replaced; "
                "choose a new or empty folder"
            )

    def is_published(self) -> bool:
        """Returns whether the folder holds a complete store that was made as this one would be."""
        if not (self.out / MANIFEST).exists():
            return False
        found = read_manifest(self.out / MANIFEST)
        return replace(found, has_validation=False, skipped=0, shards=[]) == self._template

    def _is_blocked(self) -> bool:
        return (self.out / MANIFEST).exists() and not self._overwrite and not is_staged(self.work)

    def _exists_error(self) -> FileExistsError:
        return FileExistsError(f"{self.out} already holds a store; `overwrite=True` replaces it")

    def _is_empty_or_ours(self) -> bool:
        if not self.out.is_dir():
            return not self.out.exists()
        names = set(os.listdir(self.out)) - {".DS_Store", "lost+found"}
        with suppress(OSError):
            if names == {UNFINISHED} and set(os.listdir(self._unfinished)) <= {_LOCK}:
                return True  # another run has just begun
        return not names or (self._unfinished / _LOCK).exists() or is_manifest(self.out / MANIFEST)

    def _clear_other_plans(self) -> None:
        for other in self._unfinished.iterdir():
            if other == self.work or not other.is_dir():
                continue
            if not self._overwrite and any(other.glob("[0-9]*.json")) and (other / _PLAN).exists():
                self._refuse_to_lose(json.loads((other / _PLAN).read_bytes()))
            shutil.rmtree(other)

    def _refuse_to_lose(self, plan: dict[str, Any]) -> None:
        if "the stream" in plan:  # which could never be resumed
            return
        changes = (key for key in self._plan | plan if plan.get(key) != self._plan.get(key))
        changed = re.sub(r"^the option (\w+)$", r"the option `\1`", next(changes, "the plan"))
        raise ValueError(
            f"{self.out} holds an unfinished store, and {changed} has changed "
            "since; `overwrite=True` starts again"
        )

    def _sweep(self) -> None:
        """Removes what a finished commit leaves, and no work in progress."""
        shutil.rmtree(self._unfinished / "committed", ignore_errors=True)
        with suppress(OSError):
            if os.listdir(self._unfinished) == [_LOCK]:
                (self._unfinished / _LOCK).unlink()
            self._unfinished.rmdir()

    def _needed_receipts(self) -> list[Receipt] | None:
        """Returns the receipts of the parts that the store needs, or None if any is unfinished."""
        receipts, tokens = [], 0
        for part in range(self.part_count):
            if (receipt := read_receipt(self.work, part)) is None:
                return None
            receipts.append(receipt)
            tokens += receipt.shards["train"].tokens
            if self.job.max_tokens is not None and tokens >= self.job.max_tokens:
                break
        return receipts

    def commit(self) -> ReadStats | None:
        """Publishes the store if every part is finished, and returns what its readers met."""
        with locked(self._unfinished / _LOCK):
            if not self.work.exists():
                raise FileNotFoundError(f"{self.work} was removed by another run")
            if (receipts := self._needed_receipts()) is None:
                return None
            stats = ReadStats()
            for receipt in receipts:
                stats.add(receipt.stats)
            if self._is_blocked():
                raise self._exists_error()
            if not any(receipt.shards["train"].tokens for receipt in receipts):
                shutil.rmtree(self.work)
                self._sweep()
                raise ValueError("there is nothing to store: no document, or all were held out")
            if not is_staged(self.work):
                stage(self.job, self.work, replace(self._template, skipped=stats.skipped), receipts)
            publish(self.job, self.work, self.out)
            self.work.rename(self._unfinished / "committed")
        self._sweep()
        return stats
