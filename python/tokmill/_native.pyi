import builtins
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, TypeAlias, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Buffer

_Bytes: TypeAlias = Buffer | NDArray[Any]
_Int64s: TypeAlias = NDArray[np.int64]
_Joined: TypeAlias = tuple[NDArray[np.uint8], _Int64s]  # texts' bytes, and their offsets

def kernel() -> str: ...
def choose_kernel(name: str) -> None: ...
def available_kernels() -> list[str]: ...
def valid_utf8_prefix(data: _Bytes) -> int: ...
def has_surrogates(text: str) -> bool: ...
def defer_reference_counts(value: object) -> None: ...
def make_immortal(value: object) -> None: ...
def stack_rows(rows: list[list[int]], width: int) -> _Int64s: ...
def map_file(path: os.PathLike[str]) -> NDArray[np.uint8]: ...

# Returns the texts, the number of each one's line from 0, and how many lines and bytes were taken.
# Last, for each other field: its values as lines of JSON, and whether any record had it.
def extract_json_field(
    runs: Sequence[_Bytes], field: str, other_fields: Sequence[str] = ()
) -> tuple[_Joined, _Int64s, int, int, list[tuple[_Joined, bool]]]: ...

# Returns the first four of the same, for the texts that a separator ends.
def split_documents(
    text: _Bytes, separator: bytes, ending: bytes
) -> tuple[_Joined, _Int64s, int, int]: ...
def take_texts(data: _Bytes, offsets: _Int64s, indexes: _Int64s) -> _Joined: ...

# Takes paths and sizes. Returns the bytes and the offsets of the files before the first odd one.
def read_plain_files(files: Sequence[tuple[str, int]]) -> _Joined: ...
def count_line_ends(text: _Bytes) -> int: ...
def end_of_json_value(text: _Bytes) -> int | None: ...
def thread_count(wanted: int) -> int: ...
def set_thread_limit(limit: int) -> None: ...
def cpu_quota(root: str) -> int | None: ...

class Texts:
    def has_surrogates(self) -> bool: ...
    @staticmethod
    def of_objects(
        texts: Iterable[str | bytes | None], allow_bytes: bool = False, allow_none: bool = False
    ) -> Texts: ...
    @staticmethod
    def of_arrow(source: object) -> Texts | None: ...
    def null_rows(self) -> list[int]: ...
    @staticmethod
    def of_buffer(data: _Bytes, offsets: _Int64s, starts_document: bool = True) -> Texts: ...

class TokenList:
    @staticmethod
    def of_pairs(pairs: Iterable[tuple[bytes, int]]) -> TokenList: ...
    @staticmethod
    def of_dict(ranks: dict[bytes, int]) -> TokenList: ...
    @staticmethod
    def of_rank_file(file: bytes) -> TokenList: ...
    def to_dict(self) -> dict[bytes, int]: ...
    def to_pairs(self) -> list[tuple[bytes, int]]: ...
    def to_rank_file(self) -> bytes: ...
    def max_id(self) -> int: ...
    def __len__(self) -> int: ...

# A triple is the ids of the left token, the right one, and the one that they make.
class MergeList:
    def __init__(self, triples: Sequence[Sequence[int]]) -> None: ...
    def to_triples(self) -> list[list[int]]: ...
    def __len__(self) -> int: ...

# Each of `merges` is two names joined, with the size of the first in place of an id.
class NamedTokens:
    def to_dict(self) -> dict[str, int]: ...
    def by_id(self) -> NamesById: ...
    def __init__(self, names: TokenList, merges: TokenList, prefix_size: int = 0) -> None: ...
    def id_of(self, name: bytes) -> int | None: ...
    def is_in_a_merge(self, name: bytes) -> bool: ...
    def to_byte_vocabulary(
        self, is_byte_level: bool, space_symbol: str, left_out: Sequence[bytes]
    ) -> tuple[TokenList, MergeList, TokenList]: ...  # last, the names that stand for no bytes
    def __len__(self) -> int: ...

BYTE_ALPHABET: str  # GPT-2's printable character for each byte

