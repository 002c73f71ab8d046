"""The vector kernels, against the general engine and against tiktoken and tokenizers."""

import functools
import itertools

import pytest
import tokmill
from hypothesis import given, settings
from tokenizers import Regex
from tokenizers import pre_tokenizers as pre
from tokmill import _native
from tokmill._patterns import known
from tokmill._patterns.engine import compile_split
from tokmill._patterns.grammars import every_grammar
from tokmill._patterns.recognition import recognise

from tests.support.oracles import (
    BYTES,
    build_both,
    byte_encoding,
    load_pre_tokenizer,
    pieces,
    their_pieces,
)
from tests.support.texts import ATOMS, any_text, every_code_point, jumble, real_text

NO_ADDED = _native.AddedTokens([])
WITH_KERNELS = {
    "r50k": known.R50K,
    "cl100k": known.CL100K,
    **{name: grammar.patterns()[0] for name, grammar in known.NAMED.items() if name != "deepseek"},
}
WITHOUT = {
    "han": r"[\p{Han}]+|[\p{L}&&[^\p{Han}]]+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s+(?!\S)|\s+",
    "words": r"\w+$|\b\w{1,4}|\d+|\s+|[^\w\s]",
    "drops": r"(?i)[a-z]+|\p{Lu}\p{M}*|[[:punct:]]|\x{4e2d}",
    "cases": r"(\p{Ll}+)|(?:\p{Lo}|\pN)+|(?m:\S$)|\P{L}",
    "thousands": r"\d{1,3}(?=(?:\d{3})*\b)|[^\d\s]+(?: [^\d\s]+){0,3}|\s+|\d",
}
ALL = WITH_KERNELS | WITHOUT
RULES = [
    *["it's", "we'LL go", "a'ſb", "x's's's", " 's", "!'s", "a'b", "中's中B", "a  b"],
    *["a\u3000\u3000b", "a \n \n  b", "a\n  ", "a\n\n", "!\n\n/x", "!\r\n b", "12345678"],
    *["1٣½²9", " 1", "\t!", "!!a", "€a", " €a", "aBCdE", "中AB.", "中ABc", "a中B", "!\u0301a"],
    *["!!\u0301a", " \u0301", "😀😀 𝐀𝐚", "a.bé .c..d", "\0\u200d\u200da\0", "  中・\n  1"],
    *["の\u3040の\u3040a", "中〇1〇中", "!⺀中⺀a", "\n  中\n", "龥龦一"],
]


@functools.cache
def pipelines(grammar):
    """The grammar's kernel, and the general engine on the patterns that it stands for."""
    general = list(map(compile_split, grammar.patterns()))
    return _native.Pipeline([], [grammar.compile()]), _native.Pipeline([], general)


def assert_same_pieces(grammar, text):
    fast, general = pipelines(grammar)
    assert fast.pieces(text, NO_ADDED) == general.pieces(text, NO_ADDED), grammar


@functools.cache
def revealing(pattern):
    """Ours and tiktoken's, with every pair of bytes a token, so that ids show the pieces."""
    pairs = map(bytes, itertools.product(range(256), repeat=2))
    return build_both(pattern, BYTES | {pair: 256 + i for i, pair in enumerate(pairs)})


def test_every_choice_of_parameters(kernel):
    texts = [jumble(0, 20_000), *(jumble(seed, 12) for seed in range(100))]
    texts.append(jumble(1, 3000).encode().replace(b"\x80", b"").replace(b"\xe4", b""))
    for grammar, text in itertools.product(every_grammar(), texts):
        assert_same_pieces(grammar, text)


@pytest.mark.parametrize("name", known.NAMED)
def test_each_rule_at_every_block_offset(name, kernel):
    for rule, offset, filler, tail in itertools.product(RULES, range(64), "x7", ["", "z"]):
        assert_same_pieces(known.NAMED[name], filler * (offset + 60) + rule + tail)


@pytest.mark.parametrize("name", known.NAMED)
def test_every_short_combination(name):
    few = [*"aSs1 \t\n'/!\u0301中\u3000€〇・\0é"]
    combinations = [itertools.product(few, repeat=4), itertools.product(ATOMS, repeat=2)]
    for atoms in itertools.chain(*combinations):
        assert_same_pieces(known.NAMED[name], "".join(atoms))


