"""Finds inputs that would be read twice: under two names, as a copy, or in another format.

Files are compared in full only if they start alike, and then each is hashed once.
"""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from tokmill._corpus import file_formats
from tokmill._corpus.blocks import blocks_of
from tokmill._corpus.content_hash import ContentHash, short_hash, start_alike
from tokmill._corpus.opening import content_of, inputs_of
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.reading import detect_kind, first_documents_of
from tokmill._corpus.selection import File
from tokmill._corpus.sources import Input, Source
from tokmill._corpus.stats import ReadStats
from tokmill._corpus.steps import RecordSteps

_COMPARED_MEMBERS = 4


class Found(NamedTuple):
    """A source, and what its first bytes show about it."""

    source: Source
    file: File
    start: str  # a hash of the decompressed start; "" if that is empty or was not seen


def duplicates_in(found: Sequence[Found], options: ReadOptions) -> set[int]:
    """Returns the indexes of the inputs to leave out. Raises if two inputs overlap in part."""
    left_out: set[int] = set()

    def groups(key: Callable[[Found], Hashable], among: Iterable[int]) -> list[list[int]]:
        by_key = defaultdict(list)
        for index in among:
            if index not in left_out and (value := key(found[index])) is not None:
                by_key[value].append(index)
        return [group for group in by_key.values() if len(group) > 1]

    def keep_one(group: list[int]) -> None:
        original = min(group, key=lambda index: _is_reached_by_link(found[index].source))
        left_out.update(set(group) - {original})

    everything = range(len(found))
    for alike in groups(_size_and_version, everything):
        for same in groups(_identity, alike):
            keep_one(same)
    # Whole texts may be equal by chance, so only `a.txt` and `a.txt.gz` are compared.
    compressed = {_path_of(each) for each in found if each.source.is_compressed}
    comparable = [
        index
        for index, each in enumerate(found)
        if each.start
        and (not _is_whole_text(each, options) or (compressed and _path_of(each) in compressed))
    ]
    for alike in groups(partial(_start_key, options), comparable):
        is_size_known = all(found[index].source.is_read_in_place for index in alike)
        for of_one_size in groups(attrgetter("file.size"), alike) if is_size_known else [alike]:
            for same in groups(_content_hash, of_one_size):
                if _are_copies([found[index] for index in same], options):
                    keep_one(same)
    for same_stem in groups(_stem, comparable):
        _check_same_stem([found[index] for index in same_stem], options)
    _check_unpacked([each for index, each in enumerate(found) if index not in left_out], options)
    return left_out


def _size_and_version(found: Found) -> Hashable:
    location = found.source.location
    return (
        location.path if location.size is None else (location.size, location.version, found.start)
    )


def _identity(found: Found) -> Hashable:
    location = found.source.location
    if location.storage_options is not None or location.size is None:
        return location.path
    status = os.stat(location.path)
    # Some network file systems number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(location.path)


def _is_reached_by_link(source: Source) -> bool:
    path = source.location.path
    return source.location.storage_options is None and os.path.realpath(path) != path


def _is_whole_text(found: Found, options: ReadOptions) -> bool:
    is_text = (options.format or found.file.format) == "text" and not options.divides_text
    return is_text and found.file.format not in file_formats.ARCHIVES


def _start_key(options: ReadOptions, found: Found) -> Hashable:
    return (found.start, _path_of(found)) if _is_whole_text(found, options) else found.start


def _path_of(found: Found) -> str:
    """Returns a file's path without any compression suffix."""
    location = found.source.location
    path = location.path if location.storage_options is None else location.name
    return file_formats.without_compression(path)


def _content_hash(found: Found) -> Hashable:
    content = ContentHash()
    try:
        with found.source.location.open() as file:
            for block in content_of(found.source.name, blocks_of(file)).blocks:
                content.update(block)
    except ValueError:  # damage is reported when the file is read
        return None
    return content.position, content.value


def _are_copies(equal: list[Found], options: ReadOptions) -> bool:
    """Whether files of equal content are duplicates.

    Equal settings files in a source tree are not: they are read as texts, although they are JSON.
    """
    names = {_path_of(each) for each in equal}
    if len(names) == 1 or options.divides_text or equal[0].file.format in file_formats.ARCHIVES:
        return True
    return any(file.format != "text" for file in _inspected_inputs(equal[0].source, options))


def _stem(found: Found) -> str:
    """Returns a file's base name without its format's suffix.

    A name like a.jsonl.00 is kept whole.
    """
    name = re.split(r"[/\\]", _path_of(found))[-1]
    stem, _, suffix = name.rpartition(".")
    return stem if found.file.format != "text" and file_formats.is_format_suffix(suffix) else name


def _check_same_stem(same_stem: list[Found], options: ReadOptions) -> None:
    """Refuses `a.jsonl` with `a.parquet` or beside an older `a.jsonl.gz`, if they start alike."""
    by_name = {each.source.name: each for each in same_stem}  # ?page=1 and ?page=2 share a name
    paths = Counter(map(_path_of, by_name.values()))
    has_several_formats = len({each.file.format for each in same_stem}) > 1
    earlier: dict[str, tuple[Found, list[str]]] = {}  # by the hash of any of its first documents
    for one in by_name.values():
        if not has_several_formats and paths[_path_of(one)] == 1:
            continue
        hashes = _first_documents(one.source, options)
        for other, other_hashes in filter(None, map(earlier.get, hashes)):
            may_be_copies = one.file.format != other.file.format or _path_of(one) == _path_of(other)
            if may_be_copies and start_alike(hashes, other_hashes):
                raise ValueError(
                    f"{other.source.name} and {one.source.name} seem to hold the same documents, "
                    "which would be read twice; leave one out with `exclude=`, or rename it if "
                    "they differ"
                )
        earlier.update(dict.fromkeys(hashes, (one, hashes)))


def _first_documents(source: Source, options: ReadOptions) -> list[str]:
    """Returns the hashes of a source's first documents, without calling the user's `transform`."""
    without_steps = replace(options, steps=RecordSteps())
    with suppress(ValueError):
        without_steps = detect_kind([source], without_steps)
    return first_documents_of(source, without_steps)


def _check_unpacked(found: list[Found], options: ReadOptions) -> None:
    """Refuses an archive whose first members lie among the other inputs."""
    archives = [
        each.source for each in found if each.file.format in file_formats.ARCHIVES and each.start
    ]
    if not 0 < len(archives) < len(found):
        return
    unpacked = {(each.file.base_name, each.start): each.source for each in found if each.start}
    for archive in archives:
        copies = []
        for member in islice(_member_starts(archive, options), _COMPARED_MEMBERS):
            if member not in unpacked:
                break
            copies.append(unpacked[member])
        else:
            if copies:
                raise ValueError(
                    f"{archive.name} is there unpacked too, as {copies[0].name}, and would be read "
                    "twice; leave the archive or its files out with `exclude=`"
                )


def _member_starts(archive: Source, options: ReadOptions) -> Iterator[tuple[str, str]]:
    for member in _inspected_inputs(archive, options):
        if member.head:
            yield (
                file_formats.without_compression(member.name.rpartition("/")[2]),
                short_hash(member.head),
            )


def _inspected_inputs(source: Source, options: ReadOptions) -> Iterator[Input]:
    """Returns the files in a source, for inspection.

    A URL of unknown length is fetched again, which leaves its replay buffer for the real read.
    """
    return inputs_of(replace(source, replay=None), options, ReadStats())
