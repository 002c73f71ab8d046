"""The Encoding class: all of tiktoken's methods, and more."""

from __future__ import annotations

from tokmill import _native
from tokmill._base.arguments import (
    check_choice,
    check_threads,
    checked_int,
    native_threads,
    to_utf8,
)
from tokmill._base.caching import cached_property
from tokmill._base.errors import disallowed_special
from tokmill._tokenizer.arrow_columns import read_column, to_list_array
from tokmill._tokenizer.compiled import Tokenizer
from tokmill._tokenizer.decode_stream import DecodeStream
from tokmill._tokenizer.definition import Definition

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Sequence
    from collections.abc import Set as AbstractSet
    from typing import Any, Literal, NoReturn, TypeAlias

    import numpy as np
    from numpy.typing import DTypeLike, NDArray
    from torch import Tensor

    from tokmill._base.files import StrPath
    from tokmill._tokenizer.arrays import FlatSpans
    from tokmill._tokenizer.arrow_columns import Arrow
    from tokmill._tokenizer.compiled import Eot, FlatIds, Specials

    Tokens: TypeAlias = Sequence[int] | NDArray[Any] | Tensor
    Boundary: TypeAlias = Literal["word", "sentence", "paragraph"] | None

__all__ = ["Encoding", "raise_disallowed_special_token"]

_NONE_ALLOWED: AbstractSet[str] = set()
_native.make_immortal(_NONE_ALLOWED)

_UTF8_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))  # of a character in UTF-8

_BOUNDARIES = {
    None: _native.Boundary.NONE,
    "word": _native.Boundary.WORD,
    "sentence": _native.Boundary.SENTENCE,
    "paragraph": _native.Boundary.PARAGRAPH,
}


