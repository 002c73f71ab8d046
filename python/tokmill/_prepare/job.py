"""What a store is to be made from, and how. It pickles, to go to workers."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tokmill._base.arguments import Default, at_least, check_threads, one_of
from tokmill._base.files import StrPath
from tokmill._base.stored import Json
from tokmill._chat.choice import Templates, checked_variables, choose_templates, form_of
from tokmill._chat.encoded import ChatForm
from tokmill._corpus.options import ReadOptions
from tokmill._facade import tokenizer_of
from tokmill._store.manifest import Manifest
from tokmill._tokenizer.compiled import Tokenizer
from tokmill.core import Encoding

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Eot, Specials

SPLITS = ("train", "validation")


ALL: Any = Default("all")


@dataclass(frozen=True)
class ChatChoices:
    """The caller's arguments for conversations."""

    chat_template: StrPath | None = None
    chat_template_kwargs: Mapping[str, Any] | None = None
    learn: str = ALL

    @property
    def are_given(self) -> bool:
        has_kwargs = self.chat_template_kwargs is not None
        return self.chat_template is not None or has_kwargs or self.learn != "all"

    def settings(self, encoding: Encoding, store: Manifest | None = None) -> ChatSettings:
        """What was not given is as in the `store` that is to grow."""
        one_of(("all", "last"), "learn", self.learn)
        recorded = store.options if store is not None and store.has_loss_mask else None
        if recorded is not None and self.chat_template is None:
            templates = recorded["chat_templates"] or {}
        else:
            templates = choose_templates(tokenizer_of(encoding), self.chat_template)
        variables, learn = checked_variables(self.chat_template_kwargs), str(self.learn)
        if recorded is not None and self.chat_template_kwargs is None:
            variables = recorded["chat_template_kwargs"] or {}
        if recorded is not None and self.learn is ALL:
            learn = recorded["learn"]
        json.dumps(variables, default=repr)  # which refuses what a manifest cannot hold
        return ChatSettings(templates, variables, learn)


@dataclass(frozen=True)
class ChatSettings:
    templates: Templates = field(default_factory=dict)
    variables: Json = field(default_factory=dict)
    learn: str = "all"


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
    chat: ChatSettings = field(default_factory=ChatSettings)
    validation_by: str = "position"
    chat_time: str | None = None  # what `strftime_now` tells a template, for the whole store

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
        usual_eots = ("after", None) if self.chat.templates else ("after",)
        if self.eot not in usual_eots or self.add_special_tokens:
            raise ValueError(
                "chat data has a fixed form: `eot` and `add_special_tokens` cannot be changed"
            )
        if self.chat.templates:  # which write their own
            self.eot = None

    def chat_form(self) -> ChatForm:
        return form_of(self.tokenizer, self.chat.templates, self.allowed_special)

    @property
    def tokenizer(self) -> Tokenizer:
        return tokenizer_of(self.encoding)

    @property
    def is_chat(self) -> bool:
        return self.read.is_chat

    @property
    def needs_time(self) -> bool:
        return self.is_chat and self.chat_form().reads("strftime_now")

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
            "chat_templates": self.chat.templates or None,
            "chat_template_kwargs": self.chat.variables or None,
            "learn": self.chat.learn,
            "max_tokens": self.max_tokens,
            "validation": float(self.validation),
            "validation_by": "content" if self.is_split_by_content else "position",
            "seed": self.seed,
        }
