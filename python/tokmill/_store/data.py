"""StoreData: the tokens, masks and documents behind a TokenStore, for loaders to read."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.caching import cached_property
from tokmill._base.record_kinds import CHAT, PLURALS, PREFERENCE, PROMPT, TEXT, UNPAIRED
from tokmill._formats.saved import fingerprint
from tokmill._store.documents import DocumentEnds, DocumentIndex, Layout, token_stream
from tokmill._store.files import Stream
from tokmill._store.manifest import Manifest
from tokmill.core import Encoding, definition_of, tokenizer_of

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Eot

BLOCK_TOKENS = 1 << 22

_READERS = {
    TEXT: "tokmill.WindowLoader or tokmill.DocumentDataset",
    CHAT: "tokmill.DocumentDataset or tokmill.DocumentLoader",
    PREFERENCE: "tokmill.PreferenceDataset",
    UNPAIRED: "tokmill.PreferenceDataset",
    PROMPT: "tokmill.PromptDataset",
}


class StoreData(ABC):
    """The contents of a tokmill store (TokmillData), or of another tool's files (ForeignData)."""

    name: str  # for messages
    format: str
    dtype: np.dtype[Any]
    tokens: Stream
    loss_mask: Stream | None
    has_documents: bool
    manifest: Manifest | None = None

    @cached_property
    @abstractmethod
    def documents(self) -> DocumentIndex: ...

    @cached_property
    @abstractmethod
    def encoding(self) -> Encoding | None: ...

    @cached_property
    @abstractmethod
    def tokenizer_fingerprint(self) -> str | None:
        """The tokenizer's fingerprint as recorded. An older store has one of another kind."""

    @cached_property
    @abstractmethod
    def fingerprints(self) -> list[str]:
        """The fingerprints of the first 0, 1, 2... shards. The last is the whole store's."""

    @property
    def kind(self) -> str:
        if self.manifest is not None:
            return self.manifest.kind
        return TEXT if self.loss_mask is None else CHAT

    def require_kind(self, kinds: tuple[str, ...], reader: str) -> None:
        """Raises ValueError, and names the right reader, if it holds records of another kind."""
        if self.kind not in kinds:
            raise ValueError(
                f"{self.name} holds {PLURALS[self.kind]}, which {reader} cannot take; give it to "
                f"{_READERS[self.kind]}, or prepare it with another `kind=`"
            )

    @property
    def fingerprint(self) -> str:
        """Identifies the store's contents, wherever it is, without reading them all."""
        return self.fingerprints[-1]

    @cached_property
    def mapped_loss_mask(self) -> _native.TokenStream | None:
        """The whole loss mask, mapped locally, since laying out rows reads all of it."""
        assert self.loss_mask is None or isinstance(self.loss_mask, _native.TokenStream)
        return self.loss_mask

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[NDArray[Any]]:
        stop = len(self.tokens) if stop is None else min(stop, len(self.tokens))
        for first in range(start, stop, BLOCK_TOKENS):
            yield self.tokens.copy(first, min(BLOCK_TOKENS, stop - first)).view(self.dtype)


class ForeignData(StoreData):
    """Another tool's token files."""

    tokens: _native.TokenStream

    def __init__(self, name: str, layout: Layout, encoding: Encoding | None, eot: Eot) -> None:
        self.name = name
        self.format = layout.format
        self.dtype = layout.dtype
        self.tokens = token_stream(layout.extents, layout.dtype)
        masks = layout.loss_mask
        self.loss_mask = None if masks is None else token_stream(masks, np.dtype(np.uint8))
        self._given_encoding = encoding
        self._eot = eot
        self._find_documents = layout.find_documents
        can_scan = eot is not None and encoding is not None
        self.has_documents = can_scan or layout.find_documents is not None

    @cached_property
    def encoding(self) -> Encoding | None:
        return self._given_encoding

    @cached_property
    def documents(self) -> DocumentIndex:
        if not self.has_documents:
            raise ValueError(
                f"{self.name} does not record its documents; open it with `encoding=` and `eot=` "
                "so that they can be found"
            )
        find_documents = self._find_documents or self._scan_for_documents
        return DocumentIndex.of(find_documents())

    def _scan_for_documents(self) -> DocumentEnds:
        assert self.encoding is not None
        eot = tokenizer_of(self.encoding).require_eot_token()
        size = len(self.tokens)
        ends = [np.array([size])]
        for number, block in enumerate(self.blocks()):
            shift = number * BLOCK_TOKENS + (1 if self._eot == "after" else 0)
            ends.append(np.flatnonzero(block == eot) + shift)
        distinct = np.unique(np.concatenate(ends))
        return [(size, distinct[distinct > 0])]

    @cached_property
    def tokenizer_fingerprint(self) -> str | None:
        return None if self.encoding is None else fingerprint(definition_of(self.encoding))

    @cached_property
    def fingerprints(self) -> list[str]:
        return [sampled_fingerprint(self.tokens)]


def sampled_fingerprint(tokens: _native.TokenStream) -> str:
    """Returns a hash of the length, and of 64 evenly spaced windows."""
    size = len(tokens)
    width = min(max(size - 1, 0), 1024)
    starts = [(size - 1 - width) * step // 63 for step in range(64)] if size else []
    windows = _native.Rows.of_windows(tokens, None, width + 1, 1, np.empty(0, np.int64))
    inputs, targets = windows.read(starts, _native.RowWriter(_native.Form.SHIFTED, width))
    sample = b"%d %s %s" % (size, inputs.tobytes(), targets.tobytes())
    return hashlib.sha256(sample).hexdigest()[:16]
