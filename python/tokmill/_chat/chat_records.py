"""Reads a fine-tuning record, in any of the common shapes, as a conversation.

A key that changes what a record means is used, or the record is refused. Other keys are listed as
unused.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

from tokmill._base.checked_json import Json
from tokmill._base.record_kinds import PREFERENCE, UNPAIRED
from tokmill._chat.conversation import ASSISTANT, Conversation, do_not_learn, plain_data, text_of
from tokmill._chat.messages import (
    LEARNING_KEYS,
    MEDIA_KEYS,
    REASONING_KEYS,
    read_conversation,
    says_to_learn,
)

# As a `field`, this stands for whichever shape a record has.
MESSAGES = "messages"

MESSAGE_LISTS = (MESSAGES, "conversations", "conversation")
_PAIRS = (("prompt", "completion"), ("instruction", "output"), ("instruction", "response"))
_SHAPES = "'messages', 'conversations', 'prompt' with 'completion', or 'instruction' with 'output'"
_SYSTEM_KEYS = ("system", "system_prompt", "system_message")
PREFERENCE_KEYS = (
    "chosen",
    "rejected",
    "rejected_response",
    "rejected_messages",
    "preferred_output",
    "non_preferred_output",
)
LABELS = ("label", "kto_tag")
BAD_LABELS = ("false", "0", "0.0", "-1", "-1.0", "bad", "rejected", "undesirable")
# Each of these belongs to some shape. In a record of another shape, it may only repeat text that
# the messages have.
_TEXT_KEYS = (
    "prompt",
    "completion",
    "instruction",
    "output",
    "response",
    "input",
    "context",
    "question",
    "query",
    "problem",
    *REASONING_KEYS,
)
_VARIABLES = ("documents", "enable_thinking", "reasoning_effort")

# Every key that a chat record is read for.
KEYS = frozenset(["history", "tools", "functions", "chat_template_kwargs"]).union(
    MESSAGE_LISTS,
    _SYSTEM_KEYS,
    PREFERENCE_KEYS,
    LABELS,
    _TEXT_KEYS,
    _VARIABLES,
    MEDIA_KEYS,
    LEARNING_KEYS,
)

_NOT_TO_IMITATE = (
    "it is a preference record ({}), and its answers are not all ones to imitate; "
    'store it with `kind="{}"`, or give each good answer with its prompt as `messages`'
)


def normalized_key(key: object) -> str:
    """Returns a key or label in lower case, with no white space around it."""
    return str(key).strip().lower()


def has_chat_shape(keys: Collection[str]) -> bool:
    usual = set(map(normalized_key, keys))
    pairs = (*_PAIRS, ("chosen", "rejected"))
    return any(usual.issuperset(pair) for pair in pairs) or not usual.isdisjoint(MESSAGE_LISTS)


def read_record(record: object, field: str = MESSAGES) -> Conversation:
    """Reads a record, or a bare list of messages. Raises ValueError if it has no known shape."""
    if isinstance(record, (list, tuple)):
        return read_conversation(record)
    if not isinstance(record, Mapping):
        raise ValueError(f"expected an object with a {field!r} field")
    if len(record) == 1 and type(record.get(field)) is list and field == MESSAGES:
        return read_conversation(parsed(record[field], field))

    # Each reader below removes its keys from `remaining`.
    remaining, others = split_known_keys(record, field, KEYS)
    objection = _objection_to(remaining, field)
    try:
        messages = _take_messages(remaining, field)
    except LookupError:
        raise ValueError(objection or _no_shape_message(record, field)) from None
    variables = _take_variables(remaining)
    conversation = read_conversation(messages, _take_tools(remaining, variables))
    _take_system_message(remaining, conversation)
    conversation.variables = variables
    conversation.required_variables = tuple(remaining.keys() & {"enable_thinking"})
    conversation.objection = objection or _text_left_out(remaining, conversation)
    conversation.unused_keys = (*others, *(key for key in remaining if key not in _VARIABLES))
    return conversation


def split_known_keys(
    record: Mapping[Any, Any], field: str, keys: Collection[str]
) -> tuple[Json, list[str]]:
    """Returns the known entries under normalized keys, and the other keys. Nulls are dropped."""
    known: Json = {}
    others = []
    for key, value in record.items():
        usual = key if key == field else normalized_key(key)
        if value is None:
            continue
        if usual not in keys and key != field:
            others.append(str(key))
        elif known.setdefault(usual, value) is not value:
            raise ValueError(f"it has the key {usual!r} in two spellings; keep one")
    return known, others


def _no_shape_message(record: Mapping[Any, Any], field: str) -> str:
    fields = ", ".join(map(repr, list(record)[:20])) or "none"
    if field != MESSAGES:
        return f"no field {field!r} (there are: {fields}); choose with `field=`"
    return (
        f"no field {_SHAPES} (there are: {fields}); choose a list of messages with `field=`, or "
        "rename a question and its answer to 'prompt' and 'completion'"
    )


def is_filled(value: Any) -> bool:
    return len(value) > 0 if hasattr(value, "__len__") else value is not None


def _objection_to(record: Json, field: str) -> str | None:
    """Returns the reason why this record must not be learned from, or None."""
    for key in PREFERENCE_KEYS:
        if is_filled(record.get(key)) or normalized_key(field) == key:
            return _NOT_TO_IMITATE.format(f"it has {key!r}", PREFERENCE)
    for key in LABELS:
        label = plain_data(record.get(key))
        if isinstance(label, (str, int, float)) and normalized_key(label) in BAD_LABELS:
            return _NOT_TO_IMITATE.format(f"its {key} is {label!r}", UNPAIRED)
    for key in MEDIA_KEYS:
        if is_filled(record.get(key)):
            return f"it has the key {key!r}, and only text is stored"
    flags = plain_data({key: record[key] for key in record.keys() & LEARNING_KEYS})
    try:
        is_learned = says_to_learn(flags, "the record")
    except ValueError as error:
        return f"{error}; give each message a 'weight'"
    return "it is marked as not to be learned" if is_learned is False else None


def parsed(value: Any, key: str) -> Any:
    """Parses a value that is JSON text, as tables often hold values whose shapes vary."""
    try:
        if isinstance(value, str):
            return json.loads(value) if value.strip() else None
        if isinstance(value, list):
            return [json.loads(item) if isinstance(item, str) else item for item in value]
    except ValueError:
        problem = f"the field {key!r} holds plain text, where objects belong"
        if str(value).lstrip().startswith(("[{'", "{'")):  # as `to_csv` writes objects
            problem += "; it is Python's repr and not JSON, so save it as Parquet or JSON Lines"
        raise ValueError(problem) from None
    return value


def _take_messages(record: Json, field: str) -> Any:
    """Removes and returns the messages. Raises LookupError if the record has no known shape."""
    for key in MESSAGE_LISTS if field == MESSAGES else (field,):
        if key in record:
            return parsed(record.pop(key), key)
    if field == MESSAGES and "prompt" in record and "completion" in record:
        messages = _messages_of_completion(record.pop("prompt"), record.pop("completion"))
        return _with_reasoning(messages, record)
    if field == MESSAGES and "instruction" in record and record.keys() & {"output", "response"}:
        return _with_reasoning(take_instruction(record), record)
    raise LookupError


def _with_reasoning(messages: list[Json], record: Json) -> list[Json]:
    """Moves the record's reasoning, if it has any, into the last message."""
    keys = [key for key in REASONING_KEYS if isinstance(record.get(key), str)]
    if not keys or not messages or "reasoning_content" in messages[-1]:
        return messages
    if record[keys[0]].strip() not in str(messages[-1].get("content")):
        messages[-1]["reasoning_content"] = record.pop(keys[0])
    return messages


