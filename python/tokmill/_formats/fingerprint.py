"""The hash that tells one tokenizer from another."""

from __future__ import annotations

import hashlib
import json

from tokmill._formats import saved_keys
from tokmill._tokenizer.definition import Definition, Metadata
from tokmill._tokenizer.post_processor import PostProcessor


def fingerprint(definition: Definition) -> str:
    """Hashes all that decides the ids of a plain call, and their text."""
    deciding = definition.replace(
        added_tokens=tuple(sorted(definition.added_tokens, key=lambda token: token.text)),
        post_processor=PostProcessor(),
        metadata=Metadata(),
    )
    ranks = hashlib.sha256(definition.tokens.to_rank_file()).hexdigest()
    hashed = json.dumps([ranks, saved_keys.to_json(deciding)], sort_keys=True)
    return hashlib.sha256(hashed.encode()).hexdigest()
