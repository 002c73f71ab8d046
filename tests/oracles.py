"""The real tiktoken and tokenizers, and plain versions of what the C++ core does quickly."""

import os
from collections import Counter
from itertools import accumulate, pairwise
from pathlib import Path

import pytest
import tiktoken
import tokenizers
import tokmill
from tokmill._facade import tokenizer_of
from tokmill._formats import builtin, downloads
from tokmill._tokenizer.alphabet import GPT2_BYTE_ORDER, from_printable, to_printable


def both(name):
    """Returns our encoding of that name and tiktoken's, or skips if they would need a download."""
    vocabulary = builtin.BUILTIN_ENCODINGS[name].vocabulary
    url = builtin.rank_file_url(vocabulary)
    if not Path(os.environ["TIKTOKEN_CACHE_DIR"], downloads.cache_name(url)).exists():
        pytest.skip(
            f"{vocabulary} is not in TIKTOKEN_CACHE_DIR, and tests download nothing from OpenAI"
        )
    # tiktoken builds gpt2 from two other files, with the same result.
    return tokmill.get_encoding(name), tiktoken.get_encoding(
        "r50k_base" if name == "gpt2" else name
    )


def build_both(pattern, ranks, specials=None):
    arguments = {"pat_str": pattern, "mergeable_ranks": ranks, "special_tokens": specials or {}}
    return tokmill.Encoding("ours", **arguments), tiktoken.Encoding("theirs", **arguments)


BYTES = {bytes([byte]): byte for byte in range(256)}


def pieces(encoding, text, allowed=()):
    tokenizer = tokenizer_of(encoding)
    return tokenizer.pieces(text, tokenizer.added(allowed))


def byte_encoding(pattern, specials=None):
    return tokmill.Encoding(
        "", pat_str=pattern, mergeable_ranks=BYTES, special_tokens=specials or {}
    )


def tiktoken_pieces(pattern, text):
    """With every stretch of the text a token, each piece is one."""
    data = text.encode()
    edges = [0, *accumulate(len(char.encode()) for char in text)]
    tokens = dict.fromkeys([*BYTES, *(data[a:b] for a in edges for b in edges if a < b)])
    ranks = {token: rank for rank, token in enumerate(tokens)}
    theirs = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return theirs.decode_tokens_bytes(theirs.encode_ordinary(text))


def load_pre_tokenizer(pre_tokenizer, path):
    """Returns our encoding for a tokenizer.json with that pre-tokenizer, and no merges."""
    vocab = {to_printable(token): rank for token, rank in BYTES.items()}
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, []))
    theirs.pre_tokenizer = pre_tokenizer
    theirs.save(str(path))
    return tokmill.load_encoding(path)


def their_pieces(pre_tokenizer, text):
    return [from_printable(piece) for piece, _ in pre_tokenizer.pre_tokenize_str(text)]


def exported(encoding, path):
    """Returns the pre-tokenizer that tokenizers finds in our export."""
    encoding.save(path, "huggingface")
    return tokenizers.Tokenizer.from_file(str(path)).pre_tokenizer


def model_folder(name):
    """Returns the folder of a real model's tokenizer files, or skips."""
    folder = Path(os.environ.get("TOKMILL_TEST_TOKENIZERS", ""), name)
    if "TOKMILL_TEST_TOKENIZERS" not in os.environ or not folder.is_dir():
        pytest.skip(f"the folder that TOKMILL_TEST_TOKENIZERS names has no {name}")
    return folder


def naive_training(counts, merges, tie_break="ids", min_frequency=1, max_token_length=10**9):
    """Returns the merged tokens in order, recounting every pair at every step."""
    order = GPT2_BYTE_ORDER if tie_break == "huggingface" else range(256)
    ids = {bytes([byte]): index for index, byte in enumerate(order)}
    words = [([bytes([byte]) for byte in piece], count) for piece, count in counts.items()]
    for _ in range(merges):
        pairs = Counter()
        for word, count in words:
            for left, right in pairwise(word):
                if len(left + right) <= max_token_length:
                    pairs[left, right] += count
        top = max(pairs.values(), default=0)
        if top < max(min_frequency, 1):
            break
        tied = [pair for pair, count in pairs.items() if count == top]
        best = (
            max(tied)
            if tie_break == "lexicographic"
            else min(tied, key=lambda p: (ids[p[0]], ids[p[1]]))
        )
        ids[b"".join(best)] = len(ids)
        for word, _ in words:
            at = 0
            while at + 1 < len(word):
                if (word[at], word[at + 1]) == best:
                    word[at : at + 2] = [b"".join(best)]
                at += 1
    return list(ids)[256:]


def learned_tokens(encoding):
    ranks = encoding._mergeable_ranks
    return sorted(ranks, key=ranks.get)[256:]
