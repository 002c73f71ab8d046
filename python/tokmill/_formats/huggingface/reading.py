"""A tokenizer.json as a definition."""

from __future__ import annotations

from tokmill import _native
from tokmill._base.stored import Json, check_each, damaged, objects_in, optional, required
from tokmill._formats.huggingface import layout2
from tokmill._formats.huggingface.added_tokens import AddedTokenList, may_be_a_piece
from tokmill._formats.huggingface.config import Config
from tokmill._formats.huggingface.decoder import read_decoder
from tokmill._formats.huggingface.normalizers import read_normalizers
from tokmill._formats.huggingface.post_processor import read_post_processor
from tokmill._formats.huggingface.pre_tokenizers import is_byte_level, read_pre_tokenizers
from tokmill._formats.huggingface.prefix_space import with_prefix_space
from tokmill._formats.refusal import refuse
from tokmill._formats.tekken import with_tekkens_pattern
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._tokenizer.decoding import byte_name
from tokmill._tokenizer.definition import (
    AddedToken,
    Bpe,
    Definition,
    Fallback,
    InertToken,
    Metadata,
)
from tokmill._tokenizer.pipeline import mark_after


def recognises(file: TokenizerFile) -> bool:
    return file.is_json and isinstance(file.json.get("model"), dict)


def read(file: TokenizerFile) -> Definition:
    config = Config(file.find)
    definition = read_content(file.name, file.json, config, file.named_bpe)
    is_asked_for = config.settings.get("fix_mistral_regex") is True
    return with_tekkens_pattern(definition, file.find, is_asked_for)


def read_content(
    name: str, content: Json, config: Config, bpe: _native.NamedBpe | None = None
) -> Definition:
    """`bpe` is the model's vocabulary and merges, if they have been read already."""
    _check_options(required(content, "model", dict))
    roles: Json = optional(content, "role_to_token", dict, {})
    content = with_prefix_space(layout2.as_layout1(content), config)
    model, over_chars = content["model"], not is_byte_level(content)
    normalizers = read_normalizers(content, over_chars)
    pre_tokenizers = read_pre_tokenizers(content, mark_after(normalizers))
    mark = mark_after([*normalizers, *pre_tokenizers])
    names = _read_names(model) if bpe is None else bpe

    listed = AddedTokenList(lambda text: names.id_of(text.encode()), first_free_id=len(names))
    for entry in objects_in(content, "added_tokens"):
        listed.add(entry)
    listed.add_configured(config)
    added = listed.finish(normalizers)

    fallback = _read_fallback(model, names, over_chars, mark)
    whole_pieces = bool(model.get("ignore_merges"))
    only_added = [token for token in added if _is_only_added(token, names, whole_pieces)]
    left_out = [token.text.encode() for token in only_added]
    left_out += [byte_name(byte).encode() for byte in range(len(fallback.byte_ids))]
    tokens, merges, inert = names.spell(not over_chars, mark, left_out)
    inert_ids = {text.decode(): token_id for text, token_id in inert.to_dict().items()}
    check_each(roles.values(), str, "'role_to_token'")
    roles = {role: text for role, text in roles.items() if text in listed.by_text}
    definition = Definition(
        tokens=tokens,
        model=Bpe(
            merges=merges,
            whole_pieces=whole_pieces,
            over_chars=over_chars,
            fallback=fallback,
        ),
        normalizers=normalizers,
        pre_tokenizers=pre_tokenizers,
        added_tokens=added,
        inert_tokens=tuple(
            InertToken(text=text, id=token_id)
            for text, token_id in inert_ids.items()
            if text not in listed.by_text
        ),
        post_processor=read_post_processor(content),
        decoder=read_decoder(content, over_chars, mark, names),
        eot=roles.pop("eos_token", None),
        metadata=Metadata(
            name=name,
            roles=tuple(roles.items()),
            truncation=optional(content, "truncation", dict, None),
            padding=optional(content, "padding", dict, None),
        ),
    )
    for token in only_added:
        if whole_pieces and may_be_a_piece(token, definition):
            refuse(f"ignore_merges with the special token {token.text!r}, which other text gives")
    return config.with_metadata(definition)


def _is_only_added(token: AddedToken, names: _native.NamedBpe, whole_pieces: bool) -> bool:
    """Whether the vocabulary lists an added token that is no ordinary token too."""
    name = token.text.encode()
    if names.id_of(name) is None or len(token.text) == 1 or names.is_in_a_merge(name):
        return False
    return token.special or not whole_pieces


def _kind_of(model: Json) -> str:
    """Files from before tokenizers 0.10 do not say."""
    if "type" in model:
        return str(model["type"])
    if "merges" in model:
        return "BPE"
    return "Unigram" if "unk_id" in model else "WordPiece"


def _check_options(model: Json) -> None:
    if (kind := _kind_of(model)) != "BPE":
        refuse(f"the {kind} model")
    for option in ("dropout", "continuing_subword_prefix", "end_of_word_suffix"):
        if model.get(option):
            refuse(f"the BPE option {option}")


def _read_names(model: Json) -> _native.NamedBpe:
    """The plain way, for a file that the fast path leaves."""
    vocab = required(model, "vocab", dict)
    check_each(vocab.values(), int, "the ids in 'vocab'")
    merges = []
    for number, merge in enumerate(required(model, "merges", list), 1):
        match merge.split(" ") if isinstance(merge, str) else merge:
            case [str(left), str(right)]:
                merges.append(((left + right).encode(), len(left.encode())))
            case _:
                raise damaged(f"merge {number} should be two tokens")
    names = _native.TokenList.of_pairs((name.encode(), token) for name, token in vocab.items())
    return _native.NamedBpe(names, _native.TokenList.of_pairs(merges))


def _read_fallback(model: Json, names: _native.NamedBpe, over_chars: bool, mark: str) -> Fallback:
    if not over_chars:
        from tokmill._tokenizer.alphabet import to_printable

        if all(names.id_of(char.encode()) is not None for char in to_printable(bytes(range(256)))):
            return Fallback()
    byte_ids: tuple[int | None, ...] = ()
    if model.get("byte_fallback"):
        if not over_chars:
            refuse("byte_fallback in a byte-level model that lacks a byte")
        if mark != " " and names.id_of(mark.encode()) is None:
            refuse(f"byte_fallback in a model with no token for its own {mark!r}")
        byte_ids = tuple(names.id_of(byte_name(byte).encode()) for byte in range(256))

    unknown = optional(model, "unk_token", str, None)
    stand_ins = list(map(byte_name, range(len(byte_ids))))
    if unknown is not None and (not byte_ids or None in byte_ids):
        stand_ins.append(unknown)
    for name in stand_ins:
        if names.is_in_a_merge(name.encode()):
            refuse(f"merges that use {name!r}")
    unknown_id = None if unknown is None else names.id_of(unknown.encode())
    fuses = unknown_id is not None and bool(model.get("fuse_unk"))
    return Fallback(byte_ids=byte_ids, unknown=unknown_id, fuses_unknown=fuses)
