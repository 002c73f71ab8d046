"""Reads the saved and pickled encodings of versions 1 and 2, and the fingerprints that they had.

Version 1 has tiktoken's `pattern` and `special_tokens`, and a `dialect` for all else. Version 2 has
a `definition` with today's keys. Both have the `name` beside that, and perhaps `extras`: the
`post_processor`, the `roles` and the `chat_templates`.
"""

from __future__ import annotations

import hashlib
import json
import operator

from tokmill._base.checked_json import (
    Json,
    check_each,
    check_known_keys,
    checked,
    optional,
    required,
)
from tokmill._tokenizer.definition import END_OF_TEXT, Definition

_DIALECT_KEYS = "nfc whole_pieces prefix_space splits added_tokens eot_token merges"
_MATCHING_KEYS = ("lstrip", "rstrip", "normalized")


def description_in(content: Json) -> Json:
    """Returns what the newest version has under "definition"."""
    extras: Json = optional(content, "extras", dict, {})
    check_known_keys(extras, ["post_processor", "roles", "chat_templates"], "'extras'")
    if content["version"] == 1:
        description = _description_of_version_1(content)
    else:
        description = required(content, "definition", dict)
    metadata = {
        "name": str(content.get("name")),
        "roles": optional(extras, "roles", dict, {}),
        "chat_templates": optional(extras, "chat_templates", dict, {}),
    }
    post_processor: Json = optional(extras, "post_processor", dict, {})
    return description | {"post_processor": post_processor, "metadata": metadata}


def _description_of_version_1(content: Json) -> Json:
    dialect = required(content, "dialect", dict)
    check_known_keys(dialect, _DIALECT_KEYS.split(), "the dialect")
    added = _added_tokens(content, dialect)
    return {
        "model": {
            "merges": optional(dialect, "merges", list, None),
            "whole_pieces": optional(dialect, "whole_pieces", bool, True),
        },
        "normalizers": [{"type": "nfc"}] if optional(dialect, "nfc", bool, False) else [],
        "pre_tokenizers": _pre_tokenizers(content, dialect),
        "added_tokens": list(added.values()),
        "eot": dialect.get("eot_token", END_OF_TEXT if END_OF_TEXT in added else None),
    }


def _pre_tokenizers(content: Json, dialect: Json) -> list[Json]:
    pattern = required(content, "pat_str" if "pat_str" in content else "pattern", str)
    prefix = [{"type": "prefix_space"}] if optional(dialect, "prefix_space", bool, False) else []
    chain = optional(dialect, "splits", list, None)
    if chain is None:
        keeping_matches = {"behavior": "Removed", "invert": True}
        return [*prefix, {"type": "split", "pattern": pattern, **keeping_matches}]
    return [*prefix, *({"type": "split", "pattern": each} for each in chain)]


def _added_tokens(content: Json, dialect: Json) -> dict[str, Json]:
    added = {}
    listed: Json = optional(dialect, "added_tokens", dict, {})
    for text, entry in listed.items():
        what = f"the added token {text!r}"
        check_known_keys(checked(entry, dict, what), ["id", *_MATCHING_KEYS], what)
        matching = {key: required(entry, key, bool) for key in _MATCHING_KEYS}
        added[text] = {"text": text, "id": entry.get("id"), "special": False, "matching": matching}

    specials = required(content, "special_tokens", dict)
    if "pat_str" in content:  # a pickle has the ids as they were given, perhaps as numpy's
        specials = {text: operator.index(token_id) for text, token_id in specials.items()}
    check_each(specials.values(), int, "'special_tokens'")
    for text, token_id in specials.items():
        added[text] = added.get(text, {}) | {"text": text, "id": token_id, "special": True}
    return added


def fingerprint_of_file(definition: Definition, content: Json) -> str:
    """Returns the hash that a store recorded for this saved encoding."""
    keys = ["pattern", "special_tokens", "dialect"] if content["version"] == 1 else ["definition"]
    return _hash(definition, [content[key] for key in keys])


def fingerprint_of_builtin(definition: Definition) -> str:
    """Returns a built-in encoding's old hash, which is that of version 1 with no dialect."""
    return _hash(definition, [definition.pattern, definition.special_tokens, {}])


def _hash(definition: Definition, description: list[object]) -> str:
    ranks = hashlib.sha256(definition.tokens.to_rank_file()).hexdigest()
    return hashlib.sha256(json.dumps([ranks, *description], sort_keys=True).encode()).hexdigest()
