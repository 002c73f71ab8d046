"""Checks that a rendering contains all of a conversation, and reports what it omits.

Each string is searched for in its own message's span, and an answer's within its learned ranges. A
short string could be there by chance, so the caller also checks a *skeleton*: the same roles and
fields, with a unique sentinel for each string. A skeleton is rendered once for each shape.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

from tokmill._base.checked_json import Json
from tokmill._chat.conversation import ASSISTANT, Conversation, function_of, is_parts, text_of
from tokmill._chat.messages import KEYS_OF_MORE_TEXT, REASONING_KEYS, link_calls
from tokmill._chat.tracing import Range, Rendering

# What an omission is part of. Error messages quote these.
CONTENT = "content"
REASONING = "reasoning"
CALL = "a tool call"
TOOLS = "the list of tools"
DOCUMENTS = "the documents"
PROMPT = "prompt"  # The whole prompt is written, but some of it only after the answer.

# A template obeys a command such as /no_think, and removes it from the text.
_SLASH_COMMAND = re.compile(r"/\w+(?!\S)")

# The structure of each message, whether there are tools, and whether there are documents.
Shape = tuple[tuple[Any, ...], bool, bool]


class Omission(NamedTuple):
    """A part of a conversation that the template did not write."""

    message: int  # The message's index, or -1 for tools and documents.
    what: str
    text: str = ""  # The missing string, if it is part of a tool.

    def error(self, conversation: Conversation) -> ValueError:
        what = self.what if self.message < 0 else f"{self.what} of message {self.message + 1}"
        advice = "use one that can hold it, or remove it"
        if self.what == CONTENT:
            role = conversation.messages[self.message]["role"]
            what = f"message {self.message + 1}, which has the role {role!r}, or some of its text"
        elif self.what == REASONING:
            what = f"the {what}"
            advice += ". Some keep it only if `chat_template_kwargs` turns reasoning on"
        elif self.text:
            what += f", or at least its {self.text!r:.60}"
        elif self.what == PROMPT:
            return ValueError(
                f"the chat template writes message {self.message + 1} before some of its prompt"
            )
        return ValueError(f"the chat template would drop {what}; {advice}")


def split_inline_reasoning(content: str) -> tuple[str, str]:
    """Returns the reasoning inside <think> tags, and the text after it."""
    reasoning, found, answer = content.partition("</think>")
    return (reasoning.lstrip().removeprefix("<think>"), answer) if found else ("", content)


def _strings_of(message: Json) -> Iterator[tuple[str, str]]:
    """Yields what each string is part of, and the string, for all that must be written."""
    content = message.get("content")
    if message["role"] == ASSISTANT and content and "</think>" in (text := text_of(message)):
        yield from zip((REASONING, CONTENT), split_inline_reasoning(text), strict=True)
    elif isinstance(content, str):
        yield CONTENT, content
    elif content and is_parts(content):
        yield from ((CONTENT, part["text"]) for part in message["content"])
    elif content is not None:  # A tool's result may be only `true` or `{}`.
        yield from ((CONTENT, leaf) for leaf in list(_leaves(content)) or [text_of(message)])
    if len(message) == 2 and content is not None:
        return
    if "reasoning_content" in message:
        yield REASONING, message["reasoning_content"]
    for call in message.get("tool_calls", ()):
        yield CALL, call["function"]["name"]
        yield from ((CALL, leaf) for leaf in _leaves(call["function"]["arguments"]))
    for key in message.keys() & KEYS_OF_MORE_TEXT:
        yield from ((f"the {key!r}", leaf) for leaf in _leaves(message[key], has_keys=False))


def _leaves(value: Any, has_keys: bool = True) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            if has_keys:
                yield str(key)
            if has_keys or key not in ("type", "id"):
                yield from _leaves(item, has_keys)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, has_keys)
    # Templates write booleans in different ways.
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _words_of_schema(schema: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Yields a parameter's path with each of the schema's names, descriptions and choices.

    Types and bounds are left out, since a template may word them as it likes.
    """
    for each in schema if isinstance(schema, list) else [schema]:
        for key, value in each.items() if isinstance(each, dict) else ():
            if key == "description" and isinstance(value, str):
                yield name, value
            elif key == "enum" and isinstance(value, list):
                yield from ((name, choice) for choice in value if isinstance(choice, str))
            elif key in ("properties", "$defs") and isinstance(value, dict):
                for inner, described in value.items():
                    if key == "properties":
                        yield name, str(inner)
                    yield from _words_of_schema(described, f"{name}.{inner}".removeprefix("."))
            elif key not in ("default", "examples", "const"):
                yield from _words_of_schema(value, name)


def notes_on_tools(tools: Sequence[Json], omissions: set[Omission]) -> tuple[str, ...]:
    """Returns a note for each tool, with a line for each parameter that lost some text."""
    missing = {omission.text for omission in omissions}
    notes = []
    for tool in map(function_of, tools):
        lost = defaultdict(list)
        for name, word in _words_of_schema(tool.get("parameters")):
            if word and word in missing:
                lost[name or "parameters"].append(word)
        notes.append("".join(f"\n{name}: {', '.join(words)}" for name, words in lost.items()))
    return tuple(notes)


def _strings_beside_messages(conversation: Conversation) -> Iterator[tuple[str, str]]:
    for tool in map(function_of, conversation.tools or ()):
        yield TOOLS, str(tool.get("name", tool.get("type", "")))
        described = [{"description": tool.get("description")}, tool.get("parameters")]
        yield from ((TOOLS, word) for _, word in _words_of_schema(described))
    for leaf in _leaves(conversation.variables.get("documents"), has_keys=False):
        yield DOCUMENTS, leaf


