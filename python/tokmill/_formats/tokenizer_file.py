"""A file that may hold a tokenizer, as each format is shown it."""

from __future__ import annotations

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable
from pathlib import Path

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._base.stored import Json, parse_json_object, read_bounded
from tokmill._formats.refusal import refuse_other_kinds

# Returns what has that name in a model's folder or on the hub, or None if it has none.
FindFile = Callable[[str], Path | None]


def files_in(folder: Path) -> FindFile:
    return lambda name: folder / name if (folder / name).exists() else None


def no_files(name: str) -> None:
    return None


class TokenizerFile:
    def __init__(
        self, path: Path, name: str, find: FindFile = no_files, data: bytes | None = None
    ) -> None:
        """`name` is for the tokenizer, and `find` finds the files that belong with this one.

        With `data`, the path is only for messages.
        """
        self.path, self.name, self.find = path, name, find
        if data is None:
            refuse_other_kinds(path)
        self.data = read_bounded(path) if data is None else data
        if not self.data:
            raise ValueError(f"{path} is empty; fetch or make it again")
        if self.data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            self.data = self.data.decode("utf-16").encode()

    @property
    def is_json(self) -> bool:
        return self.data[:4096].removeprefix(BOM_UTF8).lstrip().startswith(b"{")

    @cached_property
    def _parsed(self) -> tuple[_native.NamedBpe | None, Json]:
        named_bpe, rest = _native.NamedBpe.of_tokenizer_json(self.data) or (None, self.data)
        return named_bpe, parse_json_object(rest, self.path)

    @property
    def json(self) -> Json:
        """If there is a `named_bpe`, the model's vocabulary and merges are null here."""
        return self._parsed[1]

    @property
    def named_bpe(self) -> _native.NamedBpe | None:
        return self._parsed[0]
