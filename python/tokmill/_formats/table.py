"""Every format that a tokenizer can be kept in. A file is told by its content."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tokmill._base.arguments import one_of
from tokmill._base.errors import warn
from tokmill._base.files import StrPath, write_atomically
from tokmill._formats import rank_file, saved, sentencepiece, tekken
from tokmill._formats.huggingface import reading, writing
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._tokenizer.definition import Definition


class Format(NamedTuple):
    recognises: Callable[[TokenizerFile], bool]
    read: Callable[[TokenizerFile], Definition]
    write: Callable[[Definition], bytes] | None = None
    holds_pattern: bool = True
    is_bare: bool = False  # it says nothing of what a tokenizer_config.json beside it adds


# The first to recognise a file reads it.
FORMATS = {
    "tokmill": Format(saved.recognises, saved.read, saved.write),
    "sentencepiece": Format(sentencepiece.recognises, sentencepiece.read, is_bare=True),
    "tiktoken": Format(
        rank_file.recognises, rank_file.read, rank_file.write, holds_pattern=False, is_bare=True
    ),
    "huggingface": Format(reading.recognises, reading.read, writing.write),
    "tekken": Format(tekken.recognises, tekken.read, is_bare=True),
}


def format_of(file: TokenizerFile) -> Format:
    for format in FORMATS.values():
        if format.recognises(file):
            return format
    raise ValueError(
        "this is neither a saved encoding nor a tokenizer.json nor a tekken.json; "
        "for a vocab.json with a merges.txt, give their folder"
    )


def save(definition: Definition, path: StrPath, format: str) -> None:
    writers = {name: each.write for name, each in FORMATS.items() if each.write}
    one_of(tuple(writers), "format", format)
    write_atomically(path, writers[format](definition))
    folder = Path(path).parent
    is_beside_model = Path(path).name == "tokenizer.json" and (folder / "config.json").exists()
    if format == "huggingface" and is_beside_model:
        warn(
            f"AutoTokenizer goes by the other files in {folder} too, and may give other ids; "
            "use save_pretrained, which writes all that it needs"
        )
