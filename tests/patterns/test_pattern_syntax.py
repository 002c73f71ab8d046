"""What each construct means in each syntax, what is refused, and what `pattern=` takes."""

import json
import pickle
import warnings

import pytest
import tokmill
from tokenizers import Regex
from tokenizers import pre_tokenizers as pre
from tokmill import _native
from tokmill._patterns import known
from tokmill._patterns.engine import compile_split
from tokmill.core import definition_of

from tests.support.oracles import (
    BYTES,
    build_both,
    byte_encoding,
    exported,
    load_pre_tokenizer,
    model_folder,
    pieces,
    their_pieces,
    tiktoken_pieces,
)
from tests.support.texts import documents, real_text

TEXT = "aaab aB_c-d]\n\nab ab1² <é中、K\u212a$€\r\n\x0b\t{,}~pL\n"
EVERY_CHAR = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)

IN_BOTH = [
    *["a{2}?b", "a{2}+", "a{1,2}+b", "a{", "a{ 2}", "a+?+", "a{1,2}?+", "a(?i)b|c", "(?m).+"],
    *["(?x) a b [ c]#x", r"\h+", r"\v", r"\pL+", "[a-c--b]+", "[a-c~~b]+", "[a-c&&b]+", "[]a]+"],
    *["[a-c-e]+", r"\u00e9", r"\x{4e2d}", r"\<a", r"L\Z", r"(?m)^.|\n^", r"\S$", r"\R", r"\N+"],
    *[r"\O+", r"(?i)\p{Lu}+", r"(?i)\P{Lu}+", r"(?i)[^\p{Ll}]+", "(?i)k"],
    *["(?i)[a-z&&[^B]]+", "[[:^alpha:]]+", "[[:punct:]]", "(?<n>a)", "(?#x)a"],
    *[r"\p{Han}", r"\p{^L}", r"\p{Punct}", r"\_|\-|\]", r"\w+", r"[^\w\s]", r"\W\B", r".\b"],
    *["[:alpha:]+", r"(?<=^|\s)\S", r"(?<![a-z])\w", "(?>a|aa)b", "(?i:a)(?-i:b)", r"a(?=a*b\b)"],
]
IN_TIKTOKEN = [
    *[r"(?:^|\s)?a", "{2}|a", "(?i)[a[^b]]+", "(?i)[[:upper:]]+", "(?i: ss)"],
    *["(?s).+", "(?U)a+", "(?U)a+?", r"\xe9", r"\u{e9}", r"\U000000e9", r"\p{IsLatin}+", r"b\>"],
    *[
        r"\p{sc=Han}",
        r"\p{Script_Extensions=Han}+",
        r"\p{gc!=L}",
        "(?P<n>a)",
        r"\b{start}a",
        "(?u)a",
    ],
]
IN_ONIGURUMA = ["a{,}", "a+*b", "a{2}{2}", "[+--]+", r"\012", r"\p{Alnum}+", r"\p{Word}+", "a*|b"]
SLOW = [r"(.)\1+", r"(?<n>ab) \k<n>", r"(?i)(a)\1", r"(?<=ab)\S", r"(?<!aa)\p{L}", "a{1,70000}"]


def keeping(pattern):
    split = pre.Split(Regex(pattern), "removed", invert=True)
    return pre.Sequence([split, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


@pytest.mark.parametrize("pattern", IN_BOTH + IN_TIKTOKEN + SLOW)
def test_as_tiktoken_reads_it(pattern, tmp_path):
    ours, expected = byte_encoding(pattern), tiktoken_pieces(pattern, TEXT)
    assert pieces(ours, TEXT) == expected
    assert their_pieces(exported(ours, tmp_path / "out.json"), TEXT) == expected
    assert isinstance(compile_split(pattern), _native.PythonSplit) == (pattern in SLOW)


@pytest.mark.parametrize("pattern", IN_BOTH + IN_ONIGURUMA + SLOW)
def test_as_tokenizers_reads_it(pattern, tmp_path):
    ours = load_pre_tokenizer(keeping(pattern), tmp_path / "in.json")
    assert pieces(ours, TEXT) == their_pieces(keeping(pattern), TEXT)


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("[a-z]*", "ab 1", "ab"),
        (r"[a-z]*|\d+", "ab12", "ab|12"),
        (r"[\d-x]+", "1-x y", "1-x"),
        (r"\X", "e\u0301a", "e\u0301|a"),
        (r"\p{InCJKUnifiedIdeographs}+", "a中文", "中文"),
        (r"(a)?(?(1)b|c)", "ab c b", "ab|c"),
        (r"(?|(a)|(b))\1", "aabab", "aa"),
        (r"(\((?:[^()]|(?1))*\))", "x(a(b))", "(a(b))"),
        (r"a\Kb|\0", "ab\0", "b|\0"),
    ],
)
def test_what_tiktoken_refuses_or_fails_on_but_we_have_always_taken(pattern, text, expected):
    assert pieces(byte_encoding(pattern), text) == expected.encode().split(b"|")