@pytest.mark.parametrize("name", ALL)
@pytest.mark.heavy
def test_every_code_point_and_real_text(name):
    ours, theirs = revealing(ALL[name])
    texts = [
        *every_code_point(),
        real_text(),
        *(" " * offset + "".join(RULES) for offset in range(64)),
    ]
    assert ours.encode_ordinary_batch(texts) == theirs.encode_ordinary_batch(texts, num_threads=2)


@pytest.mark.heavy
def test_deepseeks_chain_on_every_code_point(tmp_path):
    splits = [pre.Split(Regex(each), "isolated") for each in known.NAMED["deepseek"].patterns()]
    theirs = pre.Sequence([*splits, pre.ByteLevel(add_prefix_space=False, use_regex=False)])
    ours = load_pre_tokenizer(theirs, tmp_path / "chain.json")
    for text in [*every_code_point()[:36], jumble(0, 20_000), "".join(RULES)]:
        assert pieces(ours, text) == their_pieces(theirs, text)
    for text in every_code_point():
        assert_same_pieces(known.NAMED["deepseek"], text)


@pytest.mark.parametrize("name", ALL)
@settings(max_examples=100)
@given(text=any_text)
def test_any_text(name, text):
    ours, theirs = revealing(ALL[name])
    assert ours.encode_ordinary(text) == theirs.encode_ordinary(text)


@pytest.mark.parametrize("name", known.NAMED)
def test_every_safe_cut_keeps_the_pieces(name):
    added, cuts = _native.AddedTokens([_native.AddedToken("a b", 300)]), 0
    for pipeline, seed in itertools.product(pipelines(known.NAMED[name]), range(40)):
        data = (jumble(seed, 100) + " a b").encode()
        whole = pipeline.pieces(data, added)
        for cut in {pipeline.last_cut(data[:end], added) for end in range(len(data))}:
            assert pipeline.pieces(data[:cut], added) + pipeline.pieces(data[cut:], added) == whole
            cuts += 1
    assert cuts > 1000


def recognised(*patterns):
    return recognise(list(map(compile_split, patterns)))


def test_every_grammar_and_every_listed_spelling_is_proved_to_be_itself():
    assert [each for each in every_grammar() if recognised(*each.patterns()) != each] == []
    assert {chain: recognised(*chain) for chain in known.GRAMMARS} == known.GRAMMARS


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("qwen2", known.MINBPE.replace("{1,3}", "{1}")),
        ("llama3", "(?x)" + known.MINBPE.replace(" ", r"\ ").replace("|", " | ") + " # a comment"),
        ("qwen2", known.LLAMA3.replace(r"\p{N}{1,3}", r"[\p{Nd}\p{Nl}\p{Other_Number}]")),
        ("gpt2", r"'(?:[sdmt]|ll|ve|re)| ?(?:\pN+|\pL+|[^\s\pL\pN]+)|\s+(?=\s|$)|\s"),
        ("llama4", known.O200K.replace(r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}", r"[\p{L}--\p{Ll}]")),
    ],
)
def test_a_pattern_is_known_by_its_meaning(name, pattern, monkeypatch, tmp_path):
    assert recognised(pattern) == known.NAMED[name]
    chosen, compile_grammar = [], type(known.NAMED[name]).compile
    monkeypatch.setattr(
        type(known.NAMED[name]), "compile", lambda it: chosen.append(it) or compile_grammar(it)
    )
    ours = byte_encoding(pattern)
    assert chosen == [known.NAMED[name]]
    ours.save(tmp_path / "out.json", "huggingface")
    assert tokmill.load_encoding(tmp_path / "out.json")._pat_str == known.NAMED[name].patterns()[0]


@pytest.mark.parametrize(
    "pattern",
    [
        *WITHOUT.values(),
        known.LLAMA3.replace(r"\p{L}+", r"\p{L}{1,50}"),
        known.LLAMA3.replace(r"\p{N}{1,3}", r"\d{1,3}"),
        known.LLAMA3.replace("'d)", "'d|'em)"),
        known.LLAMA3.replace("'s|", "(?-i:'[sS])|"),
        known.GPT2.replace(r"\p{L}+", r"[\p{L}--\x{1e4d0}]+"),
    ],
)
def test_a_pattern_that_differs_on_some_rare_text_is_not_taken_for_a_grammar(pattern):
    assert recognised(pattern) is None
