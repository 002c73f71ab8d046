"""Proves that a rendering holds all of a conversation, or says what it lacks.

Each string is looked for, whole, in its own message's text, and an answer's within what is learned
of it. A short string could be there by chance, so the caller also runs this on a *skeleton*: the
same roles and fields, with a unique marker for each string. That is rendered once for each shape.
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

CONTENT, REASONING, CALL = "content", "reasoning", "a tool call"
TOOLS, DOCUMENTS = "the list of tools", "the documents"
PROMPT = "prompt"  # it is all there, but some of it only after the answer

_SWITCH = re.compile(r"/\w+(?!\S)")  # such as /no_think, which a template obeys and takes out

Shape = tuple[tuple[Any, ...], bool, bool]


class Gap(NamedTuple):
    message: int  # -1 for what belongs to none
    what: str
    text: str = ""  # of a tool, that is missing

    def error(self, conversation: Conversation) -> ValueError:
        what = self.what if self.message < 0 else f"{self.what} of message {self.message + 1}"
        cure = "use one that can hold it, or remove it"
        if self.what == CONTENT:
            role = conversation.messages[self.message]["role"]
            what = f"message {self.message + 1}, which has the role {role!r}, or some of its text"
        elif self.what == REASONING:
            what = f"the {what}"
            cure += ". Some keep it only if `chat_template_kwargs` turns reasoning on"
        elif self.text:
            what += f", or at least its {self.text!r:.60}"
        elif self.what == PROMPT:
            return ValueError(
                f"the chat template writes message {self.message + 1} before some of its prompt"
            )
        return ValueError(f"the chat template would drop {what}; {cure}")


def split_inline_reasoning(content: str) -> tuple[str, str]:
    reasoning, found, answer = content.partition("</think>")
    return (reasoning.lstrip().removeprefix("<think>"), answer) if found else ("", content)


def _strings_of(message: Json) -> Iterator[tuple[str, str]]:
    """Yields each string that must be written, after what it is part of."""
    content = message.get("content")
    if message["role"] == ASSISTANT and content and "</think>" in (text := text_of(message)):
        yield from zip((REASONING, CONTENT), split_inline_reasoning(text), strict=True)
    elif isinstance(content, str):
        yield CONTENT, content
    elif content and is_parts(content):
        yield from ((CONTENT, part["text"]) for part in message["content"])
    elif content is not None:  # a result, which may be only `true` or `{}`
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
    elif value is not None and not isinstance(value, bool):  # whose spellings vary
        yield str(value)


def _words_of_schema(schema: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Yields the names, descriptions and choices, each after the name of what it is about.

    Types and bounds are the template's to word.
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


def notes_on_tools(tools: Sequence[Json], gaps: set[Gap]) -> tuple[str, ...]:
    """Returns for each tool a line about each parameter of which something was not written."""
    missing, notes = {gap.text for gap in gaps}, []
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
    def __init__(self, names: frozenset[str]) -> None:
        """`names` are all the variables, keys and strings in the template."""
        self._names = names

    def gaps(
        self, conversation: Conversation, rendering: Rendering, learned: Mapping[int, list[Range]]
    ) -> set[Gap]:
        text, gaps = rendering.text, set()
        spans: dict[int, Range] = {}
        for number, start, end, _ in rendering.stretches:
            spans[number] = spans[number][0] if number in spans else start, end
        prompt_begun_by = 0  # each string so far starts at or before this place

        def look_for(number: int, what: str, string: str) -> int:
            """A template may move a system message, the tools or a result."""
            at = self._find(string, text, *spans[number]) if number in spans else -1
            at = self._find(string, text, 0, len(text)) if at < 0 else at
            if at < 0:
                gaps.add(Gap(number, what, string if what == TOOLS else ""))
            return at

        if conversation.tools or conversation.variables:
            for what, string in _strings_beside_messages(conversation):
                prompt_begun_by = max(prompt_begun_by, look_for(-1, what, string))
        for number, message in enumerate(conversation.messages):
            if number not in learned:
                for what, string in _strings_of(message):
                    prompt_begun_by = max(prompt_begun_by, look_for(number, what, string))
                continue
            ranges = learned[number]
            if ranges and prompt_begun_by > ranges[0][0]:
                gaps.add(Gap(number, PROMPT))
            for what, string in _strings_of(message):
                if string and not self._is_within(string, text, ranges):
                    gaps.add(Gap(number, what))
        return gaps

    def _is_within(self, string: str, text: str, ranges: Sequence[Range]) -> bool:
        for start, end in ranges:
            if self._find(string, text, start, end) >= 0:
                return True
        return string.isspace()

    def _find(self, string: str, text: str, start: int, end: int) -> int:
        """A template may trim a string, quote it, and change its white space."""
        string = string.strip()
        if not string:
            return 0
        if (at := text.find(string, start, end)) >= 0:
            return at
        quoted = (json.dumps(string, ensure_ascii=False), json.dumps(string), repr(string))
        for spelling in quoted:
            if (at := text.find(spelling[1:-1], start, end)) >= 0:
                return at
        unswitched = _SWITCH.sub(lambda found: "" if found[0] in self._names else found[0], string)
        return start if _bare(unswitched) in _bare(text[start:end]) else -1


def _bare(text: str) -> str:
    """Returns it with single spaces, and no quoting by backslashes."""
    return " ".join(re.sub(r"\\+[nrt]", " ", text).replace("\\", "").split())


def shape_of(conversation: Conversation) -> Shape:
    messages = tuple(
        [
            message["role"] if len(message) == 2 and _is_plain_text(message) else _shape_of(message)
            for message in conversation.messages
        ]
    )
    return messages, bool(conversation.tools), bool(conversation.variables.get("documents"))


def _is_plain_text(message: Json) -> bool:
    content = message.get("content")
    return type(content) is str and bool(content) and "</think>" not in content


def _shape_of(message: Json) -> tuple[Any, ...]:
    content = message.get("content")
    texts: tuple[bool, ...] | None = None  # whether the inline reasoning and the rest are there
    if content is not None:
        text = text_of(message)
        halves = split_inline_reasoning(text) if message["role"] == ASSISTANT else ("", text)
        texts = tuple(bool(half.strip()) for half in halves)
    calls = len(message.get("tool_calls", ()))
    return message["role"], texts, "reasoning_content" in message, calls


def skeleton_of(shape: Shape, variables: Json) -> Conversation:
    markers = (f"Quoll{number}x" for number in count())
    messages, has_tools, has_documents = shape
    skeleton = Conversation([_skeleton_of(each, markers) for each in messages], None, variables)
    if has_tools:
        parameters = {"type": "object", "properties": {}}
        function = {"name": next(markers), "description": "", "parameters": parameters}
        skeleton.tools = [{"type": "function", "function": function}]
    if has_documents:
        skeleton.variables = variables | {"documents": [{"title": "", "text": next(markers)}]}
    link_calls(skeleton)
    return skeleton


def _skeleton_of(shape: Any, markers: Iterator[str]) -> Json:
    if isinstance(shape, str):
        return {"role": shape, "content": next(markers)}
    role, texts, has_reasoning, calls = shape
    message: Json = {"role": role}
    if texts is not None:
        inline = f"<think>\n{next(markers)}\n</think>\n\n" if texts[0] else ""
        message["content"] = inline + (next(markers) if texts[1] else "")
    if has_reasoning:
        message |= dict.fromkeys(REASONING_KEYS, next(markers))
    if calls:
        functions = [
            {"name": next(markers), "arguments": {"a": next(markers)}} for _ in range(calls)
        ]
        message["tool_calls"] = [{"type": "function", "function": each} for each in functions]
    return message
