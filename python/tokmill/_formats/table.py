"""Every format that a tokenizer can be kept in. A file is told by its content."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tokmill._base.arguments import one_of
from tokmill._base.files import StrPath, write_atomically
from tokmill._formats import rank_file, saved
from tokmill._formats.huggingface import reading, writing
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._tokenizer.definition import Definition


class Format(NamedTuple):
    recognises: Callable[[TokenizerFile], bool]
    read: Callable[[TokenizerFile], Definition]
    write: Callable[[Definition], bytes]
    holds_pattern: bool = True


# The first to recognise a file reads it.
FORMATS = {
    "tokmill": Format(saved.recognises, saved.read, saved.write),
    "tiktoken": Format(rank_file.recognises, rank_file.read, rank_file.write, holds_pattern=False),
    "huggingface": Format(reading.recognises, reading.read, writing.write),
}


def format_of(file: TokenizerFile) -> Format:
    for format in FORMATS.values():
        if format.recognises(file):
            return format
    raise ValueError(
        "this is neither a saved encoding nor a tokenizer.json; "
        "for a vocab.json with a merges.txt, give their folder"
    )


def save(definition: Definition, path: StrPath, format: str) -> None:
    one_of(tuple(FORMATS), "format", format)
    write_atomically(path, FORMATS[format].write(definition))
