"""What a file is, by its name and by its first bytes."""

from __future__ import annotations

import codecs
import re

HEAD_SIZE = 8192  # enough of a file to tell

ARCHIVES = ("tar", "zip")
TABLES = ("parquet", "arrow")
DELIMITED = ("csv", "tsv", "tsv-unquoted")

_COMPRESSED_NAMES = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".xz": "xz", ".bz2": "bzip2"}
_OTHER_COMPRESSED_NAMES = (".gzip", ".bzip2", ".bgz")  # pandas calls plain Parquet .parquet.gzip
_FORMATS = {f".{name}": name for name in ("jsonl", "json", "parquet", "csv", "tsv", "tar", "zip")}
_FORMATS |= {".ndjson": "jsonl", ".tab": "tsv"}
_FORMATS |= dict.fromkeys([".arrow", ".feather", ".ipc"], "arrow")
_FORMATS |= dict.fromkeys([".tgz", ".tbz", ".tbz2", ".txz", ".tzst"], "tar")

_COMPRESSION = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"  # pzstd starts with a skippable frame
    rb"|(?P<xz>\xfd7zXZ\x00)"
    rb"|(?P<bzip2>BZh[1-9]1AY&SY)"
)
_CONTAINER = re.compile(
    rb"(?P<zip>PK\x03\x04|PK\x05\x06)|(?P<parquet>PAR1\x15)|(?P<arrow>ARROW1\0\0)"
    rb"|(?P<tar>.{257}ustar(?:\x0000|  \0))",
    re.DOTALL,
)
# These are zip files, whose members are not a corpus.
_ZIP_OF_A_PROGRAM = re.compile(
    r"(?i).*\.(doc[xm]|xls[xmb]|pptx|od[tspg]|epub|pages|numbers|[jwa]ar|apk|whl|egg|npz|pth?|keras)"
)
_WIDE_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def _last_suffix(name: str) -> tuple[str, str]:
    stem, dot, suffix = name.rpartition(".")
    return stem, dot + suffix.lower()


def compression_by_name(name: str) -> str | None:
    return _COMPRESSED_NAMES.get(_last_suffix(name)[1])


def format_by_name(name: str) -> str:
    stem, suffix = _last_suffix(name)
    if suffix in _COMPRESSED_NAMES or suffix in _OTHER_COMPRESSED_NAMES:
        _, suffix = _last_suffix(stem)
    return _FORMATS.get(suffix, "text")


def compression_of(head: bytes) -> str | None:
    found = _COMPRESSION.match(head)
    return found.lastgroup if found else None


def container_of(head: bytes, name: str) -> str | None:
    found = _CONTAINER.match(head)
    if found is None or (found.lastgroup == "zip" and _ZIP_OF_A_PROGRAM.fullmatch(name)):
        return None
    return found.lastgroup


def charset_by_bom(head: bytes) -> str | None:
    return next((name for bom, name in _WIDE_BOMS.items() if head.startswith(bom)), None)


def is_utf16_without_bom(head: bytes) -> bool:
    """Binary formats start with small numbers too, so only the characters of ASCII count."""
    return bool(re.match(rb"(?:[\t-~]\0){4}|(?:\0[\t-~]){4}", head))


def is_binary(head: bytes) -> bool:
    """As git judges it: by a NUL near the start. A PDF may have none."""
    if b"\0" not in head:
        return head.startswith(b"%PDF-")
    return not charset_by_bom(head) and not is_utf16_without_bom(head)


def is_plain(head: bytes) -> bool:
    """Whether it starts as UTF-8 that needs no changing, and is no Git LFS pointer."""
    is_marked = head.startswith((codecs.BOM_UTF8, *_WIDE_BOMS, b"version http"))
    return not is_marked and b"\0" not in head and b"\r" not in head
