"""Reads the members of tar and zip files, in their stored order."""

from __future__ import annotations

import io
import lzma
import os
import posixpath
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import IO, Any, NamedTuple

from tokmill._corpus.blocks import BlockFile, blocks_of, error_of
from tokmill._corpus.sources import Input
from tokmill._corpus.stats import ReadStats

_PREVIEW_BYTES, _PREVIEW_NAMES = 8 << 20, 2000
_DAMAGE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
# These hold the next member's name and attributes, and tarfile reads them whole.
_EXTENDED_HEADERS = (
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
)
_MAX_HEADER_SIZE, _MAX_HEADERS_IN_A_ROW = 1 << 20, 16
_RARE_ZIP_METHODS = {12: "bzip2", 93: "zstd"}
_ZIP_ENTRY_SIGNATURE = b"PK\1\2"


class Member(NamedTuple):
    """A file in an archive."""

    name: str
    size: int
    read: Callable[[], Iterator[bytes]] | None  # None for a link or a device


@contextmanager
def opened(archive: Input, stats: ReadStats) -> Iterator[tuple[Iterator[Member], Iterator[Member]]]:
    """Opens an archive, and yields two iterators: a preview, and the members.

    Each member must be read before the next is taken. The preview has all the members or only the
    first ones, and their bytes may end early.
    """
    with _reporting_damage(archive):
        if archive.format == "tar":
            start = _start_of(archive)
            whole = replace(archive, blocks=chain(iter(start), archive.blocks))
            yield _preview_of_tar(replace(archive, blocks=iter(start))), _tar_members(whole)
            return
        with archive.seekable() as file, _open_zip(file) as packed:
            members = [member for member in packed.infolist() if not member.is_dir()]
            preview = _zip_members(archive, packed, members, ReadStats())
            yield preview, _zip_members(archive, packed, members, stats)


@contextmanager
def _reporting_damage(archive: Input, *other_errors: type[Exception]) -> Iterator[None]:
    """Turns the libraries' errors for damaged data into a ValueError that names the archive."""
    try:
        yield
    except _DAMAGE_ERRORS + other_errors as error:
        raise ValueError(
            f"{archive.name} is truncated, damaged or not {archive.format} ({error}); "
            "fetch or make the file again, or leave it out with `exclude=`"
        ) from error


def _normalized(name: str) -> str:
    return posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")


def _without_archives_ending(name: str, archive: Input) -> str:
    """pandas names the one member of a.csv.tar.gz after the archive, though it is a plain CSV."""
    is_named_alike = name == os.path.basename(archive.name)
    return re.sub(r"\.tar\.\w+$", "", name) if is_named_alike else name


def _open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    try:
        packed = zipfile.ZipFile(file)
    except (NotImplementedError, UnicodeDecodeError) as error:
        raise zipfile.BadZipFile(error) from None
    for member in packed.infolist():
        # With a wrong length, a comment swallows the entries after it, and zipfile says nothing.
        if (
            _ZIP_ENTRY_SIGNATURE in member.comment
            or not 0 <= member.header_offset < packed.start_dir
        ):
            raise zipfile.BadZipFile("its list of members does not fit it")
    return packed


def _read_from_zip(
    archive: Input, packed: zipfile.ZipFile, member: zipfile.ZipInfo
) -> Iterator[bytes]:
    method = _RARE_ZIP_METHODS.get(member.compress_type)
    own_errors = [error_of(method)] if method else []
    try:
        with (
            _reporting_damage(archive, UnicodeDecodeError, *own_errors),
            packed.open(member) as file,
        ):
            yield from blocks_of(file)
    except RuntimeError as error:  # a password, or a method that Python lacks
        cause = "it has a password" if member.flag_bits & 1 else error
        raise ValueError(
            f"{archive.name}: cannot read {member.filename} ({cause}); unpack the archive first"
        ) from None


def _zip_members(
    archive: Input, packed: zipfile.ZipFile, members: list[zipfile.ZipInfo], stats: ReadStats
) -> Iterator[Member]:
    for member in members:
        read = partial(_read_from_zip, archive, packed, member)
        is_link = stat.S_ISLNK(member.external_attr >> 16)
        yield Member(_normalized(member.filename), member.file_size, None if is_link else read)
        stats.bytes_read += member.compress_size if archive.in_place else 0


class _StrictHeader(tarfile.TarInfo):
    """A tar header that raises if it is damaged or missing, where tarfile would silently stop."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Any:
        follows_eof_block = getattr(archive, "is_at_eof_block", False)
        archive.is_at_eof_block = False
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            archive.is_at_eof_block = type(error).__name__ == "EOFHeaderError"
            if archive.is_at_eof_block or (follows_eof_block and str(error) == "empty header"):
                raise
            raise tarfile.ReadError(f"{error} at byte {archive.offset:,}") from None

    def _proc_member(self, archive: Any) -> Any:
        """Limits extended headers. tarfile calls this hook before it reads past a header."""
        is_extended = self.type in _EXTENDED_HEADERS
        archive.headers_in_a_row = getattr(archive, "headers_in_a_row", 0) + 1 if is_extended else 0
        if is_extended and not 0 <= self.size <= _MAX_HEADER_SIZE:
            raise tarfile.ReadError(f"a member's name or attributes claim {self.size:,} bytes")
        if archive.headers_in_a_row > _MAX_HEADERS_IN_A_ROW:
            raise tarfile.ReadError("a member has too many headers")
        return super()._proc_member(archive)  # type: ignore[misc]


def _read_from_tar(archive: Input, packed: Any, member: tarfile.TarInfo) -> Iterator[bytes]:
    with _reporting_damage(archive), packed.extractfile(member) as file:
        yield from blocks_of(file)


def _tar_members(archive: Input) -> Iterator[Member]:
    stream = io.BufferedReader(BlockFile(archive.blocks))
    # Reading goes on past an end-of-archive block, for concatenated archives and gzip's checksum.
    with tarfile.open(
        fileobj=stream, mode="r|", tarinfo=_StrictHeader, ignore_zeros=True
    ) as packed:
        while member := packed.next():
            packed.members.clear()  # type: ignore[attr-defined]  # tarfile keeps every header
            read = partial(_read_from_tar, archive, packed, member)
            if not member.isdir():
                name = _without_archives_ending(_normalized(member.name), archive)
                yield Member(name, member.size, read if member.isfile() else None)


def _start_of(archive: Input) -> list[bytes]:
    start: list[bytes] = []
    size = 0
    while size < _PREVIEW_BYTES and (block := next(archive.blocks, None)) is not None:
        start.append(block)
        size += len(block)
    return start


def _preview_of_tar(start: Input) -> Iterator[Member]:
    """Yields the members near the start. A tar has no index, so the rest cannot be previewed."""
    with suppress(tarfile.TarError):
        yield from islice(_tar_members(start), _PREVIEW_NAMES)
