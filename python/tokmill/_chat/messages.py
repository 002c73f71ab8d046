"""Every tool's spelling of a message, read into our one form. Nothing with a meaning is ignored."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from tokmill._base.stored import Json
from tokmill._chat.conversation import (
    ASSISTANT,
    Conversation,
    Opaque,
    is_parts,
    plain_data,
    without_nulls,
)
from tokmill._chat.tools import link_calls, read_calls, read_tools

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
MEDIA_KEYS = ("image", "images", "video", "videos", "audio", "audios")
# Some models have these, and a template must write them.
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

# Keys that say whether to learn. To a factor, 1 is no more than the usual.
_FACTORS = ("weight", "loss_weight", "loss_scale", "step_loss_mask")
_SWITCHES = ("loss", "loss_mask", "train", "training", "trainable", "learn")
LEARNING_KEYS = (*_FACTORS, *_SWITCHES, "masked")
_UNCLEAR_KEYS = ("mask", "train_detail", "training_detail")

_CALLERS = ("function_call", "tool_call")  # roles whose content is a call, as JSON
_ROLES = {
    "human": "user",
    **dict.fromkeys(["gpt", "chatgpt", "bard", "bing", "bot", "ai", "model", *_CALLERS], ASSISTANT),
    **dict.fromkeys(["function", "ipython", "observation"], "tool"),
    **dict.fromkeys(["function_response", "tool_response"], "tool"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")
_REASONING_PARTS = ("thinking", "reasoning")
_USUAL_ROLES = frozenset(["system", "user", ASSISTANT])
_OWN_KEYS = frozenset(
    ["role", "content", "from", "value", "name", "tool_calls", "function_call", "tool_call_id"]
).union(REASONING_KEYS, LEARNING_KEYS, MEDIA_KEYS, _UNCLEAR_KEYS)


def read_conversation(
    messages: object, tools: object = None, wraps_tools: bool = True
) -> Conversation:
    if isinstance(messages, (str, Mapping)) or not isinstance(messages, Iterable):
        raise ValueError("messages must be a list of objects, each with a role and a content")
    read, is_plain = [], True
    for number, message in enumerate(messages, 1):
        if type(message) is dict and len(message) == 2:
            role, content = message.get("role"), message.get("content")
            if type(role) is type(content) is str and role in _USUAL_ROLES:
                read.append({"role": role, "content": content})
                continue
        is_plain = False
        read.append(_read_message(message, f"message {number}"))
        if isinstance(message, Mapping) and message.get("role") == "tool_call":
            _join_call_to_its_turn(read)
    conversation = Conversation(read, None if tools is None else read_tools(tools, wraps_tools))
    if not is_plain:
        link_calls(conversation)
    return conversation


def _join_call_to_its_turn(messages: list[Json]) -> None:
    """ms-swift gives each call a message of its own, after the text of the same turn."""
    turn, call = messages[-2:] if len(messages) > 1 else ({}, {})
    is_only_a_call = call.keys() - {"weight"} == {"role", "content", "tool_calls"}
    if is_only_a_call and turn["role"] == ASSISTANT and turn.get("weight") == call.get("weight"):
        turn["tool_calls"] = turn.get("tool_calls", []) + messages.pop()["tool_calls"]


def other_keys_in(message: Json) -> set[str]:
    """Returns those that only a template could use."""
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
    if key := next((key for key in MEDIA_KEYS if message.get(key)), None):
        raise ValueError(f"{name} has the key {key!r}, and only text is stored")

    if message.get("refusal") and not message.get("content"):  # OpenAI's
        message["content"] = message.pop("refusal")
    _read_parts(message, name)
    _read_reasoning(message, name)
    _read_calls(message, name, is_in_content=speaker in _CALLERS)
    _read_weight(message, name)
    content = message.get("content")
    if content is None:
        has_content = "tool_calls" in message or "reasoning_content" in message
    else:  # a tool's result may be any JSON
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
        return  # it is a result that happens to be a list
    if not all(parts):
        kinds = {str(part.get("type")) for part in content if isinstance(part, dict)}
        is_call = kinds & {"tool_use", "tool_result"}
        cure = "; give calls as 'tool_calls', and results as messages" if is_call else ""
        raise ValueError(f"{name} has a part that is not text, and only text is stored{cure}")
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
    """A result's other keys would be lost if it were read as a part."""
    return isinstance(part, dict) and without_nulls(part).keys() in ({"type", "text"}, {"text"})


def _read_part(given: object, name: str) -> Json:
    """Returns nothing for a part that is neither text nor reasoning."""
    part = {"text": given} if isinstance(given, str) else given
    part = without_nulls(part) if isinstance(part, dict) else {}
    kind = part.get("type", "text")
    texts = [part[key] for key in ("text", "value", "content", *_REASONING_PARTS) if key in part]
    if kind in _REASONING_PARTS and len(texts) == 1 and is_parts(texts[0]):  # Mistral's
        texts = ["".join(inner["text"] for inner in texts[0])]
    is_known = kind in (*_TEXT_PARTS, *_REASONING_PARTS) and not part.keys() & {*MEDIA_KEYS}
    if not (is_known and len(texts) == 1 and isinstance(texts[0], str)):
        return {}
    read = {"type": "text" if kind in _TEXT_PARTS else "thinking", "text": texts[0]}
    return read | {"weight": 0} if says_to_learn(part, name) is False else read


def _read_reasoning(message: Json, name: str) -> None:
    given = [text for text in (message.pop(key, None) for key in REASONING_KEYS) if text]
    if not given:
        if key := next(
            (k for k in ("reasoning_details", "thinking_blocks") if message.get(k)), None
        ):
            raise ValueError(f"{name} has its reasoning in {key!r}; give it as 'reasoning_content'")
        return
    if not isinstance(given[0], str) or given.count(given[0]) < len(given):
        raise ValueError(f"{name} must have its reasoning as one string, in 'reasoning_content'")
    message |= dict.fromkeys(REASONING_KEYS, given[0])  # each template reads one of them


def _read_calls(message: Json, name: str, is_in_content: bool) -> None:
    given = [message.pop("tool_calls", None), message.pop("function_call", None)]
    if is_in_content:
        given.append(message.get("content"))
        message["content"] = ""
    try:
        found = [json.loads(each) if isinstance(each, str) else each for each in given if each]
    except ValueError:
        raise ValueError(f"{name} has a tool call that is not JSON") from None
    calls = [call for each in found for call in read_calls(each, name)]
    if calls:
        message["tool_calls"] = calls


def says_to_learn(given: Json, name: str) -> bool | None:
    """Returns None if nothing is said. Raises ValueError for what a mask cannot hold."""
    if key := next((key for key in _UNCLEAR_KEYS if key in given), None):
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
    if is_learned and message["role"] != ASSISTANT and message.keys() & {*_SWITCHES, "masked"}:
        raise ValueError(f"{name} asks to be learned, and only the assistant's messages can be")
    for key in LEARNING_KEYS:
        message.pop(key, None)
    content: Any = message.get("content")
    has_only_text = not message.keys() & {"tool_calls", "reasoning_content"}
    if has_only_text and isinstance(content, list) and message["role"] == ASSISTANT:
        is_learned = is_learned is not False and any(part.get("weight") != 0 for part in content)
    if is_learned is False:
        message["weight"] = 0
