"""Patterns between tiktoken's syntax and that of tokenizers, changed as little as can be.

Other tokenizers know patterns by their spelling, so it matters that the usual ones keep theirs.
"""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache
from itertools import pairwise

from tokmill._patterns.parser import parse, parse_with_notes
from tokmill._patterns.printing import to_portable
from tokmill._patterns.scanner import Syntax
from tokmill._patterns.tree import LookAround, Node, Repeat, can_be_empty, prefers_empty, walk

# Oniguruma does not ignore case in these: a negated class, and a shorthand or property by itself.
_NEVER_SEVERAL = re.compile(r"\[\^|\\[dDhHpPsSwW]")
# What may lie between two literals that it takes for one string.
_WITHIN_A_STRING = re.compile(r"(?:\(\?:|\)|\(\?#[^)]*\)|\{1(?:,1)?\}\??|\s|#.*)*")


def from_oniguruma(pattern: str, keeps_only_matches: bool) -> str:
    if (at := _where_one_matches_several(pattern, Syntax.ONIGURUMA)) is not None:
        raise ValueError(
            f"the split pattern ignores case at position {at}, where tokenizers lets one character "
            "match several, as ß does ss, and tokmill does not reproduce that; spell out both "
            "cases, as in [sS][sS]"
        )
    ours = _respell(pattern, Syntax.ONIGURUMA, Syntax.TIKTOKEN)
    _refuse_counted_tests(ours)
    # Where only matches are kept, we go on past an empty one to the next choice. There, it stands.
    return f"(?>{ours})" if keeps_only_matches and _has_choice_after_empty(ours) else ours


def _refuse_counted_tests(pattern: str) -> None:
    """Oniguruma may end such a repeat at its first empty round, before the count is reached."""
    for node in walk(parse(pattern)):
        is_counted = isinstance(node, Repeat) and max(node.least, node.most or 0) > 1
        if is_counted and can_be_empty(node.children[0]) and _look_arounds(node):
            raise ValueError(
                "the split pattern repeats a group that can match only a look-around, and tokmill "
                "does not reproduce what tokenizers does then; make the group take a character"
            )


def to_oniguruma(pattern: str, keeps_only_matches: bool) -> str:
    _refuse_counted_tests(pattern)
    if keeps_only_matches and _has_choice_after_empty(pattern):
        raise ValueError(
            "the split pattern can match nothing where it could also match text, and tokenizers "
            "would then drop that text; make each alternative take a character"
        )
    behind = [look for look in _look_arounds(parse(pattern)) if look.behind]
    if any(not inner.behind for look in behind for inner in _look_arounds(look)):
        raise ValueError(
            "the split pattern looks ahead within a look-behind, which tokenizers refuses; "
            "move that part out"
        )
    if _where_one_matches_several(pattern, Syntax.TIKTOKEN) is not None:
        return to_portable(parse(pattern))  # which spells out both cases
    return _respell(pattern, Syntax.TIKTOKEN, Syntax.ONIGURUMA)


def _look_arounds(root: Node) -> list[LookAround]:
    return [node for node in walk(root) if isinstance(node, LookAround)]


def _has_choice_after_empty(pattern: str) -> bool:
    root = parse(pattern)
    return can_be_empty(root) and prefers_empty(root)


def _respell(pattern: str, syntax: Syntax, wanted: Syntax) -> str:
    root, notes = parse_with_notes(pattern, syntax)
    stretches, copied = [], 0
    for start, end, text in sorted(notes.respellings, key=lambda respelling: respelling[:2]):
        stretches += [pattern[copied:start], text]
        copied = end
    respelled = "".join(stretches) + pattern[copied:]
    with suppress(ValueError):
        if parse(respelled, wanted) == root:
            return respelled
    return to_portable(root)


@cache
def _long_foldings() -> dict[int, str]:
    """The characters that are several once case is ignored. All are in the first plane."""
    foldings = ((code, chr(code).casefold()) for code in range(0x10000))
    return {code: folded for code, folded in foldings if len(folded) > 1}


def _where_one_matches_several(pattern: str, syntax: Syntax) -> int | None:
    """With case ignored, Oniguruma lets ß match ss, and ss match ß. tiktoken does neither."""
    noted = parse_with_notes(pattern, syntax)[1].case_blind
    elements = [each for each in noted if not _NEVER_SEVERAL.match(pattern, each[0])]
    for start, _, members in elements:
        if any(code in members for code in _long_foldings()):
            return start
    for (start, end, first), (next_start, _, second) in pairwise(elements):
        are_literals = "[" not in (pattern[start], pattern[next_start])
        if are_literals and _WITHIN_A_STRING.fullmatch(pattern, end, next_start):
            foldings = _long_foldings().values()
            if any(ord(each[0]) in first and ord(each[1]) in second for each in foldings):
                return start
    return None
