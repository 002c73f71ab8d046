"""A definition as a tokenizer.json."""

from __future__ import annotations

import json
from collections.abc import Iterable

from tokmill._base.errors import warn
from tokmill._base.stored import Json
from tokmill._formats.huggingface.stages import byte_level, write_normalizers, write_pre_tokenizers
from tokmill._patterns.known import CL100K, LLAMA3
from tokmill._tokenizer.alphabet import to_printable
from tokmill._tokenizer.compiled import Tokenizer
from tokmill._tokenizer.definition import Definition, Matching
from tokmill._tokenizer.stages.split import Split


def _can_take_llama3s_pattern(tokens: Iterable[bytes]) -> bool:
    """tokenizers 1.0 is several times faster with Llama 3's pattern than with cl100k's.

    They differ only in whether white space that ends a text is cut after its last line break. No
    merge crosses that place if every token that holds a line break also ends in one.
    """
    with_breaks = (token for token in tokens if b"\n" in token or b"\r" in token)
    return all(token.endswith((b"\n", b"\r")) for token in with_breaks)


def _added_tokens(definition: Definition) -> list[Json]:
    by_id: dict[int, Json] = {}
    for token in definition.added_tokens:
        if token.id in by_id:
            warn(
                f"{token.text} is lost: it shares id {token.id} with {by_id[token.id]['content']}, "
                "and a tokenizer.json holds one name for each id"
            )
            continue
        by_id[token.id] = {
            "id": token.id,
            "content": token.text,
            "single_word": False,
            **(token.matching or Matching()).as_dict(),
            "special": token.special,
        }
    return [by_id[token] for token in sorted(by_id)]


def _vocab_with(added: list[Json], names: dict[int, str]) -> dict[str, int]:
    """tokenizers keeps an added token's id only if the vocabulary has it too."""
    vocab = {name: rank for rank, name in names.items()}
    for token in added:
        text, token_id = token["content"], token["id"]
        if vocab.setdefault(text, token_id) != token_id or names.get(token_id, text) != text:
            raise ValueError(
                f"the special token {text!r} shares its text or its id with an ordinary token, "
                "which a tokenizer.json cannot express"
            )
    return dict(sorted(vocab.items(), key=lambda item: item[1]))


def write(definition: Definition) -> bytes:
    ranks = definition.tokens.to_dict()
    names = {rank: to_printable(token) for token, rank in ranks.items()}
    merges = Tokenizer(definition).engine.merges().to_triples()
    has_unreachable = sum(len(token) > 1 for token in ranks) > len(merges)

    # Where only a whole piece becomes some token, a cut matters even if no merge crosses it.
    pre_tokenizers = definition.pre_tokenizers
    is_cl100k = pre_tokenizers == (Split.keeping(CL100K),)
    if is_cl100k and not has_unreachable and _can_take_llama3s_pattern(ranks):
        pre_tokenizers = (Split.keeping(LLAMA3),)

    added = _added_tokens(definition)
    content = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": added,
        "normalizer": write_normalizers(definition.normalizers),
        "pre_tokenizer": write_pre_tokenizers(pre_tokenizers),
        "post_processor": None,
        "decoder": byte_level(prefix_space=False, use_regex=True),
        "model": {
            "type": "BPE",
            "ignore_merges": definition.model.whole_pieces and has_unreachable,
            "vocab": _vocab_with(added, names),
            "merges": [[names[left], names[right]] for left, right, _ in merges],
        },
    }
    return json.dumps(content, ensure_ascii=False, default=int).encode() + b"\n"
