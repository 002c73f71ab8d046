"""The elements of a pattern that match one character: literals, escapes and bracketed classes."""

from __future__ import annotations

import operator
from functools import cache

from tokmill._native import CharSet
from tokmill._patterns.properties import (
    NOTHING,
    between,
    in_any_case,
    only,
    rare_property,
    unicode_property,
)
from tokmill._patterns.scanner import Scanner, Syntax

_CONTROLS = {"a": 7, "b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13, "e": 27}
_HEX_DIGITS = {"x": 2, "u": 4, "U": 8}

_WORD = r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}"
_TIKTOKEN_WORD = _WORD + r"\x{200c}\x{200d}"
# Outside brackets, Oniguruma looks Latin-1 up in an older table, which adds six numerals.
_ONIGURUMA_BARE_WORD = _WORD + r"\x{b2}\x{b3}\x{b9}\x{bc}-\x{be}"
_SHORTHANDS = {"d": r"\p{Nd}", "s": r"\p{White_Space}", "h": "0-9A-Fa-f"}

# By name: the members in tiktoken, which are ASCII, and in Oniguruma.
_POSIX = {
    "alnum": ("0-9A-Za-z", r"\p{Alphabetic}\d"),
    "alpha": ("A-Za-z", r"\p{Alphabetic}"),
    "ascii": (r"\x00-\x7f", r"\x00-\x7f"),
    "blank": (r"\t ", r"\t\p{Zs}"),
    "cntrl": (r"\x00-\x1f\x7f", r"\p{Cc}"),
    "digit": ("0-9", r"\d"),
    "graph": ("!-~", r"^\s\p{Cc}\p{Cn}\p{Cs}"),
    "lower": ("a-z", r"\p{Lowercase}"),
    "print": (" -~", r"[^\s\p{Cc}\p{Cn}\p{Cs}]\p{Zs}"),
    "punct": (r"!-/:-@\[-`{-~", r"\p{P}\p{S}"),
    "space": (r"\t-\r ", r"\s"),
    "upper": ("A-Z", r"\p{Uppercase}"),
    "word": ("0-9A-Za-z_", _WORD),
    "xdigit": (r"\h", r"\h"),
}

_OPERATIONS = {"&&": operator.and_, "--": lambda left, right: left & ~right, "~~": operator.xor}


def word_members(scanner: Scanner, in_brackets: bool = False) -> str:
    r"""Returns what \w stands for, as both syntaxes read it between brackets."""
    if not scanner.is_oniguruma:
        return _TIKTOKEN_WORD
    return _WORD if in_brackets else _ONIGURUMA_BARE_WORD


@cache
def _defined_as(members: str) -> CharSet:
    return ClassReader(Scanner(f"[{members}]", Syntax.TIKTOKEN), any_case=False).element()


