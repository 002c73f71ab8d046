"""A definition as a tokenizer.json."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable

from tokmill._base.checked_json import Json
from tokmill._formats.huggingface.added_tokens import may_be_a_piece
from tokmill._formats.huggingface.decoder import write_decoder
from tokmill._formats.huggingface.post_processor import write_post_processor
from tokmill._formats.huggingface.stages import write_normalizers, write_pre_tokenizers
from tokmill._patterns.known import CL100K, LLAMA3
from tokmill._tokenizer.compiled import Tokenizer
from tokmill._tokenizer.definition import (
    UNKNOWN_PENALTY,
    AddedToken,
    Bpe,
    Definition,
    Fallback,
    Unigram,
    WordPiece,
)
from tokmill._tokenizer.stages.normalizers import SentencePieceRules
from tokmill._tokenizer.stages.pre_tokenizers import Split
from tokmill._tokenizer.token_names import names_by_id


def _can_take_llama3s_pattern(tokens: Iterable[bytes]) -> bool:
    """Returns whether Llama 3's pattern gives the same ids as cl100k's for these tokens.

    tokenizers 1.0 is several times faster with Llama 3's pattern than with cl100k's.

    They differ only in whether white space that ends a text is cut after its last line break. No
    merge crosses that place if every token that holds a line break also ends in one.
    """
    with_breaks = (token for token in tokens if b"\n" in token or b"\r" in token)
    return all(token.endswith((b"\n", b"\r")) for token in with_breaks)


def _added_tokens(definition: Definition) -> list[Json]:
    by_id: dict[int, Json] = {}
    for token in definition.added_tokens:
        if token.id in by_id:
            _check_second_name(token, by_id[token.id]["content"])
            continue
        by_id[token.id] = {
            "id": token.id,
            "content": token.text,
            "single_word": token.matching.single_word,
            "lstrip": token.matching.lstrip,
            "rstrip": token.matching.rstrip,
            "normalized": token.matching.normalized,
            "special": token.special,
        }
    return [by_id[token] for token in sorted(by_id)]


def _check_second_name(token: AddedToken, first_name: str) -> None:
    """Raises ValueError for a second name of an id, unless it is a <|reserved_N|> name.

    o200k_harmony also lists one named id as reserved, and OpenAI's own export drops that.
    """
    if token.text != f"<|reserved_{token.id}|>":
        raise ValueError(
            f"{token.text!r} shares the id {token.id} with {first_name!r}, and a tokenizer.json "
            "holds one name for each id; give it an id of its own, or save with `format='tokmill'`"
        )


def _vocab_with(added: list[Json], names: dict[int, str]) -> dict[str, int]:
    """Returns the vocabulary with the `added` tokens, and adds them to `names` too.

    tokenizers keeps an added token's id only if the vocabulary has it.
    """
    vocab = {name: rank for rank, name in names.items()}
    for token in added:
        text, token_id = token["content"], token["id"]
        if vocab.setdefault(text, token_id) != token_id or names.setdefault(token_id, text) != text:
            raise ValueError(
                f"the special token {text!r} shares its text or its id with an ordinary token, "
                "which a tokenizer.json cannot express"
            )
    return dict(sorted(vocab.items(), key=lambda item: item[1]))


def _fewest_to_list(definition: Definition, added: list[Json], names: dict[int, str]) -> list[Json]:
    """Returns the added tokens that the vocabulary must list.

    A piece would become any added token that the vocabulary lists, so it lists the fewest.

    tokenizers numbers the others in order, from the vocabulary's size.
    """
    ordinary, listed = set(names.values()), list(added)
    size = len(names.keys() | {token["id"] for token in added})
    while listed and listed[-1]["id"] == size - 1 and size - 1 not in names:
        listed.pop()
        size -= 1
    only_added = {token["content"] for token in listed} - ordinary
    for token in definition.added_tokens:
        if token.text in only_added and may_be_a_piece(token, definition):
            raise ValueError(
                f"a tokenizer.json would give the id of the added token {token.text!r} to other "
                "text too; save with `format='tokmill'`"
            )
    return listed


def _check_ties(priorities: tuple[int, ...], made: dict[int, str]) -> None:
    """Raises ValueError for tokens of equal priority, since a merge list has no ties.

    Runs of one character are allowed: listed longest first, they merge the same way.
    """
    groups = defaultdict(set)
    for token_id, name in made.items():
        groups[priorities[token_id]].add(name)
    for group in groups.values():
        runs = {min(group)[0] * length for length in range(2, len(group) + 2)}
        if len(group) > 1 and group != runs:
            raise ValueError(
                f"the tokens {min(group)!r} and {max(group)!r} have the same score, which a "
                "tokenizer.json cannot express; save with `format='tokmill'`"
            )


def _check_no_prefixed_symbols(definition: Definition) -> None:
    rules = [step for step in definition.normalizers if isinstance(step, SentencePieceRules)]
    symbols = [t.text for t in definition.added_tokens if t.matching.normalized]
    if symbols and any(step.dummy_prefix for step in rules):
        raise ValueError(
            "a tokenizer.json cannot hold both a dummy prefix and a user-defined symbol, such as "
            f"{symbols[0]!r}, as SentencePiece runs them; save with `format='tokmill'`, or start "
            "from the model's own tokenizer.json"
        )


def _check_characters_are_tokens(definition: Definition, names: dict[int, str]) -> None:
    """Raises ValueError for a token with a character that is no token itself.

    sentencepiece merges characters that have no token. A list of merges cannot name those.
    """
    known = set(names.values())
    for name in (names[token_id] for token_id in definition.tokens.to_dict().values()):
        if missing := [char for char in name if char not in known]:
            raise ValueError(
                f"the piece {name!r} has the character {missing[0]!r}, which is no piece itself, "
                "so a tokenizer.json cannot merge it; add that character to the model as a piece, "
                "or save with `format='tokmill'`"
            )


def write(definition: Definition) -> bytes:
    return to_json(describe(definition))


def to_json(content: Json) -> bytes:
    model = content["model"]
    if model["type"] != "Unigram":
        return json.dumps(content, ensure_ascii=False, default=int).encode() + b"\n"
    # json would choose the scores' digits itself. The model comes last, and its vocabulary too.
    start = json.dumps(
        content | {"model": model | {"vocab": None}}, ensure_ascii=False, default=int
    )
    entries = (
        f"[{json.dumps(name, ensure_ascii=False)}, {_format_score(score)}]"
        for name, score in model["vocab"]
    )
    return (start.removesuffix("null}}") + f"[{', '.join(entries)}]}}}}\n").encode()


def _format_score(score: float) -> str:
    """Returns a score in digits that tokenizers parses back exactly.

    tokenizers divides a number's digits by a power of ten, so the usual ones can be off.
    """
    for places in range(23):
        digits = round(score * 10.0**places)
        if abs(digits) >= 2**64:
            break
        if digits / 10.0**places == score:
            return f"{digits}e-{places}"
    return repr(score)


def describe(definition: Definition) -> Json:
    names, added = names_by_id(definition), _added_tokens(definition)
    model, pre_tokenizers = definition.model, definition.pre_tokenizers
    _check_no_prefixed_symbols(definition)
    if isinstance(model, WordPiece):
        described = _describe_wordpiece(model, added, names)
    elif isinstance(model, Unigram):
        described = _describe_unigram(model, added, names)
    else:
        described, may_take_llama3s_pattern = _describe_bpe(definition, model, added, names)
        if may_take_llama3s_pattern:
            pre_tokenizers = (Split.keeping(LLAMA3),)
    names |= {token["id"]: token["content"] for token in added}
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": added,
        "normalizer": write_normalizers(definition.normalizers),
        "pre_tokenizer": write_pre_tokenizers(pre_tokenizers, model.over_chars),
        "post_processor": write_post_processor(definition.post_processor, names),
        "decoder": write_decoder(definition),
        "model": described,
    }


def _check_added_ids(added: list[Json], names: dict[int, str]) -> None:
    """Raises ValueError unless tokenizers would number the added tokens as we do."""
    size = len(names)
    for token in added:
        is_next = token["id"] == size and token["id"] not in names
        if names.get(token["id"]) != token["content"] and not is_next:
            raise ValueError(
                f"a tokenizer.json would give the added token {token['content']!r} another id "
                f"than {token['id']}; give it the next free one, or save with `format='tokmill'`"
            )
        size += is_next


def _describe_wordpiece(model: WordPiece, added: list[Json], names: dict[int, str]) -> Json:
    vocab = {name: token_id for token_id, name in sorted(names.items())}
    if len(vocab) < len(names):  # a name came twice, and the file cannot count the first
        vocab = _vocab_with(added, {token_id: name for name, token_id in vocab.items()})
    written_names = {token_id: name for name, token_id in vocab.items()}
    _check_added_ids(added, written_names)
    all_names = written_names | {token["id"]: token["content"] for token in added}
    return {
        "type": "WordPiece",
        "unk_token": "[UNK]" if model.unknown is None else all_names[model.unknown],
        "continuing_subword_prefix": model.prefix,
        "max_input_chars_per_word": model.max_chars,
        "vocab": vocab,
    }


def _describe_unigram(model: Unigram, added: list[Json], names: dict[int, str]) -> Json:
    scores = memoryview(model.scores).cast("d")
    has_all = names.keys() == set(range(len(scores)))
    if (
        model.single_precision
        or not has_all
        or model.unknown_score != min(scores) - UNKNOWN_PENALTY
    ):
        raise ValueError(
            "a tokenizer.json would settle this Unigram model's near ties otherwise; save with "
            "`format='tokmill'`, or start from the model's own tokenizer.json"
        )
    _check_added_ids(added, names)
    return {
        "type": "Unigram",
        "unk_id": model.fallback.unknown,
        "byte_fallback": bool(model.fallback.byte_ids),
        "vocab": [(names[token_id], score) for token_id, score in enumerate(scores)],
    }


def _merges_of(definition: Definition, model: Bpe, names: dict[int, str]) -> list[list[int]]:
    if model.merges is not None and (model.prefix or model.suffix):
        return model.merges.to_triples()
    try:
        return Tokenizer(definition).engine.merges().to_triples()
    except ValueError:
        if model.over_chars:
            _check_characters_are_tokens(definition, names)
        raise


def _describe_bpe(
    definition: Definition, model: Bpe, added: list[Json], names: dict[int, str]
) -> tuple[Json, bool]:
    """Returns the model's JSON, and whether Llama 3's pattern can stand for the model's own."""
    ranks, merges = definition.tokens.to_dict(), _merges_of(definition, model, names)
    has_unreachable = model.over_chars or sum(len(token) > 1 for token in ranks) > len(merges)
    if model.priorities:
        _check_ties(model.priorities, {made: names[made] for _, _, made in merges})

    ignores_merges = model.whole_pieces and has_unreachable
    # A token that is found only as a single word is text elsewhere, and might meet its own name.
    lists_few = ignores_merges or any(token["single_word"] for token in added)
    listed = _fewest_to_list(definition, added, names) if lists_few else added
    vocab = _vocab_with(listed, names)
    options: Json = {}
    if model.fallback != Fallback():
        all_names = names | {token["id"]: token["content"] for token in added}
        unknown = model.fallback.unknown
        options = {
            "unk_token": None if unknown is None else all_names.get(unknown),
            "fuse_unk": model.fallback.fuses_unknown,
            "byte_fallback": bool(model.fallback.byte_ids),
        }
    if model.prefix or model.suffix:
        options |= {"continuing_subword_prefix": model.prefix, "end_of_word_suffix": model.suffix}
    described = {
        "type": "BPE",
        **options,
        "ignore_merges": ignores_merges,
        "vocab": vocab,
        "merges": [[names[left], names[right]] for left, right, _ in merges],
    }
    # Where only a whole piece becomes some token, a cut matters even if no merge crosses it.
    is_cl100k = definition.pre_tokenizers == (Split.keeping(CL100K),)
    return described, is_cl100k and not has_unreachable and _can_take_llama3s_pattern(ranks)
