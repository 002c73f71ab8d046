"""The older pair of files, vocab.json and merges.txt."""

from __future__ import annotations

import re
from pathlib import Path

from tokmill._base.checked_json import (
    Json,
    check_each,
    damaged,
    optional,
    read_bounded,
    read_json_object,
)
from tokmill._base.errors import refuse
from tokmill._formats.huggingface.config import Config
from tokmill._formats.huggingface.stages import as_section, byte_level
from tokmill._tokenizer.alphabet import parse_merges

_ROBERTA_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
_CLIP_WORDS = (
    r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
)


def describe_file_pair(vocab_path: Path, merges_path: Path, config: Config) -> Json:
    """Returns the tokenizer.json that they stand for."""
    vocab = read_json_object(vocab_path)
    check_each(vocab.values(), int, "the ids in vocab.json")
    merges = parse_merges(read_bounded(merges_path), merges_path)
    kind = optional(config.settings, "tokenizer_class", str, "")
    kind = kind or optional(config.of_model, "model_type", str, "gpt2")
    if re.match("clip", kind, re.IGNORECASE):
        return _describe_clip(vocab, merges)
    if not re.match(r"gpt2|gpt_?neo|gptj|roberta|bart", kind, re.IGNORECASE):
        refuse(f"{kind} without a tokenizer.json, since nothing says how it splits text")

    has_space_symbols = "\u0120" not in vocab and any("\u2581" in name for name in vocab)
    if has_space_symbols or any(name[1:] == "</w>" for name in vocab):
        refuse("BPE that is not GPT-2's without a tokenizer.json, since nothing says how it splits")

    # The pair lists no special tokens. They are the class's own, and those that the config names.
    is_roberta = not kind.lower().startswith("gpt")
    usual = _ROBERTA_SPECIALS if is_roberta else ["<|endoftext|>"]
    added = [
        {"content": text, "special": True, "lstrip": text == "<mask>"}
        for text in sorted(vocab.keys() & usual, key=vocab.__getitem__)
    ]
    content: Json = {
        "model": {"vocab": vocab, "merges": merges},
        "added_tokens": added,
        "pre_tokenizer": {"type": "ByteLevel"},
    }
    if is_roberta and {"<s>", "</s>"} <= vocab.keys():
        ends = {"cls": ["<s>", vocab["<s>"]], "sep": ["</s>", vocab["</s>"]]}
        prefix = {"add_prefix_space": config.adds_prefix_space is True}
        content["post_processor"] = {"type": "RobertaProcessing", **ends, **prefix}
    return content


def _describe_clip(vocab: Json, merges: list[tuple[str, str]]) -> Json:
    begin, end = "<|startoftext|>", "<|endoftext|>"
    if not {begin, end} <= vocab.keys():
        raise damaged(f"CLIP's vocab.json should have {begin} and {end}")
    spaces = {"type": "Replace", "pattern": {"Regex": r"\s+"}, "content": " "}
    words = {
        "type": "Split",
        "pattern": {"Regex": _CLIP_WORDS},
        "behavior": "Removed",
        "invert": True,
    }
    ends = {"cls": [begin, vocab[begin]], "sep": [end, vocab[end]]}
    return {
        "model": {"vocab": vocab, "merges": merges, "end_of_word_suffix": "</w>", "unk_token": end},
        "added_tokens": [{"content": text, "special": True} for text in (begin, end)],
        "normalizer": as_section([{"type": "NFC"}, spaces, {"type": "Lowercase"}], "normalizer"),
        "pre_tokenizer": as_section([words, byte_level(False, use_regex=True)], "pre_tokenizer"),
        "post_processor": {"type": "RobertaProcessing", **ends, "trim_offsets": False},
        "decoder": byte_level(False, use_regex=True),
    }
