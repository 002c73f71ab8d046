"""A tokenizer.json's normalizers, pre-tokenizers and decoder, to our stages and back."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tokmill._base.stored import Json, objects_in, optional, required
from tokmill._formats.huggingface.refusal import refuse
from tokmill._patterns.known import EACH_DIGIT, GPT2, PORTABLE
from tokmill._tokenizer.stages.nfc import Nfc
from tokmill._tokenizer.stages.prefix_space import PrefixSpace
from tokmill._tokenizer.stages.punctuation import Punctuation
from tokmill._tokenizer.stages.split import Split
from tokmill._tokenizer.stages.stage import Normalizer, PreTokenizer

NORMALIZERS: dict[str, type[Normalizer]] = {"NFC": Nfc}


def _steps_of(content: Json, key: str, list_key: str) -> list[Json]:
    """Returns one section's steps, with any Sequences flattened."""
    steps = []
    waiting = [step for step in [optional(content, key, dict, None)] if step is not None]
    while waiting:
        step = waiting.pop()
        if required(step, "type", str) == "Sequence":
            waiting += reversed(objects_in(step, list_key))
        else:
            steps.append(step)
    return steps


def check_decoder(content: Json) -> None:
    for step in _steps_of(content, "decoder", "decoders"):
        if step["type"] != "ByteLevel":
            refuse(f"the {step['type']} decoder")


def read_normalizers(content: Json) -> tuple[Normalizer, ...]:
    kinds = [step["type"] for step in _steps_of(content, "normalizer", "normalizers")]
    for kind in kinds:
        if kind not in NORMALIZERS:
            refuse(f"the {kind} normalizer")
    return tuple(NORMALIZERS[kind]() for kind in dict.fromkeys(kinds))


def write_normalizers(normalizers: Sequence[Normalizer]) -> Json | None:
    names = {kind: name for name, kind in NORMALIZERS.items()}
    steps = [{"type": names[type(normalizer)]} for normalizer in normalizers]
    return _as_one(steps, "normalizers") if steps else None


def _as_one(steps: list[Json], list_key: str) -> Json:
    return steps[0] if len(steps) == 1 else {"type": "Sequence", list_key: steps}


def _read_split(step: Json, over_bytes: bool) -> list[PreTokenizer]:
    given, behavior = required(step, "pattern", dict), required(step, "behavior", str)
    invert = bool(step.get("invert")) and behavior != "Isolated"  # to which it makes no difference
    if "String" in given:
        pattern = "".join(f"\\x{{{ord(char):x}}}" for char in required(given, "String", str))
    elif (pattern := required(given, "Regex", str)) not in PORTABLE:
        from tokmill._patterns.respelling import from_oniguruma

        pattern = from_oniguruma(pattern, keeps_only_matches=invert and behavior == "Removed")
    return [Split(pattern=pattern, behavior=behavior, invert=invert, over_bytes=over_bytes)]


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
}


def read_pre_tokenizers(content: Json) -> tuple[PreTokenizer, ...]:
    steps: list[PreTokenizer] = []
    over_bytes = False
    for step in _steps_of(content, "pre_tokenizer", "pretokenizers"):
        if step["type"] not in _READERS:
            refuse(f"the {step['type']} pre-tokenizer")
        steps += _READERS[step["type"]](step, over_bytes)
        over_bytes |= step["type"] == "ByteLevel"
    if not over_bytes:
        refuse("a pre-tokenizer with no ByteLevel step")
    return tuple(steps)


def byte_level(prefix_space: bool, use_regex: bool) -> Json:
    options = {"add_prefix_space": prefix_space, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **options}


def _plainest(step: PreTokenizer) -> PreTokenizer:
    """Other tokenizers run a well-known pattern faster in its usual form."""
    from tokmill._patterns.recognition import recognise

    if isinstance(step, Split) and step == Split.keeping(step.pattern):
        grammar = recognise([step.compile(is_first=False)])
        return step if grammar is None else Split(pattern=grammar.patterns()[0])
    return step


def _write_step(step: PreTokenizer) -> Json:
    if isinstance(step, Punctuation):
        return {"type": "Punctuation", "behavior": step.behavior}
    assert isinstance(step, Split)
    if (step.pattern, step.behavior) == (EACH_DIGIT, "Isolated"):
        return {"type": "Digits", "individual_digits": True}
    pattern = step.pattern
    if pattern not in PORTABLE:
        from tokmill._patterns.respelling import to_oniguruma

        pattern = to_oniguruma(pattern, step.invert and step.behavior == "Removed")
    options = {"behavior": step.behavior, "invert": step.invert}
    return {"type": "Split", "pattern": {"Regex": pattern}, **options}


def write_pre_tokenizers(pre_tokenizers: Sequence[PreTokenizer]) -> Json:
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
    return _as_one([*steps, *map(_write_step, after)], "pretokenizers")
