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
from tokmill._chat.chat_records import MESSAGES, is_filled, parsed, read_record, usual_spelling
from tokmill._chat.conversation import ASSISTANT, Conversation, is_learned, plain_data, text_of
from tokmill._chat.messages import LEARNING_KEYS, REASONING_KEYS, read_conversation

_QUESTION_KEYS = ("instruction", "question", "query", "problem", "input")
_ANSWER_KEYS = ("completion", "output", "response")
_PAIR_KEYS = (
    ("chosen", "rejected"),
    ("chosen_response", "rejected_response"),
    ("preferred_output", "non_preferred_output"),  # OpenAI's
    ("response", "rejected_response"),  # the rest are ms-swift's
    (MESSAGES, "rejected_response"),
    (MESSAGES, "rejected_messages"),
)
_LEAST_SHARED_WORDS = 4  # which two whole strings have in common, and two answers seldom do
_GOOD_LABELS = ("true", "1", "1.0", "good", "chosen", "desirable")
# A table may hold messages as text. Python's own spelling of them is matched too, to be refused.
_MESSAGES_AS_TEXT = re.compile(
    r"""(?s)\s*\[\s*\{.*?["'](role|from)["']\s*:\s*["'](system|user|assistant|human|gpt)["']"""
)

# All that a record of any kind is read for.
KEYS = chat_records.KEYS.union(_QUESTION_KEYS, *_PAIR_KEYS, ["margin"])


@dataclass
class PromptRecord:
    """A prompt with two answers, with one answer and its label, or alone."""

    prompt: Conversation
    sides: list[Conversation]  # each is the prompt and then an answer; the chosen one is first
    # For a record of plain strings, which trl joins with no template: the prompt, then each side.
    texts: list[str] | None = None
    is_prompt_implicit: bool = False  # it is only what two strings have in common
    label: bool = False
    margin: float = math.nan

    @property
    def conversations(self) -> list[Conversation]:
        """The first has the record's objection and its unused keys."""
        return self.sides or [self.prompt]


def has_record_shape(keys: Collection[str]) -> bool:
    """Whether these keys are those of a conversation, a pair or a prompt."""
    usual = set(map(usual_spelling, keys))
    is_pair = any(usual.issuperset(pair) for pair in _PAIR_KEYS)
    return is_pair or "prompt" in usual or chat_records.has_chat_shape(usual)


def kind_by_keys(record: Mapping[Any, Any]) -> str | None:
    """Returns None if the record has none of the shapes."""
    given = {usual_spelling(key): value for key, value in record.items() if value is not None}
    if _pair_keys_in(given) is not None:
        return PREFERENCE
    if chat_records.has_chat_shape(given):
        has_label = any(
            _as_label(given[key]) is not None for key in given.keys() & chat_records.LABELS
        )
        return UNPAIRED if has_label else CHAT
    keys = set(map(usual_spelling, record))  # with those that are null in this record
    if keys.issuperset(["chosen", "rejected"]):
        return PREFERENCE
    if "prompt" in keys and keys.isdisjoint([*_ANSWER_KEYS, "chosen", "rejected"]):
        return PROMPT
    return CHAT if chat_records.has_chat_shape(record) else None


def _pair_keys_in(record: Json) -> tuple[str, str] | None:
    for chosen, rejected in _PAIR_KEYS:
        # A table of conversations may have an empty column for rejected answers.
        telling = (chosen, rejected) if chosen == "chosen" else (rejected,)
        if record.keys() >= {chosen, rejected} and any(is_filled(record[key]) for key in telling):
            return chosen, rejected
    return None


def _as_label(value: object) -> bool | None:
    spelled = usual_spelling(plain_data(value)) if not isinstance(value, (list, dict)) else ""
    if spelled in _GOOD_LABELS:
        return True
    return False if spelled in chat_records.BAD_LABELS else None


def read_prompt_record(
    record: object, kind: str, field: str = MESSAGES, kept: Collection[str] = ()
) -> PromptRecord:
    """`field` names the prompt. `kept` are the fields that the store keeps as columns."""
    if kind == PROMPT and isinstance(record, (str, list, tuple)):
        record, field = {"prompt": record}, MESSAGES
    if not isinstance(record, Mapping):
        raise ValueError(f"expected an object with fields, and not a {type(record).__name__}")
    left, unused = chat_records.sorted_keys(
        record, field, KEYS
    )  # each step takes its keys from `left`
    try:
        if kind == PREFERENCE:
            read = _take_pair(left, field, unused)
        elif kind == UNPAIRED:
            read = _take_labelled(left, field)
        else:
            read = _take_lone_prompt(left, field, unused, kept)
    except _MissingField as missing:
        fields = ", ".join(map(repr, list(record)[:20])) or "none"
        raise ValueError(f"no field {missing} (there are: {fields})") from None
    if read.sides:
        _refuse_lost_prompt(read, record, unused)
    first = read.conversations[0]
    first.unused_keys = (*unused, *first.unused_keys)
    return read


