"""From what the user names to a fixed list of sources."""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tokmill._base.files import Paths, names_in
from tokmill._corpus.options import ReadOptions

STDIN = "-"

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".xz": "xz", ".bz2": "bzip2"}
_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".parquet": "parquet"}
_FORMATS |= dict.fromkeys([".arrow", ".feather", ".ipc"], "arrow")


@dataclass(frozen=True)
class Source:
    """A file, or the records of one that start within a range of its bytes."""

    path: str  # absolute, so that a worker in another folder finds it
    format: str
    compression: str | None
    size: int | None  # None for a pipe, which can be read only once
    modified_ns: int = 0
    start: int = 0
    end: int | None = None

    @property
    def name(self) -> str:
        if self.path == STDIN:
            return "standard input"
        here = os.path.join(os.getcwd(), "")
        return self.path.removeprefix(here)

    @property
    def length(self) -> int:
        return (self.end or self.size or 0) - self.start

    def check_unchanged(self) -> None:
        if self.size is not None:
            status = os.stat(self.path)
            if (status.st_size, status.st_mtime_ns) != (self.size, self.modified_ns):
                raise ValueError(f"{self.name} changed while it was in use; run the command again")


def _walk(folder: Path, excluded: Path | None, ancestors: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real == excluded or real in ancestors:
        return
    for path in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if path.name.startswith("."):
            continue
        yield from _walk(path, excluded, ancestors | {real}) if path.is_dir() else [path]


def _expand(name: str, excluded: Path | None) -> list[Path]:
    if os.path.exists(name):
        matches = [name]
    elif len(name) < 4096 and "\n" not in name and glob.has_magic(name):
        matches = sorted(glob.glob(name, recursive=True))
    else:
        shown = name if len(name) < 200 and name.isprintable() else f"{name[:40]!r}..."
        raise FileNotFoundError(
            f"{shown}: no such file or folder. Give paths here; texts go to the _from_iterator "
            "functions"
        )
    found: dict[Path, None] = {}  # a ** pattern matches both a folder and what is in it
    for path in map(Path, matches):
        if path.is_dir():
            found |= dict.fromkeys(_walk(path, excluded, frozenset()))
        elif excluded not in path.resolve().parents:
            found[path] = None
    if not found:
        raise FileNotFoundError(f"{name}: there are no files to read here")
    return list(found)


def _describe(path: Path, options: ReadOptions) -> Source:
    name = path.name.lower()
    compression = _COMPRESSIONS.get(os.path.splitext(name)[1])
    stem = os.path.splitext(name)[0] if compression else name
    format = options.format or _FORMATS.get(os.path.splitext(stem)[1], "text")
    status = path.stat()
    size = status.st_size if stat.S_ISREG(status.st_mode) else None
    return Source(os.path.abspath(path), format, compression, size, status.st_mtime_ns)


def find_sources(files: Paths, options: ReadOptions, excluded: Path | None = None) -> list[Source]:
    """Expands folders and globs, in name order. Hidden files and `excluded` are passed over."""
    sources = []
    for name in names_in(files):
        if name == STDIN:
            sources.append(Source(STDIN, options.format or "text", None, None))
        else:
            sources += [_describe(path, options) for path in _expand(name, excluded)]
    if not sources:
        raise ValueError("no input files were given")
    return sources


def total_size(sources: Iterable[Source]) -> int | None:
    sizes = [None if source.size is None else source.length for source in sources]
    return None if None in sizes else sum(filter(None, sizes))
