"""The manifest, which lists a store's shards. A folder is a complete store once it has one."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokmill._base.stored import (
    Json,
    check_each,
    check_version,
    damaged,
    naming,
    objects_in,
    optional,
    parse_json_object,
    read_bounded,
    refuse_unknown,
    required,
)
from tokmill._store import legacy

VERSION = 4

MANIFEST = "manifest.json"
TOKENIZER = "tokenizer.tokmill"
LEDGER = "inputs.tokmill"
VALIDATION = "validation"
UNFINISHED = "unfinished"
SHARD_FILE = re.compile(r"shard-\d{5,9}\.(bin|idx|mask)")

_FORMAT = "tokmill-store"
_ID_SIZES = {"uint16": 2, "uint32": 4}
_SEAL = b',\n "checksum": '


@dataclass
class Shard:
    name: str
    tokens: int
    documents: int
    sha256: dict[str, str]  # by extension: bin (ids), idx (document ends), perhaps mask

    def content(self) -> Json:
        counts = {"tokens": self.tokens, "documents": self.documents}
        return {"name": self.name, **counts, "sha256": self.sha256}

    def file_sizes(self, id_size: int) -> dict[str, int]:
        sizes = {"bin": self.tokens * id_size, "idx": self.documents * 8, "mask": self.tokens}
        return {f"{self.name}.{extension}": sizes[extension] for extension in self.sha256}


@dataclass
class Manifest:
    dtype: str
    eot: str | None
    has_loss_mask: bool
    has_validation: bool
    tokenizer: dict[str, Any]  # name, fingerprint, n_vocab, eot_token, and whether it is built in
    options: dict[str, Any]
    input_bytes: int | None
    skipped: int
    shards: list[Shard]
    chat_time: str | None = None  # if the chat template asks for the time

    @property
    def id_size(self) -> int:
        return _ID_SIZES[self.dtype]

    def totals(self) -> dict[str, int]:
        return {
            "tokens": sum(shard.tokens for shard in self.shards),
            "documents": sum(shard.documents for shard in self.shards),
        }

    def file_names(self) -> list[str]:
        return [name for shard in self.shards for name in shard.file_sizes(self.id_size)]

    def fingerprint(self) -> str:
        """Tells these tokens from any others, wherever they lie."""
        return (self.fingerprints_of_first_shards() or [hashlib.sha256().hexdigest()[:16]])[-1]

    def fingerprints_of_first_shards(self) -> list[str]:
        """Returns those that it would have with one shard, with two, and so on."""
        digest, fingerprints = hashlib.sha256(), []
        for number, shard in enumerate(self.shards):
            checksums = " ".join(shard.sha256[kind] for kind in sorted(shard.sha256))
            digest.update(f"{' ' if number else ''}{checksums}".encode())
            fingerprints.append(digest.hexdigest()[:16])
        return fingerprints

    def content(self) -> Json:
        return {
            "format": _FORMAT,
            "version": VERSION,
            **self.totals(),
            "dtype": self.dtype,
            "eot": self.eot,
            "has_loss_mask": self.has_loss_mask,
            "has_validation": self.has_validation,
            "tokenizer": self.tokenizer,
            "options": self.options,
            "chat_time": self.chat_time,
            "input_bytes": self.input_bytes,
            "skipped": self.skipped,
            "shards": [shard.content() for shard in self.shards],
        }

    def to_json(self) -> bytes:
        return _sealed(json.dumps(self.content(), indent=1).encode().removesuffix(b"\n}"))


def _sealed(start: bytes) -> bytes:
    """Ends the JSON with a checksum of all the bytes before."""
    return b'%s%s"%s"\n}\n' % (start, _SEAL, hashlib.sha256(start).hexdigest().encode())


def verify_manifest(path: Path) -> None:
    data = path.read_bytes()
    if _sealed(data.rpartition(_SEAL)[0]) != data:
        raise ValueError(f"{path} is damaged or was edited: its checksum differs")


def is_manifest(path: Path) -> bool:
    """Returns whether this is a manifest of ours, even a damaged one, and not another tool's."""
    try:
        with path.open("rb") as file:
            return _FORMAT.encode() in file.read(256)
    except OSError:
        return False


def is_another_tools(data: bytes) -> bool:
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return False
    return _FORMAT.encode() not in data and _SEAL not in data


def read_manifest(path: Path) -> Manifest:
    return parse_manifest(read_bounded(path), path)


def parse_manifest(data: bytes, path: Path) -> Manifest:
    content = parse_json_object(data, path)
    with naming(path):
        if content.get("format") != _FORMAT:
            raise ValueError("this is not the manifest of a token store")
        check_version(content.get("version"), VERSION, path)
        manifest = Manifest(
            dtype=required(content, "dtype", str),
            eot=optional(content, "eot", str, None),
            has_loss_mask=required(content, "has_loss_mask", bool),
            has_validation=required(content, "has_validation", bool),
            tokenizer=required(content, "tokenizer", dict),
            options=required(content, "options", dict),
            input_bytes=optional(content, "input_bytes", int, None),
            skipped=required(content, "skipped", int),
            shards=[read_shard(shard) for shard in objects_in(content, "shards")],
            chat_time=optional(content, "chat_time", str, None),
        )
        if content["version"] < VERSION:
            manifest.options = legacy.all_options(manifest.options)
        totals = {key: required(content, key, int) for key in ("tokens", "documents")}
        required(content, "checksum", str)
        refuse_unknown(content, ["checksum", *manifest.content()], "it")
        _check(manifest, totals)
    return manifest


def read_shard(entry: Json) -> Shard:
    check_each(required(entry, "sha256", dict).values(), str, "the checksums")
    return Shard(
        name=required(entry, "name", str),
        tokens=required(entry, "tokens", int),
        documents=required(entry, "documents", int),
        sha256=entry["sha256"],
    )


def _check(manifest: Manifest, totals: dict[str, int]) -> None:
    if manifest.dtype not in _ID_SIZES:
        raise damaged(f"no store has the dtype {manifest.dtype!r}")
    extensions = {"bin", "idx", "mask"} if manifest.has_loss_mask else {"bin", "idx"}
    for shard in manifest.shards:
        if set(shard.sha256) != extensions or not SHARD_FILE.fullmatch(f"{shard.name}.bin"):
            raise ValueError(f"the shard {shard.name!r} names files that no store has")
        if shard.documents < 1 or shard.tokens < 0:
            raise ValueError(f"the shard {shard.name} has impossible counts")
    names = {shard.name for shard in manifest.shards}
    if manifest.totals() != totals or len(names) < len(manifest.shards):
        raise ValueError("the shards do not add up to the totals")
    for key, kind in {"name": str, "fingerprint": str, "n_vocab": int, "builtin": bool}.items():
        required(manifest.tokenizer, key, kind)