class Encoding:
    """Turns text into token ids and back. One Encoding is safe to use from many threads.

    >>> ranks = {b"a": 0, b"b": 1, b"ab": 2}
    >>> tiny = Encoding("tiny", pat_str=".+", mergeable_ranks=ranks, special_tokens={})
    >>> tiny.encode("aab")
    [0, 2]

    Args:
        name: What to call it.
        pat_str: The regex, in tiktoken's syntax, that splits text into pieces.
        mergeable_ranks: Each token's bytes and id. Lower ids merge first.
        special_tokens: Each special token's text and id.
        explicit_n_vocab: If given, the ids must be exactly 0 to this number less one.
    """

    def __init__(
        self,
        name: str,
        *,
        pat_str: str,
        mergeable_ranks: dict[bytes, int],
        special_tokens: dict[str, int],
        explicit_n_vocab: int | None = None,
    ) -> None:
        tokens = _native.TokenList.of_dict(mergeable_ranks)
        self._set_up(Definition.of_ranks(name, tokens, pat_str, special_tokens))
        count = len(mergeable_ranks) + len(special_tokens)
        if explicit_n_vocab and not count == self.n_vocab == explicit_n_vocab:
            raise AssertionError(
                f"explicit_n_vocab is {explicit_n_vocab}, but there are {count} tokens "
                f"and the highest id is {self.max_token_value}"
            )

    @classmethod
    def _of(cls, definition: Definition) -> Encoding:
        encoding = cls.__new__(cls)
        encoding._set_up(definition)
        return encoding

    def _set_up(self, definition: Definition) -> None:
        self._tokenizer = tokenizer = Tokenizer(definition)
        self._engine = engine = tokenizer.engine
        # These are plain native functions, which are quicker to call than the engine's methods.
        calls = _native.ShortCalls(engine, tokenizer.resolve_specials)
        decoder = tokenizer.decoder
        self._encode_ordinary = engine.encode_function(tokenizer.added())
        self._encode = calls.make_encode()
        self._encode_to_numpy = calls.make_encode_to_numpy()
        self._encode_batch = calls.make_encode_batch()
        self._count = calls.make_count()
        self._encode_piece = calls.make_encode_piece()
        self._find_token = calls.make_find_token()
        self._decode_text = calls.make_decode_text() if decoder is engine else decoder.decode_text
        self._decode_bytes = (
            calls.make_decode_bytes() if decoder is engine else decoder.decode_bytes
        )
        self._token_bytes = calls.make_token_bytes(as_stored=bool(definition.decoder.steps))
        for shared in (self, self._encode_ordinary, self._encode, self._count, self._decode_text):
            _native.defer_reference_counts(shared)
        self.name = definition.metadata.name
        self.max_token_value = tokenizer.max_id
        # Copies, under tiktoken's names, for other software to read.
        self._special_tokens = definition.special_tokens
        self._special_token_values = set(self._special_tokens.values())

    @property
    def _definition(self) -> Definition:
        return self._tokenizer.definition.named(self.name)

    @cached_property
    def _pat_str(self) -> str:
        from tokmill._tokenizer.as_tiktoken import pat_str

        return pat_str(self._tokenizer)

    @cached_property
    def _mergeable_ranks(self) -> dict[bytes, int]:
        return self._definition.tokens.to_dict()

    def __repr__(self) -> str:
        return f"<Encoding {self.name!r}>"

    # Text to ids.

    def encode_ordinary(self, text: str) -> list[int]:
        """Returns the ids of `text`, in which special tokens are ordinary text.

        >>> enc.encode_ordinary("hello world")
        [31373, 995]
        """
        return self._encode_ordinary(text)

    def encode(
        self,
        text: str,
        *,
        allowed_special: Literal["all"] | AbstractSet[str] = _NONE_ALLOWED,
        disallowed_special: Literal["all"] | Collection[str] = "all",
        add_special_tokens: bool = False,
    ) -> list[int]:
        """Returns the ids of `text`.

        The special tokens in `allowed_special` get their own ids. Any string in
        `disallowed_special` raises ValueError; "all" means every special token that is not
        allowed, and `()` lets those pass as ordinary text. `add_special_tokens` adds those that
        the model puts around a text, such as its begin token.

        >>> enc.encode("hello world<|endoftext|>", allowed_special="all")
        [31373, 995, 50256]
        """
        encode = self._encode  # CPython finds an attribute sooner when it is not called in place
        return encode(text, allowed_special, disallowed_special, add_special_tokens)

    def encode_to_numpy(
        self,
        text: str,
        *,
        allowed_special: Literal["all"] | AbstractSet[str] = set(),
        disallowed_special: Literal["all"] | Collection[str] = "all",
        add_special_tokens: bool = False,
    ) -> NDArray[np.uint32]:
        """Like `encode`, but returns a uint32 array.

        >>> enc.encode_to_numpy("hello world")
        array([31373,   995], dtype=uint32)
        """
        return self._encode_to_numpy(text, allowed_special, disallowed_special, add_special_tokens)

    def encode_ordinary_batch(self, text: list[str], *, num_threads: int = 8) -> list[list[int]]:
        """Returns `encode_ordinary` of each text, using up to `num_threads` cores.

        >>> enc.encode_ordinary_batch(["hello world", "Hi"])
        [[31373, 995], [17250]]
        """
        if self._overrides("encode_ordinary"):
            return [self.encode_ordinary(item) for item in text]
        return self._encode_batch(text, (), (), False, native_threads(num_threads))

    def encode_batch(
        self,
        text: list[str],
        *,
        num_threads: int = 8,
        allowed_special: Literal["all"] | AbstractSet[str] = set(),
        disallowed_special: Literal["all"] | Collection[str] = "all",
        add_special_tokens: bool = False,
    ) -> list[list[int]]:
        """Returns `encode` of each text, using up to `num_threads` cores.

        >>> enc.encode_batch(["hello world", "Hi"])
        [[31373, 995], [17250]]
        """
        if self._overrides("encode"):
            before, after = self._tokenizer.ends(None, add_special_tokens)
            options: Any = {
                "allowed_special": allowed_special,
                "disallowed_special": disallowed_special,
            }
            rows = [self.encode(item, **options) for item in text]
            return [[*before, *row, *after] for row in rows] if add_special_tokens else rows
        threads = native_threads(num_threads)
        return self._encode_batch(
            text, allowed_special, disallowed_special, add_special_tokens, threads
        )

    def encode_batch_flat(
        self,
        texts: Iterable[str] | Arrow,
        *,
        eot: Eot = None,
        dtype: DTypeLike | None = None,
        num_threads: int | None = None,
        allowed_special: Specials = (),
        add_special_tokens: bool = False,
    ) -> FlatIds:
        """Returns arrays `(ids, offsets)`; text i is `ids[offsets[i]:offsets[i + 1]]`.

        This is the fastest way to encode much text. An Arrow column is read in place. `eot` puts
        end-of-text "after" or "before" each text. `dtype` defaults to uint16 where every id fits,
        and else uint32.

        >>> enc.encode_batch_flat(["hello world", "Hi"], eot="after")
        (array([31373,   995, 50256, 17250, 50256], dtype=uint16), array([0, 3, 5]))
        """
        native = read_column(texts)
        added = self._tokenizer.added(allowed_special)
        ends = self._tokenizer.ends(eot, add_special_tokens)
        return self._tokenizer.encode_flat(native, added, ends, dtype, num_threads)

    def encode_batch_arrow(
        self,
        texts: Iterable[str | None] | Arrow,
        *,
        eot: Eot = None,
        dtype: DTypeLike | None = None,
        num_threads: int | None = None,
        allowed_special: Specials = (),
        add_special_tokens: bool = False,
    ) -> Any:
        """Like `encode_batch_flat`, but returns a pyarrow large_list array. Nulls stay null.

        >>> enc.encode_batch_arrow(["hello world", None, "Hi"]).to_pylist()
        [[31373, 995], None, [17250]]
        """
        from tokmill._base.optional import import_extra

        pyarrow = import_extra("pyarrow", "data", "`encode_batch_arrow`")
        native = read_column(texts, keeps_nulls=True)
        added = self._tokenizer.added(allowed_special)
        ends = self._tokenizer.ends(eot, add_special_tokens)
        flat = self._tokenizer.encode_flat(native, added, ends, dtype, num_threads)
        return to_list_array(pyarrow, flat, native.null_rows())

    def encode_padded(
        self,
        texts: Iterable[str] | Arrow,
        *,
        max_length: int | None = None,
        side: Literal["right", "left"] = "right",
        multiple: int = 1,
        pad_id: int | None = None,
        num_threads: int | None = None,
        allowed_special: Specials = (),
        add_special_tokens: bool = False,
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns int64 arrays `(ids, mask)` of shape (B, T). The mask is 0 on padding.

        T is the longest row, rounded up to a `multiple`. A text keeps its first `max_length` ids,
        and is encoded no further. `pad_id` defaults to the pad token, or else to end-of-text.

        >>> ids, mask = enc.encode_padded(["hello world", "Hi"], side="left")
        >>> ids.tolist(), mask.tolist()
        ([[31373, 995], [50256, 17250]], [[1, 1], [0, 1]])
        """
        from tokmill._tokenizer.arrays import encode_padded

        return encode_padded(
            self._tokenizer,
            read_column(texts),
            self._tokenizer.added(allowed_special),
            max_length=max_length,
            side=side,
            multiple=multiple,
            pad_id=pad_id,
            add_special_tokens=add_special_tokens,
            num_threads=num_threads,
        )

    def encode_bytes(self, data: bytes, *, allowed_special: Specials = ()) -> list[int]:
        """Returns the ids of any bytes, valid UTF-8 or not. `decode_bytes` gives them back.

        >>> enc.encode_bytes(bytes([97, 255, 98]))
        [64, 187, 65]
        """
        as_bytes = data if isinstance(data, bytes) else memoryview(data).tobytes()
        texts = _native.Texts.of_objects([as_bytes], allow_bytes=True)
        return self._engine.encode_lists(texts, self._tokenizer.added(allowed_special))[0]

    def encode_with_offsets(
        self, text: str, *, allowed_special: Specials = ()
    ) -> tuple[list[int], list[int]]:
        """Returns the ids, and for each the index in `text` of the character that it starts in.

        >>> enc.encode_with_offsets("hello world")
        ([31373, 995], [0, 5])
        """
        found = self._engine.find_spans(text, self._tokenizer.added(allowed_special))
        return found.ids(), found.starts()

    def encode_with_spans(
        self, text: str, *, allowed_special: Specials = (), add_special_tokens: bool = False
    ) -> tuple[list[int], list[tuple[int, int]], list[int | None]]:
        """Returns the ids, where each token starts and ends in `text`, and the number of its word.

        They equal the offsets and word ids of tokenizers. A token that `add_special_tokens` adds
        has the span (0, 0), and None for its word.

        >>> enc.encode_with_spans("hello tokmill")
        ([31373, 284, 13276, 359], [(0, 5), (5, 8), (8, 10), (10, 13)], [0, 1, 1, 1])
        """
        tokenizer = self._tokenizer
        before, after = tokenizer.ends(None, add_special_tokens)
        found = self._engine.find_spans(text, tokenizer.choices_for_words.get(allowed_special))
        ids = found.ids()
        spans = found.list(tokenizer.trimming(tokenizer.definition.post_processor))
        return (
            before + ids + after,
            [(0, 0)] * len(before) + spans + [(0, 0)] * len(after),
            [*[None] * len(before), *found.words(), *[None] * len(after)],
        )

    def encode_batch_spans(
        self,
        texts: Iterable[str] | Arrow,
        *,
        dtype: DTypeLike | None = None,
        num_threads: int | None = None,
        allowed_special: Specials = (),
        add_special_tokens: bool = False,
    ) -> FlatSpans:
        """Returns arrays `(ids, offsets, spans, word_ids)`: `encode_with_spans`, for much text.

        The first two are those of `encode_batch_flat`. An added special token's word is -1.

        >>> found = enc.encode_batch_spans(["hello world", "Hi"])
        >>> found.spans.tolist(), found.word_ids.tolist()
        ([[0, 5], [5, 11], [0, 2]], [0, 1, 0])
        """
        from tokmill._tokenizer.arrays import FlatSpans

        tokenizer = self._tokenizer
        ids, offsets, spans, words = self._engine.encode_flat_spans(
            read_column(texts),
            tokenizer.choices_for_words.get(allowed_special),
            native_threads(num_threads),
            tokenizer.id_dtype(dtype),
            *tokenizer.ends(None, add_special_tokens),
            tokenizer.trimming(tokenizer.definition.post_processor),
        )
        return FlatSpans(ids, offsets, spans.reshape(-1, 2), words)

    def encode_with_unstable(
        self,
        text: str,
        *,
        allowed_special: Literal["all"] | AbstractSet[str] = set(),
        disallowed_special: Literal["all"] | Collection[str] = "all",
    ) -> tuple[list[int], list[list[int]]]:
        """Returns the ids that more text could not change, and the ways that they might go on.

        >>> stable, completions = enc.encode_with_unstable("hello fanta")
        >>> stable, [enc.decode(ids) for ids in completions if len(ids) == 1][:2]
        ([31373], [' fantasy', ' fantastic'])
        """
        from tokmill._tokenizer.unstable import encode_with_unstable

        added, *_ = self._tokenizer.resolve_specials(
            [text], allowed_special, disallowed_special, False
        )
        return encode_with_unstable(self._tokenizer, text, added)

    def encode_single_token(self, text_or_bytes: str | bytes) -> int:
        """Returns the id of one token, special or not. Raises KeyError if there is none.

        >>> enc.encode_single_token("hello")
        31373
        """
        found = self._find_token(text_or_bytes)
        if found is not None:
            return found
        token = to_utf8(text_or_bytes)
        found = self._tokenizer.added_ids.get(token.decode("utf-8", "surrogateescape"))
        if found is None:
            raise KeyError(token)
        return found

    # Measuring and cutting text.

    def count(
        self, text: str, *, allowed_special: Specials = (), add_special_tokens: bool = False
    ) -> int:
        """Returns how many tokens `text` has, without building their list.

        >>> enc.count("hello world")
        2
        """
        return self._count(text, allowed_special, (), add_special_tokens)

    def count_batch(
        self,
        texts: Iterable[str] | Arrow,
        *,
        num_threads: int | None = None,
        allowed_special: Specials = (),
        add_special_tokens: bool = False,
    ) -> list[int]:
        """Returns `count` of each text.

        >>> enc.count_batch(["hello world", "Hi"])
        [2, 1]
        """
        native = read_column(texts)
        added = self._tokenizer.added(allowed_special)
        counts = self._engine.count(native, added, native_threads(num_threads))
        num_special = sum(map(len, self._tokenizer.ends(None, add_special_tokens)))
        return [count + num_special for count in counts] if num_special else counts

    def truncate(
        self,
        text: str,
        max_tokens: int,
        *,
        keep: Literal["start", "end"] = "start",
        allowed_special: Specials = (),
        add_special_tokens: bool = False,
    ) -> str:
        """Returns as much of the start of `text`, or its end, as encodes to at most `max_tokens`.

        `add_special_tokens` leaves room for those that the model puts around a text.

        >>> enc.truncate("one two three", 2), enc.truncate("one two three", 2, keep="end")
        ('one two', ' two three')
        """
        check_choice(("start", "end"), "keep", keep)
        max_tokens = self._tokenizer.max_text_tokens(max_tokens, add_special_tokens, minimum=0)
        if max_tokens == 0:
            return text[:0]
        added = self._tokenizer.added(allowed_special)
        if keep == "end":
            return text[self._engine.start_of_last_chunk(text, added, max_tokens) :]
        first = self._engine.chunk(text, added, max_tokens, 0, 1, _BOUNDARIES[None])
        return text[: first[0][1]] if first else ""

    def chunk(
        self,
        text: str,
        max_tokens: int,
        overlap: int = 0,
        *,
        boundary: Boundary = None,
        allowed_special: Specials = (),
        add_special_tokens: bool = False,
    ) -> list[str]:
        """Cuts `text` into substrings that each encode to at most `max_tokens` tokens.

        Each repeats the last `overlap` tokens of the one before. With none, they join up to `text`.
        A chunk ends after a "paragraph", "sentence" or "word" if one of that `boundary` fits, and
        else after the next smaller kind. `add_special_tokens` leaves room for those that the model
        puts around a text, so that a chunk fits its embedder.

        >>> enc.chunk("one two three", 2, overlap=1)
        ['one two', ' two three']
        >>> enc.chunk("It rains. We stay in.", 5, boundary="sentence")
        ['It rains.', ' We stay in.']
        """
        spans = self.chunk_spans(
            text,
            max_tokens,
            overlap,
            boundary=boundary,
            allowed_special=allowed_special,
            add_special_tokens=add_special_tokens,
        )
        return [text[start:end] for start, end in spans]

    def chunk_spans(
        self,
        text: str,
        max_tokens: int,
        overlap: int = 0,
        *,
        boundary: Boundary = None,
        allowed_special: Specials = (),
        add_special_tokens: bool = False,
    ) -> list[tuple[int, int]]:
        """Returns where each of `chunk`'s substrings starts and ends, in characters.

        >>> enc.chunk_spans("one two three", 2)
        [(0, 7), (7, 13)]
        """
        check_choice(tuple(_BOUNDARIES), "boundary", boundary)
        room = self._tokenizer.max_text_tokens(max_tokens, add_special_tokens, minimum=1)
        if checked_int(0, "overlap", overlap) >= room:
            less = f", less {max_tokens - room} special token(s)" if room < max_tokens else ""
            raise ValueError(
                f"`overlap={overlap}` must be less than `max_tokens={max_tokens}`{less}"
            )
        added = self._tokenizer.added(allowed_special)
        return self._engine.chunk(text, added, room, overlap, len(text), _BOUNDARIES[boundary])

    # Ids to text.

    def decode(
        self,
        tokens: Tokens,
        errors: str = "replace",
        *,
        skip_unknown: bool = False,
        skip_special_tokens: bool = False,
    ) -> str:
        """Returns the text of a list, array or tensor of ids.

        `errors` says what becomes of bytes that are not UTF-8, as in `bytes.decode`. An id that is
        no token raises KeyError, unless `skip_unknown` is set. A model that puts a space before
        a text takes it off again.

        >>> enc.decode([31373, 995])
        'hello world'
        """
        return self._decode_text(tokens, errors, skip_unknown, skip_special_tokens)

    def decode_bytes(
        self, tokens: Tokens, *, skip_unknown: bool = False, skip_special_tokens: bool = False
    ) -> bytes:
        """Like `decode`, but returns the bytes.

        >>> enc.decode_bytes([31373, 995])
        b'hello world'
        """
        return self._decode_bytes(tokens, skip_unknown, skip_special_tokens, True)

    def decode_single_token_bytes(self, token: int) -> bytes:
        """Returns the bytes of one token. Raises KeyError if there is none.

        >>> enc.decode_single_token_bytes(995)
        b' world'
        """
        return self._token_bytes(token)

    def decode_tokens_bytes(self, tokens: Tokens) -> list[bytes]:
        """Returns the bytes of each token.

        >>> enc.decode_tokens_bytes([31373, 995])
        [b'hello', b' world']
        """
        return [self.decode_single_token_bytes(token) for token in tokens]

    def decode_with_offsets(self, tokens: Tokens) -> tuple[str, list[int]]:
        """Returns the text, and for each token the index of the character that it starts in.

        >>> enc.decode_with_offsets([31373, 995])
        ('hello world', [0, 5])
        """
        ids = list(tokens)
        each_token = self.decode_tokens_bytes(ids)
        if each_token and self._tokenizer.definition.decoder.steps:
            if not self._tokenizer.can_stream:
                raise ValueError(
                    "this tokenizer's decoder may rewrite earlier text, so its tokens have no "
                    "offsets; use `decode`, or `encode_with_spans` on the text"
                )
            stream = self.decode_stream()
            each_token = [stream.push(token).encode() for token in ids]
            each_token[-1] += stream.flush().encode()
        elif each_token and self._tokenizer.definition.decoder.strips != "nothing":
            each_token[0] = self._decode_bytes(ids[:1], False, False, True)
        offsets = []
        length = 0
        for token in each_token:
            starts_inside = token != b"" and token[0] in _UTF8_CONTINUATION_BYTES
            offsets.append(max(0, length - 1) if starts_inside else length)
            length += len(token.translate(None, _UTF8_CONTINUATION_BYTES))
        return b"".join(each_token).decode(), offsets

    def decode_batch(
        self,
        batch: Iterable[Tokens],
        *,
        errors: str = "replace",
        num_threads: int = 8,
        skip_unknown: bool = False,
        skip_special_tokens: bool = False,
    ) -> list[str]:
        """Returns `decode` of each row. Reading the ids needs the GIL, so it uses one thread.

        >>> enc.decode_batch([[31373, 995], [17250]])
        ['hello world', 'Hi']
        """
        check_threads(num_threads)
        skips = {"skip_unknown": skip_unknown, "skip_special_tokens": skip_special_tokens}
        options = {name: True for name in skips if skips[name]}  # a subclass may not know them
        return [self.decode(row, errors=errors, **options) for row in batch]

    def decode_bytes_batch(self, batch: Iterable[Tokens], *, num_threads: int = 8) -> list[bytes]:
        """Returns `decode_bytes` of each row.

        >>> enc.decode_bytes_batch([[31373, 995], [17250]])
        [b'hello world', b'Hi']
        """
        check_threads(num_threads)
        return [self.decode_bytes(row) for row in batch]

    def decode_stream(
        self,
        errors: str = "replace",
        *,
        skip_unknown: bool = False,
        skip_special_tokens: bool = False,
        stop: str | Iterable[str] = (),
        context: Tokens = (),
    ) -> DecodeStream:
        """Returns a decoder for ids that arrive one by one, with `push(ids)` and `flush()`.

        It ends before the first of the `stop` strings. `context` is the prompt's ids, whose text
        is not returned: with them, a first word keeps its space.

        >>> stream = enc.decode_stream()
        >>> [stream.push(token) for token in (31373, 41840, 235)]
        ['hello', '', '👍']
        """
        return DecodeStream(
            self._tokenizer,
            errors,
            skip_unknown=skip_unknown,
            skip_special=skip_special_tokens,
            stop=stop,
            context=context,
        )

    # The vocabulary.

    def token_byte_values(self) -> list[bytes]:
        """Returns the bytes of every ordinary token, sorted.

        >>> enc.token_byte_values()[35:38]
        [b' !', b' !!', b' !=']
        """
        return list(self._tokenizer.sorted_tokens)

    @property
    def eot_token(self) -> int:
        """The id of end-of-text. Raises KeyError if there is none.

        >>> enc.eot_token
        50256
        """
        return self._tokenizer.eot_token

    @property
    def bos_token(self) -> int | None:
        """The id of the token that begins a text, if the model names one.

        >>> enc.bos_token is None
        True
        """
        return self._tokenizer.id_with_role("bos_token")

    @property
    def pad_token(self) -> int | None:
        """The id that pads a batch, if the model names one.

        >>> enc.pad_token is None
        True
        """
        return self._tokenizer.id_with_role("pad_token")

    def with_special_tokens(self, tokens: Iterable[str]) -> Encoding:
        """Returns a new Encoding with these special tokens too. New ones take the next free ids.

        >>> enc.with_special_tokens(["<|tool|>"]).encode("<|tool|>", allowed_special="all")
        [50257]
        """
        ids = self._tokenizer.assign_ids(tokens, self._find_token)
        return Encoding._of(self._definition.with_special_tokens(ids))

    @cached_property
    def special_tokens_set(self) -> set[str]:
        """The text of every special token.

        >>> enc.special_tokens_set
        {'<|endoftext|>'}
        """
        return set(self._special_tokens)

    def is_special_token(self, token: int) -> bool:
        """Returns whether an id is a special token's.

        >>> enc.is_special_token(50256)
        True
        """
        assert isinstance(token, int)
        return token in self._special_token_values

    @property
    def n_vocab(self) -> int:
        """One more than the highest id.

        >>> enc.n_vocab
        50257
        """
        return self.max_token_value + 1

    def padded_n_vocab(self, multiple: int = 64) -> int:
        """Returns `n_vocab` rounded up to a multiple: a faster size for a model's output layer.

        >>> enc.padded_n_vocab()
        50304
        """
        missing = -self.n_vocab % checked_int(1, "multiple", multiple)
        return self.n_vocab + missing

    def token_lengths(self) -> NDArray[np.int64]:
        """Returns the bytes of text that each id stands for, with 0 for special and unused ids.

        >>> int(enc.token_lengths()[enc.encode("naïve café")].sum())
        12
        """
        from tokmill._tokenizer.vocabulary import token_lengths

        return token_lengths(self._tokenizer)

    def old_ids(self, base: Encoding) -> dict[int, list[int]]:
        """For each id that this encoding adds to `base`, returns the ids that `base` has for it.

        The list is empty for a token that `base` cannot encode.

        >>> extended = tokmill.train_from_iterator([" tokmill"], 50258, base=enc)
        >>> extended.old_ids(enc)
        {50257: [284, 13276]}
        """
        from tokmill._tokenizer.vocabulary import old_ids

        if not isinstance(base, Encoding):
            raise TypeError(f"`base` must be an Encoding, not {type(base).__name__}")
        return old_ids(self._tokenizer, base._tokenizer)

    def save(
        self, path: StrPath, format: Literal["tokmill", "tiktoken", "huggingface"] | None = None
    ) -> None:
        """Writes a file for `load_encoding`: our own format, a rank file or a tokenizer.json.

        With no `format`, a name that ends in `tokenizer.json` or `.tiktoken` gets that format, and
        any other name gets our own.

        >>> enc.save("mine.tokmill")
        >>> tokmill.load_encoding("mine.tokmill").encode("hello world")
        [31373, 995]
        """
        from tokmill._formats.table import save

        save(self._definition, path, format)

    def save_pretrained(self, folder: StrPath) -> None:
        """Writes all that transformers' AutoTokenizer needs to give the same ids.

        >>> enc.save_pretrained("my-model")
        >>> tokmill.load_encoding("my-model").eot_token
        50256
        """
        from tokmill._formats.huggingface.pretrained import save_pretrained

        save_pretrained(self._definition, folder)

    # Private methods of tiktoken's that other libraries call, and pickling.

    def _encode_single_piece(self, text_or_bytes: str | bytes) -> list[int]:
        return self._encode_piece(text_or_bytes)

    def _encode_only_native_bpe(self, text: str) -> list[int]:
        return self._encode_ordinary(text)

    def _encode_bytes(self, text: bytes) -> list[int]:
        from tokmill._tokenizer.unstable import encode_cut_bytes

        return encode_cut_bytes(self._tokenizer, text)

    def _overrides(self, method: str) -> bool:
        """Returns whether a subclass or a patch has replaced `method`.

        In tiktoken a batch goes through the single call, so a patch or an override counts.
        """
        return method in vars(self) or getattr(type(self), method) is not _OWN_METHODS[method]

    def __getstate__(self) -> object:
        from tokmill._formats.saved import to_pickle_state
        from tokmill.registry import ENCODINGS

        is_registered = ENCODINGS.get(self.name) is self
        return self.name if is_registered else to_pickle_state(self._definition)

    def __setstate__(self, value: Any) -> None:
        from tokmill._formats.saved import from_pickle_state
        from tokmill.registry import get_encoding

        if isinstance(value, str):
            self.__dict__.update(vars(get_encoding(value)))
        elif "version" in value:
            self._set_up(from_pickle_state(value))
        else:  # tiktoken made this pickle, of the constructor's arguments
            Encoding.__init__(self, **value)


def raise_disallowed_special_token(token: str) -> NoReturn:
    """Raises the ValueError for text that holds a disallowed special token.

    >>> raise_disallowed_special_token("<s>")
    Traceback (most recent call last):
    ValueError: Encountered text corresponding to disallowed special token '<s>'...
    """
    raise disallowed_special(token)


_OWN_METHODS = dict(vars(Encoding))


# The rest of the package uses these three, and never an Encoding's private attributes.


def encoding_of(definition: Definition) -> Encoding:
    return Encoding._of(definition)


def definition_of(encoding: Encoding) -> Definition:
    return encoding._definition


def tokenizer_of(encoding: Encoding) -> Tokenizer:
    if not isinstance(encoding, Encoding):
        raise TypeError(
            f"a tokmill Encoding is needed, and not a {type(encoding).__name__}; "
            "`tokmill.load_encoding` makes one"
        )
    return encoding._tokenizer
