"""Small made-up conversations, which show what a template can hold and in which form."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from tokmill._base.caching import cached_property
from tokmill._base.stored import Json
from tokmill._chat.conversation import ASSISTANT, Conversation
from tokmill._chat.stretches import find_stretches
from tokmill._chat.tracing import TracedTemplate

WORD = "Quokka"  # which no template has
_OTHER_WORD = "Numbat"
_CALL_ID = "call12345"  # Mistral's templates demand nine characters
_CONTENTS = {
    "text": WORD,
    "one part": [{"type": "text", "text": WORD}],
    "parts": [{"type": "text", "text": WORD}, {"type": "text", "text": _OTHER_WORD}],
}
_ARGUMENT_FORMS = ("object", "text")
_PRINTED_PART = re.compile(r"""["']text["']:""")


class Around(NamedTuple):
    earlier: str  # all the text before the assistant's stretch
    lead: str  # its text before the content
    trail: str  # and after


class Probes:
    """Each question has the answer None if the template refuses the probe itself."""

    def __init__(self, template: TracedTemplate) -> None:
        self._template = template
        self.writes_content = lru_cache(maxsize=64)(self._writes_content)

    def message(self, role: str, text: str) -> Json:
        takes_only_parts = not self.writes_content(role, "text") and self.writes_content(
            role, "one part"
        )
        content = [{"type": "text", "text": text}] if takes_only_parts else text
        return _message(role, content)

    def leading_to(self, role: str) -> Iterator[list[Json]]:
        """Yields what might come before a message with this role."""
        if role in ("system", "user"):
            yield []
            return
        question = self.message("user", "Why?")
        if role == "tool":
            yield from ([question, self._call({"a": "b"}, form)] for form in _ARGUMENT_FORMS)
            yield [question, self.message(ASSISTANT, "So.")]
        yield [question]

    def around_answer(
        self,
        before: Conversation,
        answer: Json,
        has_more: bool = False,
        add_generation_prompt: bool = False,
    ) -> Around | None:
        """The answer's content is WORD. With `has_more`, another question and answer follow."""
        more = [self.message("user", "And?"), self.message(ASSISTANT, "So.")] if has_more else []
        conversation = replace(before, messages=[*before.messages, answer, *more])
        try:
            rendering = self._template.render(conversation, add_generation_prompt)
            stretches = find_stretches(self._template, conversation, rendering)
        except ValueError:
            return None
        first = next(stretch for stretch in stretches if stretch.message == len(before.messages))
        lead, found, trail = rendering.text[first.start : first.end].partition(WORD)
        return Around(rendering.text[: first.start], lead, trail) if found else None

    def _writes_content(self, role: str, form: str) -> bool | None:
        after = [self.message("user", "Why?")] if role == "system" else []
        for before in self.leading_to(role):
            text = self._text_of([*before, _message(role, _CONTENTS[form]), *after])
            if text is not None:
                last_word = _OTHER_WORD if form == "parts" else WORD
                return WORD in text and last_word in text and not _PRINTED_PART.search(text)
        return None

    @cached_property
    def _texts_of_calls(self) -> dict[str, str | None]:
        question = self.message("user", "Why?")
        arguments = {"animal": WORD}
        return {
            form: self._text_of([question, self._call(arguments, form)]) for form in _ARGUMENT_FORMS
        }

    def writes_arguments(self, form: str) -> bool | None:
        """Whether a call's arguments are written if they come as an "object", or as "text"."""
        text = self._texts_of_calls[form]
        return None if text is None else WORD in text

    @property
    def quotes_text_arguments(self) -> bool:
        return f'\\"{WORD}\\"' in (self._texts_of_calls["text"] or "")

    def _call(self, arguments: Json, form: str) -> Json:
        given = json.dumps(arguments) if form == "text" else arguments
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
