"""Opens an encoding from wherever it is kept."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from tokmill._base.checked_json import errors_naming
from tokmill._base.files import StrPath
from tokmill._formats import folders
from tokmill._formats.builtin import BUILTIN_ENCODINGS
from tokmill._formats.downloads import without_password
from tokmill._formats.hub import HubFiles, parse_address
from tokmill._formats.huggingface.reading import read_live
from tokmill._formats.table import Format, format_of, gguf_format
from tokmill._formats.tokenizer_file import TokenizerFile, files_in, no_files
from tokmill._loading.patterns import PATTERN_NAMES, canonical_name, stages_for_ranks
from tokmill._tokenizer.definition import Definition
from tokmill.core import Encoding, definition_of, encoding_of, tokenizer_of
from tokmill.registry import ENCODINGS, _has_builtin_constructor, get_encoding, list_encoding_names

if TYPE_CHECKING:
    from tokmill._formats.gguf.header import Header


class LiveTokenizer(Protocol):
    """A `tokenizers.Tokenizer`."""

    def to_str(self) -> str: ...


def load_encoding(
    source: StrPath | LiveTokenizer,
    *,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
    eot_token: str | int | None = None,
    revision: str | None = None,
    subfolder: str | None = None,
) -> Encoding:
    """Returns the encoding that `source` names.

    >>> padded = tokmill.load_encoding("gpt2", special_tokens={"<pad>": 50257})
    >>> padded.encode("Hi<pad>", allowed_special="all")
    [17250, 50257]

    Args:
        source: An encoding's name, a file, a model's folder, or "hf:org/model", perhaps with
            "@revision". A file may be one from `Encoding.save`, a `tokenizer.json`, a
            SentencePiece model, a `vocab.txt`, a `tekken.json`, a GGUF file or a rank file.
            It may also be a `tokenizers.Tokenizer`.
        pattern: For a rank file, or a GGUF file whose split is unknown: a regex, or the name
            of a model or an encoding, such as "llama3".
        special_tokens: Special tokens to add, with ids that no other kind of token has.
        eot_token: The text or id of the special token that ends a document.
        revision: For a model on the hub: a branch, a tag or a commit.
        subfolder: Where the files are, within a model's folder or on the hub.
    """
    encoding = _open(source, pattern, revision, subfolder)
    if not special_tokens and eot_token is None:
        return encoding
    _check_ids_are_free(encoding, special_tokens or {})
    definition = definition_of(encoding).with_special_tokens(special_tokens or {})
    if eot_token is not None:
        definition = definition.replace(eot=_added_token_named(definition, eot_token))
    return encoding_of(definition)


def as_encoding(encoding: Encoding | StrPath) -> Encoding:
    return encoding if isinstance(encoding, Encoding) else load_encoding(encoding)


def is_builtin(encoding: Encoding) -> bool:
    """Returns whether the encoding's name alone is enough to load it anywhere."""
    registered = ENCODINGS.get(encoding.name) if _has_builtin_constructor(encoding.name) else None
    return registered is not None and tokenizer_of(registered) is tokenizer_of(encoding)


def _open(
    source: StrPath | LiveTokenizer,
    pattern: str | None,
    revision: str | None,
    subfolder: str | None,
) -> Encoding:
    if not isinstance(source, (str, os.PathLike)):
        if not hasattr(source, "to_str"):
            raise TypeError(
                "`source` must be a name, a path or a tokenizers.Tokenizer, not "
                f"{type(source).__name__}; for one of transformers, give its backend_tokenizer"
            )
        if (pattern, revision, subfolder) != (None, None, None):
            raise ValueError("a tokenizers.Tokenizer takes no `pattern`, `revision` or `subfolder`")
        return encoding_of(read_live(source))
    name = os.fspath(source)
    is_built_in = isinstance(source, str) and name in BUILTIN_ENCODINGS
    if isinstance(source, str) and name.startswith("hf:"):
        return _from_hub(name, revision, subfolder, pattern)
    if revision is not None:
        raise ValueError(f"`revision` is for a model on the hub, such as hf:{name}")
    if os.path.isdir(name) and not is_built_in:
        return _compile(*folders.from_folder(Path(name, subfolder or "")), name, pattern)
    if subfolder:
        raise ValueError(
            f"`subfolder` is for a folder or a model on the hub, and {name} is neither"
        )
    if is_built_in:
        encoding = get_encoding(name)
    elif os.path.exists(name):
        return _from_file(name, pattern)
    elif name in list_encoding_names():
        encoding = get_encoding(name)
    else:
        raise _unknown_encoding_error(name)
    _require_no_pattern(name, pattern)
    return encoding


