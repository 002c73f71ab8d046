"""Definition, the immutable value that describes a whole tokenizer, and its parts.

Every file format is read into a Definition and written from one.
"""

from __future__ import annotations

from tokmill import _native
from tokmill._base.frozen import Frozen
from tokmill._patterns.known import GRAMMARS
from tokmill._tokenizer.pipeline import space_symbol_after
from tokmill._tokenizer.stages.pre_tokenizers import Split

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from tokmill._base.checked_json import Json
    from tokmill._tokenizer.stages.stage import Normalizer, PreTokenizer


END_OF_TEXT = "<|endoftext|>"
UNKNOWN_PENALTY = 10  # in Unigram, an unknown character scores this much below the lowest token


class Slot(Frozen):
    """A place in a template: either some ids, or one of the texts."""

    ids: tuple[int, ...] = ()
    text: str = ""  # "A" for the first text, and "B" for the second
    type_id: int = 0


class PostProcessor(Frozen):
    """The templates of special tokens that a model puts around a text or a pair of texts."""

    single: tuple[Slot, ...] = (Slot(text="A"),)
    pair: tuple[Slot, ...] = (Slot(text="A"), Slot(text="B", type_id=1))
    # These two affect only the offsets that tokenizers gives.
    trims_offsets: bool = False
    spares_first_space: bool = False

    @classmethod
    def wrapping(cls, before: Iterable[int], after: Iterable[int]) -> PostProcessor:
        """Returns one that puts the same ids around each text."""
        opening, closing = [Slot(ids=(i,)) for i in before], [Slot(ids=(i,)) for i in after]
        first = (*opening, Slot(text="A"), *closing)
        second = [slot.replace(type_id=1) for slot in (*opening, Slot(text="B"), *closing)]
        return cls(single=first, pair=(*first, *second)) if opening or closing else cls()

    def surrounding_ids(self) -> tuple[list[int], list[int]]:
        """Returns the ids that go before one text, and those that go after it."""
        texts = [slot.text for slot in self.single]
        if "".join(texts) != "A":
            raise ValueError("this model's post-processor does not hold the text exactly once")
        before, after = self.single[: texts.index("A")], self.single[texts.index("A") + 1 :]
        return [i for slot in before for i in slot.ids], [i for slot in after for i in slot.ids]


class Fallback(Frozen):
    """What becomes of a character, or a byte, that has no token."""

    byte_ids: tuple[int | None, ...] = ()  # of each of the 256 bytes, with byte fallback
    unknown: int | None = None  # the id for what byte fallback cannot encode
    fuses_unknown: bool = False  # one such id stands for a whole run

    def compile(self) -> _native.Fallback:
        return _native.Fallback(**self.as_dict())


class Bpe(Frozen):
    """A byte-pair encoding model: which pairs merge, and in what order."""

    # Without a list, any two neighbours that make a token merge, lowest id first.
    merges: _native.MergeList | None = None
    # If given, each id's priority. The lowest merges first, and the leftmost among equals.
    priorities: tuple[int, ...] = ()
    # Whether a piece that is a token becomes that token even if merging cannot reach it.
    whole_pieces: bool = True
    over_chars: bool = False  # merging starts from characters, and not from bytes
    fallback: Fallback = Fallback()
    prefix: str = ""  # on the name of each token that continues a word
    suffix: str = ""  # on the name of each that ends one

    def compile(self) -> _native.MergeRules:
        fallback = self.fallback.compile()
        return _native.MergeRules(
            self.merges, self.priorities, self.whole_pieces, self.over_chars, fallback
        )


class WordPiece(Frozen):
    """A WordPiece model, which repeatedly takes the longest token that fits.

    Its tokens include the special tokens.
    """

    unknown: int | None  # for a word that the tokens cannot encode
    prefix: str = "##"  # on the name of each token that continues a word
    max_chars: int = 100  # a longer word is unknown
    over_chars: bool = True

    @property
    def fallback(self) -> Fallback:
        return Fallback(unknown=self.unknown)


class Unigram(Frozen):
    """A Unigram model, which picks the tokens whose scores have the highest sum.

    Its tokens may include the special tokens.
    """

    scores: bytes  # a little-endian float64 for each id
    unknown_score: float
    fallback: Fallback
    single_precision: bool = False  # the sums are sentencepiece's, of 32 bits
    over_chars: bool = True


class Decoder(Frozen):
    """How tokens are turned back into text."""

    # What is stripped from a text's start: "nothing", "one_space", or the "first_token"'s spaces.
    strips: str = "nothing"
    reads_bytes: bool = True  # else a byte's token shows as its name, such as <0x0A>
    # Any other chain of tokenizers' decoders, as JSON. If given, it replaces the two fields above.
    steps: tuple[Json, ...] = ()


