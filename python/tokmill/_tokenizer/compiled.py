"""Tokenizer, the compiled form of a Definition."""

from __future__ import annotations

from itertools import count

from tokmill import _native
from tokmill._base.arguments import check_choice, checked_int, native_threads
from tokmill._base.caching import cached_property
from tokmill._base.errors import disallowed_special
from tokmill._tokenizer.added_tokens import (
    AddedTokenChoices,
    normalized_forms,
    tokens_to_search_for,
)
from tokmill._tokenizer.decoding import compile_decoding, is_decoded_natively
from tokmill._tokenizer.definition import END_OF_TEXT, Bpe, Definition, WordPiece
from tokmill._tokenizer.pipeline import compile_pipeline

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any, Literal, TypeAlias

    import numpy as np
    from numpy.typing import DTypeLike, NDArray

    from tokmill._tokenizer.added_tokens import Specials as Specials
    from tokmill._tokenizer.decoder_steps import StepDecoder
    from tokmill._tokenizer.definition import PostProcessor

    Eot: TypeAlias = Literal["after", "before"] | None
    FlatIds: TypeAlias = tuple[NDArray[Any], NDArray[np.int64]]


class Tokenizer:
    """A compiled Definition: the native engine, its decoder and its added-token sets."""

    def __init__(self, definition: Definition) -> None:
        if len(definition.tokens) == 0:
            raise ValueError("`mergeable_ranks` is empty; an encoding needs at least one token")
        self.definition = definition
        self.special_tokens = definition.special_tokens
        self.added_ids = {token.text: token.id for token in definition.added_tokens}
        self._pipeline = compile_pipeline(definition.normalizers, definition.pre_tokenizers)
        forms = normalized_forms(definition.added_tokens, definition.normalizers)
        normalized = {text: form for text, (form, _) in forms.items()}
        extra_tokens, decode_rules = compile_decoding(definition, normalized)
        self.max_id = max(definition.tokens.max_id(), extra_tokens.max_id())
        self._check_id("the unknown token has", definition.model.fallback.unknown or 0)
        self.engine = self._compile_engine(extra_tokens, decode_rules)
        self.decoder: _native.Engine | StepDecoder = self.engine
        if not is_decoded_natively(definition):
            from tokmill._tokenizer import decoder_steps

            self.decoder = decoder_steps.StepDecoder(definition)
        searched = tokens_to_search_for(definition, self.engine)
        self._searches_for_all = len(searched) == len(definition.added_tokens)
        self.choices = AddedTokenChoices(searched, definition.normalizers)
        # added(allowed, disallowed) gives the tokens that a call searches for and refuses.
        self.added = self.choices.get

    def _compile_engine(
        self, extra_tokens: _native.TokenList, decode_rules: _native.DecodeRules
    ) -> _native.Engine:
        tokens, model = self.definition.tokens, self.definition.model
        name_to_bytes = self.definition.name_to_bytes
        stages = (self._pipeline, decode_rules)
        if isinstance(model, Bpe):
            affixes = (name_to_bytes(model.prefix), name_to_bytes(model.suffix))
            return _native.Engine.of_bpe(tokens, extra_tokens, model.compile(), *stages, *affixes)
        special_ids = list(self.special_tokens.values())
        if isinstance(model, WordPiece):
            wordpiece = _native.WordPieceOptions(
                model.unknown,
                name_to_bytes(model.prefix),
                model.max_chars,
                special_ids,
                model.over_chars,
            )
            return _native.Engine.of_wordpiece(tokens, extra_tokens, wordpiece, *stages)
        unigram = _native.UnigramOptions(
            model.scores,
            model.unknown_score,
            model.single_precision,
            model.fallback.compile(),
            special_ids,
            model.over_chars,
        )
        return _native.Engine.of_unigram(tokens, extra_tokens, unigram, *stages)

    @cached_property
    def choices_for_words(self) -> AddedTokenChoices:
        """The added-token sets for word ids.

        Each added token is a word, so these include the tokens that merging would find anyway.
        """
        if self._searches_for_all:
            return self.choices
        return AddedTokenChoices(self.definition.added_tokens, self.definition.normalizers)

    def trimming(self, processor: PostProcessor) -> _native.Trimming | None:
        """Returns how that post-processor takes spaces out of spans, if it does."""
        if not processor.trims_offsets:
            return None
        return _native.Trimming(
            spares_first_space=processor.spares_first_space,
            is_byte_level=not self.definition.model.over_chars,
            has_space_symbol=self.definition.space_symbol != " ",
        )

    def max_text_tokens(self, max_tokens: int, add_special_tokens: bool, minimum: int) -> int:
        """Returns how many of `max_tokens` are left for a text."""
        num_special = sum(map(len, self.ends(None, add_special_tokens)))
        if checked_int(minimum, "max_tokens", max_tokens) < minimum + num_special:
            raise ValueError(
                f"`max_tokens={max_tokens}` leaves no room beside {num_special} special token(s); "
                "raise it"
            )
        return checked_int(minimum, "max_tokens", max_tokens) - num_special

    def _check_id(self, what: str, token_id: int) -> None:
        """Raises ValueError for an id above `max_id`, since arrays are sized by that."""
        if token_id > self.max_id:
            raise ValueError(f"{what} the id {token_id}, which is no token")

    def resolve_specials(
        self,
        texts: Iterable[str],
        allowed: Specials,
        disallowed: Specials,
        add_special_tokens: bool,
    ) -> tuple[_native.AddedTokens, list[int], list[int], bool]:
        """Resolves a call's special-token arguments, and checks `texts` against them.

        Returns the tokens to search for, the ids before and after a text, and whether the result
        holds for any text. `disallowed` may name any string. The engine knows only special tokens,
        so other strings are searched for here.
        """
        disallowed = disallowed or ()
        added = self.added(allowed, disallowed)
        named = () if disallowed == "all" else disallowed
        other_strings = sorted(set(named) - self.special_tokens.keys())
        for text in texts if other_strings else ():
            for string in other_strings:
                if string in text:
                    raise disallowed_special(string)
        return added, *self.ends(None, add_special_tokens), not other_strings

    def pieces(self, text: str | bytes, added: _native.AddedTokens) -> list[bytes | int]:
        """Returns each piece's bytes, and each added token's id."""
        return self._pipeline.pieces(text, added)

    def cut_finder(self, allowed: Specials) -> Callable[[memoryview], int]:
        """Returns a function that finds the last place where UTF-8 text can be cut safely."""
        pipeline, added = self.engine.pipeline(), self.added(allowed)
        return lambda text: pipeline.last_cut(text, added)

    @cached_property
    def sorted_tokens(self) -> list[bytes]:
        special_ids = (
            () if isinstance(self.definition.model, Bpe) else set(self.special_tokens.values())
        )
        return sorted(
            token for token, i in self.definition.tokens.to_pairs() if i not in special_ids
        )

    @cached_property
    def completer(self) -> _native.Completer:
        model = self.definition.require_plain_bpe("`encode_with_unstable`")
        return _native.Completer(self.definition.tokens, model.whole_pieces)

    @cached_property
    def byte_ids(self) -> frozenset[int]:
        """The tokens that decode to the bytes of a byte fallback."""
        ids = self.definition.model.fallback.byte_ids if self.definition.decoder.reads_bytes else ()
        return frozenset(token for token in ids if token is not None)

    @cached_property
    def can_stream(self) -> bool:
        """Whether a token's text is final once it has been decoded."""
        return isinstance(self.decoder, _native.Engine) or self.decoder.can_stream

    @cached_property
    def eot_token(self) -> int:
        if self.definition.eot is None:
            raise KeyError(END_OF_TEXT)
        return self.added_ids[self.definition.eot]

    def assign_ids(
        self, texts: Iterable[str], find_ordinary: Callable[[str], int | None]
    ) -> dict[str, int]:
        """Returns an id for each added token: the one that it has, or else the next free one."""
        if isinstance(texts, (str, dict, set, frozenset)):
            raise TypeError("`tokens` must be a list of strings, in the order of their new ids")
        # WordPiece and Unigram list special tokens among the ordinary ones, as BERT's [unused0].
        shares_ids = not isinstance(self.definition.model, Bpe)
        free_ids = count(self.max_id + 1)
        ids = {}
        for text in dict.fromkeys(texts):
            known = self.added_ids.get(text)
            if known is None and shares_ids and " " not in text:  # A stored space is a symbol.
                known = find_ordinary(text)
            ids[text] = next(free_ids) if known is None else known
        return ids

    def id_with_role(self, role: str) -> int | None:
        text = dict(self.definition.metadata.roles).get(role)
        return None if text is None else self.added_ids[text]

    @cached_property
    def surrounding_ids(self) -> tuple[list[int], list[int]]:
        """The ids that the post-processor puts before a text, and after it."""
        before, after = self.definition.post_processor.surrounding_ids()
        self._check_id("the post-processor adds", max(before + after, default=0))
        return before, after

    def ends(self, eot: Eot, add_special_tokens: bool) -> tuple[list[int], list[int]]:
        """Returns the ids before a document and after it."""
        return self.with_eot(eot, *(self.surrounding_ids if add_special_tokens else ([], [])))

    def with_eot(
        self, eot: Eot, before: list[int], after: list[int]
    ) -> tuple[list[int], list[int]]:
        """Returns `before` and `after` with end-of-text added where `eot` says, never doubled."""
        check_choice(("after", "before", None), "eot", eot)
        if eot == "before" and before[:1] != [self.require_eot_token()]:
            before = [self.eot_token, *before]
        if eot == "after" and after[-1:] != [self.require_eot_token()]:
            after = [*after, self.eot_token]
        return before, after

    def require_eot_token(self) -> int:
        if self.definition.eot is None:
            raise ValueError(
                "this encoding has no end-of-text token; name one with `eot_token=` when you load "
                "it, or do without (`eot=None`)"
            )
        return self.eot_token

    def id_dtype(self, dtype: DTypeLike | None = None) -> np.dtype[Any]:
        """Returns `dtype` once checked, or else the smallest that holds every id."""
        import numpy as np

        if dtype is None:
            return np.dtype(np.uint16 if self.max_id < 1 << 16 else np.uint32)
        chosen = np.dtype(dtype)
        is_integer = chosen.kind in "iu" and chosen.isnative
        if not is_integer or np.iinfo(chosen.name).max < self.max_id:
            raise ValueError(
                f"`dtype={chosen}` cannot hold ids up to {self.max_id}; use {self.id_dtype()}"
            )
        return chosen

    def encode_flat(
        self,
        texts: _native.Texts,
        added: _native.AddedTokens,
        ends: tuple[Sequence[int], Sequence[int]] = ((), ()),
        dtype: DTypeLike | None = None,
        num_threads: int | None = None,
    ) -> FlatIds:
        """Returns `(ids, offsets)`. `ends` are the ids to put before each text and after it."""
        threads = native_threads(num_threads)
        return self.engine.encode_flat(texts, added, threads, self.id_dtype(dtype), *ends)
