"""The arguments of `prepare`, and the checked settings that are made from them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from tokmill._base.arguments import Default, check_choice, check_threads, checked_int
from tokmill._base.checked_json import Json
from tokmill._base.files import StrPath
from tokmill._base.record_kinds import CHAT, KINDS, PLURALS, PROMPT_KINDS, TEXT
from tokmill._chat.encode_chat import Templates, checked_variables, choose_templates, form_of
from tokmill._chat.forms import ChatForm
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.reading import as_kind
from tokmill._corpus.steps import Filter, RecordSteps, Transform
from tokmill._prepare.transforms import name_of
from tokmill._store.manifest import TRAIN, VALIDATION, Manifest
from tokmill._tokenizer.added_tokens import check_specials
from tokmill._tokenizer.compiled import Tokenizer
from tokmill.core import Encoding, tokenizer_of

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Eot, Specials

# On an append, the existing store's settings replace these defaults.
ALL: Any = Default("all")
CONTENT: Any = Default("content")

SurroundingIds = tuple[list[int], list[int]]  # the ids before a document, and after it


@dataclass(frozen=True)
class ChatSettings:
    """How conversations are rendered, and which answers are learned."""

    templates: Templates = field(default_factory=dict)
    variables: Json = field(default_factory=dict)
    learn: str = "all"
    renders_strings: bool = False  # a string `prompt` is a user's message, and not a plain text


@dataclass(frozen=True, kw_only=True)
class PrepareArguments:
    """The caller's arguments. On an append, the existing store supplies those left out."""

    encoding: Encoding
    kind: str | None = None
    eot: Eot = "after"
    num_threads: int | None = None
    allowed_special: Specials = ()
    add_special_tokens: bool | None = None
    chat_template: StrPath | None = None
    chat_template_kwargs: Mapping[str, Any] | None = None
    learn: str = ALL
    keep: str | Iterable[str] = ()
    filters: Iterable[Any] | None = ()
    transform: Transform | None = None
    max_tokens: int | None = None
    validation: float = 0.0
    validation_by: str = CONTENT
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice((*KINDS, None), "kind", self.kind)
        check_choice(("all", "last"), "learn", self.learn)
        if self.kind == TEXT and self.default_kind == CHAT:
            raise ValueError(
                '`kind="text"` cannot go with `chat_template`, `chat_template_kwargs` or `learn`'
            )

    @property
    def default_kind(self) -> str:
        """The kind of a record whose keys do not show one. Template arguments rule out texts."""
        has_template = self.chat_template is not None or self.chat_template_kwargs is not None
        return CHAT if has_template or self.learn != "all" else TEXT

    def with_steps(self, read: ReadOptions, store: Manifest | None) -> ReadOptions:
        """Returns `read` with `filters`, `keep` and `transform` checked and added."""
        keep = tuple(dict.fromkeys([self.keep] if isinstance(self.keep, str) else self.keep or ()))
        if not all(isinstance(name, str) for name in keep):
            raise TypeError(f'`keep` must be names of fields, such as ["id", "url"], not {keep!r}')
        if self.transform is not None and not callable(self.transform):
            raise TypeError(f"`transform` must be a function, not {type(self.transform).__name__}")
        steps = RecordSteps(Filter.of(self.filters), keep, self.transform)
        if store is not None and set(keep) in (set(), set(store.columns)):
            steps = replace(steps, keep=tuple(store.columns))
        if store is not None and not steps.filter.alternatives:
            steps = replace(steps, filter=Filter.from_json(store.options.get("filters")))
        return replace(read, steps=steps)

    def check_settings(self, read: ReadOptions, store: Manifest | None) -> None:
        """Raises for bad arguments, before any record has shown which kind the store will hold."""
        self.settings_for(as_kind(read, self.kind or self.default_kind), store)

    def settings_for(
        self, read: ReadOptions, store: Manifest | None, renders: bool = True
    ) -> PrepareSettings:
        """Returns the complete settings. `store` is the existing store's manifest, on an append.

        If `renders` is False, the conversations come as ids, and the store records no template.
        """
        steps = read.steps or RecordSteps()
        validation_by: object = self.validation_by
        if store is not None and validation_by is CONTENT:
            validation_by = store.options.get("validation_by")
        return PrepareSettings(
            encoding=self.encoding,
            read=read,
            eot=self.eot,
            allowed_special=self.allowed_special,
            surrounding_ids=self._surrounding_ids(read.kind == CHAT, store),
            chat=self._chat_settings(store) if renders and not read.is_text else ChatSettings(),
            transform_name=None if self.transform is None else name_of(self.transform),
            required_fields=steps.fields if store is None else steps.filter.fields,
            max_tokens=self.max_tokens,
            validation=self.validation,
            validation_by=str(validation_by),
            seed=self.seed,
            num_threads=self.num_threads,
        )

    def _surrounding_ids(self, is_chat: bool, store: Manifest | None) -> SurroundingIds:
        """Returns the special tokens that go around each document, besides end-of-text."""
        if is_chat and self.add_special_tokens:
            raise _fixed_form_error()
        if is_chat or not (self.add_special_tokens or self.add_special_tokens is None):
            return [], []
        before, after = tokenizer_of(self.encoding).surrounding_ids
        if self.add_special_tokens:
            return before, after
        if store is not None:
            before, after = store.options.get("add_special_tokens") or ([], [])
            return before, after
        return before[:1], []

    def _chat_settings(self, store: Manifest | None) -> ChatSettings:
        recorded = store.options if store is not None and store.kind != TEXT else None
        if recorded is not None and self.chat_template is None:
            templates = recorded["chat_templates"] or {}
            renders_strings = bool(recorded.get("renders_strings"))
        else:
            renders_strings = self.chat_template is not None
            templates = choose_templates(tokenizer_of(self.encoding), self.chat_template)
        variables = checked_variables(self.chat_template_kwargs)
        learn = str(self.learn)
        if recorded is not None and self.chat_template_kwargs is None:
            variables = recorded["chat_template_kwargs"] or {}
        if recorded is not None and self.learn is ALL:
            learn = recorded["learn"]
        _check_fits_in_json(variables)
        return ChatSettings(templates, variables, learn, renders_strings)


