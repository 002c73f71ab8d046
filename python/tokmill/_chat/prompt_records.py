"""Reads preference pairs, labelled answers and prompts, in the shapes that other tools write.

Each answer is joined to its prompt and read as a chat record. So system messages, tools and
template variables mean here what they mean there, and the same keys are refused.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, count
from typing import Any

from tokmill._base.checked_json import Json
from tokmill._base.record_kinds import CHAT, PREFERENCE, PROMPT, UNPAIRED
from tokmill._chat import chat_records
from tokmill._chat.chat_records import MESSAGES, is_filled, normalized_key, parsed, read_record
from tokmill._chat.conversation import (
    ASSISTANT,
    Conversation,
    do_not_learn,
    is_learned,
    plain_data,
    text_of,
)
from tokmill._chat.messages import LEARNING_KEYS, REASONING_KEYS, read_conversation

_QUESTION_KEYS = ("instruction", "question", "query", "problem", "input")
_ANSWER_KEYS = ("completion", "output", "response")
ANY_ANSWER_KEYS = (*_ANSWER_KEYS, "chosen", "rejected")
_PAIR_KEYS = (
    ("chosen", "rejected"),
    ("chosen_response", "rejected_response"),
    ("preferred_output", "non_preferred_output"),  # OpenAI's
    ("response", "rejected_response"),  # This and the rest are ms-swift's.
    (MESSAGES, "rejected_response"),
    (MESSAGES, "rejected_messages"),
)
# Two strings that include their prompt share this many words, and two bare answers seldom do.
_MIN_SHARED_WORDS = 4
_PROSE = re.compile(r" |[^\x00-\u0dff]{4}")  # several words, or a script that has no spaces
_GOOD_LABELS = ("true", "1", "1.0", "good", "chosen", "desirable")
# A table may hold messages as JSON text. Python's repr of them matches too, so that it is refused.
_MESSAGES_AS_TEXT = re.compile(
    r"""(?s)\s*\[\s*\{.*?["'](role|from)["']\s*:\s*["'](system|user|assistant|human|gpt)["']"""
)

# Every key that a record of any kind is read for.
KEYS = chat_records.KEYS.union(_QUESTION_KEYS, *_PAIR_KEYS, ["margin"])


@dataclass
class PromptRecord:
    """A prompt with two answers, with one answer and its label, or alone."""

    prompt: Conversation
    # Each side is the prompt and then an answer. The chosen one is first.
    sides: list[Conversation]
    # For a record of plain strings, which trl joins with no template: the prompt, then each side.
    texts: list[str] | None = None
    is_prompt_implicit: bool = False  # Whether the prompt is only the common prefix of two strings.
    label: bool = False
    margin: float = math.nan

    @property
    def conversations(self) -> list[Conversation]:
        """The sides, or else the prompt. The first has the record's objection and unused keys."""
        return self.sides or [self.prompt]


class _MissingField(Exception):
    """A record lacks a field. The message names the fields that were looked for."""


def has_record_shape(keys: Collection[str]) -> bool:
    """Whether these keys are those of a conversation, a pair or a prompt."""
    usual = set(map(normalized_key, keys))
    is_pair = any(usual.issuperset(pair) for pair in _PAIR_KEYS)
    return is_pair or "prompt" in usual or chat_records.has_chat_shape(usual)


def kind_by_keys(record: Mapping[Any, Any]) -> str | None:
    """Returns the kind of record that the keys suggest, or None if they match no shape."""
    given = {normalized_key(key): value for key, value in record.items() if value is not None}
    if _pair_keys_in(given) is not None:
        return PREFERENCE
    if chat_records.has_chat_shape(given):
        has_label = any(
            _as_label(given[key]) is not None for key in given.keys() & chat_records.LABELS
        )
        return UNPAIRED if has_label else CHAT
    keys = set(map(normalized_key, record))  # This includes the keys whose values are null.
    if keys.issuperset(["chosen", "rejected"]):
        return PREFERENCE
    if "prompt" in keys and keys.isdisjoint(ANY_ANSWER_KEYS):
        return PROMPT
    return CHAT if chat_records.has_chat_shape(record) else None


def _pair_keys_in(record: Json) -> tuple[str, str] | None:
    for chosen, rejected in _PAIR_KEYS:
        # A table of conversations may have an empty column for rejected answers.
        deciding_keys = (chosen, rejected) if chosen == "chosen" else (rejected,)
        if record.keys() >= {chosen, rejected} and any(
            is_filled(record[key]) for key in deciding_keys
        ):
            return chosen, rejected
    return None


def _as_label(value: object) -> bool | None:
    if isinstance(value, (list, dict)):
        return None
    label = normalized_key(plain_data(value))
    if label in _GOOD_LABELS:
        return True
    return False if label in chat_records.BAD_LABELS else None


def read_prompt_record(
    record: object, kind: str, field: str = MESSAGES, kept: Collection[str] = ()
) -> PromptRecord:
    """Reads a preference pair, a labelled answer or a prompt, as `kind` says.

    `field` names the prompt. `kept` are the fields that the store keeps as columns.
    """
    if kind == PROMPT and isinstance(record, (str, list, tuple)):
        record, field = {"prompt": record}, MESSAGES
    if not isinstance(record, Mapping):
        raise ValueError(f"expected an object with fields, and not a {type(record).__name__}")
    # Each step below removes its keys from `remaining`.
    remaining, unused = chat_records.split_known_keys(record, field, KEYS)
    try:
        if kind == PREFERENCE:
            read = _take_pair(remaining, field, unused)
        elif kind == UNPAIRED:
            read = _take_labelled(remaining, field)
        else:
            read = _take_lone_prompt(remaining, field, unused, kept)
    except _MissingField as missing:
        fields = ", ".join(map(repr, list(record)[:20])) or "none"
        raise ValueError(f"no field {missing} (there are: {fields})") from None
    if read.sides:
        _require_prompt(read, record, unused)
    first = read.conversations[0]
    first.unused_keys = (*unused, *first.unused_keys)
    return read


def check_no_answer_is_lost(read: PromptRecord, kept: Collection[str]) -> None:
    """Raises if a record that was taken for a prompt alone has an answer that is not kept."""
    answer_keys = {*ANY_ANSWER_KEYS, *chat_records.MESSAGE_LISTS} - set(map(normalized_key, kept))
    if lost := answer_keys.intersection(read.prompt.unused_keys):
        raise ValueError(
            f"its {min(lost)!r} would be lost, since the first record has only a prompt; give that "
            'record its answer, or store the prompts alone with `kind="prompt"`'
        )


def _require_prompt(read: PromptRecord, record: Mapping[Any, Any], unused: list[str]) -> None:
    """Raises if the answers have lost their prompt, and would be mistaken for whole texts."""
    asked = " ".join(text_of(m) for m in read.prompt.messages if m["role"] != "system")
    has_own_prompt = not read.is_prompt_implicit and bool(asked.strip())
    if has_own_prompt or any(
        m["role"] == "user" for m in read.sides[0].messages[len(read.prompt.messages) :]
    ):
        return
    if any(normalized_key(key) in ("prompt", *_QUESTION_KEYS) for key in record):
        raise ValueError("its prompt is empty")
    has_short_prompt = len(asked.split()) < _MIN_SHARED_WORDS
    whole = " ".join(map(text_of, read.sides[0].messages))
    for key in unused:
        text = record[key].strip() if isinstance(record.get(key), str) else ""
        is_lost_question = text.endswith(("?", "？")) and text not in whole
        if is_lost_question or (has_short_prompt and _PROSE.search(text)):
            raise ValueError(
                f"its answers have no prompt; if that is {key!r}, give `field={key!r}` and "
                '`kind="preference"`'
            )


def _set_aside(record: Json, keys: Collection[str], unused: list[str]) -> None:
    for key in [key for key in record if key in keys]:
        del record[key]
        unused.append(key)


# The three kinds.


def _take_pair(record: Json, field: str, unused: list[str]) -> PromptRecord:
    present = (keys for keys in _PAIR_KEYS if record.keys() >= set(keys))
    if (keys := _pair_keys_in(record) or next(present, None)) is None:
        raise _MissingField("'chosen' with 'rejected'")
    chosen, rejected = _read_answers({key: record.pop(key) for key in keys}, record, field)
    # OpenAI puts the messages and the tools under "input".
    if isinstance(record.get("input"), Mapping):
        record |= chat_records.split_known_keys(record.pop("input"), field, KEYS)[0]
    margin = _take_margin(record)
    _set_aside(record, chat_records.LABELS, unused)
    read = _with_prompt(record, field, [chosen, rejected])
    read.margin = margin
    return read


def _take_margin(record: Json) -> float:
    given = record.pop("margin", math.nan)
    try:
        margin = float(given)
    except (TypeError, ValueError, OverflowError):
        margin = math.inf
    if math.isinf(margin):
        raise ValueError(f"its margin must be a number, not {given!r:.40}")
    return margin


def _take_labelled(record: Json, field: str) -> PromptRecord:
    given = [record.pop(key) for key in chat_records.LABELS if key in record]
    if not given:
        raise _MissingField("'label'")
    labels = set(map(_as_label, given))
    if labels not in ({True}, {False}):
        raise ValueError(
            f"its label must be true or false, not {given[-1]!r:.40}; if these are "
            'conversations to imitate, give `kind="chat"`'
        )
    message_keys = [*([] if field == MESSAGES else [field]), *chat_records.MESSAGE_LISTS]
    has_question = field in record or not record.keys().isdisjoint(["prompt", *_QUESTION_KEYS])
    key = next((key for key in _ANSWER_KEYS if key in record), None)
    if key is None or not has_question or record.keys() & chat_records.MESSAGE_LISTS:
        # The answer is the last message of a whole conversation.
        key = next((key for key in message_keys if key in record), key)
    if key is None:
        raise _MissingField("'completion', or 'messages'")
    answer = parsed(record.pop(key), key) if key in message_keys else record.pop(key)
    read = _with_prompt(record, field, _read_answers({key: answer}, record, field))
    read.label = labels.pop() is True
    return read


def _take_lone_prompt(
    record: Json, field: str, unused: list[str], kept: Collection[str]
) -> PromptRecord:
    """Reads a prompt alone. Answers and kept fields are set aside for a reward function."""
    answers = {*_ANSWER_KEYS, *chat_records.PREFERENCE_KEYS, *chat_records.LABELS}
    _set_aside(record, answers.union(REASONING_KEYS, LEARNING_KEYS) - {field}, unused)
    if "prompt" in record:  # UltraFeedback has a whole conversation beside the prompt.
        _set_aside(
            record,
            [key for key in chat_records.MESSAGE_LISTS if _ends_in_answer(record, key)],
            unused,
        )
    prompt, is_untemplated = _take_prompt(record, field)
    for key in {"input", "context", *chat_records.MESSAGE_LISTS}.intersection(kept):
        record.pop(key, None)
    if prompt is None:
        raise _MissingField("'prompt' or 'messages'" if field == MESSAGES else repr(field))
    conversation = read_record(record | {MESSAGES: chat_records.as_turns("user", prompt)})
    messages = conversation.messages
    if not any(text_of(message).strip() for message in messages):
        raise ValueError("its prompt is empty")
    if messages[-1]["role"] == ASSISTANT:
        raise ValueError(
            "its prompt ends with a message of the assistant's, which would give the answer away; "
            "have `transform` remove it"
        )
    do_not_learn(messages)
    return PromptRecord(conversation, [], [prompt] if is_untemplated else None)


def _ends_in_answer(record: Json, key: str) -> bool:
    messages = read_conversation(parsed(record.get(key), key) or []).messages
    return any(message["role"] == ASSISTANT for message in messages[-1:])


# Prompts and answers.


def _read_answers(answers: Json, record: Json, field: str) -> list[Any]:
    """Returns each answer as a string or as messages.

    An answer that looks like messages in JSON stays text, unless the whole record is written so.
    """
    keys = ("prompt", *_QUESTION_KEYS) if field == MESSAGES else (field,)
    prompt = next((record[key] for key in keys if key in record), None)
    is_plain_prompt = isinstance(prompt, str) and not _MESSAGES_AS_TEXT.match(prompt)
    # A whole conversation contains the plain prompt too, whose first words need no JSON escapes.
    opening = re.split(r"(?a)[^\w ]", str(prompt).strip())[0] if is_plain_prompt else ""

    def is_messages(text: str) -> bool:
        return bool(_MESSAGES_AS_TEXT.match(text)) and opening in text

    texts = [value for value in answers.values() if isinstance(value, str)]
    if len(texts) == len(answers) and not all(map(is_messages, texts)):
        return texts
    return [_as_text_or_messages(value, key) for key, value in answers.items()]


def _as_text_or_messages(value: Any, key: str) -> Any:
    """Returns a string, or a list of messages as they were given."""
    if isinstance(value, str):
        return parsed(value, key) if _MESSAGES_AS_TEXT.match(value) else value
    if isinstance(value, Mapping):  # LLaMA-Factory's answer is one message
        return [value]
    listed = value if type(value) is list else plain_data(value)
    if not isinstance(listed, list):
        raise ValueError(f"the field {key!r} must be a string, or a list of messages")
    return parsed(listed, key)


def _take_prompt(record: Json, field: str) -> tuple[Any, bool]:
    """Returns the prompt or None, and whether it is a string under trl's own key."""
    if field == MESSAGES and "prompt" in record and not record.keys() & chat_records.MESSAGE_LISTS:
        prompt = _as_text_or_messages(record.pop("prompt"), "prompt")
        return prompt, isinstance(prompt, str)
    if field != MESSAGES and field not in record:
        raise _MissingField(repr(field))
    keys = (*chat_records.MESSAGE_LISTS, *_QUESTION_KEYS) if field == MESSAGES else (field,)
    key = next((key for key in keys if key in record), None)
    if key is None:
        return None, False
    given = record.pop(key)
    prompt = _as_text_or_messages(
        parsed(given, key) if key in chat_records.MESSAGE_LISTS else given, key
    )
    if not isinstance(prompt, str) or key == "prompt":
        return prompt, isinstance(prompt, str)
    # A question is read as Alpaca's instruction is, with its context, input and history.
    record |= {"instruction": prompt, "output": ""}
    return chat_records.take_instruction(record)[:-1], False


def _with_prompt(record: Json, field: str, answers: list[Any]) -> PromptRecord:
    """Joins answers to their prompt. Each is a string or messages, and may include the prompt."""
    sides = [chat_records.as_turns(ASSISTANT, answer) for answer in answers]
    if not all(sides):
        raise ValueError("it has an answer with no messages")
    are_whole = [read_conversation(side[:1]).messages[0]["role"] != ASSISTANT for side in sides]
    # A bare answer replaces the last message of the side that is a whole conversation.
    if any(are_whole):
        before = sides[are_whole.index(True)][:-1]
        sides = [
            side if is_whole else before + side
            for side, is_whole in zip(sides, are_whole, strict=True)
        ]
        return _with_prompt_inside(record, field, sides)

    prompt, is_untemplated = _take_prompt(record, field)
    are_strings = all(isinstance(answer, str) for answer in answers)
    if prompt is None and len(answers) == 1:
        raise _MissingField("'prompt'")
    if prompt is None:
        return _from_strings(record, answers) if are_strings else _from_conversations(record, sides)
    is_untemplated = is_untemplated and are_strings
    if is_untemplated and len(answers) == 2 and _is_repeated_in(answers, prompt):
        answers = [answer.removeprefix(prompt) for answer in answers]
        sides = [chat_records.as_turns(ASSISTANT, answer) for answer in answers]
    read = _from_prompt_and_answers(record, chat_records.as_turns("user", prompt), sides)
    if is_untemplated:
        read.texts = [prompt, *(prompt + answer for answer in answers)]
    return read


def _is_repeated_in(answers: list[str], prompt: str) -> bool:
    """Returns whether all answers repeat the prompt. A one-word prompt may match by chance."""
    return len(prompt.split()) > 1 and all(answer.startswith(prompt) for answer in answers)


def _with_prompt_inside(record: Json, field: str, sides: list[list[Any]]) -> PromptRecord:
    """Reads sides that are whole conversations.

    Many data sets repeat the prompt beside them. Others give only the conversation's start there.
    """
    key = "prompt" if field == MESSAGES else field
    beside = _as_text_or_messages(record.get(key, ""), key)
    if beside and not isinstance(beside, str):
        start, own_start = (read_conversation(each[:1]).messages for each in (beside, sides[0]))
        if start != own_start:
            del record[key]
            sides = [beside + side for side in sides]
    if key in record:
        # Under this key, `read_record` checks that the conversation contains it.
        record["prompt"] = record.pop(key)
    return _from_conversations(record, sides)


def _read_sides(record: Json, sides: list[list[Any]]) -> list[Conversation]:
    """Reads each side as a chat record.

    Text beside a pair may repeat the chosen side, so only that side's objection counts.
    """
    # Each side takes this key. Under the other key, the record's own messages are checked to be in
    # the conversation.
    if MESSAGES in record:
        record["conversations"] = parsed(record.pop(MESSAGES), MESSAGES)
    return [read_record(record | {MESSAGES: side}) for side in sides]


def _from_prompt_and_answers(
    record: Json, prompt: list[Any], answers: list[list[Any]]
) -> PromptRecord:
    sides = _read_sides(record, [prompt + answer for answer in answers])
    length_of_answer = len(answers[0])
    if length_of_answer > 1:  # ms-swift's calls are merged into the message before them.
        length_of_answer = len(read_conversation(answers[0]).messages)
    return _split_off_prompt(sides, len(sides[0].messages) - length_of_answer)


def _from_conversations(record: Json, conversations: list[list[Any]]) -> PromptRecord:
    """Reads whole conversations. The prompt is the messages that all share, except a last one."""
    sides = _read_sides(record, conversations)
    shared = _shared_length([list(map(_unweighted, side.messages)) for side in sides])
    return _split_off_prompt(sides, min(shared, *(len(side.messages) - 1 for side in sides)))


def _unweighted(message: Json) -> Json:
    return {key: value for key, value in message.items() if key != "weight"}


def _shared_length(sequences: Sequence[Sequence[Any]]) -> int:
    first, last = sequences[0], sequences[-1]
    differences = compress(count(), map(operator.ne, first, last))
    return next(differences, min(len(first), len(last)))


def _from_strings(record: Json, wholes: list[str]) -> PromptRecord:
    """Reads two whole strings. As in trl, the prompt is their common prefix, less a last space."""
    shared = wholes[0][: _shared_length(wholes)]
    prompt = shared[:-1] if shared in wholes else shared.removesuffix(" ")
    answers = [chat_records.as_turns(ASSISTANT, whole.removeprefix(prompt)) for whole in wholes]
    read = _from_prompt_and_answers(record, chat_records.as_turns("user", prompt), answers)
    read.texts, read.is_prompt_implicit = [prompt, *wholes], True
    return read


def _split_off_prompt(sides: list[Conversation], length_of_prompt: int) -> PromptRecord:
    for side in sides:
        do_not_learn(side.messages[:length_of_prompt])
        if not is_learned(side.messages[-1]):
            raise ValueError("it has an answer whose last message is not the assistant's, to learn")
    return PromptRecord(sides[0].with_messages(sides[0].messages[:length_of_prompt]), sides)
