"""The manifest, which lists a store's shards. A folder is a complete store once it has one."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tokmill._versioned import blaming, check_version, read_json_object

MANIFEST = "manifest.json"
TOKENIZER = "tokenizer.tokmill"
VALIDATION = "validation"
UNFINISHED = "unfinished"
SHARD_FILE = re.compile(r"shard-\d{5,9}\.(bin|idx|mask)")

_FORMAT = "tokmill-store"
_VERSION = 1
_SEAL = b',\n "checksum": '


@dataclass
class Shard:
    name: str
    tokens: int
    documents: int
    sha256: dict[str, str]  # by extension: bin (ids), idx (document ends), perhaps mask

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

    @property
    def id_size(self) -> int:
        return {"uint16": 2, "uint32": 4}[self.dtype]

    def totals(self) -> dict[str, int]:
        return {
            "tokens": sum(shard.tokens for shard in self.shards),
            "documents": sum(shard.documents for shard in self.shards),
        }

    def to_json(self) -> bytes:
        content = {"format": _FORMAT, "version": _VERSION, **self.totals(), **asdict(self)}
        return _sealed(json.dumps(content, indent=1).encode().removesuffix(b"\n}"))


def _sealed(start: bytes) -> bytes:
    """Ends the JSON with a checksum of all the bytes before."""
    return b'%s%s"%s"\n}\n' % (start, _SEAL, hashlib.sha256(start).hexdigest().encode())


def verify_manifest(path: Path) -> None:
    data = path.read_bytes()
    if _sealed(data.rpartition(_SEAL)[0]) != data:
        raise ValueError(f"{path} is damaged or was edited: its checksum differs")


def is_manifest(path: Path) -> bool:
    """Returns whether this is a manifest of ours, even a damaged one, and not another tool's."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _FORMAT.encode() in file.read(256)


def read_manifest(path: Path) -> Manifest:
    content = read_json_object(path)
    with blaming(path):
        if content.pop("format", None) != _FORMAT:
            raise ValueError("this is not the manifest of a token store")
        check_version(content.pop("version"), _VERSION, path)
        del content["checksum"]
        totals = {"tokens": content.pop("tokens"), "documents": content.pop("documents")}
        shards = [Shard(**shard) for shard in content.pop("shards")]
        manifest = Manifest(**content, shards=shards)
        extensions = {"bin", "idx", "mask"} if manifest.has_loss_mask else {"bin", "idx"}
        for shard in manifest.shards:
            sizes = shard.file_sizes(manifest.id_size)
            if set(shard.sha256) != extensions or not all(map(SHARD_FILE.fullmatch, sizes)):
                raise ValueError(f"the shard {shard.name!r} names files that no store has")
            if not all(type(count) is int and count > 0 for count in sizes.values()):
                raise ValueError(f"the shard {shard.name} has impossible counts")
        if manifest.totals() != totals or len({shard.name for shard in shards}) < len(shards):
            raise ValueError("the shards do not add up to the totals")
        kinds = {"name": str, "fingerprint": str, "n_vocab": int, "builtin": bool}
        if manifest.id_size and not all(type(manifest.tokenizer[k]) is t for k, t in kinds.items()):
            raise ValueError("the tokenizer's description is damaged")
    return manifest
