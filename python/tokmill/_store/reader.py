"""TokenStore: a memory-mapped stream of token ids."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tokmill import _native
from tokmill._base.arguments import one_of
from tokmill._base.files import Paths, StrPath, names_in, sha256_of
from tokmill._base.pickling import PickledAsArguments, exported
from tokmill._base.stored import naming
from tokmill._facade import definition_of, encoding_of, tokenizer_of
from tokmill._formats.fingerprint import fingerprint, identity, read_with_fingerprint
from tokmill._formats.tokenizer_file import TokenizerFile
from tokmill._loading import as_encoding
from tokmill._store import manifest, other_tools
from tokmill._store.layout import DocumentEnds, DocumentIndex, Layout, token_stream
from tokmill._store.other_tools.writing import Exported
from tokmill.core import Encoding
from tokmill.registry import get_encoding

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Eot

_BLOCK_TOKENS = 1 << 22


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
        self._paths = [Path(name).absolute() for name in names]
        self._encoding = None if encoding is None else as_encoding(encoding)
        self._eot = eot
        self._manifest: manifest.Manifest | None = None
        if len(names) == 1 and (self.path / manifest.MANIFEST).exists():
            self._manifest = manifest.read_manifest(self.path / manifest.MANIFEST)
            layout = _map_shards(self.path, self._manifest)
        elif len(names) == 1 and (self.path / manifest.UNFINISHED).exists():
            raise ValueError(
                f"{self.path} is an unfinished store; run the same prepare again to finish it"
            )
        else:
            layout = other_tools.open_files(self._paths, dtype)
        if dtype is not None and np.dtype(dtype) != layout.dtype:
            raise ValueError(f"{self.path} holds {layout.dtype}, not {np.dtype(dtype)}")
        self._layout = layout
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
        if self._encoding is None and self._manifest is not None:
            self._encoding = _load_tokenizer(self.path, self._manifest)
        return self._encoding

    @property
    def validation(self) -> TokenStore | None:
        """The documents that `prepare(..., validation=...)` held out, or None.

        >>> tokmill.prepare_from_iterator(["Hi"] * 99, "out", validation=0.1).validation
        <TokenStore '...validation': ... uint16 tokens>
        """
        held_out = self._manifest is not None and self._manifest.has_validation
        return TokenStore(self.path / manifest.VALIDATION) if held_out else None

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
        first, last = sorted((wanted[0], wanted[-1])) if wanted else (0, -1)
        return self._tokens.copy(first, last + 1 - first).view(self.dtype)[:: wanted.step]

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
        if self._manifest is None:
            raise ValueError(f"{self.path} has no checksums to verify: tokmill did not make it")
        manifest.verify_manifest(self.path / manifest.MANIFEST)
        for shard in self._manifest.shards:
            for extension, expected in shard.sha256.items():
                path = self.path / f"{shard.name}.{extension}"
                if sha256_of(path) != expected:
                    raise ValueError(
                        f"{path} is damaged: its checksum differs; prepare the store again"
                    )
        if not self._manifest.tokenizer["builtin"]:
            _load_tokenizer(self.path, self._manifest)
        if (validation := self.validation) is not None:
            validation.verify()

    def export(self, path: StrPath, format: str, *, overwrite: bool = False) -> None:
        """Writes the ids for another tool: "nanogpt", "llmc", "npy", "megatron" or "hdf5".

        >>> store.export("tokens.npy", "npy")
        >>> np.load("tokens.npy").tolist()
        [31373, 995, 50256, 17250, 50256]
        """
        tokens = Exported(
            size=len(self),
            is_validation=self.path.name == manifest.VALIDATION,
            has_loss_mask=self._loss_mask is not None,
            tokenizer_dtype=None if self._manifest is None else self._manifest.dtype,
            blocks=self._blocks,
            document_ends=self._document_ends,
        )
        other_tools.export(tokens, Path(path), format, overwrite)

    def _document_ends(self) -> NDArray[np.int64]:
        return self._documents.all_ends() if self._has_documents else np.array([len(self)])

    def _arguments(self) -> dict[str, Any]:
        given = self._encoding if self._manifest is None else None
        paths = list(map(str, self._paths))
        return {"path": paths, "dtype": self.dtype.name, "encoding": given, "eot": self._eot}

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
    def _tokenizer_fingerprint(self) -> str | None:
        if self._manifest is not None:
            return str(self._manifest.tokenizer["fingerprint"])
        return None if self._encoding is None else fingerprint(definition_of(self._encoding))

    @property
    def _tokenizer_identity(self) -> str | None:
        """Unlike the fingerprint, this loads the tokenizer."""
        made_by = self._encoding
        if self._manifest is not None:
            made_by = _load_tokenizer(self.path, self._manifest)
        return None if made_by is None else identity(definition_of(made_by))

    @cached_property
    def _fingerprint(self) -> str:
        """Tells this store's contents from another's, wherever it lies, without reading it all."""
        if self._manifest is None:
            return sampled_fingerprint(self._tokens)
        checksums = [
            shard.sha256[kind] for shard in self._manifest.shards for kind in sorted(shard.sha256)
        ]
        return hashlib.sha256(" ".join(checksums).encode()).hexdigest()[:16]


def _load_tokenizer(folder: Path, described: manifest.Manifest) -> Encoding:
    if described.tokenizer["builtin"]:
        encoding = get_encoding(described.tokenizer["name"])
        found = fingerprint(definition_of(encoding))
    else:
        path = folder / manifest.TOKENIZER
        with naming(path):
            definition, found = read_with_fingerprint(TokenizerFile(path, path.stem))
            encoding = encoding_of(definition)
    if found != described.tokenizer["fingerprint"]:
        raise ValueError(f"{folder}: its tokenizer is not the one that the manifest describes")
    return encoding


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


def _map_shards(folder: Path, described: manifest.Manifest) -> Layout:
    def map_checked(name: str, size: int) -> NDArray[np.uint8]:
        if not (folder / name).is_file():
            raise ValueError(f"{folder / name} is missing; restore it, or prepare the store again")
        # Reading past the end of a short file would kill the process.
        if len(mapped := _native.map_file(folder / name)) != size:
            raise ValueError(
                f"{folder / name} has {len(mapped)} bytes and should have {size}; "
                "restore it, or prepare the store again"
            )
        return mapped

    files = {
        name: map_checked(name, size)
        for shard in described.shards
        for name, size in shard.file_sizes(described.id_size).items()
    }

    def of_kind(extension: str) -> list[NDArray[np.uint8]]:
        return [files[f"{shard.name}.{extension}"] for shard in described.shards]

    def find_documents() -> DocumentEnds:
        pairs = zip(described.shards, of_kind("idx"), strict=True)
        return [(shard.tokens, ends.view(np.int64)) for shard, ends in pairs]

    masks = of_kind("mask") if described.has_loss_mask else None
    return Layout("tokmill", np.dtype(described.dtype), of_kind("bin"), find_documents, masks)
