"""A SentencePiece model, BPE or Unigram, read with sentencepiece's own protobuf classes."""

from __future__ import annotations

import math
from array import array
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

from tokmill import _native
from tokmill._base.checked_json import damaged
from tokmill._base.errors import refuse
from tokmill._base.optional import import_extra
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._tokenizer.decoding import byte_name
from tokmill._tokenizer.definition import (
    UNKNOWN_PENALTY,
    AddedToken,
    Bpe,
    Decoder,
    Definition,
    Fallback,
    InertToken,
    Matching,
    Metadata,
    PostProcessor,
    Unigram,
)
from tokmill._tokenizer.stages.normalizers import SentencePieceRules, SpaceSymbol

_SPACE_SYMBOL = "\u2581"
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED, _BYTE = range(1, 7)
_UNIGRAM = 1
_MODEL_NAMES = {3: "word", 4: "character"}


def recognises(file: TokenizerFile) -> bool:
    """Returns whether the file starts as a SentencePiece protobuf does.

    First comes a piece: field 1, which holds field 1, the text, then a score or a type.
    """
    head = file.data[:256]
    if len(head) < 4 or head[0] != 0x0A or head[2] != 0x0A:
        return False
    return head[4 + head[3] :].startswith((b"\x15", b"\x18"))


def read(file: TokenizerFile) -> Definition:
    proto = _parse(file.data)
    _check_options(proto)
    pieces = [(piece.piece, piece.type) for piece in proto.pieces]
    ids = {text: token_id for token_id, (text, _) in enumerate(pieces)}
    if len(ids) < len(pieces) or not all(isinstance(text, str) and text for text in ids):
        raise damaged("a piece is empty, is not UTF-8, or comes twice")
    # To Unigram, a user-defined symbol is a piece that scores high. BPE takes it out first.
    is_unigram = proto.trainer_spec.model_type == _UNIGRAM
    ordinary = (_NORMAL, _USER_DEFINED) if is_unigram else (_NORMAL,)
    normal = {text: ids[text] for text, kind in pieces if kind in ordinary and " " not in text}
    added = tuple(token for token in _added_tokens(pieces) if token.text not in normal)
    if not is_unigram:
        _check_unused_pieces(pieces)
    used = {*normal, *(token.text for token in added)}
    inert = tuple(
        InertToken(text=text, id=ids[text])
        for text, kind in pieces
        if kind != _BYTE and text not in used
    )
    unknown = next((ids[text] for text, kind in pieces if kind == _UNKNOWN), None)
    fallback = Fallback(byte_ids=_byte_ids(proto, ids), unknown=unknown, fuses_unknown=True)
    if fallback.byte_ids and _SPACE_SYMBOL not in used:
        refuse(
            f"byte_fallback in a model with no piece for its own {_SPACE_SYMBOL!r}", "sentencepiece"
        )
    rules = _rules(proto, tuple(text for text, kind in pieces if kind == _USER_DEFINED))
    roles = _roles(proto, added)
    eot = roles.pop("eos_token", None)
    begin = [ids[roles["bos_token"]]] if "bos_token" in roles else []
    return Definition(
        tokens=_native.TokenList.of_pairs(
            (text.replace(_SPACE_SYMBOL, " ").encode(), token_id)
            for text, token_id in normal.items()
        ),
        model=_unigram(proto, fallback) if is_unigram else _bpe(proto, fallback),
        normalizers=(rules, SpaceSymbol(space_symbol=_SPACE_SYMBOL)),
        added_tokens=added,
        inert_tokens=inert,
        post_processor=PostProcessor.wrapping(begin, []),
        decoder=Decoder(strips="one_space" if rules.dummy_prefix else "nothing"),
        metadata=Metadata(name=file.name, roles=tuple(roles.items())),
        eot=eot,
    )


def _bpe(proto: Any, fallback: Fallback) -> Bpe:
    priorities = _priorities([piece.score for piece in proto.pieces])
    return Bpe(whole_pieces=False, over_chars=True, priorities=priorities, fallback=fallback)


def _unigram(proto: Any, fallback: Fallback) -> Unigram:
    scores = [
        0.1 * (len(piece.piece.encode()) - 1) if piece.type == _USER_DEFINED else piece.score
        for piece in proto.pieces
    ]
    lowest = min((piece.score for piece in proto.pieces if piece.type == _NORMAL), default=0.0)
    return Unigram(
        scores=array("d", scores).tobytes(),
        unknown_score=lowest - UNKNOWN_PENALTY,
        fallback=fallback,
        single_precision=True,
    )


