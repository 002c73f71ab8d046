"""Opens a source as the files in it: decompresses, unpacks archives, and detects formats."""

from __future__ import annotations

import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from tokmill._base.checked_json import check_not_lfs_pointer
from tokmill._corpus import csv_files, file_formats, json_files
from tokmill._corpus.blocks import BlockFile, blocks_of, decompressed, peek, spooled
from tokmill._corpus.content_hash import ContentHash, short_hash
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.selection import (
    MAX_CARD_SIZE,
    File,
    Selection,
    common_folder,
    file_of,
    reason_to_skip,
)
from tokmill._corpus.sources import Input, Source, format_of, is_binary
from tokmill._corpus.stats import BINARY, DUPLICATE, NO_FILE, ReadStats

if TYPE_CHECKING:
    from tokmill._corpus.archives import Member

_MAX_ARCHIVE_DEPTH = 3

_PREVIEW_MEMBERS, _PREVIEW_SIZE = 200, 64 << 20  # beyond these, only names are previewed
_OFFICE_MEMBERS = ({"[Content_Types].xml", "_rels/.rels"}, {"mimetype", "content.xml"})


Tap = Callable[[Iterator[bytes]], Iterator[bytes]]


def inputs_of(
    source: Source, options: ReadOptions, stats: ReadStats, tap: Tap = iter
) -> Iterator[Input]:
    """Returns the files in a source. Each must be read before the next is taken.

    The decompressed blocks pass through `tap`.
    """
    if source.start:  # A range's format was detected when the file was divided.
        return iter([Input(source.name, source.format, *peek(tap(source.read(stats))), source)])
    if source.is_opened_by_its_reader:
        with source.location.open(sparsely=True) as file:
            found = Input(
                source.name, source.format, file.read(file_formats.HEAD_SIZE), iter(()), source
            )
    else:
        found = Input(source.name, source.format, *peek(source.read(stats)), source)
    return _Opener(options, stats, tap).open(found, source.is_named, source.is_among_texts, depth=0)


def content_of(name: str, blocks: Iterable[bytes]) -> Input:
    """Returns a file with any compression removed."""
    return _decompressed(Input(name, "text", *peek(iter(blocks))))


def head_of(name: str, blocks: Iterable[bytes]) -> bytes | None:
    """Returns the decompressed start. Damage gives None, and is reported if the file is read."""
    try:
        return content_of(name, blocks).head
    except ValueError:
        return None


def _decompressed(file: Input) -> Input:
    check_not_lfs_pointer(file.head, file.name)
    by_content = file_formats.compression_of(file.head)
    compression = by_content or file_formats.compression_by_name(file.name)
    for _ in range(2):  # a web server may compress a .gz again
        if compression:
            content = decompressed(file.blocks, compression, file.name)
            file = Input(file.name, file.format, *peek(content))
            compression = file_formats.compression_of(file.head)
    return file


def _office_file_error(name: str, is_workbook: bool) -> ValueError:
    if is_workbook:
        return ValueError(f"{name} is a workbook, which cannot be read; save its sheet as CSV")
    return ValueError(f"{name} is an office document, which cannot be read; save it as text")


