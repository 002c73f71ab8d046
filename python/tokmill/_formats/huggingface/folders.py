"""A model's tokenizer, from its folder or from the hub."""

from __future__ import annotations

import re
from pathlib import Path

from tokmill._base.optional import import_extra
from tokmill._base.stored import (
    Json,
    check_each,
    naming,
    optional,
    read_bounded,
    read_json_object,
)
from tokmill._formats.huggingface.reading import read_content
from tokmill._formats.huggingface.refusal import refuse
from tokmill._formats.huggingface.settings import settings_in, text_of
from tokmill._formats.tokenizer_file import FindFile, files_in
from tokmill._tokenizer.alphabet import parse_merges
from tokmill._tokenizer.definition import Definition

_ROBERTA_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def from_hub(model: str) -> Definition:
    hub = import_extra("huggingface_hub", "huggingface", "loading hf:" + model)
    failures = []

    def find(name: str) -> Path | None:
        try:
            return Path(hub.hf_hub_download(model, name))
        except (hub.errors.EntryNotFoundError, hub.errors.HfHubHTTPError) as error:
            failures.append(error)
            return None

    try:
        return _from_files(model, find)
    except FileNotFoundError as error:
        reason = str(failures[0]).strip().partition("\n")[0]
        raise FileNotFoundError(f"{error} that could be downloaded ({reason})") from failures[0]


def from_folder(folder: Path) -> Definition:
    return _from_files(str(folder), files_in(folder))


def _from_files(name: str, find: FindFile) -> Definition:
    if path := find("tokenizer.json"):
        with naming(path):
            return read_content(name, read_json_object(path), find)
    vocab, merges = find("vocab.json"), find("merges.txt")
    if vocab is None or merges is None:
        raise FileNotFoundError(f"{name} has no tokenizer.json, nor a vocab.json and a merges.txt")
    with naming(vocab.parent):
        return read_content(name, _describe_file_pair(vocab, merges, find), find)


def _describe_file_pair(vocab_path: Path, merges_path: Path, find: FindFile) -> Json:
    """Returns the tokenizer.json that the older pair of files stands for."""
    vocab = read_json_object(vocab_path)
    merges = parse_merges(read_bounded(merges_path), merges_path)
    config = settings_in(find, "special_tokens_map.json")
    config |= settings_in(find, "tokenizer_config.json")
    kind = optional(config, "tokenizer_class", str, "")
    kind = kind or optional(settings_in(find, "config.json"), "model_type", str, "gpt2")
    if not re.match(r"gpt2|gpt_?neo|gptj|roberta|bart", kind, re.IGNORECASE):
        refuse(f"{kind} without a tokenizer.json, since nothing says how it splits text")

    # The pair lists no special tokens. They are the class's own, and those that the config names.
    usual = ["<|endoftext|>"] if kind.lower().startswith("gpt") else _ROBERTA_SPECIALS
    named = [token for key, token in config.items() if key.endswith("_token")]
    named += optional(config, "additional_special_tokens", list, [])
    added: dict[str, Json] = {
        text: {"id": vocab[text], "content": text, "special": True, "lstrip": text == "<mask>"}
        for text in usual + [text_of(token) for token in named if isinstance(token, (str, dict))]
        if text in vocab
    }
    for text, token in settings_in(find, "added_tokens.json").items():
        added[text] = {"id": token, "content": text, "special": False}
    described: Json = optional(config, "added_tokens_decoder", dict, {})
    check_each(described.values(), dict, "'added_tokens_decoder'")
    for token, details in described.items():
        added[text_of(details)] = {"id": int(token), **details}
    check_each((token["id"] for token in added.values()), int, "the added tokens' ids")
    return {
        "model": {"vocab": vocab, "merges": merges},
        "added_tokens": sorted(added.values(), key=lambda token: token["id"]),
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": config.get("add_prefix_space")},
    }