# Returns the names, a Unigram model's scores as float64s, and the rest of the file.
def read_tokenizer_json(
    file: bytes, rounds_correctly: bool = False
) -> tuple[NamedTokens, bytes, bytes] | None: ...

class Fallback:
    def __init__(
        self, byte_ids: Sequence[int | None], unknown: int | None, fuses_unknown: bool
    ) -> None: ...

class WordPieceOptions:
    def __init__(
        self,
        unknown: int | None,
        prefix: bytes,
        max_chars: int,
        special_ids: Sequence[int],
        over_chars: bool,
    ) -> None: ...

class UnigramOptions:
    def __init__(
        self,
        scores: bytes,
        unknown_score: float,
        single_precision: bool,
        fallback: Fallback,
        special_ids: Sequence[int],
        over_chars: bool,
    ) -> None: ...

class MergeRules:
    def __init__(
        self,
        merges: MergeList | None,
        priorities: Sequence[int],
        whole_pieces: bool,
        over_chars: bool,
        fallback: Fallback,
    ) -> None: ...

class Strip:
    NOTHING: ClassVar[Strip]
    ONE_SPACE: ClassVar[Strip]
    SPACES_OF_FIRST_TOKEN: ClassVar[Strip]

class DecodeRules:
    def __init__(
        self,
        strip: Strip,
        special_ids: Sequence[int],
        byte_ids: Sequence[int],
        literal_space_ids: Sequence[int],
        text_overrides: dict[int, bytes],
        word_prefix: bytes | None,
        cleans_up: bool,
    ) -> None: ...

class Normalizer: ...

class Prepend(Normalizer):
    def __init__(self, prefix: bytes) -> None: ...

class Replace(Normalizer):
    def __init__(self, old: bytes, new: bytes) -> None: ...

class SentencePieceRules(Normalizer):
    def __init__(
        self, char_map: bytes, kept: Sequence[bytes], dummy_prefix: bool, squeezes_spaces: bool
    ) -> None: ...

class TrimEnd(Normalizer):
    def __init__(self) -> None: ...

class UnicodeForm(Normalizer):
    def __init__(self, composes: bool, for_compatibility: bool) -> None: ...

class EachChar(Normalizer):
    @staticmethod
    def lowercase() -> EachChar: ...
    @staticmethod
    def strip_accents() -> EachChar: ...
    @staticmethod
    def nmt() -> EachChar: ...
    @staticmethod
    def printable_bytes() -> EachChar: ...

class BertNormalizer(Normalizer):
    def __init__(
        self, cleans: bool, spaces_cjk: bool, strips_accents: bool, lowercases: bool
    ) -> None: ...

class Precompiled(Normalizer):
    def __init__(self, char_map: bytes) -> None: ...

class StripSpace(Normalizer):
    def __init__(self, left: bool, right: bool) -> None: ...

class ReplaceMatches(Normalizer):
    def __init__(self, finder: RegexSplit, matched: CharSet, new: bytes) -> None: ...

class PreTokenizer: ...

class WordSplit(PreTokenizer):
    def __init__(self, isolates_punctuation: bool) -> None: ...

class SpacedWords(PreTokenizer):
    def __init__(self, space_symbol: str) -> None: ...

class ScriptSplit(PreTokenizer):
    def __init__(self, space_as: str) -> None: ...

class Prefix:
    EACH_PIECE: ClassVar[Prefix]
    FIRST_OF_DOCUMENT: ClassVar[Prefix]
    NO_PIECE: ClassVar[Prefix]

class Metaspace(PreTokenizer):
    def __init__(self, space_symbol: str, prefix: Prefix, splits: bool, is_first: bool) -> None: ...

# `flips` are the code points at which membership changes. The length is the number of ranges.
class CharSet:
    def __init__(self, flips: Sequence[int]) -> None: ...
    def flips(self) -> list[int]: ...
    def __len__(self) -> int: ...
    def __contains__(self, code: int) -> bool: ...
    def __or__(self, other: CharSet) -> CharSet: ...
    def __and__(self, other: CharSet) -> CharSet: ...
    def __xor__(self, other: CharSet) -> CharSet: ...
    def __invert__(self) -> CharSet: ...

