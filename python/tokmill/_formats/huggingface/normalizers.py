"""A tokenizer.json's normalizers, to our stages and back."""

from __future__ import annotations

from collections.abc import Sequence

from tokmill._base.stored import Json, required
from tokmill._formats.huggingface.patterns import read_regex, write_regex
from tokmill._formats.huggingface.steps import as_section, replace_step, replacement_in, steps_of
from tokmill._formats.refusal import refuse
from tokmill._tokenizer.stages.replace import Replace, ReplacePattern, SpaceMark
from tokmill._tokenizer.stages.sentencepiece import SentencePieceRules
from tokmill._tokenizer.stages.stage import Normalizer, UnmarkedNormalizer
from tokmill._tokenizer.stages.table import NORMALIZERS
from tokmill._tokenizer.stages.unicode_forms import Nfc


def read_normalizers(content: Json, over_chars: bool) -> tuple[Normalizer, ...]:
    stages: list[Normalizer] = []
    # From the last, since a mark can stay a space only if no later stage would tell them apart.
    may_mark = over_chars
    for step in reversed(steps_of(content, "normalizer")):
        stage = _read_step(step, may_mark)
        may_mark &= not isinstance(stage, UnmarkedNormalizer)
        if stage != Nfc() or stages[-1:] != [stage]:  # twice is the same as once
            stages.append(stage)
    return tuple(reversed(stages))


def _read_step(step: Json, may_mark: bool) -> Normalizer:
    if step["type"] in NORMALIZERS:
        return NORMALIZERS[step["type"]].read(step)
    if step["type"] != "Replace":
        refuse(f"the {step['type']} normalizer")
    replacement = replacement_in(step)
    if replacement is None:
        pattern = read_regex(step["pattern"], keeps_only_matches=False)
        return ReplacePattern(pattern=pattern, new=required(step, "content", str))
    old, new = replacement
    is_mark = may_mark and old == " " and len(new) == 1
    return SpaceMark(mark=new) if is_mark else Replace(old=old, new=new)


def write_normalizers(normalizers: Sequence[Normalizer]) -> Json | None:
    return as_section([step for stage in normalizers for step in _write(stage)], "normalizer")


def _write(stage: Normalizer) -> list[Json]:
    match stage:
        case Replace():
            return [replace_step(stage.old, stage.new)]
        case ReplacePattern():
            pattern = write_regex(stage.pattern, keeps_only_matches=False)
            return [{"type": "Replace", "pattern": pattern, "content": stage.new}]
        case SpaceMark():
            return [replace_step(" ", stage.mark)]
        case SentencePieceRules(only_prepends=True):
            return [{"type": "Prepend", "prepend": "\u2581"}] if stage.dummy_prefix else []
        case SentencePieceRules():
            raise ValueError(
                "a tokenizer.json cannot hold SentencePiece's normalization rules exactly; "
                "save with `format='tokmill'`, or train with normalization_rule_name="
                "'identity' and remove_extra_whitespaces=False"
            )
    return [stage.write()]
