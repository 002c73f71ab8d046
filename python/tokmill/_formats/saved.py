"""tokmill's own format. docs/formats.md describes it."""

from __future__ import annotations

import json
from base64 import b64decode

from tokmill import _native
from tokmill._base.stored import check_each, check_version, required
from tokmill._formats import version1
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._tokenizer.definition import Definition

_FORMAT = "tokmill-encoding"
_VERSION = 1
_EMPTY_TOKEN = "="  # as in a rank file


def recognises(file: TokenizerFile) -> bool:
    return file.is_json and file.json.get("format") == _FORMAT


def read(file: TokenizerFile) -> Definition:
    saved = file.json
    check_version(saved.get("version"), _VERSION, file.path)
    for key in ("ranks", "special_tokens"):
        check_each(required(saved, key, dict).values(), int, repr(key))
    ranks = {
        b"" if token == _EMPTY_TOKEN else b64decode(token, validate=True): rank
        for token, rank in saved["ranks"].items()
    }
    return version1.read(str(saved.get("name")), _native.TokenList.of_dict(ranks), saved)


def write(definition: Definition) -> bytes:
    lines = map(str.split, definition.tokens.to_rank_file().decode().splitlines())
    saved = {
        "format": _FORMAT,
        "version": _VERSION,
        "name": definition.metadata.name,
        **version1.describe(definition),
        "ranks": {token: int(rank) for token, rank in lines},
    }
    return json.dumps(saved, default=int).encode() + b"\n"
