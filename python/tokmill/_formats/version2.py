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
from tokmill._formats.records import describe_record, read_record
from tokmill._tokenizer.definition import (
    AddedToken,
    Bpe,
    Decoder,
    Definition,
    InertToken,
    Matching,
    Metadata,
)
from tokmill._tokenizer.stages.metaspace import Metaspace
from tokmill._tokenizer.stages.nfc import Nfc
from tokmill._tokenizer.stages.prefix_space import PrefixSpace
from tokmill._tokenizer.stages.prepend import Prepend
from tokmill._tokenizer.stages.punctuation import Punctuation
from tokmill._tokenizer.stages.replace import Replace, SpaceMark
from tokmill._tokenizer.stages.sentencepiece import SentencePieceRules
from tokmill._tokenizer.stages.split import Split
from tokmill._tokenizer.stages.stage import Normalizer, PreTokenizer

NORMALIZERS: dict[str, type[Normalizer]] = {
    "nfc": Nfc,
    "prepend": Prepend,
    "replace": Replace,
    "sentencepiece": SentencePieceRules,
    "space_mark": SpaceMark,
}
PRE_TOKENIZERS: dict[str, type[PreTokenizer]] = {
    "metaspace": Metaspace,
    "prefix_space": PrefixSpace,
    "punctuation": Punctuation,
    "split": Split,
}

_Record = TypeVar("_Record", bound=Record)
_KEYS = ("model", "normalizers", "pre_tokenizers", "added_tokens", "inert_tokens", "decoder", "eot")


def describe(definition: Definition) -> Json:
    merges = definition.model.merges
    return {
        "model": describe_record(definition.model.replace(merges=None))
        | {"merges": None if merges is None else merges.to_triples()},
        "normalizers": _describe_stages(definition.normalizers, NORMALIZERS),
        "pre_tokenizers": _describe_stages(definition.pre_tokenizers, PRE_TOKENIZERS),
        "added_tokens": [
            token.as_dict() | {"matching": (token.matching or Matching()).as_dict()}
            for token in definition.added_tokens
        ],
        "inert_tokens": list(map(describe_record, definition.inert_tokens)),
        "decoder": describe_record(definition.decoder),
        "eot": definition.eot,
    }


def _describe_stages(stages: Iterable[Record], kinds: Mapping[str, type[Record]]) -> list[Json]:
    names = {kind: name for name, kind in kinds.items()}
    return [{"type": names[type(stage)], **describe_record(stage)} for stage in stages]


def read(name: str, tokens: _native.TokenList, description: Json) -> Definition:
    refuse_unknown(description, _KEYS, "the definition")
    model = required(description, "model", dict)
    settings = read_record({key: model[key] for key in model if key != "merges"}, Bpe)
    added = tuple(read_record(e, AddedToken) for e in objects_in(description, "added_tokens"))
    eot = optional(description, "eot", str, None)
    if eot is not None and all(token.text != eot for token in added):
        raise damaged(f"the end-of-text token {eot!r} is no added token")
    return Definition(
        tokens=tokens,
        model=settings.replace(merges=version1.read_model(model).merges),
        normalizers=_read_stages(description, "normalizers", NORMALIZERS),
        pre_tokenizers=_read_stages(description, "pre_tokenizers", PRE_TOKENIZERS),
        added_tokens=added,
        inert_tokens=tuple(
            read_record(e, InertToken) for e in objects_in(description, "inert_tokens")
        ),
        decoder=read_record(optional(description, "decoder", dict, {}), Decoder),
        metadata=Metadata(name=name),
    ).with_eot(eot)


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
        stages.append(read_record(settings, kinds[name]))
    return tuple(stages)
