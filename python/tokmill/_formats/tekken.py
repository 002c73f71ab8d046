"""Mistral's tekken.json: ranks and a pattern as in tiktoken, with the special ids first."""

from __future__ import annotations

from base64 import b64decode

from tokmill import _native
from tokmill._base.checked_json import (
    Json,
    damaged,
    errors_naming,
    objects_in,
    read_json_object,
    required,
)
from tokmill._formats.tokenizer_file import FindFile, TokenizerFile
from tokmill._patterns.known import LLAMA3, NAMED
from tokmill._tokenizer.definition import Definition, PostProcessor
from tokmill._tokenizer.stages.pre_tokenizers import Split

_MAX_SPECIALS = 100_000
_ROLES = {"bos_token": "<s>", "unk_token": "<unk>", "pad_token": "<pad>"}

# Files up to version 7 may leave these out.
_EARLY_VERSIONS = ("v1", "v2", "v3", "v7")
_EARLY_SPECIALS = """
    <unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS]
    [/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX]
    [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]
"""


def recognises(file: TokenizerFile) -> bool:
    return file.is_json and isinstance(file.json.get("vocab"), list) and "config" in file.json


def read(file: TokenizerFile) -> Definition:
    config = required(file.json, "config", dict)
    specials = _special_tokens(file.json, config)
    # The file may hold more ranks than the model uses.
    count = required(config, "default_vocab_size", int) - len(specials)
    entries = objects_in(file.json, "vocab")[: max(count, 0)]
    ranks = {
        b64decode(required(entry, "token_bytes", str), validate=True): required(entry, "rank", int)
        for entry in entries
    }
    if len(ranks) != count or list(ranks.values()) != list(range(count)):
        raise damaged(f"'vocab' should start with {count} different tokens, in order of rank")
    tokens = _native.TokenList.of_pairs(
        (token, rank + len(specials)) for token, rank in ranks.items()
    )
    definition = Definition.of_ranks(file.name, tokens, required(config, "pattern", str), specials)
    roles = tuple((role, text) for role, text in _ROLES.items() if text in specials)
    return definition.replace(
        post_processor=PostProcessor.wrapping([specials["<s>"]] if "<s>" in specials else [], []),
        metadata=definition.metadata.replace(roles=roles),
        eot="</s>" if "</s>" in specials else None,
    )


def with_tekkens_pattern(definition: Definition, find: FindFile, is_asked_for: bool) -> Definition:
    """Replaces Llama 3's pattern with Tekken's, if asked to or if a tekken.json is there.

    Many of Mistral's tokenizer.json files were converted with Llama 3's pattern by mistake.
    """
    has_llama3s = definition.pre_tokenizers == (Split(pattern=LLAMA3),)
    if has_llama3s and is_asked_for:
        return definition.replace(pre_tokenizers=(Split(pattern=NAMED["tekken"].patterns()[0]),))
    has_specials_first = any(token.id == 0 for token in definition.added_tokens)
    path = find("tekken.json") if has_llama3s and has_specials_first else None
    if path is None:
        return definition
    with errors_naming(path):
        pattern = required(required(read_json_object(path), "config", dict), "pattern", str)
    return definition.replace(pre_tokenizers=(Split(pattern=pattern),))


def _special_tokens(content: Json, config: Json) -> dict[str, int]:
    count = required(config, "default_num_special_tokens", int)
    if count > _MAX_SPECIALS:
        raise ValueError(f"it is over the limit of {_MAX_SPECIALS:,} special tokens")
    if content.get("special_tokens") is None and config.get("version") in _EARLY_VERSIONS:
        listed = {text: rank for rank, text in enumerate(_EARLY_SPECIALS.split())}
    else:
        required(content, "special_tokens", list)
        entries = objects_in(content, "special_tokens")
        listed = {required(e, "token_str", str): required(e, "rank", int) for e in entries}
    specials = listed | {f"<SPECIAL_{rank}>": rank for rank in range(len(listed), count)}
    if sorted(specials.values()) != list(range(count)):
        raise damaged(f"the special tokens should have the first {count} ids")
    return specials
