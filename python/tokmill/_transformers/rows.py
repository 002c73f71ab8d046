"""Texts to the columns of a BatchEncoding: ids, masks, types and offsets, cut and padded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tokmill import _native
from tokmill._base.stored import Json
from tokmill._tokenizer.post_processor import Slot
from tokmill._transformers.rare import Rare
from tokmill._transformers.template import Template
from tokmill._transformers.truncation import Window, combinations, kept_lengths, windows
from tokmill._transformers.twin import Twin

Columns = dict[str, list[Any]]

_MAX_IDS = 2**32 - 1


@dataclass(slots=True)
class Request:
    texts: Sequence[str]  # those of a pair come one after the other
    is_pair: bool
    columns: list[str]
    add_special_tokens: bool
    split_special_tokens: bool
    overflows: bool
    # As the backend's enable_truncation and enable_padding take them.
    truncation: Json | None
    padding: Json | None


def build_columns(twin: Twin, template: Template, request: Request) -> Columns:
    """Raises Rare, or the ValueError of a byte that has no token."""
    native = _native.Texts.of_objects(request.texts)
    if native.has_surrogates():
        raise Rare
    slots = template.slots(request.is_pair, request.add_special_tokens)
    room = _room(request.truncation, slots, template)
    if _is_plain(request) and not template.has_types:
        columns = _plain_columns(twin, template, request, native, room)
    else:
        columns = _RowBuilder(twin, template, request, slots, room).build(native)
    lengths = list(map(len, columns["input_ids"]))
    if "attention_mask" in request.columns:
        columns["attention_mask"] = _native.lists_of_one_number(1, lengths)
    if request.padding is not None:
        _pad(columns, lengths, request.padding)
    columns["length"] = list(map(len, columns["input_ids"]))
    return {name: columns[name] for name in request.columns}


def _is_plain(request: Request) -> bool:
    """Whether each row is the start of one text, and need not tell its special tokens apart."""
    if request.is_pair or request.overflows:
        return False
    if "special_tokens_mask" in request.columns or "offset_mapping" in request.columns:
        return False
    cut = request.truncation
    return cut is None or (cut["direction"] == "right" and cut["strategy"] != "only_second")


def _room(truncation: Json | None, slots: list[Slot], template: Template) -> int | None:
    """Returns how many tokens of the texts a row has room for."""
    if truncation is None:
        return None
    room: int = truncation["max_length"] - sum(len(slot.ids) for slot in slots)
    # tokenizers checks the stride as if special tokens were added to one text.
    room_of_one = truncation["max_length"] - len(template.before) - len(template.after)
    if not 0 <= truncation["stride"] < min(room, room_of_one) or room > _MAX_IDS:
        raise Rare
    return room


def _plain_columns(
    twin: Twin, template: Template, request: Request, texts: _native.Texts, room: int | None
) -> Columns:
    """One row for each text, which is encoded only as far as it has room."""
    before, after = (template.before, template.after) if request.add_special_tokens else ([], [])
    added = twin.added(request.split_special_tokens)
    columns = {"input_ids": twin.engine.encode_lists(texts, added, 0, before, after, room)}
    if "token_type_ids" in request.columns:
        columns["token_type_ids"] = _native.lists_of_one_number(
            0, list(map(len, columns["input_ids"]))
        )
    return columns


class _RowBuilder:
    def __init__(
        self, twin: Twin, template: Template, request: Request, slots: list[Slot], room: int | None
    ) -> None:
        self._twin, self._template, self._request = twin, template, request
        self._slots, self._room = slots, room
        self._ids: list[list[int]] = []
        self._spans: list[_native.Spans] = []
        names = {"input_ids", "token_type_ids", "special_tokens_mask", "offset_mapping"}
        self._columns: Columns = {name: [] for name in names.intersection(request.columns)}

    def build(self, texts: _native.Texts) -> Columns:
        self._encode(texts)
        each = 2 if self._request.is_pair else 1
        samples = []
        for first in range(0, len(self._ids), each):
            samples += [first // each] * self._add_rows(first, each)
        return self._columns | {"overflow_to_sample_mapping": samples}

    def _encode(self, texts: _native.Texts) -> None:
        request, engine = self._request, self._twin.engine
        added = self._twin.added(request.split_special_tokens)
        if "offset_mapping" not in self._columns:
            self._ids = engine.encode_lists(texts, added)
            return
        # In an added token, we cannot tell a space from a mark, which is not trimmed.
        has_marks = self._twin.tokenizer.definition.normalized_mark != " "
        if self._template.processor.trims_offsets and (
            has_marks or not self._template.trims_plainly
        ):
            raise Rare
        self._spans = [engine.find_spans(text, added) for text in request.texts]
        self._ids = [spans.ids() for spans in self._spans]

    def _add_rows(self, first: int, count: int) -> int:
        """Adds the rows of one text or one pair, and returns how many they are."""
        each_text = self._windows(list(map(len, self._ids[first : first + count])))
        order = ["AB".index(slot.text) for slot in self._slots if slot.text]
        choices = combinations(*(len(each_text[text]) for text in order))
        # A template gives its types only to the window that is kept. RoBERTa's gives them to all.
        types_all = self._template.is_roberta and self._request.add_special_tokens
        for choice in choices:
            for column in self._columns.values():
                column.append([])
            for slot in self._slots:
                if not slot.text:
                    self._extend(list(slot.ids), slot.type_id, [(0, 0)] * len(slot.ids), special=1)
                    continue
                text = "AB".index(slot.text)
                number = choice[order.index(text)]
                type_id = slot.type_id if number == 0 or types_all else text
                self._add_window(first + text, *each_text[text][number], type_id)
        return len(choices)

    def _windows(self, lengths: list[int]) -> list[list[Window]]:
        cut = self._request.truncation
        if cut is None or self._room is None:
            return [[(0, length)] for length in lengths]
        sizes = kept_lengths(lengths, self._room, cut["strategy"])
        from_end, overflows = cut["direction"] == "left", self._request.overflows
        return [
            windows(length, size, cut["stride"], from_end, overflows)
            for length, size in zip(lengths, sizes, strict=True)
        ]

    def _add_window(self, text: int, start: int, end: int, type_id: int) -> None:
        trimming = self._twin.tokenizer.trimming(self._template.processor)
        offsets = self._spans[text].list(start, end, trimming) if self._spans else []
        self._extend(self._ids[text][start:end], type_id, offsets, special=0)

    def _extend(
        self, ids: list[int], type_id: int, offsets: list[tuple[int, int]], special: int
    ) -> None:
        columns = self._columns
        columns["input_ids"][-1] += ids
        if "token_type_ids" in columns:
            columns["token_type_ids"][-1] += [type_id] * len(ids)
        if "special_tokens_mask" in columns:
            columns["special_tokens_mask"][-1] += [special] * len(ids)
        if "offset_mapping" in columns:
            columns["offset_mapping"][-1] += offsets


def _pad(columns: Columns, lengths: list[int], padding: Json) -> None:
    # Only the windows that are kept set the length, but none that overflows is longer.
    width = max(lengths) if padding["length"] is None else padding["length"]
    width += -width % (padding["pad_to_multiple_of"] or 1)
    fillers = {
        "input_ids": padding["pad_id"],
        "token_type_ids": padding["pad_type_id"],
        "attention_mask": 0,
        "special_tokens_mask": 1,
        "offset_mapping": (0, 0),
    }
    for name in fillers.keys() & columns.keys():
        for row in columns[name]:
            at = len(row) if padding["direction"] == "right" else 0
            row[at:at] = [fillers[name]] * (width - len(row))
