"""Seeded random tokenizers of every model, with every kind of part that tokenizers has."""

import functools
import random
from itertools import product

import tokenizers
from sentencepiece import sentencepiece_model_pb2
from tokenizers import AddedToken, Regex, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as pre

from tests.support import small_models
from tests.support.random_pipelines import BEHAVIORS, PATTERNS
from tests.support.texts import MARK

# Few enough that texts, tokens and stages often meet.
KNOWN = [*"aaabbA7.--_#' ", MARK, "é", "e", "\u0301", "中", "文", "и", "\u1112", "\u1161"]
ODD = [
    *"\n\r\t\x01\x0b\x85\xa0\u200b\u200d\ufeff\u3000\ufffdÉİΣﬁ…＜½≠한字ー😀\u0323\u0958\u0600\u093f",
    *[
        "\r\n",
        "  ",
        "-----",
        "\U0001d15e",
        "＜s＞",
        "<S>",
        "<unk>",
        "＜unk＞",
        "##",
        "</w>",
        "<0x41>",
    ],
]
ADDED = ["<s>", "ab", "a b", "7", "é", "A", "_", "中", "<sep>"]


def random_text(rng):
    return "".join(rng.choices([*KNOWN * 3, *ODD, *ADDED], k=rng.choice([1, 2, 3, 5, 9, 30, 80])))


@functools.cache
def char_map():
    """The rules of nmt_nfkc, which T5 and XLM-R have."""
    model = sentencepiece_model_pb2.ModelProto.FromString(
        small_models.from_sentencepiece("defaults")
    )
    return model.normalizer_spec.precompiled_charsmap


def _flags(rng, count):
    return [rng.random() < 0.6 for _ in range(count)]


def _normalizer(rng):
    pattern = Regex(rng.choice([" {2,}", r"\s+", "a|b+", r"(?<=a)\p{M}", r"\s+$"]))
    makers = [
        *[normalizers.NFC, normalizers.NFD, normalizers.NFKC, normalizers.NFKD],
        *[normalizers.Lowercase, normalizers.StripAccents, normalizers.Nmt, normalizers.ByteLevel],
        *[lambda: normalizers.BertNormalizer(*_flags(rng, 4))] * 3,
        *[lambda: normalizers.Precompiled(char_map())] * 3,
        lambda: normalizers.Strip(*_flags(rng, 2)),
        lambda: normalizers.Prepend(rng.choice([MARK, "a"])),
        lambda: normalizers.Replace(rng.choice([" ", "--"]), rng.choice([MARK, "", "ab"])),
        *[lambda: normalizers.Replace(pattern, rng.choice([" ", "", "A中"]))] * 2,
    ]
    return rng.choice(makers)()


def _splits(rng):
    metaspace = pre.Metaspace(MARK, rng.choice(["first", "always", "never"]), rng.random() < 0.7)
    return rng.choice(
        [
            *[[pre.BertPreTokenizer()], [pre.WhitespaceSplit(), pre.Metaspace()], [metaspace]] * 2,
            *[[pre.Whitespace()], [pre.WhitespaceSplit()], [pre.UnicodeScripts()], [pre.Digits()]],
            [pre.CharDelimiterSplit(rng.choice(" -中"))],
            [pre.FixedLength(rng.choice([1, 3]))],
            [pre.Punctuation(rng.choice(BEHAVIORS))],
            [pre.Split(Regex(rng.choice(PATTERNS)), rng.choice(BEHAVIORS))],
        ]
    )


def _words(rng, chars, count):
    return ["".join(rng.choices(chars, k=rng.choice([2, 2, 3, 5]))) for _ in range(count)]


def _wordpiece(rng, chars):
    prefix = rng.choice(["##", "##", "", "é"])
    words = [*chars, *_words(rng, chars, 60)]
    names = ["<unk>", "<s>", *words, *(prefix + word for word in words if rng.random() < 0.95)]
    return models.WordPiece(
        {name: i for i, name in enumerate(dict.fromkeys(names))},
        unk_token="<unk>",
        continuing_subword_prefix=prefix,
        max_input_chars_per_word=rng.choice([100, 4]),
    )


