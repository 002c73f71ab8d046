"""Opening a store of our own: one whole version of it, whatever a writer does meanwhile."""

from __future__ import annotations

import errno
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.files import sha256_of
from tokmill._base.stored import Json, naming, read_bounded
from tokmill._facade import definition_of, encoding_of
from tokmill._formats import saved
from tokmill._formats.fingerprint import fingerprint
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._store import legacy
from tokmill._store.commit import with_file
from tokmill._store.layout import DocumentEnds, Layout
from tokmill._store.manifest import (
    MANIFEST,
    TOKENIZER,
    UNFINISHED,
    VALIDATION,
    Manifest,
    is_another_tools,
    parse_manifest,
    verify_manifest,
)
from tokmill.core import Encoding
from tokmill.registry import get_encoding

# Linux lets a process map 65,530 files. So small ones are read, and of many shards, the document
# ends are mapped only when they are needed.
_SMALL_FILE = 64 << 10
_MANY_SHARDS = 256


@dataclass
class OwnStore:
    folder: Path
    manifest: Manifest
    layout: Layout
    held_out: OwnStore | None = None

    def validation(self) -> OwnStore:
        """If it could not be opened with this store, opening it again says why."""
        held_out = self.held_out or open_store(self.folder / VALIDATION)
        if held_out is None:
            raise FileNotFoundError(f"{self.folder / VALIDATION} is missing; restore it")
        return held_out

    def with_first_shards(self, count: int) -> OwnStore:
        earlier = replace(self.manifest, shards=self.manifest.shards[:count])
        return replace(self, manifest=earlier, layout=_map_shards(self.folder, earlier))

    def load_tokenizer(self) -> Encoding:
        described = self.manifest.tokenizer
        if described["builtin"]:
            encoding, saved_as = get_encoding(described["name"]), None
        else:
            encoding, saved_as = with_file(self.folder, TOKENIZER, _read_tokenizer)
        found, expected = definition_of(encoding), described["fingerprint"]
        if fingerprint(found) != expected and legacy.old_fingerprint(found, saved_as) != expected:
            raise ValueError(
                f"{self.folder}: its tokenizer is not the one that the manifest describes"
            )
        return encoding

    def refuse_other_tokenizer(self, encoding: Encoding) -> None:
        given, described = fingerprint(definition_of(encoding)), self.manifest.tokenizer
        if given == described["fingerprint"]:
            return
        # An older store has a fingerprint of another kind.
        if given != fingerprint(definition_of(self.load_tokenizer())):
            raise ValueError(
                f"{self.folder} was made with another tokenizer, {described['name']}; "
                "give that as `encoding=`, as TokenStore(...).encoding has it"
            )

    def verify(self) -> None:
        with_file(self.folder, MANIFEST, verify_manifest)
        for shard in self.manifest.shards:
            for extension, expected in shard.sha256.items():
                name = f"{shard.name}.{extension}"
                if with_file(self.folder, name, sha256_of) != expected:
                    raise ValueError(
                        f"{self.folder / name} is damaged: its checksum differs; "
                        "prepare the store again"
                    )
        if not self.manifest.tokenizer["builtin"]:
            self.load_tokenizer()


def manifest_bytes(folder: Path) -> bytes | None:
    try:
        return with_file(folder, MANIFEST, read_bounded)
    except OSError as error:
        # Windows calls a path with a glob in it invalid.
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EINVAL):
            return None
        raise


def open_store(folder: Path) -> OwnStore | None:
    """Returns None if this is no store of ours."""
    while True:
        data = manifest_bytes(folder)
        if data is None and (folder / UNFINISHED).exists():
            raise ValueError(
                f"{folder} is an unfinished store; run the same prepare again to finish it"
            )
        if data is None or is_another_tools(data):
            return None
        try:
            store = _open(folder, parse_manifest(data, folder / MANIFEST))
        except ValueError:
            if manifest_bytes(folder) == data:
                raise
        else:
            if manifest_bytes(folder) == data:
                return store


def _open(folder: Path, described: Manifest) -> OwnStore:
    store = OwnStore(folder, described, _map_shards(folder, described))
    if described.has_validation:
        with suppress(ValueError):
            store.held_out = open_store(folder / VALIDATION)
    return store


def _read_tokenizer(path: Path) -> tuple[Encoding, Json]:
    path.stat()  # for the error that says to look elsewhere
    with naming(path):
        file = TokenizerFile(path, path.stem)
        return encoding_of(saved.read(file)), file.json


def _read_or_map(size: int, path: Path) -> NDArray[np.uint8]:
    if size <= _SMALL_FILE and path.is_file() and path.stat().st_size == size:
        return np.frombuffer(path.read_bytes(), np.uint8)
    try:
        return _native.map_file(path)
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
        raise OSError(
            f"cannot map {path}: this process has too many files mapped, or too little address "
            "space; raise the system's vm.max_map_count, or prepare with a larger `part_size`"
        ) from error


def _contents(folder: Path, name: str, size: int) -> NDArray[np.uint8]:
    try:
        data = with_file(folder, name, partial(_read_or_map, size))
    except FileNotFoundError:
        raise ValueError(
            f"{folder / name} is missing; restore it, or prepare the store again"
        ) from None
    if len(data) != size:  # reading past the end of a short file would kill the process
        raise ValueError(
            f"{folder / name} has {len(data)} bytes and should have {size}; "
            "restore it, or prepare the store again"
        )
    return data


def _map_shards(folder: Path, described: Manifest) -> Layout:
    shards = described.shards

    def of_kind(extension: str) -> list[NDArray[np.uint8]]:
        files = ((f"{s.name}.{extension}", s.file_sizes(described.id_size)) for s in shards)
        return [_contents(folder, name, sizes[name]) for name, sizes in files]

    mapped_ends = of_kind("idx") if len(shards) <= _MANY_SHARDS else None

    def find_documents() -> DocumentEnds:
        files = of_kind("idx") if mapped_ends is None else mapped_ends
        if mapped_ends is None:
            now = parse_manifest(manifest_bytes(folder) or b"", folder / MANIFEST)
            if now.shards[: len(shards)] != shards:
                raise ValueError(f"{folder} has been replaced since it was opened; open it again")
        return [(s.tokens, ends.view(np.int64)) for s, ends in zip(shards, files, strict=True)]

    masks = of_kind("mask") if described.has_loss_mask else None
    return Layout("tokmill", np.dtype(described.dtype), of_kind("bin"), find_documents, masks)
