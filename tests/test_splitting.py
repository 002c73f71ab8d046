"""The native grammars and the regex fallback, against regex engines."""

import functools
import itertools

import pytest
import regex
import tokmill
from hypothesis import given, settings
from oracles import BYTES, build_both, pieces
from texts import ATOMS, any_text, every_code_point, jumble, real_text
from tokmill._facade import tokenizer_of
from tokmill._patterns import known

QWEN2 = known.LLAMA3.replace("{1,3}", "")
MINBPE = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*"
    r"|\s*[\r\n]|\s+(?!\S)|\s+"
)
NATIVE = {
    "r50k": known.R50K,
    "cl100k": known.CL100K,
    "o200k": known.O200K,
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "gpt2-again": r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "llama3": known.LLAMA3,
    "qwen2": QWEN2,
    "rustbpe": MINBPE,
    "nanochat": MINBPE.replace("{1,3}", "{1,2}"),
}
FOREIGN = {
    "han": r"[\p{Han}]+|[\p{L}&&[^\p{Han}]]+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s+(?!\S)|\s+",
    "words": r"\w+$|\b\w{1,4}|\d+|\s+|[^\w\s]",
    "drops": r"(?i)[a-z]+|\p{Lu}\p{M}*|[[:punct:]]|\x{4e2d}",
    "cases": r"(\p{Ll}+)|(?:\p{Lo}|\pN)+|(?m:\S$)|\P{L}",
}
ALL = NATIVE | FOREIGN


@functools.cache
def revealing(pattern):
    """Ours and tiktoken's, with every pair of bytes a token, so that ids show the pieces."""
    pairs = map(bytes, itertools.product(range(256), repeat=2))
    return build_both(pattern, BYTES | {pair: 256 + i for i, pair in enumerate(pairs)})


def regex_pieces(pattern, text):
    return [
        piece.encode()
        for piece in regex.findall(
            pattern.replace("$", r"\Z")
            .replace(r"\s", r"\p{White_Space}")
            .replace(r"\S", r"\P{White_Space}"),
            text,
        )
    ]


def test_every_listed_spelling_is_native():
    assert set(NATIVE.values()) <= set(known.GRAMMARS)
    assert not set(FOREIGN.values()) & set(known.GRAMMARS)


@pytest.mark.parametrize("pattern", known.GRAMMARS, ids=lambda p: str(known.GRAMMARS[p]))
def test_pieces_equal_the_regex(pattern, kernel):
    ours = tokmill.Encoding("", pat_str=pattern, mergeable_ranks=BYTES, special_tokens={})
    for text in [jumble(0, 20_000), *(jumble(seed, 12) for seed in range(300))]:
        assert pieces(ours, text) == regex_pieces(pattern, text)


RULES = [
    *[
        "it's",
        "we'LL go",
        "a'ſb",
        "x's's's",
        " 's",
        "!'s",
        "a'b",
        "中's中B",
        "a  b",
        "a\u3000\u3000b",
    ],
    *[
        "a \n \n  b",
        "a\n  ",
        "a\n\n",
        "!\n\n/x",
        "!\r\n b",
        "12345678",
        "1٣½²9",
        " 1",
        "\t!",
        "!!a",
    ],
    *[
        "€a",
        " €a",
        "aBCdE",
        "中AB.",
        "中ABc",
        "a中B",
        "!\u0301a",
        "!!\u0301a",
        " \u0301",
        "😀😀 𝐀𝐚",
    ],
]


@pytest.mark.parametrize("name", ["r50k", "cl100k", "o200k", "llama3", "nanochat"])
def test_each_rule_at_every_block_offset(name, kernel):
    ours, theirs = revealing(NATIVE[name])
    for rule, offset, filler, tail in itertools.product(RULES, range(64), "x7", ["", "z"]):
        text = filler * (offset + 60) + rule + tail
        assert pieces(ours, text) == regex_pieces(NATIVE[name], text)
        assert ours.encode_ordinary(text) == theirs.encode_ordinary(text)


@pytest.mark.parametrize("name", ["r50k", "cl100k", "o200k"])
def test_every_short_combination(name):
    ours, _ = revealing(NATIVE[name])
    few = [*"aSs1 \t\n'/!\u0301中\u3000€"]
    for atoms in itertools.chain(
        itertools.product(few, repeat=4), itertools.product(ATOMS, repeat=2)
    ):
        assert pieces(ours, "".join(atoms)) == regex_pieces(NATIVE[name], "".join(atoms))


@pytest.mark.parametrize("name", ALL)
def test_every_code_point(name):
    ours, theirs = revealing(ALL[name])
    for text in every_code_point():
        assert ours.encode_ordinary(text) == theirs.encode_ordinary(text)


@pytest.mark.parametrize("name", ALL)
@settings(max_examples=150)
@given(text=any_text)
def test_any_text(name, text):
    ours, theirs = revealing(ALL[name])
    assert ours.encode_ordinary(text) == theirs.encode_ordinary(text)


@pytest.mark.parametrize("name", ALL)
def test_real_text(name):
    ours, theirs = revealing(ALL[name])
    assert ours.encode_ordinary(real_text()) == theirs.encode_ordinary(real_text())


@pytest.mark.parametrize("name", NATIVE)
def test_every_safe_cut_keeps_the_ids(name):
    pattern = NATIVE[name]
    ours = tokmill.Encoding("", pat_str=pattern, mergeable_ranks=BYTES, special_tokens={"a b": 300})
    last_cut, cuts = tokenizer_of(ours).cut_finder("all"), 0
    for seed in range(40):
        data = (jumble(seed, 60) + " a b").encode() * 2
        whole = pieces(ours, data, "all")
        for cut in {last_cut(data[:end]) for end in range(len(data))}:
            halves = [pieces(ours, half, "all") for half in (data[:cut], data[cut:])]
            assert halves[0] + halves[1] == whole
            cuts += 1
    assert cuts > 500


def test_empty_matches_are_skipped():
    ours, _ = build_both("[a-z]*", BYTES)
    assert ours.encode("ab 1") == [97, 98]


@pytest.mark.parametrize(
    "pattern", ["(", "[a", r"\p{Nonsense}", "a" * 100_001, "(" * 5000], ids=len
)
def test_invalid_pattern(pattern):
    with pytest.raises(ValueError, match="split pattern"):
        tokmill.Encoding("", pat_str=pattern, mergeable_ranks=BYTES, special_tokens={})
