"""A tokenizer.json's pre-tokenizers, to our stages and back."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tokmill._base.stored import Json, optional, required
from tokmill._formats.huggingface.steps import as_section, byte_level, prepend_scheme_of, steps_of
from tokmill._formats.refusal import refuse
from tokmill._patterns.known import EACH_DIGIT, GPT2, PORTABLE, SUPERWORD_BREAKS, SUPERWORDS
from tokmill._tokenizer.pipeline import mark_after
from tokmill._tokenizer.stages.metaspace import Metaspace
from tokmill._tokenizer.stages.prefix_space import PrefixSpace
from tokmill._tokenizer.stages.punctuation import Punctuation
from tokmill._tokenizer.stages.split import Split
from tokmill._tokenizer.stages.stage import PreTokenizer


def is_byte_level(content: Json) -> bool:
    return any(step["type"] == "ByteLevel" for step in steps_of(content, "pre_tokenizer"))


def _read_split(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    given, behavior = required(step, "pattern", dict), optional(step, "behavior", str, "Isolated")
    invert = bool(step.get("invert")) and behavior != "Isolated"  # to which it makes no difference
    if "String" in given:
        pattern = "".join(f"\\x{{{ord(char):x}}}" for char in required(given, "String", str))
    else:
        pattern = _read_regex(given, keeps_only_matches=invert and behavior == "Removed")
    return [Split(pattern=pattern, behavior=behavior, invert=invert, over_bytes=over_bytes)]


def _read_regex(given: Json, keeps_only_matches: bool) -> str:
    # tokenizers 1.0 says which syntax it is. fancy-regex's is tiktoken's.
    regex = given["Regex"] if isinstance(given.get("Regex"), dict) else None
    pattern = required(regex, "pattern", str) if regex else required(given, "Regex", str)
    if pattern in PORTABLE:
        return pattern
    from tokmill._patterns.checks import refuse_empty_rounds
    from tokmill._patterns.respelling import from_oniguruma

    if regex and required(regex, "syntax", str) == "fancy_regex":
        refuse_empty_rounds(pattern)
        return pattern
    return from_oniguruma(pattern, keeps_only_matches=keeps_only_matches)


def _read_metaspace(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    mark, split = required(step, "replacement", str), optional(step, "split", bool, True)
    return [Metaspace(mark=mark, prepend_scheme=prepend_scheme_of(step), split=split)]


def _read_digits(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    pattern = EACH_DIGIT if step.get("individual_digits") else EACH_DIGIT + "+"
    return [Split(pattern=pattern, over_bytes=over_bytes)]


def _read_punctuation(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    behavior = optional(step, "behavior", str, "Isolated")
    return [Punctuation(behavior=behavior, over_bytes=over_bytes)]


def _read_byte_level(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    if over_bytes:
        refuse("a second ByteLevel pre-tokenizer")
    prefix = [PrefixSpace()] if step.get("add_prefix_space") else []
    return [*prefix, Split(pattern=GPT2)] if step.get("use_regex", True) else [*prefix]


_READERS: dict[str, Callable[[Json, bool], list[PreTokenizer]]] = {
    "Split": _read_split,
    "Digits": _read_digits,
    "Punctuation": _read_punctuation,
    "ByteLevel": _read_byte_level,
    "Metaspace": _read_metaspace,
    "PrefixSpace": lambda step, over_bytes: [PrefixSpace()],
}


def read_pre_tokenizers(content: Json, mark: str) -> tuple[PreTokenizer, ...]:
    """`mark` is what the normalizers leave for a space."""
    steps: list[PreTokenizer] = []
    over_bytes = False
    other_kinds_step = "Metaspace" if is_byte_level(content) else "PrefixSpace"
    for step in steps_of(content, "pre_tokenizer"):
        if step["type"] not in _READERS or step["type"] == other_kinds_step:
            refuse(f"the {step['type']} pre-tokenizer in this model")
        # Gemma splits at spaces when there are none left.
        splits_at_spaces = step.get("pattern") == {"String": " "} and not step.get("invert")
        if splits_at_spaces and (mark != " " or mark_after(steps) != " "):
            continue
        steps += _READERS[step["type"]](step, over_bytes)
        over_bytes |= step["type"] == "ByteLevel"
    return tuple(steps)


def _plainest(step: PreTokenizer) -> PreTokenizer:
    """Other tokenizers run a well-known pattern faster in its usual form."""
    from tokmill._patterns.recognition import recognise

    if step == Split.keeping(SUPERWORDS):
        return Split(pattern=SUPERWORD_BREAKS)
    if isinstance(step, Split) and step == Split.keeping(step.pattern):
        grammar = recognise([step.compile(is_first=False)])
        return step if grammar is None else Split(pattern=grammar.patterns()[0])
    return step


def _write_step(step: PreTokenizer) -> Json:
    if isinstance(step, Punctuation):
        return {"type": "Punctuation", "behavior": step.behavior}
    if isinstance(step, Metaspace):
        settings = {"prepend_scheme": step.prepend_scheme, "split": step.split}
        return {"type": "Metaspace", "replacement": step.mark, **settings}
    assert isinstance(step, Split)
    if (step.pattern, step.behavior) == (EACH_DIGIT, "Isolated"):
        return {"type": "Digits", "individual_digits": True}
    pattern = step.pattern
    if pattern not in PORTABLE:
        from tokmill._patterns.respelling import to_oniguruma

        pattern = to_oniguruma(pattern, step.invert and step.behavior == "Removed")
    options = {"behavior": step.behavior, "invert": step.invert}
    return {"type": "Split", "pattern": {"Regex": pattern}, **options}


def write_pre_tokenizers(pre_tokenizers: Sequence[PreTokenizer], over_chars: bool) -> Json | None:
    if over_chars:
        return as_section(list(map(_write_step, pre_tokenizers)), "pre_tokenizer")
    after = [step for step in pre_tokenizers if getattr(step, "over_bytes", False)]
    before = list(map(_plainest, pre_tokenizers[: len(pre_tokenizers) - len(after)]))

    # ByteLevel itself can stand for the last two.
    use_regex = before[-1:] == [Split(pattern=GPT2)]
    if use_regex:
        before.pop()
    prefix_space = before[-1:] == [PrefixSpace()]
    if prefix_space:
        before.pop()
    if PrefixSpace() in before:
        raise ValueError("a tokenizer.json cannot add a prefix space before this split")
    steps = [*map(_write_step, before), byte_level(prefix_space, use_regex)]
    return as_section([*steps, *map(_write_step, after)], "pre_tokenizer")
