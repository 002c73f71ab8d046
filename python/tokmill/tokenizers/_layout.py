"""Post-processors, truncation and padding: from a tokenizer.json, to the core, and back."""

from __future__ import annotations

from tokmill import _native
from tokmill._base.checked_json import Json, checked_id, objects_in, optional, required
from tokmill._formats.huggingface.post_processor import check_post_processor
from tokmill._formats.huggingface.stages import steps_of

_STRATEGIES = {
    "longest_first": "LongestFirst",
    "only_first": "OnlyFirst",
    "only_second": "OnlySecond",
}


def compile_processors(section: Json | None) -> _native.Processors:
    """Compiles a post_processor section.

    Raises ValueError, with the reason, if we cannot run it exactly.
    """
    if section is None:
        return _native.Processors(None)
    content = {"post_processor": section}
    check_post_processor(content)
    return _native.Processors(list(map(_compile_step, steps_of(content, "post_processor"))))


def _compile_step(step: Json) -> _native.Processor:
    if step["type"] == "TemplateProcessing":
        single, pair = (
            [_compile_slot(item, step) for item in objects_in(step, key)]
            for key in ("single", "pair")
        )
        return _native.Processor.template(single, pair)
    if step["type"] == "BertProcessing":
        return _native.Processor.bert(step["cls"], step["sep"])
    trimming = [optional(step, key, bool, True) for key in ("trim_offsets", "add_prefix_space")]
    if step["type"] == "RobertaProcessing":
        return _native.Processor.roberta(step["cls"], step["sep"], *trimming)
    return _native.Processor.byte_level(*trimming)


def _compile_slot(item: Json, template: Json) -> _native.Slot:
    if "Sequence" in item:
        text = item["Sequence"]
        return _native.Slot.of_text("AB".index(text["id"]), required(text, "type_id", int))
    token = required(item, "SpecialToken", dict)
    special = template["special_tokens"][token["id"]]
    names = required(special, "tokens", list)
    return _native.Slot.of_special(special["ids"], names, required(token, "type_id", int))


def compile_layout(
    processors: _native.Processors, truncation: Json | None, padding: Json | None
) -> _native.Layout:
    """Returns the native layout. `truncation` and `padding` are as Tokenizer's properties."""
    return _native.Layout(
        processors,
        None if truncation is None else _native.Truncation(**truncation),
        None if padding is None else _native.Padding(**padding),
    )


def check_stride(truncation: Json, processors: _native.Processors) -> None:
    length, stride = truncation["max_length"], truncation["stride"]
    special = processors.count_special_tokens(is_pair=False)
    if 0 <= length - special < stride:
        raise ValueError(
            f"tokenizer stride set to {stride}, which is greater than or equal to its effective "
            f"max length of {length - special} (= {length} original max length - {special} added "
            "special tokens), "
        )


def read_truncation(section: Json | None) -> Json | None:
    if section is None:
        return None
    strategy = required(section, "strategy", str)
    return {
        "max_length": required(section, "max_length", int),
        "stride": required(section, "stride", int),
        "strategy": {saved: name for name, saved in _STRATEGIES.items()}.get(strategy, strategy),
        "direction": optional(section, "direction", str, "Right").lower(),
    }


def write_truncation(truncation: Json | None) -> Json | None:
    if truncation is None:
        return None
    return {
        "direction": truncation["direction"].title(),
        "max_length": truncation["max_length"],
        "strategy": _STRATEGIES[truncation["strategy"]],
        "stride": truncation["stride"],
    }


def read_padding(section: Json | None) -> Json | None:
    if section is None:
        return None
    is_fixed = section.get("strategy") != "BatchLongest"
    return {
        "length": required(required(section, "strategy", dict), "Fixed", int) if is_fixed else None,
        "pad_to_multiple_of": optional(section, "pad_to_multiple_of", int, None),
        "pad_id": checked_id(section.get("pad_id"), "'pad_id'"),
        "pad_token": required(section, "pad_token", str),
        "pad_type_id": checked_id(section.get("pad_type_id"), "'pad_type_id'"),
        "direction": required(section, "direction", str).lower(),
    }


def write_padding(padding: Json | None) -> Json | None:
    if padding is None:
        return None
    strategy = "BatchLongest" if padding["length"] is None else {"Fixed": padding["length"]}
    keys = ("pad_to_multiple_of", "pad_id", "pad_type_id", "pad_token")
    sides = {"strategy": strategy, "direction": padding["direction"].title()}
    return sides | {key: padding[key] for key in keys}
