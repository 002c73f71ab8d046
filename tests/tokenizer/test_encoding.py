"""Ids, against the real tiktoken."""

import base64
import gc
import random
import weakref

import numpy as np
import pytest
import tokmill
from hypothesis import given, settings
from hypothesis import strategies as st
from tokmill._patterns import known

from tests.support.oracles import BYTES, both, build_both
from tests.support.texts import CHINESE, any_text, documents, every_code_point, jumble, real_text

NAMES = tokmill.list_encoding_names()[:7]
FAMILIES = ["r50k_base", "cl100k_base", "o200k_base"]
VOCABULARIES = [*FAMILIES, "p50k_base"]  # the other names differ only in their special tokens


@pytest.mark.parametrize("name", NAMES)
def test_definition(name):
    ours, theirs = both(name)
    assert ours._mergeable_ranks == theirs._mergeable_ranks
    assert list(ours._special_tokens.items()) == list(theirs._special_tokens.items())
    assert (ours._pat_str, ours.n_vocab, ours.eot_token) == (
        theirs._pat_str,
        theirs.n_vocab,
        theirs.eot_token,
    )
    text = real_text() + " x".join(ours.special_tokens_set)
    ids = theirs.encode(text, allowed_special="all")
    assert ours.encode(text, allowed_special="all") == ids
    assert ours.decode(ids) == theirs.decode(ids)


@pytest.mark.parametrize("name", VOCABULARIES)
@pytest.mark.heavy
def test_every_code_point(name):
    ours, theirs = both(name)
    expected = theirs.encode_ordinary_batch(every_code_point(), num_threads=2)
    before = tokmill._native.kernel()
    for kernel in reversed(tokmill._native.available_kernels()):
        tokmill._native.choose_kernel(kernel)
        assert ours.encode_ordinary_batch(every_code_point()) == expected
    tokmill._native.choose_kernel(before)


@pytest.mark.parametrize("name", VOCABULARIES)
@settings(max_examples=200)
@given(text=any_text)
def test_any_text(name, kernel, text):
    ours, theirs = both(name)
    assert ours.encode_ordinary(text) == theirs.encode_ordinary(text)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_token_alone_and_in_company(name):
    """Neighbouring tokens meet at every kind of seam."""
    ours, theirs = both(name)
    words = [token.decode("utf-8", "ignore") for token in theirs.token_byte_values()]
    wide = [word for word in words if any(char >= "\u0800" for char in word)]
    rng = random.Random(0)
    for text in [" ".join(words), "".join(rng.choices(wide, k=50_000))]:
        assert ours.encode_ordinary(text) == theirs.encode_ordinary(text)


@pytest.mark.parametrize("name", FAMILIES)
def test_long_pieces(name):
    ours, theirs = both(name)
    rng = random.Random(1)
    for size in [*range(1, 70), 223, 224, 225, 511, 513, 3000, 20_000]:
        for alphabet in ["a", " ", "=-", "0123456789", "etaoinshr", CHINESE[:12], "абвгде"]:
            text = "".join(rng.choices(alphabet, k=size))
            assert ours.encode_ordinary(text) == theirs.encode_ordinary(text)
    text = base64.b64encode(rng.randbytes(50_000)).decode()
    assert ours.encode_ordinary(text) == theirs.encode_ordinary(text)


