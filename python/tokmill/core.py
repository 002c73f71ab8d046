"""The Encoding class: all of tiktoken's methods, and more."""

from __future__ import annotations

from functools import cached_property

from tokmill import _native
from tokmill._arguments import at_least, native_threads, refuse_single_text, to_utf8
from tokmill._codec import Codec
from tokmill._decode_stream import DecodeStream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Sequence
    from collections.abc import Set as AbstractSet
    from typing import Any, Literal, NoReturn, TypeAlias

    import numpy as np
    from numpy.typing import DTypeLike, NDArray
    from torch import Tensor

    from tokmill._codec import Dialect, Eot, FlatIds, Specials
    from tokmill._files import StrPath

    Tokens: TypeAlias = Sequence[int] | NDArray[Any] | Tensor

__all__ = ["Encoding", "raise_disallowed_special_token"]

_PICKLE_VERSION = 1


class Encoding:
    """Turns text into token ids and back. One Encoding is safe to use from many threads.

    Args:
        name: What to call it.
        pat_str: The regex, in tiktoken's dialect, that splits text into pieces.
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
        self._set_up(name, pat_str, _native.TokenList.of_dict(mergeable_ranks), special_tokens, {})
        self._mergeable_ranks = mergeable_ranks
        count = len(mergeable_ranks) + len(special_tokens)
        if explicit_n_vocab and not count == self.n_vocab == explicit_n_vocab:
            raise AssertionError(
                f"explicit_n_vocab is {explicit_n_vocab}, but there are {count} tokens "
                f"and the highest id is {self.max_token_value}"
            )

    @classmethod
    def _from_tokens(
        cls,
        name: str,
        pattern: str,
        tokens: _native.TokenList,
        special_tokens: dict[str, int],
        dialect: Dialect,
    ) -> Encoding:
        """Builds one without the dict of ranks, which would take longer than all the rest."""
        encoding = cls.__new__(cls)
        encoding._set_up(name, pattern, tokens, special_tokens, dialect)
        return encoding

    def _set_up(
        self,
        name: str,
        pattern: str,
        tokens: _native.TokenList,
        special_tokens: dict[str, int],
        dialect: Dialect,
    ) -> None:
        self.name = name
        self._pat_str = pattern
        self._special_tokens = special_tokens
        self._special_token_values = set(special_tokens.values())
        self._codec = Codec(tokens, pattern, special_tokens, dialect)
        self._engine = self._codec.engine
        self._encode_ordinary = self._codec.rules().encode
        self._encode_checked = self._codec.rules((), "all").encode
        self.max_token_value = self._codec.max_id

    @cached_property
    def _mergeable_ranks(self) -> dict[bytes, int]:
        return self._engine.tokens().to_dict()

    def __repr__(self) -> str:
        return f"<Encoding {self.name!r}>"

    # Text to ids.

    def encode_ordinary(self, text: str) -> list[int]:
        """Returns the ids of `text`, in which special tokens are ordinary text."""
        return self._encode_ordinary(text)

    def encode(
        self,
        text: str,
        *,
        allowed_special: Literal["all"] | AbstractSet[str] = set(),
        disallowed_special: Literal["all"] | Collection[str] = "all",
    ) -> list[int]:
        """Returns the ids of `text`: `encode("hello world")` is `[31373, 995]` in r50k_base.

        The special tokens in `allowed_special` get their own ids. Any string in
        `disallowed_special` raises ValueError; "all" means every special token that is not
        allowed, and `()` lets those pass as ordinary text.
        """
        if not allowed_special and disallowed_special == "all":
            return self._encode_checked(text)
        rules = self._codec.rules(allowed_special, disallowed_special)
        rules.check(text)
        return rules.encode(text)

    def encode_to_numpy(
        self,
        text: str,
        *,
        allowed_special: Literal["all"] | AbstractSet[str] = set(),
        disallowed_special: Literal["all"] | Collection[str] = "all",
    ) -> NDArray[np.uint32]:
        """Like `encode`, but returns a uint32 array."""
        rules = self._codec.rules(allowed_special, disallowed_special)
        rules.check(text)
        texts = _native.Texts.of_objects([text], False)
        return self._codec.encode_flat(texts, rules, dtype="uint32")[0]

    def encode_ordinary_batch(self, text: list[str], *, num_threads: int = 8) -> list[list[int]]:
        """Returns `encode_ordinary` of each text, using up to `num_threads` cores."""
        if self._overrides("encode_ordinary"):
            return [self.encode_ordinary(item) for item in text]
        texts, rules = _native.Texts.of_objects(text, False), self._codec.rules()
        return self._engine.encode_lists(texts, rules.native, native_threads(num_threads))

    def encode_batch(
        self,
        text: list[str],
        *,
        num_threads: int = 8,
        allowed_special: Literal["all"] | AbstractSet[str] = set(),
        disallowed_special: Literal["all"] | Collection[str] = "all",
    ) -> list[list[int]]:
        """Returns `encode` of each text, using up to `num_threads` cores."""
        if self._overrides("encode"):
            return [
                self.encode(
                    item, allowed_special=allowed_special, disallowed_special=disallowed_special
                )
                for item in text
            ]
        items, rules = tuple(text), self._codec.rules(allowed_special, disallowed_special)
        texts = _native.Texts.of_objects(items, False)
        for item in items:
            rules.check(item)
        return self._engine.encode_lists(texts, rules.native, native_threads(num_threads))

    def encode_batch_flat(
        self,
        texts: Iterable[str],
        *,
        eot: Eot = None,
        dtype: DTypeLike | None = None,
        num_threads: int | None = None,
        allowed_special: Specials = (),
    ) -> FlatIds:
        """Returns arrays `(ids, offsets)`; text i is `ids[offsets[i]:offsets[i + 1]]`.

        This is the fastest way to encode much text. `eot` puts end-of-text "after" or "before"
        each text. `dtype` defaults to uint16 where every id fits, and else uint32.
        """
        refuse_single_text(texts)
        native, rules = _native.Texts.of_objects(texts, True), self._codec.rules(allowed_special)
        return self._codec.encode_flat(native, rules, eot, dtype, num_threads)

    def encode_bytes(self, data: bytes, *, allowed_special: Specials = ()) -> list[int]:
        """Returns the ids of any bytes, valid UTF-8 or not. `decode_bytes` gives them back."""
        texts = _native.Texts.of_objects([data if type(data) is bytes else b"" + data], True)
        return self._engine.encode_lists(texts, self._codec.rules(allowed_special).native, 0)[0]

    def encode_with_offsets(
        self, text: str, *, allowed_special: Specials = ()
    ) -> tuple[list[int], list[int]]:
        """Returns the ids, and for each the index in `text` of the character that it starts in."""
        return self._engine.encode_with_offsets(text, self._codec.rules(allowed_special).native)

    def encode_with_unstable(
        self,
        text: str,
        *,
        allowed_special: Literal["all"] | AbstractSet[str] = set(),
        disallowed_special: Literal["all"] | Collection[str] = "all",
    ) -> tuple[list[int], list[list[int]]]:
        """Returns the ids that more text could not change, and the ways that they might go on."""
        from tokmill._unstable import encode_with_unstable

        rules = self._codec.rules(allowed_special, disallowed_special)
        rules.check(text)
        return encode_with_unstable(self, text, rules)

    def encode_single_token(self, text_or_bytes: str | bytes) -> int:
        """Returns the id of one token, special or not. Raises KeyError if there is none."""
        token = to_utf8(text_or_bytes)
        found = self._engine.find_token(token)
        if found is None:
            found = self._special_tokens.get(token.decode("utf-8", "surrogateescape"))
        if found is None:
            raise KeyError(token)
        return found

    # Measuring and cutting text.

    def count(self, text: str, *, allowed_special: Specials = ()) -> int:
        """Returns how many tokens `text` has, without building their list."""
        return self.count_batch((text,), allowed_special=allowed_special)[0]

    def count_batch(
        self,
        texts: Iterable[str],
        *,
        num_threads: int | None = None,
        allowed_special: Specials = (),
    ) -> list[int]:
        """Returns `count` of each text."""
        refuse_single_text(texts)
        native, rules = _native.Texts.of_objects(texts, True), self._codec.rules(allowed_special)
        return self._engine.count(native, rules.native, native_threads(num_threads))

    def truncate(self, text: str, max_tokens: int, *, allowed_special: Specials = ()) -> str:
        """Returns as much of the start of `text` as encodes to at most `max_tokens` tokens."""
        if at_least(0, "max_tokens", max_tokens) == 0:
            return text[:0]
        return "".join(self._chunks(text, max_tokens, 0, 1, allowed_special))

    def chunk(
        self, text: str, max_tokens: int, overlap: int = 0, *, allowed_special: Specials = ()
    ) -> list[str]:
        """Cuts `text` into substrings that each encode to at most `max_tokens` tokens.

        Each repeats the last `overlap` tokens of the one before. With none, they join up to `text`.
        """
        return self._chunks(text, max_tokens, overlap, len(text), allowed_special)

    def _chunks(
        self, text: str, max_tokens: int, overlap: int, limit: int, allowed_special: Specials
    ) -> list[str]:
        max_tokens = at_least(1, "max_tokens", max_tokens)
        if at_least(0, "overlap", overlap) >= max_tokens:
            raise ValueError(f"overlap ({overlap}) must be less than max_tokens ({max_tokens})")
        rules = self._codec.rules(allowed_special)
        return self._engine.chunk(text, rules.native, max_tokens, overlap, limit)

    # Ids to text.

    def decode(self, tokens: Tokens, errors: str = "replace", *, skip_unknown: bool = False) -> str:
        """Returns the text of a list, array or tensor of ids.

        `errors` says what becomes of bytes that are not UTF-8, as in `bytes.decode`. An id that is
        no token raises KeyError, unless `skip_unknown` is set.
        """
        return self._engine.decode(tokens, "" + errors, skip_unknown)

    def decode_bytes(self, tokens: Tokens, *, skip_unknown: bool = False) -> bytes:
        """Like `decode`, but returns the bytes."""
        return self._engine.decode(tokens, None, skip_unknown)

    def decode_single_token_bytes(self, token: int) -> bytes:
        """Returns the bytes of one token. Raises KeyError if there is none."""
        try:
            return self._engine.decode([token], None, False)
        except KeyError:
            raise KeyError(str(token)) from None

    def decode_tokens_bytes(self, tokens: Tokens) -> list[bytes]:
        """Returns the bytes of each token."""
        return [self.decode_single_token_bytes(token) for token in tokens]

    def decode_with_offsets(self, tokens: Tokens) -> tuple[str, list[int]]:
        """Returns the text, and for each token the index of the character that it starts in."""
        continuations = bytes(range(0x80, 0xC0))
        spellings, offsets, length = self.decode_tokens_bytes(tokens), [], 0
        for spelling in spellings:
            starts_inside = spelling != b"" and spelling[0] in continuations
            offsets.append(max(0, length - starts_inside))
            length += len(spelling.translate(None, continuations))
        return b"".join(spellings).decode(), offsets

    def decode_batch(
        self,
        batch: Iterable[Tokens],
        *,
        errors: str = "replace",
        num_threads: int = 8,
        skip_unknown: bool = False,
    ) -> list[str]:
        """Returns `decode` of each row. Reading the ids needs the GIL, so it uses one thread."""
        native_threads(num_threads)
        options = {"skip_unknown": True} if skip_unknown else {}  # a subclass may not know it
        return [self.decode(row, errors=errors, **options) for row in batch]

    def decode_bytes_batch(self, batch: Iterable[Tokens], *, num_threads: int = 8) -> list[bytes]:
        """Returns `decode_bytes` of each row."""
        native_threads(num_threads)
        return [self.decode_bytes(row) for row in batch]

    def decode_stream(self, errors: str = "replace", *, skip_unknown: bool = False) -> DecodeStream:
        """Returns a decoder for ids that arrive one by one, with `push(id)` and `flush()`."""
        return DecodeStream(self._engine, errors, skip_unknown)

    # The vocabulary.

    def token_byte_values(self) -> list[bytes]:
        """Returns the bytes of every ordinary token, sorted."""
        return list(self._sorted_tokens)

    @cached_property
    def _sorted_tokens(self) -> list[bytes]:
        return sorted(self._engine.tokens().to_dict())

    @property
    def eot_token(self) -> int:
        """The id of end-of-text. Raises KeyError if there is none."""
        return self._codec.eot_token

    @cached_property
    def special_tokens_set(self) -> set[str]:
        """The text of every special token."""
        return set(self._special_tokens)

    def is_special_token(self, token: int) -> bool:
        """Returns whether an id is a special token's."""
        assert isinstance(token, int)
        return token in self._special_token_values

    @property
    def n_vocab(self) -> int:
        """One more than the highest id."""
        return self.max_token_value + 1

    def padded_n_vocab(self, multiple: int = 64) -> int:
        """Returns `n_vocab` rounded up to a multiple: a faster size for a model's output layer."""
        return -(-self.n_vocab // at_least(1, "multiple", multiple)) * multiple

    def save(
        self, path: StrPath, format: Literal["tokmill", "tiktoken", "huggingface"] = "tokmill"
    ) -> None:
        """Writes a file for `load_encoding`: our own format, a rank file or a tokenizer.json."""
        from tokmill._vocab.saving import save_encoding

        save_encoding(self, path, format)

    # What tiktoken keeps private and other software uses anyway, and pickling.

    def _encode_single_piece(self, text_or_bytes: str | bytes) -> list[int]:
        return self._engine.encode_piece(to_utf8(text_or_bytes))

    def _encode_only_native_bpe(self, text: str) -> list[int]:
        return self._encode_ordinary(text)

    def _encode_bytes(self, text: bytes) -> list[int]:
        from tokmill._unstable import encode_cut_bytes

        return encode_cut_bytes(self, text)

    def _overrides(self, method: str) -> bool:
        """In tiktoken a batch goes through the single call, so a subclass's version must count."""
        return method in vars(self) or getattr(type(self), method) is not getattr(Encoding, method)

    def __getstate__(self) -> object:
        from tokmill.registry import ENCODINGS

        if ENCODINGS.get(self.name) is self:
            return self.name
        return {
            "version": _PICKLE_VERSION,
            "name": self.name,
            "pat_str": self._pat_str,
            "mergeable_ranks": self._mergeable_ranks,
            "special_tokens": self._special_tokens,
            "dialect": self._codec.dialect,
        }

    def __setstate__(self, value: Any) -> None:
        from tokmill._versioned import check_version
        from tokmill.registry import get_encoding

        if isinstance(value, str):
            self.__dict__.update(vars(get_encoding(value)))
            return
        # tiktoken's own pickles have no version and no dialect.
        check_version(value.get("version", 1), _PICKLE_VERSION, "the pickled Encoding")
        tokens = _native.TokenList.of_dict(value["mergeable_ranks"])
        dialect = value.get("dialect", {})
        self._set_up(value["name"], value["pat_str"], tokens, value["special_tokens"], dialect)


def raise_disallowed_special_token(token: str) -> NoReturn:
    """Raises the ValueError for text that holds a disallowed special token."""
    # Programs match on the first sentence, so it is tiktoken's.
    raise ValueError(
        f"Encountered text corresponding to disallowed special token {token!r}.\n"
        f"To get the token's own id, pass allowed_special={{{token!r}}}. "
        "To encode it as ordinary text, pass disallowed_special=() or call encode_ordinary."
    )
