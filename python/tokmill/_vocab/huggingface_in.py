"""Reads Hugging Face's byte-level BPE tokenizers. What is not reproduced exactly is refused."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from tokmill import _native
from tokmill._optional import import_extra
from tokmill._versioned import blaming, read_bounded, read_json_object
from tokmill._vocab import patterns
from tokmill._vocab.alphabet import from_printable, parse_merges
from tokmill.core import Encoding

if TYPE_CHECKING:
    from tokmill._codec import AddedToken, Dialect

Json = dict[str, Any]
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
    vocab, merges = (
        read_json_object(vocab_path),
        parse_merges(read_bounded(merges_path), merges_path),
    )
    config = _config(find, "special_tokens_map.json") | _config(find, "tokenizer_config.json")
    kind = config.get("tokenizer_class") or _config(find, "config.json").get("model_type", "gpt2")
    if not re.match(r"gpt2|gpt_?neo|gptj|roberta|bart", kind, re.IGNORECASE):
        _refuse(f"{kind} without a tokenizer.json, since nothing says how it splits text")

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


def _refuse(what: str) -> NoReturn:
    raise ValueError(
        f"tokmill does not reproduce {what}. It reads byte-level BPE; "
        "use the tokenizers package for this one"
    )


def _flatten(component: Json | None, key: str) -> list[Json]:
    if component is None:
        return []
    if component["type"] != "Sequence":
        return [component]
    return [leaf for child in component[key] for leaf in _flatten(child, key)]


def _check_model(content: Json) -> None:
    model = content["model"]
    guessed = "BPE" if "merges" in model else "Unigram" if "unk_id" in model else "WordPiece"
    if (kind := model.get("type", guessed)) != "BPE":
        _refuse(f"the {kind} model")
    for option in ("dropout", "byte_fallback", "continuing_subword_prefix", "end_of_word_suffix"):
        if model.get(option):
            _refuse(f"the BPE option {option}")
    for option in ("truncation", "padding"):
        if content.get(option):
            _refuse(f"the setting {option}, which must be null")
    for decoder in _flatten(content.get("decoder"), "decoders"):
        if decoder["type"] != "ByteLevel":
            _refuse(f"the {decoder['type']} decoder")


def _uses_nfc(content: Json) -> bool:
    normalizers = _flatten(content.get("normalizer"), "normalizers")
    for normalizer in normalizers:
        if normalizer["type"] != "NFC":
            _refuse(f"the {normalizer['type']} normalizer")
    return bool(normalizers)


def _split_pattern(step: Json) -> str:
    if "String" in step["pattern"]:
        return "".join(f"\\x{{{ord(char):x}}}" for char in step["pattern"]["String"])
    from tokmill._vocab.huggingface_regex import from_huggingface

    return from_huggingface(step["pattern"]["Regex"])


def _read_pre_tokenizer(content: Json, dialect: Dialect) -> str:
    """Notes the splits in `dialect`, and returns the last one's pattern."""
    steps = _flatten(content.get("pre_tokenizer"), "pretokenizers")
    splits, drops = [], False
    for step in steps:
        if step["type"] == "Digits":
            splits.append(patterns.EACH_DIGIT + ("" if step.get("individual_digits") else "+"))
        elif step["type"] == "Split":
            drops |= (step["behavior"], step.get("invert")) == ("Removed", True)
            if step["behavior"] != "Isolated" and not (drops and len(steps) == 2):
                _refuse(f"a Split with the behavior {step['behavior']}")
            splits.append(_split_pattern(step))
        elif step["type"] != "ByteLevel":
            _refuse(f"the {step['type']} pre-tokenizer")
    if [step["type"] == "ByteLevel" for step in steps] != [False] * (len(steps) - 1) + [True]:
        _refuse("a pre-tokenizer that does not end with its only ByteLevel step")
    if steps[-1].get("add_prefix_space"):
        if splits:
            _refuse("add_prefix_space after another pre-tokenizer")
        dialect["prefix_space"] = True
    if steps[-1].get("use_regex", True):
        if drops:
            _refuse("a Split with the behavior Removed before ByteLevel's own split")
        splits.append(patterns.GPT2)
    if not drops:
        dialect["splits"] = splits
    return splits[-1] if splits else r"[\s\S]+"


def _read_added_tokens(content: Json, nfc: bool) -> dict[str, AddedToken]:
    vocab = content["model"]["vocab"]
    added: dict[str, AddedToken] = {}
    next_id = len(vocab)
    for token in content.get("added_tokens") or []:
        text, normalized = token["content"], token.get("normalized", not token["special"])
        if token.get("single_word"):
            _refuse(f"single_word, on the added token {text!r}")
        if nfc and normalized and not unicodedata.is_normalized("NFC", text):
            _refuse(f"the added token {text!r}, which normalizing changes")
        # tokenizers numbers added tokens itself, whatever ids the file gives them.
        known = added[text]["id"] if text in added else vocab.get(text)
        added[text] = {
            "id": next_id if known is None else known,
            "lstrip": bool(token.get("lstrip")),
            "rstrip": bool(token.get("rstrip")),
            "normalized": bool(normalized),
        }
        next_id += known is None
    if any(t["rstrip"] for t in added.values()) and any(text[:1].isspace() for text in added):
        _refuse("rstrip together with added tokens that start with white space")
    return added


def _find_eot_token(added: dict[str, AddedToken], find: FindFile) -> str | None:
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        if (token := _config(find, name).get("eos_token")) and _content(token) in added:
            return _content(token)
    token_id = _config(find, "config.json").get("eos_token_id")
    return next((text for text, token in added.items() if token["id"] == token_id), None)


def _build(name: str, content: Json, find: FindFile) -> Encoding:
    _check_model(content)
    model, vocab = content["model"], content["model"]["vocab"]
    dialect: Dialect = {"nfc": _uses_nfc(content), "whole_pieces": bool(model.get("ignore_merges"))}
    pattern = _read_pre_tokenizer(content, dialect)
    added = dialect["added_tokens"] = _read_added_tokens(content, dialect["nfc"])
    dialect["eot_token"] = _find_eot_token(added, find)

    # Where a pair is listed twice, its last place counts.
    pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
    merges = {(vocab[a], vocab[b], vocab[a + b]): None for a, b in reversed(pairs)}
    dialect["merges"] = [list(merge) for merge in reversed(merges)]

    merged = {token for merge in merges for token in merge}
    ranks = {}
    for text, token in vocab.items():
        if text in added and len(text) > 1 and token not in merged:
            continue
        try:
            ranks[from_printable(text)] = token
        except UnicodeEncodeError:  # no bytes are spelled so, and tokenizers decodes it as it is
            if text not in added:
                _refuse(f"the token {text!r}, which is not in the byte-level alphabet")
    specials = {
        token["content"]: added[token["content"]]["id"]
        for token in content.get("added_tokens") or []
        if token["special"]
    }
    return Encoding._from_tokens(name, pattern, _native.TokenList.of_dict(ranks), specials, dialect)
