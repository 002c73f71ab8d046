"""Finds the token files that a name stands for: a file, a Megatron prefix, a folder or a glob."""

from __future__ import annotations

import glob
import re
from pathlib import Path

from tokmill._corpus.listing import Listing
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.selection import split_named_in
from tokmill._store import export_commit
from tokmill._store.manifest import MANIFEST, UNFINISHED, VALIDATION, is_manifest, unfinished_error
from tokmill._store.other_tools import names

_SUFFIXES = (".bin", ".npy", ".h5", ".hdf5", ".ds")
_TOKMILL_SHARD = re.compile(r"shard-\d{5,}(-g\d+-\w+)?\.(bin|idx|mask)")


def absolute(name: str) -> Path:
    """Returns a path or a pattern that means the same from any folder.

    The current folder needs no escaping, because a folder that exists is never read as a pattern.
    """
    return Path(name).absolute()


def token_files(paths: list[Path]) -> list[Path]:
    """Returns the files of ids, in order, without the masks and indexes that lie beside them."""
    found = [file for path in paths for file in _expand(path)]
    sidecars = {file.with_name(name) for file in found for name in names.sidecar_names(file.name)}
    files = [file for file in found if file not in sidecars]
    for file in files:
        if names.is_sidecar(file.name):
            raise ValueError(
                f"{file} is a loss mask or an index, and holds no ids; open the token file "
                "that it belongs to, which must lie beside it"
            )
    return [file.with_suffix(".bin") if file.suffix.lower() == ".idx" else file for file in files]


def _expand(path: Path) -> list[Path]:
    if is_manifest(path / MANIFEST):
        raise _tokmill_store_error(path)
    # A killed export may have left its files on the way in.
    export_commit.finish(path.parent)
    if path.is_file():
        _check_not_tokmill_shards([path])
        return [path]
    if Path(f"{path}.idx").is_file():  # Megatron keeps its cache in a folder of the prefix's name
        _check_not_tokmill_shards([Path(f"{path}.bin")])
        return [Path(f"{path}.bin")]
    files = _token_files_in(path)
    _check_not_tokmill_shards(files)
    if interrupted := _folders_with_interrupted_commits(path, files):
        for folder in interrupted:
            export_commit.finish(folder)
        files = _token_files_in(path)
    if not files:
        raise FileNotFoundError(f"{path}: there is no token store or token file here")
    if path.is_dir():
        _check_one_split(path, files)
    _check_no_held_out_files(path, files)
    return files


def _token_files_in(path: Path) -> list[Path]:
    files: set[Path] = set()  # a ** pattern matches both a folder and what is in it
    for match in [path] if path.is_dir() else _matches(path):
        if match.is_dir():
            listing = Listing(ReadOptions())
            listing.add_folder(str(match))
            files.update(Path(entry.path) for entry in listing.files)
        elif match.is_file():
            files.add(match)
    wanted = (file for file in files if file.suffix.lower() in _SUFFIXES)
    return sorted((f for f in wanted if not names.is_megatron_cache(f.name)), key=_natural_order)


def _matches(pattern: Path) -> list[Path]:
    """Expands a glob. Leading folders that exist are taken literally, whatever their names."""
    root = next((folder for folder in pattern.parents if folder.is_dir()), None)
    if root is None:
        return []
    rest = str(pattern.relative_to(root))
    return [root / name for name in glob.glob(rest, root_dir=root, recursive=True)]


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    runs = re.split("([0-9]+)", str(path))
    return [int(run) if index % 2 else run for index, run in enumerate(runs)], str(path)


def _folders_with_interrupted_commits(path: Path, files: list[Path]) -> set[Path]:
    folders = {path} if path.is_dir() else set()
    for folder in {file.parent for file in files}:
        folders.add(folder.parent if folder.name == export_commit.INCOMING else folder)
    return {folder for folder in folders if (folder / export_commit.INCOMING).exists()}


def _check_not_tokmill_shards(files: list[Path]) -> None:
    """Raises if any file is a shard of a tokmill store.

    Read as bare files, shards would lose their documents and masks, and include the validation
    split.
    """
    for folder in sorted({file.parent for file in files if _TOKMILL_SHARD.fullmatch(file.name)}):
        store = folder
        subfolders = (VALIDATION, export_commit.INCOMING)
        while store.name in subfolders and not is_manifest(store / MANIFEST):
            store = store.parent
        if is_manifest(store / MANIFEST) or is_manifest(store / export_commit.INCOMING / MANIFEST):
            raise _tokmill_store_error(store)
        if (store / UNFINISHED).is_dir():
            raise unfinished_error(store)
        for above in [store, *store.parents][:3]:  # a run's own folders lie within `unfinished`
            if above.name == UNFINISHED:
                raise unfinished_error(above.parent)


def _tokmill_store_error(store: Path) -> ValueError:
    return ValueError(
        f"{store} is a tokmill store, and cannot be opened as part of a list, a glob or another "
        "folder; open it by its own name, and combine several stores with `tokmill.Mixture`"
    )


def _check_one_split(folder: Path, files: list[Path]) -> None:
    splits = {split_named_in(file.relative_to(folder).as_posix()) for file in files}
    named = sorted("training" if split == "train" else split for split in splits if split)
    if len(named) > 1:
        both = "both " if len(named) == 2 else ""
        raise ValueError(
            f"{folder} holds {both}{' and '.join(named)} files; name one, "
            f"or a glob such as '{folder / '*train*'}'"
        )


def _check_no_held_out_files(path: Path, files: list[Path]) -> None:
    """Raises if a training file and the validation file that an export puts beside it are here."""
    present = set(files)
    for file in files:
        held_out = file.with_name(names.held_out_name(file.name))
        if held_out in present and not names.is_sidecar(file.name):
            training = file.with_name(re.sub(r"\d{4,}(?=\.\w+$)", "*", file.name))
            raise ValueError(
                f"{path} has both training and validation files, such as {file.name} and "
                f"{held_out.name}; name one kind, as in '{training}', or give a list to join them"
            )
