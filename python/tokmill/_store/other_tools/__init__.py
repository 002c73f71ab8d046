"""Other tools' token files: telling them apart, and choosing the writer for an export."""

from __future__ import annotations

import glob
import re
from pathlib import Path

from numpy.typing import DTypeLike

from tokmill._base.arguments import one_of
from tokmill._base.errors import warn
from tokmill._base.stored import naming, refuse_lfs_pointer
from tokmill._store.layout import Layout
from tokmill._store.other_tools import bare, hdf5, llmc, megatron, npy
from tokmill._store.other_tools.writing import Destination, Exported

WRITERS = {
    "nanogpt": bare.write,
    "llmc": llmc.write,
    "npy": npy.write,
    "megatron": megatron.write,
    "hdf5": hdf5.write,
}
_SUFFIXES = (".bin", ".npy", ".h5", ".hdf5")


def _natural_order(path: Path) -> list[int | str]:
    runs = re.split("([0-9]+)", str(path))
    return [int(run) if index % 2 else run for index, run in enumerate(runs)]


def _expand(path: Path) -> list[Path]:
    if path.is_file():
        return [path.with_suffix(".bin") if path.suffix.lower() == ".idx" else path]
    if Path(f"{path}.idx").is_file():
        return [Path(f"{path}.bin")]
    found = list(path.iterdir()) if path.is_dir() else list(map(Path, glob.glob(str(path))))
    files = sorted((file for file in found if file.suffix.lower() in _SUFFIXES), key=_natural_order)
    if not files:
        raise FileNotFoundError(f"{path}: there is no token store or token file here")
    if path.is_dir() and all(any(split in f.name for f in files) for split in ("train", "val")):
        raise ValueError(
            f"{path} holds both training and validation files; name one, or a glob such as "
            f"'{path / '*train*'}'"
        )
    return files


def _open_file(path: Path, dtype: DTypeLike | None) -> Layout:
    with path.open("rb") as file:
        head = file.read(1024)
    refuse_lfs_pointer(head, path)
    head = head[:8]
    with naming(path):
        if head.startswith(npy.MAGIC) or path.suffix.lower() == ".npy":
            return npy.read(path)
        if head == hdf5.MAGIC or path.suffix.lower() in (".h5", ".hdf5"):
            return hdf5.read(path)
        if llmc.is_header(head):
            return llmc.read(path)
        return megatron.read(path) if megatron.has_index(path) else bare.read(path, dtype)


def open_files(paths: list[Path], dtype: DTypeLike | None) -> Layout:
    files = [file for path in paths for file in _expand(path)]
    if not files:
        raise ValueError("no token files were given")
    layouts = [_open_file(file, dtype) for file in files]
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


def export(store: Exported, path: Path, format: str, overwrite: bool) -> None:
    one_of(tuple(WRITERS), "format", format)
    if store.has_loss_mask:
        warn(f"the {format} format has no loss mask, so that is left out")
    with Destination(store, path, format, overwrite) as destination:
        WRITERS[format](destination)