@pytest.mark.parametrize(
    "members",
    [
        *[r"\w", r"\d", r"\s", r"\p{C}", r"\p{P}", r"\p{Sm}", r"\p{Latin}", r"\p{Han}"],
        *[r"\p{Common}", r"\p{Garay}", r"\p{Emoji}", r"\p{Ideographic}", r"(?i:[\p{Lu}--ẞ])"],
        *[r"(?i:\p{Lt})", r"(?i:[\x{100}-\x{2fff}])", r"\p{scx=Deva}"],
    ],
)
def test_classes_on_every_code_point(members):
    ours, theirs = build_both(members + "{1,30}", BYTES)
    assert ours.encode_ordinary(EVERY_CHAR) == theirs.encode_ordinary(EVERY_CHAR)


@pytest.mark.parametrize(
    "members", [r"\w", r"[\w]", "[[:graph:]]", "[[:punct:]]", "[[:lower:][:blank:]]", "Punctuation"]
)
def test_classes_of_tokenizers_on_every_code_point(members, tmp_path):
    step = pre.Split(Regex(members + "+"), "removed", invert=True)
    step = pre.Punctuation("contiguous") if members == "Punctuation" else step
    theirs = pre.Sequence([step, pre.ByteLevel(add_prefix_space=False, use_regex=False)])
    text = EVERY_CHAR[:0x33000] + EVERY_CHAR[0xDF000:0xE0000]
    assert pieces(load_pre_tokenizer(theirs, tmp_path / "in.json"), text) == their_pieces(
        theirs, text
    )


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("ab(c", r"position 2, in 'ab\(c': this \( is never closed"),
        ("a)", r"position 1.*closes nothing"),
        ("x[a", r"position 1.*\[ is never closed"),
        ("a|*", "position 2.*nothing for this"),
        ("a**", "position 2.*cannot follow another"),
        ("[b-a]", "position 1.*range ends before"),
        ("a{3,2}", "position 1.*count ends before"),
        (r"a\p{Nonsense}", "position 1.*no Unicode property 'Nonsense'"),
        (r"\p{Han,Hiragana}", "no Unicode property 'Han,Hiragana'"),
        (r"\p{|.}", "no Unicode property"),
        (r"\p{Block= }", "no Unicode property"),
        (r"\y", r"position 0.*no escape \\y"),
        (r"\x{110000}", "names no character"),
        ("a\\", "ends too soon"),
        ("(?z)a", "the flag z"),
        ("(?~a)", "no such kind of group"),
        (r"\3", "group"),
        ("a" * 100_001, "over the limit of 100,000 characters"),
        ("(" * 5000, "position 101.*nested deeper"),
        ("[" * 5000, "nested deeper"),
        ("a{99999999999}", "count is over the limit"),
        ("(?:(?:a{1000}){1000}){1000}", "repeats together are over the limit"),
        (r"(?:\w{1000}){1000}", "over the limit of 3,000,000 character ranges"),
        ("(?:" * 60 + r"(a)\1" + ")+" * 60, "over the limit of 3,000,000"),
        ("".join(rf"[\w{chr(0xE000 + n)}]" for n in range(3000)), "limit of 2,000,000 ranges"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_patterns(pattern, message):
    with pytest.raises(ValueError, match="the split pattern.*" + message):
        byte_encoding(pattern)


@pytest.mark.parametrize(
    ("pattern", "text", "sizes"),
    [
        (r"\w" * 1000, "a" * 2500, [1000, 1000]),
        (".{20}a", "b" * 30 + "a" + "b" * 2000 + "a", [21, 21]),
        ("(?:a+)+b|a", "a" * 300_000, [1] * 300_000),
        (r"\d{1,3}(?=(?:\d{3})*\b)", "1" * 300_001, [1] + [3] * 100_000),
        (r"\s*x|\s", " " * 300_000, [1] * 300_000),
        ("(?:" * 99 + "a" + ")+" * 99, "aa", [2]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_would_take_a_backtracking_matcher_for_ever(pattern, text, sizes):
    assert isinstance(compile_split(pattern), _native.RegexSplit)
    assert list(map(len, pieces(byte_encoding(pattern), text))) == sizes


def test_where_the_other_engine_would_differ_we_refuse(tmp_path):
    with pytest.raises(ValueError, match="repeats a group that can match nothing"):
        byte_encoding("t(?:h*|e)*")
    with pytest.raises(ValueError, match="repeats a group that can match nothing"):
        tokmill.train_from_counts({"ab": 1}, 258, pattern=r"t(?:h*|e)*|[\s\S]")
    with pytest.raises(ValueError, match="position 5, where tokenizers lets one character"):
        load_pre_tokenizer(keeping("(?i: ss)"), tmp_path / "in.json")
    with pytest.raises(ValueError, match="looks ahead within a look-behind"):
        byte_encoding(r"(?<=a\b).").save(tmp_path / "out.json", "huggingface")
    with pytest.raises(ValueError, match="tokenizers would then drop"):
        byte_encoding(r"a*|\d").save(tmp_path / "out.json", "huggingface")


def test_falcons_chain_saves_pickles_and_gives_offsets(tmp_path):
    digits = [pre.Digits(), pre.Split(Regex("[0-9][0-9][0-9]"), "isolated")]
    theirs = pre.Sequence([pre.Punctuation("contiguous"), pre.ByteLevel(), *digits])
    ours, text = load_pre_tokenizer(theirs, tmp_path / "in.json"), real_text()[-9000:]
    store = tokmill.prepare_from_iterator([text], tmp_path / "store", encoding=ours, eot=None)
    store.verify()
    for encoding in (ours, pickle.loads(pickle.dumps(ours)), store.encoding):
        assert pieces(encoding, text) == their_pieces(theirs, text)
    assert ours.encode_with_offsets("a,b") == ([*b" a , b"], [0, 0, 1, 1, 2, 2])


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("Llama 3", "llama3"),
        ("qwen2", "qwen2"),
        ("Qwen-3.5", "qwen35-split"),
        ("DeepSeek", "deepseek-v4"),
        ("tekken", "tekken"),
        ("kimi", "kimi-k2"),
    ],
)
def test_a_name_stands_for_the_models_own_splits(name, model, tmp_path):
    tokmill.train_from_counts({"ab": 1}, 258, pattern=name).save(tmp_path / "a", "huggingface")
    written, real = (
        json.loads(path.read_bytes())["pre_tokenizer"]["pretokenizers"]
        for path in (tmp_path / "a", model_folder(model) / "tokenizer.json")
    )
    assert written == real


@pytest.mark.parametrize("name", [*known.NAMED, "CL100K base"])
def test_training_and_rank_files_take_each_name(name, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        trained = tokmill.train_from_iterator(documents(9), 400, pattern=name, special_tokens=())
    trained.save(tmp_path / "ranks", "tiktoken")
    trained.save(tmp_path / "saved")
    ids = trained.encode(real_text())
    assert trained.decode(ids) == real_text()
    assert tokmill.load_encoding(tmp_path / "ranks", pattern=name).encode(real_text()) == ids
    assert tokmill.load_encoding(tmp_path / "saved").encode(real_text()) == ids


@pytest.mark.parametrize("pattern", ["llama9", "Llama 9", "qwen1.5", "org/Llama-3", "llama(3)"])
def test_a_mistyped_name_is_refused_with_the_known_ones(pattern, tmp_path):
    byte_encoding(".").save(tmp_path / "ranks", "tiktoken")
    with pytest.raises(ValueError, match="gpt2, llama3"):
        tokmill.load_encoding(tmp_path / "ranks", pattern=pattern)
    with pytest.raises(ValueError, match="gpt2, llama3"):
        tokmill.train_from_counts({"ab": 1}, 258, pattern=pattern)


@pytest.mark.parametrize(("name", "model"), [("llama3.1", "llama3"), ("Qwen2.5", "qwen2")])
def test_a_rank_file_with_a_name_gives_the_models_ids(name, model, tmp_path):
    whole = tokmill.load_encoding(model_folder(model))
    tokmill.load.dump_tiktoken_bpe(definition_of(whole).tokens.to_dict(), tmp_path / "ranks")
    text = "cafe\u0301 \u212b" + real_text()
    assert tokmill.load_encoding(tmp_path / "ranks", pattern=name).encode(text) == whole.encode(
        text
    )


def test_a_name_brings_the_same_normalizer_to_training_and_to_its_rank_file(tmp_path):
    trained = tokmill.train_from_iterator(["e\u0301"], 257, pattern="qwen2", special_tokens=())
    trained.save(tmp_path / "ranks", "tiktoken")
    for encoding in (trained, tokmill.load_encoding(tmp_path / "ranks", pattern="qwen2")):
        assert encoding.encode("e\u0301") == encoding.encode("é") == [256]


@pytest.mark.parametrize(
    ("pattern", "fault"),
    [
        (r"\p{L}+|\s+", "does not match ','"),
        (r"\w+|.", r"does not match '\\n'"),
        (r"[^\x{1234}]+", "may not match every character"),
        (r"(.)\1|\S|(?<!xyz)\s", "may not match every character"),
    ],
)
def test_training_refuses_a_pattern_that_drops_text(pattern, fault):
    with pytest.raises(ValueError, match=fault):
        tokmill.train_from_counts({"ab": 1}, 258, pattern=pattern)
    cured = tokmill.train_from_counts({"ab": 1}, 258, pattern=pattern + r"|[\s\S]")
    assert cured.decode(cured.encode(TEXT)) == TEXT


def test_the_constructor_drops_text_as_tiktoken_does():
    assert bytes(byte_encoding(r"\p{L}+|\s+").encode("a1, b")) == b"a b"
