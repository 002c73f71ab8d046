"""Every model with every part gives tokenizers' ids, spans, word ids and text."""

import os
import pickle
import random

import pytest
import tokenizers
import tokmill

from tests.support.oracles import assert_cuts_change_nothing, assert_same_tokens, load
from tests.support.random_models import random_text, random_tokenizer

# Each seed tries 50 tokenizers. For a longer search, raise this through the environment.
SEEDS = range(int(os.environ.get("TOKMILL_TEST_SEEDS", "10")))


def check(ours, theirs, rng, folder):
    texts = [random_text(rng) for _ in range(50)]
    for encoding in (ours, pickle.loads(pickle.dumps(ours))):
        rows = assert_same_tokens(encoding, theirs, texts)
    assert_cuts_change_nothing(ours, "".join(texts[:6]))
    long_text = " ".join(texts) * 20  # of several slices
    assert_same_tokens(ours, theirs, [long_text])

    added = theirs.get_added_tokens_decoder().keys()  # which tokenizers may decode oddly
    rows = [ids for ids in rows if ids and added.isdisjoint(ids)]
    assert ours.decode_batch(rows) == theirs.decode_batch(rows)
    for ids in rows[:10]:
        stream, text = ours.decode_stream(), ours.decode(ids)
        # A broken run of bytes turns its first characters into U+FFFD too, once they have gone.
        assert "\ufffd" in text or "".join(map(stream.push, ids)) + stream.flush() == text

    ours.save(folder / "tokenizer.json")
    exported = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert_same_tokens(ours, exported, texts)
    assert exported.decode_batch(rows) == theirs.decode_batch(rows)


@pytest.mark.parametrize(
    "seed", [*SEEDS[:1], *(pytest.param(seed, marks=pytest.mark.heavy) for seed in SEEDS[1:])]
)
def test_random_models(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    loaded = 0
    for number in range(50 * seed, 50 * seed + 50):
        live = random_tokenizer(number)
        try:
            ours = load(live, tmp_path)
        except ValueError:
            continue
        print("tokenizer", number)  # pytest shows the last on a failure
        rng = random.Random(number)
        check(ours, tokenizers.Tokenizer.from_str(live.to_str()), rng, tmp_path)
        # Its scores have not been through a file, so its near ties may go otherwise.
        assert_same_tokens(tokmill.load_encoding(live), live, [random_text(rng) for _ in range(20)])
        loaded += 1
    assert loaded > 38