def _refuse_lost_prompt(read: PromptRecord, record: Mapping[Any, Any], unused: list[str]) -> None:
    """Answers with no prompt would pass for two whole texts."""
    asked = " ".join(text_of(m) for m in read.prompt.messages if m["role"] != "system")
    has_own_prompt = not read.is_prompt_implicit and bool(asked.strip())
    if has_own_prompt or any(
        m["role"] == "user" for m in read.sides[0].messages[len(read.prompt.messages) :]
    ):
        return
    if any(usual_spelling(key) in ("prompt", *_QUESTION_KEYS) for key in record):
        raise ValueError("its prompt is empty")
    prose = [key for key in unused if isinstance(it := record.get(key), str) and " " in it.strip()]
    if prose and len(asked.split()) < _LEAST_SHARED_WORDS:
        raise ValueError(
            f"its answers have no prompt; if that is {prose[0]!r}, give `field={prose[0]!r}` and "
            '`kind="preference"`'
        )


class _MissingField(Exception):
    """Its message names the fields that were looked for."""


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
    if isinstance(record.get("input"), Mapping):  # OpenAI's, with the messages and the tools
        record |= chat_records.sorted_keys(record.pop("input"), field, KEYS)[0]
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
    holders = [*([] if field == MESSAGES else [field]), *chat_records.MESSAGE_LISTS]
    has_question = field in record or not record.keys().isdisjoint(["prompt", *_QUESTION_KEYS])
    key = next((key for key in _ANSWER_KEYS if key in record), None)
    if key is None or not has_question or record.keys() & chat_records.MESSAGE_LISTS:
        # The answer is the last message of a whole conversation.
        key = next((key for key in holders if key in record), key)
    if key is None:
        raise _MissingField("'completion', or 'messages'")
    answer = parsed(record.pop(key), key) if key in holders else record.pop(key)
    read = _with_prompt(record, field, _read_answers({key: answer}, record, field))
    read.label = labels.pop() is True
    return read


def _take_lone_prompt(
    record: Json, field: str, unused: list[str], kept: Collection[str]
) -> PromptRecord:
    """Answers are for a reward function to read, and so is whatever else is kept."""
    answers = {*_ANSWER_KEYS, *chat_records.PREFERENCE_KEYS, *chat_records.LABELS}
    _set_aside(record, answers.union(REASONING_KEYS, LEARNING_KEYS) - {field}, unused)
    if "prompt" in record:  # beside which UltraFeedback has a whole conversation
        _set_aside(
            record,
            [key for key in chat_records.MESSAGE_LISTS if _ends_in_answer(record, key)],
            unused,
        )
    prompt, is_plain = _take_prompt(record, field)
    for key in {"input", "context", *chat_records.MESSAGE_LISTS}.intersection(kept):
        record.pop(key, None)
    if prompt is None:
        raise _MissingField("'prompt' or 'messages'" if field == MESSAGES else repr(field))
    conversation = read_record(record | {MESSAGES: _as_turns("user", prompt)})
    messages = conversation.messages
    if not any(text_of(message).strip() for message in messages):
        raise ValueError("its prompt is empty")
    if messages[-1]["role"] == ASSISTANT:
        raise ValueError(
            "its prompt ends with a message of the assistant's, which would give the answer away; "
            "have `transform` remove it"
        )
    _do_not_learn(messages)
    return PromptRecord(conversation, [], [prompt] if is_plain else None)


def _ends_in_answer(record: Json, key: str) -> bool:
    messages = read_conversation(parsed(record.get(key), key) or []).messages
    return any(message["role"] == ASSISTANT for message in messages[-1:])


# Prompts and answers.


def _read_answers(answers: Json, record: Json, field: str) -> list[Any]:
    """Messages in JSON are an answer's own text, unless the whole record is written so."""
    keys = ("prompt", *_QUESTION_KEYS) if field == MESSAGES else (field,)
    prompt = next((record[key] for key in keys if key in record), None)
    is_plain_prompt = isinstance(prompt, str) and not _MESSAGES_AS_TEXT.match(prompt)
    # Whole conversations hold a plain prompt too. Its first words need no quoting.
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


