"""Tokenizer, which has the interface of `tokenizers.Tokenizer`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from tokmill._base.checked_json import Json, read_bounded
from tokmill._base.errors import refuse
from tokmill._base.files import StrPath, write_atomically
from tokmill._base.optional import import_extra
from tokmill._formats.huggingface.models import kind_of
from tokmill._native import Encoding
from tokmill.tokenizers._added_tokens import AddedToken, entries_of
from tokmill.tokenizers._components import SharedComponents, describe
from tokmill.tokenizers._layout import check_stride
from tokmill.tokenizers._lock import LOCK
from tokmill.tokenizers._state import State, json_with_model

_Self = TypeVar("_Self", bound="Tokenizer")


def _component(name: str) -> Any:
    def get(self: Tokenizer) -> Any:
        with LOCK:
            return self._shared_components().get(name, self._current())

    def assign(self: Tokenizer, component: Any) -> None:
        described = describe(name, component)
        with LOCK:
            self._state = self._current().with_component(name, described)
            if component is not None or self._components is not None:
                self._shared_components().keep(name, component)

    return property(get, assign, doc="An object of the tokenizers package, which it needs.")


class Tokenizer:
    """Encodes and decodes as `tokenizers.Tokenizer` 0.23 does, with the same calls and results.

    >>> from tokmill.tokenizers import Tokenizer
    >>> enc.save_pretrained("my-model")
    >>> encoding = Tokenizer.from_file("my-model/tokenizer.json").encode("hello world")
    >>> encoding.ids, encoding.tokens
    ([31373, 995], ['hello', 'Ġworld'])
    """

    __module__ = "tokmill.tokenizers"  # pickles store this name

    _state: State
    _components: SharedComponents | None = None

    def __init__(self, model: Any) -> None:
        """`model` is one of `tokenizers.models`. The loaders need no such object."""
        source = json_with_model(describe("model", model))
        self._state = State.parse(source, "the model", is_exact=True)
        self._shared_components().keep("model", model)

    # Loading and saving.

    @classmethod
    def _with_state(cls: type[_Self], state: State) -> _Self:
        tokenizer = cls.__new__(cls)
        tokenizer._state = state
        return tokenizer

    @classmethod
    def from_str(cls: type[_Self], json: str) -> _Self:
        """Loads the text of a tokenizer.json."""
        return cls._with_state(State.parse(str.encode(json), "the text").check())

    @classmethod
    def from_buffer(cls: type[_Self], buffer: bytes) -> _Self:
        """Loads the bytes of a tokenizer.json."""
        return cls._with_state(State.parse(bytes(memoryview(buffer)), "the buffer").check())

    @classmethod
    def from_file(cls: type[_Self], path: StrPath) -> _Self:
        """Loads a tokenizer.json."""
        return cls._with_state(State.parse(read_bounded(Path(path)), path).check())

    @classmethod
    def from_pretrained(
        cls: type[_Self], identifier: str, revision: str = "main", token: str | None = None
    ) -> _Self:
        """Loads a model's tokenizer.json from the Hugging Face hub."""
        hub = import_extra("huggingface_hub", "huggingface", "loading from the hub")
        path = hub.hf_hub_download(identifier, "tokenizer.json", revision=revision, token=token)
        return cls.from_file(path)

    def to_str(self, pretty: bool = False) -> str:
        """Returns the text of a tokenizer.json."""
        return self._current().to_text(pretty)

    def save(self, path: StrPath, pretty: bool = True) -> None:
        """Writes a tokenizer.json."""
        write_atomically(path, self.to_str(pretty).encode())

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), self.__getstate__()

    def __getstate__(self) -> bytes:
        return self.to_str().encode()

    def __setstate__(self, state: bytes) -> None:
        self._state, self._components = State.parse(state, "the pickle"), None

    def __copy__(self: _Self) -> _Self:
        """Returns a copy. It drops the two settings that tokenizers' JSON does not hold."""
        state = replace(self._current(), encode_special_tokens=False, outdated_token=None)
        return self._with_state(state)

    def __deepcopy__(self: _Self, memo: object) -> _Self:
        return self.__copy__()

    def __repr__(self) -> str:
        kind = kind_of(self._state.pipeline.model.settings)
        return f"<tokmill.tokenizers.Tokenizer: {kind} with {self.get_vocab_size():,} tokens>"

    # Encoding and decoding.

    def encode(
        self,
        sequence: Any,
        pair: Any = None,
        is_pretokenized: bool = False,
        add_special_tokens: bool = True,
    ) -> Encoding:
        """Encodes a text or a pair. With `is_pretokenized`, each is a list of words."""
        state = self._state if self._components is None else self._current()
        return state.engine.encode(
            state.layout, sequence, pair, is_pretokenized, add_special_tokens
        )

    def encode_batch(
        self, input: Sequence[Any], is_pretokenized: bool = False, add_special_tokens: bool = True
    ) -> list[Encoding]:
        """Encodes texts or pairs, on all cores."""
        state = self._current()
        return state.engine.encode_batch(state.layout, input, is_pretokenized, add_special_tokens)

    def encode_batch_fast(
        self, input: Sequence[Any], is_pretokenized: bool = False, add_special_tokens: bool = True
    ) -> list[Encoding]:
        """As `encode_batch`, with no offsets, tokens or word ids. Here it is no faster."""
        state = self._current()
        return state.engine.encode_batch(
            state.layout, input, is_pretokenized, add_special_tokens, ids_only=True
        )

    def post_process(
        self, encoding: Encoding, pair: Encoding | None = None, add_special_tokens: bool = True
    ) -> Encoding:
        """Truncates, adds special tokens and pads."""
        return self._current().layout.post_process(encoding, pair, add_special_tokens)

    def decode(self, ids: Sequence[int], skip_special_tokens: bool = True) -> str:
        """Returns the text. An id that is no token is skipped."""
        state = self._state if self._components is None else self._current()
        return state.pipeline.snapshot.decoding.decode(ids, skip_special_tokens)

    def decode_batch(
        self, sequences: Sequence[Sequence[int]], skip_special_tokens: bool = True
    ) -> list[str]:
        """Returns each sequence's text."""
        decode = self._current().pipeline.snapshot.decoding.decode
        return [decode(ids, skip_special_tokens) for ids in sequences]

    async def async_encode(self, *args: Any, **kwargs: Any) -> Encoding:
        """Runs `encode` on another thread."""
        return await _on_a_thread(self.encode, args, kwargs)  # type: ignore[no-any-return]

    async def async_encode_batch(self, *args: Any, **kwargs: Any) -> list[Encoding]:
        """Runs `encode_batch` on another thread."""
        return list(await _on_a_thread(self.encode_batch, args, kwargs))

    async def async_encode_batch_fast(self, *args: Any, **kwargs: Any) -> list[Encoding]:
        """Runs `encode_batch_fast` on another thread."""
        return list(await _on_a_thread(self.encode_batch_fast, args, kwargs))

    async def async_decode_batch(self, *args: Any, **kwargs: Any) -> list[str]:
        """Runs `decode_batch` on another thread."""
        return list(await _on_a_thread(self.decode_batch, args, kwargs))

    # The vocabulary.

    def get_vocab(self, with_added_tokens: bool = True) -> dict[str, int]:
        """Returns each token's id."""
        pipeline = self._current().pipeline
        ids = pipeline.model.vocabulary.names.to_dict()
        ids.update(pipeline.added.ids if with_added_tokens else {})
        return ids

    def get_vocab_size(self, with_added_tokens: bool = True) -> int:
        """Returns how many tokens there are."""
        pipeline = self._current().pipeline
        return (
            pipeline.size_with_added if with_added_tokens else len(pipeline.model.vocabulary.names)
        )

    def get_added_tokens_decoder(self) -> dict[int, AddedToken]:
        """Returns the added tokens by id."""
        entries = sorted(self._current().pipeline.added.entries.items())
        return {token_id: AddedToken(**entry._asdict()) for token_id, entry in entries}

    def token_to_id(self, token: str) -> int | None:
        """Returns a token's id, or None if it is no token."""
        pipeline = self._current().pipeline
        found = pipeline.added.ids.get(token)
        return pipeline.model.vocabulary.names.id_of(str.encode(token)) if found is None else found

    def id_to_token(self, id: int) -> str | None:
        """Returns an id's token, or None if it has none."""
        pipeline = self._current().pipeline
        entry = pipeline.added.entries.get(operator.index(id))
        if entry is None:
            return pipeline.model.names_by_id.get(id)
        if entry.normalized and pipeline.stages["normalizer"] is not None:
            return pipeline.snapshot.added_names[operator.index(id)]
        return entry.content

    def add_tokens(self, tokens: list[Any]) -> int:
        """Adds strings or AddedTokens, and returns how many changed anything."""
        return self._add(tokens, special=False)

    def add_special_tokens(self, tokens: list[Any]) -> int:
        """As `add_tokens`, for tokens that decoding may skip."""
        return self._add(tokens, special=True)

    def _add(self, tokens: list[Any], special: bool) -> int:
        entries = entries_of(tokens, special)
        with LOCK:
            pipeline = self._current().pipeline
            added, count = pipeline.added.with_more(entries, pipeline.model.vocabulary.names)
            if count:
                self._state = replace(self._state, pipeline=pipeline.with_added(added))
        return count

    def num_special_tokens_to_add(self, is_pair: bool) -> int:
        """Returns how many tokens the post-processor puts around a text or a pair."""
        return self._current().processors.count_special_tokens(is_pair)

    # Settings.

    def enable_truncation(
        self,
        max_length: int,
        stride: int = 0,
        strategy: str = "longest_first",
        direction: str = "right",
    ) -> None:
        """Cuts each row. What is cut off is in `overflowing`, in rows that repeat `stride` ids."""
        sizes = {"max_length": operator.index(max_length), "stride": operator.index(stride)}
        truncation = sizes | {"strategy": strategy, "direction": direction}
        check_stride(truncation, self._current().processors)
        self._change(truncation=truncation)

    def no_truncation(self) -> None:
        """Leaves rows at any length."""
        self._change(truncation=None)

    def enable_padding(
        self,
        direction: str = "right",
        pad_id: int = 0,
        pad_type_id: int = 0,
        pad_token: str = "[PAD]",
        length: int | None = None,
        pad_to_multiple_of: int | None = None,
    ) -> None:
        """Pads each row to `length`, or else to the longest of its batch."""
        padding = {
            "length": length and operator.index(length),
            "pad_to_multiple_of": pad_to_multiple_of and operator.index(pad_to_multiple_of),
            "pad_id": operator.index(pad_id),
            "pad_token": pad_token,
            "pad_type_id": operator.index(pad_type_id),
            "direction": direction,
        }
        self._change(padding=padding)

    def no_padding(self) -> None:
        """Leaves rows unpadded."""
        self._change(padding=None)

    @property
    def truncation(self) -> Json | None:
        """The arguments of `enable_truncation`, or None."""
        return self._state.truncation and dict(self._state.truncation)

    @property
    def padding(self) -> Json | None:
        """The arguments of `enable_padding`, or None."""
        return self._state.padding and dict(self._state.padding)

    @property
    def encode_special_tokens(self) -> bool:
        """Whether a special token's text is encoded as any other text is."""
        return self._state.encode_special_tokens

    @encode_special_tokens.setter
    def encode_special_tokens(self, value: bool) -> None:
        self._change(encode_special_tokens=bool(value))

    def _change(self, **settings: Any) -> None:
        with LOCK:
            state = self._current().with_settings(**settings)
            state.check_layout()
            self._state = state

    # The components, and training.

    model = _component("model")
    normalizer = _component("normalizer")
    pre_tokenizer = _component("pre_tokenizer")
    post_processor = _component("post_processor")
    decoder = _component("decoder")

    def train(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refused: use `tokmill.train`, or the tokenizers package."""
        refuse("tokenizers' trainers (see tokmill.train)")

    def train_from_iterator(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refused: use `tokmill.train_from_iterator`, or the tokenizers package."""
        refuse("tokenizers' trainers (see tokmill.train_from_iterator)")

    def _shared_components(self) -> SharedComponents:
        if self._components is None:
            self._components = SharedComponents()
        return self._components

    def _current(self) -> State:
        if self._components is not None:
            with LOCK:
                if self._components.may_have_changed():
                    self._state = self._components.refresh(self._state)
        return self._state


async def _on_a_thread(call: Any, args: Any, kwargs: Any) -> Any:
    import asyncio

    return await asyncio.to_thread(call, *args, **kwargs)
