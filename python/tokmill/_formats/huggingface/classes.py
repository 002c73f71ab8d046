"""The defaults of transformers' tokenizer classes, for settings that a folder's files omit."""

from __future__ import annotations

from tokmill._base.checked_json import Json, optional

_END = "<|endoftext|>"
_LLAMA: Json = {
    "bos_token": "<s>",
    "eos_token": "</s>",
    "unk_token": "<unk>",
    "padding_side": "left",
}
_ROBERTA: Json = {
    **dict.fromkeys(["bos_token", "cls_token"], "<s>"),
    **dict.fromkeys(["eos_token", "sep_token"], "</s>"),
    **{f"{role}_token": f"<{role}>" for role in ("unk", "pad", "mask")},
}
_GPT2: Json = dict.fromkeys(["bos_token", "eos_token", "unk_token"], _END)
_QWEN: Json = dict.fromkeys(["eos_token", "unk_token", "pad_token"], _END)
_BERT: Json = {
    f"{role}_token": f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")
}
_ALBERT: Json = _BERT | {"bos_token": "[CLS]", "eos_token": "[SEP]"}
_WITH_TYPES = {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}

# By the class's name, less "Tokenizer" or "TokenizerFast".
_DEFAULTS: dict[str, Json] = {
    "Albert": _ALBERT | _WITH_TYPES | {"unk_token": "<unk>", "pad_token": "<pad>"},
    "Bart": _ROBERTA,
    "Bert": _BERT,
    "CLIP": _QWEN | {"bos_token": "<|startoftext|>"},
    "CodeGen": _GPT2,
    "CodeLlama": _LLAMA,
    "Cohere": {
        "bos_token": "<BOS_TOKEN>",
        "eos_token": "<|END_OF_TURN_TOKEN|>",
        "mask_token": "<MASK_TOKEN>",
        **{f"{role}_token": f"<{role.upper()}>" for role in ("unk", "pad", "cls", "sep")},
        "padding_side": "left",
    },
    "DebertaV2": _ALBERT | _WITH_TYPES,
    "Gemma": {
        **{f"{role}_token": f"<{role}>" for role in ("bos", "eos", "unk", "pad", "mask")},
        "padding_side": "left",
    },
    "GPT2": _GPT2,
    "GPTNeoX": _GPT2 | {"pad_token": "<|padding|>"},
    "Llama": _LLAMA,
    "Longformer": _ROBERTA,
    "MPNet": _ROBERTA | {"unk_token": "[UNK]"},
    "Qwen2": _QWEN,
    "Qwen3_5": _QWEN,
    "Roberta": _ROBERTA,
    "T5": {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"},
    "Whisper": _GPT2,
    "XLMRoberta": _ROBERTA,
}
_LIKE_BERT = ("ConvBert", "DistilBert", "Electra", "MobileBert", "SqueezeBert")

# For a folder that names no class.
_CLASS_OF_MODEL_TYPE = {
    **dict.fromkeys(["bart", "longformer", "roberta"], "Roberta"),
    **dict.fromkeys(["gemma", "gemma2", "gemma3", "gemma3_text"], "Gemma"),
    **dict.fromkeys(["codegen", "gpt2", "gpt_neo", "gptj", "opt", "phi", "starcoder2"], "GPT2"),
    **dict.fromkeys(["gpt_neox", "mamba", "mpt", "olmo"], "GPTNeoX"),
    **dict.fromkeys(["qwen2", "qwen2_moe", "qwen3", "qwen3_moe"], "Qwen2"),
    **{name.lower(): name for name in ("Albert", "Bert", "CLIP", "MPNet", "T5", *_LIKE_BERT)},
    "deberta-v2": "DebertaV2",
    "mt5": "T5",
    "xlm-roberta": "XLMRoberta",
}
# These name Llama's class, and transformers 5 loads them with none.
_TYPES_WITHOUT_A_CLASS = ("mistral", "mixtral", "phi3")


def _own_class_name(settings: Json, of_model: Json) -> str:
    named = optional(settings, "tokenizer_class", str, "")
    named = named or optional(of_model, "tokenizer_class", str, "")
    if named:
        return named.partition("Tokenizer")[0] or named
    return _CLASS_OF_MODEL_TYPE.get(optional(of_model, "model_type", str, ""), "")


def class_name(settings: Json, of_model: Json) -> str:
    """Returns the tokenizer class's name without its "Tokenizer" ending.

    `settings` are the tokenizer_config.json, and `of_model` is the config.json.
    """
    name = _own_class_name(settings, of_model)
    return "Bert" if name in _LIKE_BERT else name


def class_defaults(settings: Json, of_model: Json, over_chars: bool) -> Json:
    name = class_name(settings, of_model)
    if name == "Llama" and (of_model.get("model_type") in _TYPES_WITHOUT_A_CLASS or not over_chars):
        return {}
    if _own_class_name(settings, of_model) == "DistilBert":  # its model takes no types
        return _BERT | {"model_input_names": ["input_ids", "attention_mask"]}
    return _DEFAULTS.get(name, {})
