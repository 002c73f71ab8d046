"""The `_pat_str` that other libraries use, with `_mergeable_ranks`, to rebuild a tokenizer.

An encoding has one only if tiktoken would give the same ids from those two.
"""

from __future__ import annotations

from tokmill._patterns.known import GRAMMARS
from tokmill._tokenizer.compiled import Tokenizer
from tokmill._tokenizer.definition import Bpe, Definition
from tokmill._tokenizer.stages.pre_tokenizers import Split


def pat_str(tokenizer: Tokenizer) -> str:
    definition = tokenizer.definition
    if definition.normalizers:
        raise _no_pat_str("it normalizes text before splitting it")
    if not all(token.special for token in definition.added_tokens):
        raise _no_pat_str("it finds added tokens that are not special before splitting")
    if not _splits_by_matches(definition):
        raise _no_pat_str("no single pattern splits text as it does")
    if not _merges_by_rank(tokenizer):
        raise _no_pat_str("its ids do not say in which order tokens merge")
    return definition.pattern


def _no_pat_str(reason: str) -> AttributeError:
    return AttributeError(
        f"this encoding has no _pat_str, since {reason}; save it as a tokenizer.json, and give the "
        "other library that"
    )


def _splits_by_matches(definition: Definition) -> bool:
    pattern, steps = definition.pattern, definition.pre_tokenizers
    if steps not in ((Split.keeping(pattern),), (Split(pattern=pattern),)):
        return False
    if (pattern,) in GRAMMARS:
        return True
    from tokmill._patterns import checks

    keeps_only_matches = steps == (Split.keeping(pattern),)
    has_same_pieces = keeps_only_matches or checks.matches_all_text(pattern)
    return has_same_pieces and not checks.repeats_empty_match(pattern)


def _merges_by_rank(tokenizer: Tokenizer) -> bool:
    """Returns whether merging by rank, as tiktoken does, gives this model's merges.

    Each token is only ever made by one pair, so it is enough that those pairs are the same.
    """
    definition, model = tokenizer.definition, tokenizer.definition.model
    if model == Bpe():
        return True
    if not isinstance(model, Bpe) or model != Bpe(
        merges=model.merges, whole_pieces=model.whole_pieces
    ):
        return False
    by_rank = Tokenizer(Definition(tokens=definition.tokens)).engine.merges().to_triples()
    longer_than_a_byte = sum(len(token) > 1 for token in definition.tokens.to_dict())
    reaches_all = model.whole_pieces or len(by_rank) == longer_than_a_byte
    return reaches_all and by_rank == tokenizer.engine.merges().to_triples()
