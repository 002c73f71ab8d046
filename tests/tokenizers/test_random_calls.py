"""Our Tokenizer against tokenizers' own, on random tokenizers, settings, changes and inputs."""

import json
import os
import pickle
import random
import re

import pytest
import tokenizers
from tokmill.tokenizers import DecodeStream, Encoding, Tokenizer

from tests.support import random_models, random_pipelines
from tests.support.encodings import (
    described,
    looked_up,
    outcome,
    random_post_processor,
    random_settings,
)

# Each seed tries 40 tokenizers. For a longer search, raise this through the environment.
SEEDS = range(int(os.environ.get("TOKMILL_TEST_SEEDS", "6")))
SEEDS = [*SEEDS[:2], *(pytest.param(seed, marks=pytest.mark.heavy) for seed in SEEDS[2:])]


def pairs_of_tokenizers(seed):
    """Yields ours, theirs, and a function that makes texts for them."""
    loaded = 0
    for number in range(40 * seed, 40 * seed + 40):
        rng = random.Random(number)
        if number % 2:
            source, texts = random_models.random_tokenizer(number).to_str(), random_models
        else:
            source, texts = random_pipelines.random_tokenizer_json(number), random_pipelines
        try:
            ours = Tokenizer.from_str(source)
        except ValueError:
            continue
        print("tokenizer", number)  # pytest shows the last on a failure
        loaded += 1
        yield ours, tokenizers.Tokenizer.from_str(source), rng, texts.random_text
    assert loaded > 28


def random_call(rng, random_text):
    is_split, add = rng.random() < 0.25, rng.random() < 0.8

    def text():
        if is_split:
            return [random_text(rng)[:5] for _ in range(rng.randrange(4))]
        return random_text(rng)[:14]

    inputs = [(text(), text()) if rng.random() < 0.3 else text() for _ in range(rng.randint(1, 3))]
    method = rng.choice(["encode", "encode", "encode_batch", "encode_batch", "encode_batch_fast"])

    def call(tokenizer):
        if method != "encode":
            return getattr(tokenizer, method)(inputs, is_split, add)
        first, second = inputs[0] if isinstance(inputs[0], tuple) else (inputs[0], None)
        return [tokenizer.encode(first, second, is_split, add)]

    return call


def assert_same_rows(found, expected):
    for ours, theirs in zip(map(described, found), map(described, expected), strict=True):
        for name in theirs:
            assert ours[name] == theirs[name], (name, theirs["tokens"])


def assert_same(call, ours, theirs):
    """Returns whether the call gave rows. We may refuse what tokenizers would drop."""
    expected, found = outcome(call, theirs), outcome(call, ours)
    if not isinstance(found, list):
        # Of several faults in a batch, tokenizers reports any.
        assert found[0] is ValueError or not isinstance(expected, list)
        return False
    assert_same_rows(found, expected)
    # ByteLevel after a template numbers the special tokens too. Where those ranges overlap,
    # tokenizers' look-ups go by the order of a hash map.
    if not re.search('Template.*"ByteLevel"', theirs.to_str().partition('"decoder"')[0]):
        assert looked_up(found[0]) == looked_up(expected[0])
    return True


@pytest.mark.parametrize("seed", SEEDS)
def test_encoding(seed):
    answered = []
    for ours, theirs, rng, random_text in pairs_of_tokenizers(seed):
        for _ in range(8):
            ours.post_processor = theirs.post_processor = random_post_processor(rng)
            settings = random_settings(rng)
            assert outcome(settings, ours) == outcome(settings, theirs)
            answered += [assert_same(random_call(rng, random_text), ours, theirs) for _ in range(3)]
    assert sum(answered) > len(answered) / 2


def random_rows(tokenizer, rng):
    every_id = list(range(tokenizer.get_vocab_size() + 2))
    return [rng.choices([*every_id, *every_id[-8:] * 20], k=rng.randrange(7)) for _ in range(12)]