class ClassReader:
    """Parses one literal, escape or bracketed class into a set of characters.

    With case ignored, tiktoken case-folds each member, and Oniguruma only a finished class.
    """

    def __init__(self, scanner: Scanner, any_case: bool) -> None:
        self._scanner = scanner
        self._folds_members = any_case and not scanner.is_oniguruma
        self._any_case = any_case

    def element(self) -> CharSet:
        if self._scanner.take("["):
            return self._brackets(depth=0)
        found = self._escape_or_literal(in_brackets=False)
        if isinstance(found, CharSet):
            return found
        return in_any_case(only(found)) if self._any_case else only(found)

    def _finish(self, members: CharSet, negated: bool) -> CharSet:
        if self._folds_members:
            members = in_any_case(members)
        return ~members if negated else members

    def _brackets(self, depth: int) -> CharSet:
        scanner, start = self._scanner, self._scanner.at - 1
        scanner.check_depth(depth)
        negated = scanner.take("^")
        members = only(ord("]")) if scanner.take("]") else NOTHING
        while not scanner.is_oniguruma and scanner.take("-"):
            members |= only(ord("-"))
        members = self._union(members, depth)
        while self._is_at_operation():
            operation = _OPERATIONS[scanner.take_char() + scanner.take_char()]
            members = operation(members, self._union(NOTHING, depth))
        if not scanner.take("]"):
            raise scanner.error("this [ is never closed", start)
        if self._any_case and depth == 0:
            members = in_any_case(members)
        return ~members if negated else members

    def _is_at_operation(self) -> bool:
        upcoming = self._scanner.peek(2)
        return upcoming == "&&" if self._scanner.is_oniguruma else upcoming in _OPERATIONS

    def _union(self, members: CharSet, depth: int) -> CharSet:
        scanner = self._scanner
        while scanner.peek() not in ("]", "") and not self._is_at_operation():
            if scanner.peek(2) == "[:" and (posix := self._posix_class()) is not None:
                members |= posix
            elif scanner.take("["):
                members |= self._brackets(depth + 1)
            else:
                members |= self._member_or_range()
        return self._finish(members, negated=False)

    def _posix_class(self) -> CharSet | None:
        start = self._scanner.at
        match = self._scanner.take_match(r"\[:(\^?)([a-z]+):\]")
        if match is None:
            return None
        if match[2] not in _POSIX:
            raise self._scanner.error(f"there is no class {match[0]}", start)
        in_tiktoken, in_oniguruma = _POSIX[match[2]]
        members = in_oniguruma if self._scanner.is_oniguruma else in_tiktoken
        self._scanner.add_edit(start, f"[{match[1]}[{members}]]")
        return self._finish(_defined_as(members), negated=bool(match[1]))

    def _member_or_range(self) -> CharSet:
        scanner, start = self._scanner, self._scanner.at
        first = self._escape_or_literal(in_brackets=True)
        if isinstance(first, CharSet):
            return first
        if scanner.peek(2) == "-]" or self._is_at_operation() or not scanner.take("-"):
            return only(first)
        last = self._escape_or_literal(in_brackets=True)
        if isinstance(last, CharSet):  # a class cannot end a range, so the dash is a member
            return only(first) | only(ord("-")) | last
        if last < first:
            raise scanner.error("this range ends before it starts", start)
        return between(first, last)

    def _escape_or_literal(self, in_brackets: bool) -> CharSet | int:
        scanner, start = self._scanner, self._scanner.at
        if not scanner.take("\\"):
            return ord(scanner.take_char())
        letter = scanner.take_char()
        if letter in "pP":
            if scanner.is_oniguruma and scanner.peek() != "{":
                return ord(letter)
            return self._property(start, in_brackets, negated=letter == "P")
        if letter in "wW":
            members = word_members(scanner, in_brackets)
            scanner.add_edit(start, f"[^{members}]" if letter == "W" else f"[{members}]")
            return self._finish(_defined_as(members), negated=letter == "W")
        if letter in "dDsShH":
            return self._finish(_defined_as(_SHORTHANDS[letter.lower()]), letter.isupper())
        if letter in _HEX_DIGITS:
            return self._hexadecimal(letter, start)
        if letter in _CONTROLS:
            return _CONTROLS[letter]
        scanner.at -= 1
        if letter in "01234567" and (octal := scanner.take_match("[0-7]{1,3}")):
            return int(octal[0], 8)
        if letter.isascii() and letter.isalnum():
            raise scanner.error(f"there is no escape \\{letter}", start)
        return ord(scanner.take_char())

    def _hexadecimal(self, letter: str, start: int) -> int:
        scanner, digit = self._scanner, "[0-9A-Fa-f]"
        braced = scanner.take_match(rf"\{{({digit}{{1,8}})\}}")
        match = braced or scanner.take_match(rf"({digit}{{{_HEX_DIGITS[letter]}}})")
        if match is None or (code := int(match[1], 16)) > 0x10FFFF:
            raise scanner.error("this escape names no character", start)
        is_portable = letter == "x" if braced else letter == "u" or (letter == "x" and code < 0x80)
        if is_portable:
            return code
        if scanner.is_oniguruma:
            raise scanner.error(r"tokenizers reads this as no whole character; use \x{...}", start)
        scanner.add_edit(start, f"\\x{{{code:x}}}")
        return code

    def _property(self, start: int, in_brackets: bool, negated: bool) -> CharSet:
        scanner = self._scanner
        if scanner.peek() != "{":
            name = scanner.take_char()
            scanner.add_edit(start, f"{scanner.pattern[start : start + 2]}{{{name}}}")
        elif braced := scanner.take_match(r"\{([^}]*)\}"):
            name = braced[1]
        else:
            raise scanner.error("this { is never closed")
        if name.startswith("^"):
            name, negated = name[1:], not negated
        if "!=" in name:
            name, negated = name.replace("!=", "="), not negated
        members = self._look_up(name, in_brackets)
        if members is None:
            raise scanner.error(f"there is no Unicode property {name!r}", start)
        return self._finish(members, negated)

    def _look_up(self, name: str, in_brackets: bool) -> CharSet | None:
        lowered = name.lower()
        if not self._scanner.is_oniguruma:
            members = unicode_property(name)
            if members is None and lowered.startswith("is"):
                members = unicode_property(name[2:])
            return rare_property(name) if members is None else members
        if lowered == "word":
            return _defined_as(word_members(self._scanner, in_brackets))
        if lowered in _POSIX and lowered != "punct":
            return _defined_as(_POSIX[lowered][1])
        if "=" in name or ":" in name:
            return None
        members = unicode_property(name)
        return rare_property(name) if members is None and lowered.startswith("in") else members
