"""Each stage that has a table, against tokenizers on every code point."""

import functools

import pytest
import tokenizers
from tokenizers import normalizers
from tokenizers import pre_tokenizers as pre
from tokmill import _native
from tokmill.core import tokenizer_of

from tests.support.oracles import assert_same_tokens, load
from tests.support.random_models import char_map

# Planes 4 to 13 are unassigned, and 15 and 16 are private, so a sample stands for them.
CHARS = [
    chr(code)
    for code in range(0x110000)
    if not 0xD800 <= code < 0xE000
    and (code < 0x33500 or 0xE0000 <= code < 0xE1000 or code % 97 == 0)
]
NORMALIZERS = {
    **{name: getattr(normalizers, name) for name in ("NFC", "NFD", "NFKC", "NFKD", "Nmt")},
    **{name: getattr(normalizers, name) for name in ("Lowercase", "StripAccents", "ByteLevel")},
    "uncased": normalizers.BertNormalizer,
    "cased": functools.partial(normalizers.BertNormalizer, lowercase=False),
    "Precompiled": lambda: normalizers.Precompiled(char_map()),
}


def with_one_token(normalizer=None, pre_tokenizer=None):
    made = tokenizers.Tokenizer(tokenizers.models.WordPiece({"[UNK]": 0}))
    made.normalizer, made.pre_tokenizer = normalizer, pre_tokenizer
    return made


def in_blocks(template):
    return [
        "".join(map(template.format, CHARS[at : at + 2048])) for at in range(0, len(CHARS), 2048)
    ]


@pytest.mark.heavy
@pytest.mark.parametrize("name", NORMALIZERS)
def test_a_normalizer_on_every_code_point(name, tmp_path):
    theirs = NORMALIZERS[name]()
    pipeline = tokenizer_of(load(with_one_token(theirs), tmp_path)).engine.pipeline()
    # Beside a mark and after one, and where it might join or part a short grapheme.
    for text in in_blocks("{0}\u0301 \u00aa{0} \u0316{0}\u00aa\u0301 "):
        assert pipeline.normalize(text, True).decode() == theirs.normalize_str(text)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "kind", [pre.BertPreTokenizer, pre.WhitespaceSplit, pre.Whitespace, pre.UnicodeScripts]
)
def test_a_split_on_every_code_point(kind, tmp_path):
    theirs = kind()
    ours = tokenizer_of(load(with_one_token(pre_tokenizer=theirs), tmp_path))
    for text in in_blocks("a{0}{0}中{0}"):
        expected = [piece.encode() for piece, _ in theirs.pre_tokenize_str(text)]
        assert ours.pieces(text, _native.AddedTokens([])) == expected


@pytest.mark.parametrize("name", NORMALIZERS)
def test_where_each_character_came_from(name, tmp_path):
    theirs = with_one_token(NORMALIZERS[name](), pre.FixedLength(1))
    texts = [
        *[
            "\x01\x02abc d",
            "ﬁ\x01x",
            "e\u0301\u0323 한국 İ ½…",
            "a\r\nb\r",
            "\u0600ª\u1112\u1161\u0301",
        ],
        *["👩\u200d©\u0301 \u0915\u094d\u0958\u0301", "x\U0001d165\u0316\U0001d16d", "中\uf900A"],
    ]
    assert_same_tokens(load(theirs, tmp_path), theirs, texts)


def test_stages_that_grow_a_text_without_end_are_stopped(tmp_path):
    steps = [normalizers.NFKD(), normalizers.Replace("\u0644", "\ufdfa")] * 6
    ours = load(with_one_token(normalizers.Sequence(steps)), tmp_path)
    with pytest.raises(ValueError, match="over the limit of 256 times"):
        ours.encode("\ufdfa" * 100)


@pytest.mark.parametrize("pattern", ["a*", r"(a)\1"])
def test_a_pattern_that_cannot_be_replaced_by(pattern, tmp_path):
    with pytest.raises(ValueError, match="does not replace by the pattern"):
        load(with_one_token(normalizers.Replace(tokenizers.Regex(pattern), "b")), tmp_path)
