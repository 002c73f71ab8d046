"""Learns a vocabulary from the counts of pieces, and returns it as an Encoding."""

from __future__ import annotations

from tokmill import _native
from tokmill._base.errors import warn
from tokmill._base.progress import progress_bar
from tokmill._tokenizer.alphabet import GPT2_BYTE_ORDER
from tokmill._tokenizer.definition import Definition
from tokmill._training.counting import SUPERWORD_SPLITS, Counts
from tokmill._training.extending import extend
from tokmill._training.merging import MergeLearner, OnMerge
from tokmill._training.settings import Settings
from tokmill._training.weights import WeightedCounts
from tokmill.core import Encoding, definition_of, encoding_of


def learn(
    weighted: WeightedCounts, settings: Settings, progress: bool, on_merge: OnMerge | None
) -> Encoding:
    if len(weighted.counts[0]) == 0:
        raise ValueError("there is no text to train on: the corpus is empty")
    learner = MergeLearner(settings, weighted.unit, on_merge)
    base = settings.base_encoding
    wanted = settings.tokens_to_learn
    with progress_bar(progress, "merging ", wanted, lambda: learner.learned, in_bytes=False):
        if base is None:
            definition = _from_bytes(weighted.counts, learner)
        else:
            definition = extend(definition_of(base), weighted.counts[0], learner)

    first_special = settings.first_new_id + learner.learned
    specials = {text: first_special + index for index, text in enumerate(settings.special_tokens)}
    size = first_special + len(specials)
    if size < settings.vocab_size:
        warn(f"the corpus ran out of pairs at a vocabulary of {size}, not {settings.vocab_size}")
    definition = definition.with_special_tokens(specials)
    if base is None:
        return encoding_of(definition.named(f"bpe_{size}"))
    return encoding_of(definition.named(f"{base.name}_{size}"))


def _from_bytes(counts: Counts, learner: MergeLearner) -> Definition:
    settings = learner.settings
    alphabet = GPT2_BYTE_ORDER if settings.tie_break == "huggingface" else range(256)
    tokens = _native.TokenList.of_pairs((bytes([byte]), i) for i, byte in enumerate(alphabet))
    start = Definition(
        tokens=tokens, normalizers=settings.normalizers, pre_tokenizers=settings.splits
    )
    size = 256 + settings.tokens_to_learn
    if settings.superwords_from is None:
        return learner.continue_ranks(counts[0], start, size)
    words = learner.continue_ranks(counts[0], start, settings.superwords_from)
    superwords = learner.continue_ranks(counts[1], words, size, across_spaces=True)
    return superwords.replace(pre_tokenizers=SUPERWORD_SPLITS)
