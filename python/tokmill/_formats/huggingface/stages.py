"""Reads and writes a tokenizer.json's normalizers and pre-tokenizers, and their regexes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tokmill._base.checked_json import Json, damaged, objects_in, optional, required
from tokmill._base.errors import refuse
from tokmill._patterns.known import EACH_DIGIT, GPT2, PORTABLE, SUPERWORD_BREAKS, SUPERWORDS
from tokmill._tokenizer.pipeline import space_symbol_after
from tokmill._tokenizer.stages.normalizers import (
    Nfc,
    Replace,
    ReplacePattern,
    SentencePieceRules,
    SpaceSymbol,
)
from tokmill._tokenizer.stages.pre_tokenizers import Metaspace, PrefixSpace, Punctuation, Split
from tokmill._tokenizer.stages.stage import Normalizer, PlainTextNormalizer, PreTokenizer
from tokmill._tokenizer.stages.table import NORMALIZERS, PRE_TOKENIZERS

# The sections of a tokenizer.json that hold one step, or a Sequence of them, and the list's key.
_LIST_KEYS = {
    "normalizer": "normalizers",
    "pre_tokenizer": "pretokenizers",
    "post_processor": "processors",
    "decoder": "decoders",
}


def steps_of(content: Json, section: str) -> list[Json]:
    """Returns a section's steps, with any Sequences flattened."""
    steps = []
    waiting = [step for step in [optional(content, section, dict, None)] if step is not None]
    while waiting:
        step = waiting.pop()
        if required(step, "type", str) == "Sequence":
            waiting += reversed(objects_in(step, _LIST_KEYS[section]))
        else:
            steps.append(step)
    return steps


def as_section(steps: list[Json], section: str) -> Json | None:
    if len(steps) < 2:
        return steps[0] if steps else None
    return {"type": "Sequence", _LIST_KEYS[section]: steps}


def replacement_in(step: Json) -> tuple[str, str] | None:
    """Returns the old and the new text, if the step is the Replace of a plain string."""
    if step["type"] != "Replace" or "String" not in required(step, "pattern", dict):
        return None
    return required(step["pattern"], "String", str), required(step, "content", str)


def replace_step(old: str, new: str) -> Json:
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def prepend_scheme_of(metaspace: Json) -> str:
    """Returns a Metaspace step's scheme. Before tokenizers 0.15 there was only add_prefix_space."""
    if metaspace.get("add_prefix_space") is False:
        return "never"
    return optional(metaspace, "prepend_scheme", str, "always")


def byte_level(prefix_space: bool, use_regex: bool) -> Json:
    options = {"add_prefix_space": prefix_space, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **options}


# Regexes. A definition holds them in tiktoken's syntax.


def _read_regex(given: Json, keeps_only_matches: bool) -> str:
    # tokenizers 1.0 says which syntax it is. fancy-regex's is tiktoken's.
    regex = given["Regex"] if isinstance(given.get("Regex"), dict) else None
    pattern = required(regex, "pattern", str) if regex else required(given, "Regex", str)
    if pattern in PORTABLE:
        return pattern
    from tokmill._patterns.checks import check_no_empty_repeats
    from tokmill._patterns.oniguruma import from_oniguruma

    if regex and required(regex, "syntax", str) == "fancy_regex":
        check_no_empty_repeats(pattern)
        return pattern
    return from_oniguruma(pattern, keeps_only_matches=keeps_only_matches)


def _write_regex(pattern: str, keeps_only_matches: bool) -> Json:
    if pattern in PORTABLE:
        return {"Regex": pattern}
    from tokmill._patterns.oniguruma import to_oniguruma

    return {"Regex": to_oniguruma(pattern, keeps_only_matches)}


def _literal_pattern(text: str) -> str:
    """Returns the pattern that matches just this text."""
    return "".join(f"\\x{{{ord(char):x}}}" for char in text)


# Normalizers.


def read_normalizers(content: Json, over_chars: bool) -> tuple[Normalizer, ...]:
    stages: list[Normalizer] = []
    # Steps are read last first: the space symbol can stay a real space only if no later stage
    # would tell the two apart.
    may_set_symbol = over_chars
    for step in reversed(steps_of(content, "normalizer")):
        stage = _read_normalizer(step, may_set_symbol)
        may_set_symbol &= not isinstance(stage, PlainTextNormalizer)
        if stage != Nfc() or stages[-1:] != [stage]:  # twice is the same as once
            stages.append(stage)
    return tuple(reversed(stages))


def _read_normalizer(step: Json, may_set_symbol: bool) -> Normalizer:
    if step["type"] in NORMALIZERS:
        return NORMALIZERS[step["type"]].read(step)
    if step["type"] != "Replace":
        refuse(f"the {step['type']} normalizer")
    replacement = replacement_in(step)
    if replacement is None:
        pattern = _read_regex(step["pattern"], keeps_only_matches=False)
        return ReplacePattern(pattern=pattern, new=required(step, "content", str))
    old, new = replacement
    sets_symbol = may_set_symbol and old == " " and len(new) == 1
    return SpaceSymbol(space_symbol=new) if sets_symbol else Replace(old=old, new=new)


def write_normalizers(normalizers: Sequence[Normalizer]) -> Json | None:
    return as_section(
        [step for stage in normalizers for step in _write_normalizer(stage)], "normalizer"
    )


