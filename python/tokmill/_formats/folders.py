"""A model's tokenizer, from whichever files its folder has, here or on the hub."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from tokmill._base.stored import naming, optional
from tokmill._formats import table
from tokmill._formats.huggingface import reading
from tokmill._formats.huggingface.added_tokens import AddedTokenList
from tokmill._formats.huggingface.config import Config
from tokmill._formats.huggingface.file_pair import describe_file_pair
from tokmill._formats.refusal import refuse
from tokmill._formats.tokenizer_file import FindFile, TokenizerFile, files_in
from tokmill._tokenizer.definition import Definition
from tokmill._tokenizer.post_processor import PostProcessor
from tokmill._tokenizer.stages.sentencepiece import SentencePieceRules

_USUAL_NAMES = ("tekken.json", "tokenizer.model", "tiktoken.model", "spiece.model")
_OTHER_NAMES = ("*.model", "*.model.v*", "*.tiktoken", "*.tokmill", "tekken*.json", "*.gguf")


def from_folder(folder: Path) -> tuple[Definition, table.Format]:
    others = {path.name for pattern in _OTHER_NAMES for path in folder.glob(pattern)}
    visible = sorted(name for name in others if not name.startswith("."))
    return from_files(str(folder), files_in(folder), visible)


def from_files(
    name: str, find: FindFile, other_names: Iterable[str] = ()
) -> tuple[Definition, table.Format]:
    """`other_names` are of files that might be the tokenizer, if none has a usual name."""
    if path := find("tokenizer.json"):
        return _read(path, name, find)
    if (vocab := find("vocab.json")) and (merges := find("merges.txt")):
        with naming(vocab.parent):
            config = Config(find)
            content = describe_file_pair(vocab, merges, config)
            return reading.read_content(name, content, config), table.FORMATS["huggingface"]
    if path := next(filter(None, map(find, _USUAL_NAMES)), None):
        return _read(path, name, find)
    others = list(filter(None, map(find, other_names)))
    if len(others) > 1:
        raise ValueError(f"{name} has {others[0].name} and {others[1].name}; name the file to load")
    if others:
        return _read(others[0], name, find)
    if find("vocab.txt"):
        refuse(f"the WordPiece model, which {name} has")
    raise FileNotFoundError(
        f"{name} has no tokenizer.json, nor a vocab.json and a merges.txt, "
        f"nor any of {', '.join(_USUAL_NAMES)}"
    )


def _read(path: Path, name: str, find: FindFile) -> tuple[Definition, table.Format]:
    with naming(path):
        file = TokenizerFile(path, name, find)
        format = table.format_of(file)
        definition = format.read(file)
        return (_configured(definition, Config(find)) if format.is_bare else definition), format


def _configured(definition: Definition, config: Config) -> Definition:
    """Adds what tokenizer_config.json says to a file that knows nothing of it."""
    ranks = definition.tokens.to_dict()
    mark, known = definition.space_mark, definition.named_tokens
    ids = [
        *ranks.values(),
        *(t.id for t in known),
        *filter(None, definition.model.fallback.byte_ids),
    ]
    added = AddedTokenList(lambda text: ranks.get(text.replace(mark, " ").encode()), max(ids) + 1)
    entries = config.numbered_entries()
    # The config may give a placeholder its real name.
    listed_as = {entry["id"]: entry.get("content") for entry in entries}
    renamed = {t.id for t in definition.added_tokens if listed_as.get(t.id, t.text) != t.text}
    added.by_text = {t.text: t for t in definition.added_tokens if t.id not in renamed}
    for entry in entries:
        own = added.by_text.get(str(entry.get("content")))
        if own is None or own.special:  # a user-defined symbol is found as sentencepiece finds it
            added.add(entry, entry["id"])
    added.make_special(config.special_entries())
    roles = tuple(role for role in definition.metadata.roles if role[1] in added.by_text)
    definition = config.with_roles(
        definition.replace(
            added_tokens=added.finish(),
            inert_tokens=tuple(t for t in definition.inert_tokens if t.id not in listed_as),
            eot=definition.eot if definition.eot in added.by_text else None,
            metadata=definition.metadata.replace(roles=roles),
        )
    )
    return _with_prefix_space(_with_ends(definition, config), config)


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
