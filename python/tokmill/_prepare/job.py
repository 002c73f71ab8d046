"""What a store is to be made from, and how. It pickles, to go to workers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tokmill._base.arguments import at_least, check_threads, one_of
from tokmill._base.files import StrPath
from tokmill._chat.choice import Templates, choose_templates, form_of
from tokmill._chat.encoded import ChatForm
from tokmill._corpus.options import ReadOptions
from tokmill._facade import tokenizer_of
from tokmill._tokenizer.compiled import Tokenizer
from tokmill.core import Encoding

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Eot, Specials

SPLITS = ("train", "validation")


def templates_for(encoding: Encoding, chat_template: StrPath | None) -> Templates | None:
    templates = choose_templates(tokenizer_of(encoding), chat_template)  # which may warn
    return None if chat_template is None else templates


@dataclass
class Job:
    encoding: Encoding
    read: ReadOptions
    eot: Eot
    allowed_special: Specials
    max_tokens: int | None
    validation: float
    seed: int
    num_threads: int | None
    add_special_tokens: bool = False
    chat_templates: Templates | None = None  # None unless the caller chose a form
    validation_by: str = "position"

    def __post_init__(self) -> None:
        one_of(("after", "before", None), "eot", self.eot)
        one_of(("position", "content"), "validation_by", self.validation_by)
        check_threads(self.num_threads)
        self.seed = at_least(0, "seed", self.seed)
        if self.max_tokens is not None:
            self.max_tokens = at_least(1, "max_tokens", self.max_tokens)
        if not 0 <= self.validation < 1:
            raise ValueError(
                f"`validation` must be a fraction from 0 to below 1, not {self.validation}"
            )
        if self.is_chat:
            self._check_chat()
        self.tokenizer.ends(self.eot, self.add_special_tokens)  # which may need end-of-text
        self.tokenizer.added(self.allowed_special)  # which refuses one token outside a list
        if self.allowed_special != "all":
            self.allowed_special = sorted(self.allowed_special)
            if unknown := set(self.allowed_special) - self.encoding.special_tokens_set:
                raise ValueError(
                    f"{min(unknown)!r} is none of {self.encoding.name}'s special tokens"
                )
        if self.is_chat:
            self.chat_form()  # which refuses a broken template

    def _check_chat(self) -> None:
        usual_eots = ("after", None) if self.chat_templates else ("after",)
        if self.eot not in usual_eots or self.add_special_tokens:
            raise ValueError(
                "chat data has a fixed form: `eot` and `add_special_tokens` cannot be changed"
            )
        if self.chat_templates:  # which write their own
            self.eot = None

    def chat_form(self) -> ChatForm:
        return form_of(self.tokenizer, self.chat_templates or {}, self.allowed_special)

    @property
    def tokenizer(self) -> Tokenizer:
        return tokenizer_of(self.encoding)

    @property
    def is_chat(self) -> bool:
        return self.read.is_chat

    @property
    def splits(self) -> tuple[str, ...]:
        return SPLITS if self.validation else SPLITS[:1]

    @property
    def is_split_by_content(self) -> bool:
        return bool(self.validation) and self.validation_by == "content"

    def options(self) -> dict[str, Any]:
        """Returns all that shapes the store, besides the inputs and the tokenizer."""
        return {
            **self.read.recorded(),
            "eot": self.eot,
            "allowed_special": self.allowed_special,
            "add_special_tokens": list(self.tokenizer.around) if self.add_special_tokens else None,
            "chat_templates": self.chat_templates or None,
            "max_tokens": self.max_tokens,
            "validation": float(self.validation),
            "validation_by": "content" if self.is_split_by_content else "position",
            "seed": self.seed,
        }
