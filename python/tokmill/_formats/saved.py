"""tokmill's own format for an encoding, as a file and as a pickle, and its fingerprint.

docs/formats.md describes the format. The KEYS table maps each of its keys to a field. Files and
fingerprints depend on that table and on nothing else in Python, so a field can be renamed or get
another default, but a key and its default never change. A key is left out where it has its default,
so adding one changes no fingerprint.
"""

from __future__ import annotations

import hashlib
import json
import operator
from base64 import b64decode, b64encode
from pathlib import Path, PureWindowsPath
from types import UnionType
from typing import Any, NamedTuple, TypeVar, cast, get_args, get_origin

from tokmill import _native
from tokmill._base.checked_json import (
    Json,
    check_each,
    check_known_keys,
    check_version,
    checked,
    checked_id,
    damaged,
    required,
)
from tokmill._base.frozen import Frozen
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._tokenizer.definition import (
    AddedToken,
    Bpe,
    Decoder,
    Definition,
    Fallback,
    InertToken,
    Matching,
    Metadata,
    PostProcessor,
    Slot,
    Unigram,
    WordPiece,
)
from tokmill._tokenizer.stages.normalizers import (
    Nfc,
    Prepend,
    Replace,
    ReplacePattern,
    SentencePieceRules,
    SpaceSymbol,
)
from tokmill._tokenizer.stages.pre_tokenizers import Metaspace, PrefixSpace, Punctuation, Split
from tokmill._tokenizer.stages.stage import Normalizer, PreTokenizer
from tokmill._tokenizer.stages.table import NORMALIZERS, PRE_TOKENIZERS

VERSION = 3

_FORMAT = "tokmill-encoding"
_TOP_LEVEL_KEYS = ("format", "version", "definition", "ranks", "mergeable_ranks")
_EMPTY_TOKEN = "="  # as in a rank file


_FrozenT = TypeVar("_FrozenT", bound=Frozen)
_REQUIRED = object()
_MODEL = object()  # as a kind: any of the models


class Key(NamedTuple):
    """Which field a key holds, the kind of its value, and the JSON that its absence stands for."""

    field: str
    kind: Any
    default: object = _REQUIRED


KEYS: dict[type[Frozen], dict[str, Key]] = {
    Definition: {
        "model": Key("model", _MODEL),
        "normalizers": Key("normalizers", list[Normalizer]),
        "pre_tokenizers": Key("pre_tokenizers", list[PreTokenizer]),
        "added_tokens": Key("added_tokens", list[AddedToken]),
        "inert_tokens": Key("inert_tokens", list[InertToken], []),
        "decoder": Key("decoder", Decoder, {}),
        "eot": Key("eot", str | None, None),
        "post_processor": Key("post_processor", PostProcessor, {}),
        "metadata": Key("metadata", Metadata, {}),
    },
    Bpe: {
        "merges": Key("merges", _native.MergeList | None, None),
        "priorities": Key("priorities", list[int], []),
        "whole_pieces": Key("whole_pieces", bool, True),
        "over_chars": Key("over_chars", bool, False),
        "fallback": Key("fallback", Fallback, {}),
        "prefix": Key("prefix", str, ""),
        "suffix": Key("suffix", str, ""),
    },
    WordPiece: {
        "unknown": Key("unknown", int | None, None),
        "prefix": Key("prefix", str),
        "max_chars": Key("max_chars", int),
        "over_chars": Key("over_chars", bool, True),
    },
    Unigram: {
        "scores": Key("scores", bytes),
        "unknown_score": Key("unknown_score", float),
        "fallback": Key("fallback", Fallback, {}),
        "single_precision": Key("single_precision", bool, False),
        "over_chars": Key("over_chars", bool, True),
    },
    Fallback: {
        "byte_ids": Key("byte_ids", list[int | None], []),
        "unknown": Key("unknown", int | None, None),
        "fuses_unknown": Key("fuses_unknown", bool, False),
    },
    AddedToken: {
        "text": Key("text", str),
        "id": Key("id", int),
        "special": Key("special", bool, True),
        "matching": Key("matching", Matching, {}),
    },
    Matching: {
        "lstrip": Key("lstrip", bool, False),
        "rstrip": Key("rstrip", bool, False),
        "normalized": Key("normalized", bool, False),
        "single_word": Key("single_word", bool, False),
    },
    InertToken: {"text": Key("text", str), "id": Key("id", int)},
    Decoder: {
        "strips": Key("strips", str, "nothing"),
        "reads_bytes": Key("reads_bytes", bool, True),
        "steps": Key("steps", list[Json], []),
    },
    PostProcessor: {
        "single": Key("single", list[Slot], [{"text": "A"}]),
        "pair": Key("pair", list[Slot], [{"text": "A"}, {"text": "B", "type_id": 1}]),
        "trims_offsets": Key("trims_offsets", bool, False),
        "spares_first_space": Key("spares_first_space", bool, False),
    },
    Slot: {
        "ids": Key("ids", list[int], []),
        "text": Key("text", str, ""),
        "type_id": Key("type_id", int, 0),
    },
    Metadata: {
        "name": Key("name", str, ""),
        "roles": Key("roles", dict[str, str], {}),
        "chat_templates": Key("chat_templates", dict[str, str], {}),
        "transformers_settings": Key("transformers_settings", dict | None, None),
        "truncation": Key("truncation", dict | None, None),
        "padding": Key("padding", dict | None, None),
    },
    Nfc: {},
    Prepend: {"text": Key("text", str)},
    Replace: {"old": Key("old", str), "new": Key("new", str)},
    ReplacePattern: {"pattern": Key("pattern", str), "new": Key("new", str)},
    SentencePieceRules: {
        "dummy_prefix": Key("dummy_prefix", bool),
        "squeezes_spaces": Key("squeezes_spaces", bool, False),
        "char_map": Key("char_map", str, ""),
        "kept": Key("kept", list[str], []),
    },
    SpaceSymbol: {"mark": Key("space_symbol", str)},
    Metaspace: {
        "mark": Key("space_symbol", str),
        "prepend_scheme": Key("prepend_scheme", str),
        "split": Key("split", bool),
    },
    PrefixSpace: {},
    Punctuation: {
        "behavior": Key("behavior", str, "Isolated"),
        "over_bytes": Key("over_bytes", bool, False),
    },
    Split: {
        "pattern": Key("pattern", str),
        "behavior": Key("behavior", str, "Isolated"),
        "invert": Key("invert", bool, False),
        "over_bytes": Key("over_bytes", bool, False),
    },
}

