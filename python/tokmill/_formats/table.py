"""Every format that a tokenizer can be kept in. A file is recognised by its content."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tokmill._base.arguments import check_choice
from tokmill._base.files import StrPath, write_atomically
from tokmill._formats import rank_file, saved, sentencepiece, tekken
from tokmill._formats.huggingface import reading, vocab_txt, writing
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._tokenizer.definition import Definition

if TYPE_CHECKING:
    from tokmill._formats.gguf.header import Header


class Format(NamedTuple):
    """A file format: how to recognise it, read it and write it."""

    recognises: Callable[[TokenizerFile], bool]
    read: Callable[[TokenizerFile], Definition]
    write: Callable[[Definition], bytes] | None = None
    why_no_pattern: str | None = None  # None if the file says how to split text
    is_bare: bool = False  # it says nothing of what a tokenizer_config.json beside it adds


def _read_gguf(file: TokenizerFile) -> Definition:
    from tokmill._formats.gguf.reading import read  # other formats skip this import

    return read(file.gguf_header, file.name)


# The first to recognise a file reads it.
FORMATS = {
    "gguf": Format(lambda file: file.is_gguf, _read_gguf),
    "tokmill": Format(saved.recognises, saved.read, saved.write),
    "sentencepiece": Format(sentencepiece.recognises, sentencepiece.read, is_bare=True),
    "vocab.txt": Format(vocab_txt.recognises, vocab_txt.read),
    "tiktoken": Format(
        rank_file.recognises,
        rank_file.read,
        rank_file.write,
        why_no_pattern="a rank file does not say how to split text",
        is_bare=True,
    ),
    "huggingface": Format(reading.recognises, reading.read, writing.write),
    "tekken": Format(tekken.recognises, tekken.read, is_bare=True),
}


_BESIDE_A_TOKENIZER_JSON = (
    "config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "tekken.json",
)
_NAMES_OF_OTHER_FORMATS = (
    *_BESIDE_A_TOKENIZER_JSON,
    "tokenizer.model",
    "spiece.model",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
)


def format_of(file: TokenizerFile) -> Format:
    for format in FORMATS.values():
        if format.recognises(file):
            return gguf_format(file.gguf_header) if file.is_gguf else format
    raise ValueError(
        "this is neither a saved encoding nor a tokenizer.json nor a tekken.json; "
        "for a vocab.json with a merges.txt, give their folder"
    )


def gguf_format(header: Header) -> Format:
    """Returns the Format for this GGUF file. Only some of them say how to split text."""
    from tokmill._formats.gguf.reading import why_no_pattern

    return FORMATS["gguf"]._replace(why_no_pattern=why_no_pattern(header))


def require_writable_format(path: StrPath, format: str | None) -> str:
    """Returns the format that was given, or else the one that the name says.

    Raises ValueError if the file could not be read as that, there.
    """
    file, name = Path(path), Path(path).name.lower()
    format = format or _format_named(name)
    check_choice(tuple(key for key, each in FORMATS.items() if each.write), "format", format)
    others = [each for each in _BESIDE_A_TOKENIZER_JSON if (file.parent / each).exists()]
    if format == "huggingface" and name == "tokenizer.json" and others:
        raise ValueError(
            f"AutoTokenizer would go by the {others[0]} beside {path} too, and might give other "
            "ids; write the whole folder, with save_pretrained or train's format 'transformers'"
        )
    return format


def _format_named(name: str) -> str:
    if name.endswith("tokenizer.json"):
        return "huggingface"
    if name.endswith(".tiktoken") or name == "tiktoken.model":
        return "tiktoken"
    if name.endswith(".gguf") or name in _NAMES_OF_OTHER_FORMATS:
        raise ValueError(
            f"{name} is the name of a format that tokmill does not write; "
            "choose a name such as tokenizer.tokmill or tokenizer.json"
        )
    return "tokmill"


def save(definition: Definition, path: StrPath, format: str | None) -> None:
    write = FORMATS[require_writable_format(path, format)].write
    assert write is not None
    write_atomically(path, write(definition))
