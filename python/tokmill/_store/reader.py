"""TokenStore: a memory-mapped stream of token ids."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tokmill import _native
from tokmill._base.arguments import one_of
from tokmill._base.caching import cached_property
from tokmill._base.files import Paths, StrPath, names_in
from tokmill._base.pickling import PickledAsArguments, exported
from tokmill._facade import definition_of, tokenizer_of
from tokmill._formats.fingerprint import fingerprint
from tokmill._loading import as_encoding
from tokmill._store import manifest, other_tools
from tokmill._store.layout import DocumentEnds, DocumentIndex, Layout, token_stream
from tokmill._store.other_tools.writing import Exported
from tokmill._store.own import OwnStore, open_store
from tokmill.core import Encoding

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Eot

_BLOCK_TOKENS = 1 << 22
_FAR_APART = 4096


@exported
class TokenStore(PickledAsArguments):
    """Token ids on disk, memory-mapped: `len(store)`, `store[a:b]`, `store.document(i)`.

    >>> tokmill.prepare_from_iterator(["hello world", "Hi"], "greetings")
    <TokenStore '...greetings': 5 uint16 tokens>
    >>> tokmill.TokenStore("greetings")[:3].tolist()
    [31373, 995, 50256]

    Args:
        path: A folder from `prepare`; or another tool's file, or a folder, glob or list of shards.
        dtype: The type of the ids in a bare `.bin` file, which does not say.
        encoding: For another tool's files: the tokenizer that made them, if known.
        eot: For another tool's files: whether end-of-text comes "after" or "before" each
            document. With `encoding`, this lets documents be found.
    """

    _left_out: Sequence[str] = ()  # by the `prepare` that returned this, for the command's summary
    _unused_keys: Sequence[str] = ()  # likewise

    def __init__(
        self,
        path: Paths,
        *,
        dtype: DTypeLike | None = None,
        encoding: Encoding | StrPath | None = None,
        eot: Eot = None,
    ) -> None:
        one_of(("after", "before", None), "eot", eot)
        names = names_in(path)
        self._paths = list(map(other_tools.absolute, names))
        self._encoding = None if encoding is None else as_encoding(encoding)
        self._eot = eot
        own = open_store(self.path) if len(names) == 1 else None
        layout = own.layout if own else other_tools.open_files(self._paths, dtype, self._encoding)
        if dtype is not None and np.dtype(dtype) != layout.dtype:
            raise ValueError(f"{self.path} holds {layout.dtype}, not {np.dtype(dtype)}")
        self._take_up(layout, own)
        if own is not None and self._encoding is not None:
            own.refuse_other_tokenizer(self._encoding)

    def _take_up(self, layout: Layout, own: OwnStore | None) -> None:
        self._layout, self._own, self._manifest = layout, own, own.manifest if own else None
        self._tokens = token_stream(layout.extents, layout.dtype)
        masks = layout.loss_mask
        self._loss_mask = None if masks is None else token_stream(masks, np.dtype(np.uint8))

    @property
    def path(self) -> Path:
        """The folder or file that was opened, or the first of several.

        >>> store.path.name
        'store'
        """
        return self._paths[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that ids are stored as.

        >>> store.dtype
        dtype('uint16')
        """
        return self._layout.dtype

    @property
    def encoding(self) -> Encoding | None:
        """The tokenizer that made the store, or None if that is not known.

        >>> store.encoding
        <Encoding 'r50k_base'>
        """
        if self._encoding is None and self._own is not None:
            self._encoding = self._own.load_tokenizer()
        return self._encoding

    @property
    def validation(self) -> TokenStore | None:
        """The documents that `prepare(..., validation=...)` held out, or None.

        >>> tokmill.prepare_from_iterator(["Hi"] * 99, "out", validation=0.1).validation
        <TokenStore '...validation': ... uint16 tokens>
        """
        if self._own is None or not self._own.manifest.has_validation:
            return None
        own = self._own.validation()
        held_out = TokenStore.__new__(TokenStore)
        held_out._paths, held_out._encoding, held_out._eot = [own.folder], None, None
        held_out._take_up(own.layout, own)
        return held_out

    @property
    def chat_template(self) -> str | None:
        """The Jinja text that the conversations were rendered with, or None if there was none.

        >>> store.chat_template is None
        True
        """
        templates = self._manifest and self._manifest.options.get("chat_templates")
        return templates.get("default") if isinstance(templates, dict) else None

    @property
    def num_documents(self) -> int:
        """How many documents there are.

        >>> store.num_documents
        2
        """
        return len(self._documents)

    def __len__(self) -> int:
        return len(self._tokens)

    def __repr__(self) -> str:
        return f"<TokenStore {str(self.path)!r}: {len(self):,} {self.dtype} tokens>"

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> NDArray[Any]: ...
    def __getitem__(self, index: int | slice) -> int | NDArray[Any]:
        """Returns one id, or a copy of a range as an array."""
        if not isinstance(index, slice):
            position = _position(index, len(self), "token")
            return int(self[position : position + 1][0])
        wanted = range(len(self))[index]
        if wanted.step == 1:
            return self._tokens.copy(wanted.start, len(wanted)).view(self.dtype)
        # Little is copied besides what is returned.
        count = 1 if abs(wanted.step) > _FAR_APART else _BLOCK_TOKENS // abs(wanted.step)
        found = np.empty(len(wanted), self.dtype)
        for at in range(0, len(wanted), count):
            some = wanted[at : at + count]
            first, last = sorted((some[0], some[-1]))
            found[at : at + count] = self[first : last + 1][:: some.step]
        return found

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def document(self, index: int) -> NDArray[Any]:
        """Returns the ids of one document as they are stored, with its end-of-text.

        >>> store.document(1).tolist()
        [17250, 50256]
        """
        start, end = self._documents.span(_position(index, self.num_documents, "document"))
        if not 0 <= start <= end <= len(self):
            raise ValueError(
                f"{self.path} is damaged: the offsets of document {index} are impossible"
            )
        return self[start:end]

    def loss_mask(self, start: int = 0, stop: int | None = None) -> NDArray[np.uint8] | None:
        """Returns a chat store's mask for a range of tokens, or None for another kind of store.

        >>> store.loss_mask() is None
        True
        """
        wanted = range(len(self))[start:stop]
        return None if self._loss_mask is None else self._loss_mask.copy(wanted.start, len(wanted))

    def verify(self) -> None:
        """Reads the whole store, and raises ValueError if a file differs from its checksum.

        >>> store.verify() is None
        True
        """
        if self._own is None:
            raise ValueError(f"{self.path} has no checksums to verify: tokmill did not make it")
        self._own.verify()
        if (validation := self.validation) is not None:
            validation.verify()

    def export(
        self,
        path: StrPath,
        format: str,
        *,
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Writes the ids for another tool: "nanogpt", "llmc", "npy", "megatron" or "hdf5".

        >>> store.export("tokens.npy", "npy")
        >>> np.load("tokens.npy").tolist()
        [31373, 995, 50256, 17250, 50256]
        """
        other_tools.export(self._exported(), path, format, overwrite, storage_options)

    def _exported(self) -> Exported:
        mask, validation = self._loss_mask, self.validation
        return Exported(
            size=len(self),
            is_validation=self.path.name == manifest.VALIDATION,
            loss_mask=None if mask is None else lambda start, stop: mask.copy(start, stop - start),
            validation=None if validation is None else validation._exported(),
            tokenizer_dtype=None if self._manifest is None else self._manifest.dtype,
            blocks=self._blocks,
            document_ends=self._document_ends,
        )

    def _document_ends(self) -> NDArray[np.int64]:
        return self._documents.all_ends() if self._has_documents else np.array([len(self)])

    def _arguments(self) -> dict[str, Any]:
        given = self._encoding if self._manifest is None else None
        paths = list(map(str, self._paths))
        return {"path": paths, "dtype": self.dtype.name, "encoding": given, "eot": self._eot}

    def __getstate__(self) -> dict[str, Any]:
        shards = len(self._manifest.shards) if self._manifest else None
        return super().__getstate__() | {"fingerprint": self._fingerprint, "shards": shards}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A store that has grown since is opened as it was."""
        super().__setstate__(state)
        if "fingerprint" not in state:  # the first release pickled only the arguments
            return
        if self._own is not None and len(self._own.manifest.shards) > (state["shards"] or 0):
            earlier = self._own.with_first_shards(state["shards"] or 0)
            self._take_up(earlier.layout, earlier)
        if self._fingerprint != state["fingerprint"]:
            raise ValueError(
                f"{self.path} has been replaced since it was pickled; open it again, "
                "or restore the old one"
            )

    def _blocks(self, start: int = 0, stop: int | None = None) -> Iterator[NDArray[Any]]:
        stop = len(self) if stop is None else min(stop, len(self))
        for first in range(start, stop, _BLOCK_TOKENS):
            yield self[first : min(first + _BLOCK_TOKENS, stop)]

    @property
    def _has_documents(self) -> bool:
        can_scan = self._eot is not None and self._encoding is not None
        return can_scan or self._layout.find_documents is not None

    @cached_property
    def _documents(self) -> DocumentIndex:
        if not self._has_documents:
            raise ValueError(
                f"{self.path} does not record its documents; open it with `encoding=` and `eot=` "
                "so that they can be found"
            )
        return DocumentIndex((self._layout.find_documents or self._scan_for_documents)())

    def _scan_for_documents(self) -> DocumentEnds:
        assert self._encoding is not None
        eot, ends = tokenizer_of(self._encoding).require_eot_token(), [np.array([len(self)])]
        for number, block in enumerate(self._blocks()):
            shift = number * _BLOCK_TOKENS + (1 if self._eot == "after" else 0)
            ends.append(np.flatnonzero(block == eot) + shift)
        distinct = np.unique(np.concatenate(ends))
        return [(len(self), distinct[distinct > 0])]

    @cached_property
    def _recorded_tokenizer_fingerprint(self) -> str | None:
        if self._manifest is not None:
            return str(self._manifest.tokenizer["fingerprint"])
        return None if self._encoding is None else fingerprint(definition_of(self._encoding))

    @cached_property
    def _fingerprint(self) -> str:
        """Tells this store's contents from another's, wherever it lies, without reading it all."""
        if self._manifest is None:
            return sampled_fingerprint(self._tokens)
        return self._manifest.fingerprint()


def sampled_fingerprint(tokens: _native.TokenStream) -> str:
    size = len(tokens)
    width = min(max(size - 1, 0), 1024)
    starts = [(size - 1 - width) * step // 63 for step in range(64)] if size else []
    windows = _native.Rows.of_windows(tokens, None, width + 1, 1, np.empty(0, np.int64))
    inputs, targets = windows.read(starts, _native.Filling(_native.Form.SHIFTED, width))
    sample = b"%d %s %s" % (size, inputs.tobytes(), targets.tobytes())
    return hashlib.sha256(sample).hexdigest()[:16]


def _position(index: int, size: int, what: str) -> int:
    if not -size <= operator.index(index) < size:
        raise IndexError(f"there is no {what} {index}: the store has {size}")
    return operator.index(index) % size