def _parse(data: bytes) -> Any:
    purpose = "reading a SentencePiece model"
    errors = import_extra("google.protobuf.message", "sentencepiece", purpose, package="protobuf")
    classes = import_extra("sentencepiece.sentencepiece_model_pb2", "sentencepiece", purpose)
    try:
        proto = classes.ModelProto.FromString(data)
    except errors.DecodeError:
        raise damaged("this SentencePiece model is cut short") from None
    # These come last, and a file that ends between two pieces still parses.
    if not (proto.HasField("trainer_spec") and proto.HasField("normalizer_spec")):
        raise damaged("this SentencePiece model is cut short")
    return proto


def _check_options(proto: Any) -> None:
    trainer, normalizer = proto.trainer_spec, proto.normalizer_spec
    if trainer.model_type in _MODEL_NAMES:
        refuse(f"SentencePiece's {_MODEL_NAMES[trainer.model_type]} model", "sentencepiece")
    if trainer.treat_whitespace_as_suffix and normalizer.add_dummy_prefix:
        refuse("treat_whitespace_as_suffix with add_dummy_prefix", "sentencepiece")
    if not normalizer.escape_whitespaces:
        refuse("a model without escape_whitespaces", "sentencepiece")
    if proto.denormalizer_spec.precompiled_charsmap:
        refuse("denormalization rules", "sentencepiece")


def _rules(proto: Any, user_defined: tuple[str, ...]) -> SentencePieceRules:
    spec = proto.normalizer_spec
    rules = SentencePieceRules(
        dummy_prefix=spec.add_dummy_prefix,
        squeezes_spaces=spec.remove_extra_whitespaces,
        char_map=b64encode(spec.precompiled_charsmap).decode(),
    )
    return rules if rules.only_prepends else rules.replace(kept=user_defined)


def _roles(proto: Any, added: Sequence[AddedToken]) -> dict[str, str]:
    """Returns each role's token. The trainer's settings name one even for an unused role."""
    specials = {token.text for token in added if token.special}
    roles = {}
    for role in ("bos", "eos", "unk", "pad"):
        if (text := getattr(proto.trainer_spec, f"{role}_piece")) in specials:
            roles[f"{role}_token"] = text
    return roles


def _added_tokens(pieces: Sequence[tuple[str, int]]) -> tuple[AddedToken, ...]:
    """Returns the control, unknown and user-defined pieces as added tokens.

    A symbol with a space in it is left out: by the time of the search, spaces are space symbols.
    """
    added = []
    for token_id, (text, kind) in enumerate(pieces):
        if kind in (_CONTROL, _UNKNOWN):
            added.append(AddedToken(text=text, id=token_id))
        elif kind == _USER_DEFINED and " " not in text:
            matching = Matching(normalized=True)
            added.append(AddedToken(text=text, id=token_id, special=False, matching=matching))
    return tuple(added)


def _check_unused_pieces(pieces: Sequence[tuple[str, int]]) -> None:
    """Raises ValueError if merging can produce an unused piece.

    sentencepiece merges into an unused piece and later takes it apart, which we cannot.
    """
    mergeable = {text for text, kind in pieces if kind in (_NORMAL, _UNUSED)}
    for text in (text for text, kind in pieces if kind == _UNUSED):
        for cut in range(1, len(text)):
            if all(len(side) == 1 or side in mergeable for side in (text[:cut], text[cut:])):
                refuse(f"the unused piece {text!r}, which merging passes through", "sentencepiece")


def _byte_ids(proto: Any, ids: dict[str, int]) -> tuple[int, ...]:
    if not proto.trainer_spec.byte_fallback:
        return ()
    if missing := [name for name in map(byte_name, range(256)) if name not in ids]:
        raise damaged(f"the piece {missing[0]} is missing")
    return tuple(ids[byte_name(byte)] for byte in range(256))


def _priorities(scores: list[float]) -> tuple[int, ...]:
    """Returns each piece's merge priority.

    Higher scores go first. sentencepiece compares their bits, so 0.0 is above -0.0.
    """
    if any(map(math.isnan, scores)):
        raise damaged("a piece's score is not a number")
    keys = [(score, math.copysign(1, score)) for score in scores]
    priority = {key: rank for rank, key in enumerate(sorted(set(keys), reverse=True))}
    return tuple(priority[key] for key in keys)