def _take_variables(record: Json) -> Json:
    key = "chat_template_kwargs"
    variables = plain_data(parsed(record.pop(key, None), key) or {})
    if not isinstance(variables, dict):
        raise ValueError(f"the field {key!r} is not an object")
    variables = {name: value for name, value in variables.items() if value is not None}
    for name in record.keys() & _VARIABLES:
        value = plain_data(record[name])
        if name == "documents" and isinstance(value, str):
            value = parsed(value, name)
        if name == "enable_thinking" and isinstance(value, str):  # A CSV file gives it as text.
            value = parsed(normalized_key(value), name)
        if is_filled(value) and variables.setdefault(name, value) != value:
            raise ValueError(f"it gives {name!r} twice, with different values; keep one")
    return variables


def _take_tools(record: Json, variables: Json) -> Any:
    given = [parsed(record.pop(key, None), key) for key in ("tools", "functions")]
    lists = [plain_data(each) for each in (*given, variables.pop("tools", None)) if is_filled(each)]
    if any(each != lists[0] for each in lists):
        raise ValueError("it has two lists of tools; keep one")
    return lists[0] if lists else None


def _take_system_message(record: Json, conversation: Conversation) -> None:
    messages = conversation.messages
    for key in _SYSTEM_KEYS:
        content = plain_data(record.pop(key, None))
        if not is_filled(content):
            continue
        try:
            (message,) = read_conversation([{"role": "system", "content": content}]).messages
        except ValueError:
            raise ValueError(f"the field {key!r} must be a string, or text parts") from None
        if not messages or messages[0]["role"] not in ("system", "developer"):
            messages.insert(0, message)
        elif not text_of(messages[0]).strip():
            messages[0] = message
        elif text_of(message).strip() not in text_of(messages[0]):
            raise ValueError(f"its {key!r} differs from its system message; keep one")


