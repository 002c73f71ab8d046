"""tokmill's own format for an encoding, as a file and as a pickle. docs/formats.md describes it."""

from __future__ import annotations

import json
from base64 import b64decode
from pathlib import Path, PureWindowsPath

from tokmill import _native
from tokmill._base.stored import Json, check_each, check_version, damaged, refuse_unknown, required
from tokmill._formats import saved_keys
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._tokenizer.definition import Definition

VERSION = 3

_FORMAT = "tokmill-encoding"
_KEYS = ("format", "version", "definition", "ranks", "mergeable_ranks")
_EMPTY_TOKEN = "="  # as in a rank file


def recognises(file: TokenizerFile) -> bool:
    return file.is_json and file.json.get("format") == _FORMAT


def may_replace(path: Path) -> bool:
    """Whether the file is one of these, or is empty."""
    if not path.is_file():
        return False
    start = json.dumps({"format": _FORMAT}).removesuffix("}").encode()
    with path.open("rb") as file:
        return file.read(len(start)) in (start, b"")


def public_name(name: str) -> str:
    """A local tokenizer is named by its path, whose folders are not for others to see."""
    path = PureWindowsPath(name)  # which knows both kinds of slash
    leads_outside = bool(path.root) or ".." in path.parts
    return path.name if leads_outside else name


def write(definition: Definition) -> bytes:
    definition = definition.named(public_name(definition.metadata.name))
    words = definition.tokens.to_rank_file().decode().split()  # each token, and then its rank
    content = {
        "format": _FORMAT,
        "version": VERSION,
        "definition": saved_keys.to_json(definition),
        "ranks": dict(zip(words[::2], map(int, words[1::2]), strict=True)),
    }
    return json.dumps(content).encode() + b"\n"


def read(file: TokenizerFile) -> Definition:
    check_version(file.json.get("version"), VERSION, file.path)
    written = required(file.json, "ranks", dict)
    check_each(written.values(), int, "'ranks'")
    ranks = {
        b"" if token == _EMPTY_TOKEN else b64decode(token, validate=True): rank
        for token, rank in written.items()
    }
    return _definition_in(file.json, ranks)


def to_pickle_state(definition: Definition) -> Json:
    return {
        "version": VERSION,
        "definition": saved_keys.to_json(definition),
        "mergeable_ranks": definition.tokens.to_dict(),
    }


def from_pickle_state(state: Json) -> Definition:
    check_version(state["version"], VERSION, "the pickled Encoding")
    return _definition_in(state, state["mergeable_ranks"])


def _definition_in(content: Json, ranks: dict[bytes, int]) -> Definition:
    if content["version"] == VERSION:
        refuse_unknown(content, _KEYS, "it")
        description = required(content, "definition", dict)
    else:
        from tokmill._formats import legacy

        description = legacy.description_in(content)
    tokens = _native.TokenList.of_dict(ranks)
    definition = saved_keys.from_json(description, Definition, "the definition", tokens=tokens)

    with_roles = {definition.eot, *dict(definition.metadata.roles).values()} - {None}
    if missing := with_roles - {token.text for token in definition.added_tokens}:
        raise damaged(f"{missing.pop()!r} has a role, and is no added token")
    return definition
