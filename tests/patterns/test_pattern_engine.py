"""The general engine, against tiktoken and tokenizers, on random patterns and chains."""

import json
import os
import random

import pytest
import tokmill
from tokenizers import Regex
from tokenizers import pre_tokenizers as pre
from tokmill import _native
from tokmill._patterns.checks import matches_all_text
from tokmill._patterns.engine import to_native
from tokmill._patterns.parser import parse
from tokmill._patterns.slow_path import slow_split
from tokmill._tokenizer.stages.pre_tokenizers import BEHAVIORS

from tests.support.oracles import (
    assert_cuts_change_nothing,
    byte_encoding,
    exported,
    load_pre_tokenizer,
    pieces,
    their_pieces,
    tiktoken_pieces,
)
from tests.support.random_patterns import (
    pattern_that_ignores_case,
    pattern_with_empty_rounds,
    random_pattern,
    random_text,
)

# Each seed tries 25 patterns. For a longer search, raise this through the environment.
SEEDS = range(int(os.environ.get("TOKMILL_TEST_SEEDS", "12")))
SLOW_SEEDS = [*SEEDS[:4], *(pytest.param(seed, marks=pytest.mark.heavy) for seed in SEEDS[4:])]
THEIR_BEHAVIORS = ["isolated", "removed", "contiguous", "merged_with_previous", "merged_with_next"]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_patterns_against_tiktoken(seed, tmp_path):
    rng, cuts = random.Random(seed), 0
    for _ in range(25):
        pattern, text = random_pattern(rng), random_text(rng, 40)
        ours = byte_encoding(pattern)
        expected = tiktoken_pieces(pattern, text)
        assert pieces(ours, text) == expected, pattern
        assert their_pieces(exported(ours, tmp_path / "out.json"), text) == expected, pattern
        cuts += assert_cuts_change_nothing(ours, text)
    assert cuts > 100


@pytest.mark.parametrize("seed", SLOW_SEEDS)
def test_a_repeat_of_what_can_be_empty_is_as_in_tiktoken_or_refused(seed):
    rng, compared = random.Random(seed), 0
    for _ in range(50):
        pattern = pattern_with_empty_rounds(rng)
        text = "".join("1" + "".join(rng.choices("ab ", k=rng.randrange(5))) for _ in range(12))
        try:
            ours, expected = byte_encoding(pattern), tiktoken_pieces(pattern, text)
        except ValueError:  # from either side
            continue
        assert pieces(ours, text) == expected, pattern
        compared += 1
    assert compared > 15


@pytest.mark.parametrize("seed", SLOW_SEEDS)
def test_ignoring_case_is_as_in_tokenizers_or_refused(seed, tmp_path):
    rng, compared = random.Random(seed), 0
    for _ in range(25):
        pattern = pattern_that_ignores_case(rng)
        text = "".join(rng.choices([*"sStfiaßſﬁﬅİ\u0307  ", "ss"], k=400))
        ours = byte_encoding(pattern)
        assert their_pieces(exported(ours, tmp_path / "out.json"), text) == pieces(ours, text)
        split = pre.Split(Regex(pattern), "isolated")
        theirs = pre.Sequence([split, pre.ByteLevel(add_prefix_space=False, use_regex=False)])
        try:
            ours = load_pre_tokenizer(theirs, tmp_path / "in.json")
        except ValueError:
            continue
        assert pieces(ours, text) == their_pieces(theirs, text), pattern
        compared += 1
    assert compared > 5


@pytest.mark.parametrize("seed", SEEDS)
def test_a_pattern_that_training_takes_drops_nothing(seed):
    rng, taken = random.Random(seed), 0
    for _ in range(25):
        pattern = random_pattern(rng, depth=1) + rng.choice(
            [r"|\s|\S", r"|\w+|\W", "|.", r"|\s+|\S\b"]
        )
        if matches_all_text(pattern):
            text = random_text(rng, 200)
            assert b"".join(pieces(byte_encoding(pattern), text)) == text.encode(), pattern
            taken += 1
    assert 5 < taken < 25


def random_step(rng):
    kind, behavior = rng.random(), rng.choice(THEIR_BEHAVIORS)
    if kind < 0.15:
        return pre.Digits(individual_digits=rng.random() < 0.5)
    if kind < 0.3:
        return pre.Punctuation(behavior)
    if kind < 0.4:
        return pre.Split(rng.choice([" ", "a", "11", "Ġ", "."]), behavior, rng.random() < 0.3)
    pattern = random_pattern(rng, depth=1, may_be_empty=rng.random() < 0.3)
    return pre.Split(Regex(pattern), behavior, invert=rng.random() < 0.3)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_chains_against_tokenizers(seed, tmp_path):
    rng, cuts = random.Random(seed), 0
    for _ in range(25):
        steps = [random_step(rng) for _ in range(rng.randint(1, 3))]
        byte_level = pre.ByteLevel(rng.random() < 0.3, use_regex=rng.random() < 0.4)
        steps.insert(rng.choice([len(steps), rng.randint(0, len(steps))]), byte_level)
        theirs = pre.Sequence(steps)
        ours = load_pre_tokenizer(theirs, tmp_path / "in.json")
        ours.save(tmp_path / "saved")
        shown = json.loads((tmp_path / "in.json").read_text("utf-8"))["pre_tokenizer"]
        for text in [random_text(rng, length) for length in (1, 3, 40, 40)]:
            assert pieces(ours, text) == their_pieces(theirs, text), shown
        assert pieces(tokmill.load_encoding(tmp_path / "saved"), text) == pieces(ours, text)
        assert their_pieces(exported(ours, tmp_path / "out.json"), text) == pieces(ours, text)
        cuts += assert_cuts_change_nothing(ours, random_text(rng, 60))
    assert cuts > 100


@pytest.mark.parametrize("seed", SLOW_SEEDS)
def test_tables_plain_steps_and_the_slow_path_agree(seed):
    rng = random.Random(seed)
    for _ in range(25):
        pattern = random_pattern(rng, may_be_empty=rng.random() < 0.3)
        root = parse(pattern)
        options = (rng.choice(list(BEHAVIORS.values())), rng.random() < 0.5, None)
        splits = [
            _native.RegexSplit(to_native(root), *options),
            _native.RegexSplit(to_native(root), *options, use_tables=False),
            slow_split(root, *options),
        ]
        pipelines = [_native.Pipeline([], [split]) for split in splits]
        for length, compared in [(25, pipelines), (900, pipelines[:2])]:
            data = random_text(rng, length).encode().replace(b"\x98", b"")  # and so not all UTF-8
            first, *others = (each.pieces(data, _native.AddedTokens([])) for each in compared)
            assert all(other == first for other in others), pattern