def _write_normalizer(stage: Normalizer) -> list[Json]:
    match stage:
        case Replace():
            return [replace_step(stage.old, stage.new)]
        case ReplacePattern():
            pattern = _write_regex(stage.pattern, keeps_only_matches=False)
            return [{"type": "Replace", "pattern": pattern, "content": stage.new}]
        case SpaceSymbol():
            return [replace_step(" ", stage.space_symbol)]
        case SentencePieceRules(only_prepends=True):
            return [{"type": "Prepend", "prepend": "\u2581"}] if stage.dummy_prefix else []
        case SentencePieceRules():
            raise ValueError(
                "a tokenizer.json cannot hold SentencePiece's normalization rules exactly; "
                "save with `format='tokmill'`, or train with normalization_rule_name="
                "'identity' and remove_extra_whitespaces=False"
            )
    return [stage.write()]


# Pre-tokenizers.


def is_byte_level(content: Json) -> bool:
    return any(step["type"] == "ByteLevel" for step in steps_of(content, "pre_tokenizer"))


def _read_split(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    given, behavior = required(step, "pattern", dict), optional(step, "behavior", str, "Isolated")
    invert = bool(step.get("invert")) and behavior != "Isolated"  # Isolated ignores invert
    if "String" in given:
        pattern = _literal_pattern(required(given, "String", str))
    else:
        pattern = _read_regex(given, keeps_only_matches=invert and behavior == "Removed")
    return [Split(pattern=pattern, behavior=behavior, invert=invert, over_bytes=over_bytes)]


def _read_metaspace(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    space_symbol, split = required(step, "replacement", str), optional(step, "split", bool, True)
    return [
        Metaspace(space_symbol=space_symbol, prepend_scheme=prepend_scheme_of(step), split=split)
    ]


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
    pattern = _literal_pattern(required(step, "delimiter", str))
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
    # These two have faster stages of their own, until spaces or bytes are rewritten.
    "WhitespaceSplit": _read_whitespace_split,
    "BertPreTokenizer": _read_bert,
    "Punctuation": _read_punctuation,
    "ByteLevel": _read_byte_level,
    "Metaspace": _read_metaspace,
    "PrefixSpace": lambda step, over_bytes: [PrefixSpace()],
}


def read_pre_tokenizers(content: Json, space_symbol: str) -> tuple[PreTokenizer, ...]:
    """Returns the pre-tokenizers. `space_symbol` is what the normalizers leave for a space."""
    steps: list[PreTokenizer] = []
    over_bytes = False
    unsupported_type = "Metaspace" if is_byte_level(content) else "PrefixSpace"
    for step in steps_of(content, "pre_tokenizer"):
        is_plain_text = not over_bytes and space_symbol == space_symbol_after(steps) == " "
        if step["type"] in PRE_TOKENIZERS and (
            is_plain_text or not (over_bytes or step["type"] in _READERS)
        ):
            steps.append(PRE_TOKENIZERS[step["type"]].read(step))
            continue
        if step["type"] not in _READERS or step["type"] == unsupported_type:
            refuse(f"the {step['type']} pre-tokenizer in this model")
        # Gemma splits at spaces when there are none left.
        splits_at_spaces = step.get("pattern") == {"String": " "} and not step.get("invert")
        if splits_at_spaces and (space_symbol != " " or space_symbol_after(steps) != " "):
            continue
        steps += _READERS[step["type"]](step, over_bytes)
        over_bytes |= step["type"] == "ByteLevel"
    return tuple(steps)


def _canonical_split(step: PreTokenizer) -> PreTokenizer:
    """Returns a well-known split in its usual form, which other tokenizers run faster."""
    from tokmill._patterns.recognition import recognise

    if step == Split.keeping(SUPERWORDS):
        return Split(pattern=SUPERWORD_BREAKS)
    if isinstance(step, Split) and step == Split.keeping(step.pattern):
        grammar = recognise([step.compile(is_first=False)])
        return step if grammar is None else Split(pattern=grammar.patterns()[0])
    return step


def _write_pre_tokenizer(step: PreTokenizer) -> Json:
    if isinstance(step, Punctuation):
        return {"type": "Punctuation", "behavior": step.behavior}
    if isinstance(step, Metaspace):
        settings = {"prepend_scheme": step.prepend_scheme, "split": step.split}
        return {"type": "Metaspace", "replacement": step.space_symbol, **settings}
    if not isinstance(step, Split):
        return step.write()
    if (step.pattern, step.behavior) == (EACH_DIGIT, "Isolated"):
        return {"type": "Digits", "individual_digits": True}
    pattern = _write_regex(step.pattern, step.invert and step.behavior == "Removed")
    return {"type": "Split", "pattern": pattern, "behavior": step.behavior, "invert": step.invert}


def write_pre_tokenizers(pre_tokenizers: Sequence[PreTokenizer], over_chars: bool) -> Json | None:
    if over_chars:
        return as_section(list(map(_write_pre_tokenizer, pre_tokenizers)), "pre_tokenizer")
    after = [step for step in pre_tokenizers if getattr(step, "over_bytes", False)]
    before = list(map(_canonical_split, pre_tokenizers[: len(pre_tokenizers) - len(after)]))

    # ByteLevel itself can stand for the last two.
    use_regex = before[-1:] == [Split(pattern=GPT2)]
    if use_regex:
        before.pop()
    prefix_space = before[-1:] == [PrefixSpace()]
    if prefix_space:
        before.pop()
    if PrefixSpace() in before:
        raise ValueError("a tokenizer.json cannot add a prefix space before this split")
    steps = [*map(_write_pre_tokenizer, before), byte_level(prefix_space, use_regex)]
    return as_section([*steps, *map(_write_pre_tokenizer, after)], "pre_tokenizer")
