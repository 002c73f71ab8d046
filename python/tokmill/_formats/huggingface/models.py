"""A tokenizer.json's model: its vocabulary by name, and its settings."""

from __future__ import annotations

import json
from typing import NamedTuple

from tokmill import _native
from tokmill._base.checked_json import Json, check_each, checked_id, damaged, optional, required
from tokmill._base.errors import refuse
from tokmill._formats.tokenizer_file import Vocabulary
from tokmill._tokenizer.decoding import byte_name
from tokmill._tokenizer.definition import UNKNOWN_PENALTY, Bpe, Fallback, Unigram, WordPiece


def kind_of(model: Json) -> str:
    """Returns the model's type, which is inferred for files from before tokenizers 0.10."""
    if "type" in model:
        return str(model["type"])
    if "merges" in model:
        return "BPE"
    return "Unigram" if "unk_id" in model else "WordPiece"


def check_options(model: Json) -> None:
    if (kind := kind_of(model)) not in ("BPE", "WordPiece", "Unigram"):
        refuse(f"the {kind} model")
    if model.get("dropout"):
        refuse("the BPE option dropout, which is random")
    if kind == "BPE" and "merges" not in model:
        raise damaged("'merges' is missing")


def read_vocabulary(model: Json) -> Vocabulary:
    """Reads the vocabulary in Python, for a file that the native parser did not take."""
    if kind_of(model) == "Unigram":
        return _read_scored_names(required(model, "vocab", list))
    vocab = required(model, "vocab", dict)
    check_each(vocab.values(), int, "the ids in 'vocab'")
    merges = []
    listed = required(model, "merges", list) if kind_of(model) == "BPE" else []
    for number, merge in enumerate(listed, 1):
        match merge.split(" ") if isinstance(merge, str) else merge:
            case [str(left), str(right)]:
                merges.append(((left + right).encode(), len(left.encode())))
            case _:
                raise damaged(f"merge {number} should be two tokens")
    names = _native.TokenList.of_pairs((name.encode(), token) for name, token in vocab.items())
    prefix = optional(model, "continuing_subword_prefix", str, "").encode()
    return Vocabulary(_native.NamedTokens(names, _native.TokenList.of_pairs(merges), len(prefix)))


def _read_scored_names(vocab: list[object]) -> Vocabulary:
    """Reads a Unigram vocabulary.

    Only the core rounds scores as tokenizers does, so they go to it as text once more.
    """
    found = _native.read_tokenizer_json(json.dumps({"model": {"vocab": vocab}}).encode())
    if found is None:
        raise damaged("each entry of 'vocab' should be a token and its score")
    return Vocabulary(*found[:2])


class ModelReader(NamedTuple):
    """Reads the settings of one file's model."""

    model: Json
    vocabulary: Vocabulary
    over_chars: bool
    space_symbol: str

    def id_of(self, name: str) -> int | None:
        return self.vocabulary.names.id_of(name.encode())

    def affixes(self) -> tuple[str, str]:
        prefix = optional(self.model, "continuing_subword_prefix", str, "")
        return prefix, optional(self.model, "end_of_word_suffix", str, "")

    def bpe(self, merges: _native.MergeList, fallback: Fallback) -> Bpe:
        prefix, suffix = self.affixes()
        if (prefix or suffix) and fallback.byte_ids:
            refuse("byte_fallback together with a word prefix or suffix")
        return Bpe(
            merges=merges,
            whole_pieces=bool(self.model.get("ignore_merges")),
            over_chars=self.over_chars,
            fallback=fallback,
            prefix=prefix,
            suffix=suffix,
        )

    def bpe_fallback(self) -> Fallback:
        if self._has_every_byte() and not any(self.affixes()):
            return Fallback()
        byte_ids = self._byte_ids()
        unknown = optional(self.model, "unk_token", str, None)
        fallback_names = list(map(byte_name, range(len(byte_ids))))
        if unknown is not None and (not byte_ids or None in byte_ids):
            fallback_names.append(unknown)
        for name in fallback_names:
            if self.vocabulary.names.is_in_a_merge(name.encode()):
                refuse(f"merges that use {name!r}")
        unknown_id = None if unknown is None else self.id_of(unknown)
        fuses = unknown_id is not None and bool(self.model.get("fuse_unk"))
        return Fallback(byte_ids=byte_ids, unknown=unknown_id, fuses_unknown=fuses)

    def wordpiece(self) -> WordPiece:
        max_chars = required(self.model, "max_input_chars_per_word", int)
        return WordPiece(
            unknown=self.id_of(required(self.model, "unk_token", str)),
            prefix=required(self.model, "continuing_subword_prefix", str),
            max_chars=checked_id(min(max_chars, 2**31), "'max_input_chars_per_word'"),
            over_chars=self.over_chars,
        )

    def unigram(self) -> Unigram:
        scores = self.vocabulary.scores
        unknown = optional(self.model, "unk_id", int, None)
        if not scores or (unknown is not None and unknown not in range(len(scores) // 8)):
            raise damaged("'vocab' should list tokens with their scores, and 'unk_id' one of them")
        byte_ids = () if self._has_every_byte() else self._byte_ids()
        return Unigram(
            scores=scores,
            unknown_score=min(memoryview(scores).cast("d")) - UNKNOWN_PENALTY,
            fallback=Fallback(byte_ids=byte_ids, unknown=unknown, fuses_unknown=True),
            over_chars=self.over_chars,
        )

    def _has_every_byte(self) -> bool:
        if self.over_chars:
            return False
        from tokmill._tokenizer.alphabet import to_printable

        return all(self.id_of(char) is not None for char in to_printable(bytes(range(256))))

    def _byte_ids(self) -> tuple[int | None, ...]:
        if not self.model.get("byte_fallback"):
            return ()
        if not self.over_chars:
            refuse("byte_fallback in a byte-level model that lacks a byte")
        if self.space_symbol != " " and self.id_of(self.space_symbol) is None:
            refuse(f"byte_fallback in a model with no token for its own {self.space_symbol!r}")
        return tuple(self.id_of(byte_name(byte)) for byte in range(256))
