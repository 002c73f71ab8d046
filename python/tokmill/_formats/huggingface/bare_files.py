"""Applies a folder's tokenizer_config.json to a SentencePiece model, rank file or tekken.json."""

from __future__ import annotations

import re

from tokmill._base.checked_json import damaged, optional
from tokmill._formats.huggingface.added_tokens import AddedTokenList
from tokmill._formats.huggingface.classes import class_name
from tokmill._formats.huggingface.config import Config
from tokmill._tokenizer.definition import Definition, PostProcessor, Unigram
from tokmill._tokenizer.stages.normalizers import SentencePieceRules


def configured(definition: Definition, config: Config) -> Definition:
    kind = class_name(config.settings, config.of_model)
    _check_numbering(definition, kind or optional(config.of_model, "model_type", str, ""))
    for setting in ("do_lower_case", "split_by_punct"):
        if kind == "DebertaV2" and config.settings.get(setting):
            raise _other_ids_error(f"DebertaV2 with {setting}")
    if kind == "T5":
        definition = _with_sentinels(definition, config)
    named = config.with_metadata(_with_added_tokens(definition, config))
    return _with_prefix_space(_with_ends(named, config, kind), config)


def _check_numbering(definition: Definition, kind: str) -> None:
    """Raises ValueError if transformers' class may give other ids than the file.

    Many classes renumber a SentencePiece model's tokens, or rewrite the text before it.
    """
    if isinstance(definition.model, Unigram):
        is_known = kind.lower() in ("", "t5", "debertav2", "llama", "pretrained")
    else:
        is_known = not re.match(
            "xlm|mbart|nllb|m2m|xglm|camembert|seamless|plbart", kind, re.IGNORECASE
        )
    if not is_known:
        raise _other_ids_error(kind)


def _other_ids_error(kind: str) -> ValueError:
    return ValueError(
        f"transformers' class for {kind} may give other ids than this file's own; load it with "
        "AutoTokenizer and give its backend_tokenizer, or name the file alone for what "
        "sentencepiece gives without that class"
    )


def _with_sentinels(definition: Definition, config: Config) -> Definition:
    """Adds T5's <extra_id_N> tokens after the vocabulary, with the highest N first."""
    count = optional(config.settings, "extra_ids", int, 100)
    if not isinstance(definition.model, Unigram) or count not in range(100_000):
        raise damaged("T5 should have a Unigram model, and 'extra_ids' should be a small number")
    last = len(definition.model.scores) // 8 + count - 1
    return definition.with_special_tokens({f"<extra_id_{i}>": last - i for i in range(count)})


def _with_added_tokens(definition: Definition, config: Config) -> Definition:
    ranks, space_symbol = definition.tokens.to_dict(), definition.space_symbol
    ids = [token.id for token in definition.named_tokens]
    ids += [token_id or 0 for token_id in definition.model.fallback.byte_ids]
    added = AddedTokenList(
        id_of=lambda text: ranks.get(text.replace(space_symbol, " ").encode()),
        first_free_id=max(definition.tokens.max_id(), *ids, 0) + 1,
    )

    is_unigram = isinstance(definition.model, Unigram)

    # The config may give a placeholder its real name.
    entries = config.numbered_entries()
    listed_as = {entry["id"]: entry.get("content") for entry in entries}
    for token in definition.added_tokens:
        if listed_as.get(token.id, token.text) == token.text:
            added.by_text[token.text] = token
    for entry in entries:
        own = added.by_text.get(str(entry.get("content")))
        if own is None or own.special:  # a user-defined symbol is found as sentencepiece finds it
            # Those classes cut a text at its added tokens first, and give each segment a prefix.
            added.add(entry | {"normalized": False} if is_unigram else entry, entry["id"])
    added.make_special(
        config.special_entries_with_defaults() if is_unigram else config.special_entries()
    )

    roles = tuple((role, text) for role, text in definition.metadata.roles if text in added.by_text)
    return definition.replace(
        added_tokens=added.finish(definition.normalizers),
        inert_tokens=tuple(token for token in definition.inert_tokens if token.id not in listed_as),
        eot=definition.eot if definition.eot in added.by_text else None,
        metadata=definition.metadata.replace(roles=roles),
    )


def _with_ends(definition: Definition, config: Config, kind: str) -> Definition:
    before, after = definition.post_processor.surrounding_ids()
    ids = {token.text: [token.id] for token in definition.added_tokens}
    if kind in ("T5", "DebertaV2"):
        opening = ids.get(dict(definition.metadata.roles).get("cls_token", ""), [])
        return definition.replace(
            post_processor=_closing_each(opening, ids.get(definition.eot or "", []))
        )
    adds_bos = optional(config.settings, "add_bos_token", bool, bool(before))
    adds_eos = optional(config.settings, "add_eos_token", bool, bool(after))
    before = ids.get(dict(definition.metadata.roles).get("bos_token", ""), []) if adds_bos else []
    after = ids.get(definition.eot or "", []) if adds_eos else []
    return definition.replace(post_processor=PostProcessor.wrapping(before, after))


def _closing_each(opening: list[int], closing: list[int]) -> PostProcessor:
    """Returns a post-processor that puts `opening` before the first text and `closing` after each.

    The second text of a pair is only closed. It has a type of its own if the first is opened.
    """
    single = PostProcessor.wrapping(opening, closing).single
    second = PostProcessor.wrapping([], closing).pair[-1 - len(closing) :]
    return PostProcessor(
        single=single, pair=single + tuple(slot.replace(type_id=len(opening)) for slot in second)
    )


def _with_prefix_space(definition: Definition, config: Config) -> Definition:
    match definition.normalizers:
        case (SentencePieceRules() as rules, *others) if config.adds_prefix_space is False:
            normalizers = (rules.replace(dummy_prefix=False), *others)
            decoder = definition.decoder.replace(strips="nothing")
            return definition.replace(normalizers=normalizers, decoder=decoder)
    return definition
