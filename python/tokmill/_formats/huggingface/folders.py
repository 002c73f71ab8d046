"""Finds a Hugging Face tokenizer's files, on the hub or on disk, and reads their settings."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tokmill._optional import import_extra
from tokmill._versioned import blaming, read_bounded, read_json_object
from tokmill._vocab.alphabet import parse_merges
from tokmill._vocab.huggingface_in import Json, from_tokenizer_json, refuse
from tokmill.core import Encoding

if TYPE_CHECKING:
    from tokmill._codec import AddedToken

FindFile = Callable[[str], Path | None]

_ROBERTA_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def from_hub(model: str) -> Encoding:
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


def _files_in(folder: Path) -> FindFile:
    return lambda name: folder / name if (folder / name).is_file() else None


def from_folder(folder: Path) -> Encoding:
    return _from_files(str(folder), _files_in(folder))


def from_file(content: Json, path: Path) -> Encoding:
    if "model" not in content or not isinstance(content["model"], dict):
        raise ValueError(
            "this is neither a saved encoding nor a tokenizer.json; "
            "for a vocab.json with a merges.txt, give their folder"
        )
    # Only a file of this name belongs with the configuration beside it.
    find = _files_in(path.parent) if path.name == "tokenizer.json" else lambda _: None
    return _build(path.stem, content, find)


def _from_files(name: str, find: FindFile) -> Encoding:
    if path := find("tokenizer.json"):
        with blaming(path):
            return _build(name, read_json_object(path), find)
    vocab, merges = find("vocab.json"), find("merges.txt")
    if vocab is None or merges is None:
        raise FileNotFoundError(f"{name} has no tokenizer.json, nor a vocab.json and a merges.txt")
    with blaming(vocab.parent):
        return _build(name, _describe_file_pair(vocab, merges, find), find)


def _config(find: FindFile, name: str) -> Json:
    path = find(name)
    return read_json_object(path) if path else {}


def _content(token: str | Json) -> str:
    return token if isinstance(token, str) else str(token["content"])


def _describe_file_pair(vocab_path: Path, merges_path: Path, find: FindFile) -> Json:
    """Returns the tokenizer.json that the older pair of files stands for."""
    vocab = read_json_object(vocab_path)
    merges = parse_merges(read_bounded(merges_path), merges_path)
    config = _config(find, "special_tokens_map.json") | _config(find, "tokenizer_config.json")
    kind = config.get("tokenizer_class") or _config(find, "config.json").get("model_type", "gpt2")
    if not re.match(r"gpt2|gpt_?neo|gptj|roberta|bart", kind, re.IGNORECASE):
        refuse(f"{kind} without a tokenizer.json, since nothing says how it splits text")

    # The pair lists no special tokens. They are the class's own, and those that the config names.
    usual = ["<|endoftext|>"] if kind.lower().startswith("gpt") else _ROBERTA_SPECIALS
    named = [token for key, token in config.items() if key.endswith("_token")]
    named += config.get("additional_special_tokens") or []
    added = {
        text: {"id": vocab[text], "content": text, "special": True, "lstrip": text == "<mask>"}
        for text in usual + [_content(token) for token in named if isinstance(token, (str, dict))]
        if text in vocab
    }
    for text, token in _config(find, "added_tokens.json").items():
        added[text] = {"id": token, "content": text, "special": False}
    for token, details in config.get("added_tokens_decoder", {}).items():
        added[details["content"]] = {"id": int(token), **details}
    return {
        "model": {"vocab": vocab, "merges": merges},
        "added_tokens": sorted(added.values(), key=lambda token: token["id"]),
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": config.get("add_prefix_space")},
    }


def _find_eot_token(find: FindFile, added: dict[str, AddedToken]) -> str | None:
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        if (token := _config(find, name).get("eos_token")) and _content(token) in added:
            return _content(token)
    token_id = _config(find, "config.json").get("eos_token_id")
    return next((text for text, token in added.items() if token["id"] == token_id), None)


def _build(name: str, content: Json, find: FindFile) -> Encoding:
    return from_tokenizer_json(name, content, partial(_find_eot_token, find))
