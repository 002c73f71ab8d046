"""Turns finished parts into the files of a store, and hands them to the commit."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tokmill._base.files import sha256_of, write_atomically
from tokmill._facade import definition_of
from tokmill._formats import saved
from tokmill._prepare.job import Job
from tokmill._prepare.part_writer import Receipt
from tokmill._prepare.plan import Plan
from tokmill._prepare.splitting import held_out_by_position
from tokmill._store.commit import commit
from tokmill._store.manifest import (
    LEDGER,
    MANIFEST,
    SHARD_FILE,
    TOKENIZER,
    VALIDATION,
    Manifest,
    Shard,
    read_manifest,
)


def stage(plan: Plan, work: Path, receipts: dict[int, Receipt]) -> None:
    job = plan.job
    _cut_to_max_tokens(job, work, receipts, plan.template.id_size)
    for split in reversed(job.splits):  # the training manifest marks the end of staging
        manifest = _manifest_of(plan, split, list(receipts.values()))
        if plan.base is None and not manifest.tokenizer["builtin"]:
            write_atomically(work / split / TOKENIZER, saved.write(definition_of(job.encoding)))
        ledger = plan.ledger()
        if split == "train" and (ledger.files or not ledger.is_complete):
            write_atomically(work / split / LEDGER, ledger.to_json(manifest))
        write_atomically(work / split / MANIFEST, manifest.to_json())


def _manifest_of(plan: Plan, split: str, receipts: list[Receipt]) -> Manifest:
    shards = [receipt.shards[split] for receipt in receipts if receipt.shards[split].documents]
    skipped = sum(receipt.stats.skipped for receipt in receipts)
    if plan.base is None:
        has_validation = split == "train" and "validation" in plan.job.splits
        new = replace(plan.template, chat_time=plan.job.chat_time)
        return replace(new, has_validation=has_validation, skipped=skipped, shards=shards)
    old = replace(plan.base.manifests[split], chat_time=plan.job.chat_time)
    more_bytes = plan.template.input_bytes
    size = None if old.input_bytes is None or more_bytes is None else old.input_bytes + more_bytes
    return replace(old, input_bytes=size, skipped=old.skipped + skipped, shards=old.shards + shards)


def _cut_to_max_tokens(job: Job, work: Path, receipts: dict[int, Receipt], id_size: int) -> None:
    """Shortens the last part. If this is cut off, the sizes make the next run redo the part."""
    total = sum(receipt.shards["train"].tokens for receipt in receipts.values())
    if job.max_tokens is None or total < job.max_tokens:
        return
    last = max(receipts)
    train, validation = receipts[last].shards["train"], receipts[last].shards.get("validation")
    tokens = train.tokens - (total - job.max_tokens)
    ends = _document_ends(work / "train", train)
    documents = int(ends.searchsorted(tokens)) + 1
    if validation is not None:
        held_out = held_out_by_position(job, last, 0, train.documents + validation.documents)
        # A split by content leaves no trace of the order, nor do records of several documents.
        if job.is_split_by_content or held_out.sum() != validation.documents:
            held_out_before = validation.documents * documents // train.documents
        else:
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


def publish(work: Path, out: Path, is_appended: bool) -> None:
    staged = work / "train"
    if (work / VALIDATION).exists() and not (staged / VALIDATION).exists():
        (work / VALIDATION).rename(staged / VALIDATION)
    splits = [f"{VALIDATION}/", ""] if (staged / VALIDATION).exists() else [""]
    manifests = [split + MANIFEST for split in splits]
    files = [split + name for split in splits for name in _files_of(staged / split)]
    removed = [] if is_appended else sorted({*_store_files_in(out)} - {*files, *manifests})
    commit(
        staged, out, files + manifests, sorted(removed, key=lambda name: name.endswith(MANIFEST))
    )


def _files_of(staged: Path) -> list[str]:
    """Those that are not staged are in place already."""
    manifest = read_manifest(staged / MANIFEST)
    names = manifest.file_names() + ([] if manifest.tokenizer["builtin"] else [TOKENIZER])
    return [*names, LEDGER] if (staged / LEDGER).exists() else names


def _store_files_in(out: Path) -> list[str]:
    """Files that are no store's are left alone."""
    return [
        path.relative_to(out).as_posix()
        for folder in (out, out / VALIDATION)
        if folder.is_dir()
        for path in folder.iterdir()
        if SHARD_FILE.fullmatch(path.name) or path.name in (TOKENIZER, LEDGER, MANIFEST)
    ]
