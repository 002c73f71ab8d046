"""Seeded random tokenizers, of every stage and added-token option that tokmill takes."""

import json
import random
from itertools import product

import tokenizers
from tokenizers import AddedToken, Regex, decoders, normalizers, processors
from tokenizers import pre_tokenizers as pre

from tests.support.small_models import BYTE_NAMES
from tests.support.texts import MARK

# Few enough that texts, tokens and stages often meet.
CHARS = [*"aab7.x \n\r\t", MARK, " ", "_", "é", "e", "\u0301", "\u0323", "\u0958", "\u00a0", "中"]
TOKENS = [
    "<s>",
    "<sep>",
    "<sep> a",
    "ab",
    "a b",
    "7",
    "\n",
    " x",
    "é",
    "e\u0301",
    MARK * 2,
    ".",
    "Ġa",
]
BEHAVIORS = ["isolated", "removed", "contiguous", "merged_with_previous", "merged_with_next"]
PATTERNS = [r"\s+", r"\p{L}+", r" ?\w+", rf"{MARK}?\p{{N}}", r"\p{M}", "^.", r"\S$", "."]


def random_text(rng):
    parts = [*CHARS * 2, *TOKENS, "\r\n", "  "]
    return "".join(rng.choices(parts, k=rng.choice([1, 2, 3, 5, 9, 30])))


def _some_chars(rng, sizes):
    return "".join(rng.choices(CHARS, k=rng.choice(sizes)))


def _normalizer(rng, mark):
    return rng.choice(
        [
            normalizers.NFC(),
            normalizers.Prepend(rng.choice([mark, mark, _some_chars(rng, [1, 2])])),
            normalizers.Replace(" ", mark),
            normalizers.Replace("\r\n", "\n"),
            normalizers.Replace(_some_chars(rng, [1, 1, 2]), _some_chars(rng, [0, 1, 2])),
        ]
    )


def _split(rng):
    behavior, invert = rng.choice(BEHAVIORS), rng.random() < 0.2
    return rng.choice(
        [
            pre.Digits(individual_digits=rng.random() < 0.5),
            pre.Punctuation(behavior),
            pre.Split(rng.choice([" ", MARK, _some_chars(rng, [1, 2])]), behavior, invert),
            pre.Split(Regex(rng.choice(PATTERNS)), behavior, invert),
        ]
    )


def _metaspace(rng, mark):
    return pre.Metaspace(
        mark, rng.choice(["first", "first", "always", "never"]), rng.random() < 0.5
    )


def _model(rng, over_bytes):
    if over_bytes:
        alphabet = sorted(pre.ByteLevel.alphabet())
        common = [*"ab7.xĠĊÃ©"]
    else:
        common = sorted(set(CHARS) - {"中", "\u0958"})
        alphabet = [*common, *"<>sp"]
    names, merges = ["<unk>", *alphabet], []
    for pair in rng.sample(list(product(common, repeat=2)), 40):
        longer = ("".join(pair), rng.choice(common))
        for left, right in (pair, longer):
            names.append(left + right)
            merges.append((left, right))
    names += rng.sample(TOKENS, 3)  # which only ignore_merges may reach
    byte_fallback = not over_bytes and rng.random() < 0.6
    names += BYTE_NAMES if byte_fallback else []
    return tokenizers.models.BPE(
        {name: i for i, name in enumerate(dict.fromkeys(names))},
        merges,
        unk_token="<unk>",
        fuse_unk=rng.random() < 0.5,
        byte_fallback=byte_fallback,
        ignore_merges=rng.random() < 0.3,
    )


def _decoder(rng, mark):
    restoring = [decoders.Replace(mark, " "), decoders.ByteFallback(), decoders.Fuse()]
    return rng.choice(
        [
            decoders.Sequence(restoring),
            decoders.Sequence([*restoring, decoders.Strip(" ", 1, 0)]),
            decoders.Metaspace(mark, rng.choice(["always", "never"])),
        ]
    )


def _added_token(rng, text):
    options = {name: rng.random() < 0.3 for name in ("lstrip", "rstrip", "special")}
    return AddedToken(text, normalized=rng.random() < 0.6, **options)


def random_tokenizer_json(seed):
    rng = random.Random(seed)
    over_bytes, mark = rng.random() < 0.3, rng.choice([MARK, MARK, MARK, "_"])
    made = tokenizers.Tokenizer(_model(rng, over_bytes))
    if steps := [_normalizer(rng, mark) for _ in range(rng.choice([0, 1, 1, 2, 3]))]:
        made.normalizer = normalizers.Sequence(steps)
    steps = [_split(rng) for _ in range(rng.choice([0, 0, 1, 1, 2]))]
    if over_bytes:
        byte_level = pre.ByteLevel(rng.random() < 0.5, use_regex=rng.random() < 0.5)
        steps.insert(rng.randint(0, len(steps)), byte_level)
    for _ in range(0 if over_bytes else rng.choice([0, 1, 1, 1, 2])):
        steps.insert(rng.randint(0, len(steps)), _metaspace(rng, mark))
    if steps:
        made.pre_tokenizer = pre.Sequence(steps)
    has_mark = f'"{mark}"' in json.dumps(
        json.loads(made.to_str()) | {"model": 0}, ensure_ascii=False
    )
    made.decoder = decoders.ByteLevel() if over_bytes else _decoder(rng, mark if has_mark else " ")
    made.add_tokens([_added_token(rng, text) for text in rng.sample(TOKENS, rng.randrange(4))])
    if rng.random() < 0.5:
        made.post_processor = processors.TemplateProcessing(
            single="<unk> $A", special_tokens=[("<unk>", 0)]
        )
    return made.to_str()
