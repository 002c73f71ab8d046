"""What a store is to be made from, and how. It pickles, to go to workers."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tokmill._base.arguments import at_least, check_threads, one_of
from tokmill._corpus.json_files import CHAT_FIELD
from tokmill._corpus.options import ReadOptions
from tokmill._facade import tokenizer_of
from tokmill._tokenizer.compiled import Tokenizer
from tokmill.core import Encoding

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Eot, Specials

SPLITS = ("train", "validation")


@dataclass
class Job:
    encoding: Encoding
    read: ReadOptions
    eot: Eot
    allowed_special: Specials
    max_tokens: int | None
    validation: float
    seed: int
    num_threads: int | None
    add_special_tokens: bool = False

    def __post_init__(self) -> None:
        one_of(("after", "before", None), "eot", self.eot)
        check_threads(self.num_threads)
        self.seed = at_least(0, "seed", self.seed)
        if self.max_tokens is not None:
            self.max_tokens = at_least(1, "max_tokens", self.max_tokens)
        if not 0 <= self.validation < 1:
            raise ValueError(
                f"`validation` must be a fraction from 0 to below 1, not {self.validation}"
            )
        self.tokenizer.ends(self.eot, self.add_special_tokens)  # which may need end-of-text
        self.tokenizer.added(self.allowed_special)  # which refuses one token outside a list
        if self.allowed_special != "all":
            self.allowed_special = sorted(self.allowed_special)
            if unknown := set(self.allowed_special) - self.encoding.special_tokens_set:
                raise ValueError(
                    f"{min(unknown)!r} is none of {self.encoding.name}'s special tokens"
                )
        if self.is_chat and (
            self.eot != "after" or self.allowed_special or self.add_special_tokens
        ):
            raise ValueError(
                "chat data has a fixed form: `eot` and `allowed_special` cannot be changed, "
                "nor `add_special_tokens`"
            )

    @property
    def tokenizer(self) -> Tokenizer:
        return tokenizer_of(self.encoding)

    @property
    def is_chat(self) -> bool:
        return self.read.field == CHAT_FIELD

    @property
    def splits(self) -> tuple[str, ...]:
        return SPLITS if self.validation else SPLITS[:1]

    def options(self) -> dict[str, Any]:
        """Returns all that shapes the store, besides the inputs and the tokenizer."""
        # It is listed only if set, or it would strand unfinished stores from before it.
        around = (
            {"add_special_tokens": list(self.tokenizer.around)} if self.add_special_tokens else {}
        )
        return {
            **asdict(self.read),
            "eot": self.eot,
            "allowed_special": self.allowed_special,
            "max_tokens": self.max_tokens,
            "validation": float(self.validation),
            "seed": self.seed,
            **around,
        }

    def held_out(self, part: int, first: int, count: int) -> NDArray[np.bool_]:
        """Returns which of a part's documents go to validation: a hash of seed, part and number."""
        if not self.validation:
            return np.zeros(count, dtype=bool)
        mixed = np.zeros(count, dtype=np.uint64)
        numbers = np.arange(first, first + count, dtype=np.uint64)
        for value in (np.uint64(self.seed), np.uint64(part), numbers):
            mixed = (mixed ^ value) + np.uint64(0x9E3779B97F4A7C15)  # and then SplitMix64
            for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
                mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
        return mixed < np.uint64(int(self.validation * 2**64))
