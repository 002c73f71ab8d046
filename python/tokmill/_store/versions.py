"""Reads whichever version of the manifest a folder has."""

from __future__ import annotations

from tokmill._base.checked_json import (
    MAX_FILE_SIZE,
    check_not_lfs_pointer,
    check_version,
    errors_naming,
    parse_json_object,
)
from tokmill._store import legacy
from tokmill._store.manifest import FORMAT, MANIFEST, VERSION, Manifest, is_another_tools
from tokmill._store.storage import LocalStorage, Storage


def manifest_bytes(storage: Storage) -> bytes | None:
    """Returns the manifest's content, or None if it is missing or is another tool's."""
    max_size = MAX_FILE_SIZE if isinstance(storage, LocalStorage) else None
    data = storage.read_if_there(MANIFEST, max_size)
    return None if data is None or is_another_tools(data) else data


def parse_manifest(data: bytes, storage: Storage) -> Manifest:
    name = storage.name_of(MANIFEST)
    check_not_lfs_pointer(data, name)
    content = parse_json_object(data, name)
    with errors_naming(name):
        if content.get("format") != FORMAT:
            raise ValueError("this is not the manifest of a token store")
        check_version(content.get("version"), VERSION, name)
        is_old = content["version"] < VERSION
        return legacy.manifest_in(content) if is_old else Manifest.from_json(content)
