"""Finds the grammar that a chain of patterns means, however it is written.

A sample text picks out the one grammar that it could be. The two are then proved alike, over all
texts, from their automata.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from tokmill import _native
from tokmill._patterns.engine import compile_split
from tokmill._patterns.grammars import Grammar, every_grammar

# Every two grammars split this differently.
_SAMPLE = "it'sx WE'LL aB e\u0301x 1234567 !\n/ a中文。.a\n "


def _pieces(steps: Sequence[_native.PreTokenizer]) -> tuple[bytes | int, ...]:
    return tuple(_native.Pipeline([], steps).pieces(_SAMPLE, _native.AddedTokens([])))


@cache
def _by_pieces() -> dict[tuple[bytes | int, ...], Grammar]:
    return {_pieces([grammar.compile()]): grammar for grammar in every_grammar()}


def recognise(steps: Sequence[_native.PreTokenizer]) -> Grammar | None:
    splits = [step for step in steps if isinstance(step, _native.RegexSplit)]
    if len(splits) < len(steps):
        return None
    grammar = _by_pieces().get(_pieces(steps))
    if grammar is None or len(grammar.patterns()) != len(steps):
        return None
    for step, pattern in zip(splits, grammar.patterns(), strict=True):
        expected = compile_split(pattern)
        if not (isinstance(expected, _native.RegexSplit) and step.splits_like(expected)):
            return None
    return grammar
