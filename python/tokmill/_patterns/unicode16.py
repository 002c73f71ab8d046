"""Unicode properties as of version 16.0, tiktoken's, whichever version `regex` has."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
import regex
from numpy.typing import NDArray

_CODE_POINTS = 0x110000


@cache
def _categories() -> tuple[list[str], NDArray[np.int64]]:
    """Returns the general category and the length of each run of code points."""
    lines = (Path(__file__).parent / "data" / "categories.txt").read_text().splitlines()
    runs = [run.split(":") for line in lines[1:] for run in line.split()]
    starts = [int(start, 16) for start, _ in runs]
    return [category for _, category in runs], np.diff([*starts, _CODE_POINTS])


def _in_categories(prefixes: tuple[str, ...]) -> NDArray[np.bool_]:
    categories, lengths = _categories()
    return np.repeat([category.startswith(prefixes) for category in categories], lengths)


@cache
def _every_character() -> str:
    return np.arange(_CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@cache
def _in_regex(name: str) -> NDArray[np.bool_]:
    members = np.zeros(_CODE_POINTS, dtype=bool)
    for match in regex.finditer(rf"\p{{{name}}}+", _every_character()):
        members[match.start() : match.end()] = True
    return members


def _in_unicode16(name: str) -> NDArray[np.bool_]:
    installed = _in_regex(name)
    if installed.all():
        return installed
    # A general category has many spellings, so it is recognised by its members.
    category = next((c for c in _categories()[0] if _in_regex(c)[installed.argmax()]), "")
    for short, prefixes in [(category, (category,)), (category[:1], (category[:1],))]:
        if np.array_equal(installed, _in_regex(short)):
            return _in_categories(prefixes)
    return installed & ~_in_categories(("Cn",))


def _ranges(members: NDArray[np.bool_]) -> str:
    edges = np.flatnonzero(np.diff(members, prepend=False, append=False)).reshape(-1, 2)
    return "".join(f"\\U{start:08x}-\\U{end - 1:08x}" for start, end in edges)


@cache
def false_case_partners() -> str:
    """Returns the characters that have another case in `regex`, and none in tiktoken."""
    return "İı" + _ranges(_in_regex("Changes_When_Casemapped") & _in_categories(("Cn",)))


@cache
def property_set(name: str, any_case: bool) -> str:
    r"""Returns members for a class of `regex` that match what `\p{name}` does in tiktoken."""
    installed, wanted = _in_regex(name), _in_unicode16(name)
    if any_case:  # `regex` would take \p{Lu} for any cased letter, even one with no capital
        return _ranges(wanted)
    members = rf"\p{{{name}}}"
    if (surplus := installed & ~wanted).any():
        # Classes are searched in order, so most text is settled before the long list.
        common = rf"[{members}&&[\x00-\U{max(int(surplus.argmax()) - 1, 0):08x}]]"
        members = f"{common}[{members}--[{_ranges(surplus)}]]"
    return members + _ranges(wanted & ~installed)