def _unigram(rng, chars, over_bytes):
    """With few different scores, rounding decides many ties."""
    scores = [-rng.uniform(1, 12) for _ in range(rng.choice([2, 3, 200]))]
    falls_back = not over_bytes and rng.random() < 0.3
    names = ["<unk>", "<s>", *chars, "--", "---", "字字", *_words(rng, chars, rng.choice([9, 90]))]
    names += small_models.BYTE_NAMES[: rng.choice([200, 256])] if falls_back else []
    return models.Unigram([(name, rng.choice(scores)) for name in names], 0, falls_back)


def _bpe(rng, chars):
    prefix, suffix = rng.choice([("", "</w>"), ("##", ""), ("##", "</w>"), ("", "_"), ("", "")])
    names = ["<unk>", *map("".join, product({"", prefix}, chars, {"", suffix}))]
    names, merges = sorted(set(names)), []
    for _ in range(150):
        left, right = rng.choice(names), rng.choice([n for n in names if n.startswith(prefix)])
        merged = left + right[len(prefix) :]
        if "<unk>" not in (left, right) and merged not in names and len(merged) > len(left):
            names.append(merged)
            merges.append((left, right))
    return models.BPE(
        {name: i for i, name in enumerate(names)},
        merges,
        unk_token="<unk>",
        fuse_unk=rng.random() < 0.5,
        continuing_subword_prefix=prefix,
        end_of_word_suffix=suffix,
    )


def _decoder(rng):
    return rng.choice(
        [
            *[decoders.WordPiece("##", rng.random() < 0.7), decoders.Metaspace()] * 3,
            *[decoders.BPEDecoder(), decoders.ByteFallback(), decoders.Fuse()],
            decoders.CTC("a", "-", rng.random() < 0.5),
            decoders.Replace(rng.choice([MARK, Regex("a+")]), " "),
            decoders.Strip("a", 2, 0),
        ]
    )


def _post_processor(rng):
    return rng.choice(
        [
            processors.BertProcessing(("<unk>", 0), ("<unk>", 0)),
            processors.RobertaProcessing(("<unk>", 0), ("<unk>", 0), *_flags(rng, 2)),
            processors.ByteLevel(*_flags(rng, 2)),
            processors.TemplateProcessing(single="$A <unk>", special_tokens=[("<unk>", 0)]),
        ]
    )


def random_tokenizer(seed):
    rng = random.Random(seed)
    over_bytes = rng.random() < 0.15
    chars = sorted(set("ab7.-#ĠÃ©ä¸" if over_bytes else KNOWN))
    made = tokenizers.Tokenizer(
        rng.choice([_wordpiece(rng, chars), _unigram(rng, chars, over_bytes), _bpe(rng, chars)])
    )
    if steps := [_normalizer(rng) for _ in range(rng.choice([0, 1, 1, 2, 3]))]:
        made.normalizer = normalizers.Sequence(steps)
    steps = [step for _ in range(rng.choice([0, 1, 1, 1, 2])) for step in _splits(rng)]
    if over_bytes:
        steps = [step for step in steps if not isinstance(step, pre.Metaspace)]
        steps.append(pre.ByteLevel(rng.random() < 0.5, use_regex=rng.random() < 0.5))
    if steps:
        made.pre_tokenizer = pre.Sequence(steps)
    made.decoder = decoders.Sequence([_decoder(rng) for _ in range(rng.choice([1, 1, 1, 2, 3]))])
    if rng.random() < 0.6:
        made.post_processor = _post_processor(rng)
    for text in rng.sample(ADDED, rng.randrange(4)):
        options = {
            name: rng.random() < 0.3 for name in ("lstrip", "rstrip", "special", "single_word")
        }
        made.add_tokens([AddedToken(text, normalized=rng.random() < 0.5, **options)])
    return made
