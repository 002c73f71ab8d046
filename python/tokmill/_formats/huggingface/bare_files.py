"""What a folder's tokenizer_config.json adds to a file that knows nothing of it."""

from __future__ import annotations

from tokmill._base.stored import optional
from tokmill._formats.huggingface.added_tokens import AddedTokenList
from tokmill._formats.huggingface.config import Config
from tokmill._tokenizer.definition import Definition
from tokmill._tokenizer.post_processor import PostProcessor
from tokmill._tokenizer.stages.sentencepiece import SentencePieceRules


def configured(definition: Definition, config: Config) -> Definition:
    named = config.with_metadata(_with_added_tokens(definition, config))
    return _with_prefix_space(_with_ends(named, config), config)


def _with_added_tokens(definition: Definition, config: Config) -> Definition:
    ranks, mark = definition.tokens.to_dict(), definition.space_mark
    ids = [token.id for token in definition.named_tokens]
    ids += [token_id or 0 for token_id in definition.model.fallback.byte_ids]
    added = AddedTokenList(
        id_of=lambda text: ranks.get(text.replace(mark, " ").encode()),
        first_free_id=max(definition.tokens.max_id(), *ids, 0) + 1,
    )

    # The config may give a placeholder its real name.
    entries = config.numbered_entries()
    listed_as = {entry["id"]: entry.get("content") for entry in entries}
    for token in definition.added_tokens:
        if listed_as.get(token.id, token.text) == token.text:
            added.by_text[token.text] = token
    for entry in entries:
        own = added.by_text.get(str(entry.get("content")))
        if own is None or own.special:  # a user-defined symbol is found as sentencepiece finds it
            added.add(entry, entry["id"])
    added.make_special(config.special_entries())

    roles = tuple((role, text) for role, text in definition.metadata.roles if text in added.by_text)
    return definition.replace(
        added_tokens=added.finish(definition.normalizers),
        inert_tokens=tuple(token for token in definition.inert_tokens if token.id not in listed_as),
        eot=definition.eot if definition.eot in added.by_text else None,
        metadata=definition.metadata.replace(roles=roles),
    )


def _with_ends(definition: Definition, config: Config) -> Definition:
    before, after = definition.post_processor.around()
    ids = {token.text: [token.id] for token in definition.added_tokens}
    adds_bos = optional(config.settings, "add_bos_token", bool, bool(before))
    adds_eos = optional(config.settings, "add_eos_token", bool, bool(after))
    before = ids.get(dict(definition.metadata.roles).get("bos_token", ""), []) if adds_bos else []
    after = ids.get(definition.eot or "", []) if adds_eos else []
    return definition.replace(post_processor=PostProcessor.wrapping(before, after))


def _with_prefix_space(definition: Definition, config: Config) -> Definition:
    match definition.normalizers:
        case (SentencePieceRules() as rules, *others) if config.adds_prefix_space is False:
            normalizers = (rules.replace(dummy_prefix=False), *others)
            decoder = definition.decoder.replace(strips="nothing")
            return definition.replace(normalizers=normalizers, decoder=decoder)
    return definition
