"""TokenStore: a stream of token ids, and the documents that it is made of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tokmill._base.arguments import check_choice, checked_int
from tokmill._base.files import Paths, StrPath, check_not_url, names_in
from tokmill._base.pickling import PickledAsArguments, exported
from tokmill._base.record_kinds import CHAT, TEXT
from tokmill._corpus.locations import is_url
from tokmill._loading.encodings import as_encoding
from tokmill._store import other_tools
from tokmill._store.bucket import Bucket, storage_at, without_file_scheme
from tokmill._store.columns import Column
from tokmill._store.data import BLOCK_TOKENS, ForeignData, StoreData
from tokmill._store.documents import position_of
from tokmill._store.manifest import VALIDATION, RecordCounts
from tokmill._store.other_tools.writing import ExportSource
from tokmill._store.remote import DEFAULT_SIZE, BlockCache
from tokmill._store.removed import RemovedDocuments
from tokmill._store.storage import Storage
from tokmill._store.tokmill_data import Origin, TokmillData, open_store
from tokmill.core import Encoding

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Eot

_MAX_BLOCK_STEP = 4096  # a slice with a larger step is read one id at a time


@exported
class TokenStore(PickledAsArguments):
    """Token ids on a disk or in a bucket: `len(store)`, `store[a:b]`, `store.document(i)`.

    >>> tokmill.prepare_from_iterator(["hello world", "Hi"], "greetings")
    <TokenStore '...greetings': 5 uint16 tokens>
    >>> tokmill.TokenStore("greetings")[:3].tolist()
    [31373, 995, 50256]

    Args:
        path: A folder or a URL from `prepare`; or another tool's file, or a folder, glob or list
            of its shards.
        dtype: The type of the ids in a bare `.bin` file, which does not say.
        encoding: For another tool's files: the tokenizer that made them, if known.
        eot: For another tool's files: whether end-of-text comes "after" or "before" each
            document. With `encoding`, this lets documents be found.
        storage_options: For a URL: fsspec's options.
        cache: For a URL: a local folder that keeps what was fetched. Processes may share it.
        cache_size: The most bytes that the cache may hold; 10 GiB by default.
    """

    _data: StoreData
    _path: Path | str
    _removed: RemovedDocuments | None = None

    def __init__(
        self,
        path: Paths,
        *,
        dtype: DTypeLike | None = None,
        encoding: Encoding | StrPath | None = None,
        eot: Eot = None,
        storage_options: Mapping[str, Any] | None = None,
        cache: StrPath | None = None,
        cache_size: int = DEFAULT_SIZE,
    ) -> None:
        check_choice(("after", "before", None), "eot", eot)
        names = names_in(path)
        self._encoding = None if encoding is None else as_encoding(encoding)
        storage = storage_at(names[0], storage_options) if len(names) == 1 else None
        if isinstance(storage, Bucket):
            self._open_url(storage, cache, checked_int(0, "cache_size", cache_size))
        else:
            self._open_paths(list(map(without_file_scheme, names)), storage, dtype, eot)
        if dtype is not None and np.dtype(dtype) != self.dtype:
            raise ValueError(f"{self.path} holds {self.dtype}, not {np.dtype(dtype)}")
        if isinstance(self._data, TokmillData) and self._encoding is not None:
            self._data.check_same_tokenizer(self._encoding)

    def _open_url(self, bucket: Bucket, cache: StrPath | None, cache_size: int) -> None:
        check_not_url(cache or "")
        folder = None if cache is None else Path(cache).expanduser().absolute()
        blocks = None if folder is None else BlockCache(folder, cache_size)
        data = open_store(bucket, blocks)
        if data is None:
            raise FileNotFoundError(
                f"{bucket.name}: there is no token store here; another tool's files open only "
                "from a local disk"
            )
        self._data = data
        self._path = bucket.name
        self._opened_with: dict[str, Any] = {
            "path": [bucket.url],
            "storage_options": bucket.storage_options,
            "cache": None if blocks is None else str(blocks.folder),
            "cache_size": cache_size,
        }

    def _open_paths(
        self, names: list[str], storage: Storage | None, dtype: DTypeLike | None, eot: Eot
    ) -> None:
        if any(map(is_url, names)):
            raise ValueError("open each URL by itself, and join the stores with tokmill.Mixture")
        paths = list(map(other_tools.absolute, names))
        data: StoreData | None = None if storage is None else open_store(storage)
        if data is None:
            layout = other_tools.open_files(paths, dtype, self._encoding)
            data = ForeignData(str(paths[0]), layout, self._encoding, eot)
        self._data = data
        self._path = paths[0]
        given = self._encoding if data.manifest is None else None
        self._opened_with = {
            "path": list(map(str, paths)),
            "dtype": data.dtype.name,
            "encoding": given,
            "eot": eot,
        }

    @property
    def path(self) -> Path | Any:  # a str only for a URL, so type checkers should not demand a test
        """The folder or file that was opened, or the first of several. A URL is a string.

        >>> store.path.name
        'store'
        """
        return self._path

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that ids are stored as.

        >>> store.dtype
        dtype('uint16')
        """
        return self._data.dtype

    @property
    def kind(self) -> str:
        """What the documents are: "text", "chat", "preference", "unpaired" or "prompt".

        >>> store.kind
        'text'
        """
        return self._data.kind

    @property
    def encoding(self) -> Encoding | None:
        """The tokenizer that made the store, or None if that is not known.

        >>> store.encoding
        <Encoding 'r50k_base'>
        """
        return self._encoding or self._data.encoding

    @property
    def validation(self) -> TokenStore | None:
        """The documents that `prepare(..., validation=...)` held out, or None.

        >>> tokmill.prepare_from_iterator(map(str, range(99)), "out", validation=0.1).validation
        <TokenStore '...validation': ... uint16 tokens>
        """
        data = self._data.held_out if isinstance(self._data, TokmillData) else None
        if data is None:
            return None
        address, separator, query = self._opened_with["path"][0].partition("?")
        held_out = TokenStore.__new__(TokenStore)
        held_out._data = data
        held_out._encoding = self._encoding
        if isinstance(self._path, Path):
            held_out._path = self._path / VALIDATION
            address = str(held_out._path)
        else:
            held_out._path = data.name
            address = f"{address.rstrip('/')}/{VALIDATION}{separator}{query}"
        held_out._opened_with = self._opened_with | {"path": [address]}
        return held_out

    @property
    def chat_template(self) -> str | None:
        """The Jinja text that the conversations were rendered with, or None if there was none.

        >>> store.chat_template is None
        True
        """
        manifest = self._data.manifest
        templates = manifest and manifest.options.get("chat_templates")
        return templates.get("default") if isinstance(templates, dict) else None

    @property
    def num_documents(self) -> int:
        """How many documents there are.

        >>> store.num_documents
        2
        """
        return len(self._data.documents)

    @property
    def columns(self) -> list[str]:
        """The names of the fields that `prepare(..., keep=...)` kept.

        >>> store.columns
        []
        """
        return [] if self._data.manifest is None else list(self._data.manifest.columns)

    @property
    def records(self) -> RecordCounts:
        """How many records were `stored`, `held_out`, `filtered`, `dropped` or `skipped`.

        >>> store.records
        RecordCounts(stored=2, held_out=0, filtered=0, dropped=0, skipped=0)
        """
        return self._require_tokmill_data("counts of records").manifest.records

    @property
    def removed(self) -> RemovedDocuments:
        """What `curate` left out: each with its `store`, `document`, `reason` and `match`.

        >>> raw = tokmill.prepare_from_iterator(["Hi", "Bye", "Hi"], "raw")
        >>> tokmill.curate(raw, "clean").removed
        <Removed: 1 for exact duplicate>
        """
        data = self._require_tokmill_data("list of removed documents")
        file = data.manifest.other_files.get("removed")
        if file is None or data.split == VALIDATION:
            raise AttributeError(f"{self.path} has no `removed`: `curate` did not make it")
        if self._removed is None:
            (content,) = data.files.whole([file])
            self._removed = RemovedDocuments(content, data.files.storage.name_of(file.name))
        return self._removed

    def column(self, name: str) -> Sequence[Any]:
        """Returns a kept field, as a sequence with a Python value for each document.

        >>> records = [{"text": "Hi", "id": "a"}, {"text": "Bye", "id": "b"}]
        >>> tokmill.prepare_from_iterator(records, "out", keep=["id"]).column("id")[1]
        'b'
        """
        if name not in self.columns:
            raise ValueError(
                f"{self.path} has no column {name!r} (there are: "
                f"{', '.join(map(repr, self.columns)) or 'none'}); prepare it with `keep=`"
            )
        return Column(self._require_tokmill_data("columns"), name)

    def origin(self, index: int) -> Origin:
        """Returns the `file` that a document came from, and its `record`: a line, row or item.

        Records count from 1. The file is None for an iterator.

        >>> store.origin(1)
        Origin(file=None, record=2)
        """
        return self._require_tokmill_data("origins").origin(index)

    def _require_tokmill_data(self, needed: str) -> TokmillData:
        if not isinstance(self._data, TokmillData):
            raise ValueError(f"{self.path} has no {needed}: tokmill did not make it")
        return self._data

    def __len__(self) -> int:
        return len(self._data.tokens)

    def __repr__(self) -> str:
        return f"<TokenStore {str(self.path)!r}: {len(self):,} {self.dtype} tokens>"

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> NDArray[Any]: ...
    def __getitem__(self, index: int | slice) -> int | NDArray[Any]:
        """Returns one id, or a copy of a range as an array."""
        if not isinstance(index, slice):
            position = position_of(index, len(self), "token")
            return int(self[position : position + 1][0])
        wanted = range(len(self))[index]
        if wanted.step == 1:
            return self._data.tokens.copy(wanted.start, len(wanted)).view(self.dtype)
        # Read in blocks, so that a strided slice needs little memory besides its result.
        count = 1 if abs(wanted.step) > _MAX_BLOCK_STEP else BLOCK_TOKENS // abs(wanted.step)
        found = np.empty(len(wanted), self.dtype)
        for at in range(0, len(wanted), count):
            chunk = wanted[at : at + count]
            first, last = sorted((chunk[0], chunk[-1]))
            found[at : at + count] = self[first : last + 1][:: chunk.step]
        return found

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def document(self, index: int) -> NDArray[Any]:
        """Returns the ids of one document as they are stored, with its end-of-text.

        >>> store.document(1).tolist()
        [17250, 50256]
        """
        start, end = self._data.documents.span(index)
        if not 0 <= start <= end <= len(self):
            raise ValueError(
                f"{self.path} is damaged: the offsets of document {index} are impossible"
            )
        return self[start:end]

    def loss_mask(self, start: int = 0, stop: int | None = None) -> NDArray[np.uint8] | None:
        """Returns the mask for a range of tokens, or None for a store of texts or of prompts.

        >>> store.loss_mask() is None
        True
        """
        wanted = range(len(self))[start:stop]
        mask = self._data.loss_mask
        return None if mask is None else mask.copy(wanted.start, len(wanted))

    def verify(self) -> None:
        """Reads the whole store, and raises ValueError if a file differs from its checksum.

        >>> store.verify() is None
        True
        """
        self._require_tokmill_data("checksums to verify").verify()
        validation = self.validation
        if validation is not None:
            validation.verify()

    def export(
        self,
        path: StrPath,
        format: str,
        *,
        overwrite: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Writes the ids as "nanogpt", "llmc", "npy", "megatron", "hdf5" or "olmo" has them.

        `path` is a file, a folder or a URL. The held-out split is written beside the rest.

        >>> store.export("tokens.npy", "npy")
        >>> np.load("tokens.npy").tolist()
        [31373, 995, 50256, 17250, 50256]
        """
        self._data.require_kind((TEXT, CHAT), "another tool's token files")
        other_tools.export(self._exported(), path, format, overwrite, storage_options)

    def _exported(self) -> ExportSource:
        data = self._data
        mask = data.loss_mask
        validation = self.validation

        def document_ends() -> NDArray[np.int64]:
            return data.documents.all_ends() if data.has_documents else np.array([len(self)])

        return ExportSource(
            size=len(self),
            is_validation=Path(self.path).name == VALIDATION,
            loss_mask=None if mask is None else lambda start, stop: mask.copy(start, stop - start),
            validation=None if validation is None else validation._exported(),
            tokenizer_dtype=None if data.manifest is None else data.manifest.dtype,
            blocks=data.blocks,
            document_ends=document_ends,
        )

    def _arguments(self) -> dict[str, Any]:
        return self._opened_with

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__() | {"fingerprint": self._data.fingerprint, "shards": None}
        data = self._data
        if isinstance(data, TokmillData):
            state |= {"shards": len(data.shards), "records": list(data.manifest.records)}
            state |= {"held_out_shards": len(data.manifest.splits.get(VALIDATION, ()))}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Reopens the store. If it has grown since, only the shards that it had are opened."""
        super().__setstate__(state)
        if "fingerprint" not in state:  # the first release pickled only the arguments
            return
        data = self._data
        if isinstance(data, TokmillData):
            counts = {VALIDATION: state.get("held_out_shards"), data.split: state["shards"] or 0}
            records = RecordCounts(*state.get("records", data.manifest.records))
            self._data = data.with_first_shards(counts, records)
        if self._data.fingerprint != state["fingerprint"]:
            raise ValueError(
                f"{self.path} has been replaced since it was pickled; open it again, "
                "or restore the old one"
            )


def data_of(store: TokenStore) -> StoreData:
    """Returns the contents behind a store, for loaders and commands to read."""
    return store._data
