"""`export`: decides which files a format has for a store, and where they are written."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokmill._base.arguments import check_choice
from tokmill._base.files import StrPath
from tokmill._corpus.locations import without_secrets
from tokmill._store.bucket import Bucket, is_meant_as_url, without_file_scheme
from tokmill._store.other_tools import bare, hdf5, llmc, megatron, names, npy, olmo, publishing
from tokmill._store.other_tools.publishing import Split
from tokmill._store.other_tools.writing import ExportSource, OutputFile

# Each takes a store and a file's name, or None for a folder. The first file that it lists is the
# one that a tool opens first.
WRITERS = {
    "nanogpt": bare.plan,
    "llmc": llmc.plan,
    "npy": npy.plan,
    "megatron": megatron.plan,
    "hdf5": hdf5.plan,
    "olmo": olmo.plan,
}
# These formats write numbered shards into a folder, unless the path ends in the given suffix.
_SHARDED = {"llmc": ".bin", "npy": ".npy", "olmo": None}


def export(
    store: ExportSource,
    path: StrPath,
    format: str,
    overwrite: bool,
    storage_options: Mapping[str, Any] | None,
) -> list[str]:
    """Writes the files. Returns their paths or URLs: the training ones, then the held-out ones."""
    check_choice(tuple(WRITERS), "format", format)
    if not isinstance(storage_options or {}, Mapping):
        raise TypeError("`storage_options` must be a dict")
    if store.loss_mask is not None and format != "olmo":
        raise ValueError(
            f"this store has a loss mask and the {format} format has none, so the prompts would "
            "be learned too; export it with `format='olmo'`, which keeps the mask"
        )
    where = without_file_scheme(os.fspath(path))
    if is_meant_as_url(where):
        return _export_to_url(store, where, format, overwrite, dict(storage_options or {}))
    return _export_to_disk(store, where, format, overwrite)


def _export_to_disk(store: ExportSource, where: str, format: str, overwrite: bool) -> list[str]:
    path = Path(where)
    is_folder = _names_a_folder(os.path.basename(where), format)
    # A Megatron prefix may be a folder's name too: Megatron makes one for its cache.
    if is_folder or (path.is_dir() and format != "megatron"):
        folder, name = path, None
    else:
        folder, name = path.parent, path.name
    splits = _plan(store, format, name)
    first = folder / splits[0].name
    if len(splits[0].files) == 1 and not splits[0].is_sharded and first.is_symlink():
        target = first.resolve()
        beside_link = folder / splits[1].name
        folder, splits = target.parent, _plan(store, format, target.name)
        if beside_link.exists() and beside_link.resolve() != folder / splits[1].name:
            raise ValueError(
                f"{first} is a link, so the export goes to {folder}, and would leave the old "
                f"held-out tokens in {beside_link}; remove that file, or export to {target}"
            )
    publishing.write_to_folder(folder, splits, overwrite)
    return [str(folder / file.name) for split in splits for file in split.files]


def _export_to_url(
    store: ExportSource, url: str, format: str, overwrite: bool, storage_options: dict[str, Any]
) -> list[str]:
    bucket = Bucket(url, storage_options)
    if "?" in url:
        raise ValueError("a URL to export to cannot have a query string; use `storage_options=`")
    parent, _, last = url.rpartition("/")
    is_bucket_name = parent.endswith(":/") and not parent.endswith("memory:/")
    is_folder = is_bucket_name or _names_a_folder(last, format)
    if is_folder or (format != "megatron" and bucket.list()):
        folder, name = f"{url}/" if last else url, None
    else:
        folder, name = f"{parent}/", last
    splits = _plan(store, format, name)
    publishing.write_to_bucket(Bucket(folder, storage_options), splits, overwrite)
    return [without_secrets(folder) + file.name for split in splits for file in split.files]


def _names_a_folder(last_part: str, format: str) -> bool:
    if last_part in ("", ".", ".."):
        return True
    return format in _SHARDED and os.path.splitext(last_part)[1].lower() != _SHARDED[format]


def _plan(store: ExportSource, format: str, name: str | None) -> list[Split]:
    """Returns the store's files, and then its held-out ones, which may be none."""
    is_sharded = name is None and format in _SHARDED

    def files_of(part: ExportSource) -> list[OutputFile]:
        files = WRITERS[format](part, name)
        return _as_held_out(files) if store.is_validation and name is None else files

    files = files_of(store)
    held_out = [] if store.validation is None else _as_held_out(files_of(store.validation))
    return [
        Split(files[0].name, files, is_sharded, is_held_out=store.is_validation),
        Split(names.held_out_name(files[0].name), held_out, is_sharded, is_held_out=True),
    ]


def _as_held_out(files: list[OutputFile]) -> list[OutputFile]:
    return [replace(file, name=names.held_out_name(file.name)) for file in files]
