"""A store's list of the files that went into it, so that none goes in twice."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tokmill._base.stored import check_version, damaged, naming, read_json_object, required
from tokmill._corpus.locations import without_secrets
from tokmill._corpus.sources import Source
from tokmill._store.commit import with_file
from tokmill._store.manifest import LEDGER, Manifest


class Entry(NamedTuple):
    path: str
    digest: str


def entry_of(source: Source) -> Entry:
    return Entry(without_secrets(source.location.path), source.digest)


def entries_of(sources: Iterable[Source]) -> list[Entry]:
    return [entry_of(source) for source in sources if source.digest and source.start == 0]


@dataclass
class Ledger:
    files: list[Entry]
    is_complete: bool = True

    def to_json(self, store: Manifest) -> bytes:
        start = {"format": "tokmill-inputs", "version": 1, "store": store.fingerprint()}
        return json.dumps(start | {"files": self.files, "is_complete": self.is_complete}).encode()


def read_ledger(folder: Path, store: Manifest) -> Ledger:
    """A store from an iterator needs none. One from an earlier release has none, or a stale one."""
    unknown = Ledger([], is_complete=store.input_bytes is None)
    try:
        content = with_file(folder, LEDGER, read_json_object)
    except FileNotFoundError:
        return unknown
    with naming(folder / LEDGER):
        check_version(content.get("version"), 1, folder / LEDGER)
        files = required(content, "files", list)
        if not all(type(f) is list and list(map(type, f)) == [str, str] for f in files):
            raise damaged("each file needs a path and a digest")
        ledger = Ledger([Entry(*file) for file in files], required(content, "is_complete", bool))
    return ledger if content.get("store") == store.fingerprint() else unknown
