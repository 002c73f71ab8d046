"""A store under construction, and its commit.

Parts are written under `unfinished/<hash of the plan>/`, so runs with different plans never touch
the same file. The commit writes the manifests there, moves the shards out, and publishes the
manifest last. Each step can be repeated, so a run killed at any point can be finished by the next.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tokmill._corpus.batch import Tally
from tokmill._corpus.sources import Source, total_size
from tokmill._files import locked, sync_folder, write_atomically
from tokmill._store.job import Job
from tokmill._store.manifest import (
    MANIFEST,
    SHARD_FILE,
    TOKENIZER,
    UNFINISHED,
    VALIDATION,
    Manifest,
    Shard,
    is_manifest,
    read_manifest,
)
from tokmill._store.part_writer import Receipt, is_staged, read_receipt
from tokmill._store.reader import sha256_of
from tokmill._vocab.saving import fingerprint, is_builtin, to_saved_file

_LOCK = "tokmill.lock"
_PLAN = "plan.json"


class Workspace:
    def __init__(self, out: Path, job: Job, parts: list[list[Source]], part_size: int) -> None:
        """An iterator is one part with no sources."""
        self.out, self.job, self.part_count = out, job, len(parts)
        sources = [source for part in parts for source in part]
        encoding = job.encoding
        self._template = Manifest(
            dtype=encoding._codec.id_dtype().name,
            eot=job.eot,
            has_loss_mask=job.is_chat,
            has_validation=False,
            tokenizer={
                "name": encoding.name,
                "builtin": is_builtin(encoding),
                "fingerprint": fingerprint(encoding),
                "n_vocab": encoding.n_vocab,
                "eot_token": encoding.eot_token if job.eot else None,
            },
            options={**job.options(), "part_size": part_size},
            input_bytes=total_size(sources) if sources else None,
            skipped=0,
            shards=[],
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
        self.work = (
            self._unfinished / hashlib.sha256(json.dumps(self._plan).encode()).hexdigest()[:16]
        )

    def open(self, overwrite: bool, shared: bool) -> bool:
        """Readies the folder. Returns False if other jobs of a shared run have already finished."""
        self._overwrite = overwrite
        self._refuse_other_contents()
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

    def is_published(self) -> bool:
        """Returns whether the folder holds a complete store that was made as this one would be."""
        if not (self.out / MANIFEST).exists():
            return False
        found = read_manifest(self.out / MANIFEST)
        return replace(found, has_validation=False, skipped=0, shards=[]) == self._template

    def _is_blocked(self) -> bool:
        return (self.out / MANIFEST).exists() and not self._overwrite and not is_staged(self.work)

    def _exists_error(self) -> FileExistsError:
        return FileExistsError(
            f"{self.out} already holds a store; --overwrite (overwrite=True) replaces it"
        )

    def _refuse_other_contents(self) -> None:
        if not self.out.exists() or (self._unfinished / _LOCK).exists():
            return
        if self.out.is_dir():
            contents = [
                path for path in self.out.iterdir() if path.name not in (".DS_Store", "lost+found")
            ]
            just_begun = contents == [self._unfinished] and set(os.listdir(self._unfinished)) <= {
                _LOCK
            }
            if (
                not contents
                or just_begun
                or is_manifest(self.out / MANIFEST)
                or (self._unfinished / _LOCK).exists()
            ):
                return
        raise FileExistsError(
            f"{self.out} exists and is not a token store, so it is never replaced; "
            "choose a new or empty folder"
        )

    def _clear_other_plans(self) -> None:
        for other in self._unfinished.iterdir():
            if other == self.work or not other.is_dir():
                continue
            if not self._overwrite and any(other.glob("[0-9]*.json")) and (other / _PLAN).exists():
                before = json.loads((other / _PLAN).read_bytes())
                if "the stream" not in before:
                    changed = next(
                        (
                            key
                            for key in self._plan | before
                            if before.get(key) != self._plan.get(key)
                        ),
                        "the plan",
                    )
                    raise ValueError(
                        f"{self.out} holds an unfinished store, and {changed} has changed since; "
                        "--overwrite (overwrite=True) starts again"
                    )
            shutil.rmtree(other)

    def _sweep(self) -> None:
        """Removes what a finished commit leaves, and no work in progress."""
        shutil.rmtree(self._unfinished / "committed", ignore_errors=True)
        with suppress(OSError):
            if os.listdir(self._unfinished) == [_LOCK]:
                (self._unfinished / _LOCK).unlink()
            self._unfinished.rmdir()

    def needed_receipts(self) -> list[Receipt] | None:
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

    def commit(self) -> Tally | None:
        """Publishes the store if every part is finished, and returns what its readers met."""
        with locked(self._unfinished / _LOCK):
            if not self.work.exists():
                raise FileNotFoundError(f"{self.work} was removed by another run")
            if (receipts := self.needed_receipts()) is None:
                return None
            tally = Tally()
            for receipt in receipts:
                tally.add(receipt.tally)
            if self._is_blocked():
                raise self._exists_error()
            if not is_staged(self.work):
                self._stage(receipts, tally.skipped)
            (self.out / MANIFEST).unlink(missing_ok=True)
            self._publish("validation", self.out / VALIDATION)
            self._publish("train", self.out)
            self.work.rename(self._unfinished / "committed")
        self._sweep()
        return tally

    def _stage(self, receipts: list[Receipt], skipped: int) -> None:
        self._cut_to_max_tokens(receipts)
        for split in reversed(self.job.splits):  # the training manifest marks the end of staging
            shards = [r.shards[split] for r in receipts if r.shards[split].tokens]
            if split == "train" and not shards:
                shutil.rmtree(self.work)
                self._sweep()
                raise ValueError(
                    "there is nothing to store: no document was read, or all were held out"
                )
            has_validation = split == "train" and len(self.job.splits) > 1
            manifest = replace(
                self._template, has_validation=has_validation, skipped=skipped, shards=shards
            )
            if not manifest.tokenizer["builtin"]:
                write_atomically(self.work / split / TOKENIZER, to_saved_file(self.job.encoding))
            write_atomically(self.work / split / MANIFEST, manifest.to_json())

    def _cut_to_max_tokens(self, receipts: list[Receipt]) -> None:
        """Shortens the last part. If this is cut off, the sizes make the next run redo the part."""
        excess = sum(r.shards["train"].tokens for r in receipts) - (self.job.max_tokens or 2**63)
        if excess < 0:
            return
        shards = receipts[-1].shards
        tokens = shards["train"].tokens - excess
        documents = int(self._document_ends("train", shards["train"]).searchsorted(tokens)) + 1
        if "validation" in shards:
            held_out = self.job.held_out(
                len(receipts) - 1, 0, sum(s.documents for s in shards.values())
            )
            kept = int(np.flatnonzero(~held_out)[documents - 1]) + 1 - documents
            ends = self._document_ends("validation", shards["validation"])
            self._shorten(
                "validation", shards["validation"], int(ends[kept - 1]) if kept else 0, kept
            )
        self._shorten("train", shards["train"], tokens, documents)

    def _document_ends(self, split: str, shard: Shard) -> Any:
        return np.fromfile(self.work / split / f"{shard.name}.idx", np.int64)

    def _shorten(self, split: str, shard: Shard, tokens: int, documents: int) -> None:
        ends = np.minimum(self._document_ends(split, shard)[:documents], tokens)
        shard.tokens, shard.documents = tokens, documents
        for name, size in shard.file_sizes(self._template.id_size).items():
            path = self.work / split / name
            if path.suffix == ".idx":
                write_atomically(path, ends.tobytes())
            os.truncate(path, size)
            shard.sha256[path.suffix[1:]] = sha256_of(path)

    def _publish(self, split: str, folder: Path) -> None:
        """Makes `folder` hold this split. Files that are no store's are left alone."""
        staged, names = self.work / split, set()
        if split in self.job.splits:
            manifest = read_manifest(staged / MANIFEST)
            names = {
                name for shard in manifest.shards for name in shard.file_sizes(manifest.id_size)
            }
            names |= set() if manifest.tokenizer["builtin"] else {TOKENIZER}
            folder.mkdir(exist_ok=True)
        elif not folder.is_dir():
            return
        (folder / MANIFEST).unlink(missing_ok=True)
        for path in folder.iterdir():
            is_ours = SHARD_FILE.fullmatch(path.name) or path.name == TOKENIZER
            if is_ours and path.name not in names:
                path.unlink()
        for name in names:
            if (staged / name).exists():
                (staged / name).replace(folder / name)
        sync_folder(folder)
        if split in self.job.splits:
            write_atomically(staged / "publishing", (staged / MANIFEST).read_bytes())
            (staged / "publishing").replace(folder / MANIFEST)
            sync_folder(folder)
        else:
            with suppress(OSError):
                folder.rmdir()
