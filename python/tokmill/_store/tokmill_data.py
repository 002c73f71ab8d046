"""TokmillData, a split of a store in tokmill's format, and `open_store`, which opens one.

An open store shows one complete version, whatever a writer does meanwhile.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._base.checked_json import errors_naming
from tokmill._formats import saved
from tokmill._formats.saved import fingerprint
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._store import legacy
from tokmill._store.data import StoreData
from tokmill._store.documents import DocumentIndex
from tokmill._store.files import Files, MappedFiles
from tokmill._store.manifest import (
    ENDS,
    FILE_NAMES,
    FORMAT,
    IDS,
    MANIFEST,
    MASK,
    RECORD_NUMBERS,
    TRAIN,
    UNFINISHED,
    VALIDATION,
    File,
    Manifest,
    RecordCounts,
    fingerprints_of,
    unfinished_error,
    verify_checksum,
)
from tokmill._store.remote import BlockCache, RemoteFiles, RemoteStream
from tokmill._store.storage import LocalStorage, Storage
from tokmill._store.versions import manifest_bytes, parse_manifest
from tokmill.core import Encoding, definition_of, encoding_of
from tokmill.registry import get_encoding

# A store with this many files maps only its tokens when it is opened. That keeps opening quick,
# and stays within Linux's limit on mappings.
_FEW_FILES = 4096


class Origin(NamedTuple):
    """Where a document came from."""

    file: str | None  # None for an iterator
    record: int  # its line, row or item, from 1


class TokmillData(StoreData):
    """One split of a store in tokmill's format."""

    manifest: Manifest

    def __init__(self, files: Files, manifest: Manifest, split: str) -> None:
        storage = files.storage
        self.files = files
        self.manifest = manifest
        self.split = split
        self.shards = manifest.splits[split]
        self.name = storage.name if split == TRAIN else storage.name_of(split)
        self.format = "tokmill"
        self.dtype = np.dtype(manifest.dtype)
        self.has_documents = True
        self.tokens = files.stream(self.files_of(IDS), self.dtype)
        self.loss_mask = None
        if manifest.has_loss_mask:
            self.loss_mask = files.stream(self.files_of(MASK), np.dtype(np.uint8))
        self._file_names: dict[int, tuple[list[int], list[str | None]]] = {}  # a cache, by shard

    def files_of(self, array: str) -> list[File]:
        return [shard.file(self.split, array) for shard in self.shards]

    def array(self, name: str) -> NDArray[Any]:
        """Returns an array of numbers with an item for each document."""
        (dtype,) = (array.type for array in self.manifest.arrays if array.name == name)
        parts = [data.view(dtype) for data in self.files.whole(self.files_of(name))]
        return np.concatenate([np.empty(0, dtype), *parts])

    def with_first_shards(
        self, counts: dict[str, int | None], records: RecordCounts
    ) -> TokmillData:
        """Returns the store as it was before it grew. `counts` has each split's shard count."""
        splits = {name: each[: counts.get(name)] for name, each in self.manifest.splits.items()}
        if splits == self.manifest.splits:
            return self
        manifest = replace(self.manifest, splits=splits, records=records)
        return TokmillData(self.files, manifest, self.split)

    @cached_property
    def held_out(self) -> TokmillData | None:
        if self.split != TRAIN or VALIDATION not in self.manifest.splits:
            return None
        if self.manifest.generation == 0:
            if manifest_bytes(self.files.storage) != self.files.manifest:
                raise self.files.error_for(File(MANIFEST, None, None), "has changed")
            legacy.add_held_out(self.manifest, self.files.storage)
        return TokmillData(self.files, self.manifest, VALIDATION)

    @cached_property
    def documents(self) -> DocumentIndex:
        files, shards, split = self.files, self.shards, self.split

        def load(numbers: Sequence[int]) -> list[NDArray[np.int64]]:
            wanted = [shards[number].file(split, ENDS) for number in numbers]
            return [data.view(np.int64) for data in files.whole(wanted)]

        return DocumentIndex([s.tokens for s in shards], [s.documents for s in shards], load)

    @cached_property
    def mapped_loss_mask(self) -> _native.TokenStream | None:
        if isinstance(self.loss_mask, RemoteStream):
            return self.loss_mask.spool_to_disk()
        return super().mapped_loss_mask

    @cached_property
    def fingerprints(self) -> list[str]:
        return fingerprints_of(self.shards)

    @cached_property
    def tokenizer_fingerprint(self) -> str:
        return str(self.manifest.tokenizer["fingerprint"])

    @cached_property
    def encoding(self) -> Encoding:
        recorded = self.manifest.tokenizer
        if recorded["builtin"]:
            encoding = get_encoding(recorded["name"])
            saved_as = None
        else:
            file = self.manifest.other_files["tokenizer"]
            (data,) = self.files.whole([file])
            name = self.files.storage.name_of(file.name)
            with errors_naming(name):
                read = TokenizerFile(Path(name), "tokenizer", data=data.tobytes())
                encoding = encoding_of(saved.read(read))
                saved_as = read.json
        found = definition_of(encoding)
        expected = self.tokenizer_fingerprint
        if fingerprint(found) != expected and legacy.old_fingerprint(found, saved_as) != expected:
            raise ValueError(
                f"{self.name}: its tokenizer is not the one that the manifest describes"
            )
        return encoding

    def check_same_tokenizer(self, encoding: Encoding) -> None:
        given = fingerprint(definition_of(encoding))
        if given == self.tokenizer_fingerprint:
            return
        # An older store recorded a fingerprint of another kind, so its tokenizer is compared too.
        if given != fingerprint(definition_of(self.encoding)):
            raise ValueError(
                f"{self.name} was made with another tokenizer, {self.manifest.tokenizer['name']}; "
                "give that as `encoding=`, as TokenStore(...).encoding has it"
            )

    def verify(self) -> None:
        storage = self.files.storage
        others = self.manifest.other_files
        now = manifest_bytes(storage)
        for data in filter(None, (self.files.manifest, now)):
            verify_checksum(data, storage.name_of(MANIFEST))
        for shard in self.shards:
            for file in shard.files(self.split):
                self.files.verify(file)
        if "tokenizer" in others:
            self.files.verify(others["tokenizer"])
            self.check_same_tokenizer(self.encoding)  # an older store has no checksum of it
        if "removed" in others and self.split == TRAIN:
            self.files.verify(others["removed"])
        if now != self.files.manifest:  # an append has replaced the remaining files
            return
        if "inputs" in others:
            self.files.verify(others["inputs"])
        if self.split == VALIDATION and self.manifest.generation == 0:
            file_name = f"{VALIDATION}/{MANIFEST}"
            verify_checksum(storage.read(file_name), storage.name_of(file_name))

    def origin(self, document: int) -> Origin:
        number, index = self.documents.shard_of(document)
        shard = self.shards[number]
        record = 0  # means no origin, also where a curated store has it on disk
        if RECORD_NUMBERS in shard.sizes:
            file = shard.file(self.split, RECORD_NUMBERS)
            record = int.from_bytes(self.files.read(file, 4 * index, 4 * index + 4), "little")
        if record == 0:
            raise ValueError(
                f"{self.name}: document {document} was stored by an earlier release, which "
                "recorded no origins; prepare the store again to have them"
            )
        firsts, names = self._file_names_in(number)
        run = bisect_right(firsts, index) - 1
        if run == 0:
            record += shard.records_before(names[0])
        return Origin(names[run], record)

    def _file_names_in(self, shard: int) -> tuple[list[int], list[str | None]]:
        if (found := self._file_names.get(shard)) is None:
            file = self.shards[shard].file(self.split, FILE_NAMES)
            (data,) = self.files.whole([file])
            try:
                found = file_names_in(data.tobytes())
            except ValueError:
                raise self.files.error_for(file, "is damaged") from None
            self._file_names = dict(list(self._file_names.items())[-63:]) | {shard: found}
        return found