class Regex:
    @staticmethod
    def one_of(chars: CharSet) -> Regex: ...
    @staticmethod
    def sequence(items: Sequence[Regex]) -> Regex: ...
    @staticmethod
    def choice(items: Sequence[Regex]) -> Regex: ...
    @staticmethod
    def repeat(item: Regex, least: int, most: int | None, greedy: bool) -> Regex: ...
    @staticmethod
    def atomic(item: Regex) -> Regex: ...
    @staticmethod
    def look_ahead(item: Regex, negated: bool) -> Regex: ...
    @staticmethod
    def look_behind(chars: CharSet, negated: bool) -> Regex: ...

class PatternTooLarge(ValueError): ...

class Behavior:
    ISOLATED: ClassVar[Behavior]
    REMOVED: ClassVar[Behavior]
    CONTIGUOUS: ClassVar[Behavior]
    MERGED_WITH_PREVIOUS: ClassVar[Behavior]
    MERGED_WITH_NEXT: ClassVar[Behavior]

class RegexSplit(PreTokenizer):
    def __init__(
        self,
        regex: Regex,
        behavior: Behavior,
        invert: bool,
        byte_chars: Sequence[int] | None,
        use_tables: bool = True,
        space_as: str = " ",
    ) -> None: ...
    def has_tables(self) -> bool: ...
    def splits_like(self, other: RegexSplit) -> bool: ...

class Family:
    GPT2: ClassVar[Family]
    CL100K: ClassVar[Family]
    O200K: ClassVar[Family]
    DEEPSEEK: ClassVar[Family]

class GrammarSplit(PreTokenizer):
    def __init__(
        self,
        family: Family,
        max_digits: int,
        contractions: bool,
        marks_in_words: bool,
        slash_in_tail: bool,
        han_apart: bool,
        whole_trailing_space: bool,
    ) -> None: ...

class PythonSplit(PreTokenizer):
    def __init__(self, find_spans: Callable[[str], list[int]], over_bytes: bool) -> None: ...

class AddedToken:
    def __init__(
        self,
        text: str | bytes,
        id: int,
        lstrip: bool = False,
        rstrip: bool = False,
        spares_spaces: bool = False,
        single_word: bool = False,
        original_text: str = "",
    ) -> None: ...

# `actions` has a byte for each token: 0 to ignore it, 1 to find it, and 2 to skip it.
class AddedTokenSet:
    def __init__(self, tokens: list[AddedToken]) -> None: ...
    def with_actions(self, actions: _Bytes) -> AddedTokenSet: ...

class AddedTokens:
    def __init__(
        self,
        allowed: AddedTokenSet | list[AddedToken],
        allowed_after_normalizing: AddedTokenSet = ...,
        disallowed: AddedTokenSet = ...,
        unprefixed: AddedTokenSet = ...,
    ) -> None: ...

class Boundary:
    NONE: ClassVar[Boundary]
    WORD: ClassVar[Boundary]
    SENTENCE: ClassVar[Boundary]
    PARAGRAPH: ClassVar[Boundary]

class Trimming:
    def __init__(
        self, spares_first_space: bool, is_byte_level: bool, has_space_symbol: bool
    ) -> None: ...

class Spans:
    def ids(self) -> builtins.list[int]: ...
    def starts(self) -> builtins.list[int]: ...
    def words(self) -> builtins.list[int]: ...
    def list(self, trimming: Trimming | None) -> builtins.list[tuple[int, int]]: ...

class Pipeline:
    def __init__(
        self, normalizers: Sequence[Normalizer], pre_tokenizers: Sequence[PreTokenizer]
    ) -> None: ...
    def normalize(self, text: str, starts_segment: bool) -> bytes: ...
    def pieces(
        self, text: str | bytes, added: AddedTokens, starts_document: bool = True
    ) -> list[bytes | int]: ...
    def last_cut(self, data: _Bytes, added: AddedTokens, at_most: int = ...) -> int: ...

# Wherever a number of threads is taken, 0 means one for each core.
class Completer:
    def __init__(self, tokens: TokenList, whole_pieces: bool) -> None: ...

