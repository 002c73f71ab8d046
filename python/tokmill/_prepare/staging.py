"""Turns finished parts into a store, in two steps that can each be repeated after a crash.

Staging writes the manifests beside the parts. Publishing moves the shards out, and then a manifest.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tokmill._base.files import sha256_of, sync_folder, write_atomically
from tokmill._facade import definition_of
from tokmill._formats import saved
from tokmill._prepare.job import Job
from tokmill._prepare.part_writer import Receipt
from tokmill._store.manifest import (
    MANIFEST,
    SHARD_FILE,
    TOKENIZER,
    VALIDATION,
    Manifest,
    Shard,
    read_manifest,
)


def stage(job: Job, work: Path, template: Manifest, receipts: list[Receipt]) -> None:
    _cut_to_max_tokens(job, work, receipts, template.id_size)
    for split in reversed(job.splits):  # the training manifest marks the end of staging
        shards = [receipt.shards[split] for receipt in receipts if receipt.shards[split].tokens]
        has_validation = split == "train" and "validation" in job.splits
        manifest = replace(template, has_validation=has_validation, shards=shards)
        if not manifest.tokenizer["builtin"]:
            write_atomically(work / split / TOKENIZER, saved.write(definition_of(job.encoding)))
        write_atomically(work / split / MANIFEST, manifest.to_json())


def _cut_to_max_tokens(job: Job, work: Path, receipts: list[Receipt], id_size: int) -> None:
    """Shortens the last part. If this is cut off, the sizes make the next run redo the part."""
    total = sum(receipt.shards["train"].tokens for receipt in receipts)
    if job.max_tokens is None or total < job.max_tokens:
        return
    train, validation = receipts[-1].shards["train"], receipts[-1].shards.get("validation")
    tokens = train.tokens - (total - job.max_tokens)
    ends = _document_ends(work / "train", train)
    documents = int(ends.searchsorted(tokens)) + 1
    if validation is not None:
        held_out = job.held_out(len(receipts) - 1, 0, train.documents + validation.documents)
        held_out_before = int(np.flatnonzero(~held_out)[documents - 1]) + 1 - documents
        kept = _document_ends(work / "validation", validation)[:held_out_before]
        _shorten(work / "validation", validation, kept, id_size)
    _shorten(work / "train", train, np.minimum(ends[:documents], tokens), id_size)


def _document_ends(folder: Path, shard: Shard) -> NDArray[np.int64]:
    return np.fromfile(folder / f"{shard.name}.idx", np.int64)


def _shorten(folder: Path, shard: Shard, ends: NDArray[np.int64], id_size: int) -> None:
    shard.tokens, shard.documents = int(ends.max(initial=0)), len(ends)
    for name, size in shard.file_sizes(id_size).items():
        path = folder / name
        if path.suffix == ".idx":
            write_atomically(path, ends.tobytes())
        os.truncate(path, size)
        shard.sha256[path.suffix[1:]] = sha256_of(path)


def publish(job: Job, work: Path, out: Path) -> None:
    (out / MANIFEST).unlink(missing_ok=True)
    if "validation" in job.splits:
        _publish_split(work / "validation", out / VALIDATION)
    elif (out / VALIDATION).is_dir():  # of the store that this one replaces
        _remove_store_files(out / VALIDATION, keep=set())
        with suppress(OSError):
            (out / VALIDATION).rmdir()
    _publish_split(work / "train", out)


def _publish_split(staged: Path, folder: Path) -> None:
    manifest = read_manifest(staged / MANIFEST)
    names = {name for shard in manifest.shards for name in shard.file_sizes(manifest.id_size)}
    if not manifest.tokenizer["builtin"]:
        names.add(TOKENIZER)
    folder.mkdir(exist_ok=True)
    _remove_store_files(folder, keep=names)
    for name in names:
        if (staged / name).exists():
            (staged / name).replace(folder / name)
    sync_folder(folder)
    write_atomically(staged / "publishing", (staged / MANIFEST).read_bytes())
    (staged / "publishing").replace(folder / MANIFEST)
    sync_folder(folder)


def _remove_store_files(folder: Path, keep: set[str]) -> None:
    """Files that are no store's are left alone."""
    (folder / MANIFEST).unlink(missing_ok=True)
    for path in folder.iterdir():
        if (SHARD_FILE.fullmatch(path.name) or path.name == TOKENIZER) and path.name not in keep:
            path.unlink()
