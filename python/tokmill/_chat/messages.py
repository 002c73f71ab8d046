"""Reads messages, tools and tool calls, as any library writes them, into a Conversation.

Tools and calls get OpenAI's format. A key with a meaning is used or refused, never ignored.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from tokmill._base.checked_json import Json
from tokmill._chat.conversation import (
    ASSISTANT,
    Conversation,
    Opaque,
    function_of,
    is_parts,
    plain_data,
    without_nulls,
)

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
MEDIA_KEYS = ("image", "images", "video", "videos", "audio", "audios")
# Some models' messages have text under these keys, which a template must write.
KEYS_OF_MORE_TEXT = frozenset(
    [
        "tools",
        "functions",
        "function_calls",
        "tool_responses",
        "tool_plan",
        "documents",
        "context",
        "refusal",
    ]
)

# These keys say whether to learn a message. A factor of 1 is only the default, while a flag that
# is on asks for learning.
_FACTORS = ("weight", "loss_weight", "loss_scale", "step_loss_mask")
_FLAGS = ("loss", "loss_mask", "train", "training", "trainable", "learn")
LEARNING_KEYS = (*_FACTORS, *_FLAGS, "masked")
_UNCLEAR_KEYS = ("mask", "train_detail", "training_detail")

_CALL_ROLES = ("function_call", "tool_call")  # The content of these roles is a call, as JSON.
_ROLES = {
    "human": "user",
    **dict.fromkeys(
        ["gpt", "chatgpt", "bard", "bing", "bot", "ai", "model", *_CALL_ROLES], ASSISTANT
    ),
    **dict.fromkeys(["function", "ipython", "observation"], "tool"),
    **dict.fromkeys(["function_response", "tool_response"], "tool"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")
_REASONING_PARTS = ("thinking", "reasoning")
_USUAL_ROLES = frozenset(["system", "user", ASSISTANT])
_OWN_KEYS = frozenset(
    ["role", "content", "from", "value", "name", "tool_calls", "function_call", "tool_call_id"]
).union(REASONING_KEYS, LEARNING_KEYS, MEDIA_KEYS, _UNCLEAR_KEYS)

_ID_LENGTH = 9  # Mistral's templates require this length.
_KEYS_OF_ARGUMENTS = ("arguments", "parameters", "args", "input")


def read_conversation(
    messages: object, tools: object = None, wraps_tools: bool = True
) -> Conversation:
    """Returns a Conversation of the given messages and tools. Raises ValueError for bad ones."""
    if isinstance(messages, (str, Mapping)) or not isinstance(messages, Iterable):
        raise ValueError("messages must be a list of objects, each with a role and a content")
    read = []
    has_only_role_and_content = True
    for number, message in enumerate(messages, 1):
        if type(message) is dict and len(message) == 2:
            role, content = message.get("role"), message.get("content")
            if type(role) is type(content) is str and role in _USUAL_ROLES:
                read.append({"role": role, "content": content})
                continue
        has_only_role_and_content = False
        read.append(_read_message(message, f"message {number}"))
        if isinstance(message, Mapping) and message.get("role") == "tool_call":
            _join_call_to_its_turn(read)
    conversation = Conversation(read, None if tools is None else _read_tools(tools, wraps_tools))
    if not has_only_role_and_content:
        link_calls(conversation)
    return conversation


def _join_call_to_its_turn(messages: list[Json]) -> None:
    """Merges a last message that is only a call into the assistant's message before it.

    ms-swift gives each call a message of its own, after the text of the same turn.
    """
    turn, call = messages[-2:] if len(messages) > 1 else ({}, {})
    is_only_a_call = call.keys() - {"weight"} == {"role", "content", "tool_calls"}
    if is_only_a_call and turn["role"] == ASSISTANT and turn.get("weight") == call.get("weight"):
        turn["tool_calls"] = turn.get("tool_calls", []) + messages.pop()["tool_calls"]


def other_keys_in(message: Json) -> set[str]:
    """Returns the keys that only a template could use."""
    return message.keys() - _OWN_KEYS


def _read_message(given: object, name: str) -> Json:
    data = plain_data(given)
    message = _in_lower_case(without_nulls(data), name) if isinstance(data, dict) else {}
    _rename(message, "from", "role", name)
    _rename(message, "value", "content", name)
    if not isinstance(message.get("role"), str):
        raise ValueError(f"{name} needs a role, and a string as its content")
    speaker = message["role"].strip().lower()
    message["role"] = _ROLES.get(speaker, speaker)
    for key in MEDIA_KEYS:
        if message.get(key):
            raise ValueError(f"{name} has the key {key!r}, and only text is stored")

    # OpenAI puts a refusal under its own key.
    if message.get("refusal") and not message.get("content"):
        message["content"] = message.pop("refusal")
    _read_parts(message, name)
    _read_reasoning(message, name)
    _read_calls(message, name, is_in_content=speaker in _CALL_ROLES)
    _read_weight(message, name)
    content = message.get("content")
    if content is None:
        has_content = "tool_calls" in message or "reasoning_content" in message
    else:  # A tool's result may be any JSON.
        is_result = message["role"] == "tool" and not isinstance(content, Opaque)
        has_content = isinstance(content, (str, list)) or is_result
    if not has_content:
        raise ValueError(f"{name} needs a role, and a string as its content")
    return message


def _in_lower_case(message: Json, name: str) -> Json:
    for key in [key for key in message if key not in _OWN_KEYS]:
        if (usual := str(key).strip().lower()) in _OWN_KEYS:
            _rename(message, key, usual, name)
    return message


def _rename(message: Json, old: str, new: str, name: str) -> None:
    if old in message and message.setdefault(new, message[old]) != message.pop(old):
        raise ValueError(f"{name} has both {old!r} and {new!r}; keep one")


def _read_parts(message: Json, name: str) -> None:
    content = message.get("content")
    if not isinstance(content, list):
        return
    parts = [_read_part(part, name) for part in content]
    has_media = any(isinstance(part, dict) and _is_media(part) for part in content)
    is_parts_only = bool(content) and all(parts) and all(map(_is_only_a_part, content))
    if message["role"] == "tool" and not (has_media or is_parts_only):
        return  # This is a tool's result that happens to be a list.
    if not all(parts):
        kinds = {str(part.get("type")) for part in content if isinstance(part, dict)}
        is_call = kinds & {"tool_use", "tool_result"}
        advice = "; give calls as 'tool_calls', and results as messages" if is_call else ""
        raise ValueError(f"{name} has a part that is not text, and only text is stored{advice}")
    texts = [part for part in parts if part["type"] == "text"]
    if thoughts := parts[: len(parts) - len(texts)]:
        if is_parts(thoughts[-1:]) or parts[len(thoughts) :] != texts:
            raise ValueError(
                f"{name} has reasoning after its text, which no template keeps in place"
            )
        if any(part.get("weight") == 0 for part in thoughts):
            raise ValueError(
                f"{name} has reasoning that is not to be learned; remove the reasoning"
            )
        reasoning = "".join(part["text"] for part in thoughts)
        if message.setdefault("reasoning_content", reasoning) != reasoning:
            raise ValueError(f"{name} has reasoning both as a part and beside its content")
    message["content"] = texts or ""


def _is_media(part: Json) -> bool:
    kind = str(part.get("type"))
    return kind.removeprefix("input_").removesuffix("_url") in MEDIA_KEYS


def _is_only_a_part(part: object) -> bool:
    """Returns whether this has only a text part's keys, so that none is lost by reading it so."""
    return isinstance(part, dict) and without_nulls(part).keys() in ({"type", "text"}, {"text"})


