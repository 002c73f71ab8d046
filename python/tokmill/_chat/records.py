"""The shapes that fine-tuning records come in, each read as a conversation."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

from tokmill._chat.conversation import ASSISTANT, Conversation, plain_data, read_conversation

# As a `field`, this stands for whichever shape a record has.
MESSAGES = "messages"

_LISTS = (MESSAGES, "conversations", "conversation")
_PAIRS = (("prompt", "completion"), ("instruction", "output"))
_SHAPES = "'messages', 'conversations', 'prompt' with 'completion', or 'instruction' with 'output'"

# All that a record is read for.
KEYS = {*_LISTS, *_PAIRS[0], *_PAIRS[1], "input", "history", "system"}
KEYS |= {"tools", "functions", "chat_template_kwargs"}

Record = Mapping[str, Any]


def has_chat_shape(keys: Collection[str]) -> bool:
    has_pair = any(first in keys and second in keys for first, second in _PAIRS)
    return has_pair or any(key in keys for key in _LISTS)


def read_record(record: object, field: str = MESSAGES) -> Conversation:
    if isinstance(record, (list, tuple)):
        return read_conversation(record)
    if not isinstance(record, Mapping):
        raise ValueError(f"expected an object with a {field!r} field")
    # A table gives every row every column.
    given = {key: value for key, value in record.items() if value is not None}
    conversation = read_conversation(_messages_in(given, field), _tools_in(given))
    _add_system_message(conversation, given.get("system"))
    conversation.variables = plain_data(_parsed(given, "chat_template_kwargs") or {})
    if not isinstance(conversation.variables, dict):
        raise ValueError("the field 'chat_template_kwargs' is not an object")
    return conversation


def _messages_in(record: Record, field: str) -> Any:
    for key in _LISTS if field == MESSAGES else (field,):
        if key in record:
            return _parsed(record, key)
    if field == MESSAGES and "prompt" in record and "completion" in record:
        return _of_completion(record["prompt"], record["completion"])
    if field == MESSAGES and "instruction" in record and "output" in record:
        return _of_instruction(record)
    fields = ", ".join(map(repr, list(record)[:20])) or "none"
    wanted = _SHAPES if field == MESSAGES else repr(field)
    raise ValueError(f"no field {wanted} (there are: {fields}); choose with `field=`")


def _parsed(record: Record, key: str) -> Any:
    """Tables often hold such values as JSON text, since their shapes vary."""
    value = record.get(key)
    try:
        if isinstance(value, str):
            return json.loads(value) if value.strip() else None
        if isinstance(value, list):
            return [json.loads(item) if isinstance(item, str) else item for item in value]
    except ValueError:
        raise ValueError(f"the field {key!r} holds plain text, where objects belong") from None
    return value


def _tools_in(record: Record) -> Any:
    functions = _parsed(record, "functions")  # OpenAI's older form
    if "tools" not in record and isinstance(functions, list):
        return [{"type": "function", "function": function} for function in functions]
    return _parsed(record, "tools") or None


def _add_system_message(conversation: Conversation, system: object) -> None:
    messages = conversation.messages
    has_one = bool(messages) and messages[0]["role"] == "system"
    if isinstance(system, str) and system and not has_one:
        messages.insert(0, {"role": "system", "content": system})


def _turns(role: str, given: object) -> list[Any]:
    if isinstance(given, str):
        return [{"role": role, "content": given}]
    return read_conversation(given).messages


def _of_completion(prompt: object, completion: object) -> list[Any]:
    """Only the completion is learned, even where the prompt has turns of the assistant's."""
    before = _turns("user", prompt)
    for message in before:
        if message["role"] == ASSISTANT:
            message["weight"] = 0
    return before + _turns(ASSISTANT, completion)


def _of_instruction(record: Record) -> list[Any]:
    instruction, more, output = record["instruction"], record.get("input", ""), record["output"]
    if not all(isinstance(text, str) for text in (instruction, more, output)):
        raise ValueError("the fields 'instruction', 'input' and 'output' must be strings")
    history = plain_data(record.get("history", []))
    if not isinstance(history, list) or not all(type(p) is list and len(p) == 2 for p in history):
        raise ValueError("the field 'history' must be a list of questions, each with its answer")
    question = "\n\n".join(text for text in (instruction, more) if text.strip())
    return [
        {"role": role, "content": content}
        for pair in [*history, [question, output]]
        for role, content in zip(("user", ASSISTANT), pair, strict=True)
    ]
