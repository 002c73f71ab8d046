"""Compiles a definition's normalizers and pre-tokenizers into a native pipeline."""

from __future__ import annotations

from tokmill import _native
from tokmill._patterns.known import GRAMMARS
from tokmill._tokenizer.stages.pre_tokenizers import Metaspace, Split, WhitespaceSplit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tokmill._tokenizer.stages.stage import Normalizer, PreTokenizer, Stage

MAX_STAGES = 64
_MAX_GRAMMAR_SPLITS = 3  # One grammar replaces at most this many Split stages.


def compile_pipeline(
    normalizers: Sequence[Normalizer], pre_tokenizers: Sequence[PreTokenizer]
) -> _native.Pipeline:
    if len(normalizers) + len(pre_tokenizers) > MAX_STAGES:
        raise ValueError(f"the tokenizer is over the limit of {MAX_STAGES} stages")
    native_normalizers = [
        native
        for index, normalizer in enumerate(normalizers)
        for native in normalizer.compile(space_symbol_after(normalizers[:index]))
    ]
    stages = [*normalizers, *pre_tokenizers]
    if space_symbol_after(stages) != " ":
        steps = [
            step.compile(index == 0, space_symbol_after(stages[: len(normalizers) + index]))
            for index, step in enumerate(pre_tokenizers)
        ]
        return _native.Pipeline(native_normalizers, _with_spaced_words(pre_tokenizers, steps))
    # A grammar needs text that is still whole, so it can only stand for the first splits.
    whole = 1 if pre_tokenizers and pre_tokenizers[0].keeps_whole else 0
    steps = [step.compile(is_first=True) for step in pre_tokenizers[:whole]]
    return _native.Pipeline(native_normalizers, steps + _compile_splits(pre_tokenizers[whole:]))


def _with_spaced_words(
    stages: Sequence[PreTokenizer], steps: list[_native.PreTokenizer]
) -> list[_native.PreTokenizer]:
    """Fuses the WhitespaceSplit and Metaspace that begin T5 and XLM-R, which is much faster."""
    match stages:
        case [
            WhitespaceSplit(),
            Metaspace(prepend_scheme="always", split=True, space_symbol=space_symbol),
            *_,
        ]:
            return [_native.SpacedWords(space_symbol), *steps[2:]]
    return steps


def space_symbol_after(stages: Sequence[Stage]) -> str:
    """Returns what stands for a space once these stages have run."""
    symbols = {stage.new_space_symbol for stage in stages if stage.new_space_symbol}
    if len(symbols) > 1:
        raise ValueError("tokmill does not reproduce a tokenizer with two symbols for a space")
    return symbols.pop() if symbols else " "


def _compile_splits(steps: Sequence[PreTokenizer]) -> list[_native.PreTokenizer]:
    for count in range(min(len(steps), _MAX_GRAMMAR_SPLITS), 0, -1):
        if grammar := GRAMMARS.get(_plain_patterns(steps[:count])):
            return [grammar.compile(), *(step.compile(is_first=False) for step in steps[count:])]

    compiled = [step.compile(is_first=False) for step in steps]
    if not steps or not isinstance(compiled[0], _native.RegexSplit):
        return compiled

    from tokmill._patterns.recognition import recognise

    for count in range(min(len(steps), _MAX_GRAMMAR_SPLITS), 0, -1):
        if grammar := recognise(compiled[:count]):
            return [grammar.compile(), *compiled[count:]]
    return compiled


def _plain_patterns(steps: Sequence[PreTokenizer]) -> tuple[str, ...]:
    """Returns the steps' patterns if they are plain splits that a grammar could replace, or ().

    A grammar's only pattern matches all text, so to keep its matches is to isolate them.
    """
    patterns = tuple(step.pattern for step in steps if isinstance(step, Split))
    isolate = list(steps) == [Split(pattern=pattern) for pattern in patterns]
    keeps = len(patterns) == 1 and list(steps) == [Split.keeping(patterns[0])]
    return patterns if isolate or keeps else ()
