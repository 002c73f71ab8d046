"""Reads the token stores of versions 1 to 3.

Their manifests have today's keys, but leave out the options that were not set. Their fingerprints
are of the tokenizer as an older format described it, and they keep those when they grow.
"""

from __future__ import annotations

from tokmill._base.stored import Json
from tokmill._formats import legacy, saved
from tokmill._tokenizer.definition import Definition

_UNSET_OPTIONS: Json = {
    "exclude": [],
    "add_special_tokens": None,
    "chat_templates": None,
    "chat_template_kwargs": None,
    "learn": "all",
    "validation_by": "position",
}


def all_options(recorded: Json) -> Json:
    return _UNSET_OPTIONS | recorded


def old_fingerprint(tokenizer: Definition, saved_as: Json | None) -> str | None:
    """`saved_as` is the content of the store's tokenizer file. A built-in encoding has none."""
    if saved_as is None:
        return legacy.fingerprint_of_builtin(tokenizer)
    is_old = saved_as["version"] < saved.VERSION
    return legacy.fingerprint_of_file(tokenizer, saved_as) if is_old else None