class CompletenessChecker:
    """Searches the renderings of one template for each string of their conversations."""

    def __init__(self, names: frozenset[str]) -> None:
        """`names` are all the variables, keys and strings in the template."""
        self._names = names

    def find_omissions(
        self, conversation: Conversation, rendering: Rendering, learned: Mapping[int, list[Range]]
    ) -> set[Omission]:
        text, omissions = rendering.text, set()
        spans: dict[int, Range] = {}
        for number, start, end, _ in rendering.spans:
            spans[number] = spans[number][0] if number in spans else start, end
        last_prompt_start = 0  # Every prompt string so far starts at or before this position.

        def look_for(number: int, what: str, string: str) -> int:
            """Searches the message's span and then the whole text.

            A template may move a system message, the tools or a result.
            """
            at = self._find(string, text, *spans[number]) if number in spans else -1
            at = self._find(string, text, 0, len(text)) if at < 0 else at
            if at < 0:
                omissions.add(Omission(number, what, string if what == TOOLS else ""))
            return at

        if conversation.tools or conversation.variables:
            for what, string in _strings_beside_messages(conversation):
                last_prompt_start = max(last_prompt_start, look_for(-1, what, string))
        for number, message in enumerate(conversation.messages):
            if number not in learned:
                for what, string in _strings_of(message):
                    last_prompt_start = max(last_prompt_start, look_for(number, what, string))
                continue
            ranges = learned[number]
            if ranges and last_prompt_start > ranges[0][0]:
                omissions.add(Omission(number, PROMPT))
            for what, string in _strings_of(message):
                if string and not self._is_within(string, text, ranges):
                    omissions.add(Omission(number, what))
        return omissions

    def _is_within(self, string: str, text: str, ranges: Sequence[Range]) -> bool:
        for start, end in ranges:
            if self._find(string, text, start, end) >= 0:
                return True
        return string.isspace()

    def _find(self, string: str, text: str, start: int, end: int) -> int:
        """Returns the string's position, or -1. It may be trimmed, quoted or spaced differently."""
        string = string.strip()
        if not string:
            return 0
        if (at := text.find(string, start, end)) >= 0:
            return at
        quoted = (json.dumps(string, ensure_ascii=False), json.dumps(string), repr(string))
        for escaped in quoted:
            if (at := text.find(escaped[1:-1], start, end)) >= 0:
                return at
        without_commands = _SLASH_COMMAND.sub(
            lambda found: "" if found[0] in self._names else found[0], string
        )
        return start if _normalized(without_commands) in _normalized(text[start:end]) else -1


def _normalized(text: str) -> str:
    """Collapses white space and removes backslash escapes."""
    return " ".join(re.sub(r"\\+[nrt]", " ", text).replace("\\", "").split())


def shape_of(conversation: Conversation) -> Shape:
    """Returns a conversation's structure without its strings, as a cache key."""
    messages = tuple(
        [
            message["role"]
            if len(message) == 2 and _is_plain_text(message)
            else _message_shape(message)
            for message in conversation.messages
        ]
    )
    return messages, bool(conversation.tools), bool(conversation.variables.get("documents"))


def _is_plain_text(message: Json) -> bool:
    content = message.get("content")
    return type(content) is str and bool(content) and "</think>" not in content


def _message_shape(message: Json) -> tuple[Any, ...]:
    content = message.get("content")
    # Whether there is inline reasoning, and whether there is other text.
    texts: tuple[bool, ...] | None = None
    if content is not None:
        text = text_of(message)
        halves = split_inline_reasoning(text) if message["role"] == ASSISTANT else ("", text)
        texts = tuple(bool(half.strip()) for half in halves)
    calls = len(message.get("tool_calls", ()))
    return message["role"], texts, "reasoning_content" in message, calls


def skeleton_of(shape: Shape, variables: Json) -> Conversation:
    """Returns a conversation of this shape with a unique sentinel for each string."""
    sentinels = (f"Quoll{number}x" for number in count())
    messages, has_tools, has_documents = shape
    skeleton = Conversation(
        [_skeleton_message(each, sentinels) for each in messages], None, variables
    )
    if has_tools:
        parameters = {"type": "object", "properties": {}}
        function = {"name": next(sentinels), "description": "", "parameters": parameters}
        skeleton.tools = [{"type": "function", "function": function}]
    if has_documents:
        skeleton.variables = variables | {"documents": [{"title": "", "text": next(sentinels)}]}
    link_calls(skeleton)
    return skeleton


def _skeleton_message(shape: Any, sentinels: Iterator[str]) -> Json:
    if isinstance(shape, str):
        return {"role": shape, "content": next(sentinels)}
    role, texts, has_reasoning, calls = shape
    message: Json = {"role": role}
    if texts is not None:
        inline = f"<think>\n{next(sentinels)}\n</think>\n\n" if texts[0] else ""
        message["content"] = inline + (next(sentinels) if texts[1] else "")
    if has_reasoning:
        message |= dict.fromkeys(REASONING_KEYS, next(sentinels))
    if calls:
        functions = [
            {"name": next(sentinels), "arguments": {"a": next(sentinels)}} for _ in range(calls)
        ]
        message["tool_calls"] = [{"type": "function", "function": each} for each in functions]
    return message