# A stage says which it is under the key "type".
_STAGES: dict[str, type[Frozen]] = {
    "nfc": Nfc,
    "prepend": Prepend,
    "replace": Replace,
    "replace_pattern": ReplacePattern,
    "sentencepiece": SentencePieceRules,
    "space_mark": SpaceSymbol,
    "metaspace": Metaspace,
    "prefix_space": PrefixSpace,
    "punctuation": Punctuation,
    "split": Split,
}

# The other stages have the type and the keys that they have in a tokenizer.json.
for _stage in (*NORMALIZERS.values(), *PRE_TOKENIZERS.values()):
    if _stage not in KEYS:
        _STAGES[_stage.file_type] = _stage
        KEYS[_stage] = {key: Key(field, _stage.kind_of(field)) for key, field in _stage.file_keys}

# A model says which it is under the key "type" too, unless it is BPE.
_MODELS: dict[str, type[Frozen]] = {"wordpiece": WordPiece, "unigram": Unigram}
_TYPE_NAMES = {kind: name for name, kind in (_STAGES | _MODELS).items()}


def recognises(file: TokenizerFile) -> bool:
    return file.is_json and file.json.get("format") == _FORMAT


def may_replace(path: Path) -> bool:
    """Returns whether the file is a saved encoding, or is empty."""
    if not path.is_file():
        return False
    start = json.dumps({"format": _FORMAT}).removesuffix("}").encode()
    with path.open("rb") as file:
        return file.read(len(start)) in (start, b"")


def public_name(name: str) -> str:
    """Returns the name to save. A path outside the current folder is cut to its last part.

    A local tokenizer is named by its path, whose folders are not for others to see.
    """
    path = PureWindowsPath(name)  # it knows both kinds of slash
    leads_outside = bool(path.root) or ".." in path.parts
    return path.name if leads_outside else name


def write(definition: Definition) -> bytes:
    definition = definition.named(public_name(definition.metadata.name))
    words = definition.tokens.to_rank_file().decode().split()  # each token, and then its rank
    content = {
        "format": _FORMAT,
        "version": VERSION,
        "definition": to_json(definition),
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
        "definition": to_json(definition),
        "mergeable_ranks": definition.tokens.to_dict(),
    }


def from_pickle_state(state: Json) -> Definition:
    check_version(state["version"], VERSION, "the pickled Encoding")
    return _definition_in(state, state["mergeable_ranks"])


