"""Writes an encoding as a Hugging Face tokenizer.json."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tokmill._vocab.alphabet import to_printable
from tokmill._vocab.huggingface_regex import to_huggingface
from tokmill._vocab.patterns import CL100K, EACH_DIGIT, GPT2, GRAMMARS, LLAMA3
from tokmill.core import Encoding

if TYPE_CHECKING:
    from tokmill._codec import Dialect


def _byte_level(prefix_space: bool, use_regex: bool) -> dict[str, Any]:
    options = {"add_prefix_space": prefix_space, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **options}


def _fastest_equivalent(pattern: str, tokens: Iterable[bytes]) -> str:
    """tokenizers 1.0 is several times faster with Llama 3's pattern than with cl100k's.

    They differ only in whether white space that ends a text is cut after its last line break. No
    merge crosses that place if every token that holds a line break also ends in one.
    """
    if pattern != CL100K:
        return pattern
    with_breaks = (token for token in tokens if b"\n" in token or b"\r" in token)
    return LLAMA3 if all(token.endswith((b"\n", b"\r")) for token in with_breaks) else pattern


def _pre_tokenizer(pattern: str, dialect: Dialect) -> dict[str, Any]:
    splits = [to_huggingface(split) for split in dialect.get("splits", [pattern])]
    use_regex = splits[-1:] == [GPT2]
    steps: list[dict[str, Any]] = []
    for split in splits[:-1] if use_regex else splits:
        drops = "splits" not in dialect and split not in GRAMMARS
        if split == EACH_DIGIT and not drops:
            steps.append({"type": "Digits", "individual_digits": True})
        else:
            options = {"behavior": "Removed" if drops else "Isolated", "invert": drops}
            steps.append({"type": "Split", "pattern": {"Regex": split}, **options})
    steps.append(_byte_level(dialect.get("prefix_space", False), use_regex))
    return steps[0] if len(steps) == 1 else {"type": "Sequence", "pretokenizers": steps}


def _added_tokens(encoding: Encoding) -> list[dict[str, Any]]:
    details = encoding._codec.dialect.get("added_tokens", {})
    ids = {text: token["id"] for text, token in details.items()} | encoding._special_tokens
    by_id: dict[int, dict[str, Any]] = {}
    for text, token in ids.items():
        if token in by_id:
            warnings.warn(
                f"{text} is lost: it shares id {token} with {by_id[token]['content']}, "
                "and a tokenizer.json holds one name for each id",
                stacklevel=5,
            )
            continue
        plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
        special = text in encoding._special_tokens
        by_id[token] = {
            "id": token,
            "content": text,
            **plain,
            **details.get(text, {}),
            "special": special,
        }
    return [by_id[token] for token in sorted(by_id)]


def to_tokenizer_json(encoding: Encoding) -> bytes:
    dialect = encoding._codec.dialect
    ranks = encoding._engine.tokens().to_dict()
    names = {rank: to_printable(token) for token, rank in ranks.items()}
    merges = encoding._engine.merges()
    # The shortcut matters only if some token is made by no merge.
    has_unreachable = sum(len(token) > 1 for token in ranks) > len(merges)
    pattern = encoding._pat_str
    if not has_unreachable:  # with the shortcut, a cut matters even where no merge crosses it
        pattern = _fastest_equivalent(pattern, ranks)

    # tokenizers keeps an added token's id only if the vocabulary has it too.
    added, vocab = _added_tokens(encoding), {name: rank for rank, name in names.items()}
    for token in added:
        text, token_id = token["content"], token["id"]
        if vocab.setdefault(text, token_id) != token_id or names.get(token_id, text) != text:
            raise ValueError(
                f"the special token {text!r} shares its text or its id with an ordinary token, "
                "which a tokenizer.json cannot express"
            )
    content = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": added,
        "normalizer": {"type": "NFC"} if dialect.get("nfc") else None,
        "pre_tokenizer": _pre_tokenizer(pattern, dialect),
        "post_processor": None,
        "decoder": _byte_level(prefix_space=False, use_regex=True),
        "model": {
            "type": "BPE",
            "ignore_merges": dialect.get("whole_pieces", True) and has_unreachable,
            "vocab": dict(sorted(vocab.items(), key=lambda item: item[1])),
            "merges": [[names[left], names[right]] for left, right, _ in merges],
        },
    }
    return json.dumps(content, ensure_ascii=False, default=int).encode() + b"\n"