class Engine:
    @staticmethod
    def of_bpe(
        tokens: TokenList,
        others: TokenList,
        rules: MergeRules,
        pipeline: Pipeline,
        decode_rules: DecodeRules,
        prefix: bytes,
        suffix: bytes,
    ) -> Engine: ...
    @staticmethod
    def of_wordpiece(
        tokens: TokenList,
        others: TokenList,
        options: WordPieceOptions,
        pipeline: Pipeline,
        decode_rules: DecodeRules,
    ) -> Engine: ...
    @staticmethod
    def of_unigram(
        tokens: TokenList,
        others: TokenList,
        options: UnigramOptions,
        pipeline: Pipeline,
        decode_rules: DecodeRules,
    ) -> Engine: ...
    def merges_in_two_steps(self) -> bool: ...
    def isolates(self, byte: int) -> bool: ...
    def pipeline(self) -> Pipeline: ...
    def encode(self, text: str, added: AddedTokens) -> list[int]: ...
    def encode_function(self, added: AddedTokens) -> Callable[[str], list[int]]: ...
    def encode_lists(
        self,
        texts: Texts,
        added: AddedTokens,
        threads: int = 0,
        before_each: Sequence[int] = (),
        after_each: Sequence[int] = (),
        max_ids: int | None = None,
    ) -> list[list[int]]: ...
    def encode_flat(
        self,
        texts: Texts,
        added: AddedTokens,
        threads: int,
        dtype: np.dtype[Any],
        before_each: Sequence[int],
        after_each: Sequence[int],
        max_ids: int | None = None,
    ) -> tuple[NDArray[Any], _Int64s]: ...
    # Returns the rows and their mask.
    def encode_padded(
        self,
        texts: Texts,
        added: AddedTokens,
        threads: int,
        before_each: Sequence[int],
        after_each: Sequence[int],
        max_ids: int | None,
        pads_left: bool,
        multiple: int,
        pad_id: int,
    ) -> tuple[_Int64s, _Int64s]: ...
    # Returns the ids end to end, how many each text has, and the mask.
    def encode_with_masks(
        self,
        texts: Texts,
        learned: Sequence[Sequence[tuple[int, int]]],
        exempt: Sequence[Sequence[int]],
        added: AddedTokens,
        threads: int,
        only_verbatim: bool = False,
    ) -> tuple[NDArray[np.uint32], _Int64s, NDArray[np.uint8]]: ...
    def find_spans(self, text: str, added: AddedTokens) -> Spans: ...
    # Returns the ids and their offsets, the spans' starts and ends in turn, and the word ids.
    def encode_flat_spans(
        self,
        texts: Texts,
        added: AddedTokens,
        threads: int,
        dtype: np.dtype[Any],
        before_each: Sequence[int],
        after_each: Sequence[int],
        trimming: Trimming | None,
    ) -> tuple[NDArray[Any], _Int64s, NDArray[np.int32], NDArray[np.int32]]: ...
    def encode_piece(self, piece: bytes) -> list[int]: ...
    def complete(
        self, completer: Completer, tail: bytes, added: AddedTokens
    ) -> list[list[int]]: ...
    def count(self, texts: Texts, added: AddedTokens, threads: int = 0) -> list[int]: ...
    def chunk(
        self,
        text: str,
        added: AddedTokens,
        max_tokens: int,
        overlap: int,
        max_chunks: int,
        boundary: Boundary,
    ) -> list[tuple[int, int]]: ...
    def start_of_last_chunk(self, text: str, added: AddedTokens, max_tokens: int) -> int: ...
    def decode_bytes(
        self,
        tokens: object,
        skip_unknown: bool = False,
        skip_special: bool = False,
        starts_text: bool = False,
    ) -> bytes: ...
    def decode_text(
        self, tokens: object, errors: str, skip_unknown: bool, skip_special: bool
    ) -> str: ...
    def find_token(self, token: bytes) -> int | None: ...
    def merges(self) -> MergeList: ...

