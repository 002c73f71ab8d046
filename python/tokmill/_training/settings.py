"""The arguments that every way of training takes, checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tokmill._base.arguments import check_choice, check_threads, checked_int
from tokmill._base.files import StrPath
from tokmill._loading.encodings import as_encoding
from tokmill._loading.patterns import stages_for_training
from tokmill._tokenizer.definition import END_OF_TEXT
from tokmill.core import Encoding, definition_of

TIE_BREAKS = ("ids", "huggingface", "lexicographic")
MAX_VOCAB_SIZE = 2_000_000


class _DefaultPattern(str):
    """The default `pattern`. Its type tells it from the same value given by a caller.

    With a `base`, the defaults give way to the base's own pattern and special tokens.
    """


class _DefaultSpecials(tuple[str, ...]):
    """The default `special_tokens`, told from a caller's in the same way."""


DEFAULT_PATTERN = _DefaultPattern("r50k_base")
DEFAULT_SPECIALS = _DefaultSpecials([END_OF_TEXT])


@dataclass(kw_only=True)
class Settings:
    """The arguments of a training call, checked, with the base and the pattern resolved."""

    vocab_size: int
    pattern: str
    special_tokens: Sequence[str]  # once checked, only those that need a new id
    base: Encoding | StrPath | None
    whole_characters: bool
    tie_break: str
    min_frequency: int
    min_piece_count: int
    max_token_length: int | None
    num_threads: int | None
    superwords_from: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.special_tokens, str):
            raise TypeError("`special_tokens` must be a sequence of strings; put one in a list")
        check_choice(TIE_BREAKS, "tie_break", self.tie_break)
        check_threads(self.num_threads)
        self.min_frequency = checked_int(0, "min_frequency", self.min_frequency)
        self.min_piece_count = checked_int(0, "min_piece_count", self.min_piece_count)
        if self.max_token_length is not None:
            self.max_token_length = checked_int(1, "max_token_length", self.max_token_length)
        self.splits, normalizers = stages_for_training(self.pattern)
        # Superwords get a pattern of their own, whose name brings no normalizer.
        self.normalizers = normalizers if self.superwords_from is None else ()
        self.base_encoding = None if self.base is None else self._load_base(self.base)
        self.special_tokens = list(dict.fromkeys(self.special_tokens))
        self._check_sizes()

    @property
    def first_new_id(self) -> int:
        return 256 if self.base_encoding is None else self.base_encoding.n_vocab

    @property
    def tokens_to_learn(self) -> int:
        return self.vocab_size - self.first_new_id - len(self.special_tokens)

    def _load_base(self, base: Encoding | StrPath) -> Encoding:
        if not isinstance(self.pattern, _DefaultPattern):
            raise ValueError("`base` keeps its own pattern; leave `pattern` out")
        if self.superwords_from is not None:
            raise ValueError(
                "`base` keeps its own pattern, and `superwords_from` needs another; give only one"
            )
        encoding = as_encoding(base)
        definition_of(encoding).require_plain_bpe("training from a `base`")
        given = () if isinstance(self.special_tokens, _DefaultSpecials) else self.special_tokens
        self.special_tokens = [text for text in given if text not in encoding.special_tokens_set]
        for token in definition_of(encoding).named_tokens:
            if token.text in self.special_tokens:
                raise ValueError(
                    f"`base` has {token.text!r} as a token that is not special; "
                    "leave it out of `special_tokens`"
                )
        return encoding

    def _check_sizes(self) -> None:
        specials = len(self.special_tokens)
        fewest = self.first_new_id + specials
        if not fewest <= self.vocab_size <= MAX_VOCAB_SIZE:
            old = "256 bytes" if self.base is None else f"the base's {self.first_new_id}"
            raise ValueError(
                f"`vocab_size` must be from {fewest} ({old} and {specials} special) "
                f"to {MAX_VOCAB_SIZE:,}, not {self.vocab_size}"
            )
        self.vocab_size = checked_int(fewest, "vocab_size", self.vocab_size)
        if self.superwords_from is None:
            return
        self.superwords_from = checked_int(256, "superwords_from", self.superwords_from)
        if self.superwords_from >= self.vocab_size - specials:
            raise ValueError(
                f"`superwords_from={self.superwords_from}` leaves no room for superwords; it must "
                f"be below {self.vocab_size - specials}, which is `vocab_size` less the specials"
            )
