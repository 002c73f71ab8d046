import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Buffer

_Bytes: TypeAlias = Buffer | NDArray[Any]
_Int64s: TypeAlias = NDArray[np.int64]
_Merge: TypeAlias = tuple[int, int, int]  # left, right, merged
_Special: TypeAlias = tuple[str, int, bool, bool]  # text, id, strips left, strips right
# tokens, loss mask, number of windows, stride, starts (or empty)
_Source: TypeAlias = tuple[TokenStream, TokenStream | None, int, int, _Int64s]

def kernel() -> str: ...
def choose_kernel(name: str, /) -> None: ...
def available_kernels() -> list[str]: ...
def valid_utf8_prefix(data: _Bytes, /) -> int: ...
def map_file(path: os.PathLike[str], /) -> NDArray[np.uint8]: ...

# Returns the texts' bytes, their offsets, and how many bytes and lines were taken.
def extract_json_field(
    lines: _Bytes, field: str, /
) -> tuple[NDArray[np.uint8], _Int64s, int, int]: ...

class Texts:
    @staticmethod
    def of_objects(texts: Iterable[str | bytes], allow_bytes: bool, /) -> Texts: ...
    @staticmethod
    def of_buffer(data: _Bytes, offsets: _Int64s, /) -> Texts: ...

class SpecialRules:
    def __init__(
        self,
        allowed: list[_Special],
        allowed_after_normalizing: list[_Special],
        disallowed: list[_Special],
        /,
    ) -> None: ...

class Pattern:
    def __init__(
        self,
        family: str,
        max_digits: int,
        whole_trailing_space: bool,
        find_spans: Callable[[str], list[int]] | None,
        nfc: bool,
        prefix_space: bool,
        /,
    ) -> None: ...
    def pieces(self, text: str | bytes, specials: SpecialRules, /) -> list[bytes | int]: ...
    def last_cut(self, data: _Bytes, specials: SpecialRules, /) -> int: ...

class TokenList:
    @staticmethod
    def of_dict(ranks: dict[bytes, int], /) -> TokenList: ...
    @staticmethod
    def of_rank_file(file: bytes, /) -> TokenList: ...
    def to_dict(self) -> dict[bytes, int]: ...
    def max_id(self) -> int: ...
    def __len__(self) -> int: ...

# Wherever a number of threads is taken, 0 means one for each core.
class Engine:
    def __init__(
        self,
        tokens: TokenList,
        specials: TokenList,
        merges: Sequence[Sequence[int]] | None,
        whole_pieces: bool,
        pattern: Pattern,
        /,
    ) -> None: ...
    def encode_function(self, specials: SpecialRules, /) -> Callable[[str], list[int]]: ...
    def encode_lists(
        self, texts: Texts, specials: SpecialRules, threads: int, /
    ) -> list[list[int]]: ...
    def encode_flat(
        self,
        texts: Texts,
        specials: SpecialRules,
        threads: int,
        dtype: np.dtype[Any],
        before_each: int | None,
        after_each: int | None,
        /,
    ) -> tuple[NDArray[Any], _Int64s]: ...
    def encode_with_offsets(
        self, text: str, specials: SpecialRules, /
    ) -> tuple[list[int], list[int]]: ...
    def encode_piece(self, piece: bytes, /) -> list[int]: ...
    def count(self, texts: Texts, specials: SpecialRules, threads: int, /) -> list[int]: ...
    def chunk(
        self, text: str, specials: SpecialRules, max_tokens: int, overlap: int, max_chunks: int, /
    ) -> list[str]: ...
    @overload
    def decode(self, tokens: object, errors: None, skip_unknown: bool, /) -> bytes: ...
    @overload
    def decode(self, tokens: object, errors: str, skip_unknown: bool, /) -> str: ...
    def tokens(self) -> TokenList: ...
    def find_token(self, token: bytes, /) -> int | None: ...
    def merges(self) -> list[_Merge]: ...

class PieceCounter:
    def __init__(self, pattern: Pattern, specials: SpecialRules, threads: int, /) -> None: ...
    def add_texts(self, texts: Texts, /) -> None: ...
    def add_counts(self, pieces: Texts, counts: list[int], /) -> None: ...
    def take_counts(self) -> tuple[bytes, _Int64s, _Int64s]: ...

class Trainer:
    def __init__(
        self,
        counter: PieceCounter,
        alphabet: list[int],
        greatest_bytes_win: bool,
        min_frequency: int,
        min_piece_count: int,
        max_token_size: int,
        /,
    ) -> None: ...
    def learn_merges(self, count: int, /) -> list[tuple[int, int, int]]: ...  # left, right, count
    def tokens(self) -> TokenList: ...

class TokenStream:
    def __init__(self, extents: Iterable[_Bytes], id_size: int, signed: bool, /) -> None: ...
    def __len__(self) -> int: ...
    def copy(self, start: int, count: int, /) -> NDArray[np.uint8]: ...
    def gather(
        self, loss_mask: TokenStream | None, starts: Sequence[int], length: int, /
    ) -> tuple[_Int64s, _Int64s]: ...
    def starts_with_loss(self, starts: _Int64s, length: int, /) -> _Int64s: ...

class Sampler:
    def __init__(
        self,
        sources: tuple[_Source, ...],
        shares: list[int],
        order: str,
        seed: int,
        length: int,
        /,
    ) -> None: ...
    def locate(self, sample: int, /) -> tuple[int, int]: ...  # source, start
    def batch(self, first: int, rows: int, next_first: int, /) -> tuple[_Int64s, _Int64s]: ...
