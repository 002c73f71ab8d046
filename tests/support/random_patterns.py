"""Seeded random patterns, in the syntax that tiktoken and tokenizers both accept."""

CLASSES = [
    *["a", "b", "s", " ", "1", "'", "中", "é", r"\n", r"\.", "."],
    *[r"\s", r"\S", r"\d", r"\w", r"\W", r"\p{L}", r"\P{L}", r"\p{Lu}", r"\p{N}", r"\p{M}"],
    *[r"\p{Han}", r"\p{P}", "[a-z]", "[^a-z]", r"[\r\n]", r"[^\s\p{L}\p{N}]", "[[:alpha:]]"],
    *[r"[\p{L}&&[^\p{Han}]]", r"[\w&&[^\d]]", "(?i:s)", "(?i:[a-k])"],
]
ANCHORS = [r"\b", r"\B", "^", "$", r"\A", r"\z", r"(?<=\s)", r"(?<!\p{L})", r"(?<=a|1)"]
REPEATS = [
    *["?", "*", "+", "+", "??", "*?", "+?", "?+", "*+", "++"],
    *["{2}", "{2}?", "{2}+", "{1,3}", "{1,3}?", "{2,}", "{2,}?", "{0,2}"],
]
CHARS = [*"aabbsSK11 \n\r\t'.!_", "  ", "é", "\u0301", "中", "文", "²", "。", "😀", "\u200d"]


def _element(rng, depth):
    """Always takes a character."""
    if depth > 0 and rng.random() < 0.3:
        return f"({rng.choice(['?:', '?:', '?>', ''])}{random_pattern(rng, depth - 1)})"
    return rng.choice(CLASSES)


def _item(rng, depth):
    kind = rng.random()
    if kind < 0.1:
        return rng.choice(ANCHORS)
    if kind < 0.25 and depth > 0:
        return f"(?{rng.choice('=!')}{random_pattern(rng, depth - 1)})"
    return _repeated(rng, _element(rng, depth), rng.choice(REPEATS))


def _repeated(rng, element, repeat):
    """A loop around a loop would take the other engines, which backtrack, exponential time."""
    has_loop = element.startswith("(") and any(sign in element for sign in ["*", "+", ",}", "|"])
    return element if has_loop and repeat[:1] != "?" else element + repeat


def random_pattern(rng, depth=2, may_be_empty=False):
    options = []
    for _ in range(rng.choice([1, 2, 2, 3, 4][: depth + 3])):
        items = [_item(rng, depth) for _ in range(rng.choice([0, 1, 1, 2]))]
        if not (may_be_empty and items and rng.random() < 0.5):
            taking = _repeated(rng, _element(rng, depth), rng.choice(["", "", "+", "+?", "++"]))
            items.insert(rng.randint(0, len(items)), taking)
        options.append("".join(items))
    return "|".join(options)


def random_text(rng, length):
    return "".join(rng.choice(CHARS) * rng.choice([1, 1, 1, 2, 4]) for _ in range(length))


def pattern_with_empty_rounds(rng):
    """It repeats a group that can match nothing."""
    parts = [
        "a",
        "b",
        "a*",
        "b?",
        "a??",
        "b*?",
        "",
        "ab",
        r"\b",
        "(?=a)",
        "a*+",
        "(?:|a)",
        "a{0,2}",
    ]
    options = [
        "".join(rng.choices(parts, k=rng.choice([1, 1, 2]))) for _ in range(rng.randint(1, 3))
    ]
    repeat = rng.choice(["*", "+", "*?", "{2,}", "{0,3}", "{2}", "?", "*+", "{1,3}?"])
    return f"1(?:{'|'.join(options)}){repeat}{rng.choice(['', '', 'b', '(?!a)'])}|."


def pattern_that_ignores_case(rng):
    """It has parts of the strings that one character can stand for, such as ss and ß."""
    letters = [*"ssstfiaßẞſﬁİ\u0307", r"\x73", "[s]", "[a-z]", "[^a]", r"\p{L}", r"[\p{Lu}]", "."]
    forms = [
        "{}",
        "{}",
        "{}",
        "(?:{})",
        "({})",
        "{}+",
        "{}{{1}}",
        "{}{{2}}",
        "{}|",
        "(?#x){}",
        "(?i:{})",
    ]
    items = [rng.choice(forms).format(rng.choice(letters)) for _ in range(rng.randint(1, 3))]
    return f"(?i:{''.join(items).rstrip('|')})"
