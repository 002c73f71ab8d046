"""Writes the package's Unicode tables. Needs `unicodedata2==16.0.0` and `tokenizers`.

Classes are those of Unicode 16.0, as in tiktoken 0.14. NFC serves Hugging Face tokenizers, whose
tables are older, so characters that `tokenizers` leaves alone are left out of ours.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path

import unicodedata2 as ucd
from tokenizers.normalizers import NFD

CODE_POINTS = range(0x110000)
CLASSES = {"Lu": 1, "Lt": 1, "Ll": 2, "Lm": 3, "Lo": 3, "M": 4, "N": 5, "Z": 6}
CONTROL_WHITESPACE = "\t\n\v\f\r\x85"
HEADER = "// Written by generate.py from the Unicode Character Database; see NOTICE. Do not edit.\n"


def char_class(char: str) -> int:
    """Returns the character's value in the CharClass enum."""
    category = "Z" if char in CONTROL_WHITESPACE else ucd.category(char)
    return CLASSES.get(category) or CLASSES.get(category[0], 0)


def table(declaration: str, items: Iterable[str]) -> str:
    body = textwrap.fill(" ".join(f"{item}," for item in items), width=100)
    return f"constexpr {declaration}[] = {{\n{body}\n}};\n"


def runs(value_of: Callable[[str], object]) -> Iterable[tuple[int, object]]:
    """Yields the first code point and the value of each run of equal values."""
    for value, codes in groupby(CODE_POINTS, lambda code: value_of(chr(code))):
        yield next(codes), value


def combining_classes() -> Iterable[str]:
    for char in map(chr, CODE_POINTS):
        if ucd.combining(char):
            # Between the highest class and the lowest, any known mark is reordered.
            probe = f"\u0345{char}\u0334"
            if NFD().normalize_str(probe) != probe:
                yield f"{{{ord(char):#x},{ucd.combining(char)}}}"


def decompositions() -> Iterable[str]:
    for char in map(chr, CODE_POINTS):
        parts = ucd.decomposition(char).split()
        if parts and not parts[0].startswith("<") and NFD().normalize_str(char) != char:
            first, second = [int(part, 16) for part in [*parts, "0"][:2]]
            composes = str(ucd.normalize("NFC", char) == char).lower()
            yield f"{{{ord(char):#x},{first:#x},{second:#x},{composes}}}"


if __name__ == "__main__":
    assert ucd.unidata_version == "16.0.0"
    here = Path(__file__).parent
    class_runs = (f"{{{code:#x},{kind}}}" for code, kind in runs(char_class))
    (here / "class_table.inc").write_text(HEADER + table("ClassRun kClassRuns", class_runs))
    categories = " ".join(f"{code:x}:{category}" for code, category in runs(ucd.category))
    (here.parents[1] / "python/tokmill/_patterns/data/categories.txt").write_text(
        HEADER + textwrap.fill(categories, width=100) + "\n"
    )
    (here.parent / "normalize/nfc_table.inc").write_text(
        HEADER
        + table("CombiningClass kCombiningClasses", combining_classes())
        + table("Decomposition kDecompositions", decompositions())
    )
