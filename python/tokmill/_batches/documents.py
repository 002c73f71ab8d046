"""Rows of whole documents: their shape, one store's rows, and a report on the packing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tokmill import _native
from tokmill._base.arguments import check_choice, checked_int
from tokmill._base.checked_json import Json, errors_naming
from tokmill._base.errors import warn
from tokmill._base.record_kinds import CHAT, TEXT
from tokmill._batches.rows import packed_rows
from tokmill._store.token_store import TokenStore, data_of
from tokmill.core import definition_of

_FORMS = {"best_fit": _native.Form.PACKED, "pad": _native.Form.PADDED}
_TOO_LONG = {
    "truncate": _native.TooLong.TRUNCATE,
    "split": _native.TooLong.SPLIT,
    "skip": _native.TooLong.SKIP,
}


@dataclass(frozen=True)
class PackingReport:
    """What became of the documents when they were laid into rows."""

    documents: int
    truncated: int
    split: int
    skipped: int  # as too long, or for having nothing to learn within a row
    rows: int
    tokens: int  # in the rows, besides padding
    tokens_left_out: int
    padding: float  # its share of the rows

    def __str__(self) -> str:
        return (
            f"{self.documents:,} documents in {self.rows:,} rows, {self.padding:.1%} padding; "
            f"{self.truncated:,} truncated, {self.split:,} split, {self.skipped:,} skipped; "
            f"{self.tokens_left_out:,} tokens left out"
        )


@dataclass(frozen=True)
class RowShape:
    """How documents become rows."""

    context_length: int
    packing: str
    too_long: str | None

    @classmethod
    def checked(cls, context_length: int, packing: str, too_long: str | None) -> RowShape:
        check_choice(tuple(_FORMS), "packing", packing)
        check_choice((*_TOO_LONG, None), "too_long", too_long)
        length = checked_int(1, "context_length", context_length)
        if length > _native.MAX_PACKED_LENGTH:
            raise ValueError(f"`context_length` must be at most {_native.MAX_PACKED_LENGTH:,}")
        return cls(length, str(packing), too_long)

    @property
    def is_packed(self) -> bool:
        return self.packing == "best_fit"

    def settings(self) -> Json:
        return {
            "context_length": self.context_length,
            "packing": self.packing,
            "too_long": self.too_long,
        }

    def with_settings(self, settings: Mapping[str, Any]) -> RowShape:
        return self.checked(
            **{key: settings.get(key, value) for key, value in self.settings().items()}
        )

    def rows_of(self, store: object, appended_at: tuple[int, ...] = ()) -> Documents:
        return Documents(store, self, appended_at)

    def row_writer(self, pad_id: int) -> _native.RowWriter:
        return _native.RowWriter(_FORMS[self.packing], self.context_length, pad_id)

    def named(self, arrays: Iterable[Any]) -> dict[str, Any]:
        """Returns the arrays of a row or a batch, under the keys that transformers uses."""
        ids, labels, layout = arrays
        key = "position_ids" if self.packing == "best_fit" else "attention_mask"
        return {"input_ids": ids, "labels": labels, key: layout}

    def report(self, stores: list[Documents]) -> PackingReport:
        rows, tokens = sum(s.count for s in stores), sum(s.counts.tokens for s in stores)
        return PackingReport(
            documents=sum(s.data.num_documents for s in stores),
            truncated=sum(s.counts.truncated for s in stores),
            split=sum(s.counts.split for s in stores),
            skipped=sum(s.counts.skipped for s in stores),
            rows=rows,
            tokens=tokens,
            tokens_left_out=sum(len(s.data) for s in stores) - tokens,
            padding=1 - tokens / (rows * self.context_length),
        )


class Documents:
    """One store's documents, padded or packed into rows."""

    stride = 0

    def __init__(self, store: object, shape: RowShape, appended_at: tuple[int, ...]) -> None:
        if not isinstance(store, (TokenStore, str, os.PathLike)):
            raise TypeError(
                f"whole documents need a TokenStore or its path, not {type(store).__name__}"
            )
        self.data = data = store if isinstance(store, TokenStore) else TokenStore(store)
        self.shape = shape
        self.appended_at = appended_at
        self._stored = stored = data_of(data)
        stored.require_kind((TEXT, CHAT), "a loader of documents")
        with errors_naming(data.path):
            packing = _native.Packing(
                stored.documents.shards(),
                stored.mapped_loss_mask,
                length=shape.context_length,
                too_long=_TOO_LONG[shape.too_long or "split"],
                shares_rows=shape.is_packed,
                appended_at=appended_at,
            )
        self.count = len(packing)
        self.counts = packing.counts()
        self.native = packed_rows(stored, packing)
        self._check_conversations_fit(shape)
        self._report_lost_documents(shape)
        self.tokens_per_row = self.counts.tokens / self.count

    def _check_conversations_fit(self, shape: RowShape) -> None:
        """Raises unless `too_long` is given, since a cut answer loses its end or its question."""
        if shape.too_long is None and self._stored.loss_mask is not None and self.counts.too_long:
            raise ValueError(
                f"{self.data.path}: {self.counts.too_long:,} of {self.data.num_documents:,} "
                f"conversations have over {shape.context_length} tokens; all would fit with "
                f'`context_length={self.counts.longest}`, or give `too_long="skip"`, "truncate" '
                'or "split"'
            )

    def _report_lost_documents(self, shape: RowShape) -> None:
        advice = "raise `context_length`"
        loses_tokens = shape.too_long in ("truncate", "skip")
        if loses_tokens:
            advice += ', or use `too_long="split"`'
        if self.count == 0:
            raise ValueError(
                f"{self.data.path}: no document gives anything to learn within "
                f"{shape.context_length} tokens; {advice}"
            )
        if loses_tokens and (self.counts.truncated or self.counts.skipped):
            warn(
                f"{self.data.path}: of {self.data.num_documents:,} documents, "
                f"{self.counts.truncated:,} are truncated and {self.counts.skipped:,} are skipped, "
                f"as too long or with nothing to learn within {shape.context_length} tokens; "
                f"{advice}"
            )

    def fingerprint(self) -> str:
        return self._stored.fingerprint

    def pad_id(self, given: int | None) -> int:
        return pad_id_for(self.data, given)


def pad_id_for(store: TokenStore, given: int | None) -> int:
    """Returns the id to pad with. Padding is never learned from, so any id would do."""
    if given is not None:
        return checked_int(0, "pad_id", given)
    manifest = data_of(store).manifest
    if manifest is not None and manifest.tokenizer["builtin"]:  # this avoids a download
        return int(manifest.tokenizer.get("eot_token") or 0)
    encoding = store.encoding
    if encoding is None:
        return 0
    if encoding.pad_token is not None:
        return encoding.pad_token
    return encoding.eot_token if definition_of(encoding).eot else 0
