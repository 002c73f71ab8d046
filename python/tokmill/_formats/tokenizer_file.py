"""A file that may hold a tokenizer, as each format is shown it."""

from __future__ import annotations

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._base.checked_json import Json, parse_json_object, read_bounded

if TYPE_CHECKING:
    from tokmill._formats.gguf.header import Header


# Returns what has that name in a model's folder or on the hub, or None if it has none.
FindFile = Callable[[str], Path | None]


class Vocabulary(NamedTuple):
    """The bulk of a tokenizer.json."""

    names: _native.NamedTokens
    scores: bytes = b""  # a Unigram model's: a float64 for each id


def parse_tokenizer_json(
    data: bytes, path: object, rounds_correctly: bool = False
) -> tuple[Vocabulary | None, Json]:
    """With a vocabulary, the JSON has null for that and for the merges.

    tokenizers misreads some scores in a file, but a live tokenizer's own text has them exactly.
    """
    found = _native.read_tokenizer_json(data.removeprefix(BOM_UTF8), rounds_correctly)
    if found is None:
        return None, parse_json_object(data, path)
    names, scores, rest = found
    return Vocabulary(names, scores), parse_json_object(rest, path)


def files_in(folder: Path) -> FindFile:
    return lambda name: folder / name if (folder / name).exists() else None


def no_files(name: str) -> None:
    return None


def _is_gguf(head: bytes) -> bool:
    """A line of a rank file could start with the magic too, but has no NUL."""
    return head.startswith(b"GGUF") and (b"\0" in head[4:8] or len(head) < 8)


def _read(path: Path) -> bytes:
    """Of a GGUF file, which can be huge, this returns only the start."""
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(4096)
        if _is_gguf(head):
            return head
    return read_bounded(path)


class TokenizerFile:
    def __init__(
        self, path: Path, name: str, find: FindFile = no_files, data: bytes | None = None
    ) -> None:
        """`name` is for the tokenizer, and `find` finds the files that belong with this one.

        With `data`, the path is only for messages.
        """
        self.path, self.name, self.find = path, name, find
        self.data = _read(path) if data is None else data
        if not self.data:
            raise ValueError(f"{path} is empty; fetch or make it again")
        if self.data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            self.data = self.data.decode("utf-16").encode()

    @property
    def is_json(self) -> bool:
        return self.data[:4096].removeprefix(BOM_UTF8).lstrip().startswith(b"{")

    @property
    def is_gguf(self) -> bool:
        return _is_gguf(self.data)

    @cached_property
    def gguf_header(self) -> Header:
        from tokmill._formats.gguf.header import read_header

        with self.path.open("rb") as file:
            return read_header(file, self.path.stat().st_size)

    @cached_property
    def _parsed(self) -> tuple[Vocabulary | None, Json]:
        return parse_tokenizer_json(self.data, self.path)

    @property
    def json(self) -> Json:
        """If there is a `vocabulary`, the model's own and its merges are null here."""
        return self._parsed[1]

    @property
    def vocabulary(self) -> Vocabulary | None:
        return self._parsed[0]
