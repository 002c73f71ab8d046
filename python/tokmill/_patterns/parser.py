"""The one parser of split patterns, for tiktoken's syntax and for that of tokenizers."""

from __future__ import annotations

from functools import cache, lru_cache

from tokmill._patterns import tree
from tokmill._patterns.anchors import take_anchor
from tokmill._patterns.classes import ClassReader
from tokmill._patterns.properties import ANYTHING, only
from tokmill._patterns.scanner import Scanner, Syntax
from tokmill._patterns.tree import Node

MAX_COUNT = 2**32 - 2
MAX_RANGES = 2_000_000  # in all of a pattern's distinct classes
MAX_UNROLLED_SIZE = 1_100_000

# i ignores case, m makes anchors go by line, s lets a dot match a line break, x skips white space
# and comments, and U exchanges greedy and lazy. Oniguruma's m is s.
Flags = frozenset[str]
_TIKTOKEN_FLAGS = {flag: flag for flag in "imsxUu"}
_ONIGURUMA_FLAGS = {"i": "i", "m": "s", "x": "x"}
_REGEX_MODULE_FLAGS = "abefLprw"

_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_LOOKS = ("?=", "?!", "?<=", "?<!")
_VERBATIM_ESCAPE = r"\\(?:(?![0-7]{3})[1-9]\d?|[kg]<\w+>|[XKGmM])"
_VERBATIM_ITEM = r"\((?:\?P[=>]\w+|\?&\w+|\?[+-]?\d+|\*[A-Z]+)\)"
_VERBATIM_OPENING = r"\?\||\?\(\w+\)"


def parse(pattern: str, syntax: Syntax = Syntax.TIKTOKEN) -> Node:
    """Returns the pattern's tree. Raises ValueError, with the position and the reason."""
    return parse_with_scanner(pattern, syntax)[0]


@lru_cache(maxsize=8)
def parse_with_scanner(pattern: str, syntax: Syntax) -> tuple[Node, Scanner]:
    scanner = Scanner(pattern, syntax)
    root = _Parser(scanner).alternatives(frozenset(), depth=0)
    if scanner.peek():
        raise scanner.error("this ) closes nothing")
    if tree.unrolled_size(root) > MAX_UNROLLED_SIZE:
        raise scanner.error("its repeats together are over the limit of a million characters", 0)
    return root, scanner


@cache
def _parse_definition(definition: str) -> Node:
    return parse(definition)