def file_names_in(data: bytes) -> tuple[list[int], list[str | None]]:
    """Parses a shard's list of source files. Returns each run's first document, and its file."""
    try:
        runs = json.loads(b"[%s]" % data.rstrip(b"\n").replace(b"\n", b","))
        firsts, names = [int(first) for first, _ in runs], [name for _, name in runs]
    except (TypeError, RecursionError, OverflowError) as error:
        raise ValueError(error) from None
    if firsts[:1] != [0]:
        raise ValueError("the first document has no file")
    return firsts, names


def require_one_tokenizer(stores: Sequence[StoreData]) -> None:
    by_fingerprint = {store.tokenizer_fingerprint: store for store in stores}
    by_fingerprint.pop(None, None)
    if len(by_fingerprint) < 2:
        return
    # An older store has a fingerprint of another kind, so the tokenizers themselves are compared.
    names_by_tokenizer = {
        fingerprint(definition_of(store.encoding)): store.name
        for store in by_fingerprint.values()
        if store.encoding is not None
    }
    if len(names_by_tokenizer) > 1:
        first, second, *_ = names_by_tokenizer.values()
        raise ValueError(
            f"{first} and {second} were made with different tokenizers; "
            "prepare them with the same encoding"
        )


def open_store(storage: Storage, cache: BlockCache | None = None) -> TokmillData | None:
    """Returns the store there, or None if there is none. A `validation` folder opens too."""
    parent = storage.parent_if_named(VALIDATION)
    held_out = None if parent is None else _open(parent, VALIDATION, cache)
    opened = held_out or _open(storage, TRAIN, cache)
    if opened is None and any(map(is_work_entry, storage.list(UNFINISHED))):
        opened = _open(storage, TRAIN, cache)  # a commit may have finished it meanwhile
        if opened is None:
            raise unfinished_error(storage.name)
    return opened


