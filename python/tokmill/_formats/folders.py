"""A model's tokenizer, from whichever files its folder has, here or on the hub."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from tokmill._base.checked_json import errors_naming
from tokmill._formats import table
from tokmill._formats.huggingface import reading
from tokmill._formats.huggingface.bare_files import configured
from tokmill._formats.huggingface.config import Config
from tokmill._formats.huggingface.file_pair import describe_file_pair
from tokmill._formats.tokenizer_file import FindFile, TokenizerFile, files_in
from tokmill._tokenizer.definition import Definition

_USUAL_NAMES = (
    "tekken.json",
    "tokenizer.model",
    "tiktoken.model",
    "spiece.model",
    "spm.model",
    "vocab.txt",
)
_OTHER_NAMES = ("*.model", "*.model.v*", "*.tiktoken", "*.tokmill", "tekken*.json", "*.gguf")
# A vision projector has no tokenizer, nor has any part of a model but the first.
_GGUF_WITHOUT_TOKENIZER = r"(?i).*mmproj.*\.gguf|.*-(?!00001)\d{5}-of-\d{5}\.gguf"


def from_folder(folder: Path) -> tuple[Definition, table.Format]:
    others = {path.name for pattern in _OTHER_NAMES for path in folder.glob(pattern)}
    visible = sorted(name for name in others if not name.startswith("."))
    candidates = [name for name in visible if not re.fullmatch(_GGUF_WITHOUT_TOKENIZER, name)]
    return from_files(str(folder), files_in(folder), candidates)


def from_files(
    name: str, find: FindFile, other_names: Iterable[str] = ()
) -> tuple[Definition, table.Format]:
    """Reads the tokenizer among the files that `find` finds.

    `other_names` are of files that might be the tokenizer, if none has a usual name.
    """
    if path := find("tokenizer.json"):
        if Config(find).settings.get("fast_tokenizer_files"):
            raise ValueError(
                f"{name} lists fast_tokenizer_files, of which transformers takes one by its own "
                "version; name the file to load"
            )
        return _read(path, name, find)
    if (vocab := find("vocab.json")) and (merges := find("merges.txt")):
        with errors_naming(vocab.parent):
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
    raise FileNotFoundError(
        f"{name} has no tokenizer.json, nor a vocab.json and a merges.txt, "
        f"nor any of {', '.join(_USUAL_NAMES)}; for a GGUF model, name the .gguf file"
    )


def _read(path: Path, name: str, find: FindFile) -> tuple[Definition, table.Format]:
    with errors_naming(path):
        file = TokenizerFile(path, name, find)
        format = table.format_of(file)
        definition = format.read(file)
        if format.is_bare:
            definition = configured(definition, Config(find))
        return definition, format
