"""The three ways to give text to the trainer."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING

from tokmill import _native
from tokmill._base.arguments import at_least, to_utf8
from tokmill._base.files import Paths
from tokmill._base.progress import progress_bar
from tokmill._corpus.batch import batches_of_texts
from tokmill._corpus.elsewhere import results_from
from tokmill._corpus.finding import find_sources
from tokmill._corpus.options import ReadKeywords, ReadOptions
from tokmill._corpus.planning import PART_SIZE, plan_parts
from tokmill._corpus.reading import detect_chat
from tokmill._corpus.sources import total_size
from tokmill._corpus.stats import ReadStats
from tokmill._training.counting import Counter, count_part
from tokmill._training.merging import OnMerge, learn
from tokmill._training.settings import Settings
from tokmill.core import Encoding

if TYPE_CHECKING:
    from typing_extensions import Unpack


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

    >>> pathlib.Path("corpus.txt").write_text("low lower lowest")
    16
    >>> tokmill.train("corpus.txt", vocab_size=259).encode("low")
    [257]

    Args:
        files: Paths, of any kind that `prepare` reads.
        vocab_size: How many tokens, counting the 256 bytes and the special tokens.
        pattern: What splits text into pieces: a regex, or the name of a model or an encoding.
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
    settings, options, stats = Settings.among(locals()), ReadOptions(**read_options), ReadStats()
    counter, sources = Counter(settings), find_sources(files, options, stats)
    options, size = detect_chat(sources, options), total_size(sources)
    with progress_bar(progress, "counting", size, lambda: stats.bytes_read):
        if executor is None or size is None:
            counter.add_sources(sources, options, stats)
        else:
            parts = plan_parts(sources, options, PART_SIZE)
            calls = (partial(count_part, settings, part, options) for part in parts)
            with results_from(executor, calls) as results:
                for _, future in results:
                    (pieces, offsets, counts), done = future.result()
                    counter.native.add_counts(
                        _native.Texts.of_buffer(pieces, offsets), counts.tolist()
                    )
                    stats.add(done)
    stats.warn_of_losses()
    return learn(counter, settings, progress, on_merge)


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
    """Like `train`, on documents that are read once, a few megabytes at a time.

    >>> tokmill.train_from_iterator(["low lower", "lowest"], vocab_size=259).encode("low")
    [257]
    """
    settings, stats = Settings.among(locals()), ReadStats()
    counter = Counter(settings)
    with progress_bar(progress, "counting", None, lambda: stats.bytes_read):
        counter.add_batches(batches_of_texts(texts, stats))
    return learn(counter, settings, progress, on_merge)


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

    >>> tokmill.train_from_counts({"low": 5, "lower": 2}, vocab_size=259).decode([256, 257])
    'lolow'
    """
    settings = Settings.among(locals())
    counter = Counter(settings)
    longest_first = sorted(map(str.encode, settings.special_tokens), key=len, reverse=True)
    special = re.compile(b"|".join(map(re.escape, longest_first)) or b"(?!)")
    pieces, weights = [], []
    for key, count in counts.items():
        if at_least(0, f"counts[{key!r}]", count) != count:
            raise ValueError(f"the count of {key!r} is over the limit of 2**62")
        stretches = special.split(to_utf8(key))
        pieces += stretches
        weights += [int(count)] * len(stretches)
    counter.native.add_counts(_native.Texts.of_objects(pieces, allow_bytes=True), weights)
    return learn(counter, settings, progress, on_merge)
