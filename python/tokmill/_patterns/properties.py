"""Sets of characters: by range, by Unicode 16.0's properties, and with case ignored."""

from __future__ import annotations

import os
from functools import cache, lru_cache
from itertools import accumulate

from tokmill._native import CharSet

NOTHING = CharSet([])
ANYTHING = ~NOTHING

_KEYS = {"generalcategory": "gc", "script": "sc", "scriptextensions": "scx"}
_IGNORED_IN_NAMES = str.maketrans("", "", " _-")


def between(first: int, last: int) -> CharSet:
    return CharSet([first, last + 1])


def only(code: int) -> CharSet:
    return between(code, code)


@cache
def _data() -> str:
    with open(
        os.path.join(os.path.dirname(__file__), "data", "properties.txt"), encoding="utf-8"
    ) as file:
        return file.read()


def _listed_for(name: str) -> list[str] | None:
    data = _data()
    found = data.find(f" {name} ", data.index("\n"))
    if found < 0 or not name[:1].isalpha():
        return None
    return data[data.index(":", found) + 1 : data.index("\n", found)].split()


@lru_cache(maxsize=256)
def unicode_property(name: str) -> CharSet | None:
    """Takes a category, a script or a binary property, perhaps as in "Script=Han"."""
    key, _, value = name.lower().translate(_IGNORED_IN_NAMES).replace(":", "=").rpartition("=")
    names = [f"{_KEYS.get(key, key)}={value}"] if key else [f"gc={value}", f"sc={value}", value]
    for steps in map(_listed_for, names):
        if steps is not None and key != "case":
            return CharSet(list(accumulate(map(int, steps))))
    return between(0, 0x7F) if names[-1] == "ascii" else None


def known_property(name: str) -> CharSet:
    members = unicode_property(name)
    assert members is not None
    return members


@cache
def _every_char() -> str:
    return "".join(map(chr, range(0x110000)))


@lru_cache(maxsize=256)
def rare_property(name: str) -> CharSet | None:
    """Looks a property up in the `regex` module, without the characters newer than Unicode 16.0."""
    import regex

    # `regex` would take any other name for ordinary pattern text, and raise nothing.
    if not regex.fullmatch(r"(?a)[\w &.-]+([:=] *[\w&./-][\w &./-]*)?", name):
        return None
    try:
        runs = regex.compile(rf"\p{{{name}}}+")
    except (regex.error, ValueError, OverflowError):
        return None
    members = CharSet([edge for run in runs.finditer(_every_char()) for edge in run.span()])
    return members if members == ANYTHING else members & ~known_property("Cn")


@cache
def _other_cases() -> dict[int, list[int]]:
    groups = [list(map(int, group.split(","))) for group in _listed_for("case=groups") or []]
    return {code: group for group in groups for code in group}


def in_any_case(members: CharSet) -> CharSet:
    cases, flips = _other_cases(), members.flips()
    is_small = len(flips) == 2 and flips[1] - flips[0] < len(cases)
    present = range(*flips) if is_small else filter(members.__contains__, cases)
    missing = {other for code in present for other in cases.get(code, ()) if other not in members}
    edges = missing ^ {code + 1 for code in missing}
    return members | CharSet(sorted(edges))
