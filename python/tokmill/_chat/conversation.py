"""A conversation as plain JSON values, in the one form that templates are given."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any

from tokmill._base.stored import Json

ASSISTANT = "assistant"
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")

# What ShareGPT's `from` calls the roles.
_SPEAKERS = {
    "human": "user",
    **dict.fromkeys(["gpt", "chatgpt", "bard", "bing", "model", "function_call"], ASSISTANT),
    **dict.fromkeys(["observation", "function_response"], "tool"),
}


@dataclasses.dataclass
class Conversation:
    messages: list[Json]
    tools: list[Json] | None = None
    variables: Json = dataclasses.field(default_factory=dict)  # more for the template


def read_conversation(messages: object, tools: object = None) -> Conversation:
    if isinstance(messages, (str, Mapping)) or not isinstance(messages, Iterable):
        raise ValueError("messages must be a list of objects, each with a role and a content")
    read = [_read_message(message, number) for number, message in enumerate(messages, 1)]
    if tools is None:
        return Conversation(read)
    schemas = plain_data(tools)
    if not isinstance(schemas, list) or not all(isinstance(tool, dict) for tool in schemas):
        raise ValueError("tools must be a list of objects, each a function's JSON schema")
    return Conversation(read, schemas)


def is_learned(message: Json) -> bool:
    return bool(message["role"] == ASSISTANT and message.get("weight", 1))


def is_parts(content: object) -> bool:
    return isinstance(content, list) and all(
        isinstance(part, dict)
        and part.get("type", "text") == "text"
        and isinstance(part.get("text"), str)
        for part in content
    )


def text_of(message: Json) -> str:
    content = message.get("content", "")
    if isinstance(content, str):
        return content
    if is_parts(content):
        return "".join(part["text"] for part in content)
    return json.dumps(content, ensure_ascii=False, default=repr)  # a tool's result


def has_reasoning(message: Json) -> bool:
    return bool(message.get("reasoning_content"))


def function_of(call_or_tool: Json) -> Json:
    """OpenAI's form wraps the name and the rest in `function`, and others leave them bare."""
    function = call_or_tool.get("function")
    return function if isinstance(function, dict) else call_or_tool


class _Opaque:
    """Stands for what JSON cannot hold, such as a time, which does no harm until it is written."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def __repr__(self) -> str:
        raise ValueError(f"a {self._kind} cannot be written; give what JSON can hold")


def plain_data(value: Any) -> Any:
    """Returns a copy with no object whose methods a template could call."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, (dict, Mapping)):
        return {plain_data(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain_data(item) for item in value]
    if isinstance(value, str):
        return str.__str__(value)  # an enum's value, and not its name
    if hasattr(value, "model_dump"):  # pydantic's, as OpenAI's client returns
        return plain_data(value.model_dump())
    if hasattr(value, "tolist"):  # numpy's, as pandas holds
        return plain_data(value.tolist())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return plain_data(dataclasses.asdict(value))
    return _Opaque(type(value).__name__)


def _read_message(given: object, number: int) -> Json:
    data = plain_data(given)
    # As in transformers, a null counts as absent.
    message = {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else {}
    if "role" not in message and "from" in message:
        _rename_sharegpt_keys(message, number)
    if "function_call" in message and "tool_calls" not in message:  # OpenAI's older form
        message["tool_calls"] = [{"type": "function", "function": message.pop("function_call")}]
    for key in REASONING_KEYS:
        if key in message:  # transformers offers it to templates under these two names
            message = {"thinking": message[key], **message, "reasoning_content": message[key]}
            break
    _check(message, number)
    message["role"] = message["role"].lower()
    return message


def _rename_sharegpt_keys(message: Json, number: int) -> None:
    speaker = str(message.pop("from")).lower()
    message["role"] = _SPEAKERS.get(speaker, speaker)
    if "value" in message:
        message["content"] = message.pop("value")
    if speaker == "function_call":
        try:
            calls = json.loads(message.get("content", ""))
        except (TypeError, ValueError):
            raise ValueError(f"message {number} is a function_call, and is not JSON") from None
        functions = calls if isinstance(calls, list) else [calls]
        message["content"] = ""
        message["tool_calls"] = [{"type": "function", "function": each} for each in functions]


def _check(message: Json, number: int) -> None:
    role, content, calls = message.get("role"), message.get("content"), message.get("tool_calls")
    if isinstance(content, str) or is_parts(content):
        has_content = True
    elif content is None:
        has_content = bool(calls) or has_reasoning(message)
    elif isinstance(content, list) and role != "tool":
        raise ValueError(f"message {number} has a part that is not text, and only text is stored")
    else:
        has_content = role == "tool" and not isinstance(
            content, _Opaque
        )  # whose result may be any JSON
    if not isinstance(role, str) or not has_content:
        raise ValueError(f"message {number} needs a role, and a string as its content")
    if calls is not None and not (isinstance(calls, list) and all(map(_is_call, calls))):
        raise ValueError(f"the tool_calls of message {number} must be a list of named functions")
    if message.get("weight", 1) not in (0, 1):
        raise ValueError(
            f"the weight of message {number} must be 0 or 1, not {message['weight']!r}"
        )


def _is_call(call: object) -> bool:
    return isinstance(call, dict) and isinstance(function_of(call).get("name"), str)