def _read_part(given: object, name: str) -> Json:
    """Returns a text or reasoning part, or an empty dict for any other."""
    part = {"text": given} if isinstance(given, str) else given
    part = without_nulls(part) if isinstance(part, dict) else {}
    kind = part.get("type", "text")
    texts = [part[key] for key in ("text", "value", "content", *_REASONING_PARTS) if key in part]
    if kind in _REASONING_PARTS and len(texts) == 1 and is_parts(texts[0]):  # as Mistral nests them
        texts = ["".join(inner["text"] for inner in texts[0])]
    is_known = kind in (*_TEXT_PARTS, *_REASONING_PARTS) and not part.keys() & {*MEDIA_KEYS}
    if not (is_known and len(texts) == 1 and isinstance(texts[0], str)):
        return {}
    read = {"type": "text" if kind in _TEXT_PARTS else "thinking", "text": texts[0]}
    return read | {"weight": 0} if says_to_learn(part, name) is False else read


def _read_reasoning(message: Json, name: str) -> None:
    given = [text for text in (message.pop(key, None) for key in REASONING_KEYS) if text]
    if not given:
        for key in ("reasoning_details", "thinking_blocks"):
            if message.get(key):
                raise ValueError(
                    f"{name} has its reasoning in {key!r}; give it as 'reasoning_content'"
                )
        return
    if not isinstance(given[0], str) or given.count(given[0]) < len(given):
        raise ValueError(f"{name} must have its reasoning as one string, in 'reasoning_content'")
    message |= dict.fromkeys(REASONING_KEYS, given[0])  # Each template reads one of these keys.


def _read_calls(message: Json, name: str, is_in_content: bool) -> None:
    given = [message.pop("tool_calls", None), message.pop("function_call", None)]
    if is_in_content:
        given.append(message.get("content"))
        message["content"] = ""
    try:
        found = [json.loads(each) if isinstance(each, str) else each for each in given if each]
    except ValueError:
        raise ValueError(f"{name} has a tool call that is not JSON") from None
    calls = [call for each in found for call in _read_call_list(each, name)]
    if calls:
        message["tool_calls"] = calls


