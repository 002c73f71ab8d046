"""tokenizers 1.0 writes "version": "2.0", in which ByteLevel and Metaspace have moved."""

from __future__ import annotations

from tokmill._base.stored import Json, objects_in, optional, required
from tokmill._formats.huggingface.steps import as_section, byte_level, steps_of
from tokmill._formats.refusal import refuse


def as_layout1(content: Json) -> Json:
    version = content.get("version", "1.0")
    if version == "1.0":
        return content
    if version != "2.0":
        refuse(f"version {version!r} of tokenizer.json")
    steps = steps_of(content, "pre_tokenizer")
    is_byte_level = bool(content["model"].get("byte_level"))
    piece_normalizer = optional(content, "piece_normalizer", dict, None)
    if piece_normalizer is not None:
        steps.insert(0, _first_step(piece_normalizer))
    if is_byte_level:
        steps.append(byte_level(prefix_space=False, use_regex=False))
    added = [
        entry | {"special": entry.get("special") is True or entry.get("control") is True}
        for entry in objects_in(content, "added_tokens")
    ]
    return content | {"pre_tokenizer": as_section(steps, "pre_tokenizer"), "added_tokens": added}


def _first_step(step: Json) -> Json:
    kind = required(step, "type", str)
    if kind == "PrefixSpace":
        return step
    if kind != "Metaspace" or step.get("whitespace_match") != "only_space":
        refuse(f"this {kind} piece normalizer")
    return step | {"prepend_scheme": required(step, "prepend", str), "split": False}
