"""The public training functions: from files, from an iterator, and from counts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import compress, repeat
from typing import TYPE_CHECKING

from tokmill import _native
from tokmill._base.arguments import check_not_single_text, checked_int, to_utf8
from tokmill._base.files import Paths, StrPath, names_in
from tokmill._base.progress import progress_bar
from tokmill._corpus.batch import batches_of_texts
from tokmill._corpus.finding import find_inputs
from tokmill._corpus.iterators import texts_of
from tokmill._corpus.locations import without_secrets
from tokmill._corpus.options import ReadKeywords, ReadOptions
from tokmill._corpus.sources import total_size
from tokmill._corpus.stats import ReadStats
from tokmill._training.counting import Counter, Counts, splittings_for
from tokmill._training.learning import learn
from tokmill._training.merging import OnMerge
from tokmill._training.settings import DEFAULT_PATTERN, DEFAULT_SPECIALS, Settings
from tokmill._training.weights import Input, WeightedCounts, apply_weights, checked_weights
from tokmill.core import Encoding

if TYPE_CHECKING:
    from typing_extensions import Unpack


def train(
    files: Paths,
    vocab_size: int,
    *,
    pattern: str = DEFAULT_PATTERN,
    special_tokens: Sequence[str] = DEFAULT_SPECIALS,
    base: Encoding | StrPath | None = None,
    superwords_from: int | None = None,
    whole_characters: bool = False,
    weights: Sequence[float] | None = None,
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
    """Trains a BPE vocabulary on files, folders or globs.

    >>> pathlib.Path("corpus.txt").write_text("low lower lowest")
    16
    >>> tokmill.train("corpus.txt", vocab_size=259).encode("low")
    [257]

    Args:
        files: Paths, of any kind that `prepare` reads.
        vocab_size: How many tokens, counting the 256 bytes or the base's, and the special tokens.
        pattern: What splits text into pieces: a regex, or the name of a model or an encoding.
        special_tokens: These divide the text, enter no merge, and take the last ids.
        base: An encoding to add tokens to, or what `load_encoding` takes. It keeps its ids, its
            pattern and its special tokens, and gets no others unless they are named.
        superwords_from: Train this many tokens as usual, and the rest across spaces.
        whole_characters: Make no token that joins parts of different characters.
        weights: The share of the counts that each of `files` gets, whatever its size.
        tie_break: Among equal counts: "ids" as rustbpe, "huggingface", or "lexicographic".
        min_frequency: Stop when no pair occurs this often.
        min_piece_count: Leave out the pieces that occur less often than this.
        max_token_length: Make no token of more bytes than this.
        num_threads: How many cores to use; all by default.
        executor: Counts parts of the input in other processes or on other machines.
        progress: Show progress bars.
        on_merge: Called with each merge's left bytes, right bytes and count.
        read_options: How files are read, as in `prepare`.
    """
    settings = Settings(
        vocab_size=vocab_size,
        pattern=pattern,
        special_tokens=special_tokens,
        base=base,
        superwords_from=superwords_from,
        whole_characters=whole_characters,
        tie_break=tie_break,
        min_frequency=min_frequency,
        min_piece_count=min_piece_count,
        max_token_length=max_token_length,
        num_threads=num_threads,
    )
    options = ReadOptions.of_keywords(read_options)
    stats = ReadStats()
    names = names_in(files)
    weights = None if weights is None else checked_weights(weights, len(names))
    inputs = find_inputs(names, options, stats)
    counter = Counter(splittings_for(settings), settings.num_threads)
    count = partial(counter.count_files, options=options, stats=stats, executor=executor)
    used = compress(inputs, weights or repeat(True))
    sources = [source for found in used for source in found]
    with progress_bar(progress, "counting", total_size(sources), lambda: stats.bytes_read):
        if weights is None:
            weighted = WeightedCounts(count(sources))
        else:
            named = zip(map(without_secrets, names), inputs, strict=True)
            weighted = apply_weights(
                [Input(name, partial(count, found)) for name, found in named], weights
            )
    stats.warn_of_losses()
    return learn(weighted, settings, progress, on_merge)


def train_from_iterator(
    texts: Iterable[str | bytes] | Iterable[Iterable[str | bytes]],
    vocab_size: int,
    *,
    pattern: str = DEFAULT_PATTERN,
    special_tokens: Sequence[str] = DEFAULT_SPECIALS,
    base: Encoding | StrPath | None = None,
    superwords_from: int | None = None,
    whole_characters: bool = False,
    weights: Sequence[float] | None = None,
    tie_break: str = "ids",
    min_frequency: int = 1,
    min_piece_count: int = 1,
    max_token_length: int | None = None,
    num_threads: int | None = None,
    progress: bool = False,
    on_merge: OnMerge | None = None,
) -> Encoding:
    """Like `train`, on documents that are read once, a few megabytes at a time.

    With `weights`, `texts` holds an iterable of documents, or one document, for each weight.

    >>> tokmill.train_from_iterator(["low lower", "lowest"], vocab_size=259).encode("low")
    [257]
    """
    settings = Settings(
        vocab_size=vocab_size,
        pattern=pattern,
        special_tokens=special_tokens,
        base=base,
        superwords_from=superwords_from,
        whole_characters=whole_characters,
        tie_break=tie_break,
        min_frequency=min_frequency,
        min_piece_count=min_piece_count,
        max_token_length=max_token_length,
        num_threads=num_threads,
    )
    stats = ReadStats()
    counter = Counter(splittings_for(settings), settings.num_threads)

    def count(documents: Iterable[object]) -> Counts:
        return counter.count_batches(batches_of_texts(texts_of(documents), stats))

    with progress_bar(progress, "counting", None, lambda: stats.bytes_read):
        if weights is None:
            weighted = WeightedCounts(count(texts))
        else:
            check_not_single_text(texts)
            groups = [[each] if isinstance(each, (str, bytes)) else each for each in texts]
            inputs = [Input(f"input {i}", partial(count, each)) for i, each in enumerate(groups)]
            weighted = apply_weights(inputs, checked_weights(weights, len(inputs)))
    return learn(weighted, settings, progress, on_merge)


def train_from_counts(
    counts: Mapping[str, int] | Mapping[bytes, int],
    vocab_size: int,
    *,
    pattern: str = DEFAULT_PATTERN,
    special_tokens: Sequence[str] = DEFAULT_SPECIALS,
    base: Encoding | StrPath | None = None,
    whole_characters: bool = False,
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
    settings = Settings(
        vocab_size=vocab_size,
        pattern=pattern,
        special_tokens=special_tokens,
        base=base,
        whole_characters=whole_characters,
        tie_break=tie_break,
        min_frequency=min_frequency,
        min_piece_count=min_piece_count,
        max_token_length=max_token_length,
        num_threads=num_threads,
    )
    dividers = [token.text.encode() for token in splittings_for(settings)[0].added_tokens]
    longest_first = sorted(dividers, key=len, reverse=True)
    special = re.compile(b"|".join(map(re.escape, longest_first)) or b"(?!)")
    pieces, weights = [], []
    for key, count in counts.items():
        if checked_int(0, f"counts[{key!r}]", count) != count:
            raise ValueError(f"the count of {key!r} is over the limit of 2**62")
        parts = special.split(to_utf8(key))
        pieces += parts
        weights += [int(count)] * len(parts)
    table = _native.PieceTable()
    table.add_counted(_native.Texts.of_objects(pieces, allow_bytes=True), weights)
    return learn(WeightedCounts([table]), settings, progress, on_merge)