class Matching(Frozen):
    """How an added token is found in text."""

    lstrip: bool = False  # it takes the white space before it
    rstrip: bool = False  # and after it
    normalized: bool = False  # it is looked for after the normalizers have run
    single_word: bool = False  # it is not found next to a letter, a digit or an underscore


class AddedToken(Frozen):
    """A token that is found by its text, before any splitting."""

    text: str
    id: int
    special: bool = True  # found only where the caller allows it
    matching: Matching = Matching()


class InertToken(Frozen):
    """A token that decodes, but that no text encodes to."""

    text: str
    id: int


class Metadata(Frozen):
    """The settings that do not affect any id."""

    name: str = ""
    roles: tuple[tuple[str, str], ...] = ()  # such as "bos_token", with an added token's text
    chat_templates: tuple[tuple[str, str], ...] = ()  # a name, such as "default", and Jinja text
    # Only save_pretrained uses these: the rest of a tokenizer_config.json, such as
    # model_max_length, and two blocks of a tokenizer.json.
    transformers_settings: Json | None = None
    truncation: Json | None = None
    padding: Json | None = None


class Definition(Frozen):
    """A whole tokenizer: its vocabulary, model, stages, added tokens and decoder."""

    tokens: _native.TokenList  # the ordinary ones: each id's bytes, with real spaces
    model: Bpe | WordPiece | Unigram = Bpe()
    normalizers: tuple[Normalizer, ...] = ()
    pre_tokenizers: tuple[PreTokenizer, ...] = ()
    added_tokens: tuple[AddedToken, ...] = ()
    inert_tokens: tuple[InertToken, ...] = ()
    post_processor: PostProcessor = PostProcessor()
    decoder: Decoder = Decoder()
    eot: str | None = None  # the text of the added token that ends a document
    metadata: Metadata = Metadata()

    @classmethod
    def of_ranks(
        cls, name: str, tokens: _native.TokenList, pattern: str, special_tokens: Mapping[str, int]
    ) -> Definition:
        """Returns a tokenizer of tiktoken's kind."""
        if not isinstance(pattern, str):
            raise TypeError(f"a split pattern must be a str, not {type(pattern).__name__}")
        if (pattern,) not in GRAMMARS:  # known patterns do not need the parser imported
            from tokmill._patterns.checks import check_no_empty_repeats

            check_no_empty_repeats(pattern)
        plain = cls(
            tokens=tokens, pre_tokenizers=(Split.keeping(pattern),), metadata=Metadata(name=name)
        )
        return plain.with_special_tokens(special_tokens)

    @property
    def pattern(self) -> str:
        """The last split pattern, which for tiktoken's kind is the only one."""
        splits = [step for step in self.pre_tokenizers if isinstance(step, Split)]
        return splits[-1].pattern if splits else r"[\s\S]+"

    @property
    def space_symbol(self) -> str:
        """The symbol that the model's own files write for a space."""
        return space_symbol_after([*self.normalizers, *self.pre_tokenizers])

    @property
    def normalized_space_symbol(self) -> str:
        """What stands for a space once the normalizers have run."""
        return space_symbol_after(self.normalizers)

    def require_plain_bpe(self, purpose: str) -> Bpe:
        """Returns the model, if it is BPE with no word prefix or suffix, as `purpose` needs."""
        if not isinstance(self.model, Bpe):
            kind = f"a {type(self.model).__name__} model"
        elif self.model.prefix or self.model.suffix:
            kind = "BPE with a word prefix or suffix"
        else:
            return self.model
        raise ValueError(
            f"{purpose} is only for plain BPE, and {self.metadata.name or 'this'} is {kind}"
        )

    def name_to_bytes(self, name: str) -> bytes:
        """Returns the bytes that a token's name, or a part of one, stands for."""
        if self.model.over_chars or not name:
            return name.replace(self.space_symbol, " ").encode()
        from tokmill._tokenizer.alphabet import from_printable

        return from_printable(name)

    @property
    def named_tokens(self) -> tuple[AddedToken | InertToken, ...]:
        """The added and inert tokens, which are identified by their text and not their bytes."""
        return (*self.added_tokens, *self.inert_tokens)

    @property
    def special_tokens(self) -> dict[str, int]:
        return {token.text: token.id for token in self.added_tokens if token.special}

    def named(self, name: str) -> Definition:
        return self.replace(metadata=self.metadata.replace(name=str(name)))

    def with_special_tokens(self, special_tokens: Mapping[str, int]) -> Definition:
        added = {token.text: token for token in self.added_tokens}
        for text, token_id in special_tokens.items():
            if not isinstance(text, str):
                raise TypeError("the keys of `special_tokens` must be str")
            matching = added[text].matching if text in added else Matching()
            added[text] = AddedToken(text=text, id=token_id, matching=matching)
        eot = END_OF_TEXT if self.eot is None and END_OF_TEXT in special_tokens else self.eot
        return self.replace(added_tokens=tuple(added.values()), eot=eot)