# Makes functions that take the arguments of Encoding's methods, by position.
class ShortCalls:
    def __init__(
        self,
        engine: Engine,
        interpret: Callable[..., tuple[AddedTokens, list[int], list[int], bool]],
    ) -> None: ...
    # The text, `allowed_special`, `disallowed_special` and `add_special_tokens`.
    def make_encode(self) -> Callable[[str, object, object, bool], list[int]]: ...
    def make_encode_to_numpy(self) -> Callable[[str, object, object, bool], NDArray[np.uint32]]: ...
    def make_count(self) -> Callable[[str, object, object, bool], int]: ...
    # The same, and the number of threads.
    def make_encode_batch(
        self,
    ) -> Callable[[Iterable[str], object, object, bool, int], list[list[int]]]: ...
    def make_token_bytes(self, as_stored: bool) -> Callable[[int], bytes]: ...
    # These are as Engine's methods.
    def make_decode_text(self) -> Callable[[object, str, bool, bool], str]: ...
    def make_decode_bytes(self) -> Callable[[object, bool, bool, bool], bytes]: ...
    def make_encode_piece(self) -> Callable[[str | bytes], list[int]]: ...
    def make_find_token(self) -> Callable[[str | bytes], int | None]: ...

class PieceTable:
    def __init__(self) -> None: ...
    def add_counted(self, pieces: Texts, counts: list[int]) -> None: ...
    def absorb(self, other: PieceTable, times: int) -> None: ...  # which empties the other
    def to_arrays(self) -> tuple[bytes, _Int64s, _Int64s]: ...  # pieces, offsets, counts
    def total_bytes(self) -> int: ...
    def count_units(self, are_chars: bool, min_count: int) -> dict[bytes, int]: ...
    def __len__(self) -> int: ...

class PieceCounter:
    def __init__(self, pipeline: Pipeline, added: AddedTokens, threads: int) -> None: ...
    def add_texts(self, texts: Texts) -> None: ...
    def add_texts_to(self, table: int, texts: Texts) -> None: ...
    def tables(self) -> int: ...
    def take(self) -> PieceTable: ...

class TrainOptions:
    def __init__(
        self,
        merges: int,
        greatest_bytes_win: bool,
        min_frequency: int,
        min_piece_count: int,
        max_token_size: int,
        max_words: int,
        whole_characters: bool,
        reserved: list[bytes],
        threads: int,
    ) -> None: ...

class Trainer:
    def __init__(
        self,
        pieces: PieceTable,  # which it empties
        tokens: TokenList,
        rules: MergeRules,
        id_count: int,
        options: TrainOptions,
    ) -> None: ...
    def learn_merges(self, count: int) -> list[tuple[int, int, int]]: ...  # left, right, count
    def token_bytes(self, id: int) -> bytes: ...
    def tokens(self) -> TokenList: ...

class TokenStream:
    def __init__(self, extents: Iterable[_Bytes], id_size: int, signed: bool) -> None: ...
    def __len__(self) -> int: ...
    def copy(self, start: int, count: int) -> NDArray[np.uint8]: ...
    def starts_with_loss(self, starts: _Int64s, length: int) -> _Int64s: ...

MAX_PACKED_LENGTH: int

class TooLong:
    TRUNCATE: ClassVar[TooLong]
    SPLIT: ClassVar[TooLong]
    OVERLAP: ClassVar[TooLong]
    SKIP: ClassVar[TooLong]

class PackingCounts:
    @property
    def truncated(self) -> int: ...
    @property
    def split(self) -> int: ...
    @property
    def skipped(self) -> int: ...
    @property
    def too_long(self) -> int: ...
    @property
    def longest(self) -> int: ...
    @property
    def tokens(self) -> int: ...

# Each shard is its number of tokens, and where its documents end.
class Packing:
    def __init__(
        self,
        shards: Sequence[tuple[int, _Int64s]],
        loss_mask: TokenStream | None,
        length: int,
        too_long: TooLong,
        shares_rows: bool,
        appended_at: Sequence[int] = (),
    ) -> None: ...
    # Its segments lie end to end from the start of a stream.
    @staticmethod
    def of_one_row(lengths: Sequence[int]) -> Packing: ...
    def __len__(self) -> int: ...
    def counts(self) -> PackingCounts: ...

# Returns where documents start and the last one ends, and the longest's length with no dimension.
def packed_edges(position_ids: _Int64s) -> tuple[NDArray[np.int32], _Int64s]: ...

