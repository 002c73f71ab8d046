"""Tools, their calls and their results, read into OpenAI's form."""

from __future__ import annotations

import hashlib
import json
from itertools import groupby
from typing import Any

from tokmill._base.stored import Json
from tokmill._chat.conversation import Conversation, function_of, plain_data, without_nulls

_ID_LENGTH = 9  # which Mistral's templates demand
_KEYS_OF_ARGUMENTS = ("arguments", "parameters", "args", "input")


def read_tools(given: object, wraps: bool) -> list[Json]:
    """Without `wraps` they stay as they are, as transformers would give them to a template."""
    tools = plain_data(given)
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise ValueError("tools must be a list of objects, each a function's JSON schema")
    return [wrapped(_without_filler(tool)) for tool in tools] if wraps else tools


def _without_filler(schema: Any) -> Any:
    """A table gives each tool the parameters of all the others, as nulls."""
    if isinstance(schema, list):
        return [_without_filler(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {k: v for k, v in schema.items() if v is not None or k in ("default", "const")}
    return {key: _without_filler(value) for key, value in kept.items()}


def wrapped(tool: Json) -> Json:
    if isinstance(tool.get("function"), dict):
        return tool if "type" in tool else {"type": "function", **tool}
    if "name" not in tool or tool.get("type", "function") != "function":
        return tool  # such as a model's built-in search
    renamed = {"parameters" if key == "input_schema" else key: tool[key] for key in tool}
    renamed.pop("type", None)
    return {"type": "function", "function": renamed}


def read_calls(given: Any, owner: str) -> list[Json]:
    calls = given if isinstance(given, list) else [given]
    return [_read_call(_parsed(call, owner), owner) for call in calls]


def _parsed(value: Any, owner: str) -> Any:
    """OpenAI writes arguments as JSON text, and a careless copy quotes them once more."""
    while isinstance(value, str):
        try:
            value = json.loads(value) if value.strip() else {}
        except ValueError:
            raise ValueError(f"{owner} has a tool call whose arguments are not JSON") from None
    return value


def _read_call(given: object, owner: str) -> Json:
    call = without_nulls(given) if isinstance(given, dict) else {}
    function = without_nulls(function_of(call))
    name, arguments = function.pop("name", None), function.keys() & {*_KEYS_OF_ARGUMENTS}
    if not isinstance(name, str) or len(arguments) > 1:
        raise ValueError(
            f"{owner} must have its tool_calls as a list of functions, each with a name"
        )
    read = {
        "name": name,
        "arguments": _parsed(function.pop(arguments.pop()), owner) if arguments else {},
    }
    if read["arguments"] is None:
        read["arguments"] = {}
    if others := function.keys() - {"id", "call_id", "type", "index", "namespace"}:
        raise ValueError(
            f"{owner} has a tool call with the key {min(others)!r}, which would be lost"
        )
    if "namespace" in function:
        read["namespace"] = function["namespace"]
    identity = call.get("id", call.get("call_id"))
    return ({} if identity is None else {"id": identity}) | {"type": "function", "function": read}


def link_calls(conversation: Conversation) -> None:
    """Gives an id to each call that lacks one, and to each such result that of its call."""
    unanswered: list[Json] = []
    for number, message in enumerate(conversation.messages):
        if calls := message.get("tool_calls"):
            for index, call in enumerate(calls):
                _drop_others_arguments(call["function"], conversation.tools or [])
                if "id" not in call:
                    calls[index] = {
                        "id": short_id([number, index, call["function"]["name"]]),
                        **call,
                    }
            is_continued = number > 0 and "tool_calls" in conversation.messages[number - 1]
            unanswered = [*unanswered, *calls] if is_continued else list(calls)
        elif message["role"] == "tool" and unanswered:
            _link_result(message, unanswered)
    _sort_results(conversation.messages)


def _sort_results(messages: list[Json]) -> None:
    """Most templates write no ids, so only their order says which call a result answers."""
    start, ids = 0, []
    for are_results, run in groupby(list(messages), lambda message: message["role"] == "tool"):
        some = list(run)
        if not are_results:
            ids = [call["id"] for message in some for call in message.get("tool_calls", ())]
        elif all(result.get("tool_call_id") in ids for result in some):
            some.sort(key=lambda result: ids.index(result["tool_call_id"]))
            messages[start : start + len(some)] = some
        start += len(some)


def _link_result(result: Json, unanswered: list[Json]) -> None:
    if "tool_call_id" in result:
        unanswered[:] = [call for call in unanswered if call["id"] != result["tool_call_id"]]
        return
    named = [call for call in unanswered if call["function"]["name"] == result.get("name")]
    call = (named or unanswered)[0]
    unanswered.remove(call)
    result["tool_call_id"] = call["id"]
    result.setdefault("name", call["function"]["name"])


def _drop_others_arguments(function: Json, tools: list[Json]) -> None:
    """A file that has been a table has the other tools' arguments in each call, as nulls."""
    arguments = function["arguments"]
    if not isinstance(arguments, dict) or None not in arguments.values():
        return
    for tool in map(function_of, tools):
        parameters = tool.get("parameters")
        if tool.get("name") == function["name"] and isinstance(parameters, dict):
            own = parameters.get("properties")
            if isinstance(own, dict):
                function["arguments"] = {
                    key: value
                    for key, value in arguments.items()
                    if value is not None or key in own
                }


def short_id(seed: object) -> str:
    return hashlib.sha256(ascii(seed).encode()).hexdigest()[:_ID_LENGTH]