@pytest.mark.parametrize("seed", range(60))
def test_random_vocabularies(seed):
    """Shuffled ranks, gaps, unreachable tokens, and tokens that hold parts of characters."""
    rng = random.Random(seed)
    alphabet = ["ab", "abc ", "中文的a", "中丮乭のー "][seed % 4]
    source = "".join(rng.choices(alphabet, k=400)).encode()
    starts = [rng.randrange(len(source)) for _ in range(rng.choice([10, 60, 400]))]
    tokens = list(
        dict.fromkeys(
            [*BYTES, *(source[at : at + rng.choice([2, 2, 3, 3, 4, 5, 6, 9])] for at in starts)]
        )
    )
    ids = rng.sample(range(rng.choice([len(tokens), 70_000, 2**32 - 1])), len(tokens))
    pattern = rng.choice([known.R50K, known.O200K, r"[\s\S]+"])
    ours, theirs = build_both(pattern, dict(zip(tokens, ids, strict=True)))
    for size in [*range(1, 9), 20, 100, 2000] * 10:
        text = "".join(rng.choices(alphabet, k=size))
        assert ours.encode_ordinary(text) == theirs.encode_ordinary(text)
        assert ours.decode(ours.encode_ordinary(text)) == text
    assert [ours.encode_single_token(token) for token in tokens] == ids


@pytest.mark.parametrize("seed", range(150))
def test_merges_that_take_part_of_a_character(seed):
    """Starting from whole characters must not show, whichever of their bytes a neighbour wants."""
    rng = random.Random(seed)
    alphabet = rng.choice(["中丮文 ", "яюж a", "中яé😀"])
    tokens = list(BYTES)
    parts = [bytes([byte]) for byte in "".join(rng.choices(alphabet, k=200)).encode()]
    for _ in range(rng.choice([8, 20, 60])):  # joins neighbours, as training does
        at = rng.randrange(len(parts) - 1)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
        tokens.append(parts[at])
    tokens += [char.encode()[:size] for char in alphabet for size in (2, 3)]
    tokens = list(dict.fromkeys(tokens))
    tokens[256:] = rng.sample(tokens[256:], len(tokens) - 256)
    ours, theirs = build_both(r"[\s\S]+", {token: rank for rank, token in enumerate(tokens)})
    texts = ["".join(rng.choices(alphabet, k=rng.randint(1, 7))) for _ in range(200)]
    assert ours.encode_ordinary_batch(texts) == list(map(theirs.encode_ordinary, texts))


def test_a_merge_that_changes_all_before_it():
    """Each pair outranks the one on its left, so the piece's last byte decides its first token."""
    walk, seen = [0], set()
    while nexts := [b for b in range(40) if (walk[-1], b) not in seen]:
        seen.add((walk[-1], nexts[-1]))
        walk.append(nexts[-1])
    data = bytes(byte + 65 for byte in walk)
    ranks = BYTES | {data[at : at + 2]: 5000 - at for at in range(len(data) - 1)}
    ours, theirs = build_both(r"[\s\S]+", ranks)
    for end in (len(data), len(data) - 1, 700):
        assert ours.encode(data[:end].decode()) == theirs.encode(data[:end].decode())


