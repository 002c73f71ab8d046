"""Builds an Encoding from a tokenizer.json. What is not reproduced exactly is refused."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from tokmill import _native
from tokmill._vocab import patterns
from tokmill._vocab.alphabet import from_printable
from tokmill.core import Encoding

if TYPE_CHECKING:
    from tokmill._codec import AddedToken, Dialect

Json = dict[str, Any]


def refuse(what: str) -> NoReturn:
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
        refuse(f"the {kind} model")
    for option in ("dropout", "byte_fallback", "continuing_subword_prefix", "end_of_word_suffix"):
        if model.get(option):
            refuse(f"the BPE option {option}")
    for option in ("truncation", "padding"):
        if content.get(option):
            refuse(f"the setting {option}, which must be null")
    for decoder in _flatten(content.get("decoder"), "decoders"):
        if decoder["type"] != "ByteLevel":
            refuse(f"the {decoder['type']} decoder")


def _uses_nfc(content: Json) -> bool:
    normalizers = _flatten(content.get("normalizer"), "normalizers")
    for normalizer in normalizers:
        if normalizer["type"] != "NFC":
            refuse(f"the {normalizer['type']} normalizer")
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
                refuse(f"a Split with the behavior {step['behavior']}")
            splits.append(_split_pattern(step))
        elif step["type"] != "ByteLevel":
            refuse(f"the {step['type']} pre-tokenizer")
    if [step["type"] == "ByteLevel" for step in steps] != [False] * (len(steps) - 1) + [True]:
        refuse("a pre-tokenizer that does not end with its only ByteLevel step")
    if steps[-1].get("add_prefix_space"):
        if splits:
            refuse("add_prefix_space after another pre-tokenizer")
        dialect["prefix_space"] = True
    if steps[-1].get("use_regex", True):
        if drops:
            refuse("a Split with the behavior Removed before ByteLevel's own split")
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
            refuse(f"single_word, on the added token {text!r}")
        if nfc and normalized and not unicodedata.is_normalized("NFC", text):
            refuse(f"the added token {text!r}, which normalizing changes")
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
        refuse("rstrip together with added tokens that start with white space")
    return added


def from_tokenizer_json(
    name: str, content: Json, choose_eot: Callable[[dict[str, AddedToken]], str | None]
) -> Encoding:
    _check_model(content)
    model, vocab = content["model"], content["model"]["vocab"]
    dialect: Dialect = {"nfc": _uses_nfc(content), "whole_pieces": bool(model.get("ignore_merges"))}
    pattern = _read_pre_tokenizer(content, dialect)
    added = dialect["added_tokens"] = _read_added_tokens(content, dialect["nfc"])
    dialect["eot_token"] = choose_eot(added)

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
                refuse(f"the token {text!r}, which is not in the byte-level alphabet")
    specials = {
        token["content"]: added[token["content"]]["id"]
        for token in content.get("added_tokens") or []
        if token["special"]
    }
    return Encoding._from_tokens(name, pattern, _native.TokenList.of_dict(ranks), specials, dialect)
