"""tokmill's own format. docs/formats.md describes it."""

from __future__ import annotations

import json
from base64 import b64decode

from tokmill import _native
from tokmill._base.stored import check_each, check_version, required
from tokmill._formats import versions
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._tokenizer.definition import Definition

_FORMAT = "tokmill-encoding"
_EMPTY_TOKEN = "="  # as in a rank file


def recognises(file: TokenizerFile) -> bool:
    return file.is_json and file.json.get("format") == _FORMAT


def read(file: TokenizerFile) -> Definition:
    saved = file.json
    check_version(saved.get("version"), versions.NEWEST, file.path)
    check_each(required(saved, "ranks", dict).values(), int, "'ranks'")
    if saved["version"] == 1:
        check_each(required(saved, "special_tokens", dict).values(), int, "'special_tokens'")
    ranks = {
        b"" if token == _EMPTY_TOKEN else b64decode(token, validate=True): rank
        for token, rank in saved["ranks"].items()
    }
    tokens = _native.TokenList.of_dict(ranks)
    return versions.read(saved["version"], str(saved.get("name")), tokens, saved)


def write(definition: Definition) -> bytes:
    version, description = versions.describe(definition)
    lines = map(str.split, definition.tokens.to_rank_file().decode().splitlines())
    saved = {
        "format": _FORMAT,
        "version": version,
        "name": definition.metadata.name,
        **description,
        "ranks": {token: int(rank) for token, rank in lines},
    }
    return json.dumps(saved, default=int).encode() + b"\n"