def _as_turns(role: str, given: Any) -> list[Any]:
    return [{"role": role, "content": given}] if isinstance(given, str) else list(given)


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
    """`answers` are each a string or messages, and may have the prompt inside them."""
    sides = [_as_turns(ASSISTANT, answer) for answer in answers]
    if not all(sides):
        raise ValueError("it has an answer with no messages")
    are_whole = [read_conversation(side[:1]).messages[0]["role"] != ASSISTANT for side in sides]
    if any(are_whole):  # so a bare answer takes the place of the other side's last message
        before = sides[are_whole.index(True)][:-1]
        sides = [
            it if is_whole else before + it for it, is_whole in zip(sides, are_whole, strict=True)
        ]
        return _with_prompt_inside(record, field, sides)

    prompt, is_plain = _take_prompt(record, field)
    are_strings = all(isinstance(answer, str) for answer in answers)
    if prompt is None and len(answers) == 1:
        raise _MissingField("'prompt'")
    if prompt is None:
        return _of_whole_strings(record, answers) if are_strings else _of_whole(record, sides)
    is_plain = is_plain and are_strings
    if is_plain and len(answers) == 2 and _is_repeated_in(answers, prompt):
        answers = [answer.removeprefix(prompt) for answer in answers]
        sides = [_as_turns(ASSISTANT, answer) for answer in answers]
    read = _of_parts(record, _as_turns("user", prompt), sides)
    if is_plain:
        read.texts = [prompt, *(prompt + answer for answer in answers)]
    return read


def _is_repeated_in(answers: list[str], prompt: str) -> bool:
    """Two answers may well begin with the one word that a prompt is."""
    return len(prompt.split()) > 1 and all(answer.startswith(prompt) for answer in answers)


def _with_prompt_inside(record: Json, field: str, sides: list[list[Any]]) -> PromptRecord:
    """Many data sets repeat the prompt beside whole conversations. Others give its start there."""
    key = "prompt" if field == MESSAGES else field
    beside = _as_text_or_messages(record.get(key, ""), key)
    if beside and not isinstance(beside, str):
        start, own_start = (read_conversation(each[:1]).messages for each in (beside, sides[0]))
        if start != own_start:
            del record[key]
            sides = [beside + side for side in sides]
    if key in record:
        record["prompt"] = record.pop(key)  # under which it is looked for in the conversation
    return _of_whole(record, sides)


def _read_sides(record: Json, sides: list[list[Any]]) -> list[Conversation]:
    """Text beside a pair may repeat the chosen side, so only that side can object to it."""
    if MESSAGES in record:  # whose place each side takes. Under another key it is looked for there
        record["conversations"] = parsed(record.pop(MESSAGES), MESSAGES)
    return [read_record(record | {MESSAGES: side}) for side in sides]


def _of_parts(record: Json, prompt: list[Any], answers: list[list[Any]]) -> PromptRecord:
    sides = _read_sides(record, [prompt + answer for answer in answers])
    length_of_answer = len(answers[0])
    if length_of_answer > 1:  # ms-swift's calls join the message before them
        length_of_answer = len(read_conversation(answers[0]).messages)
    return _divided(sides, len(sides[0].messages) - length_of_answer)


def _of_whole(record: Json, conversations: list[list[Any]]) -> PromptRecord:
    """The prompt is the messages that all sides share, short of any side's last one."""
    sides = _read_sides(record, conversations)
    shared = _shared_length([list(map(_unweighted, side.messages)) for side in sides])
    return _divided(sides, min(shared, *(len(side.messages) - 1 for side in sides)))


def _unweighted(message: Json) -> Json:
    return {key: value for key, value in message.items() if key != "weight"}


def _shared_length(sequences: Sequence[Sequence[Any]]) -> int:
    first, last = sequences[0], sequences[-1]
    differences = compress(count(), map(operator.ne, first, last))
    return next(differences, min(len(first), len(last)))


def _of_whole_strings(record: Json, wholes: list[str]) -> PromptRecord:
    """As in trl, the prompt is what both begin with, less a last space."""
    shared = wholes[0][: _shared_length(wholes)]
    prompt = shared[:-1] if shared in wholes else shared.removesuffix(" ")
    answers = [_as_turns(ASSISTANT, whole.removeprefix(prompt)) for whole in wholes]
    read = _of_parts(record, _as_turns("user", prompt), answers)
    read.texts, read.is_prompt_implicit = [prompt, *wholes], True
    return read


def _divided(sides: list[Conversation], length_of_prompt: int) -> PromptRecord:
    for side in sides:
        _do_not_learn(side.messages[:length_of_prompt])
        if not is_learned(side.messages[-1]):
            raise ValueError("it has an answer whose last message is not the assistant's, to learn")
    return PromptRecord(sides[0].with_messages(sides[0].messages[:length_of_prompt]), sides)


def _do_not_learn(messages: list[Json]) -> None:
    for message in messages:
        if message["role"] == ASSISTANT:
            message["weight"] = 0
