"""The manifest, which lists a store's files. A folder is a complete store once it has one."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tokmill._base.checked_json import (
    Json,
    check_each,
    check_known_keys,
    damaged,
    objects_in,
    optional,
    required,
)
from tokmill._base.record_kinds import CHAT, KINDS, PREFERENCE, UNPAIRED
from tokmill._formats.saved import public_name

VERSION = 4
FORMAT = "tokmill-store"

MANIFEST = "manifest.json"
TRAIN, VALIDATION = "train", "validation"
UNFINISHED = "unfinished"

# The arrays, by the extensions of their files.
IDS, ENDS, MASK, RECORD_NUMBERS, FILE_NAMES = "bin", "idx", "mask", "record", "files"
PROMPT_LENGTH, CHOSEN_LENGTH, HAS_MASK = "prompt", "chosen", "masked"
MARGIN, LABEL = "margin", "label"
ENDS_RECORD = "last"  # a conversation may be several documents

# The types of the arrays that say how each document divides into a prompt and its answers.
ANSWER_ARRAYS = {
    PREFERENCE: {
        PROMPT_LENGTH: "uint32",
        CHOSEN_LENGTH: "uint32",
        HAS_MASK: "uint8",
        MARGIN: "float64",
    },
    UNPAIRED: {PROMPT_LENGTH: "uint32", HAS_MASK: "uint8", LABEL: "uint8"},
}
_KINDS_WITH_MASK = (CHAT, PREFERENCE, UNPAIRED)
_FINGERPRINTED = (IDS, ENDS, MASK, PROMPT_LENGTH, CHOSEN_LENGTH, LABEL)

_SHARD_NAME = re.compile(r"shard-\d{5,9}(-g\d+-[0-9a-f]+)?")
_OTHER_FILE = re.compile(r"(tokenizer|inputs|removed)-g\d+-[0-9a-f]+\.tokmill")
_ITEM_SIZES = {"uint8": 1, "uint16": 2, "uint32": 4, "int64": 8, "float64": 8}
_CHECKSUM_KEY = b',\n "checksum": '


class File(NamedTuple):
    """One of a store's files. Older versions did not record every one's size and checksum."""

    name: str
    size: int | None
    sha256: str | None


class Array(NamedTuple):
    """One kind of file that every shard has, such as its ids."""

    name: str
    type: str  # numpy's name, or "jsonl"
    by: str  # what it has an item for: each "token", each "document", or each "file"


class RecordCounts(NamedTuple):
    """What became of the records that were read."""

    stored: int = 0
    held_out: int = 0
    filtered: int = 0  # by `filters`
    dropped: int = 0  # by `transform`
    skipped: int = 0  # as bad


def column_arrays(number: int) -> tuple[str, str]:
    """Returns the names of a kept field's values, and of where each one ends."""
    return f"column{number}", f"column{number}-ends"


def unique_name(stem: str, generation: int, checksums: str) -> str:
    """Returns a name from the generation and the content's hash, so that no name is reused."""
    return f"{stem}-g{generation}-{hashlib.sha256(checksums.encode()).hexdigest()[:16]}"


def folder_of(split: str) -> str:
    return "" if split == TRAIN else f"{split}/"


@dataclass
class Shard:
    """Some whole documents, as a file for each array."""

    name: str
    tokens: int
    documents: int
    sizes: dict[str, int]  # by array
    sha256: dict[str, str]
    # If its part began within a file: that file, and how many lines came before.
    continues: tuple[str, int] | None = None

    @property
    def number(self) -> int:
        return int(self.name.split("-")[1])

    def file(self, split: str, array: str) -> File:
        name = f"{folder_of(split)}{self.name}.{array}"
        return File(name, self.sizes[array], self.sha256[array])

    def files(self, split: str) -> list[File]:
        return [self.file(split, array) for array in self.sizes]

    def records_before(self, first_file: str | None) -> int:
        """Returns how many records of this shard's first file lie in the shards before it."""
        file, records = self.continues or (None, 0)
        return records if file == first_file else 0

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "tokens": self.tokens,
            "documents": self.documents,
            "sizes": self.sizes,
            "sha256": self.sha256,
            "continues": self.continues,
        }

    @classmethod
    def from_json(cls, entry: Json) -> Shard:
        sizes, checksums = required(entry, "sizes", dict), required(entry, "sha256", dict)
        check_each(sizes.values(), int, "the sizes")
        check_each(checksums.values(), str, "the checksums")
        continues = optional(entry, "continues", list, None)
        if continues is not None and list(map(type, continues)) != [str, int]:
            raise damaged("'continues' should be a file and a number")
        return cls(
            name=required(entry, "name", str),
            tokens=required(entry, "tokens", int),
            documents=required(entry, "documents", int),
            sizes=sizes,
            sha256=checksums,
            continues=None if continues is None else (continues[0], continues[1]),
        )


