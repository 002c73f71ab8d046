"""A tokenizer.json's normalizers, pre-tokenizers and decoder, to our stages and back."""

from __future__ import annotations

from collections.abc import Sequence

from tokmill._base.stored import Json, objects_in, optional, required
from tokmill._formats.huggingface.refusal import refuse
from tokmill._patterns.known import EACH_DIGIT, GPT2, GRAMMARS
from tokmill._tokenizer.stages.nfc import Nfc
from tokmill._tokenizer.stages.prefix_space import PrefixSpace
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


def _read_split(step: Json) -> list[PreTokenizer]:
    from tokmill._patterns.huggingface_regex import from_huggingface

    given = required(step, "pattern", dict)
    if "String" in given:
        pattern = "".join(f"\\x{{{ord(char):x}}}" for char in required(given, "String", str))
    else:
        pattern = from_huggingface(required(given, "Regex", str))
    behavior = required(step, "behavior", str)
    if behavior == "Removed" and step.get("invert"):
        return [Split.keeping(pattern)]
    if behavior != "Isolated":
        refuse(f"a Split with the behavior {behavior}")
    return [Split(pattern=pattern)]


def _read_digits(step: Json) -> list[PreTokenizer]:
    return [Split(pattern=EACH_DIGIT if step.get("individual_digits") else EACH_DIGIT + "+")]


def _read_byte_level(step: Json) -> list[PreTokenizer]:
    prefix = [PrefixSpace()] if step.get("add_prefix_space") else []
    return [*prefix, Split(pattern=GPT2)] if step.get("use_regex", True) else [*prefix]


_PRE_TOKENIZERS = {"Split": _read_split, "Digits": _read_digits, "ByteLevel": _read_byte_level}


def read_pre_tokenizers(content: Json) -> tuple[PreTokenizer, ...]:
    listed = _steps_of(content, "pre_tokenizer", "pretokenizers")
    kinds = [step["type"] for step in listed]
    for kind in kinds:
        if kind not in _PRE_TOKENIZERS:
            refuse(f"the {kind} pre-tokenizer")
    if kinds[-1:] != ["ByteLevel"] or kinds.count("ByteLevel") > 1:
        refuse("a pre-tokenizer that does not end with its only ByteLevel step")
    steps = [ours for step in listed for ours in _PRE_TOKENIZERS[step["type"]](step)]
    if PrefixSpace() in steps[1:]:
        refuse("add_prefix_space after another pre-tokenizer")
    if len(steps) > 1 and any(isinstance(step, Split) and step.invert for step in steps):
        refuse("a Split with the behavior Removed among others")
    return tuple(steps)


def byte_level(prefix_space: bool, use_regex: bool) -> Json:
    options = {"add_prefix_space": prefix_space, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **options}


def write_pre_tokenizers(pre_tokenizers: Sequence[PreTokenizer]) -> Json:
    from tokmill._patterns.huggingface_regex import to_huggingface

    splits = [step for step in pre_tokenizers if isinstance(step, Split)]
    steps: list[Json] = []
    for split in splits:
        pattern = to_huggingface(split.pattern)
        drops = split.invert and pattern not in GRAMMARS
        if pattern == EACH_DIGIT and not drops:
            steps.append({"type": "Digits", "individual_digits": True})
        else:
            options = {"behavior": "Removed" if drops else "Isolated", "invert": drops}
            steps.append({"type": "Split", "pattern": {"Regex": pattern}, **options})
    use_regex = bool(steps) and steps[-1].get("pattern") == {"Regex": GPT2}
    if use_regex:
        steps.pop()
    steps.append(byte_level(PrefixSpace() in pre_tokenizers, use_regex))
    return _as_one(steps, "pretokenizers")