class Form:
    SHIFTED: ClassVar[Form]
    PACKED: ClassVar[Form]
    PADDED: ClassVar[Form]

class RowWriter:
    def __init__(self, form: Form, length: int, pad_id: int = 0) -> None: ...

class Rows:
    # `starts` replaces the stride unless it is empty.
    @staticmethod
    def of_windows(
        tokens: TokenStream, loss_mask: TokenStream | None, size: int, stride: int, starts: _Int64s
    ) -> Rows: ...
    @staticmethod
    def of_packing(
        tokens: TokenStream, loss_mask: TokenStream | None, packing: Packing
    ) -> Rows: ...
    def segments(self, row: int) -> list[tuple[int, int]]: ...  # each a start and a length
    def read(self, rows: Sequence[int], writer: RowWriter) -> tuple[_Int64s, ...]: ...

class Order:
    RANDOM: ClassVar[Order]
    SHUFFLED: ClassVar[Order]
    SEQUENTIAL: ClassVar[Order]

class StoreRows:
    def __init__(
        self, rows: int, stream: int, taken: int, earlier_sizes: Sequence[int] = ()
    ) -> None: ...

class TreeNode:
    def __init__(self, share: int, left: int, right: int, head_start: int = 0) -> None: ...

ONE_SAMPLE: int  # the unit of what a store is owed, and the largest weight
MAX_SCHEDULED_STEP: int

class WeightStage:
    def __init__(self, step: int, first: Sequence[int], last: Sequence[int]) -> None: ...

class WeightSchedule:
    def __init__(
        self, stages: Sequence[WeightStage], start_step: int, batch: int, owed: Sequence[int]
    ) -> None: ...
    def tally_after(self, steps: int) -> tuple[list[int], list[int]]: ...  # taken, and owed

class RowPicker:
    def __init__(
        self,
        stores: list[StoreRows],
        nodes: list[TreeNode],
        order: Order,
        seed: int,
        batch_size: int,
        first_step: int = 0,
        weights: WeightSchedule | None = None,
    ) -> None: ...
    def pick(self, sample: int) -> tuple[int, int]: ...  # which store, and which of its rows

class Sampler:
    def __init__(self, stores: list[Rows], picker: RowPicker, writer: RowWriter) -> None: ...
    def batch(self, first: int, rows: int, next_first: int) -> tuple[_Int64s, ...]: ...

class NamesById:
    def get(self, id: int) -> str | None: ...

@final
class Encoding:
    def __init__(self) -> None: ...
    def __len__(self) -> int: ...
    @staticmethod
    def merge(encodings: Sequence[Encoding], growing_offsets: bool = True) -> Encoding: ...
    @property
    def ids(self) -> list[int]: ...
    @property
    def type_ids(self) -> list[int]: ...
    @property
    def attention_mask(self) -> list[int]: ...
    @property
    def special_tokens_mask(self) -> list[int]: ...
    @property
    def tokens(self) -> list[str]: ...
    @property
    def offsets(self) -> list[tuple[int, int]]: ...
    @property
    def word_ids(self) -> list[int | None]: ...
    @property
    def words(self) -> list[int | None]: ...
    @property
    def sequence_ids(self) -> list[int | None]: ...
    @property
    def overflowing(self) -> list[Encoding]: ...
    @property
    def n_sequences(self) -> int: ...
    def token_to_sequence(self, token_index: int) -> int | None: ...
    def token_to_word(self, token_index: int) -> int | None: ...
    def token_to_chars(self, token_index: int) -> tuple[int, int] | None: ...
    def word_to_tokens(
        self, word_index: int, sequence_index: int = 0
    ) -> tuple[int, int] | None: ...
    def word_to_chars(self, word_index: int, sequence_index: int = 0) -> tuple[int, int] | None: ...
    def char_to_token(self, char_pos: int, sequence_index: int = 0) -> int | None: ...
    def char_to_word(self, char_pos: int, sequence_index: int = 0) -> int | None: ...
    def set_sequence_id(self, sequence_id: int) -> None: ...
    def truncate(self, max_length: int, stride: int = 0, direction: str = "right") -> None: ...
    def pad(
        self,
        length: int,
        direction: str = "right",
        pad_id: int = 0,
        pad_type_id: int = 0,
        pad_token: str = "[PAD]",
    ) -> None: ...

