"""A tokenizer.json as a definition."""

from __future__ import annotations

import unicodedata

from tokmill import _native
from tokmill._base.stored import Json, check_each, damaged, objects_in, optional, required
from tokmill._formats.huggingface.refusal import refuse
from tokmill._formats.huggingface.settings import find_eot
from tokmill._formats.huggingface.stages import check_decoder, read_normalizers, read_pre_tokenizers
from tokmill._formats.tokenizer_file import FindFile, TokenizerFile
from tokmill._tokenizer.alphabet import from_printable
from tokmill._tokenizer.definition import AddedToken, Bpe, Definition, Matching, Metadata


def recognises(file: TokenizerFile) -> bool:
    return file.is_json and isinstance(file.json.get("model"), dict)


def read(file: TokenizerFile) -> Definition:
    return read_content(file.name, file.json, file.find)


def read_content(name: str, content: Json, find: FindFile) -> Definition:
    model = required(content, "model", dict)
    _check_options(content, model)
    normalizers, pre_tokenizers = read_normalizers(content), read_pre_tokenizers(content)
    vocab = required(model, "vocab", dict)
    check_each(vocab.values(), int, "the ids in 'vocab'")
    added = _read_added_tokens(content, vocab, normalizes=bool(normalizers))
    merges = _read_merges(required(model, "merges", list), vocab)
    definition = Definition(
        tokens=_read_tokens(vocab, merges, {token.text for token in added}),
        model=Bpe(merges=_native.MergeList(merges), whole_pieces=bool(model.get("ignore_merges"))),
        normalizers=normalizers,
        pre_tokenizers=pre_tokenizers,
        added_tokens=added,
        metadata=Metadata(name=name),
    )
    return definition.with_eot(find_eot(find, added))


def _kind_of(model: Json) -> str:
    """Files from before tokenizers 0.10 do not say."""
    if "type" in model:
        return str(model["type"])
    if "merges" in model:
        return "BPE"
    return "Unigram" if "unk_id" in model else "WordPiece"


def _check_options(content: Json, model: Json) -> None:
    if (kind := _kind_of(model)) != "BPE":
        refuse(f"the {kind} model")
    for option in ("dropout", "byte_fallback", "continuing_subword_prefix", "end_of_word_suffix"):
        if model.get(option):
            refuse(f"the BPE option {option}")
    for option in ("truncation", "padding"):
        if content.get(option):
            refuse(f"the setting {option}, which must be null")
    check_decoder(content)


def _read_added_tokens(content: Json, vocab: Json, normalizes: bool) -> tuple[AddedToken, ...]:
    added: dict[str, AddedToken] = {}
    next_id = len(vocab)
    for entry in objects_in(content, "added_tokens"):
        text, special = required(entry, "content", str), required(entry, "special", bool)
        matching = Matching(
            lstrip=bool(entry.get("lstrip")),
            rstrip=bool(entry.get("rstrip")),
            normalized=optional(entry, "normalized", bool, not special),
        )
        if entry.get("single_word"):
            refuse(f"single_word, on the added token {text!r}")
        if normalizes and matching.normalized and not unicodedata.is_normalized("NFC", text):
            refuse(f"the added token {text!r}, which normalizing changes")
        # tokenizers numbers added tokens itself, whatever ids the file gives them.
        if text in added:
            token_id, special = added[text].id, special or added[text].special
        elif text in vocab:
            token_id = vocab[text]
        else:
            token_id, next_id = next_id, next_id + 1
        added[text] = AddedToken(text=text, id=token_id, special=special, matching=matching)
    strips_right = any(token.matching and token.matching.rstrip for token in added.values())
    if strips_right and any(text[:1].isspace() for text in added):
        refuse("rstrip together with added tokens that start with white space")
    return tuple(added.values())


def _read_merges(listed: list[object], vocab: Json) -> list[tuple[int, int, int]]:
    merges: dict[tuple[int, int, int], None] = {}
    for number, merge in enumerate(listed, 1):
        match merge.split(" ") if isinstance(merge, str) else merge:
            case [str(left), str(right)]:
                try:
                    ids = (vocab[left], vocab[right], vocab[left + right])
                except KeyError as error:
                    raise damaged(f"in merge {number}, the token {error} is missing") from None
            case _:
                raise damaged(f"merge {number} should be two tokens")
        merges.pop(ids, None)  # where a pair is listed twice, its last place counts
        merges[ids] = None
    return list(merges)


def _read_tokens(
    vocab: Json, merges: list[tuple[int, int, int]], added: set[str]
) -> _native.TokenList:
    """The vocabulary may list added tokens too. They are ordinary only if merging meets them."""
    merged = {token for merge in merges for token in merge}
    ranks = {}
    for text, token in vocab.items():
        if text in added and len(text) > 1 and token not in merged:
            continue
        try:
            ranks[from_printable(text)] = token
        except UnicodeEncodeError:  # no bytes are written so, and tokenizers decodes it as it is
            if text not in added:
                refuse(f"the token {text!r}, which is not in the byte-level alphabet")
    return _native.TokenList.of_dict(ranks)
