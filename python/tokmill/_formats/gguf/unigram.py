"""The model "t5": Unigram. llama.cpp adds up its single-precision scores in double precision."""

from __future__ import annotations

import math
import struct
from base64 import b64encode

from tokmill import _native
from tokmill._base.checked_json import damaged
from tokmill._formats.gguf.header import Header
from tokmill._formats.gguf.vocabulary import SPACE_SYMBOL, Roles, TokenType, Vocabulary
from tokmill._tokenizer.definition import Decoder, Definition, Fallback, Unigram
from tokmill._tokenizer.stages.normalizers import Nfc, SentencePieceRules, SpaceSymbol

_TYPES_IN_THE_TRIE = (TokenType.NORMAL, TokenType.USER_DEFINED, TokenType.UNUSED)
_UNKNOWN_PENALTY = 10.0


def read(header: Header, vocabulary: Vocabulary, roles: Roles) -> Definition:
    # By the time of matching, no text has a real space.
    pieces = {
        name.replace(SPACE_SYMBOL.encode(), b" "): token_id
        for name, token_id in vocabulary.ids.items()
        if vocabulary.types[token_id] in _TYPES_IN_THE_TRIE and b" " not in name
    }
    rules = _rules(header, vocabulary)
    nfc = [Nfc()] if header.flag("tokenizer.ggml.normalizer.nfc", False) else []
    return Definition(
        tokens=_native.TokenList.of_dict(pieces),
        model=_model(vocabulary, roles),
        normalizers=(*nfc, rules, SpaceSymbol(space_symbol=SPACE_SYMBOL)),
        inert_tokens=vocabulary.inert_tokens(set(vocabulary.ids.values()) - set(pieces.values())),
        post_processor=roles.post_processor(adds_bos=False, adds_eos=True),
        decoder=Decoder(strips="one_space" if rules.dummy_prefix else "nothing"),
    )


def _model(vocabulary: Vocabulary, roles: Roles) -> Unigram:
    typed_scores = list(zip(vocabulary.types, vocabulary.scores(), strict=True))
    normal = [score for kind, score in typed_scores if kind == TokenType.NORMAL]
    if not normal or not all(map(math.isfinite, normal)):
        raise damaged("tokenizer.ggml.scores should have a finite score for each normal token")
    scores = [0.0 if kind == TokenType.USER_DEFINED else score for kind, score in typed_scores]
    # llama.cpp subtracts in single precision.
    (unknown_score,) = struct.unpack("<f", struct.pack("<f", min(normal) - _UNKNOWN_PENALTY))
    return Unigram(
        scores=struct.pack(f"<{len(scores)}d", *scores),
        fallback=Fallback(unknown=roles.required("unk_token"), fuses_unknown=True),
        unknown_score=unknown_score,
        single_precision=False,
    )


def _rules(header: Header, vocabulary: Vocabulary) -> SentencePieceRules:
    squeezes = header.flag("tokenizer.ggml.remove_extra_whitespaces", False)
    rules = SentencePieceRules(
        # When it squeezes, llama.cpp writes a space before every word, the first too.
        dummy_prefix=header.flag("tokenizer.ggml.add_space_prefix", False) or squeezes,
        squeezes_spaces=squeezes,
        char_map=b64encode(header.blob("tokenizer.ggml.precompiled_charsmap")).decode(),
    )
    user_defined = tuple(
        name.decode()
        for name, kind in zip(vocabulary.names, vocabulary.types, strict=True)
        if kind == TokenType.USER_DEFINED
    )
    return rules if rules.only_prepends else rules.replace(kept=user_defined)
