"""Opens an encoding from wherever it is kept."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Mapping
from pathlib import Path

from tokmill import _native
from tokmill._files import StrPath
from tokmill._versioned import blaming, parse_json_object, read_bounded
from tokmill._vocab import huggingface_files, saving
from tokmill._vocab.builtin import BUILTIN_ENCODINGS
from tokmill.core import Encoding
from tokmill.registry import get_encoding, list_encoding_names


def load_encoding(
    source: StrPath,
    *,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
    eot_token: str | int | None = None,
) -> Encoding:
    """Returns the encoding that `source` names.

    Args:
        source: An encoding's name; a file from `Encoding.save`, a `.tiktoken` rank file or a
            `tokenizer.json`; a Hugging Face model's folder; or "hf:org/model".
        pattern: For a rank file, which does not hold one: an encoding's name or a regex.
        special_tokens: Special tokens to add, with their ids.
        eot_token: The text or id of the special token that ends a document.
    """
    name = os.fspath(source)
    if isinstance(source, str) and name.startswith("hf:"):
        encoding = huggingface_files.from_hub(name[3:])
    elif isinstance(source, str) and name in BUILTIN_ENCODINGS:
        encoding = get_encoding(name)
    elif os.path.isdir(name):
        encoding = huggingface_files.from_folder(Path(name))
    elif os.path.exists(name):
        encoding, pattern = _from_file(Path(name), pattern)
    elif name in list_encoding_names():
        encoding = get_encoding(name)
    else:
        error = FileNotFoundError if os.sep in name or "." in name else ValueError
        raise error(
            f"Unknown encoding {name}: it is no file, no hf:org/model, "
            f"and none of {', '.join(list_encoding_names())}"
        )
    if pattern is not None:
        raise ValueError(f"{name} has a pattern of its own; pattern= is only for rank files")
    if not special_tokens and eot_token is None:
        return encoding
    return _with_specials(encoding, special_tokens or {}, eot_token)


def as_encoding(encoding: Encoding | StrPath) -> Encoding:
    return encoding if isinstance(encoding, Encoding) else load_encoding(encoding)


def resolve_pattern(pattern: str) -> str:
    """Returns the regex for an encoding's name, and any other regex as it is."""
    if pattern in BUILTIN_ENCODINGS:
        return BUILTIN_ENCODINGS[pattern].pattern
    # As a regex, a mistyped name would match nearly nothing and drop the text.
    return get_encoding(pattern)._pat_str if re.fullmatch(r"[\w-]+", pattern) else pattern


def _from_file(path: Path, pattern: str | None) -> tuple[Encoding, str | None]:
    """Returns the encoding, and `pattern` if it was not used."""
    data = read_bounded(path)
    with blaming(path):
        if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            data = data.decode("utf-16").encode()
        if data.removeprefix(BOM_UTF8).lstrip().startswith(b"{"):
            content = parse_json_object(data, path)
            if content.get("format") == saving.FORMAT:
                return saving.from_saved(content, path), pattern
            return huggingface_files.from_file(content, path), pattern
        # Through a dict, so that a repeated token keeps its last rank, as in tiktoken.
        tokens = _native.TokenList.of_dict(_native.TokenList.of_rank_file(data).to_dict())
        if pattern is None:
            raise ValueError(
                "a rank file does not say how to split text; give pattern= (--pattern), "
                "such as 'r50k_base' or 'cl100k_base'"
            )
        return Encoding._from_tokens(path.stem, resolve_pattern(pattern), tokens, {}, {}), None


def _with_specials(base: Encoding, added: Mapping[str, int], eot: str | int | None) -> Encoding:
    specials, dialect = {**base._special_tokens, **added}, base._codec.dialect.copy()
    if eot is not None:
        ids = {text: token["id"] for text, token in dialect.get("added_tokens", {}).items()}
        named = [text for text, token in (ids | specials).items() if eot in (text, token)]
        if not named:
            raise ValueError(f"eot_token {eot!r} is none of {base.name}'s special tokens")
        dialect["eot_token"] = named[0]
    return Encoding._from_tokens(base.name, base._pat_str, base._engine.tokens(), specials, dialect)