class _Opener:
    """Opens one source, and the archives within it."""

    def __init__(self, options: ReadOptions, stats: ReadStats, tap: Tap) -> None:
        self._options = options
        self._stats = stats
        self._tap = tap
        # The members so far, by their start and then by the hash of their content.
        self._members: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)

    def open(
        self, found: Input, is_named: bool, is_among_texts: bool, depth: int
    ) -> Iterator[Input]:
        if depth == 0:
            found = _decompressed(found)
            found.blocks = self._tap(found.blocks)
        name = file_formats.without_compression(found.name)
        if file_formats.is_workbook(found.head, name):
            raise _office_file_error(found.name, is_workbook=True)
        found.format = format_of(name, found.head, self._options, may_be_archive=depth == 0)
        if found.format in file_formats.ARCHIVES:
            yield from self._open_members(found, is_named, depth + 1)
        elif not is_named and is_binary(name, found.head, self._options):
            self._stats.leave_out(found.name, BINARY)
        else:
            yield self._checked_against_field(self._as_text_if_no_records(found, is_among_texts))

    def _open_members(self, archive: Input, is_named: bool, depth: int) -> Iterator[Input]:
        from tokmill._corpus import archives

        if depth > _MAX_ARCHIVE_DEPTH:
            raise ValueError(f"{archive.name} is an archive within {depth - 1} others; unpack them")
        with archives.opened(archive, self._stats) as (preview, members):
            names, files, readmes = self._scan_preview(preview)
            if any(names >= signs for signs in _OFFICE_MEMBERS) and self._options.format != "zip":
                if is_named:
                    raise _office_file_error(archive.name, any(n.startswith("xl/") for n in names))
                self._stats.leave_out(archive.name, BINARY)
                return
            root = common_folder(file.name for file in files)
            readme = readmes.get(f"{root}README.md", "")
            selection = Selection(archive.name, files, self._options, readme, root)
            selection.check_splits(f for f in files if not selection.reason_to_leave_out(f))
            for member in members:
                yield from self._open_member(
                    f"{archive.name}/{member.name}", member, selection, depth
                )

    def _scan_preview(
        self, preview: Iterator[Member]
    ) -> tuple[set[str], list[File], dict[str, str]]:
        """Returns all the names, the files that may be read, and the READMEs near the top."""
        names = set()
        readmes = {}
        size = 0
        files: list[File] = []
        by_pattern: dict[str, File] = {}
        for name, length, read in preview:
            names.add(name)
            if read is None or reason_to_skip(name, self._options):
                continue
            head = None
            if name.rpartition("/")[2] == "README.md" and name.count("/") < 3:
                readmes[name] = _readme_in(read())
            elif len(files) < _PREVIEW_MEMBERS and size < _PREVIEW_SIZE:
                head = head_of(name, read())
                size += min(length, _PREVIEW_SIZE // 8)
            file = file_of(name, length, head, self._options)
            pattern = re.sub(r"\d+", "0", name)
            if head is not None:
                by_pattern[pattern] = file
            elif pattern in by_pattern:  # part-00900 is assumed to have the format of part-00000
                file = by_pattern[pattern]._replace(name=name, size=length)
            files.append(file)
        return names, files, readmes

    def _open_member(
        self, name: str, member: Member, selection: Selection, depth: int
    ) -> Iterator[Input]:
        reason = reason_to_skip(member.name, self._options)
        if reason or member.read is None:
            self._stats.leave_out(name, reason or NO_FILE)
            return
        try:
            found = content_of(name, member.read())
        except ValueError:
            # An unfinished download may well be damaged.
            unseen = file_of(member.name, member.size, None, self._options)
            if (reason := selection.reason_to_leave_out(unseen)) is None:
                raise
            self._stats.leave_out(name, reason)
            return
        file = file_of(member.name, member.size, found.head, self._options)
        if reason := selection.reason_to_leave_out(file):
            self._stats.leave_out(name, reason)
            return
        selection.check([file])
        for each in self.open(found, False, not selection.is_data_set, depth):
            yield from self._unless_duplicate(each) if each.name == name else [each]

    def _unless_duplicate(self, member: Input) -> Iterator[Input]:
        """Yields a member unless it is a copy of an earlier one.

        Only a member that starts like an earlier one is read ahead to compare.
        """
        is_whole_text = member.format == "text" and not self._options.divides_text
        scope = file_formats.without_compression(member.name) if is_whole_text else ""
        earlier = self._members[scope, short_hash(member.head)]
        content = ContentHash()
        with ExitStack() as stack:
            blocks = content.hashing(member.blocks)
            if earlier and member.head:
                blocks = blocks_of(stack.enter_context(spooled(blocks)))
                # Whole texts with the same name come from concatenated archives, and are kept.
                first = earlier.get(content.value)
                if first is not None and not (is_whole_text and first == member.name):
                    self._stats.leave_out(member.name, DUPLICATE)
                    return
            yield replace(member, blocks=blocks)
        earlier.setdefault(content.value, member.name)

    def _as_text_if_no_records(self, found: Input, is_among_texts: bool) -> Input:
        """Returns JSON or CSV as a text where it holds no documents and may be one.

        JSON in a source tree is mostly settings, and a table there may have no text column.
        """
        options = self._options
        if options.format not in (None, *file_formats.ARCHIVES) or options.field is not None:
            return found
        if found.format in file_formats.DELIMITED:
            may_be_text = options.divides_text or is_among_texts
            if may_be_text and not csv_files.holds_documents(found, options):
                return replace(found, format="text")
        elif _may_be_text(found, is_among_texts or options.divides_text, is_among_texts):
            has_documents, found = json_files.holds_documents(found, options)
            return found if has_documents else replace(found, format="text")
        return found

    def _checked_against_field(self, found: Input) -> Input:
        """Raises if `field=` was given for a text file. A blank file counts as empty JSON Lines."""
        field = self._options.field
        if found.format != "text" or field is None:
            return found
        if not found.head.strip():  # an empty shard
            return replace(found, format="jsonl")
        if not self._options.is_text:  # The reader raises a better error for this case.
            return found
        raise ValueError(
            f"{found.name} is read as text, which has no field {field!r}; say what it is with "
            "`format=`, leave it out with `exclude=`, or do not give `field=`"
        )


def _may_be_text(file: Input, expects_text: bool, is_among_texts: bool) -> bool:
    """Whether JSON that holds no documents is a text, and not an error."""
    if file_formats.format_by_name(file.name) != "text":
        return file.format == "json" and is_among_texts
    if file.format == "jsonl":
        return is_among_texts
    is_one_object = file_formats.decoded(file.head[:64]).lstrip().startswith("{")
    return file.format == "json" and (expects_text or is_one_object)


def _readme_in(blocks: Iterator[bytes]) -> str:
    try:
        return file_formats.decoded(io.BufferedReader(BlockFile(blocks)).read(MAX_CARD_SIZE))
    except ValueError:  # The README is damaged, or goes on past the preview.
        return ""
