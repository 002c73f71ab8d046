"""Texts to test on."""

import argparse
import functools
import random
import typing
from pathlib import Path

from hypothesis import strategies as st

# Something of every class and width that a split rule tells apart.
ATOMS = [
    *"aZsStTdDmMlLvVrReE019 \t\n\r'/!.,<|>_-\x0b\x1c\x00",
    *["'s", "'T", "'ll", "'Re", "'ve", "'ſ", "  ", "\r\n", "\n\n", " \n", "123", "the", "HTTP"],
    *"éÉǅʰß\u0301\u0903٣½²\x85\xa0\u2003\u2028\u3000中文的。，のー한İı€\ufe0f😀𝐀𝐚𝟘\U00020000〇々⺀\U00016ff0・\u3099\u3040龦\u200d",
]
CHINESE = "我们的模型把文本切分成词元，然后再把词元变成数字。今天北京天气很好，我们去公园散步吧！"
SAMPLES = [
    CHINESE,
    "日本語のテキストをトークンに分割します。サーバーの設定ファイルを確認してください。",
    "Съешь же ещё этих мягких французских булок, да выпей чаю. Größenwahn, naïveté, Tiếng Việt.",
    "हिन्दी भाषा में पाठ। ภาษาไทยไม่มีช่องว่าง 한국어 문장입니다. مرحبا بالعالم 👩‍👩‍👧 ❤️ 🇯🇵",
]

tricky = st.lists(st.sampled_from(ATOMS), max_size=90).map("".join)
any_text = st.one_of(tricky, st.text(), st.text(st.characters(), max_size=30))


def jumble(seed, atoms):
    """A seeded text of tricky atoms, some of them in runs that cross blocks."""
    rng = random.Random(seed)
    return "".join(rng.choice(ATOMS) * rng.choice([1] * 30 + [2, 3, 70]) for _ in range(atoms))


@functools.cache
def real_text():
    """Prose and code from the standard library, and some other languages."""
    sources = [Path(module.__file__).read_text("utf-8") for module in (argparse, typing)]
    return "\n".join(sources + SAMPLES * 20)


def documents(count=60):
    text = real_text()
    step = len(text) // count
    return [text[start : start + step] for start in range(0, step * count, step)]


@functools.cache
def every_code_point():
    """Blocks of text that put each code point beside a letter, a digit, a space and itself."""
    chars = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    # Planes 4 to 13 are unassigned, and 15 and 16 are private, so less is asked of them.
    assigned = [
        f"a{c}B {c}'s{c}1!{c}{c}\n"
        for c in chars
        if c < "\U00033500" or "\U000e0000" <= c < "\U000e0200"
    ]
    rest = [f"a{c}1" for c in chars if c >= "\U00033500"]
    parts = assigned + rest
    return ["".join(parts[start : start + 4096]) for start in range(0, len(parts), 4096)]


# What trips models over characters: marks, the names of their tokens, and what they normalize.
MARK = "\u2581"
ODD = [
    *[MARK, MARK * 2, " ", "  ", "<s>", "</s>", "<unk>", "<0x41>", "<tool>", "<|end|>", "a b"],
    *["``", "ｆｕｌｌ", "ﬁ", "e\u0301", "\x01", "\u200b", "😀😀", "ʰʰ", "> </", "def ", "self."],
]


def odd_text(seed, atoms):
    rng = random.Random(seed)
    choices = [*ATOMS, *ODD * 3, *SAMPLES]
    return "".join(rng.choice(choices) * rng.choice([1] * 20 + [2, 40]) for _ in range(atoms))


def odd_texts(count=300):
    return ["", *(odd_text(seed, seed % 12) for seed in range(count)), *ODD, *documents()[::9]]