class _Parser:
    """A recursive-descent parser for one pattern."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._classes: dict[tuple[str, bool], Node] = {}
        self._ranges = 0

    def alternatives(self, flags: Flags, depth: int) -> Node:
        self._scanner.check_depth(depth)
        first, flags = self._sequence(flags, depth)
        options = [first]
        while self._scanner.take("|"):
            option, flags = self._sequence(flags, depth)
            options.append(option)
        return first if len(options) == 1 else tree.Choice(options=tuple(options))

    def _sequence(self, flags: Flags, depth: int) -> tuple[Node, Flags]:
        """Returns one alternative, and the flags at its end, which apply to later ones too."""
        scanner = self._scanner
        items: list[Node] = []
        while self._skip_comments(flags) not in ("", "|", ")"):
            start = scanner.at
            if scanner.peek(2) == "(?" and (setting := scanner.take_match(r"\(\?([a-zA-Z-]+)\)")):
                flags, regex_flags = self._change_flags(flags, setting[1], start)
                if regex_flags:
                    items.append(tree.Verbatim(text=f"(?{regex_flags})"))
                if scanner.is_oniguruma:  # there the rest, with its alternatives, is one group
                    items.append(self.alternatives(flags, depth + 1))
                elif items:  # a repeat after a flag goes with what came before the flag
                    items[-1] = self._repeats(items[-1], start, flags, depth)
            else:
                items.append(self._repeats(self._atom(flags, depth), start, flags, depth))
        return items[0] if len(items) == 1 else tree.Sequence(items=tuple(items)), flags

    def _skip_comments(self, flags: Flags) -> str:
        scanner = self._scanner
        if "x" in flags:
            scanner.take_match(r"(?:\s|#.*|\(\?#[^)]*\))*")
        elif scanner.peek(3) == "(?#":
            scanner.take_match(r"(?:\(\?#[^)]*\))*")
        return scanner.peek()

    def _change_flags(self, flags: Flags, letters: str, start: int) -> tuple[Flags, str]:
        """Returns the new flags, and those turned on that only the `regex` module knows."""
        scanner = self._scanner
        known = _ONIGURUMA_FLAGS if scanner.is_oniguruma else _TIKTOKEN_FLAGS
        on, _, off = letters.partition("-")
        for letter in on + off:
            if letter not in known and (scanner.is_oniguruma or letter not in _REGEX_MODULE_FLAGS):
                raise scanner.error(f"the flag {letter} is not supported", start)
        turned_on = {known[letter] for letter in on if letter in known}
        turned_off = {known[letter] for letter in off if letter in known}
        regex_flags = "".join(letter for letter in on if letter not in known)
        return (flags | turned_on) - turned_off, regex_flags

    def _atom(self, flags: Flags, depth: int) -> Node:
        scanner = self._scanner
        first = scanner.peek()
        if first in _REPEATS or (first == "{" and scanner.is_oniguruma and self._quantifier()):
            raise scanner.error(f"there is nothing for this {first} to repeat")
        if first == "(":
            return self._group(flags, depth + 1)
        if scanner.take("."):
            return tree.Chars(members=ANYTHING if "s" in flags else ~only(ord("\n")))
        if first in "\\^$" and (definition := take_anchor(scanner, multiline="m" in flags)):
            return _parse_definition(definition)
        if first == "\\" and (verbatim := scanner.take_match(_VERBATIM_ESCAPE)):
            return tree.Verbatim(text=f"(?i:{verbatim[0]})" if "i" in flags else verbatim[0])
        return self._one_char(any_case="i" in flags)

    def _one_char(self, any_case: bool) -> Node:
        scanner, start = self._scanner, self._scanner.at
        members = ClassReader(scanner, any_case).element()
        text = scanner.pattern[start : scanner.at]
        if any_case:
            scanner.case_insensitive.append((start, scanner.at, members))
        if (text, any_case) not in self._classes:
            self._classes[text, any_case] = tree.Chars(members=members)
            self._ranges += len(members)
        if self._ranges > MAX_RANGES:
            raise scanner.error(f"its classes are over the limit of {MAX_RANGES:,} ranges", start)
        return self._classes[text, any_case]

    def _group(self, flags: Flags, depth: int) -> Node:
        scanner, start = self._scanner, self._scanner.at

        def body(flags: Flags = flags) -> Node:
            item = self.alternatives(flags, depth)
            if not scanner.take(")"):
                raise scanner.error("this ( is never closed", start)
            return item

        scanner.take("(")
        if scanner.peek() not in ("?", "*"):
            return tree.Capture(item=body())
        if scanner.take("?>"):
            return tree.Atomic(item=body())
        if look := next(filter(scanner.take, _LOOKS), None):
            return tree.LookAround(item=body(), behind="<" in look, negated="!" in look)
        if setting := scanner.take_match(r"\?([a-zA-Z-]*):"):
            changed, regex_flags = self._change_flags(flags, setting[1], start)
            item = body(changed)
            return (
                tree.VerbatimGroup(item=item, opening=f"?{regex_flags}:") if regex_flags else item
            )
        if named := scanner.take_match(r"\?P?<(\w+)>|\?'(\w+)'"):
            name = named[1] or named[2]
            scanner.add_edit(start, f"(?<{name}>")
            return tree.Capture(item=body(), name=name)
        if opening := scanner.take_match(_VERBATIM_OPENING):
            return tree.VerbatimGroup(item=body(), opening=opening[0])
        if scanner.take("?(?"):  # a conditional that tests a look-around
            scanner.at -= 2
            return tree.VerbatimGroup(item=body(), opening="?")
        scanner.at = start
        if verbatim := scanner.take_match(_VERBATIM_ITEM):
            return tree.Verbatim(text=verbatim[0])
        raise scanner.error("there is no such kind of group")

    def _quantifier(self) -> tuple[int, int | None] | None:
        scanner, start = self._scanner, self._scanner.at
        if scanner.peek() in _REPEATS:
            return _REPEATS[scanner.take_char()]
        is_text = scanner.peek() != "{" or (scanner.is_oniguruma and scanner.peek(3) == "{,}")
        if is_text or not (match := scanner.take_match(r"\{(?=[\d,])(\d*)(?:,(\d*))?\}")):
            return None
        least, most = match[1] or "0", match[1] if match[2] is None else match[2]
        if any(len(number) > 10 or int(number or 0) > MAX_COUNT for number in (least, most)):
            raise scanner.error(f"this count is over the limit of {MAX_COUNT:,}", start)
        if most and int(most) < int(least):
            raise scanner.error("this count ends before it starts", start)
        return int(least), int(most) if most else None

    def _repeats(self, item: Node, item_start: int, flags: Flags, depth: int) -> Node:
        scanner = self._scanner
        repeats = 0
        while self._skip_comments(flags):
            start = scanner.at
            if (count := self._quantifier()) is None:
                break
            if repeats > 0 and not scanner.is_oniguruma:
                raise scanner.error("a repeat cannot follow another; put the first in (?:)", start)
            if scanner.is_oniguruma and tree.may_be_a_look_around(item):
                raise scanner.error("an anchor or a look-around cannot be repeated", start)
            if repeats > 0:
                scanner.edits += [(item_start, item_start, "(?:"), (start, start, ")")]
            repeats += 1
            scanner.check_depth(depth + repeats)
            item = self._with_mode(
                item, count, item_start, scanner.pattern[start : scanner.at], flags
            )
        return item

    def _with_mode(
        self, item: Node, count: tuple[int, int | None], item_start: int, text: str, flags: Flags
    ) -> Node:
        """Returns the repeat, made lazy or possessive by any ? or + that follows.

        In Oniguruma, a + after braces and a ? after a fixed count are repeats of their own.
        """
        scanner = self._scanner
        in_braces = text.startswith("{")
        is_fixed = in_braces and "," not in text
        is_lazy = not (scanner.is_oniguruma and is_fixed) and scanner.take("?")
        greedy = is_lazy == ("U" in flags) or count[0] == count[1]
        repeat = tree.Repeat(item=item, least=count[0], most=count[1], greedy=greedy)
        if (scanner.is_oniguruma and (in_braces or is_lazy)) or not scanner.take("+"):
            return repeat
        if in_braces:
            scanner.edits.append((item_start, item_start, "(?>"))
            scanner.add_edit(scanner.at - 1, ")")
        return tree.Atomic(item=repeat)
