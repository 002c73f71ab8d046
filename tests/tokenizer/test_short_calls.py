"""The shortcuts for short calls, and for many short texts, give what the long way does."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiktoken
import tokmill

SPECIALS = {f"<{letter}>": 300 + i for i, letter in enumerate("abcdef")}
TEXTS = ["plain", "x <a> y", "<b><c>", "<f> and other"]


def tiny(module):
    ranks = {bytes([byte]): byte for byte in range(256)}
    return module.Encoding(
        "tiny", pat_str=r"\S+|\s", mergeable_ranks=ranks, special_tokens=SPECIALS
    )


def outcome(call, *arguments, **keywords):
    try:
        return np.asarray(call(*arguments, **keywords)).tolist()
    except ValueError:
        return "refused"


def compare_on_random_keywords(ours, theirs, seed):
    """There are far more choices than are kept, and the caller changes its sets between calls."""
    rng, allowed, disallowed = random.Random(seed), set(), []
    for _ in range(400):
        allowed ^= {rng.choice(list(SPECIALS))}
        disallowed[:] = rng.sample([*SPECIALS, "other"], rng.randrange(3))
        keywords = {
            "allowed_special": rng.choice(["all", allowed, frozenset(allowed), set()]),
            "disallowed_special": rng.choice(["all", (), disallowed, tuple(disallowed)]),
        }
        for text in TEXTS:
            expected = outcome(theirs.encode, text, **keywords)
            assert outcome(ours.encode, text, **keywords) == expected
            assert outcome(ours.encode_to_numpy, text, **keywords) == expected
            as_batch = expected if expected == "refused" else [expected]
            assert outcome(ours.encode_batch, [text], **keywords) == as_batch
            allowing = {"allowed_special": keywords["allowed_special"]}
            as_text = theirs.encode(text, disallowed_special=(), **allowing)
            assert ours.count(text, **allowing) == len(as_text)


@pytest.mark.parametrize("seed", range(5))
def test_keywords_mean_what_they_do_to_tiktoken(seed):
    compare_on_random_keywords(tiny(tokmill), tiny(tiktoken), seed)


def test_threads_share_what_keywords_mean():
    ours, theirs = tiny(tokmill), tiny(tiktoken)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: compare_on_random_keywords(ours, theirs, seed), range(4)))


def test_a_collection_of_another_type_is_read_at_each_call():
    ours, allowed = tiny(tokmill), {"<a>": None}
    view = allowed.keys()
    assert ours.count("<a>", allowed_special=view) == 1
    allowed.clear()
    assert ours.count("<a>", allowed_special=view) == 3


def test_a_function_outlives_its_encoding():
    encode = tiny(tokmill)._encode
    assert encode("<a>", "all", (), False) == [300]
    with pytest.raises(TypeError, match="number of arguments"):
        encode("<a>")


def random_word(rng):
    return "".join(rng.choices("abcdeinrstü語", k=rng.choice([1, 2, 4, 9, 20, 40])))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("words_in_a_text", [2, 30, 300])
def test_new_pieces_wait_for_those_of_later_texts(enc, seed, words_in_a_text):
    """The cache starts empty, and grows on the way. Some texts are empty, and some words repeat."""
    rng = random.Random(seed)
    words = [random_word(rng) for _ in range(8000)]
    texts = [
        " ".join(rng.choices(words, k=rng.randrange(words_in_a_text)))
        for _ in range(20_000 // words_in_a_text)
    ]
    expected = [enc.encode_ordinary(text) for text in texts]
    ids, offsets = enc.with_special_tokens([]).encode_batch_flat(texts, eot="after")
    assert [row.tolist() for row in np.split(ids, offsets[1:-1])] == [
        [*row, enc.eot_token] for row in expected
    ]
    assert enc.with_special_tokens([]).count_batch(texts) == [len(row) for row in expected]


def test_a_refused_batch_leaves_nothing_waiting(enc):
    fresh = enc.with_special_tokens([])
    with pytest.raises(ValueError, match="disallowed"):
        fresh.encode_batch(["zqxjv wvkqz", "qqzzy <|endoftext|>"])
    assert fresh.encode_batch(["vvqx", "zqxjv"]) == [enc.encode("vvqx"), enc.encode("zqxjv")]


def test_each_token_is_found_and_nothing_near_it(enc):
    ids = {enc.decode_single_token_bytes(token): token for token in range(50256)}
    for token in ids:
        for near in (token, token + b"\0", token[1:], token[:-1] + b"\xff"):
            if near in ids:
                assert enc.encode_single_token(near) == ids[near]
            else:
                assert enc._find_token(near) is None


def test_a_batch_reports_its_first_fault():
    only_a = tokmill.Encoding("a", pat_str=".", mergeable_ranks={b"a": 0}, special_tokens={"<": 1})
    with pytest.raises(ValueError, match="0x62"):
        only_a.encode_batch(["b", "<"])


@pytest.mark.parametrize("method", ["encode", "encode_ordinary"])
def test_a_batch_goes_through_a_patch_on_the_class(enc, method, monkeypatch):
    monkeypatch.setattr(tokmill.Encoding, method, lambda *args, **kwargs: "patched")
    assert getattr(enc, f"{method}_batch")(["a"]) == ["patched"]


@pytest.mark.parametrize("nothing", [False, "", None])
def test_whatever_is_false_disallows_nothing(nothing):
    ours, theirs = (tiny(m).encode("<a>", disallowed_special=nothing) for m in (tokmill, tiktoken))
    assert ours == theirs


def test_a_pad_id_that_does_not_fit(enc):
    with pytest.raises(OverflowError, match="pad_id"):
        enc.encode_padded(["a"], pad_id=2**63)
