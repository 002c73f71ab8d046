"""Training as it is defined, recounting every pair at every step."""

import codecs
from collections import Counter
from fractions import Fraction
from itertools import pairwise

from tokmill._tokenizer.alphabet import GPT2_BYTE_ORDER


def is_whole_characters(token):
    """Valid UTF-8, or the start of one character."""
    try:
        text, used = codecs.utf_8_decode(token, "strict", False)
    except UnicodeDecodeError:
        return False
    is_start_of_surrogate = token >= b"\xed\xa0" and token[0] == 0xED
    return used == len(token) or not (text or is_start_of_surrogate)


def replace(word, pair):
    at = 0
    while at + 1 < len(word):
        if (word[at], word[at + 1]) == pair:
            word[at : at + 2] = [b"".join(pair)]
        at += 1


def naive_merges(
    words,
    ids,
    tie_break="ids",
    min_frequency=1,
    max_token_length=10**9,
    whole_characters=False,
    allows=lambda token: True,
):
    """Yields each new token with its count.

    `words` are lists of tokens with their counts, and None in one merges with nothing.
    """
    ids = dict(ids)

    def may_join(left, right):
        if left is None or right is None or len(left + right) > max_token_length:
            return False
        return allows(left + right) and (is_whole_characters(left + right) or not whole_characters)

    while True:
        pairs = Counter()
        for word, count in words:
            for pair in pairwise(word):
                pairs[pair] += count
        pairs = {pair: count for pair, count in pairs.items() if may_join(*pair)}
        top = max(pairs.values(), default=0)
        if top < max(min_frequency, 1):
            return
        tied = [pair for pair, count in pairs.items() if count == top]
        by_ids = min(tied, key=lambda pair: (ids[pair[0]], ids[pair[1]]))
        best = max(tied) if tie_break == "lexicographic" else by_ids
        ids[b"".join(best)] = max(ids.values()) + 1
        for word, _ in words:
            replace(word, best)
        yield b"".join(best), top


def byte_ids(tie_break="ids"):
    order = GPT2_BYTE_ORDER if tie_break == "huggingface" else range(256)
    return {bytes([byte]): index for index, byte in enumerate(order)}


def first_tokens(merges, count):
    return [token for _, (token, _) in zip(range(count), merges, strict=False)]


def naive_training(counts, merges, tie_break="ids", **limits):
    """Returns the merged tokens in order."""
    words = [([bytes([byte]) for byte in piece], count) for piece, count in counts.items()]
    return first_tokens(naive_merges(words, byte_ids(tie_break), tie_break, **limits), merges)


def naive_encoding(piece, ranks):
    word = [bytes([byte]) for byte in piece]
    while found := [
        (ranks[a + b], at) for at, (a, b) in enumerate(pairwise(word)) if a + b in ranks
    ]:
        _, at = min(found)
        word[at : at + 2] = [word[at] + word[at + 1]]
    return word


def weighted(inputs, weights):
    """Sums counts so that each input has its weight's share of the bytes, in steps of 1/256."""
    sizes = [sum(len(piece) * count for piece, count in counts.items()) for counts in inputs]
    factors = [Fraction(weight) / size for weight, size in zip(weights, sizes, strict=True)]
    least, total = min(filter(None, factors)), Counter()
    for counts, factor in zip(inputs, factors, strict=True):
        for piece, count in counts.items():
            total[piece] += count * Fraction(round(256 * factor / least), 256)
    return +total
