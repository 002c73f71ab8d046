"""The settings of a tokenizer_config.json that transformers puts above the tokenizer.json's."""

from __future__ import annotations

from tokmill._base.checked_json import Json, optional
from tokmill._formats.huggingface.classes import class_name
from tokmill._formats.huggingface.config import Config
from tokmill._formats.huggingface.stages import as_section, steps_of

_BERT_KEYS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def with_overrides(content: Json, config: Config) -> Json:
    return _with_bert_settings(_with_prefix_space(content, config), config)


def _with_bert_settings(content: Json, config: Config) -> Json:
    steps = steps_of(content, "normalizer")
    if [step["type"] for step in steps] != ["BertNormalizer"]:
        return content
    if class_name(config.settings, config.of_model) not in ("", "Bert", "MPNet"):
        return content
    given = {key: optional(config.settings, name, bool, None) for name, key in _BERT_KEYS.items()}
    taken: Json = {key: value for key, value in given.items() if value is not None}
    if "strip_accents" in config.settings:  # null there means to follow `lowercase`
        taken["strip_accents"] = given["strip_accents"]
    return content | {"normalizer": steps[0] | taken}


def _with_prefix_space(content: Json, config: Config) -> Json:
    wanted, steps = config.adds_prefix_space, steps_of(content, "pre_tokenizer")
    if (
        wanted is not None
        and steps == [content.get("pre_tokenizer")]
        and steps[0]["type"] == "ByteLevel"
    ):
        return content | {"pre_tokenizer": steps[0] | {"add_prefix_space": wanted}}
    is_llama = optional(config.settings, "tokenizer_class", str, "").startswith("LlamaTokenizer")
    if wanted is not False or not is_llama or not content["model"].get("byte_fallback"):
        return content

    never = {"add_prefix_space": False}
    sections = {
        "normalizer": [s for s in steps_of(content, "normalizer") if s["type"] != "Prepend"],
        "pre_tokenizer": [s | never if s["type"] == "Metaspace" else s for s in steps],
        "decoder": [s for s in steps_of(content, "decoder") if s["type"] != "Strip"],
    }
    return content | {name: as_section(kept, name) for name, kept in sections.items()}
