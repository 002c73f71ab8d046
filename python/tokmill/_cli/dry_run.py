"""prepare --dry-run: what would be read, and as what."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tokmill._cli.terminal import inert
from tokmill._corpus.finding import find_sources
from tokmill._corpus.opening import inputs_of
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.reading import as_chat, detect_chat
from tokmill._corpus.sources import Source
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.appending import Base
from tokmill._store.own import open_store


class _Shown(ReadStats):
    def leave_out(self, name: str, reason: str, count: int = 1) -> None:
        print(f"leave out  {inert(name)}: {reason}")


def show_inputs(files: tuple[str, ...], read: dict[str, Any], settings: dict[str, Any]) -> None:
    """An archive is read through for its members, and of any other file only the start."""
    options, shown = ReadOptions(**read), _Shown()
    out = None if settings["out"] is None else Path(settings["out"]).resolve()
    sources = find_sources(files, options, shown, out)
    options = as_chat(options) if settings["chat_template"] else detect_chat(sources, options)
    if settings["append"] and out is not None and (store := open_store(out)):
        sources = Base(store).lacking(sources, shown, settings["assume_new"])
    for source in sources:
        for name, format in _contents_of(source, options, shown):
            print(f"read       {inert(name)}: {format}, {_documents_of(format, options)}")
    size = sum(source.length for source in sources)
    print(f"{len(sources):,} file(s) of {size:,} bytes would be read. Nothing was written.")


def _contents_of(source: Source, options: ReadOptions, shown: ReadStats) -> list[tuple[str, str]]:
    if source.location.size is None:  # a pipe can be read only once
        return [(source.name, source.format)]
    return [(file.name, file.format) for file in inputs_of(source, options, shown)]


def _documents_of(format: str, options: ReadOptions) -> str:
    if format != "text":
        return "conversations" if options.is_chat else f"the field {options.field or 'text'!r}"
    if options.per_line:
        return "a document for each line"
    return f"documents between {options.separator!r}" if options.separator else "one document"