def fingerprints_of(shards: list[Shard]) -> list[str]:
    """Returns the fingerprints of the first 0, 1, 2... shards.

    A fingerprint tells these tokens from any others, wherever they lie. Loader states hold it.
    """
    digest = hashlib.sha256()
    fingerprints = [digest.hexdigest()[:16]]
    for number, shard in enumerate(shards):
        checksums = " ".join(shard.sha256[a] for a in _FINGERPRINTED if a in shard.sha256)
        digest.update(f"{' ' if number else ''}{checksums}".encode())
        fingerprints.append(digest.hexdigest()[:16])
    return fingerprints


def arrays_of(dtype: str, kind: str, columns: int) -> list[Array]:
    arrays = [Array(IDS, dtype, "token"), Array(ENDS, "int64", "document")]
    if kind in _KINDS_WITH_MASK:
        arrays.append(Array(MASK, "uint8", "token"))
    arrays += [Array(name, type, "document") for name, type in ANSWER_ARRAYS.get(kind, {}).items()]
    if kind == CHAT:
        arrays.append(Array(ENDS_RECORD, "uint8", "document"))
    arrays += [Array(RECORD_NUMBERS, "uint32", "document"), Array(FILE_NAMES, "jsonl", "file")]
    for values, ends in map(column_arrays, range(columns)):
        arrays += [Array(values, "jsonl", "document"), Array(ends, "int64", "document")]
    return arrays


@dataclass
class Manifest:
    """A store of any version, as the newest describes it."""

    kind: str
    dtype: str
    eot: str | None
    tokenizer: dict[str, Any]  # name, fingerprint, n_vocab, eot_token, and whether it is built in
    options: dict[str, Any]
    input_bytes: int | None
    splits: dict[str, list[Shard]]
    columns: list[str] = field(default_factory=list)
    records: RecordCounts = field(default_factory=RecordCounts)
    other_files: dict[str, File] = field(default_factory=dict)  # tokenizer, inputs, removed
    chat_time: str | None = None  # if the chat template asks for the time
    generation: int = 0  # how many commits led to it. Older versions did not count
    plan: str | None = None  # the hash of all that decided the last commit

    @property
    def has_loss_mask(self) -> bool:
        return self.kind in _KINDS_WITH_MASK

    @property
    def arrays(self) -> list[Array]:
        return arrays_of(self.dtype, self.kind, len(self.columns))

    def published_tokenizer(self) -> dict[str, Any]:
        """An earlier release may have recorded the folders in the tokenizer's name."""
        return self.tokenizer | {"name": public_name(self.tokenizer["name"])}

    def files(self) -> Iterator[File]:
        yield from self.other_files.values()
        for split, shards in self.splits.items():
            for shard in shards:
                yield from shard.files(split)

    def _totals(self) -> Json:
        return {
            "tokens": sum(shard.tokens for shard in self.splits[TRAIN]),
            "documents": sum(shard.documents for shard in self.splits[TRAIN]),
        }

    def _header(self) -> Json:
        return {
            "format": FORMAT,
            "version": VERSION,
            "generation": self.generation,
            "plan": self.plan,
            "kind": self.kind,
            **self._totals(),
            "records": self.records._asdict(),
            "input_bytes": self.input_bytes,
            "dtype": self.dtype,
            "eot": self.eot,
            "tokenizer": self.tokenizer,
            "options": self.options,
            "chat_time": self.chat_time,
            "columns": self.columns,
            "arrays": [array._asdict() for array in self.arrays],
            "files": {role: file._asdict() for role, file in self.other_files.items()},
        }

    def to_bytes(self) -> bytes:
        """A shard has one line, which keeps a long manifest small and quick to write."""
        text = json.dumps(self._header(), indent=1).removesuffix("\n}")
        for key, split in [("shards", TRAIN), (VALIDATION, VALIDATION)]:
            lines = (f"\n  {json.dumps(shard.to_json())}" for shard in self.splits.get(split, ()))
            listed = f"[{','.join(lines)}\n ]" if split in self.splits else "null"
            text += f',\n "{key}": {listed}'
        return _with_checksum(text.encode())

    @classmethod
    def from_json(cls, content: Json) -> Manifest:
        keys = {TRAIN: "shards"} | (
            {VALIDATION: VALIDATION} if content.get(VALIDATION) is not None else {}
        )
        counts, files = required(content, "records", dict), required(content, "files", dict)
        check_each(files.values(), dict, "'files'")
        check_each(required(content, "columns", list), str, "'columns'")
        manifest = cls(
            kind=required(content, "kind", str),
            dtype=required(content, "dtype", str),
            eot=optional(content, "eot", str, None),
            tokenizer=required(content, "tokenizer", dict),
            options=required(content, "options", dict),
            input_bytes=optional(content, "input_bytes", int, None),
            splits={
                split: list(map(Shard.from_json, objects_in(content, key)))
                for split, key in keys.items()
            },
            columns=content["columns"],
            records=RecordCounts(*(required(counts, key, int) for key in RecordCounts._fields)),
            other_files={role: _file_in(entry) for role, entry in files.items()},
            chat_time=optional(content, "chat_time", str, None),
            generation=required(content, "generation", int),
            plan=optional(content, "plan", str, None),
        )
        check_known_keys(content, [*manifest._header(), "shards", VALIDATION, "checksum"], "it")
        manifest.check(content)
        if content.get("arrays") != manifest._header()["arrays"]:
            raise damaged("it lists other arrays than its kind and its columns have")
        return manifest

    def check(self, content: Json) -> None:
        """Raises ValueError if the manifest is inconsistent. `content` is its JSON."""
        required(content, "checksum", str)
        if self.kind not in KINDS:
            raise ValueError(f"its kind is {self.kind!r}, which this tokmill lacks; upgrade it")
        if self.dtype not in ("uint16", "uint32"):
            raise damaged(f"no store has the dtype {self.dtype!r}")
        for key, kind in {"name": str, "fingerprint": str, "n_vocab": int, "builtin": bool}.items():
            required(self.tokenizer, key, kind)
        if not self.tokenizer["builtin"] and "tokenizer" not in self.other_files:
            raise damaged("it names no file for its tokenizer")
        arrays = {array.name: array for array in self.arrays}
        for shards in self.splits.values():
            for shard in shards:
                _check_shard(shard, arrays)
            if len({shard.name for shard in shards}) < len(shards):
                raise damaged("it lists a shard twice")
        if self._totals() != {key: required(content, key, int) for key in self._totals()}:
            raise ValueError("the shards do not add up to the totals")


