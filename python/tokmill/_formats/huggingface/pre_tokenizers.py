"""A tokenizer.json's pre-tokenizers, to our stages and back."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tokmill._base.stored import Json, damaged, optional, required
from tokmill._formats.huggingface.patterns import literal, read_regex, write_regex
from tokmill._formats.huggingface.steps import as_section, byte_level, prepend_scheme_of, steps_of
from tokmill._formats.refusal import refuse
from tokmill._patterns.known import EACH_DIGIT, GPT2, SUPERWORD_BREAKS, SUPERWORDS
from tokmill._tokenizer.pipeline import mark_after
from tokmill._tokenizer.stages.metaspace import Metaspace
from tokmill._tokenizer.stages.prefix_space import PrefixSpace
from tokmill._tokenizer.stages.punctuation import Punctuation
from tokmill._tokenizer.stages.split import Split
from tokmill._tokenizer.stages.stage import PreTokenizer
from tokmill._tokenizer.stages.table import PRE_TOKENIZERS


def is_byte_level(content: Json) -> bool:
    return any(step["type"] == "ByteLevel" for step in steps_of(content, "pre_tokenizer"))


def _read_split(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    given, behavior = required(step, "pattern", dict), optional(step, "behavior", str, "Isolated")
    invert = bool(step.get("invert")) and behavior != "Isolated"  # to which it makes no difference
    if "String" in given:
        pattern = literal(required(given, "String", str))
    else:
        pattern = read_regex(given, keeps_only_matches=invert and behavior == "Removed")
    return [Split(pattern=pattern, behavior=behavior, invert=invert, over_bytes=over_bytes)]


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


def _read_whitespace(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    return [Split.keeping(r"\w+|[^\w\s]+").replace(over_bytes=over_bytes)]


def _read_delimiter(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    pattern = literal(required(step, "delimiter", str))
    return [Split(pattern=pattern, behavior="Removed", over_bytes=over_bytes)]


def _read_fixed_length(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    if (length := optional(step, "length", int, 5)) < 1:
        raise damaged("the 'length' of FixedLength should be at least 1")
    return [Split(pattern=rf"[\s\S]{{1,{length}}}", over_bytes=over_bytes)]


def _read_whitespace_split(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    return [Split(pattern=r"\s", behavior="Removed", over_bytes=over_bytes)]


def _read_bert(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    return [*_read_whitespace_split(step, over_bytes), Punctuation(over_bytes=over_bytes)]


_READERS: dict[str, Callable[[Json, bool], list[PreTokenizer]]] = {
    "Split": _read_split,
    "Digits": _read_digits,
    "Whitespace": _read_whitespace,
    "CharDelimiterSplit": _read_delimiter,
    "FixedLength": _read_fixed_length,
    # These two have faster stages of their own, for as long as the text is what it seems.
    "WhitespaceSplit": _read_whitespace_split,
    "BertPreTokenizer": _read_bert,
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
        is_plain_text = not over_bytes and mark == mark_after(steps) == " "
        if step["type"] in PRE_TOKENIZERS and (
            is_plain_text or not (over_bytes or step["type"] in _READERS)
        ):
            steps.append(PRE_TOKENIZERS[step["type"]].read(step))
            continue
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
    if not isinstance(step, Split):
        return step.write()
    if (step.pattern, step.behavior) == (EACH_DIGIT, "Isolated"):
        return {"type": "Digits", "individual_digits": True}
    pattern = write_regex(step.pattern, step.invert and step.behavior == "Removed")
    return {"type": "Split", "pattern": pattern, "behavior": step.behavior, "invert": step.invert}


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
