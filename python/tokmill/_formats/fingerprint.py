"""Hashes that tell one tokenizer from another. Its name is no part of them."""

from __future__ import annotations

import hashlib
import json

from tokmill import _native
from tokmill._base.stored import Json
from tokmill._formats import saved, versions
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._tokenizer.definition import Definition, Matching


def _hash(tokens: _native.TokenList, version: int, description: Json) -> str:
    ranks = hashlib.sha256(tokens.to_rank_file()).hexdigest()
    keys = ["pattern", "special_tokens", "dialect"] if version == 1 else ["definition"]
    hashed = [ranks, *(description[key] for key in keys)]
    return hashlib.sha256(json.dumps(hashed, sort_keys=True, default=int).encode()).hexdigest()


def fingerprint(definition: Definition) -> str:
    """Returns the hash that a store records. It is of the definition as it would be saved."""
    return _hash(definition.tokens, *versions.describe(definition))


def read_with_fingerprint(file: TokenizerFile) -> tuple[Definition, str]:
    """Hashes a saved file as it stands, which need not be as we would write it today."""
    definition = saved.read(file)
    return definition, _hash(definition.tokens, file.json["version"], file.json)


def identity(definition: Definition) -> str:
    """Returns a hash that is the same however the same choices were expressed."""
    added = [
        token.replace(matching=token.matching or Matching()) for token in definition.added_tokens
    ]
    return fingerprint(definition.replace(added_tokens=tuple(added)).with_eot(definition.eot))