def assert_same_vocabulary(ours, theirs):
    for added in (False, True):
        assert ours.get_vocab(added) == theirs.get_vocab(added)
        assert ours.get_vocab_size(added) == theirs.get_vocab_size(added)
    assert ours.get_added_tokens_decoder() == theirs.get_added_tokens_decoder()
    ids = range(theirs.get_vocab_size() + 2)
    assert list(map(ours.id_to_token, ids)) == list(map(theirs.id_to_token, ids))
    names = [*theirs.get_vocab(), "", "no such token"]
    assert list(map(ours.token_to_id, names)) == list(map(theirs.token_to_id, names))


@pytest.mark.parametrize("seed", SEEDS)
def test_decoding(seed):
    for ours, theirs, rng, _ in pairs_of_tokenizers(seed):
        rows, skips = random_rows(theirs, rng), rng.random() < 0.5
        expected = outcome(theirs.decode_batch, rows, skips)
        if not isinstance(expected, list):  # its Strip panics on a short token
            continue
        assert ours.decode_batch(rows, skips) == expected
        streams = DecodeStream(rows[0], skips), tokenizers.decoders.DecodeStream(rows[0], skips)
        for ids in [*rows[1], rows[2], *rows[3]]:
            assert outcome(streams[0].step, ours, ids) == outcome(streams[1].step, theirs, ids)


@pytest.mark.parametrize("seed", SEEDS)
def test_adding_tokens_and_saving(seed):
    answered = []
    for ours, theirs, rng, random_text in pairs_of_tokenizers(seed):
        for _ in range(4):
            names = ("single_word", "lstrip", "normalized", "special")
            options = {name: rng.random() < 0.3 for name in names if rng.random() < 0.7}
            texts = [random_text(rng)[:2] for _ in range(2)]
            known = theirs.get_added_tokens_decoder().values()
            if texts[0] == texts[1] or any(t.normalized and t.content in texts for t in known):
                continue  # tokenizers would go on decoding it by its normalized form
            method = rng.choice(["add_tokens", "add_special_tokens"])
            counts = [
                getattr(each, method)([texts[0], tokenizers.AddedToken(texts[1], **options)])
                for each in (ours, theirs)
            ]
            assert counts[0] == counts[1]
            if not isinstance(outcome(ours.decode, []), str):  # such as two with one form
                break
            assert_same_vocabulary(ours, theirs)
            answered += [assert_same(random_call(rng, random_text), ours, theirs) for _ in range(4)]
            rows = random_rows(theirs, rng)
            expected = outcome(theirs.decode_batch, rows)
            assert not isinstance(expected, list) or ours.decode_batch(rows) == expected
        outcome(random_settings(random.Random(seed)), ours)
        outcome(random_settings(random.Random(seed)), theirs)
        saved = json.loads(pickle.loads(pickle.dumps(ours)).to_str())
        expected = json.loads(theirs.to_str())
        assert saved | {"model": None} == expected | {"model": None}
        assert saved["model"].keys() == expected["model"].keys()
    assert sum(answered) > 100


@pytest.mark.parametrize("seed", SEEDS)
def test_changing_encodings(seed):
    def changed(tokenizer, kind, seed, texts):
        rng = random.Random(seed)
        rows = [tokenizer.encode(text, add_special_tokens=rng.random() < 0.5) for text in texts]
        for number, row in enumerate(rows):
            sides = rng.choices(["left", "right"], k=2)
            steps = [
                lambda it, side=sides[0]: it.truncate(rng.randint(2, 6), 1, side),
                lambda it, side=sides[1]: it.pad(rng.randrange(9), direction=side, pad_id=4),
                lambda it, number=number: it.set_sequence_id(number),
            ]
            for step in rng.sample(steps, rng.randrange(4)):
                step(row)
        rows[0] = pickle.loads(pickle.dumps(rows[0]))
        return [kind.merge(rows, rng.random() < 0.5), tokenizer.post_process(*rows), *rows]

    for ours, theirs, rng, random_text in pairs_of_tokenizers(seed):
        for _ in range(5):
            ours.post_processor = theirs.post_processor = random_post_processor(rng)
            arguments = rng.random(), [random_text(rng)[:10] for _ in range(2)]
            found = outcome(changed, ours, Encoding, *arguments)
            if isinstance(found, list):
                expected = changed(theirs, tokenizers.Encoding, *arguments)
                assert_same_rows(found, expected)
            else:
                assert found[0] is ValueError
