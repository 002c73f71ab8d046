"""Writing encodings, and reading tokmill's own format. docs/formats.md describes it."""

from __future__ import annotations

import hashlib
import json
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

from tokmill import _native
from tokmill._arguments import one_of
from tokmill._files import StrPath, write_atomically
from tokmill._versioned import check_version
from tokmill._vocab.builtin import BUILTIN_ENCODINGS, RANK_FILE_HASHES
from tokmill.core import Encoding
from tokmill.registry import ENCODINGS

FORMAT = "tokmill-encoding"
_VERSION = 1


def _in_base64(ranks: Mapping[bytes, int]) -> dict[str, int]:
    # A line cannot start with nothing, so the empty token is "=", as in Whisper's vocabulary.
    return {
        b64encode(token).decode() or "=": ranks[token]
        for token in sorted(ranks, key=ranks.__getitem__)
    }


def rank_file(ranks: Mapping[bytes, int]) -> bytes:
    return "".join(f"{token} {rank}\n" for token, rank in _in_base64(ranks).items()).encode()


def to_saved_file(encoding: Encoding) -> bytes:
    saved = {
        "format": FORMAT,
        "version": _VERSION,
        "name": encoding.name,
        "pattern": encoding._pat_str,
        "special_tokens": encoding._special_tokens,
        "dialect": encoding._codec.dialect,
        "ranks": _in_base64(encoding._engine.tokens().to_dict()),
    }
    return json.dumps(saved, default=int).encode() + b"\n"


def from_saved(saved: dict[str, Any], path: object) -> Encoding:
    check_version(saved.get("version"), _VERSION, path)
    ranks = {
        b"" if token == "=" else b64decode(token, validate=True): rank
        for token, rank in saved["ranks"].items()
    }
    tokens = _native.TokenList.of_dict(ranks)
    name, specials = str(saved["name"]), saved["special_tokens"]
    return Encoding._from_tokens(name, saved["pattern"], tokens, specials, saved["dialect"])


def save_encoding(encoding: Encoding, path: StrPath, format: str) -> None:
    one_of(("tokmill", "tiktoken", "huggingface"), "format", format)
    if format == "tokmill":
        write_atomically(path, to_saved_file(encoding))
    elif format == "huggingface":
        from tokmill._vocab.huggingface_out import to_tokenizer_json

        write_atomically(path, to_tokenizer_json(encoding))
    elif "merges" in encoding._codec.dialect:
        raise ValueError(
            "a rank file cannot hold a Hugging Face tokenizer's merge list and options; "
            "save it with format='tokmill' or 'huggingface'"
        )
    else:
        write_atomically(path, rank_file(encoding._engine.tokens().to_dict()))


def is_builtin(encoding: Encoding) -> bool:
    """Returns whether the encoding's name alone is enough to load it anywhere."""
    registered = ENCODINGS.get(encoding.name) if encoding.name in BUILTIN_ENCODINGS else None
    return registered is not None and registered._engine is encoding._engine


def fingerprint(encoding: Encoding) -> str:
    """Returns a hash of all that decides an encoding's ids. Its name is no part of that."""
    if is_builtin(encoding):
        ranks = RANK_FILE_HASHES[BUILTIN_ENCODINGS[encoding.name].vocabulary]
    else:
        ranks = hashlib.sha256(rank_file(encoding._engine.tokens().to_dict())).hexdigest()
    parts = [ranks, encoding._pat_str, encoding._special_tokens, encoding._codec.dialect]
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=int).encode()).hexdigest()
