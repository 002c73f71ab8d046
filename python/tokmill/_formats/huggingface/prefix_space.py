"""tokenizer_config.json's add_prefix_space, which transformers puts above the tokenizer.json's."""

from __future__ import annotations

from tokmill._base.stored import Json, optional
from tokmill._formats.huggingface.config import Config
from tokmill._formats.huggingface.steps import as_section, steps_of


def with_prefix_space(content: Json, config: Config) -> Json:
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