def is_work_entry(name: str) -> bool:
    """Returns whether a prepare run made this entry in the `unfinished` folder."""
    return bool(re.fullmatch(r"g\d+-[0-9a-f]{16}", name)) or legacy.is_work_entry(name)


def _open(storage: Storage, split: str, cache: BlockCache | None) -> TokmillData | None:
    """Opens a split, and starts again if a writer commits while it is being mapped."""
    while True:
        current = legacy.as_committed(storage)
        data = manifest_bytes(current)
        if data is None:
            return None
        if split == VALIDATION and FORMAT.encode() not in data:  # the parent may be any folder
            return None
        manifest = parse_manifest(data, current)
        if split == VALIDATION and (manifest.generation == 0 or split not in manifest.splits):
            return None
        if not isinstance(current, LocalStorage):
            return _preload_held_out(
                TokmillData(RemoteFiles(current, data, cache), manifest, split)
            )
        try:
            opened = _open_mapped(MappedFiles(current, data), manifest, split)
        except ValueError:
            if manifest_bytes(legacy.as_committed(storage)) == data:
                raise
        else:
            if manifest_bytes(legacy.as_committed(storage)) == data:
                return opened


def _preload_held_out(store: TokmillData) -> TokmillData:
    """Opens the store's held-out split now, before a writer can replace it."""
    with suppress(ValueError):  # the error is raised again when the split is asked for
        _ = store.held_out
    return store


def _open_mapped(files: MappedFiles, manifest: Manifest, split: str) -> TokmillData:
    """Opens a local store and maps its files, so that they stay readable after an overwrite."""
    opened = _preload_held_out(TokmillData(files, manifest, split))
    listed = list(islice(manifest.files(), _FEW_FILES))
    if len(listed) < _FEW_FILES:
        files.whole(opened.files_of(ENDS))  # this raises at once if the store is damaged
        files.keep_open(listed)
    elif "tokenizer" in manifest.other_files:
        files.keep_open([manifest.other_files["tokenizer"]])
    return opened