def fingerprint(definition: Definition) -> str:
    """Returns a hash of everything that decides the ids of a plain call, and their text."""
    deciding = definition.replace(
        added_tokens=tuple(sorted(definition.added_tokens, key=lambda token: token.text)),
        post_processor=PostProcessor(),
        metadata=Metadata(),
    )
    ranks = hashlib.sha256(definition.tokens.to_rank_file()).hexdigest()
    hashed = json.dumps([ranks, to_json(deciding)], sort_keys=True)
    return hashlib.sha256(hashed.encode()).hexdigest()


def _definition_in(content: Json, ranks: dict[bytes, int]) -> Definition:
    if content["version"] == VERSION:
        check_known_keys(content, _TOP_LEVEL_KEYS, "it")
        description = required(content, "definition", dict)
    else:
        from tokmill._formats import legacy

        description = legacy.description_in(content)
    tokens = _native.TokenList.of_dict(ranks)
    definition = from_json(description, Definition, "the definition", tokens=tokens)

    with_roles = {definition.eot, *dict(definition.metadata.roles).values()} - {None}
    if missing := with_roles - {token.text for token in definition.added_tokens}:
        raise damaged(f"{missing.pop()!r} has a role, and is no added token")
    return definition


# Conversion of frozen values to JSON and back, by the KEYS table.


def to_json(frozen: Frozen) -> Json:
    content: Json = {"type": _TYPE_NAMES[type(frozen)]} if type(frozen) in _TYPE_NAMES else {}
    for name, key in KEYS[type(frozen)].items():
        value = _write_value(getattr(frozen, key.field), key.kind)
        if value != key.default:
            content[name] = value
    return content


def _write_value(value: Any, kind: Any) -> object:
    if value is None:
        return None
    if get_origin(kind) is UnionType:
        return _write_value(value, get_args(kind)[0])
    if get_origin(kind) is list:
        return [_write_value(item, get_args(kind)[0]) for item in value]
    if get_origin(kind) is dict:
        return dict(value)
    if kind is _native.MergeList:
        return value.to_triples()
    if kind is bytes:
        return b64encode(value).decode()
    if kind is int:
        return operator.index(value)  # a caller may have given one of numpy's
    return to_json(value) if isinstance(value, Frozen) else value


def from_json(content: Json, kind: type[_FrozenT], what: str, **other_fields: Any) -> _FrozenT:
    """Returns the value of that `kind` that `content` describes.

    `what` names the content in errors. `other_fields` are those that have no key.
    """
    keys = KEYS[kind]
    check_known_keys(content, keys, what)
    fields = {}
    for name, key in keys.items():
        if name not in content and key.default is _REQUIRED:
            raise damaged(f"{name!r} is missing")
        fields[key.field] = _read_value(content.get(name, key.default), key.kind, repr(name))
    return kind(**fields, **other_fields)


def _read_value(value: object, kind: Any, what: str) -> object:
    if get_origin(kind) is UnionType:
        return None if value is None else _read_value(value, get_args(kind)[0], what)
    if get_origin(kind) is list:
        return tuple(
            _read_value(item, get_args(kind)[0], what) for item in checked(value, list, what)
        )
    if kind is Json:
        return checked(value, dict, what)
    if get_origin(kind) is dict:
        items = checked(value, dict, what).items()
        return tuple((name, _read_value(item, get_args(kind)[1], what)) for name, item in items)
    if kind is _native.MergeList:
        return _read_merges(checked(value, list, what))
    if kind is bytes:
        return b64decode(checked(value, str, what), validate=True)
    if kind is _MODEL:
        return _read_model(checked(value, dict, what))
    if kind in (Normalizer, PreTokenizer):
        return _read_stage(checked(value, dict, what), kind)
    if kind in KEYS:
        return cast(Frozen, from_json(checked(value, dict, what), kind, what))
    return checked_id(value, what) if kind is int else checked(value, kind, what)


def _read_merges(triples: list[Any]) -> _native.MergeList:
    try:
        return _native.MergeList(triples)
    except TypeError:
        raise damaged("each of 'merges' should be three ids") from None


def _read_model(content: Json) -> Frozen:
    if "type" not in content:
        return from_json(content, Bpe, "'model'")
    if (name := required(content, "type", str)) not in _MODELS:
        raise ValueError(f"it has the model {name!r}, which this tokmill lacks; upgrade it")
    settings = {key: value for key, value in content.items() if key != "type"}
    return from_json(settings, _MODELS[name], "'model'")


def _read_stage(content: Json, base: type[Frozen]) -> Frozen:
    name = required(content, "type", str)
    if name not in _STAGES or not issubclass(_STAGES[name], base):
        raise ValueError(f"it has the stage {name!r}, which this tokmill lacks; upgrade it")
    settings = {key: value for key, value in content.items() if key != "type"}
    return from_json(settings, _STAGES[name], f"the stage {name!r}")
