"""A store's list of its input files, and the labels by which it names them."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from glob import has_magic
from pathlib import PurePath
from typing import NamedTuple

from tokmill._base.checked_json import (
    check_version,
    damaged,
    errors_naming,
    parse_json_object,
    required,
)
from tokmill._corpus.content_hash import short_hash
from tokmill._corpus.locations import STDIN, is_url, links_of, without_secrets
from tokmill._corpus.sources import Source
from tokmill._corpus.stats import InputRead

_FORMAT, _VERSION = "tokmill-inputs", 2


class StoredInput(NamedTuple):
    """One input file. Its path is kept only as hashes, so that a store can be published."""

    name: str
    place: str = ""  # a hash of its path or URL. A pipe has none
    folder: str = ""  # a hash of its folder's path or URL
    size: int = -1  # on disk, before decompression
    version: str = ""  # its modification time, or its server's ETag
    content_hash: str = ""  # these three are of its decompressed content
    content_size: int = -1
    head: str = ""
    first_documents: str = ""  # their hashes, with spaces between
    sampled: str = ""  # all that version 1 of the list had: a hash of its size and three samples

    @classmethod
    def of(cls, source: Source, read: InputRead) -> StoredInput:
        location = source.location
        is_pipe = location.size is None and location.storage_options is None
        place, folder = ("", "") if is_pipe else path_hashes(location.path)
        return cls(
            name=source.label,
            place=place,
            folder=folder,
            size=-1 if location.size is None else location.size,
            version="" if is_pipe else str(location.version or ""),
            content_hash=f"{read.hash:032x}",
            content_size=read.size,
            head=read.head,
            first_documents=read.first_documents,
        )


def path_hashes(path: str) -> tuple[str, str]:
    """Returns hashes of a file's path and of its folder's path.

    A URL's query is part of both, since it may select the file.
    """
    if is_url(path):
        address, query = without_secrets(path), path.partition("?")[2]
    else:
        address, query = path, ""
    folder = address[: max(address.rfind("/"), address.rfind("\\")) + 1]
    own, of_folder = (os.fsencode(f"{each}?{query}") for each in (address, folder))
    return short_hash(own), sys.intern(short_hash(of_folder))


@dataclass
class InputList:
    """The files that went into a store. Unless `is_complete`, the store holds others too."""

    files: list[StoredInput] = field(default_factory=list)
    is_complete: bool = True

    def to_bytes(self) -> bytes:
        content = {
            "format": _FORMAT,
            "version": _VERSION,
            "is_complete": self.is_complete,
            "fields": StoredInput._fields,
            "files": self.files,
        }
        return json.dumps(content).encode()

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> InputList:
        content = parse_json_object(data, name)
        types = list(map(type, StoredInput("")))
        with errors_naming(name):
            check_version(content.get("version"), _VERSION, name)
            files = required(content, "files", list)
            if not all(type(file) is list and list(map(type, file)) == types for file in files):
                raise damaged("a file lacks some of its fields")
            return cls(
                [StoredInput(*file) for file in files], required(content, "is_complete", bool)
            )


def with_labels(
    inputs: list[tuple[str, list[Source]]], taken: Collection[str] = ()
) -> list[Source]:
    """Returns the sources, each with its label, which is its name in the store.

    `inputs` pairs each name that the user typed with the sources found for it. A label shows no
    folder above what the user named, unless two files would then have the same label. `taken` has
    the labels of the files that the store already holds.
    """
    sources = [source for _, found in inputs for source in found]
    paths = list(map(_path_of, sources))
    hidden: list[int] = []
    for typed, found in inputs:
        hidden += [_hidden_parts(typed)] * len(found)
    for attempt in range(max((path.count("/") for path in paths), default=0) + 2):
        labels = [path.split("/", count)[-1] for path, count in zip(paths, hidden, strict=True)]
        uses = Counter(dict(zip(paths, labels, strict=True)).values())
        clashing = [
            number
            for number, label in enumerate(labels)
            if uses[label] > 1 or (attempt == 0 and label in taken)
        ]
        if not clashing:
            break
        for number in clashing:
            hidden[number] = max(min(hidden[number], paths[number].count("/")) - 1, 0)
    return [replace(source, label=label) for source, label in zip(sources, labels, strict=True)]


def _path_of(source: Source) -> str:
    """Returns a source's path with forward slashes, and without its root or its scheme."""
    if source.location.path == STDIN:
        return STDIN
    if source.location.storage_options is None:
        return source.location.path.replace(os.sep, "/").partition("/")[2]
    return "/".join(filter(None, source.name.rpartition("://")[2].split("/")))


def _hidden_parts(typed: str) -> int:
    """Returns how many leading folders a label omits. A relative path is kept as typed."""
    if is_url(typed):
        address = links_of(without_secrets(typed))[-1].rpartition("://")[2]
        parts = tuple(filter(None, address.split("/")))
    elif not os.path.isabs(typed) and ".." not in PurePath(typed).parts:
        return len(PurePath(os.getcwd()).parts) - 1
    else:
        parts = PurePath(os.path.abspath(typed)).parts[1:]
    patterns = (
        [] if os.path.exists(typed) else [n for n, part in enumerate(parts) if has_magic(part)]
    )
    return min(patterns, default=max(len(parts) - 1, 0))