def _check_fits_in_json(variables: Json) -> None:
    """The manifest records the variables. This finds a bad key or a cycle before any work."""
    json.dumps(variables, default=repr)


def _fixed_form_error() -> ValueError:
    return ValueError(
        "chat data has a fixed form: `eot` and `add_special_tokens` cannot be changed"
    )


@dataclass(kw_only=True)
class PrepareSettings:
    """The checked and complete settings of one `prepare`. They are pickled and sent to workers."""

    encoding: Encoding
    read: ReadOptions
    eot: Eot
    allowed_special: Specials
    surrounding_ids: SurroundingIds
    chat: ChatSettings
    transform_name: str | None
    required_fields: list[str]  # Some record must have each, or its name is taken for a typo.
    max_tokens: int | None
    validation: float
    validation_by: str
    seed: int
    num_threads: int | None
    chat_time: str | None = None  # what `strftime_now` tells a template, for the whole store

    def __post_init__(self) -> None:
        check_choice(("after", "before", None), "eot", self.eot)
        check_choice(("position", "content"), "validation_by", self.validation_by)
        check_threads(self.num_threads)
        self.seed = checked_int(0, "seed", self.seed)
        if self.max_tokens is not None:
            self.max_tokens = checked_int(1, "max_tokens", self.max_tokens)
        if not 0 <= self.validation < 1:
            raise ValueError(
                f"`validation` must be a fraction from 0 to below 1, not {self.validation}"
            )
        if self.kind == CHAT:
            self._check_chat()
        elif self.kind in PROMPT_KINDS:
            self._check_prompts()
        self.ends = self.tokenizer.with_eot(self.eot, *self.surrounding_ids)
        self._check_allowed_special()
        specials = self.encoding.special_tokens_set
        allowed = specials if self.allowed_special == "all" else self.allowed_special
        self.disallowed_specials = tuple(specials.difference(allowed))
        if self.kind != TEXT:
            self._check_templates_compile()

    def _check_allowed_special(self) -> None:
        check_specials("allowed_special", self.allowed_special)
        if self.allowed_special == "all":
            return
        self.allowed_special = sorted(self.allowed_special)
        if unknown := set(self.allowed_special) - self.encoding.special_tokens_set:
            raise ValueError(f"{min(unknown)!r} is none of {self.encoding.name}'s special tokens")

    def _check_templates_compile(self) -> None:
        self.chat_form()

    def _check_chat(self) -> None:
        if self.eot not in (("after", None) if self.chat.templates else ("after",)):
            raise _fixed_form_error()
        if self.chat.templates:  # A template writes its own end tokens.
            self.eot = None

    def _check_prompts(self) -> None:
        if self.eot == "before":
            raise ValueError(f'`eot="before"` is for texts, and these are {PLURALS[self.kind]}')
        if self.chat.learn != "all":
            raise ValueError(
                f"`learn` is for conversations, and these are {PLURALS[self.kind]}; leave it out, "
                'or give `kind="chat"`'
            )

    def chat_variables(self) -> Json:
        """Returns the template's variables, for any record that does not set its own."""
        variables = dict(self.chat.variables)
        if self.chat_time is not None:
            variables["strftime_now"] = datetime.fromisoformat(self.chat_time).strftime
        return variables

    def chat_form(self) -> ChatForm:
        return form_of(self.tokenizer, self.chat.templates, self.allowed_special)

    @property
    def tokenizer(self) -> Tokenizer:
        return tokenizer_of(self.encoding)

    @property
    def steps(self) -> RecordSteps:
        return self.read.steps or RecordSteps()

    @property
    def kind(self) -> str:
        return self.read.kind

    @property
    def needs_time(self) -> bool:
        return self.kind != TEXT and self.chat_form().reads("strftime_now")

    @property
    def splits(self) -> tuple[str, ...]:
        return (TRAIN, VALIDATION) if self.validation else (TRAIN,)

    @property
    def is_split_by_content(self) -> bool:
        return bool(self.validation) and self.validation_by == "content"

    def options(self) -> Json:
        """Returns the options that shape the store, except the inputs, tokenizer and columns."""
        options = {
            **self.read.recorded(),
            "filters": self.steps.filter.to_json(),
            "transform": self.transform_name,
            "eot": self.eot,
            "allowed_special": self.allowed_special,
            "add_special_tokens": self.surrounding_ids if any(self.surrounding_ids) else None,
            "chat_templates": self.chat.templates or None,
            "chat_template_kwargs": self.chat.variables or None,
            "learn": self.chat.learn,
            "max_tokens": self.max_tokens,
            "validation": float(self.validation),
            "validation_by": "content" if self.is_split_by_content else "position",
            "seed": self.seed,
        }
        if self.kind in PROMPT_KINDS:
            options["renders_strings"] = self.chat.renders_strings
        return json.loads(json.dumps(options))  # type: ignore[no-any-return]
