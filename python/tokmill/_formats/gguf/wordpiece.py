"""The model "bert": WordPiece.

The file marks the tokens that start a word, where WordPiece marks those that continue one.
"""

from __future__ import annotations

from tokmill import _native
from tokmill._base.errors import refuse
from tokmill._formats.gguf.header import Header
from tokmill._formats.gguf.vocabulary import LLAMA_CPP, SPACE_SYMBOL, Roles, Vocabulary
from tokmill._tokenizer.definition import Decoder, Definition, PostProcessor, Slot, WordPiece
from tokmill._tokenizer.stages.bert import BertNormalizer, BertSplit

_ANY_LENGTH = 2**31 - 1  # llama.cpp does not give up on a long word


def read(header: Header, vocabulary: Vocabulary, roles: Roles) -> Definition:
    if vocabulary.id_of(SPACE_SYMBOL) is not None:
        refuse(f"WordPiece with a token {SPACE_SYMBOL!r}, which may start any word", LLAMA_CPP)
    lowercases = header.flag("tokenizer.ggml.normalizer.lowercase", True)
    strips_accents = header.flag("tokenizer.ggml.normalizer.strip_accents", lowercases)
    normalizer = BertNormalizer(
        cleans=True, spaces_cjk=True, strips_accents=strips_accents, lowercases=lowercases
    )
    return Definition(
        tokens=_tokens(vocabulary),
        model=WordPiece(unknown=roles.required("unk_token"), prefix="##", max_chars=_ANY_LENGTH),
        normalizers=(normalizer,),
        pre_tokenizers=(BertSplit(),),
        post_processor=_post_processor(roles),
        decoder=Decoder(steps=({"type": "WordPiece", "prefix": "##", "cleanup": True},)),
    )


def _tokens(vocabulary: Vocabulary) -> _native.TokenList:
    word_start = SPACE_SYMBOL.encode()
    special_ids = {token.id for token in vocabulary.added_tokens if token.special}
    ids: dict[bytes, int] = {}
    for name, token_id in vocabulary.ids.items():
        if name.startswith(word_start):
            token = name.removeprefix(word_start)
        else:
            token = name if token_id in special_ids else b"##" + name
        if ids.setdefault(token, token_id) != token_id:
            refuse(f"WordPiece with two tokens for {token.decode()[:80]!r}", LLAMA_CPP)
    return _native.TokenList.of_dict(ids)


def _post_processor(roles: Roles) -> PostProcessor:
    """llama.cpp adds both tokens whatever add_bos_token and add_sep_token say."""
    begin, separator = (Slot(ids=(roles.required(role),)) for role in ("bos_token", "sep_token"))
    single = (begin, Slot(text="A"), separator)
    second = (Slot(text="B", type_id=1), separator.replace(type_id=1))
    return PostProcessor(single=single, pair=(*single, *second))
