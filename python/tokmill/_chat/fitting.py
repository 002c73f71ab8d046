"""Gives a template its messages in the forms that it takes, and refuses what it would drop."""

from __future__ import annotations

import json
import re
from collections import Counter
from dataclasses import replace

from tokmill._base.errors import warn
from tokmill._base.stored import Json
from tokmill._chat.conversation import (
    ASSISTANT,
    REASONING_KEYS,
    Conversation,
    function_of,
    has_reasoning,
    is_parts,
    text_of,
)
from tokmill._chat.probes import Probes
from tokmill._chat.tracing import Rendering, TracedTemplate

_WORD = re.compile(r"[A-Za-z0-9]+")  # which no quoting changes


def _dropped(what: str) -> ValueError:
    return ValueError(
        f"the chat template would drop {what}; use one that can hold it, or remove it"
    )


def fit(conversation: Conversation, template: TracedTemplate, probes: Probes) -> Conversation:
    if not conversation.messages:
        raise ValueError("there are no messages")
    if conversation.tools and "tools" not in template.names:
        raise _dropped("the list of tools")
    fitted = []
    for number, message in enumerate(conversation.messages, 1):
        if has_reasoning(message) and not template.names & message.keys() & {*REASONING_KEYS}:
            raise _dropped(f"the reasoning of message {number}")
        if message.get("tool_calls"):
            calls = [_fit_call(call, number, probes) for call in message["tool_calls"]]
            message = message | {"tool_calls": calls}
        fitted.append(_fit_content(message, number, probes))
    return replace(conversation, messages=fitted)


def _fit_content(message: Json, number: int, probes: Probes) -> Json:
    role, content = message["role"], message.get("content")
    if is_parts(content):
        if probes.writes_content(role, "parts"):
            return message
        message = message | {"content": text_of(message)}
    elif not isinstance(content, str):
        return message
    writes_text = probes.writes_content(role, "text")
    if not writes_text and probes.writes_content(role, "one part"):
        return message | {"content": [{"type": "text", "text": message["content"]}]}
    if writes_text is False and message["content"]:
        raise _dropped(f"message {number}, which has the role {role!r}")
    return message


def _fit_call(call: Json, number: int, probes: Probes) -> Json:
    """OpenAI's files have the arguments as JSON text, and most templates expect an object."""
    function = function_of(call)
    arguments = function.get("arguments")
    form, other = ("text", "object") if isinstance(arguments, str) else ("object", "text")
    if form == "text" and probes.quotes_text_arguments:
        warn(
            "a tool call's arguments are JSON text, which this chat template puts in quotes again, "
            "as it does in transformers; give them as objects"
        )
    if arguments is None or probes.writes_arguments(form):
        return call
    if not probes.writes_arguments(other):
        if probes.writes_arguments(form) is False and function is not call:
            raise _dropped(f"a tool call of message {number}")
        return call
    try:
        changed = (
            json.loads(arguments) if form == "text" else json.dumps(arguments, ensure_ascii=False)
        )
    except ValueError:
        raise ValueError(f"the arguments of a call in message {number} are not JSON") from None
    function = function | {"arguments": changed}
    return call | {"function": function} if "function" in call else function


def check_nothing_dropped(conversation: Conversation, rendering: Rendering) -> None:
    """The probes say what a template can write. This checks what it has written."""
    text = rendering.text
    for tool in conversation.tools or ():
        if _last_word(str(function_of(tool).get("name", ""))) not in text:
            raise _dropped("the list of tools")
    written: dict[int, str] = {}
    for stretch in rendering.stretches:
        written[stretch.message] = (
            written.get(stretch.message, "") + text[stretch.start : stretch.end]
        )
    for index, message in enumerate(conversation.messages):
        role = message["role"]
        if message.get("tool_calls") and not _has_calls(written.get(index, text), message):
            raise _dropped(f"a tool call of message {index + 1}")
        if index not in written and role != ASSISTANT and _last_word(text_of(message)) not in text:
            raise _dropped(f"message {index + 1}, which has the role {role!r}")
    last = conversation.messages[-1]
    if has_reasoning(last) and _last_word(str(last["reasoning_content"])) not in text:
        warn("this chat template leaves out even the last answer's reasoning, so it is not learned")


def _last_word(text: str) -> str:
    words: list[str] = _WORD.findall(text[-64:])
    return words[-1] if words else ""


def _has_calls(written: str, message: Json) -> bool:
    content = text_of(message).strip()
    if content and content in written:  # it may mention a function too
        written = written.replace(content, "", 1) if len(content) > 1 else written
    names = Counter(_last_word(function_of(call)["name"]) for call in message["tool_calls"])
    return all(written.count(name) >= count for name, count in names.items())
