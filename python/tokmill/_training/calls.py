"""Training a byte-level BPE vocabulary: count the pieces, then learn merges from the counts."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, TypeAlias

from tokmill import _native
from tokmill._arguments import at_least, native_threads, one_of, to_utf8
from tokmill._corpus.batch import Batch, Tally, batches_of_texts
from tokmill._corpus.options import ReadKeywords, ReadOptions
from tokmill._corpus.reading import detect_chat, read_batches
from tokmill._corpus.sources import PART_SIZE, Paths, Source, find_sources, plan_parts, total_size
from tokmill._progress import progress_bar
from tokmill._vocab.alphabet import GPT2_BYTE_ORDER
from tokmill._vocab.loading import resolve_pattern
from tokmill._vocab.patterns import compile_pattern
from tokmill.core import Encoding

if TYPE_CHECKING:
    from typing_extensions import Unpack

OnMerge: TypeAlias = Callable[[bytes, bytes, int], object]

TIE_BREAKS = ("ids", "huggingface", "lexicographic")
MAX_VOCAB_SIZE = 2_000_000
_MERGES_AT_ONCE = 256


@dataclass
class _Settings:
    vocab_size: int
    pattern: str
    special_tokens: Sequence[str]
    tie_break: str
    min_frequency: int
    min_piece_count: int
    max_token_length: int | None
    num_threads: int | None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> _Settings:
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        if isinstance(self.special_tokens, str):
            raise TypeError("special_tokens must be a sequence of strings; put one in a list")
        self.special_tokens = list(dict.fromkeys(self.special_tokens))
        self.pattern = resolve_pattern(self.pattern)
        one_of(TIE_BREAKS, "tie_break", self.tie_break)
        self.min_frequency = at_least(0, "min_frequency", self.min_frequency)
        self.min_piece_count = at_least(0, "min_piece_count", self.min_piece_count)
        if self.max_token_length is not None:
            self.max_token_length = at_least(1, "max_token_length", self.max_token_length)
        fewest = 256 + len(self.special_tokens)
        if not fewest <= self.vocab_size <= MAX_VOCAB_SIZE:
            raise ValueError(
                f"vocab_size must be from {fewest} (256 bytes and {fewest - 256} special) "
                f"to {MAX_VOCAB_SIZE:,}, not {self.vocab_size}"
            )
        self.vocab_size = at_least(fewest, "vocab_size", self.vocab_size)


class _Counter:
    def __init__(self, settings: _Settings) -> None:
        specials = [(text, 0, False, False) for text in settings.special_tokens]
        self._rules = _native.SpecialRules(specials, [], [])
        self._pattern = compile_pattern(settings.pattern, {})
        threads = native_threads(settings.num_threads)
        self.native = _native.PieceCounter(self._pattern, self._rules, threads)

    def add_batches(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            self.native.add_texts(batch.native())

    def add_sources(self, sources: list[Source], options: ReadOptions, tally: Tally) -> None:
        def find_cut(text: bytes) -> int:
            return self._pattern.last_cut(text, self._rules)

        self.add_batches(read_batches(sources, options, tally, find_cut))


def _count_part(settings: _Settings, sources: list[Source], options: ReadOptions) -> Any:
    counter, tally = _Counter(settings), Tally()
    counter.add_sources(sources, options, tally)
    return counter.native.take_counts(), tally


def _learn(
    counter: _Counter, settings: _Settings, progress: bool, on_merge: OnMerge | None
) -> Encoding:
    alphabet = GPT2_BYTE_ORDER if settings.tie_break == "huggingface" else list(range(256))
    wanted = settings.vocab_size - 256 - len(settings.special_tokens)
    spellings, learned = [bytes([byte]) for byte in alphabet], 0
    with progress_bar(progress, "merging ", wanted, lambda: learned, in_bytes=False):
        trainer = _native.Trainer(
            counter.native,
            alphabet,
            settings.tie_break == "lexicographic",
            settings.min_frequency,
            settings.min_piece_count,
            settings.max_token_length or 2**62,
        )
        while merges := trainer.learn_merges(min(wanted - learned, _MERGES_AT_ONCE)):
            learned += len(merges)
            if on_merge is not None:
                for left, right, count in merges:
                    spellings.append(spellings[left] + spellings[right])
                    on_merge(spellings[left], spellings[right], count)
    tokens = trainer.tokens()
    del trainer
    specials = {text: len(tokens) + index for index, text in enumerate(settings.special_tokens)}
    size = len(tokens) + len(specials)
    if learned < wanted:
        warnings.warn(
            f"the corpus ran out of pairs at a vocabulary of {size}, not {settings.vocab_size}",
            stacklevel=3,
        )
    return Encoding._from_tokens(f"bpe_{size}", settings.pattern, tokens, specials, {})


def train(
    files: Paths,
    vocab_size: int,
    *,
    pattern: str = "r50k_base",
    special_tokens: Sequence[str] = ("<|endoftext|>",),
    tie_break: str = "ids",
    min_frequency: int = 1,
    min_piece_count: int = 1,
    max_token_length: int | None = None,
    num_threads: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
    on_merge: OnMerge | None = None,
    **read_options: Unpack[ReadKeywords],
) -> Encoding:
    """Trains a byte-level BPE vocabulary on files, folders or globs.

    Args:
        files: Paths, of any kind that `prepare` reads.
        vocab_size: How many tokens, counting the 256 bytes and the special tokens.
        pattern: An encoding's name, or a regex, that splits text into pieces.
        special_tokens: These divide the text, enter no merge, and take the last ids.
        tie_break: Among equal counts: "ids" as rustbpe, "huggingface", or "lexicographic".
        min_frequency: Stop when no pair occurs this often.
        min_piece_count: Leave out the pieces that occur less often than this.
        max_token_length: Make no token of more bytes than this.
        num_threads: How many cores to count with; all by default.
        executor: Counts parts of the input in other processes or on other machines.
        progress: Show progress bars.
        on_merge: Called with each merge's left bytes, right bytes and count.
        read_options: How files are read, as in `prepare`.
    """
    settings, options, tally = _Settings.among(locals()), ReadOptions(**read_options), Tally()
    counter, sources = _Counter(settings), find_sources(files, options)
    options, size = detect_chat(sources, options), total_size(sources)
    with progress_bar(progress, "counting", size, lambda: tally.bytes_read):
        if executor is None or size is None:
            counter.add_sources(sources, options, tally)
        else:
            parts = plan_parts(sources, options, PART_SIZE)
            # No list of the futures is kept, so each part's counts are freed once added.
            submitted = (executor.submit(_count_part, settings, part, options) for part in parts)
            for future in as_completed(submitted):
                (pieces, offsets, counts), done = future.result()
                counter.native.add_counts(_native.Texts.of_buffer(pieces, offsets), counts.tolist())
                tally.add(done)
    tally.warn_of_skipped()
    return _learn(counter, settings, progress, on_merge)


def train_from_iterator(
    texts: Iterable[str | bytes],
    vocab_size: int,
    *,
    pattern: str = "r50k_base",
    special_tokens: Sequence[str] = ("<|endoftext|>",),
    tie_break: str = "ids",
    min_frequency: int = 1,
    min_piece_count: int = 1,
    max_token_length: int | None = None,
    num_threads: int | None = None,
    progress: bool = False,
    on_merge: OnMerge | None = None,
) -> Encoding:
    """Like `train`, on documents that are read once, a few megabytes at a time."""
    settings, tally = _Settings.among(locals()), Tally()
    counter = _Counter(settings)
    with progress_bar(progress, "counting", None, lambda: tally.bytes_read):
        counter.add_batches(batches_of_texts(texts, tally))
    return _learn(counter, settings, progress, on_merge)


def train_from_counts(
    counts: Mapping[str, int] | Mapping[bytes, int],
    vocab_size: int,
    *,
    pattern: str = "r50k_base",
    special_tokens: Sequence[str] = ("<|endoftext|>",),
    tie_break: str = "ids",
    min_frequency: int = 1,
    min_piece_count: int = 1,
    max_token_length: int | None = None,
    num_threads: int | None = None,
    progress: bool = False,
    on_merge: OnMerge | None = None,
) -> Encoding:
    """Like `train`, on pieces and their counts: `{"low": 5, "lower": 2}`.

    Special tokens divide a piece, but `pattern` does not: it is only for the resulting Encoding.
    """
    settings = _Settings.among(locals())
    counter = _Counter(settings)
    longest_first = sorted(map(str.encode, settings.special_tokens), key=len, reverse=True)
    special = re.compile(b"|".join(map(re.escape, longest_first)) or b"(?!)")
    pieces, weights = [], []
    for key, count in counts.items():
        if at_least(0, f"the count of {key!r}", count) != count:
            raise ValueError(f"the count of {key!r} is over the limit of 2**62")
        parts = special.split(to_utf8(key))
        pieces += parts
        weights += [int(count)] * len(parts)
    counter.native.add_counts(_native.Texts.of_objects(pieces, True), weights)
    return _learn(counter, settings, progress, on_merge)
