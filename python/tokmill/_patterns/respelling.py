"""Patterns between tiktoken's syntax and that of tokenizers, changed as little as can be.

Other tokenizers know patterns by their spelling, so it matters that the usual ones keep theirs.
"""

from __future__ import annotations

from contextlib import suppress

from tokmill._base.errors import warn
from tokmill._patterns.parser import parse, parse_with_notes
from tokmill._patterns.printing import to_portable
from tokmill._patterns.scanner import Scanner, Syntax
from tokmill._patterns.tree import LookAround, Node, can_be_empty, prefers_empty, walk

# With case ignored, Oniguruma lets these match ß or a ligature.
_LIGATURES = ("ss", "st", "ff", "fi", "fl")


def from_oniguruma(pattern: str, keeps_only_matches: bool) -> str:
    ours = _respell(pattern, Syntax.ONIGURUMA, Syntax.TIKTOKEN)
    # Where only matches are kept, we go on past an empty one to the next choice. There, it stands.
    return f"(?>{ours})" if keeps_only_matches and _has_choice_after_empty(ours) else ours


def to_oniguruma(pattern: str, keeps_only_matches: bool) -> str:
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
    return _respell(pattern, Syntax.TIKTOKEN, Syntax.ONIGURUMA)


def _look_arounds(root: Node) -> list[LookAround]:
    return [node for node in walk(root) if isinstance(node, LookAround)]


def _has_choice_after_empty(pattern: str) -> bool:
    root = parse(pattern)
    return can_be_empty(root) and prefers_empty(root)


def _respell(pattern: str, syntax: Syntax, wanted: Syntax) -> str:
    root, notes = parse_with_notes(pattern, syntax)
    _warn_of_ligatures(notes)
    stretches, copied = [], 0
    for start, end, text in sorted(notes.respellings, key=lambda respelling: respelling[:2]):
        stretches += [pattern[copied:start], text]
        copied = end
    respelled = "".join(stretches) + pattern[copied:]
    with suppress(ValueError):
        if parse(respelled, wanted) == root:
            return respelled
    return to_portable(root)


def _warn_of_ligatures(notes: Scanner) -> None:
    for at, holds_sharp_s in notes.case_blind:
        upcoming = notes.pattern[at : at + 2]
        if holds_sharp_s or upcoming.lower() in _LIGATURES or len(upcoming[0].casefold()) > 1:
            warn(
                f"the split pattern ignores case at position {at}, where tokenizers lets one "
                "character match several, as ß does ss, and tokmill does not; text with such "
                "characters may get other ids"
            )
            return
