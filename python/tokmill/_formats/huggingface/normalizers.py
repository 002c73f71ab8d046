"""A tokenizer.json's normalizers, to our stages and back."""

from __future__ import annotations

from collections.abc import Sequence

from tokmill._base.stored import Json, required
from tokmill._formats.huggingface.steps import as_section, replace_step, replacement_in, steps_of
from tokmill._formats.refusal import refuse
from tokmill._tokenizer.stages.nfc import Nfc
from tokmill._tokenizer.stages.prepend import Prepend
from tokmill._tokenizer.stages.replace import Replace, SpaceMark
from tokmill._tokenizer.stages.sentencepiece import SentencePieceRules
from tokmill._tokenizer.stages.stage import Normalizer


def read_normalizers(content: Json, over_chars: bool) -> tuple[Normalizer, ...]:
    stages: list[Normalizer] = []
    for step in steps_of(content, "normalizer"):
        stage = _read_step(step, over_chars)
        if stage != Nfc() or stages[-1:] != [stage]:  # twice is the same as once
            stages.append(stage)
    return tuple(stages)


def _read_step(step: Json, over_chars: bool) -> Normalizer:
    if step["type"] == "NFC":
        return Nfc()
    if step["type"] == "Prepend":
        return Prepend(text=required(step, "prepend", str))
    replacement = replacement_in(step)
    if replacement is None:
        detail = " with a regex" if step["type"] == "Replace" else ""
        refuse(f"the {step['type']} normalizer{detail}")
    old, new = replacement
    is_mark = over_chars and old == " " and len(new) == 1
    return SpaceMark(mark=new) if is_mark else Replace(old=old, new=new)


def write_normalizers(normalizers: Sequence[Normalizer]) -> Json | None:
    steps: list[Json] = []
    for stage in normalizers:
        match stage:
            case Nfc():
                steps.append({"type": "NFC"})
            case Prepend():
                steps.append({"type": "Prepend", "prepend": stage.text})
            case Replace():
                steps.append(replace_step(stage.old, stage.new))
            case SpaceMark():
                steps.append(replace_step(" ", stage.mark))
            case SentencePieceRules(only_prepends=True, dummy_prefix=True):
                steps.append({"type": "Prepend", "prepend": "\u2581"})
            case SentencePieceRules(only_prepends=False):
                raise ValueError(
                    "a tokenizer.json cannot hold SentencePiece's normalization rules exactly; "
                    "save with `format='tokmill'`, or train with normalization_rule_name="
                    "'identity' and remove_extra_whitespaces=False"
                )
    return as_section(steps, "normalizer")