class Slot:
    @staticmethod
    def of_text(text: int, type_id: int) -> Slot: ...
    @staticmethod
    def of_special(ids: list[int], names: list[str], type_id: int) -> Slot: ...

class Processor:
    @staticmethod
    def byte_level(trims_offsets: bool, spares_first_space: bool) -> Processor: ...
    # `cls` and `sep` are each a name and an id.
    @staticmethod
    def bert(
        cls: Sequence[Any],
        sep: Sequence[Any],
        trims_offsets: bool = False,
        spares_first_space: bool = False,
    ) -> Processor: ...
    @staticmethod
    def roberta(
        cls: Sequence[Any], sep: Sequence[Any], trims_offsets: bool, spares_first_space: bool
    ) -> Processor: ...
    @staticmethod
    def template(single: list[Slot], pair: list[Slot]) -> Processor: ...

class Processors:
    def __init__(self, steps: list[Processor] | None) -> None: ...
    def count_special_tokens(self, is_pair: bool) -> int: ...

class Truncation:
    def __init__(self, max_length: int, stride: int, strategy: str, direction: str) -> None: ...

class Padding:
    def __init__(
        self,
        length: int | None,
        pad_to_multiple_of: int | None,
        pad_id: int,
        pad_token: str,
        pad_type_id: int,
        direction: str,
    ) -> None: ...

class Layout:
    def __init__(
        self,
        processors: Processors,
        truncation: Truncation | None = None,
        padding: Padding | None = None,
    ) -> None: ...
    def post_process(
        self, first: Encoding, second: Encoding | None, add_special_tokens: bool
    ) -> Encoding: ...

class NamingEngine:
    def __init__(
        self,
        engine: Engine,
        added: AddedTokens,
        added_for_words: AddedTokens,
        names: NamesById,
        takes_any_text: bool,
        is_byte_level: bool,
        space_symbol: str,
        space_symbols_of_added: dict[int, str],
    ) -> None: ...
    def encode(
        self,
        layout: Layout,
        first: object,
        second: object,
        is_split: bool,
        add_special_tokens: bool,
    ) -> Encoding: ...
    def encode_batch(
        self,
        layout: Layout,
        inputs: object,
        is_split: bool,
        add_special_tokens: bool,
        ids_only: bool = False,
    ) -> list[Encoding]: ...

# Curation. Where nothing is found, a result is -1.

MAX_NGRAM: int
MAX_BANDS: int

_Strings: TypeAlias = tuple[_Bytes, _Int64s]  # some bytes, and where each string starts

# Each special token becomes a space.
def decode_documents(engine: Engine, ids: _Strings, id_size: int) -> _Joined: ...
def hash_texts(texts: _Strings) -> NDArray[np.uint64]: ...  # two numbers for each

# A row for each text. It is all 0 if the text is too short for a shingle.
def band_keys(texts: _Strings, salts: _Int64s, similarity: float) -> NDArray[np.uint64]: ...
def split_mix(states: NDArray[np.uint64]) -> NDArray[np.uint64]: ...
def prompt_keys(prompts: _Strings) -> _Int64s: ...

# Each key is a row. Returns for each the number of the first row that equals it.
def first_equal_keys(keys: NDArray[np.uint64]) -> _Int64s: ...

class EvaluationIndex:
    def __init__(self, items: _Strings, ngram: int, least_words: int) -> None: ...
    def items_too_short(self) -> int: ...
    def find(self, texts: _Strings) -> _Int64s: ...

class NearDuplicateIndex:
    def __init__(self, similarity: float) -> None: ...
    # Returns for each document the number of a kept one that it is near.
    def add(
        self,
        texts: _Strings,
        answers: Sequence[_Strings],
        numbers: _Int64s,
        salts: _Int64s,
        shared_bands: _Int64s,
        first_removable: int,
    ) -> _Int64s: ...

class DisjointSets:
    def __init__(self, size: int) -> None: ...
    def join(self, firsts: _Int64s, seconds: _Int64s) -> None: ...
    def roots_of(self, numbers: _Int64s) -> _Int64s: ...
