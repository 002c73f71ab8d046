"""TokenizerFile, the input of every format's reader, and the parsing of a tokenizer.json."""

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
    """The bulk of a tokenizer.json: its token names, merges and scores."""

    names: _native.NamedTokens
    scores: bytes = b""  # a Unigram model's: a float64 for each id


def parse_tokenizer_json(
    data: bytes, path: object, rounds_correctly: bool = False
) -> tuple[Vocabulary | None, Json]:
    """Returns the vocabulary, if the native parser could read it, and the rest of the JSON.

    With a vocabulary, the JSON has null for "vocab" and "merges". tokenizers misreads some scores
    in a file, but a live tokenizer's own text has them exactly: pass `rounds_correctly` for that.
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
    """Returns whether a file is GGUF. A rank file may have the magic too, but has no NUL."""
    return head.startswith(b"GGUF") and (b"\0" in head[4:8] or len(head) < 8)


def _read(path: Path) -> bytes:
    """Returns a file's bytes, or only the start of a GGUF file, which can be huge."""
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(4096)
        if _is_gguf(head):
            return head
    return read_bounded(path)


class TokenizerFile:
    """A file that may hold a tokenizer: its bytes, and its JSON or GGUF header on demand."""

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
        """The parsed file. With a `vocabulary`, the model's vocab and merges are null here."""
        return self._parsed[1]

    @property
    def vocabulary(self) -> Vocabulary | None:
        return self._parsed[0]