def _from_hub(
    address: str, revision: str | None, subfolder: str | None, pattern: str | None
) -> Encoding:
    model, own_revision, path = parse_address(address)
    if own_revision and revision not in (None, own_revision):
        raise ValueError(f"{address} names one revision, and `revision` another; give only one")
    if path.lower().endswith(".gguf"):
        from tokmill._formats.gguf.remote import fetch_header

        files = HubFiles(model, own_revision or revision, subfolder or "")
        with errors_naming(address):
            header = fetch_header(files.locate(path), address)
        return _from_gguf(header, model, address, pattern)
    folder = f"{path.removesuffix('tokenizer.json').strip('/')}/{subfolder or ''}"
    files = HubFiles(model, own_revision or revision, folder)
    return _compile(*folders.from_files(model, files.find), address, pattern)


def _from_gguf(header: Header, name: str, source: str, pattern: str | None) -> Encoding:
    from tokmill._formats.gguf.reading import read, supply_split

    with errors_naming(source):
        if isinstance(pattern, str):
            names = (pattern, canonical_name(pattern))
            if any(supply_split(header, each) for each in names):
                pattern = None
        return _compile(read(header, name), gguf_format(header), source, pattern)


def _unknown_encoding_error(name: str) -> Exception:
    if name.lstrip().startswith("{"):
        return ValueError("this is the text of a tokenizer; write it to a file, and give its path")
    error = FileNotFoundError if os.sep in name or "." in name else ValueError
    shown = without_password(name if len(name) < 200 else f"{name[:40]}...")
    return error(
        f"Unknown encoding {shown}: it is no file, no hf:org/model, "
        f"and none of {', '.join(list_encoding_names())}"
    )


def _compile(definition: Definition, format: Format, name: str, pattern: str | None) -> Encoding:
    with errors_naming(name):
        if format.why_no_pattern is None:
            _require_no_pattern(name, pattern)
            return encoding_of(definition)
        if pattern is None:
            raise ValueError(
                f"{format.why_no_pattern}; give `pattern=` as a regex, "
                f"or as the name that goes with its model: {PATTERN_NAMES}"
            )
        splits, normalizers = stages_for_ranks(pattern)
        return encoding_of(definition.replace(normalizers=normalizers, pre_tokenizers=splits))


def _require_no_pattern(name: object, pattern: str | None) -> None:
    if pattern is not None:
        raise ValueError(
            f"{name} has a pattern of its own; `pattern=` is only for rank files, "
            "and GGUF files whose split is unknown"
        )


def _from_file(name: str, pattern: str | None) -> Encoding:
    path = Path(name)
    # Only a file of these names belongs with the configuration beside it.
    find = files_in(path.parent) if path.name in ("tokenizer.json", "vocab.txt") else no_files
    with errors_naming(path):
        file = TokenizerFile(path, path.stem, find)
        if file.is_gguf:
            return _from_gguf(file.gguf_header, file.name, name, pattern)
        format = format_of(file)
        definition = format.read(file)
    return _compile(definition, format, name, pattern)


def _check_ids_are_free(encoding: Encoding, special_tokens: Mapping[str, int]) -> None:
    """Raises ValueError if a new special token would take an ordinary token's id.

    An id may be given a second special name, as in tiktoken, or keep the text that it has.
    """
    special_ids = set(tokenizer_of(encoding).special_tokens.values())
    for text, token_id in special_tokens.items():
        owner = None
        with suppress(KeyError, OverflowError):
            owner = encoding.decode_single_token_bytes(token_id)
        if owner is not None and token_id not in special_ids and owner != str(text).encode():
            raise ValueError(
                f"the special token {text!r} cannot have the id {token_id}, which is the token "
                f"{owner!r}; the next free id is {encoding.n_vocab}"
            )


def _added_token_named(definition: Definition, text_or_id: str | int) -> str:
    for token in definition.added_tokens:
        if text_or_id in (token.text, token.id):
            return token.text
    raise ValueError(
        f"`eot_token={text_or_id!r}` is none of {definition.metadata.name}'s special tokens"
    )
