"""A GGUF header as a definition. Each model has a module, and what they share is added here."""

from __future__ import annotations

from tokmill._base.errors import refuse
from tokmill._formats.gguf import merge_list_bpe, scored_bpe
from tokmill._formats.gguf.header import Header
from tokmill._formats.gguf.splits import SPLITS, split_of
from tokmill._formats.gguf.vocabulary import LLAMA_CPP, Roles, Vocabulary
from tokmill._tokenizer.definition import Definition, Metadata

# Each model that we run, with the ids that llama.cpp assumes where the header gives none.
_DEFAULT_IDS: dict[str, dict[str, int]] = {
    "gpt2": {"bos_token": 11, "eos_token": 11},
    "gemma4": {},
    "llama": {"unk_token": 0, "bos_token": 1, "eos_token": 2},
    "bert": {
        "pad_token": 0,
        "unk_token": 100,
        "bos_token": 101,
        "sep_token": 102,
        "mask_token": 103,
    },
    "t5": {"pad_token": 0, "eos_token": 1, "unk_token": 2},
}
_TEMPLATE = "tokenizer.chat_template"


def read(header: Header, name: str) -> Definition:
    model = _model_of(header)
    vocabulary = Vocabulary(header)
    roles = Roles(header, vocabulary, _DEFAULT_IDS[model])
    definition = _read_model(model, header, vocabulary, roles)
    texts = roles.texts()
    if model == "bert" and "bos_token" in texts:
        texts["cls_token"] = texts.pop("bos_token")
    eot = texts.pop("eos_token", texts.get("sep_token") if model == "bert" else None)
    return definition.replace(
        added_tokens=vocabulary.added_tokens,
        eot=eot,
        metadata=Metadata(
            name=name, roles=tuple(texts.items()), chat_templates=_chat_templates(header)
        ),
    )


def why_no_pattern(header: Header) -> str | None:
    """Returns why the caller must give a split pattern, or None if the header names one."""
    if _model_of(header) != "gpt2" or split_of(header) is not None:
        return None
    if name := header.text("tokenizer.ggml.pre"):
        return f"tokmill does not know the split {name[:80]!r} that tokenizer.ggml.pre names"
    return "this GGUF file has no tokenizer.ggml.pre to say how to split text"


def supply_split(header: Header, name: str) -> bool:
    """Gives a header the split that it lacks, if llama.cpp has one of this name.

    Such a name says more than a pattern: whether merges are ignored, and a begin token added.
    """
    is_supplied = name in SPLITS and why_no_pattern(header) is not None
    if is_supplied:
        header.set_text("tokenizer.ggml.pre", name)
    return is_supplied


def _model_of(header: Header) -> str:
    model = header.text("tokenizer.ggml.model")
    if model in ("", "none", "no_vocab"):
        raise ValueError(
            "this GGUF file holds no tokenizer; load the model's main file, "
            "or the first part if it is in several"
        )
    if model not in _DEFAULT_IDS:
        refuse(f"the GGUF tokenizer model {model[:80]!r}", LLAMA_CPP)
    return model


def _read_model(model: str, header: Header, vocabulary: Vocabulary, roles: Roles) -> Definition:
    if model == "bert":
        from tokmill._formats.gguf import wordpiece

        return wordpiece.read(header, vocabulary, roles)
    if model == "t5":
        from tokmill._formats.gguf import unigram

        return unigram.read(header, vocabulary, roles)
    if model == "llama":
        return scored_bpe.read(header, vocabulary, roles)
    return merge_list_bpe.read(header, vocabulary, roles)


def _chat_templates(header: Header) -> tuple[tuple[str, str], ...]:
    keys = {name: f"{_TEMPLATE}.{name}" for name in header.keys_after(f"{_TEMPLATE}.")}
    if _TEMPLATE in header:
        keys["default"] = _TEMPLATE
    return tuple((name, header.text(key)) for name, key in sorted(keys.items()))
