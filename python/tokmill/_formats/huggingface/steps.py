"""The sections of a tokenizer.json that hold one step, or a Sequence of them."""

from __future__ import annotations

from tokmill._base.stored import Json, objects_in, optional, required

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
    """Before tokenizers 0.15 there was only add_prefix_space."""
    if metaspace.get("add_prefix_space") is False:
        return "never"
    return optional(metaspace, "prepend_scheme", str, "always")


def byte_level(prefix_space: bool, use_regex: bool) -> Json:
    options = {"add_prefix_space": prefix_space, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **options}
