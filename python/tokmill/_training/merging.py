"""Learning merges from the counts of pieces."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from tokmill import _native
from tokmill._base.errors import warn
from tokmill._base.progress import progress_bar
from tokmill._facade import encoding_of
from tokmill._tokenizer.alphabet import GPT2_BYTE_ORDER
from tokmill._tokenizer.definition import Definition
from tokmill._training.counting import Counter
from tokmill._training.settings import Settings
from tokmill.core import Encoding

OnMerge: TypeAlias = Callable[[bytes, bytes, int], object]

_MERGES_AT_ONCE = 256


def learn(
    counter: Counter, settings: Settings, progress: bool, on_merge: OnMerge | None
) -> Encoding:
    alphabet = GPT2_BYTE_ORDER if settings.tie_break == "huggingface" else list(range(256))
    wanted = settings.vocab_size - 256 - len(settings.special_tokens)
    token_bytes, learned = [bytes([byte]) for byte in alphabet], 0
    with progress_bar(progress, "merging ", wanted, lambda: learned, in_bytes=False):
        trainer = _native.Trainer(
            counter.native,
            alphabet,
            greatest_bytes_win=settings.tie_break == "lexicographic",
            min_frequency=settings.min_frequency,
            min_piece_count=settings.min_piece_count,
            max_token_size=settings.max_token_length or 2**62,
        )
        while merges := trainer.learn_merges(min(wanted - learned, _MERGES_AT_ONCE)):
            learned += len(merges)
            if on_merge is not None:
                for left, right, count in merges:
                    token_bytes.append(token_bytes[left] + token_bytes[right])
                    on_merge(token_bytes[left], token_bytes[right], count)
    tokens = trainer.tokens()
    del trainer
    specials = {text: len(tokens) + index for index, text in enumerate(settings.special_tokens)}
    size = len(tokens) + len(specials)
    if learned < wanted:
        warn(f"the corpus ran out of pairs at a vocabulary of {size}, not {settings.vocab_size}")
    definition = Definition(tokens=tokens, pre_tokenizers=settings.splits)
    return encoding_of(definition.with_special_tokens(specials).named(f"bpe_{size}"))
