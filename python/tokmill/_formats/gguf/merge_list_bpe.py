"""The models "gpt2" and "gemma4": BPE by a list of merges, over bytes or over characters."""

from __future__ import annotations

from itertools import pairwise

from tokmill import _native
from tokmill._base.checked_json import damaged
from tokmill._base.errors import refuse
from tokmill._formats.gguf.header import MERGES, Header
from tokmill._formats.gguf.splits import NamedSplit, split_of
from tokmill._formats.gguf.vocabulary import LLAMA_CPP, SPACE_SYMBOL, Roles, TokenType, Vocabulary
from tokmill._tokenizer.alphabet import from_printable, to_printable
from tokmill._tokenizer.definition import Bpe, Definition, Fallback
from tokmill._tokenizer.stages.normalizers import SpaceSymbol

_LONGEST_RUN = 256  # of line breaks in a token. Gemma 4's longest has 31
# DeepSeek adds their names, such as ü, as tokens. Those must decode to the letter.
_BYTES_NEVER_IN_UTF8 = to_printable(bytes([0xC0, 0xC1, *range(0xF5, 0x100)]))


def read(header: Header, vocabulary: Vocabulary, roles: Roles) -> Definition:
    """Returns the model's definition.

    If the split is unknown there are no pre-tokenizers, and the caller must supply them.
    """
    split = split_of(header)
    if split is None:
        if TokenType.BYTE in vocabulary.types:
            refuse("a model over characters whose split it does not know", LLAMA_CPP)
        split = NamedSplit()
    if (scheme := header.text("tokenizer.ggml.metaspace.prepend_scheme")) not in ("", "never"):
        refuse(f"a list of merges with the prepend_scheme {scheme[:80]!r}", LLAMA_CPP)

    merges = _read_merges(header)
    if split.over_chars:
        merges = _within_lines(merges)
    if split.is_gemma4:
        _check_line_breaks(vocabulary, merges)
    names = _native.NamedTokens(
        _native.TokenList.of_dict(vocabulary.ids), _native.TokenList.of_pairs(merges)
    )
    byte_ids = vocabulary.byte_ids() if split.over_chars else ()
    fallback_ids = {token_id for token_id in byte_ids if token_id is not None}
    if any(names.is_in_a_merge(vocabulary.names[token_id]) for token_id in fallback_ids):
        refuse("merges that use byte tokens", LLAMA_CPP)

    left_out = _non_ordinary_ids(vocabulary, names, split) | fallback_ids
    tokens, merge_list, without_bytes = names.to_byte_vocabulary(
        not split.over_chars,
        SPACE_SYMBOL if split.over_chars else " ",
        [vocabulary.names[token_id] for token_id in left_out],
    )
    if split.is_gemma4:  # some of its files say that no begin token is added, wrongly
        adds_eos = header.flag("tokenizer.ggml.add_eos_token", False)
        post_processor = roles.wrapping(adds_bos=True, adds_eos=adds_eos)
    else:
        post_processor = roles.post_processor(split.adds_bos)
    return Definition(
        tokens=tokens,
        model=Bpe(
            merges=merge_list,
            whole_pieces=split.ignores_merges,
            over_chars=split.over_chars,
            fallback=Fallback(byte_ids=byte_ids),
        ),
        normalizers=(SpaceSymbol(space_symbol=SPACE_SYMBOL),)
        if split.over_chars
        else split.normalizers,
        pre_tokenizers=split.pre_tokenizers,
        inert_tokens=vocabulary.inert_tokens(
            (left_out - fallback_ids) | set(without_bytes.to_dict().values())
        ),
        post_processor=post_processor,
    )


def _read_merges(header: Header) -> list[tuple[bytes, int]]:
    """Returns each merge as its two names joined, with the size of the first."""
    merges = []
    listed = header.strings(MERGES)
    # Of a merge that is listed twice, llama.cpp takes the first rank.
    for merge in dict.fromkeys(listed):
        space = merge.find(b" ", 1)
        if space < 0:
            raise damaged(f"merge {listed.index(merge) + 1} of {MERGES} should be two tokens")
        if 0 not in merge:  # no token's name has a NUL
            merges.append((merge[:space] + merge[space + 1 :], space))
    return merges


def _within_lines(merges: list[tuple[bytes, int]]) -> list[tuple[bytes, int]]:
    """Drops the merges that join a line break to other text.

    That has the same effect as llama.cpp's splitting off each run of line breaks.
    """
    line_break = ord("\n")
    return [merge for merge in merges if line_break not in merge[0] or not merge[0].strip(b"\n")]


def _check_line_breaks(vocabulary: Vocabulary, merges: list[tuple[bytes, int]]) -> None:
    """llama.cpp takes a run of line breaks whole if it is a token. Merging must give the same."""
    pairs = [(size, len(both) - size) for both, size in merges if both.startswith(b"\n")]
    ranks = {pair: rank for rank, pair in enumerate(pairs)}
    for name in vocabulary.names:
        is_a_run = not name.strip(b"\n")
        if is_a_run and (len(name) > _LONGEST_RUN or not _merges_into_one(len(name), ranks)):
            refuse(f"a token of {len(name)} line breaks that merging does not reach", LLAMA_CPP)


def _merges_into_one(length: int, ranks: dict[tuple[int, int], int]) -> bool:
    """Returns whether a run of line breaks merges into one token. `ranks` is by run lengths."""
    runs = [1] * length
    while found := [(ranks[pair], at) for at, pair in enumerate(pairwise(runs)) if pair in ranks]:
        _, at = min(found)
        runs[at : at + 2] = [runs[at] + runs[at + 1]]
    return len(runs) == 1


def _non_ordinary_ids(
    vocabulary: Vocabulary, names: _native.NamedTokens, split: NamedSplit
) -> set[int]:
    """Returns the ids that the model never gives. Any other is ordinary, whatever its type."""
    special_ids = {token.id for token in vocabulary.added_tokens if token.special}
    left_out = set()
    for token_id in vocabulary.unusual_ids():
        name = vocabulary.names[token_id]
        text = name.decode()
        is_a_symbol = len(text) == 1 and (split.over_chars or text not in _BYTES_NEVER_IN_UTF8)
        is_a_piece = split.ignores_merges and token_id not in special_ids and _is_other_text(text)
        if not (is_a_symbol or is_a_piece or names.is_in_a_merge(name)):
            left_out.add(token_id)
    return left_out


def _is_other_text(name: str) -> bool:
    """Whether, in GPT-2's alphabet, the name stands for a text other than itself."""
    try:
        return from_printable(name).decode() != name
    except ValueError:
        return False
