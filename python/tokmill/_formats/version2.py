"""A definition as version 2 of the saved and pickled formats describes it, less its tokens.

It lists the stages by name, each with its settings. An unknown name or setting is refused.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeVar

from tokmill import _native
from tokmill._base.record import Record
from tokmill._base.stored import Json, damaged, objects_in, optional, refuse_unknown, required
from tokmill._formats import version1
from tokmill._tokenizer.definition import AddedToken, Definition, Matching, Metadata
from tokmill._tokenizer.stages.nfc import Nfc
from tokmill._tokenizer.stages.prefix_space import PrefixSpace
from tokmill._tokenizer.stages.punctuation import Punctuation
from tokmill._tokenizer.stages.split import Split
from tokmill._tokenizer.stages.stage import Normalizer, PreTokenizer

NORMALIZERS: dict[str, type[Normalizer]] = {"nfc": Nfc}
PRE_TOKENIZERS: dict[str, type[PreTokenizer]] = {
    "prefix_space": PrefixSpace,
    "punctuation": Punctuation,
    "split": Split,
}

_Record = TypeVar("_Record", bound=Record)
_SETTING_KINDS = {"str": str, "int": int, "bool": bool}
_KEYS = ("model", "normalizers", "pre_tokenizers", "added_tokens", "eot")


def describe(definition: Definition) -> Json:
    merges = definition.model.merges
    return {
        "model": {
            "merges": None if merges is None else merges.to_triples(),
            "whole_pieces": definition.model.whole_pieces,
        },
        "normalizers": _describe_stages(definition.normalizers, NORMALIZERS),
        "pre_tokenizers": _describe_stages(definition.pre_tokenizers, PRE_TOKENIZERS),
        "added_tokens": [
            token.as_dict() | {"matching": (token.matching or Matching()).as_dict()}
            for token in definition.added_tokens
        ],
        "eot": definition.eot,
    }


def _describe_stages(stages: Iterable[Record], kinds: Mapping[str, type[Record]]) -> list[Json]:
    names = {kind: name for name, kind in kinds.items()}
    return [{"type": names[type(stage)], **stage.as_dict()} for stage in stages]


def read(name: str, tokens: _native.TokenList, description: Json) -> Definition:
    refuse_unknown(description, _KEYS, "the definition")
    model = required(description, "model", dict)
    refuse_unknown(model, ["merges", "whole_pieces"], "the model")
    added = tuple(map(_read_added_token, objects_in(description, "added_tokens")))
    eot = optional(description, "eot", str, None)
    if eot is not None and all(token.text != eot for token in added):
        raise damaged(f"the end-of-text token {eot!r} is no added token")
    return Definition(
        tokens=tokens,
        model=version1.read_model(model),
        normalizers=_read_stages(description, "normalizers", NORMALIZERS),
        pre_tokenizers=_read_stages(description, "pre_tokenizers", PRE_TOKENIZERS),
        added_tokens=added,
        metadata=Metadata(name=name),
    ).with_eot(eot)


def _read_added_token(entry: Json) -> AddedToken:
    refuse_unknown(entry, AddedToken.fields, "an added token")
    return AddedToken(
        text=required(entry, "text", str),
        id=required(entry, "id", int),
        special=required(entry, "special", bool),
        matching=_read_settings(required(entry, "matching", dict), Matching),
    )


def _read_stages(
    description: Json, key: str, kinds: Mapping[str, type[_Record]]
) -> tuple[_Record, ...]:
    required(description, key, list)
    stages = []
    for entry in objects_in(description, key):
        name = required(entry, "type", str)
        if name not in kinds:
            raise ValueError(f"it has the stage {name!r}, which this tokmill lacks; upgrade it")
        settings = {setting: entry[setting] for setting in entry if setting != "type"}
        stages.append(_read_settings(settings, kinds[name]))
    return tuple(stages)


def _read_settings(settings: Json, kind: type[_Record]) -> _Record:
    """A setting that has a default may be absent, as in files from before it was added."""
    refuse_unknown(settings, kind.fields, kind.__name__)
    given = [name for name in kind.fields if name in settings or not hasattr(kind, name)]
    return kind(
        **{name: required(settings, name, _SETTING_KINDS[kind.fields[name]]) for name in given}
    )