def test_the_cache_survives_growing_and_overflowing(enc):
    _, theirs = both("r50k_base")
    rng = np.random.default_rng(0)
    letters = rng.integers(97, 123, 24_000_000, dtype=np.uint8)
    letters[rng.integers(0, len(letters), len(letters) // 12)] = 32
    texts = [row.tobytes().decode() for row in letters.reshape(1000, -1)]
    ids, offsets = enc.encode_batch_flat(texts + texts[:10], num_threads=1)
    for index in [*range(0, 1000, 37), 1009]:
        assert ids[offsets[index] : offsets[index + 1]].tolist() == theirs.encode_ordinary(
            texts[index % 1000]
        )


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_threads_change_nothing(name, threads):
    ours, theirs = both(name)
    long_text = "<|endoftext|>".join(jumble(seed, 3000) for seed in range(50))
    texts = ["", long_text, *documents(), "", CHINESE * 9000]
    expected = theirs.encode_batch(texts, allowed_special="all")
    assert ours.encode_batch(texts, num_threads=threads, allowed_special="all") == expected
    assert ours.encode(long_text, allowed_special="all") == expected[1]
    assert ours.count_batch(texts, num_threads=threads, allowed_special="all") == list(
        map(len, expected)
    )
    ids, offsets = ours.encode_batch_flat(texts, num_threads=threads, allowed_special="all")
    assert [part.tolist() for part in np.split(ids, offsets[1:-1])] == expected


@pytest.mark.parametrize("limit", [0x100, 0x10000, 0x10400])
def test_each_width_of_str_is_read_in_place(enc, limit):
    text = "".join(chr(code) for code in range(limit) if not 0xD800 <= code < 0xE000)
    assert enc.decode(enc.encode_ordinary(text)) == text


@pytest.mark.parametrize("surrogates", [[], [0xD83D], [0xDE00], [0xD83D, 0xDE00]], ids=str)
def test_two_byte_strings_keep_every_character(enc, kernel, surrogates):
    rng = random.Random(1)
    codes = [*range(0xD800), *range(0xE000, 0x10000), *[*range(0x80)] * 300, *[*range(0x800)] * 20]
    rng.shuffle(codes)
    chars = "".join(map(chr, codes))
    for begin in range(0, len(chars), 200):
        text = chars[begin : begin + 200] + "plain " * rng.randrange(20)
        at = rng.randrange(len(text))
        text = text[:at] + "".join(map(chr, surrogates)) + text[at:]
        mended = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        assert enc.decode_bytes(enc.encode_ordinary(text)) == mended.encode()


def test_new_pieces_with_an_id_for_each_byte_leave_their_neighbours_whole(kernel):
    """Such a piece of 32 bytes fills the hole that waits for its ids."""
    enc = tokmill.Encoding("bytes", pat_str=known.R50K, mergeable_ranks=BYTES, special_tokens={})
    rng = random.Random(1)
    words = (" " + "".join(rng.choices("abcdef", k=rng.randrange(1, 35))) for _ in range(20_000))
    text = "".join(word + " a" * rng.choice([0, 0, 1, 8, 9]) for word in words)
    assert enc.encode_ordinary(text) == [BYTES[bytes([byte])] for byte in text.encode()]


def test_an_id_may_decode_while_it_is_being_decoded(enc):
    class Nested:
        def __index__(self):
            assert enc.decode([17250] * 500) == "Hi" * 500
            return 995

    assert enc.decode([31373] * 100 + [Nested(), 0]) == "hello" * 100 + " world!"


def test_flat_options(enc):
    ids, offsets = enc.encode_batch_flat(["a b", "", "<|endoftext|>"], eot="after")
    assert (ids.dtype, offsets.dtype) == (np.uint16, np.int64)
    assert ids.tolist() == [64, 275, 50256, 50256, 27, 91, 437, 1659, 5239, 91, 29, 50256]
    assert offsets.tolist() == [0, 3, 4, 12]
    ids, _ = enc.encode_batch_flat(iter(["a"]), eot="before", dtype=np.int64)
    assert (ids.tolist(), ids.dtype) == ([50256, 64], np.int64)
    assert [array.tolist() for array in enc.encode_batch_flat([])] == [[], [0]]
    for wrong in [{"dtype": np.int16}, {"dtype": float}, {"eot": "both"}, {"num_threads": 0}]:
        with pytest.raises(ValueError, match=next(iter(wrong))):
            enc.encode_batch_flat(["a"], **wrong)
    for texts in ["one text", [None]]:
        with pytest.raises(TypeError):
            enc.encode_batch_flat(texts)


@pytest.mark.parametrize("name", FAMILIES)
@given(data=st.binary() | any_text.map(lambda text: text.encode("utf-8", "surrogatepass")[:-1]))
def test_any_bytes_make_a_round_trip(name, data):
    ours, theirs = both(name)
    assert ours.decode_bytes(ours.encode_bytes(data)) == data
    assert ours._encode_bytes(data) == theirs._encode_bytes(data)


def test_long_lists_of_ids_cost_the_collector_nothing_and_are_freed(enc):
    ids = enc.encode("word " * 1000)
    assert not gc.is_tracked(ids)
    ids.append(witness := set())
    is_alive = weakref.ref(witness)
    del ids, witness
    assert is_alive() is None
