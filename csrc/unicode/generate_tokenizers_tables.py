"""Writes what tokenizers 0.23 believes about each character.

Its tables are of several ages, so they are found by asking it. Its graphemes are those of Unicode
17.0, so this needs `regex==2025.11.3` too.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

import regex
from tokenizers import normalizers, pre_tokenizers

CHARS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
HEADER = "// Written by generate_tokenizers_tables.py; see NOTICE. Do not edit.\n"

# In the order of Grapheme, in tokenizers_chars.h. The first that fits a character counts.
GRAPHEME_CLASSES = [
    r"[\p{GCB=Control}\r\n]",
    r"\p{GCB=Prepend}",
    r"\p{GCB=ZWJ}",
    r"\p{InCB=Linker}",
    r"\p{InCB=Extend}",
    r"\p{GCB=Extend}",
    r"\p{GCB=SpacingMark}",
    r"\p{GCB=L}",
    r"\p{GCB=V}",
    r"\p{GCB=T}",
    r"\p{GCB=LV}",
    r"\p{GCB=LVT}",
    r"\p{Extended_Pictographic}",
    r"\p{InCB=Consonant}",
    r"(?s:.)",
]


def table(declaration: str, items: Iterable[str]) -> str:
    body = textwrap.fill(" ".join(f"{item}," for item in items), width=100, break_long_words=False)
    return f"constexpr {declaration}[] = {{\n{body}\n}};\n"


def runs(name: str, value_of: Callable[[str], int]) -> str:
    starts = (f"{{{ord(next(chars)):#x},{value:d}}}" for value, chars in groupby(CHARS, value_of))
    return table(f"Run {name}", starts)


def mappings(name: str, change: Callable[[str], str], usual: Callable[[str], str]) -> str:
    def items() -> Iterator[str]:
        for char in CHARS:
            if change(char) != usual(char):
                escaped = "".join(f"\\x{byte:x}" for byte in change(char).encode())
                yield f'{{{ord(char):#x},"{escaped}"}}'

    return table(f"Mapping {name}", items())


def dropped_by(normalizer: normalizers.Normalizer) -> Callable[[str], bool]:
    return lambda char: normalizer.normalize_str(char) == ""


def is_punctuation(char: str) -> bool:
    return not pre_tokenizers.Punctuation("removed").pre_tokenize_str(char)


def is_in_words(char: str) -> bool:
    return [word for word, _ in pre_tokenizers.Whitespace().pre_tokenize_str(f"a{char}")] == [
        f"a{char}"
    ]


def script_numbers() -> Callable[[str], int]:
    """A character that goes with any script is 0. The others are numbered as they are met."""
    split = pre_tokenizers.UnicodeScripts().pre_tokenize_str
    examples: list[str] = []
    latest = 0

    def number_of(char: str) -> int:
        nonlocal latest
        if not split(char):
            return 0
        alike = (i for i in [latest, *range(len(examples))] if len(split(examples[i] + char)) == 1)
        latest = next(alike, len(examples)) if examples else 0
        if latest == len(examples):
            examples.append(char)
        return latest + 1

    return number_of


def grapheme_classes() -> Callable[[str], int]:
    classes = regex.compile("|".join(f"({each})" for each in GRAPHEME_CLASSES))
    return lambda char: classes.match(char).lastindex - 1


if __name__ == "__main__":
    assert version("regex") == "2025.11.3"
    cleaning = normalizers.BertNormalizer(True, False, strip_accents=False, lowercase=False)
    stripping = normalizers.BertNormalizer(False, False, strip_accents=True, lowercase=False)
    nfd, nfkd = normalizers.NFD().normalize_str, normalizers.NFKD().normalize_str
    tables = [
        runs("kControls", dropped_by(cleaning)),
        runs("kNonspacingMarks", dropped_by(stripping)),
        runs("kCombiningMarks", dropped_by(normalizers.StripAccents())),
        runs("kPunctuation", is_punctuation),
        runs("kWordChars", is_in_words),
        runs("kScripts", script_numbers()),
        runs("kGraphemes", grapheme_classes()),
        mappings("kLowerCase", normalizers.Lowercase().normalize_str, usual=str),
        mappings("kCompatibility", nfkd, usual=nfd),
    ]
    Path(__file__).with_name("tokenizers_tables.inc").write_text(HEADER + "".join(tables))
