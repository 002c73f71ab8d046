"""A definition's stages, as the extension runs them."""

from __future__ import annotations

from tokmill import _native
from tokmill._patterns.known import grammar_of
from tokmill._tokenizer.stages.split import Split

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from tokmill._tokenizer.stages.stage import Normalizer, PreTokenizer


def compile_pipeline(
    normalizers: Sequence[Normalizer], pre_tokenizers: Sequence[PreTokenizer]
) -> _native.Pipeline:
    splits = [step for step in pre_tokenizers if isinstance(step, Split)]
    grammar = grammar_of([split.pattern for split in splits])
    steps = [
        step.compile(is_first=index == 0)
        for index, step in enumerate(pre_tokenizers)
        if grammar is None or step not in splits
    ]
    return _native.Pipeline(
        normalizers=[normalizer.compile() for normalizer in normalizers],
        pre_tokenizers=steps if grammar is None else [*steps, grammar],
    )
