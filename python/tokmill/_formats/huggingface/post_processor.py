"""Reads and writes a tokenizer.json's post-processor."""

from __future__ import annotations

from collections.abc import Mapping

from tokmill._base.checked_json import (
    Json,
    checked,
    checked_id,
    damaged,
    objects_in,
    optional,
    required,
)
from tokmill._base.errors import refuse
from tokmill._formats.huggingface.stages import as_section, byte_level, steps_of
from tokmill._tokenizer.definition import PostProcessor, Slot


def check_post_processor(content: Json) -> None:
    """Raises ValueError, with the reason, if tokmill cannot run this post-processor exactly."""
    read_post_processor(content)


def read_post_processor(content: Json) -> PostProcessor:
    templates, trimming = [], {}
    for step in steps_of(content, "post_processor"):
        if step["type"] in ("ByteLevel", "RobertaProcessing") and step.get("trim_offsets", True):
            spares = bool(step.get("add_prefix_space", True))
            trimming = {"trims_offsets": True, "spares_first_space": spares}
        if step["type"] == "TemplateProcessing":
            single, pair = (_read_slots(step, key) for key in ("single", "pair"))
            templates.append(PostProcessor(single=single, pair=pair))
        elif step["type"] == "RobertaProcessing":
            templates.append(_roberta(_id_in(step, "cls"), _id_in(step, "sep")))
        elif step["type"] == "BertProcessing":
            templates.append(_bert(_id_in(step, "cls"), _id_in(step, "sep")))
        elif step["type"] != "ByteLevel":
            refuse(f"the {step['type']} post-processor")
    if len(templates) > 1:
        refuse("several post-processors that add tokens")
    return (templates[0] if templates else PostProcessor()).replace(**trimming)


def _id_in(step: Json, key: str) -> Slot:
    return Slot(ids=_checked_ids(required(step, key, list)[1:2]))


def _checked_ids(ids: object) -> tuple[int, ...]:
    return tuple(checked_id(each, "'ids'") for each in checked(ids, list, "'ids'"))


def _roberta(first: Slot, end: Slot) -> PostProcessor:
    single = (first, Slot(text="A"), end)
    return PostProcessor(single=single, pair=(*single, end, Slot(text="B"), end))


def _bert(first: Slot, end: Slot) -> PostProcessor:
    single = (first, Slot(text="A"), end)
    second = (Slot(text="B", type_id=1), end.replace(type_id=1))
    return PostProcessor(single=single, pair=single + second)


def _read_slots(step: Json, key: str) -> tuple[Slot, ...]:
    return tuple(_read_slot(item, step) for item in objects_in(step, key))


def _read_slot(item: Json, step: Json) -> Slot:
    if "SpecialToken" in item:
        token = required(item, "SpecialToken", dict)
        described = required(
            required(step, "special_tokens", dict), required(token, "id", str), dict
        )
        item = {"ids": required(described, "ids", list), "type_id": token.get("type_id")}
    elif "Sequence" in item:
        text = checked(item["Sequence"], dict, "a template's text")
        item = {"seq": text.get("id"), "type_id": text.get("type_id")}
    # Both forms are now in the flat one that tokenizers 1.0 writes.
    slot = Slot(
        ids=_checked_ids(item.get("ids", [])),
        text=checked(item.get("seq", ""), str, "a template's text"),
        type_id=checked_id(optional(item, "type_id", int, 0), "'type_id'"),
    )
    if slot.text not in ("", "A", "B"):
        raise damaged(f"a template has no text {slot.text!r}")
    return slot


def write_post_processor(processor: PostProcessor, names: Mapping[int, str]) -> Json | None:
    template = PostProcessor(single=processor.single, pair=processor.pair)
    trimming = {
        "trim_offsets": processor.trims_offsets,
        "add_prefix_space": processor.spares_first_space,
    }
    if missing := {i for slot in template.single + template.pair for i in slot.ids} - names.keys():
        raise ValueError(f"the post-processor adds the id {min(missing)}, which is no token")
    first, end = template.single[:1], template.single[-1:]
    if [len(slot.ids) for slot in first + end] == [1, 1] and template == _roberta(*first, *end):
        ends = {"cls": first[0].ids[0], "sep": end[0].ids[0]}
        return {
            "type": "RobertaProcessing",
            **{k: [names[i], i] for k, i in ends.items()},
            **trimming,
        }
    steps = [byte_level(False, use_regex=True) | trimming] if processor.trims_offsets else []
    if template != PostProcessor():
        steps.append(_write_template(template, names))
    return as_section(steps, "post_processor")


def _write_template(template: PostProcessor, names: Mapping[int, str]) -> Json:
    specials = {}

    def write(slot: Slot) -> Json:
        if slot.text:
            return {"Sequence": {"id": slot.text, "type_id": slot.type_id}}
        tokens = [names[token_id] for token_id in slot.ids]
        name = "".join(tokens)
        specials[name] = {"id": name, "ids": list(slot.ids), "tokens": tokens}
        return {"SpecialToken": {"id": name, "type_id": slot.type_id}}

    single, pair = list(map(write, template.single)), list(map(write, template.pair))
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": pair,
        "special_tokens": specials,
    }
