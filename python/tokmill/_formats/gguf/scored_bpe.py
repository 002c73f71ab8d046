"""The model "llama": SentencePiece's BPE, which merges the pair whose token scores highest."""

from __future__ import annotations

from collections.abc import Sequence

from tokmill import _native
from tokmill._base.errors import refuse
from tokmill._formats.gguf.header import Header
from tokmill._formats.gguf.vocabulary import LLAMA_CPP, SPACE_SYMBOL, Roles, Vocabulary
from tokmill._tokenizer.definition import Bpe, Decoder, Definition, Fallback
from tokmill._tokenizer.stages.normalizers import SentencePieceRules, SpaceSymbol

_LONGEST_UNUSUAL_TOKEN = 1024  # characters. To try every cut of a name takes quadratic time


def read(header: Header, vocabulary: Vocabulary, roles: Roles) -> Definition:
    """Returns the model's definition.

    llama.cpp applies no normalization rules to this model, whatever the header holds.
    """
    byte_ids = vocabulary.byte_ids()
    fallback_ids = {token_id for token_id in byte_ids if token_id is not None}
    if any(_may_be_merged(vocabulary, token_id) for token_id in fallback_ids):
        refuse("a byte token whose name merging can spell", LLAMA_CPP)
    left_out = {i for i in vocabulary.unusual_ids() if not _may_be_merged(vocabulary, i)}
    # By the time of merging, no text has a real space.
    left_out |= {token_id for name, token_id in vocabulary.ids.items() if b" " in name}
    left_out |= fallback_ids

    space_symbol = SPACE_SYMBOL.encode()
    adds_space = header.flag("tokenizer.ggml.add_space_prefix", True)
    return Definition(
        tokens=_native.TokenList.of_pairs(
            (name.replace(space_symbol, b" "), token_id)
            for name, token_id in vocabulary.ids.items()
            if token_id not in left_out
        ),
        model=Bpe(
            whole_pieces=False,
            over_chars=True,
            priorities=_priorities(vocabulary.scores()),
            fallback=Fallback(byte_ids=byte_ids),
        ),
        normalizers=(
            SentencePieceRules(dummy_prefix=adds_space),
            SpaceSymbol(space_symbol=SPACE_SYMBOL),
        ),
        inert_tokens=vocabulary.inert_tokens(left_out - fallback_ids),
        post_processor=roles.post_processor(adds_bos=True),
        decoder=Decoder(strips="one_space" if adds_space else "nothing"),
    )


def _may_be_merged(vocabulary: Vocabulary, token_id: int) -> bool:
    """Returns whether merging can produce this token.

    Unlike sentencepiece, llama.cpp merges into a token of any type.
    """
    text = vocabulary.names[token_id].decode()
    if len(text) > _LONGEST_UNUSUAL_TOKEN:
        refuse(f"token {token_id}, an added or unused one of {len(text):,} characters", LLAMA_CPP)

    def is_symbol(part: str) -> bool:
        return len(part) == 1 or part.encode() in vocabulary.ids

    cuts = range(1, len(text))
    return not cuts or any(is_symbol(text[:cut]) and is_symbol(text[cut:]) for cut in cuts)


def _priorities(scores: Sequence[float]) -> tuple[int, ...]:
    """Returns each token's merge priority, highest score first. To llama.cpp, 0.0 equals -0.0."""
    priority = {score: rank for rank, score in enumerate(sorted(set(scores), reverse=True))}
    return tuple(priority[score] for score in scores)
