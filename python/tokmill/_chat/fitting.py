"""Adapts roles, contents and tool calls to what a template accepts."""

from __future__ import annotations

import json
from typing import NamedTuple

from tokmill._base.checked_json import Json
from tokmill._chat.conversation import ROLES, Conversation, is_parts, text_of
from tokmill._chat.messages import as_openai_tool, short_id
from tokmill._chat.probes import Probes

_OTHER_NAMES_OF_TOOL = ("ipython", "observation", "function", "environment")


class FitOptions(NamedTuple):
    """Ways of passing a conversation that templates differ in, and that no small probe reveals."""

    # The content of a message with calls but no text, as a 1-tuple. With (), it stays as given.
    empty_content: tuple[str | None, ...] = ()
    # Whether tools and calls get every field that a strict template may require.
    is_strict: bool = False
    # A note to append to each tool's description, with what its nested schemas would lose.
    notes: tuple[str, ...] = ()


_DEFAULT_OPTIONS = (FitOptions(),)
_ALL_OPTIONS = tuple(
    FitOptions(empty, is_strict) for is_strict in (False, True) for empty in ((), ("",), (None,))
)


def fit_options_for(conversation: Conversation) -> tuple[FitOptions, ...]:
    """Returns the options to try, in order. The first gives what transformers would be given."""
    has_no_tools = not conversation.tools and all(
        "content" in message and "tool_calls" not in message and message["role"] != "tool"
        for message in conversation.messages
    )
    return _DEFAULT_OPTIONS if has_no_tools else _ALL_OPTIONS


class Fitter:
    """Rewrites a conversation so that one template accepts it."""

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

    def fit(self, conversation: Conversation, options: FitOptions) -> Conversation:
        messages, tools = conversation.messages, conversation.tools
        if options.is_strict:
            messages, tools = (
                _with_strict_calls(messages),
                tools and list(map(_with_required_fields, tools)),
            )
        if options.notes and tools:
            tools = list(map(_with_note, tools, options.notes))
        fitted = [self._fit(message, n, options) for n, message in enumerate(messages, 1)]
        return Conversation(fitted, tools, conversation.variables)

    def _fit(self, message: Json, number: int, options: FitOptions) -> Json:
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
            message = message | {
                "tool_calls": list(map(_with_json_arguments, message["tool_calls"]))
            }
        if options.empty_content and _has_no_text(message):
            message = message | {"content": options.empty_content[0]}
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


def _with_json_arguments(call: Json) -> Json:
    function = call["function"]
    arguments = json.dumps(function["arguments"], ensure_ascii=False, default=repr)
    return call | {"function": function | {"arguments": arguments}}


def _with_required_fields(given: Json) -> Json:
    """Gives a tool an empty description and empty parameters if it has none."""
    tool = as_openai_tool(given)
    if "function" not in tool:
        return tool
    function = dict(tool["function"])
    function.setdefault("description", "")
    function.setdefault("parameters", {"type": "object", "properties": {}})
    return tool | {"function": function}


def _with_note(given: Json, note: str) -> Json:
    tool = as_openai_tool(given)
    if not note or "function" not in tool:
        return given
    function = tool["function"]
    return tool | {
        "function": function | {"description": f"{function.get('description', '')}{note}"}
    }


def _with_strict_calls(messages: list[Json]) -> list[Json]:
    """Gives ids the length that Mistral requires.

    Results become text, and get their call's name.
    """
    names: dict[str, str] = {}
    rewritten = []
    for message in messages:
        if "tool_calls" in message:
            calls = [call | {"id": _as_short_id(call["id"])} for call in message["tool_calls"]]
            names |= {call["id"]: call["function"]["name"] for call in calls}
            message = message | {"tool_calls": calls}
        elif message["role"] == "tool":
            message = message | {"content": text_of(message)}
            if "tool_call_id" in message:
                call_id = _as_short_id(message["tool_call_id"])
                name = {"name": names[call_id]} if call_id in names else {}
                message = name | message | {"tool_call_id": call_id}
        rewritten.append(message)
    return rewritten


def _as_short_id(call_id: object) -> str:
    short = short_id(call_id)
    is_short = isinstance(call_id, str) and len(call_id) == len(short) and call_id.isalnum()
    return str(call_id) if is_short else short
