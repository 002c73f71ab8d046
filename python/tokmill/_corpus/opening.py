"""From a source to the files in it: decompressed, unpacked, and each told for what it is."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from tokmill._base.errors import warn
from tokmill._base.stored import refuse_lfs_pointer
from tokmill._corpus import delimited, json_files, kinds
from tokmill._corpus.blocks import peek
from tokmill._corpus.compression import decompressed
from tokmill._corpus.inputs import Input
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.selection import Selection, reason_to_pass_over
from tokmill._corpus.sources import Source, format_of, is_binary
from tokmill._corpus.stats import ABOUT_THE_DATA, BINARY, NO_FILE, ReadStats

MAX_ARCHIVE_DEPTH = 3


def inputs_of(source: Source, options: ReadOptions, stats: ReadStats) -> Iterator[Input]:
    """Each is to be read before the next is taken."""
    if source.start:  # the plan has seen what it is
        return iter([Input(source.name, source.format, *peek(source.read(stats)), source)])
    if source.is_read_in_place and source.format in (*kinds.TABLES, "zip"):
        with source.location.open(sparsely=True) as file:
            found = Input(source.name, source.format, file.read(kinds.HEAD_SIZE), iter(()), source)
    else:
        found = Input(source.name, source.format, *peek(source.read(stats)), source)
    return _Opener(options, stats).open(found, source.is_named, source.is_among_texts, depth=0)


class _Opener:
    def __init__(self, options: ReadOptions, stats: ReadStats) -> None:
        self._options, self._stats = options, stats

    def open(
        self, found: Input, is_named: bool, is_among_texts: bool, depth: int
    ) -> Iterator[Input]:
        refuse_lfs_pointer(found.head, found.name)
        name = found.name
        if compression := kinds.compression_of(found.head) or kinds.compression_by_name(name):
            found = Input(name, found.format, *peek(decompressed(found.blocks, compression, name)))
            name = os.path.splitext(name)[0] if kinds.compression_by_name(name) else name
        found.format = format_of(name, found.head, self._options, may_be_archive=depth == 0)
        if found.format in kinds.ARCHIVES:
            yield from self._open_members(found, depth + 1)
        elif not is_named and is_binary(name, found.head, self._options):
            self._stats.leave_out(found.name, BINARY)
        else:
            yield self._as_text_if_no_records(found, is_among_texts)

    def _open_members(self, archive: Input, depth: int) -> Iterator[Input]:
        from tokmill._corpus import archives

        if depth > MAX_ARCHIVE_DEPTH:
            raise ValueError(f"{archive.name} is an archive within {depth - 1} others; unpack them")
        with archives.opened(archive, self._stats) as (names, members):
            visible = [name for name in names if not reason_to_pass_over(name, self._options)]
            selection = Selection(archive.name, visible, self._options)
            selection.refuse_several_splits(
                n for n in visible if not selection.is_beside_the_data(n)
            )
            for name, read in members:
                whole_name = f"{archive.name}/{name}"
                reason = reason_to_pass_over(name, self._options)
                reason = reason or (ABOUT_THE_DATA if selection.is_beside_the_data(name) else None)
                if reason or read is None:
                    self._stats.leave_out(whole_name, reason or NO_FILE)
                    continue
                selection.refuse_several_splits([name])
                member = Input(whole_name, "text", *peek(read()))
                yield from self.open(member, False, not selection.is_data_set, depth)

    def _as_text_if_no_records(self, found: Input, is_among_texts: bool) -> Input:
        """JSON in a source tree is mostly settings, and a table may have no column of text."""
        options = self._options
        if options.format not in (None, *kinds.ARCHIVES) or options.is_chat:
            return found
        if found.format == "json" and is_among_texts:
            has_documents, found = json_files.holds_documents(found, options)
            return found if has_documents else replace(found, format="text")
        if found.format not in kinds.DELIMITED or options.field is not None:
            return found
        if options.per_line or options.separator:
            return replace(found, format="text")
        if delimited.holds_documents(found, options):
            return found
        if not is_among_texts:
            warn(
                f"{found.name} has no column 'text', so all of it is one text; "
                'choose a column with `field=`, or give `format="text"`'
            )
        return replace(found, format="text")
