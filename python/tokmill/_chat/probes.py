"""Probes: small made-up conversations that show what a template can write, and how."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from tokmill._base.caching import cached_property
from tokmill._base.checked_json import Json
from tokmill._chat.conversation import ASSISTANT, Conversation
from tokmill._chat.tracing import TracedTemplate, find_message_spans

PROBE_WORD = "Quokka"  # No template contains this word.
_OTHER_WORD = "Numbat"
_CALL_ID = "call12345"  # Mistral's templates demand nine characters
_CONTENTS = {
    "text": PROBE_WORD,
    "one part": [{"type": "text", "text": PROBE_WORD}],
    "parts": [{"type": "text", "text": PROBE_WORD}, {"type": "text", "text": _OTHER_WORD}],
}
_ARGUMENT_TYPES = ("object", "text")
_PRINTED_PART = re.compile(r"""["']text["']:""")


class AnswerContext(NamedTuple):
    """The rendered text on either side of a probe's answer."""

    earlier: str  # All the text before the assistant's span.
    prefix: str  # The span's text before the content.
    suffix: str  # The span's text after the content.
    later: str  # All the text after the span.


class Probes:
    """Runs probes on one template. A method returns None if the template rejects the probe."""

    def __init__(self, template: TracedTemplate) -> None:
        self._template = template
        self.writes_content = lru_cache(maxsize=64)(self._writes_content)
        self.takes_only_parts = lru_cache(maxsize=64)(self._takes_only_parts)

    def _takes_only_parts(self, role: str) -> bool:
        return not self.writes_content(role, "text") and bool(self.writes_content(role, "one part"))

    def message(self, role: str, text: str) -> Json:
        """Returns a message with a string or with text parts, whichever the template takes."""
        parts = [{"type": "text", "text": text}]
        return _message(role, parts if self.takes_only_parts(role) else text)

    def leading_to(self, role: str) -> Iterator[list[Json]]:
        """Yields what might come before a message with this role."""
        if role in ("system", "developer", "user"):
            yield []
            return
        question = self.message("user", "Why?")
        if role == "tool":
            yield from (
                [question, self._call({"a": "b"}, value_type)] for value_type in _ARGUMENT_TYPES
            )
            yield [question, self.message(ASSISTANT, "So.")]
        yield [question]

    def around_answer(
        self,
        before: Conversation,
        answer: Json,
        has_more: bool = False,
        add_generation_prompt: bool = False,
    ) -> AnswerContext | None:
        """Renders `answer`, whose content is PROBE_WORD, and returns the text around it.

        With `has_more`, another question and answer follow.
        """
        more = [self.message("user", "And?"), self.message(ASSISTANT, "So.")] if has_more else []
        conversation = replace(before, messages=[*before.messages, answer, *more])
        try:
            rendering = self._template.render(conversation, add_generation_prompt)
            spans = find_message_spans(self._template, conversation, rendering)
        except ValueError:
            return None
        first = next(span for span in spans if span.message == len(before.messages))
        prefix, found, suffix = rendering.text[first.start : first.end].partition(PROBE_WORD)
        earlier, later = rendering.text[: first.start], rendering.text[first.end :]
        return AnswerContext(earlier, prefix, suffix, later) if found else None

    def _writes_content(self, role: str, value_type: str) -> bool | None:
        """Returns whether the template writes this role's content when it has this type."""
        after = [self.message("user", "Why?")] if role in ("system", "developer") else []
        for before in self.leading_to(role):
            text = self._text_of([*before, _message(role, _CONTENTS[value_type]), *after])
            if text is not None:
                last_word = _OTHER_WORD if value_type == "parts" else PROBE_WORD
                return PROBE_WORD in text and last_word in text and not _PRINTED_PART.search(text)
        return None

    @cached_property
    def needs_arguments_as_text(self) -> bool:
        return not self._writes_arguments("object") and self._writes_arguments("text")

    def _writes_arguments(self, value_type: str) -> bool:
        question, call = (
            self.message("user", "Why?"),
            self._call({"animal": PROBE_WORD}, value_type),
        )
        texts = (self._text_of([question, call | more]) for more in ({}, {"content": None}))
        return any(PROBE_WORD in (text or "") for text in texts)

    def _call(self, arguments: Json, value_type: str) -> Json:
        given = json.dumps(arguments) if value_type == "text" else arguments
        call = {"id": _CALL_ID, "type": "function", "function": {"name": "f", "arguments": given}}
        return self.message(ASSISTANT, "") | {"tool_calls": [call]}

    def _text_of(self, messages: list[Json]) -> str | None:
        try:
            return self._template.render(Conversation(messages)).text
        except ValueError:
            return None


def _message(role: str, content: object) -> Json:
    answering = {"tool_call_id": _CALL_ID, "name": "f"} if role == "tool" else {}
    return {"role": role, "content": content, **answering}
