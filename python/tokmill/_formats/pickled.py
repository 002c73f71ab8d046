"""A definition as the plain values that a pickle holds, under tiktoken's names for them."""

from __future__ import annotations

from tokmill import _native
from tokmill._base.stored import Json, check_version
from tokmill._formats import versions
from tokmill._tokenizer.definition import Definition


def _renamed(values: Json, old: str, new: str) -> Json:
    return {new if key == old else key: value for key, value in values.items()}


def to_state(definition: Definition) -> Json:
    version, description = versions.describe(definition)
    return {
        "version": version,
        "name": definition.metadata.name,
        "mergeable_ranks": definition.tokens.to_dict(),
        **_renamed(description, "pattern", "pat_str"),
    }


def from_state(state: Json) -> Definition:
    # tiktoken's own pickles have no version and no dialect.
    content: Json = {"version": 1, "dialect": {}} | _renamed(state, "pat_str", "pattern")
    check_version(content["version"], versions.NEWEST, "the pickled Encoding")
    tokens = _native.TokenList.of_dict(state["mergeable_ranks"])
    return versions.read(content["version"], state["name"], tokens, content)
