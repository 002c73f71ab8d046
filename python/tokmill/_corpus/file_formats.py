"""Detects a file's format, compression and charset from its name and its first bytes."""

from __future__ import annotations

import codecs
import re

HEAD_SIZE = 8192  # how much of a file's start is inspected

ARCHIVES = ("tar", "zip")
TABLES = ("parquet", "arrow")
DELIMITED = ("csv", "tsv", "tsv-unquoted")

_COMPRESSED_NAMES = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".xz": "xz", ".bz2": "bzip2"}
# pandas calls plain Parquet .parquet.gzip, so these others do not say that it is compressed.
_ALL_COMPRESSED_NAMES = (*_COMPRESSED_NAMES, ".gzip", ".bzip2", ".bgz")
_FORMATS = {f".{name}": name for name in ("jsonl", "json", "parquet", "csv", "tsv", "tar", "zip")}
_FORMATS |= dict.fromkeys([".ndjson", ".jsonlines", ".ldjson"], "jsonl") | {".tab": "tsv"}
_FORMATS |= dict.fromkeys([".arrow", ".feather", ".ipc"], "arrow")
_FORMATS |= dict.fromkeys([".tgz", ".tbz", ".tbz2", ".txz", ".tzst"], "tar")
# As `split` and sharding tools number them: a.jsonl.00, a.jsonl.aa, a.csv-00000-of-00008.
_NUMBERED = re.compile(
    r"(\.(?:jsonl?|ndjson|[ct]sv))(?:[._-]?(?:part)?[\d_-]+(?:of-\d+)?|\.a[a-z])"
)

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
_WORKBOOK = re.compile(r"(?i).*\.(xls[xmb]?|ods|numbers)")
_DASK_PART = re.compile(r"(.*[/\\])?\d+\.part")
_JSON_START = re.compile(rb"[\xef\xbb\xbf\xfe\xff\0\s]*[\[{]")  # after any BOM
_OTHER_SUFFIX = re.compile(r"(?i)\.(?!jl$)[a-z]+$")
_FIRST_KEY = r'\{\s*"(?:[^"\\\n]|\\.)*"\s*:'
_JSON_OBJECT, _JSON_RECORDS = re.compile(_FIRST_KEY), re.compile(rf"(\[\s*)?{_FIRST_KEY}")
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


def without_compression(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(_ALL_COMPRESSED_NAMES) else name


def is_format_suffix(suffix: str) -> bool:
    return f".{suffix.lower()}" in _FORMATS


def format_by_name(name: str) -> str:
    stem, suffix = _last_suffix(without_compression(name))
    if format := _FORMATS.get(suffix):
        return format
    if suffix == ".txt":  # of which there may be very many
        return "text"
    numbered = _NUMBERED.fullmatch(suffix) or _NUMBERED.fullmatch(_last_suffix(stem)[1] + suffix)
    return _FORMATS[numbered[1]] if numbered else "text"


def decoded(head: bytes) -> str:
    """Decodes a file's start, well enough to find names and punctuation whatever the charset."""
    return head.decode(charset_by_bom(head) or "utf-8-sig", "replace")


def json_by_content(head: bytes, name: str) -> str | None:
    """Returns "jsonl" for a record on each line, "json" for other JSON, or None.

    A "json" file may still turn out to be a text. `.jl` files are detected this way too, since
    Julia programs have the same suffix.
    """
    starts_as_json = _JSON_START.match(head)
    if not starts_as_json and b'\n{"' not in head:
        return None
    text = decoded(head).strip()
    is_named_otherwise = _OTHER_SUFFIX.search(name)
    lines = [line for line in map(str.strip, re.split("[\r\n]", text)) if line]
    if len(head) == HEAD_SIZE and len(lines) > 1 and not _JSON_OBJECT.match(lines[-1]):
        lines.pop()  # it may be cut within its first key
    if _JSON_RECORDS.match(text) and not _JSON_OBJECT.match(lines[0]):
        return "json"  # an array, or an indented object
    objects = sum(bool(_JSON_OBJECT.match(line)) for line in lines)
    if not is_named_otherwise:  # some lines may be broken, even the first
        return "jsonl" if objects and 2 * objects >= len(lines) + (not starts_as_json) else None
    if not text.startswith("{") or 2 * objects <= len(lines):  # a text that quotes records
        return None
    return "json" if len(lines) == 1 and len(head) < HEAD_SIZE else "jsonl"


def is_part_of_a_csv(head: bytes, name: str) -> bool:
    """Whether a file is one of the CSV parts that Dask writes as 0.part, 1.part and so on."""
    return bool(_DASK_PART.fullmatch(name) and re.match(rb"[\w ]*(,[\w .]+)+\r?\n", head))


def is_workbook(head: bytes, name: str) -> bool:
    """Whether a file is a spreadsheet. Some programs give plain text such a suffix too."""
    return head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")) and bool(_WORKBOOK.fullmatch(name))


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
    """Whether a file starts with ASCII in UTF-16. Other characters could be a binary header."""
    return bool(re.match(rb"(?:[\t-~]\0){4}|(?:\0[\t-~]){4}", head))


def is_binary(head: bytes) -> bool:
    """Whether a file has a NUL near its start, which is git's test, or is a PDF."""
    if b"\0" not in head:
        return head.startswith(b"%PDF-")
    return not charset_by_bom(head) and not is_utf16_without_bom(head)


def is_plain(head: bytes) -> bool:
    """Whether a file starts as UTF-8 that needs no conversion, and is not a Git LFS pointer."""
    has_signature = head.startswith((codecs.BOM_UTF8, *_WIDE_BOMS, b"version http"))
    return not has_signature and b"\0" not in head and b"\r" not in head
