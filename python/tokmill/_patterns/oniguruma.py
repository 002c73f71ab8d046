"""Translates patterns between tiktoken's syntax and that of tokenizers, with the fewest edits.

Other tokenizers recognise patterns by their text, so the usual ones must stay unchanged.
"""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache
from itertools import pairwise

from tokmill._patterns.parser import parse, parse_with_scanner
from tokmill._patterns.printing import to_portable
from tokmill._patterns.scanner import Syntax
from tokmill._patterns.tree import LookAround, Node, Repeat, can_be_empty, prefers_empty, walk

# Oniguruma does not ignore case in these: a negated class, and a shorthand or property by itself.
_NEVER_SEVERAL = re.compile(r"\[\^|\\[dDhHpPsSwW]")
# What may lie between two literals that Oniguruma takes for one string.
_WITHIN_A_STRING = re.compile(r"(?:\(\?:|\)|\(\?#[^)]*\)|\{1(?:,1)?\}\??|\s|#.*)*")


def from_oniguruma(pattern: str, keeps_only_matches: bool) -> str:
    if (at := _find_multi_char_fold(pattern, Syntax.ONIGURUMA)) is not None:
        raise ValueError(
            f"the split pattern ignores case at position {at}, where tokenizers lets one character "
            "match several, as ß does ss, and tokmill does not reproduce that; spell out both "
            "cases, as in [sS][sS]"
        )
    translated = _translate(pattern, Syntax.ONIGURUMA, Syntax.TIKTOKEN)
    _check_counted_look_arounds(translated)
    # Where only matches are kept, tokmill tries the next alternative after an empty match, and
    # Oniguruma does not. An atomic group stops that.
    return (
        f"(?>{translated})"
        if keeps_only_matches and _has_choice_after_empty(translated)
        else translated
    )


def _check_counted_look_arounds(pattern: str) -> None:
    """Raises ValueError for a counted repeat of a group that can match only a look-around.

    Oniguruma may end such a repeat at its first empty round, before the count is reached.
    """
    for node in walk(parse(pattern)):
        is_counted = isinstance(node, Repeat) and max(node.least, node.most or 0) > 1
        if is_counted and can_be_empty(node.children[0]) and _look_arounds(node):
            raise ValueError(
                "the split pattern repeats a group that can match only a look-around, and tokmill "
                "does not reproduce what tokenizers does then; make the group take a character"
            )


def to_oniguruma(pattern: str, keeps_only_matches: bool) -> str:
    _check_counted_look_arounds(pattern)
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
    if _find_multi_char_fold(pattern, Syntax.TIKTOKEN) is not None:
        return to_portable(parse(pattern))  # this writes out both cases
    return _translate(pattern, Syntax.TIKTOKEN, Syntax.ONIGURUMA)


def _look_arounds(root: Node) -> list[LookAround]:
    return [node for node in walk(root) if isinstance(node, LookAround)]


def _has_choice_after_empty(pattern: str) -> bool:
    root = parse(pattern)
    return can_be_empty(root) and prefers_empty(root)


def _translate(pattern: str, syntax: Syntax, wanted: Syntax) -> str:
    root, scanner = parse_with_scanner(pattern, syntax)
    parts = []
    copied = 0
    for start, end, text in sorted(scanner.edits, key=lambda edit: edit[:2]):
        parts += [pattern[copied:start], text]
        copied = end
    translated = "".join(parts) + pattern[copied:]
    with suppress(ValueError):
        if parse(translated, wanted) == root:
            return translated
    return to_portable(root)


@cache
def _multi_char_foldings() -> dict[int, str]:
    """The characters that are several once case is ignored. All are in the first plane."""
    foldings = ((code, chr(code).casefold()) for code in range(0x10000))
    return {code: folded for code, folded in foldings if len(folded) > 1}


def _find_multi_char_fold(pattern: str, syntax: Syntax) -> int | None:
    """Returns the first position at which one character could match several, or None.

    With case ignored, Oniguruma lets ß match ss, and ss match ß. tiktoken does neither.
    """
    noted = parse_with_scanner(pattern, syntax)[1].case_insensitive
    elements = [each for each in noted if not _NEVER_SEVERAL.match(pattern, each[0])]
    for start, _, members in elements:
        if any(code in members for code in _multi_char_foldings()):
            return start
    for (start, end, first), (next_start, _, second) in pairwise(elements):
        are_literals = "[" not in (pattern[start], pattern[next_start])
        if are_literals and _WITHIN_A_STRING.fullmatch(pattern, end, next_start):
            foldings = _multi_char_foldings().values()
            if any(ord(each[0]) in first and ord(each[1]) in second for each in foldings):
                return start
    return None