def says_to_learn(given: Json, name: str) -> bool | None:
    """Returns whether the keys ask for learning, or None if none says.

    Raises ValueError for a value that a 0/1 mask cannot express.
    """
    for key in _UNCLEAR_KEYS:
        if key in given:
            raise ValueError(
                f"{name} has the key {key!r}, whose meaning varies; give a 'weight' of 0 or 1"
            )
    verdicts = set()
    for key in given.keys() & LEARNING_KEYS:
        if type(given[key]) not in (bool, int, float) or given[key] not in (0, 1):
            raise ValueError(f"the {key} of {name} must be 0 or 1, not {given[key]!r:.40}")
        verdicts.add(bool(given[key]) != (key == "masked"))
    if len(verdicts) > 1:
        raise ValueError(f"{name} has keys that disagree on whether it is to be learned")
    return verdicts.pop() if verdicts else None


def _read_weight(message: Json, name: str) -> None:
    is_learned = says_to_learn(message, name)
    if message.get("label") is False:
        is_learned = False
    if is_learned and message["role"] != ASSISTANT and message.keys() & {*_FLAGS, "masked"}:
        raise ValueError(f"{name} asks to be learned, and only the assistant's messages can be")
    for key in LEARNING_KEYS:
        message.pop(key, None)
    content: Any = message.get("content")
    has_only_text = not message.keys() & {"tool_calls", "reasoning_content"}
    if has_only_text and isinstance(content, list) and message["role"] == ASSISTANT:
        is_learned = is_learned is not False and any(part.get("weight") != 0 for part in content)
    if is_learned is False:
        message["weight"] = 0


# Tools, their calls and their results.


def _read_tools(given: object, wraps: bool) -> list[Json]:
    """Reads a list of tools. Without `wraps` they stay as given, as in transformers."""
    tools = plain_data(given)
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise ValueError("tools must be a list of objects, each a function's JSON schema")
    return [as_openai_tool(_without_null_fields(tool)) for tool in tools] if wraps else tools


def _without_null_fields(schema: Any) -> Any:
    """Drops nulls, which a table adds to each tool for the parameters of all the others."""
    if isinstance(schema, list):
        return [_without_null_fields(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {k: v for k, v in schema.items() if v is not None or k in ("default", "const")}
    return {key: _without_null_fields(value) for key, value in kept.items()}


def as_openai_tool(tool: Json) -> Json:
    """Returns a tool in OpenAI's format, with its name and schema under "function"."""
    if isinstance(tool.get("function"), dict):
        return tool if "type" in tool else {"type": "function", **tool}
    if "name" not in tool or tool.get("type", "function") != "function":
        return tool  # It is no function, but something like a model's built-in search.
    renamed = {"parameters" if key == "input_schema" else key: tool[key] for key in tool}
    renamed.pop("type", None)
    return {"type": "function", "function": renamed}


def _read_call_list(given: Any, owner: str) -> list[Json]:
    calls = given if isinstance(given, list) else [given]
    return [_read_call(_parsed(call, owner), owner) for call in calls]


def _parsed(value: Any, owner: str) -> Any:
    """Parses JSON text until it is no string.

    OpenAI writes arguments as JSON text, and some copies quote them once more.
    """
    while isinstance(value, str):
        try:
            value = json.loads(value) if value.strip() else {}
        except ValueError:
            raise ValueError(f"{owner} has a tool call whose arguments are not JSON") from None
    return value


def _read_call(given: object, owner: str) -> Json:
    call = without_nulls(given) if isinstance(given, dict) else {}
    function = without_nulls(function_of(call))
    name = function.pop("name", None)
    arguments = function.keys() & {*_KEYS_OF_ARGUMENTS}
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
    call_id = call.get("id", call.get("call_id"))
    return ({} if call_id is None else {"id": call_id}) | {"type": "function", "function": read}


def link_calls(conversation: Conversation) -> None:
    """Gives an id to each call that has none, and its call's id to each result that has none."""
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
    """Puts tool results in the order of their calls, since most templates write no ids."""
    start, ids = 0, []
    for are_results, run in groupby(list(messages), lambda message: message["role"] == "tool"):
        group = list(run)
        if not are_results:
            ids = [call["id"] for message in group for call in message.get("tool_calls", ())]
        elif all(result.get("tool_call_id") in ids for result in group):
            group.sort(key=lambda result: ids.index(result["tool_call_id"]))
            messages[start : start + len(group)] = group
        start += len(group)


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
    """Drops the null arguments that a table adds to each call for other tools' parameters."""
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
