"""Chooses how a definition is described: in the oldest version that can hold it."""

from __future__ import annotations

from tokmill import _native
from tokmill._base.stored import Json, required
from tokmill._formats import extras, version1, version2
from tokmill._tokenizer.definition import Definition

NEWEST = 2


def version_of(definition: Definition) -> int:
    return 1 if version1.can_describe(definition) else 2


def describe(definition: Definition) -> tuple[int, Json]:
    if version_of(definition) == 1:
        return 1, version1.describe(definition) | extras.describe(definition)
    return 2, {"definition": version2.describe(definition)} | extras.describe(definition)


def read(version: int, name: str, tokens: _native.TokenList, content: Json) -> Definition:
    if version == 1:
        return extras.read(version1.read(name, tokens, content), content)
    description = required(content, "definition", dict)
    return extras.read(version2.read(name, tokens, description), content)
