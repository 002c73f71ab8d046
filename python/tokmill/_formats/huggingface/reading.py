"""A tokenizer.json as a definition."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tokmill import _native
from tokmill._base.checked_json import Json, check_each, objects_in, optional, required
from tokmill._base.errors import refuse
from tokmill._formats.huggingface.added_tokens import AddedTokenList, may_be_a_piece
from tokmill._formats.huggingface.config import Config
from tokmill._formats.huggingface.decoder import read_decoder
from tokmill._formats.huggingface.models import ModelReader, check_options, kind_of, read_vocabulary
from tokmill._formats.huggingface.overrides import with_overrides
from tokmill._formats.huggingface.post_processor import read_post_processor
from tokmill._formats.huggingface.stages import (
    as_section,
    byte_level,
    is_byte_level,
    read_normalizers,
    read_pre_tokenizers,
    steps_of,
)
from tokmill._formats.tekken import with_tekkens_pattern
from tokmill._formats.tokenizer_file import (
    TokenizerFile,
    Vocabulary,
    no_files,
    parse_tokenizer_json,
)
from tokmill._tokenizer.decoding import byte_name
from tokmill._tokenizer.definition import (
    AddedToken,
    Bpe,
    Definition,
    InertToken,
    Metadata,
    PostProcessor,
    Unigram,
    WordPiece,
)
from tokmill._tokenizer.pipeline import space_symbol_after


def recognises(file: TokenizerFile) -> bool:
    return file.is_json and isinstance(file.json.get("model"), dict)


def read(file: TokenizerFile) -> Definition:
    config = Config(file.find)
    definition = read_content(file.name, file.json, config, file.vocabulary)
    is_asked_for = config.settings.get("fix_mistral_regex") is True
    return with_tekkens_pattern(definition, file.find, is_asked_for)


def json_of_live(tokenizer: Any) -> bytes:
    """Returns the tokenizer.json of a `tokenizers.Tokenizer`, if that says all about it."""
    if getattr(tokenizer.model, "alpha", None):
        refuse("Unigram's sampling, which is random")
    try:
        return str(tokenizer.to_str()).encode()
    except Exception as error:  # tokenizers raises nothing more particular
        raise ValueError(f"it has a part that is written in Python ({error})") from None


def read_live(tokenizer: Any) -> Definition:
    vocabulary, content = parse_tokenizer_json(
        json_of_live(tokenizer), "the tokenizer", rounds_correctly=True
    )
    definition = read_content(kind_of(content["model"]), content, Config(no_files), vocabulary)
    check_added_token_ids(definition, tokenizer)
    for token in definition.added_tokens if tokenizer.normalizer is not None else ():
        # A live tokenizer names such a token by the form that it looks for, or by its own text.
        forms = (token.text, tokenizer.normalizer.normalize_str(token.text))
        if token.matching.normalized and tokenizer.id_to_token(token.id) not in forms:
            raise ValueError(normalizer_changed(token.text))
    return definition


def normalizer_changed(token: str) -> str:
    return (
        f"its normalizer has changed since {token!r} was added, and tokenizers still looks for the "
        "old form; assign it again, with `tokenizer.normalizer = tokenizer.normalizer`"
    )


def check_added_token_ids(definition: Definition, tokenizer: Any) -> None:
    """Raises ValueError if the live tokenizer gives an added token another id."""
    for token in definition.added_tokens:
        if tokenizer.token_to_id(token.text) != token.id:
            raise ValueError(f"its added token {token.text!r} would load with another id")


def read_content(
    name: str, content: Json, config: Config, vocabulary: Vocabulary | None = None
) -> Definition:
    """Returns the definition of a parsed tokenizer.json.

    `vocabulary` is the model's, if it has been read already.
    """
    check_options(required(content, "model", dict))
    roles: Json = optional(content, "role_to_token", dict, {})
    check_each(roles.values(), str, "'role_to_token'")
    content = with_overrides(_as_version_1(content), config)
    over_chars = not is_byte_level(content)
    normalizers = read_normalizers(content, over_chars)
    pre_tokenizers = read_pre_tokenizers(content, space_symbol_after(normalizers))
    space_symbol = space_symbol_after([*normalizers, *pre_tokenizers])
    reader = ModelReader(
        content["model"], vocabulary or read_vocabulary(content["model"]), over_chars, space_symbol
    )

    listed = AddedTokenList(reader.id_of, first_free_id=len(reader.vocabulary.names))
    for entry in objects_in(content, "added_tokens"):
        listed.add(entry)
    listed.add_configured(config)
    added = listed.finish(normalizers)

    model, tokens, inert, only_added = _read_model(reader, added)
    added_pairs = {(token.text, token.id) for token in added}
    inert_pairs = [(text.decode(), token_id) for text, token_id in inert.to_pairs()]
    post_processor = read_post_processor(content)
    if not isinstance(model, Bpe):
        roles = _inferred_roles(added, post_processor) | roles
    roles = {role: text for role, text in roles.items() if text in listed.by_text}
    definition = Definition(
        tokens=tokens,
        model=model,
        normalizers=normalizers,
        pre_tokenizers=pre_tokenizers,
        added_tokens=added,
        inert_tokens=tuple(
            InertToken(text=text, id=i) for text, i in inert_pairs if (text, i) not in added_pairs
        ),
        post_processor=post_processor,
        decoder=read_decoder(content, model, space_symbol, reader.vocabulary.names),
        eot=roles.pop("eos_token", None),
        metadata=Metadata(
            name=name,
            roles=tuple(roles.items()),
            truncation=optional(content, "truncation", dict, None),
            padding=optional(content, "padding", dict, None),
        ),
    )
    for token in only_added:
        if isinstance(model, Bpe) and model.whole_pieces and may_be_a_piece(token, definition):
            refuse(f"ignore_merges with the special token {token.text!r}, which other text gives")
    return config.with_metadata(definition)


def _read_model(
    reader: ModelReader, added: Sequence[AddedToken]
) -> tuple[Bpe | WordPiece | Unigram, _native.TokenList, _native.TokenList, list[AddedToken]]:
    """Returns the model, its tokens, the inert names, and the added tokens that it leaves out."""
    names = reader.vocabulary.names
    over_bytes = not reader.over_chars
    if (kind := kind_of(reader.model)) != "BPE":
        tokens, _, inert = names.to_byte_vocabulary(over_bytes, reader.space_symbol, left_out=[])
        model = reader.unigram() if kind == "Unigram" else reader.wordpiece()
        for token in (token for token in added if token.special):
            if token.id in model.fallback.byte_ids:
                refuse(f"the special token {token.text!r}, which other text would give too")
        return model, tokens, inert, []
    fallback, whole_pieces = reader.bpe_fallback(), bool(reader.model.get("ignore_merges"))
    only_added = [token for token in added if _is_only_added(token, reader, whole_pieces)]
    for token in set(added) - set(only_added) if any(reader.affixes()) else ():
        if token.special and reader.id_of(token.text) is not None:
            refuse(f"the special token {token.text!r}, which other text would give too")
    left_out = [token.text.encode() for token in only_added]
    left_out += [byte_name(byte).encode() for byte in range(len(fallback.byte_ids))]
    tokens, merges, inert = names.to_byte_vocabulary(over_bytes, reader.space_symbol, left_out)
    return reader.bpe(merges, fallback), tokens, inert, only_added


def _inferred_roles(added: Sequence[AddedToken], post_processor: PostProcessor) -> dict[str, str]:
    """Infers roles from tokens' usual names. The token that closes each text is end-of-text."""
    texts = {token.id: token.text for token in added if token.special}
    names = {
        role: (f"[{role.upper()}]", f"<{role}>") for role in ("unk", "sep", "pad", "cls", "mask")
    }
    roles = {
        f"{role}_token": text for role in names for text in texts.values() if text in names[role]
    }
    for slot in post_processor.single[-1:]:
        if slot.ids and slot.ids[-1] in texts:
            roles["eos_token"] = texts[slot.ids[-1]]
    return roles