def _file_in(entry: Json) -> File:
    if not _OTHER_FILE.fullmatch(name := required(entry, "name", str)):
        raise ValueError(f"it names the file {name!r}, which no store has")
    return File(name, required(entry, "size", int), required(entry, "sha256", str))


def _check_shard(shard: Shard, arrays: dict[str, Array]) -> None:
    older_arrays = arrays.keys() - {RECORD_NUMBERS, FILE_NAMES, ENDS_RECORD}  # before version 4
    listed = shard.sizes.keys()
    has_its_arrays = listed == shard.sha256.keys() and listed in (arrays.keys(), older_arrays)
    if not (has_its_arrays and _SHARD_NAME.fullmatch(shard.name)):
        raise ValueError(f"the shard {shard.name!r} names files that no store has")
    counts = {"token": shard.tokens, "document": shard.documents}
    for name, size in shard.sizes.items():
        _, kind, by = arrays[name]
        is_right = size >= 0 if kind == "jsonl" else size == counts[by] * _ITEM_SIZES[kind]
        if not (is_right and shard.documents >= 1 and 0 <= shard.tokens < 1 << 48):
            raise ValueError(f"the shard {shard.name} has impossible counts")


def _with_checksum(start: bytes) -> bytes:
    """Ends the JSON with a checksum of all the bytes before."""
    return b'%s%s"%s"\n}\n' % (start, _CHECKSUM_KEY, hashlib.sha256(start).hexdigest().encode())


def verify_checksum(data: bytes, name: str) -> None:
    if _with_checksum(data.rpartition(_CHECKSUM_KEY)[0]) != data:
        raise ValueError(f"{name} is damaged or was edited: its checksum differs")


def unfinished_error(store: object) -> ValueError:
    return ValueError(
        f"{store} is an unfinished store; wait for its command to finish, or mend any error "
        "that it gave and run it again"
    )


def is_manifest(path: Path) -> bool:
    """Returns whether this is a manifest of ours, even a damaged one, and not another tool's."""
    try:
        with path.open("rb") as file:
            return FORMAT.encode() in file.read(256)
    except OSError:
        return False


def is_another_tools(data: bytes) -> bool:
    if FORMAT.encode() in data or _CHECKSUM_KEY in data:
        return False
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return False
    return True
