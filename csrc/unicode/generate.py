"""Writes the package's Unicode tables.

Needs `regex==2024.11.6` and `unicodedata2==16.0.0`, which both have Unicode 16.0, as tiktoken 0.14
does, and `tokenizers`. That has older tables for NFC and Punctuation, so those follow what it does.
"""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from pathlib import Path

import regex
import unicodedata2 as ucd
from regex import _regex
from tokenizers.normalizers import NFD
from tokenizers.pre_tokenizers import Punctuation

CODE_POINTS = range(0x110000)
EVERY_CHAR = "".join(map(chr, CODE_POINTS))
HEADER = "// Written by generate.py from the Unicode Character Database; see NOTICE. Do not edit.\n"

# The values of CharClass and of Script, in classes.h.
CLASSES = {"Lu": 1, "Lt": 1, "Ll": 2, "Lm": 3, "Lo": 3, "M": 4, "N": 5, "Z": 6, "P": 7, "S": 7}
SCRIPTS = {8: r"\p{Han}", 16: r"[\u4e00-\u9fa5\u3040-\u30ff]"}
CONTROL_WHITESPACE = "\t\n\v\f\r\x85"

# Not Unicode's own, so each regex engine has its own idea of them.
COMPATIBILITY_PROPERTIES = {"ALNUM", "BLANK", "GRAPH", "PRINT", "WORD", "XDIGIT", "H"}


def char_class(char: str) -> int:
    category = "Z" if char in CONTROL_WHITESPACE else ucd.category(char)
    kind = CLASSES.get(category) or CLASSES.get(category[0], 0)
    return kind + sum(bit for bit, members in SCRIPTS.items() if regex.match(members, char))


def table(declaration: str, items: Iterable[str]) -> str:
    body = textwrap.fill(" ".join(f"{item}," for item in items), width=100)
    return f"constexpr {declaration}[] = {{\n{body}\n}};\n"


def class_runs() -> Iterator[str]:
    for kind, chars in groupby(EVERY_CHAR, char_class):
        yield f"{{{ord(next(chars)):#x},{kind}}}"


def combining_classes() -> Iterator[str]:
    for char in EVERY_CHAR:
        if ucd.combining(char):
            # Between the highest class and the lowest, any known mark is reordered.
            probe = f"\u0345{char}\u0334"
            if NFD().normalize_str(probe) != probe:
                yield f"{{{ord(char):#x},{ucd.combining(char)}}}"


def decompositions() -> Iterator[str]:
    for char in EVERY_CHAR:
        codes = ucd.decomposition(char).split()
        if codes and not codes[0].startswith("<") and NFD().normalize_str(char) != char:
            first, second = [int(code, 16) for code in [*codes, "0"][:2]]
            composes = str(ucd.normalize("NFC", char) == char).lower()
            yield f"{{{ord(char):#x},{first:#x},{second:#x},{composes}}}"


def steps_between_flips(members: str) -> str:
    flips = [edge for run in regex.finditer(f"{members}+", EVERY_CHAR) for edge in run.span()]
    return " ".join(str(after - before) for before, after in pairwise([0, *flips]))


def aliases(numbers: dict[str, int]) -> Iterable[list[str]]:
    by_number = defaultdict(list)
    for name in sorted(numbers):
        by_number[numbers[name]].append(name.lower())
    return by_number.values()


def property_lines() -> Iterator[str]:
    """Each has a property's names, and then the steps between the places where membership flips."""
    known = _regex.get_properties()
    for key, prefix in [("GC", "gc="), ("SC", "sc="), ("SCX", "scx=")]:
        for names in aliases(known[key][1]):
            steps = steps_between_flips(rf"\p{{{prefix}{names[-1]}}}")
            yield f" {' '.join(prefix + name for name in names)} :{steps}"
    binary = {
        name: number for name, (number, values) in known.items() if values == known["ALPHA"][1]
    }
    left_out = {binary[name] for name in COMPATIBILITY_PROPERTIES}
    for names in aliases({name: n for name, n in binary.items() if n not in left_out}):
        if not names[0].startswith("posix"):
            members = rf"\p{{{names[0]}=yes}}"
            yield f" {' '.join(names)} :{steps_between_flips(members)}"

    scalars = regex.sub(r"\p{Cs}", "", EVERY_CHAR)
    others = "".join(piece for piece, _ in Punctuation("removed").pre_tokenize_str(scalars))
    punctuation = regex.escape("".join(sorted(set(scalars) - set(others))))
    yield f" tokenizers=punctuation :{steps_between_flips(f'[{punctuation}]')}"


def case_line() -> str:
    """Lists the groups of characters that are the same when case is ignored."""
    turkish = {
        0x130,
        0x131,
    }  # `regex` joins these to I and i, and Unicode's simple folding does not
    groups = {
        tuple(sorted(set(_regex.get_all_cases(regex.I | regex.U, code)) - turkish))
        for code in CODE_POINTS
    }
    listed = (",".join(map(str, group)) for group in sorted(groups) if len(group) > 1)
    return f" case=groups :{' '.join(listed)}"


if __name__ == "__main__":
    assert (ucd.unidata_version, regex.__version__) == ("16.0.0", "2.5.148")
    core = Path(__file__).parent.parent
    (core / "unicode/class_table.inc").write_text(
        HEADER + table("ClassRun kClassRuns", class_runs())
    )
    (core / "normalize/nfc_table.inc").write_text(
        HEADER
        + table("CombiningClass kCombiningClasses", combining_classes())
        + table("Decomposition kDecompositions", decompositions())
    )
    lines = [*property_lines(), case_line()]
    (core.parent / "python/tokmill/_patterns/data/properties.txt").write_text(
        HEADER + "".join(f"{line}\n" for line in lines)
    )
