"""Extends an existing vocabulary with new tokens.

A character that the base does not have, or a byte in a byte-level base, becomes a token with no
merge. The trainer has all of these from the start, under temporary ids. Each gets its final id just
before the first merge that is no more frequent. That is early enough, since no pair is more
frequent than a character in it.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from tokmill import _native
from tokmill._tokenizer.alphabet import from_printable
from tokmill._tokenizer.decoding import byte_name
from tokmill._tokenizer.definition import Definition
from tokmill._training.merging import MergeLearner, batches_of_merges


class _NewToken(NamedTuple):
    """A token to add: a missing character or byte, or the result of a merge."""

    data: bytes
    occurrences: int
    id: int
    parts: tuple[int, ...] = ()  # the ids of the two that merge into it


def extend(base: Definition, pieces: _native.PieceTable, learner: MergeLearner) -> Definition:
    first_id = learner.settings.first_new_id
    wanted = learner.settings.tokens_to_learn
    reserved = _reserved_tokens(base, learner.settings.special_tokens)
    missing = _missing_units(base, pieces, reserved, learner)[:wanted]
    units = [_NewToken(*unit, id=first_id + index) for index, unit in enumerate(missing)]
    first_merged = first_id + len(units)
    start = _with_tokens(base, units)
    trainer = learner.trainer(pieces, start, first_merged, wanted, reserved=reserved)
    merges = chain.from_iterable(batches_of_merges(trainer, wanted))
    merged = (
        _NewToken(trainer.token_bytes(token_id), count, token_id, (left, right))
        for token_id, (left, right, count) in enumerate(merges, first_merged)
    )

    new_tokens = []
    final_ids = {}
    in_order = heapq.merge(units, merged, key=lambda token: -token.occurrences)
    for final_id, token in enumerate(islice(in_order, wanted), first_id):
        left, right = map(trainer.token_bytes, token.parts) if token.parts else (token.data, b"")
        learner.report(left, right, token.occurrences)
        final_ids[token.id] = final_id
        parts = tuple(final_ids.get(part, part) for part in token.parts)
        new_tokens.append(token._replace(id=final_id, parts=parts))
    return _with_tokens(base, new_tokens)


def _reserved_tokens(base: Definition, new_specials: Sequence[str]) -> set[bytes]:
    """Returns the tokens not to learn, since a tokenizer.json would give them another's name."""
    names = [*(token.text for token in base.named_tokens), *new_specials]
    if base.model.over_chars:
        names += map(byte_name, range(256))
        space_symbol = base.space_symbol
        as_bytes = {name.replace(space_symbol, " ").encode() for name in names}
        return as_bytes if space_symbol == " " else {*as_bytes, space_symbol.encode()}
    return set(_bytes_named(names))


def _bytes_named(names: Sequence[str]) -> Iterator[bytes]:
    for name in names:
        with suppress(ValueError):  # it is not in GPT-2's alphabet, and so names no bytes
            yield from_printable(name)


def _missing_units(
    base: Definition, pieces: _native.PieceTable, reserved: set[bytes], learner: MergeLearner
) -> list[tuple[bytes, int]]:
    """Returns the characters or bytes that the base has no token for, by count, highest first."""
    fallback = enumerate(base.model.fallback.byte_ids)
    taken = {bytes([byte]) for byte, token_id in fallback if token_id is not None}
    taken |= base.tokens.to_dict().keys() | reserved
    longest = learner.settings.max_token_length
    counts = pieces.count_units(base.model.over_chars, learner.min_piece_count)
    missing = [
        (unit, count)
        for unit, count in counts.items()
        if unit not in taken
        and count >= learner.min_frequency
        and (longest is None or len(unit) <= longest)
    ]
    return sorted(missing, key=lambda item: (-item[1], item[0]))


def _with_tokens(base: Definition, new: Sequence[_NewToken]) -> Definition:
    """Returns `base` with the new tokens, whose ids must be consecutive. Their merges rank last."""
    if not new:
        return base
    model = base.require_plain_bpe("training")
    if model.merges is not None:
        triples = [(token.parts[0], token.parts[1], token.id) for token in new if token.parts]
        model = model.replace(merges=_native.MergeList(model.merges.to_triples() + triples))
    elif model.priorities:
        unused = (0,) * (new[0].id - len(model.priorities))
        after_all = max(model.priorities) + 1
        last = range(after_all, after_all + len(new))
        model = model.replace(priorities=(*model.priorities[: new[0].id], *unused, *last))
    pairs = [*base.tokens.to_dict().items(), *((token.data, token.id) for token in new)]
    return base.replace(tokens=_native.TokenList.of_pairs(pairs), model=model)
