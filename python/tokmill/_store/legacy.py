"""Reads the token stores of versions 1 to 3.

Such a store has no origins and no columns. Its held-out split is a store of its own, its list of
inputs is a file that the manifest does not name, and a commit moved several files, as in
export_commit.py. Its tokenizer's fingerprint is of an older format, and stays so when it grows.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from pathlib import Path

from tokmill._base.checked_json import (
    Json,
    check_known_keys,
    check_version,
    damaged,
    errors_naming,
    objects_in,
    optional,
    parse_json_object,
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
_WORK_ENTRY = re.compile(r"[0-9a-f]{16}|committed|tokmill\.lock")


def manifest_in(content: Json) -> Manifest:
    """Parses an old manifest. Any held-out split is empty until `add_held_out` reads it."""
    check_known_keys(content, _KEYS, "it")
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
    """Reads an old store's held-out shards from their separate manifest into `manifest`."""
    file = f"{VALIDATION}/{MANIFEST}"
    name, data = storage.name_of(file), storage.read_if_there(file)
    if data is None:
        raise ValueError(f"{name} is missing; restore it")
    with errors_naming(name):
        held_out = manifest_in(parse_json_object(data, name))
    manifest.splits[VALIDATION] = held_out.splits[TRAIN]
    manifest.records = manifest.records._replace(held_out=held_out.records.stored)


class _InterruptedCommitFolder(LocalStorage):
    """A folder whose commit was interrupted. Files yet to be moved in hide the old ones."""

    def path_of(self, file: str) -> Path:
        def require_existing(path: Path) -> Path:
            path.stat()
            return path

        return with_file(self.folder, file, require_existing)


def as_committed(storage: Storage) -> Storage:
    """Returns a view of the storage in which any interrupted commit looks finished."""
    if not isinstance(storage, LocalStorage):
        return storage
    waiting = [storage.folder / INCOMING, storage.folder.parent / INCOMING / storage.folder.name]
    return (
        _InterruptedCommitFolder(storage.folder)
        if any(path.is_dir() for path in waiting)
        else storage
    )


def old_fingerprint(tokenizer: Definition, saved_as: Json | None) -> str | None:
    """Returns the fingerprint that an earlier release recorded for this tokenizer, or None.

    `saved_as` is the content of the store's tokenizer file. A built-in encoding has none.
    """
    if saved_as is None:
        return legacy.fingerprint_of_builtin(tokenizer)
    is_old = saved_as["version"] < saved.VERSION
    return legacy.fingerprint_of_file(tokenizer, saved_as) if is_old else None


def publishable(tokenizer_file: bytes) -> bytes:
    """Returns a tokenizer file without the folders in the tokenizer's name.

    The file keeps its format, since the fingerprint depends on that.
    """
    content = json.loads(tokenizer_file)
    return json.dumps(content | {"name": saved.public_name(content["name"])}).encode()


def sampled_inputs(storage: Storage, manifest: Manifest) -> tuple[list[list[str]], bool]:
    """Returns each input's path and sampled digest, and whether those are all the inputs.

    A store from an iterator needs no list. The first release wrote none, and left a stale one.
    """
    name, data = storage.name_of(INPUTS), storage.read_if_there(INPUTS)
    content = None if data is None else parse_json_object(data, name)
    if content is not None:
        with errors_naming(name):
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
    """Returns the name of an old store's tokenizer file, if its manifest lists one.

    Only the writer that replaces that manifest can be sure that the file was the store's.
    """
    return [file.name for file in manifest.other_files.values() if file.name == TOKENIZER]


def obsolete_files(present: Collection[str], listed: Collection[str]) -> list[str]:
    """Returns an old store's files to delete, besides shards, once a newer manifest replaces it.

    A user may have saved a tokenizer.tokmill in a store. That file is therefore listed only along
    with an old store's other files, and first.
    """
    obsolete = [INPUTS, f"{VALIDATION}/{TOKENIZER}", f"{VALIDATION}/{MANIFEST}"]
    obsolete = [name for name in obsolete if name in present]
    return [TOKENIZER, *obsolete] if obsolete or unlisted_shards(present, listed) else []


def is_work_entry(name: str) -> bool:
    """Returns whether an earlier release made this entry in the `unfinished` folder."""
    return bool(_WORK_ENTRY.fullmatch(name))


def has_finished_parts(storage: Storage, work: str) -> bool:
    names = storage.list(f"{UNFINISHED}/{work}")
    return TRAIN in names and any(re.fullmatch(r"\d+\.json", name) for name in names)
