"""Reads the token stores of versions 1 to 3.

Such a store has no origins and no columns. Its held-out part is a store of its own, its list of
inputs is a file that the manifest does not name, and a commit moved several files (commit.py).
Its fingerprint is of the tokenizer as an older format described it, and stays so when it grows.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from pathlib import Path

from tokmill._base.checked_json import (
    Json,
    check_version,
    damaged,
    naming,
    objects_in,
    optional,
    parse_json_object,
    refuse_unknown,
    required,
)
from tokmill._formats import legacy, saved
from tokmill._store.export_commit import INCOMING, with_file
from tokmill._store.manifest import (
    ENDS,
    IDS,
    MANIFEST,
    MASK,
    TRAIN,
    UNFINISHED,
    VALIDATION,
    File,
    Manifest,
    RecordCounts,
    Shard,
    fingerprints_of,
)
from tokmill._store.storage import LocalStorage, Storage
from tokmill._tokenizer.definition import Definition

TOKENIZER, INPUTS = "tokenizer.tokmill", "inputs.tokmill"

_KEYS = (
    *("format", "version", "tokens", "documents", "dtype", "eot", "has_loss_mask"),
    *("has_validation", "tokenizer", "options", "input_bytes", "skipped", "shards", "checksum"),
)
_UNSET_OPTIONS: Json = {
    "add_special_tokens": None,
    "chat_templates": None,
    "chat_template_kwargs": None,
    "learn": "all",
    "validation_by": "position",
    "filters": [],
    "transform": None,
}
_SHARD_FILE = re.compile(r"(validation/)?shard-\d{5,9}\.(bin|idx|mask)")
_WORK = re.compile(r"[0-9a-f]{16}|committed|tokmill\.lock")


def manifest_in(content: Json) -> Manifest:
    """If the store has a held-out part, its shards are still to be read from their own manifest."""
    refuse_unknown(content, _KEYS, "it")
    dtype, tokenizer = required(content, "dtype", str), required(content, "tokenizer", dict)
    splits = {TRAIN: [_shard_in(entry, dtype) for entry in objects_in(content, "shards")]}
    manifest = Manifest(
        kind="chat" if required(content, "has_loss_mask", bool) else "text",
        dtype=dtype,
        eot=optional(content, "eot", str, None),
        tokenizer=tokenizer,
        options=_UNSET_OPTIONS | required(content, "options", dict),
        input_bytes=optional(content, "input_bytes", int, None),
        splits=splits | ({VALIDATION: []} if required(content, "has_validation", bool) else {}),
        records=RecordCounts(
            stored=required(content, "documents", int), skipped=required(content, "skipped", int)
        ),
        other_files={} if tokenizer.get("builtin") else {"tokenizer": File(TOKENIZER, None, None)},
    )
    manifest.check(content)
    return manifest


def _shard_in(entry: Json, dtype: str) -> Shard:
    tokens, documents = required(entry, "tokens", int), required(entry, "documents", int)
    sizes = {IDS: tokens * (2 if dtype == "uint16" else 4), ENDS: documents * 8, MASK: tokens}
    listed = required(entry, "sha256", dict)
    return Shard.from_json(entry | {"sizes": {name: sizes.get(name, 0) for name in listed}})


def add_held_out(manifest: Manifest, storage: Storage) -> None:
    file = f"{VALIDATION}/{MANIFEST}"
    name, data = storage.name_of(file), storage.read_if_there(file)
    if data is None:
        raise ValueError(f"{name} is missing; restore it")
    with naming(name):
        held_out = manifest_in(parse_json_object(data, name))
    manifest.splits[VALIDATION] = held_out.splits[TRAIN]
    manifest.records = manifest.records._replace(held_out=held_out.records.stored)


class _CutOffFolder(LocalStorage):
    """A folder whose commit was cut off. The files that wait count in place of the others."""

    def path_of(self, file: str) -> Path:
        def if_there(path: Path) -> Path:
            path.stat()
            return path

        return with_file(self.folder, file, if_there)


def as_committed(storage: Storage) -> Storage:
    if not isinstance(storage, LocalStorage):
        return storage
    waiting = [storage.folder / INCOMING, storage.folder.parent / INCOMING / storage.folder.name]
    return _CutOffFolder(storage.folder) if any(path.is_dir() for path in waiting) else storage


def old_fingerprint(tokenizer: Definition, saved_as: Json | None) -> str | None:
    """`saved_as` is the content of the store's tokenizer file. A built-in encoding has none."""
    if saved_as is None:
        return legacy.fingerprint_of_builtin(tokenizer)
    is_old = saved_as["version"] < saved.VERSION
    return legacy.fingerprint_of_file(tokenizer, saved_as) if is_old else None


def publishable(tokenizer_file: bytes) -> bytes:
    """Takes the folders out of its name. Its format stays, which the fingerprint depends on."""
    content = json.loads(tokenizer_file)
    return json.dumps(content | {"name": saved.public_name(content["name"])}).encode()


def sampled_inputs(storage: Storage, manifest: Manifest) -> tuple[list[list[str]], bool]:
    """Returns each input's path and sampled digest, and whether those are all the inputs.

    A store from an iterator needs no list. The first release wrote none, and left a stale one.
    """
    name, data = storage.name_of(INPUTS), storage.read_if_there(INPUTS)
    content = None if data is None else parse_json_object(data, name)
    if content is not None:
        with naming(name):
            check_version(content.get("version"), 1, name)
            files = required(content, "files", list)
            if not all(type(f) is list and list(map(type, f)) == [str, str] for f in files):
                raise damaged("each file needs a path and a digest")
            if content.get("store") == fingerprints_of(manifest.splits[TRAIN])[-1]:
                return files, required(content, "is_complete", bool)
    return [], manifest.input_bytes is None


def unlisted_shards(present: Collection[str], listed: Collection[str]) -> list[str]:
    return [name for name in present if _SHARD_FILE.fullmatch(name) and name not in listed]


def own_tokenizer_file(manifest: Manifest) -> list[str]:
    """Only the writer that replaces an old manifest can be sure that this file was the store's."""
    return [file.name for file in manifest.other_files.values() if file.name == TOKENIZER]


def spent_files(present: Collection[str], listed: Collection[str]) -> list[str]:
    """Returns an old store's files besides shards, now that a newer manifest has replaced it.

    A user may save a tokenizer.tokmill in a store. So one goes only along with an old store's
    other files, and before them.
    """
    spent = [INPUTS, f"{VALIDATION}/{TOKENIZER}", f"{VALIDATION}/{MANIFEST}"]
    spent = [name for name in spent if name in present]
    return [TOKENIZER, *spent] if spent or unlisted_shards(present, listed) else []


def is_work(name: str) -> bool:
    """Whether an earlier release put this in the folder of unfinished work."""
    return bool(_WORK.fullmatch(name))


def has_finished_parts(storage: Storage, work: str) -> bool:
    names = storage.list(f"{UNFINISHED}/{work}")
    return TRAIN in names and any(re.fullmatch(r"\d+\.json", name) for name in names)
