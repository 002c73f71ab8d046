"""Conversation: messages as plain JSON values, in the one format that all records are read into.

A message has a `role`, and perhaps a `content`, a `reasoning_content`, `tool_calls` and a `weight`
of 0. The content is a string, or text parts that may have a `weight` too, or a tool's JSON result.
Tools and calls are in OpenAI's form, with a call's arguments as an object.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from tokmill._base.checked_json import Json

ASSISTANT = "assistant"
ROLES = ("system", "user", ASSISTANT, "tool")


@dataclasses.dataclass
class Conversation:
    """The messages, tools and template variables of one chat."""

    messages: list[Json]
    tools: list[Json] | None = None
    variables: Json = dataclasses.field(default_factory=dict)  # These are passed to the template.
    required_variables: tuple[str, ...] = ()  # The template must read these.
    unused_keys: tuple[str, ...] = ()  # The keys of its record that were not read.
    # The reason why its record must not be learned from, if any. Its text can still be used.
    objection: str | None = None

    def essential_variables(self) -> set[str]:
        """Returns the variables that carry data rather than settings, and must not be ignored."""
        return {
            name
            for name, value in self.variables.items()
            if name in self.required_variables
            or (isinstance(value, str) and len(value.split()) > 1)
            or (isinstance(value, (list, dict)) and value)
        }

    def with_messages(self, messages: list[Json]) -> Conversation:
        return Conversation(messages, self.tools, self.variables, self.required_variables)


def system_messages_of(conversation: Conversation) -> list[Json]:
    """Returns the system messages that the conversation begins with."""
    return list(takewhile(lambda m: m["role"] in ("system", "developer"), conversation.messages))


def is_learned(message: Json) -> bool:
    return message["role"] == ASSISTANT and message.get("weight") != 0


def do_not_learn(messages: list[Json]) -> None:
    for message in messages:
        if message["role"] == ASSISTANT:
            message["weight"] = 0


def is_parts(content: object) -> bool:
    """Returns whether a content is a list of text parts."""
    return isinstance(content, list) and all(
        isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str)
        for part in content
    )


def has_unlearned_parts(message: Json) -> bool:
    content = message.get("content")
    return isinstance(content, list) and any(part.get("weight") == 0 for part in content)


def text_of(message: Json) -> str:
    content = message.get("content", "")
    if isinstance(content, str):
        return content
    if content and is_parts(content):
        return "".join(part["text"] for part in content)
    return json.dumps(content, ensure_ascii=False, default=repr)  # a tool's result


def function_of(call_or_tool: Json) -> Json:
    """Returns the object with the name: `function` in OpenAI's format, or else the whole."""
    function = call_or_tool.get("function")
    return function if isinstance(function, dict) else call_or_tool


class Opaque:
    """Stands for a value that JSON cannot hold, such as a time, and raises if it is written."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def __repr__(self) -> str:
        advice = "give what JSON can hold"
        if self._kind == "datetime":
            advice += ", or the JSON file itself if it was datasets that made a time of some text"
        raise ValueError(f"a {self._kind} cannot be written; {advice}")


def plain_data(value: Any) -> Any:
    """Returns a copy with no object whose methods a template could call."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, (dict, Mapping)):
        return {plain_data(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain_data(item) for item in value]
    if isinstance(value, str):
        return str.__str__(value)  # This gives an enum's value, not its name.
    if hasattr(value, "model_dump"):  # OpenAI's client returns pydantic models.
        return plain_data(value.model_dump())
    if hasattr(value, "tolist"):  # pandas holds numpy arrays.
        return plain_data(value.tolist())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return plain_data(dataclasses.asdict(value))
    return Opaque(type(value).__name__)


def without_nulls(given: Json) -> Json:
    """Drops null values, which count as absent, as in transformers.

    A table gives every row every column.
    """
    return {key: value for key, value in given.items() if value is not None}
