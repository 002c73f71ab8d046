"""Gives a template its messages in the forms that it takes."""

from __future__ import annotations

import json
from typing import NamedTuple

from tokmill._base.checked_json import Json
from tokmill._chat.conversation import ROLES, Conversation, is_parts, text_of
from tokmill._chat.messages import short_id, wrapped
from tokmill._chat.probes import Probes

_OTHER_NAMES_OF_TOOL = ("ipython", "observation", "function", "environment")


class Variant(NamedTuple):
    """What templates differ in, and no small probe shows."""

    empty_content: tuple[str | None, ...] = ()  # beside calls; if there is none, as it was given
    is_spelled_out: bool = False  # with all that a strict template may ask of tools and calls
    notes: tuple[str, ...] = ()  # for each tool's description: what is lost of its nested schemas


_USUAL = (Variant(),)
_ALL = tuple(
    Variant(empty, is_spelled_out)
    for is_spelled_out in (False, True)
    for empty in ((), ("",), (None,))
)


def variants_for(conversation: Conversation) -> tuple[Variant, ...]:
    """Returns those worth trying, in order. The first is what transformers would be given."""
    is_plain = not conversation.tools and all(
        "content" in message and "tool_calls" not in message and message["role"] != "tool"
        for message in conversation.messages
    )
    return _USUAL if is_plain else _ALL


class Fitter:
    def __init__(self, names: frozenset[str], probes: Probes) -> None:
        """`names` are all the variables, keys and strings in the template."""
        self._names, self._probes = names, probes
        self._roles = {role: role for role in ROLES}
        if "developer" not in names:
            self._roles["developer"] = "system"
        others = [] if "tool" in names else [name for name in _OTHER_NAMES_OF_TOOL if name in names]
        if others and not probes.writes_content("tool", "text"):
            written = (name for name in others if probes.writes_content(name, "text"))
            self._roles["tool"] = next(written, "tool")

    def fit(self, conversation: Conversation, variant: Variant) -> Conversation:
        messages, tools = conversation.messages, conversation.tools
        if variant.is_spelled_out:
            messages, tools = _spelled_out(messages), tools and list(map(_described, tools))
        if variant.notes and tools:
            tools = list(map(_with_note, tools, variant.notes))
        fitted = [self._fit(message, n, variant) for n, message in enumerate(messages, 1)]
        return Conversation(fitted, tools, conversation.variables)

    def _fit(self, message: Json, number: int, variant: Variant) -> Json:
        role = self._roles.get(message["role"])
        if role is None:
            role = message["role"]
            if role not in self._names:
                raise ValueError(
                    f"message {number} has the role {role!r}, which the chat template does not "
                    "name; make it system, user, assistant or tool"
                )
        elif role != message["role"]:
            message = message | {"role": role}
        if "tool_calls" in message and self._probes.needs_arguments_as_text:
            message = message | {"tool_calls": list(map(_with_text, message["tool_calls"]))}
        if variant.empty_content and _has_no_text(message):
            message = message | {"content": variant.empty_content[0]}
        return self._fit_content(message, role)

    def _fit_content(self, message: Json, role: str) -> Json:
        content = message.get("content")
        if not isinstance(content, str):
            if not (content and is_parts(content)) or self._probes.writes_content(role, "parts"):
                return message
            message = message | {"content": text_of(message)}
        if self._probes.takes_only_parts(role):
            return message | {"content": [{"type": "text", "text": message["content"]}]}
        return message


def _has_no_text(message: Json) -> bool:
    return "content" not in message or ("tool_calls" in message and not message["content"])


def _with_text(call: Json) -> Json:
    function = call["function"]
    arguments = json.dumps(function["arguments"], ensure_ascii=False, default=repr)
    return call | {"function": function | {"arguments": arguments}}


def _described(given: Json) -> Json:
    tool = wrapped(given)
    if "function" not in tool:
        return tool
    function = dict(tool["function"])
    function.setdefault("description", "")
    function.setdefault("parameters", {"type": "object", "properties": {}})
    return tool | {"function": function}


def _with_note(given: Json, note: str) -> Json:
    tool = wrapped(given)
    if not note or "function" not in tool:
        return given
    function = tool["function"]
    return tool | {
        "function": function | {"description": f"{function.get('description', '')}{note}"}
    }


def _spelled_out(messages: list[Json]) -> list[Json]:
    """Ids get the length that Mistral demands, and a result gets its call's name and is text."""
    names: dict[str, str] = {}
    spelled = []
    for message in messages:
        if "tool_calls" in message:
            calls = [call | {"id": _as_short(call["id"])} for call in message["tool_calls"]]
            names |= {call["id"]: call["function"]["name"] for call in calls}
            message = message | {"tool_calls": calls}
        elif message["role"] == "tool":
            message = message | {"content": text_of(message)}
            if "tool_call_id" in message:
                identity = _as_short(message["tool_call_id"])
                name = {"name": names[identity]} if identity in names else {}
                message = name | message | {"tool_call_id": identity}
        spelled.append(message)
    return spelled


def _as_short(identity: object) -> str:
    short = short_id(identity)
    is_short = isinstance(identity, str) and len(identity) == len(short) and identity.isalnum()
    return str(identity) if is_short else short
