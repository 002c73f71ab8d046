"""The arguments that every way of training takes, checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from tokmill._base.arguments import at_least, one_of
from tokmill._pattern_argument import splits_for

TIE_BREAKS = ("ids", "huggingface", "lexicographic")
MAX_VOCAB_SIZE = 2_000_000


@dataclass
class Settings:
    vocab_size: int
    pattern: str
    special_tokens: Sequence[str]
    tie_break: str
    min_frequency: int
    min_piece_count: int
    max_token_length: int | None
    num_threads: int | None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Settings:
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        if isinstance(self.special_tokens, str):
            raise TypeError("`special_tokens` must be a sequence of strings; put one in a list")
        self.special_tokens = list(dict.fromkeys(self.special_tokens))
        self.splits = splits_for(self.pattern)
        one_of(TIE_BREAKS, "tie_break", self.tie_break)
        self.min_frequency = at_least(0, "min_frequency", self.min_frequency)
        self.min_piece_count = at_least(0, "min_piece_count", self.min_piece_count)
        if self.max_token_length is not None:
            self.max_token_length = at_least(1, "max_token_length", self.max_token_length)
        fewest = 256 + len(self.special_tokens)
        if not fewest <= self.vocab_size <= MAX_VOCAB_SIZE:
            raise ValueError(
                f"`vocab_size` must be from {fewest} (256 bytes and {fewest - 256} special) "
                f"to {MAX_VOCAB_SIZE:,}, not {self.vocab_size}"
            )
        self.vocab_size = at_least(fewest, "vocab_size", self.vocab_size)