def _text_left_out(record: Json, conversation: Conversation) -> str | None:
    """Returns an objection if the record has text that the conversation lacks.

    Text that is only repeated is fine: many data sets have the question or the answer beside the
    messages.
    """
    keys = [key for key in (*_TEXT_KEYS, *MESSAGE_LISTS, "history") if is_filled(record.get(key))]
    messages = conversation.messages if keys else []
    message_texts = [
        text for each in messages for text in (text_of(each), each.get("reasoning_content", ""))
    ]
    for key in keys:
        texts = _texts_in(plain_data(record[key]))
        if not all(any(text.strip() in each for each in message_texts) for text in texts):
            return (
                f"its {key!r} is not in the conversation, and would be lost; "
                "move it into a message, or remove it"
            )
    return None


def _texts_in(value: Any) -> list[str]:
    if isinstance(value, dict) and value.keys() & {"role", "from"}:
        value = [value.get("content"), value.get("value")]
    elif isinstance(value, dict):
        value = [item for key, item in value.items() if key != "type"]
    if isinstance(value, list):
        return [text for item in value for text in _texts_in(item)]
    return [value] if isinstance(value, str) else []


def as_turns(role: str, given: Any) -> list[Any]:
    """Returns a prompt or an answer as messages. A string becomes one message of `role`."""
    if isinstance(given, str):
        return [{"role": role, "content": given}]
    turns = plain_data(given)
    if not isinstance(turns, list):
        raise ValueError(
            "the fields 'prompt' and 'completion' must be strings or lists of messages"
        )
    return turns


def _messages_of_completion(prompt: object, completion: object) -> list[Any]:
    """Returns the messages of a prompt and a completion.

    Only the completion is learned, even if the prompt has assistant turns.
    """
    before = read_conversation(as_turns("user", prompt)).messages
    do_not_learn(before)
    return read_conversation(before + as_turns(ASSISTANT, completion)).messages


def take_instruction(record: Json) -> list[Any]:
    """Removes an Alpaca-style instruction, with its history and output, and returns messages."""
    asked = [record.pop(key, "") for key in ("instruction", "context", "input")]
    output = record.pop("output" if "output" in record else "response")
    if not all(isinstance(text, str) for text in (*asked, output)):
        raise ValueError(
            "the fields 'instruction', 'context', 'input' and 'output' must be strings"
        )
    history = plain_data(record.pop("history", []))
    if isinstance(history, str):
        history = parsed(history, "history") or []
    if not isinstance(history, list) or not all(type(p) is list and len(p) == 2 for p in history):
        raise ValueError("the field 'history' must be a list of questions, each with its answer")
    question = "\n\n".join(text for text in asked if text.strip())
    return [
        {"role": role, "content": content}
        for pair in [*history, [question, output]]
        for role, content in zip(("user", ASSISTANT), pair, strict=True)
    ]
