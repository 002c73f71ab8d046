"""Other tools' token files: telling them apart, and choosing the writer for an export."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from tokmill._base.arguments import one_of
from tokmill._base.errors import warn
from tokmill._base.files import StrPath
from tokmill._base.stored import naming, refuse_lfs_pointer
from tokmill._corpus.listing import Entry, Listing
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.selection import split_named_in
from tokmill._store import commit
from tokmill._store.layout import Layout
from tokmill._store.other_tools import bare, datatrove, hdf5, llmc, megatron, npy
from tokmill._store.other_tools.writing import Destination, Exported
from tokmill.core import Encoding

WRITERS = {
    "nanogpt": bare.write,
    "llmc": llmc.write,
    "npy": npy.write,
    "megatron": megatron.write,
    "hdf5": hdf5.write,
}
_SUFFIXES = (".bin", ".npy", ".h5", ".hdf5", ".ds")


def absolute(name: str) -> Path:
    """Returns a path or a pattern that means the same from any folder."""
    return Path(name).absolute()


def _natural_order(path: Path) -> list[int | str]:
    runs = re.split("([0-9]+)", str(path))
    return [int(run) if index % 2 else run for index, run in enumerate(runs)]


def _listed(path: Path) -> list[Entry]:
    listing = Listing(ReadOptions())
    if path.is_dir():
        listing.add_folder(str(path))
    else:
        listing.add_glob(str(path))
    return listing.files


def _expand(path: Path) -> list[Path]:
    """A killed export may have left its files on the way in."""
    commit.finish(path if path.is_dir() else path.parent)
    if path.is_file():
        return [path.with_suffix(".bin") if path.suffix.lower() == ".idx" else path]
    if Path(f"{path}.idx").is_file():
        return [Path(f"{path}.bin")]
    entries = _listed(path)
    if waiting := [p for e in entries for p in Path(e.path).parents if p.name == commit.INCOMING]:
        for journal in set(waiting):
            commit.finish(journal.parent)
        entries = _listed(path)
    entries = [entry for entry in entries if Path(entry.name).suffix.lower() in _SUFFIXES]
    if not entries:
        raise FileNotFoundError(f"{path}: there is no token store or token file here")
    splits = {split_named_in(entry.name) for entry in entries} - {None}
    if path.is_dir() and len(splits) > 1:
        kinds = " and ".join(sorted("training" if s == "train" else str(s) for s in splits))
        raise ValueError(
            f"{path} holds {'both ' * (len(splits) == 2)}{kinds} files; name one, "
            f"or a glob such as '{path / '*train*'}'"
        )
    files = sorted((Path(entry.path) for entry in entries), key=_natural_order)
    if unsettled := [file.parent for file in files if (file.parent / commit.INCOMING).exists()]:
        commit.finish(unsettled[0])
        return _expand(path)
    return files


def _versions(files: list[Path]) -> list[tuple[Path, int, int]]:
    return [(file, (status := file.stat()).st_ino, status.st_mtime_ns) for file in files]


def _open_file(path: Path, dtype: DTypeLike | None, encoding: Encoding | None) -> Layout:
    with path.open("rb") as file:
        head = file.read(1024)
    refuse_lfs_pointer(head, path)
    head = head[:8]
    with naming(path):
        if head.startswith(npy.MAGIC):  # dolma's .npy files are bare
            return npy.read(path)
        if head == hdf5.MAGIC or path.suffix.lower() in (".h5", ".hdf5"):
            return hdf5.read(path)
        if llmc.is_header(head):
            return llmc.read(path)
        if datatrove.has_index(path):
            return datatrove.read(path)
        return megatron.read(path) if megatron.has_index(path) else bare.read(path, dtype, encoding)


def open_files(paths: list[Path], dtype: DTypeLike | None, encoding: Encoding | None) -> Layout:
    files = [file for path in paths for file in _expand(path)]
    if not files:
        raise ValueError("no token files were given")
    before = _versions(files)
    layouts = [_open_file(file, dtype, encoding) for file in files]
    if _versions([file for path in paths for file in _expand(path)]) != before:
        raise ValueError(f"{paths[0]} was being written while it was opened; open it again")
    for file, layout in zip(files, layouts, strict=True):
        if layout.dtype.kind not in "iu" or not layout.dtype.isnative:
            raise ValueError(f"{file} holds {layout.dtype.str}, not little-endian integers")
        if layout.dtype != layouts[0].dtype:
            raise ValueError(
                f"{file} holds {layout.dtype}, but {files[0]} holds {layouts[0].dtype}"
            )
    extents = [extent for layout in layouts for extent in layout.extents]
    joined = Layout(layouts[0].format, layouts[0].dtype, extents)
    finders = [layout.find_documents for layout in layouts if layout.find_documents]
    if len(finders) == len(layouts):
        joined.find_documents = lambda: [shard for find in finders for shard in find()]
    return joined


def export(
    store: Exported,
    path: StrPath,
    format: str,
    overwrite: bool,
    storage_options: Mapping[str, Any] | None,
) -> None:
    one_of(tuple(WRITERS), "format", format)
    if store.loss_mask is not None:
        warn(f"the {format} format has no loss mask, so that is left out")
    with Destination(store, Path(path), format, overwrite) as destination:
        WRITERS[format](destination)
        destination.commit()
