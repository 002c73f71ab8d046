"""A definition as version 1 of the saved and pickled formats describes it, less its tokens.

That is tiktoken's `pattern` and `special_tokens`, and a `dialect` for all else. Stores hold a hash
of this description, so what is written for a definition must never change.
"""

from __future__ import annotations

from tokmill import _native
from tokmill._base.stored import (
    Json,
    check_each,
    checked,
    damaged,
    optional,
    refuse_unknown,
    required,
)
from tokmill._tokenizer.definition import AddedToken, Bpe, Decoder, Definition, Matching, Metadata
from tokmill._tokenizer.stages.nfc import Nfc
from tokmill._tokenizer.stages.prefix_space import PrefixSpace
from tokmill._tokenizer.stages.split import Split
from tokmill._tokenizer.stages.stage import PreTokenizer

_DIALECT_KEYS = "nfc whole_pieces prefix_space splits added_tokens eot_token merges"
_MATCHING_KEYS = ("lstrip", "rstrip", "normalized")


def can_describe(definition: Definition) -> bool:
    steps = list(definition.pre_tokenizers)
    if steps[:1] == [PrefixSpace()]:
        del steps[0]
    isolating = [Split(pattern=step.pattern) for step in steps if isinstance(step, Split)]
    has_plain_splits = steps in (isolating, [Split.keeping(definition.pattern)])
    model = definition.model
    return (
        has_plain_splits
        and definition.normalizers in ((), (Nfc(),))
        and model == Bpe(merges=model.merges, whole_pieces=model.whole_pieces)
        and definition.decoder == Decoder()
        and not definition.inert_tokens
    )


def describe(definition: Definition) -> Json:
    model, steps = definition.model, definition.pre_tokenizers
    added = {
        token.text: {"id": token.id, **token.matching.as_dict()}
        for token in definition.added_tokens
        if token.matching is not None
    }
    # One that lists its merges came from Hugging Face, and has even its usual values written.
    in_full = model.merges is not None
    dialect: Json = {}
    if in_full or definition.normalizers:
        dialect["nfc"] = Nfc() in definition.normalizers
    if in_full or not model.whole_pieces:
        dialect["whole_pieces"] = model.whole_pieces
    if PrefixSpace() in steps:
        dialect["prefix_space"] = True
    if Split.keeping(definition.pattern) not in steps:
        dialect["splits"] = [step.pattern for step in steps if isinstance(step, Split)]
    if in_full or added:
        dialect["added_tokens"] = added
    if definition.metadata.names_eot:
        dialect["eot_token"] = definition.eot
    if model.merges is not None:
        dialect["merges"] = model.merges.to_triples()
    return {
        "pattern": definition.pattern,
        "special_tokens": definition.special_tokens,
        "dialect": dialect,
    }


def read(name: str, tokens: _native.TokenList, description: Json) -> Definition:
    dialect = required(description, "dialect", dict)
    refuse_unknown(dialect, _DIALECT_KEYS.split(), "the dialect")
    definition = Definition(
        tokens=tokens,
        model=read_model(dialect),
        normalizers=(Nfc(),) if optional(dialect, "nfc", bool, False) else (),
        pre_tokenizers=_read_pre_tokenizers(required(description, "pattern", str), dialect),
        added_tokens=_read_added_tokens(optional(dialect, "added_tokens", dict, {})),
        metadata=Metadata(name=name),
    ).with_special_tokens(description["special_tokens"])
    if "eot_token" not in dialect:
        return definition
    eot = optional(dialect, "eot_token", str, None)
    if eot is not None and all(token.text != eot for token in definition.added_tokens):
        raise damaged(f"the end-of-text token {eot!r} is no added token")
    return definition.with_eot(eot)


def read_model(settings: Json) -> Bpe:
    triples = optional(settings, "merges", list, None)
    try:
        merges = None if triples is None else _native.MergeList(triples)
    except TypeError:
        raise damaged("each of 'merges' should be three ids") from None
    return Bpe(merges=merges, whole_pieces=optional(settings, "whole_pieces", bool, True))


def _read_pre_tokenizers(pattern: str, dialect: Json) -> tuple[PreTokenizer, ...]:
    prefix = [PrefixSpace()] if optional(dialect, "prefix_space", bool, False) else []
    patterns = optional(dialect, "splits", list, None)
    if patterns is None:
        return (*prefix, Split.keeping(pattern))
    check_each(patterns, str, "'splits'")
    return (*prefix, *(Split(pattern=each) for each in patterns))


def _read_added_tokens(listed: Json) -> tuple[AddedToken, ...]:
    tokens = []
    for text, entry in listed.items():
        what = f"the added token {text!r}"
        refuse_unknown(checked(entry, dict, what), ["id", *_MATCHING_KEYS], what)
        matching = Matching(**{key: required(entry, key, bool) for key in _MATCHING_KEYS})
        token_id = required(entry, "id", int)
        tokens.append(AddedToken(text=text, id=token_id, special=False, matching=matching))
    return tuple(tokens)
