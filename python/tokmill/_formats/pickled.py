"""A definition as the plain values that a pickle holds, under tiktoken's names for them."""

from __future__ import annotations

from tokmill import _native
from tokmill._base.stored import Json, check_version
from tokmill._formats import version1
from tokmill._tokenizer.definition import Definition

_VERSION = 1


def to_state(definition: Definition) -> Json:
    description = version1.describe(definition)
    return {
        "version": _VERSION,
        "name": definition.metadata.name,
        "pat_str": description["pattern"],
        "mergeable_ranks": definition.tokens.to_dict(),
        "special_tokens": description["special_tokens"],
        "dialect": description["dialect"],
    }


def from_state(state: Json) -> Definition:
    # tiktoken's own pickles have no version and no dialect.
    check_version(state.get("version", 1), _VERSION, "the pickled Encoding")
    tokens = _native.TokenList.of_dict(state["mergeable_ranks"])
    description = {"dialect": {}, **state, "pattern": state["pat_str"]}
    return version1.read(state["name"], tokens, description)
