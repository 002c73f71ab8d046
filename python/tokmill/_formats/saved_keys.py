"""The keys of a saved encoding, and the conversion of records to JSON and back by those keys.

Files and fingerprints depend on this table and on nothing else in Python. So a field can be renamed
or get another default, but a key and its usual value never change. A key is left out where it has
its usual value, so adding one changes no fingerprint.
"""

from __future__ import annotations

import operator
from base64 import b64decode, b64encode
from types import UnionType
from typing import Any, NamedTuple, TypeVar, cast, get_args, get_origin

from tokmill import _native
from tokmill._base.record import Record
from tokmill._base.stored import Json, checked, checked_id, damaged, refuse_unknown, required
from tokmill._tokenizer.definition import (
    AddedToken,
    Bpe,
    Decoder,
    Definition,
    Fallback,
    InertToken,
    Matching,
    Metadata,
    Unigram,
    WordPiece,
)
from tokmill._tokenizer.post_processor import PostProcessor, Slot
from tokmill._tokenizer.stages.metaspace import Metaspace
from tokmill._tokenizer.stages.prefix_space import PrefixSpace
from tokmill._tokenizer.stages.prepend import Prepend
from tokmill._tokenizer.stages.punctuation import Punctuation
from tokmill._tokenizer.stages.replace import Replace, ReplacePattern, SpaceMark
from tokmill._tokenizer.stages.sentencepiece import SentencePieceRules
from tokmill._tokenizer.stages.split import Split
from tokmill._tokenizer.stages.stage import Normalizer, PreTokenizer
from tokmill._tokenizer.stages.table import NORMALIZERS, PRE_TOKENIZERS
from tokmill._tokenizer.stages.unicode_forms import Nfc

_Record = TypeVar("_Record", bound=Record)
_REQUIRED = object()
_MODEL = object()  # as a kind: any of the models


class Key(NamedTuple):
    """Which field a key holds, the kind of its value, and the JSON that its absence stands for."""

    field: str
    kind: Any
    usual: object = _REQUIRED


KEYS: dict[type[Record], dict[str, Key]] = {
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
    SpaceMark: {"mark": Key("mark", str)},
    Metaspace: {
        "mark": Key("mark", str),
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
_STAGES: dict[str, type[Record]] = {
    "nfc": Nfc,
    "prepend": Prepend,
    "replace": Replace,
    "replace_pattern": ReplacePattern,
    "sentencepiece": SentencePieceRules,
    "space_mark": SpaceMark,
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
_MODELS: dict[str, type[Record]] = {"wordpiece": WordPiece, "unigram": Unigram}
_TYPE_NAMES = {kind: name for name, kind in (_STAGES | _MODELS).items()}


def to_json(record: Record) -> Json:
    content: Json = {"type": _TYPE_NAMES[type(record)]} if type(record) in _TYPE_NAMES else {}
    for name, key in KEYS[type(record)].items():
        value = _write(getattr(record, key.field), key.kind)
        if value != key.usual:
            content[name] = value
    return content


def _write(value: Any, kind: Any) -> object:
    if value is None:
        return None
    if get_origin(kind) is UnionType:
        return _write(value, get_args(kind)[0])
    if get_origin(kind) is list:
        return [_write(item, get_args(kind)[0]) for item in value]
    if get_origin(kind) is dict:
        return dict(value)
    if kind is _native.MergeList:
        return value.to_triples()
    if kind is bytes:
        return b64encode(value).decode()
    if kind is int:
        return operator.index(value)  # a caller may have given one of numpy's
    return to_json(value) if isinstance(value, Record) else value


def from_json(content: Json, kind: type[_Record], what: str, **other_fields: Any) -> _Record:
    """`what` names the content in errors. `other_fields` are those that have no key."""
    keys = KEYS[kind]
    refuse_unknown(content, keys, what)
    fields = {}
    for name, key in keys.items():
        if name not in content and key.usual is _REQUIRED:
            raise damaged(f"{name!r} is missing")
        fields[key.field] = _read(content.get(name, key.usual), key.kind, repr(name))
    return kind(**fields, **other_fields)


def _read(value: object, kind: Any, what: str) -> object:
    if get_origin(kind) is UnionType:
        return None if value is None else _read(value, get_args(kind)[0], what)
    if get_origin(kind) is list:
        return tuple(_read(item, get_args(kind)[0], what) for item in checked(value, list, what))
    if kind is Json:
        return checked(value, dict, what)
    if get_origin(kind) is dict:
        items = checked(value, dict, what).items()
        return tuple((name, _read(item, get_args(kind)[1], what)) for name, item in items)
    if kind is _native.MergeList:
        return _read_merges(checked(value, list, what))
    if kind is bytes:
        return b64decode(checked(value, str, what), validate=True)
    if kind is _MODEL:
        return _read_model(checked(value, dict, what))
    if kind in (Normalizer, PreTokenizer):
        return _read_stage(checked(value, dict, what), kind)
    if kind in KEYS:
        return cast(Record, from_json(checked(value, dict, what), kind, what))
    return checked_id(value, what) if kind is int else checked(value, kind, what)


def _read_merges(triples: list[Any]) -> _native.MergeList:
    try:
        return _native.MergeList(triples)
    except TypeError:
        raise damaged("each of 'merges' should be three ids") from None


def _read_model(content: Json) -> Record:
    if "type" not in content:
        return from_json(content, Bpe, "'model'")
    if (name := required(content, "type", str)) not in _MODELS:
        raise ValueError(f"it has the model {name!r}, which this tokmill lacks; upgrade it")
    return from_json(
        {key: content[key] for key in content.keys() - {"type"}}, _MODELS[name], "'model'"
    )


def _read_stage(content: Json, base: type[Record]) -> Record:
    name = required(content, "type", str)
    if name not in _STAGES or not issubclass(_STAGES[name], base):
        raise ValueError(f"it has the stage {name!r}, which this tokmill lacks; upgrade it")
    settings = {key: value for key, value in content.items() if key != "type"}
    return from_json(settings, _STAGES[name], f"the stage {name!r}")