def _is_only_added(token: AddedToken, reader: ModelReader, whole_pieces: bool) -> bool:
    """Whether the vocabulary lists an added token that is no ordinary token too."""
    name = token.text.encode()
    names = reader.vocabulary.names
    prefix, suffix = reader.affixes()
    is_one_char = 1 in (len(token.text), len(token.text.removeprefix(prefix).removesuffix(suffix)))
    if names.id_of(name) is None or is_one_char or names.is_in_a_merge(name):
        return False
    return token.special or not whole_pieces


def _as_version_1(content: Json) -> Json:
    """Returns a tokenizer.json in the layout of its version 1.0.

    tokenizers 1.0 writes "version": "2.0", in which ByteLevel and Metaspace have moved.
    """
    version = content.get("version", "1.0")
    if version == "1.0":
        return content
    if version != "2.0":
        refuse(f"version {version!r} of tokenizer.json")
    steps = steps_of(content, "pre_tokenizer")
    is_byte_level = bool(content["model"].get("byte_level"))
    piece_normalizer = optional(content, "piece_normalizer", dict, None)
    if piece_normalizer is not None:
        steps.insert(0, _piece_normalizer_step(piece_normalizer))
    if is_byte_level:
        steps.append(byte_level(prefix_space=False, use_regex=False))
    added = [
        entry | {"special": entry.get("special") is True or entry.get("control") is True}
        for entry in objects_in(content, "added_tokens")
    ]
    return content | {"pre_tokenizer": as_section(steps, "pre_tokenizer"), "added_tokens": added}


def _piece_normalizer_step(step: Json) -> Json:
    kind = required(step, "type", str)
    if kind == "PrefixSpace":
        return step
    if kind != "Metaspace" or step.get("whitespace_match") != "only_space":
        refuse(f"this {kind} piece normalizer")
    return step | {"prepend_scheme": required(step, "prepend", str), "split": False}
