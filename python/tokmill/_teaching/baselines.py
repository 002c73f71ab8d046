"""Word and character tokenizers: the two simple ideas that BPE lies between."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from tokmill._base.pickling import PickledAsArguments, exported

if TYPE_CHECKING:
    from typing_extensions import Self

_UNKNOWN = "<|unk|>"
_END_OF_TEXT = "<|endoftext|>"
_SPECIAL = r"<\|unk\|>|<\|endoftext\|>"
_PUNCTUATION = r"""[,.:;?_!"()'，．。：；？＿！＂（）＇]"""


class _LookupTokenizer(PickledAsArguments):
    """A tokenizer that splits text by a fixed rule and looks each token up in a vocabulary."""

    _unit: ClassVar[str]

    def __init__(self, vocab: Mapping[str, int]) -> None:
        self.vocab = dict(vocab)
        self._tokens = {token_id: token for token, token_id in self.vocab.items()}
        if len(self._tokens) < len(self.vocab):
            raise ValueError("two tokens have the same id; each needs one of its own")

    def _arguments(self) -> dict[str, Any]:
        return {"vocab": self.vocab}

    @staticmethod
    def _split(text: str) -> list[str]:
        raise NotImplementedError

    @classmethod
    def from_text(cls, text: str, add_specials: bool = True) -> Self:
        """Numbers the distinct tokens in sorted order, then `<|unk|>` and `<|endoftext|>`.

        >>> tokmill.WordTokenizer.from_text("b a b").vocab
        {'a': 0, 'b': 1, '<|unk|>': 2, '<|endoftext|>': 3}
        """
        specials = [_UNKNOWN, _END_OF_TEXT] if add_specials else []
        tokens = sorted(set(cls._split(text)).difference(specials)) + specials
        return cls({token: token_id for token_id, token in enumerate(tokens)})

    @property
    def n_vocab(self) -> int:
        """One more than the highest id.

        >>> tokmill.CharTokenizer({"a": 0, "b": 1}).n_vocab
        2
        """
        return max(self._tokens, default=-1) + 1

    def encode(self, text: str) -> list[int]:
        """Returns the ids. An unknown token is `<|unk|>` if there is that, and else a KeyError.

        >>> tokmill.WordTokenizer.from_text("b a").encode("a cat")
        [0, 2]
        """
        ids = []
        unknown = self.vocab.get(_UNKNOWN)
        for token in self._split(text):
            if (token_id := self.vocab.get(token, unknown)) is None:
                raise KeyError(f"the {self._unit} {token!r} is not in the vocabulary")
            ids.append(token_id)
        return ids

    def _look_up(self, ids: Iterable[int]) -> list[str]:
        try:
            return [self._tokens[operator.index(token_id)] for token_id in ids]
        except KeyError as error:
            raise KeyError(f"no token has the id {error}") from None


@exported
class WordTokenizer(_LookupTokenizer):
    """A token for each word and each punctuation mark. Takes a mapping from token to id.

    >>> tokmill.WordTokenizer({"Hi": 0, "!": 1}).encode("Hi!")
    [0, 1]
    """

    _unit = "word"

    @staticmethod
    def _split(text: str) -> list[str]:
        return list(filter(None, re.split(rf"({_SPECIAL}|--|{_PUNCTUATION})|\s", text)))

    def decode(self, ids: Iterable[int]) -> str:
        """Joins the tokens with spaces, but puts none before punctuation.

        >>> tokmill.WordTokenizer({"Hi": 0, "!": 1}).decode([0, 0, 1])
        'Hi Hi!'
        """
        return re.sub(f" ({_PUNCTUATION})", r"\1", " ".join(self._look_up(ids)))


@exported
class CharTokenizer(_LookupTokenizer):
    """A token for each character. Takes a mapping from token to id.

    >>> tokmill.CharTokenizer({"a": 0, "b": 1}).encode("ba")
    [1, 0]
    """

    _unit = "character"

    @staticmethod
    def _split(text: str) -> list[str]:
        return re.findall(f"{_SPECIAL}|.", text, re.DOTALL)

    def decode(self, ids: Iterable[int]) -> str:
        """Joins the characters.

        >>> tokmill.CharTokenizer({"a": 0, "b": 1}).decode([1, 0])
        'ba'
        """
        return "".join(self._look_up(ids))
