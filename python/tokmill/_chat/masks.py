"""Finds the learned ranges of a rendered conversation, from which its loss mask is made.

The span of an assistant message is a header, what the model itself writes, and a tail:

    <|im_start|>assistant\n   Hello!<|im_end|>   \n

The tail is what follows the token that ends the turn. Header and tail are both found by probes.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from tokmill._base.caching import cached_property
from tokmill._base.checked_json import Json
from tokmill._chat.audit import AUDIT_VARIABLE, PLACEHOLDER
from tokmill._chat.conversation import ASSISTANT, Conversation, is_parts
from tokmill._chat.probes import PROBE_WORD, Probes
from tokmill._chat.tracing import (
    MessageSpan,
    Range,
    Rendering,
    TracedTemplate,
    find_message_spans,
    no_mask_error,
)

_TAG = r"<[^<>\n]{1,64}>|\[[^\[\]\n]{1,64}\]"
_RUN_OF_TAGS = re.compile(f"(?:{_TAG})+")
_NEXT_TAG = re.compile(rf"\s*({_TAG})")

# A header is matched by whole units, never by part of one.
_UNIT = re.compile(rf"(?s){_TAG}|\w+|.")
_SPACE_OR_TAG = re.compile(rf"\s*(?:{_TAG}|\Z)")
_MAX_SWITCHES = 24
_Switches = frozenset[tuple[str, object]]
Write = Callable[[Conversation], str]


class MaskFinder:
    """Finds the ranges of a rendering that the model itself would have written."""

    def __init__(
        self, template: TracedTemplate, probes: Probes, added: Collection[str], eos: str | None
    ) -> None:
        """`added` are the texts of the tokenizer's added tokens."""
        self._template = template
        self._probes = probes
        self._added = added
        self._eos = eos
        self._headers = _HeaderFinder(template, probes)

    def learned(
        self, conversation: Conversation, rendering: Rendering, answers: Sequence[int]
    ) -> dict[int, list[Range]]:
        """Returns the learned ranges of each message whose index is in `answers`."""
        ranges: dict[int, list[Range]] = {answer: [] for answer in answers}
        if not answers:
            return ranges
        self._require_end_token()
        if self._template.has_generation_blocks and rendering.generated:
            for answer, block in self._blocks(conversation, rendering, rendering.generated):
                if answer in ranges:
                    ranges[answer].append(block)
            return ranges
        spans = find_message_spans(self._template, conversation, rendering)
        begun = set()
        for span, following in zip(spans, [*spans[1:], None], strict=True):
            if span.message not in ranges:
                continue
            start = span.start
            if span.message not in begun:
                start = self._headers.end_of_header(rendering.text, span, conversation)
                begun.add(span.message)
            is_interrupted = following is not None and following.is_nested
            end = self._end_of_turn(rendering.text, span, is_interrupted)
            if start < end:
                ranges[span.message].append((start, end))
        return ranges

    def span_and_stop(
        self, conversation: Conversation, rendering: Rendering, number: int
    ) -> tuple[MessageSpan, int]:
        """Returns an answer's span, and the end of the token that the model stops with."""
        self._require_end_token()
        spans = find_message_spans(self._template, conversation, rendering)
        index = next(index for index, each in enumerate(spans) if each.message == number)
        is_interrupted = any(each.is_nested for each in spans[index + 1 : index + 2])
        return spans[index], self._end_of_turn(rendering.text, spans[index], is_interrupted)

    def _require_end_token(self) -> None:
        if self._missing_end is not None:
            raise ValueError(
                f"the chat template ends a turn with {self._missing_end}, which is no token of "
                "this vocabulary, so the model could not learn to stop; add the template's markers "
                "with `with_special_tokens`"
            )

    def _blocks(
        self, conversation: Conversation, rendering: Rendering, generated: list[Range]
    ) -> list[tuple[int, Range]]:
        """Returns the message index and the range of each {% generation %} block."""
        answers = [n for n, m in enumerate(conversation.messages) if m["role"] == ASSISTANT]
        try:
            spans = find_message_spans(self._template, conversation, rendering)
        except ValueError:
            if len(answers) != len(generated):
                raise
            return list(zip(answers, generated, strict=True))
        messages = conversation.messages
        answer = answers[0]
        blocks = []
        turns = [s for s in reversed(spans) if messages[s.message]["role"] == ASSISTANT]
        for block in generated:
            # A block after the loop, such as a last end-of-text, goes with the turn before it.
            while turns and turns[-1].start <= block[0]:
                answer = turns.pop().message
            blocks.append((answer, block))
        return blocks

    @cached_property
    def _missing_end(self) -> str | None:
        """Returns the marker that ends a turn, if the vocabulary has no token for it."""
        before = Conversation([self._probes.message("user", "Why?")])
        probed = self._probes.around_answer(
            before, self._probes.message(ASSISTANT, PROBE_WORD), True
        )
        if probed is None:
            return None
        ending = searched = probed.suffix
        if not ending.strip():  # The next turn's marker ends this one, whichever marker that is.
            ending, searched = probed.later.partition("And?")[0], self._template.source
        markers = re.findall(_TAG, ending)
        has_token = any(token.strip() and token in searched for token in self._added)
        return markers[0] if markers and not has_token else None

    def _end_of_turn(self, text: str, span: MessageSpan, is_interrupted: bool) -> int:
        if is_interrupted or not self._tails:
            # The model ends its turn by writing the token that opens the next one, as in GLM.
            following = _NEXT_TAG.match(text, span.end)
            return following.end() if following and following[1] in self._added else span.end
        written = text[span.start : span.end]
        return span.start + min([len(written.removesuffix(t).rstrip()) for t in self._tails])

    @cached_property
    def _tails(self) -> set[str]:
        """The texts that may follow the end-of-turn token.

        Empty if nothing is written to end a turn.
        """
        before = Conversation([self._probes.message("user", "Why?")])
        answer = self._probes.message(ASSISTANT, PROBE_WORD)
        cases = [
            self._probes.around_answer(before, answer, has_more=True),
            self._probes.around_answer(before, answer),
            self._probes.around_answer(before, answer, add_generation_prompt=True),
        ]
        suffixes = [probed.suffix for probed in cases if probed]
        if not suffixes:
            raise no_mask_error("the template does not write a plain answer to a plain question")
        return {self._tail_of(suffix) for suffix in suffixes} if suffixes[0].strip() else set()

    def _tail_of(self, suffix: str) -> str:
        if self._eos and self._eos in suffix:
            return suffix.partition(self._eos)[2]
        for run in _RUN_OF_TAGS.finditer(suffix):
            if any(tag in self._added for tag in re.findall(_TAG, run[0])):
                return suffix[run.end() :]
        return ""


# The header of an assistant's turn.


class _Header(NamedTuple):
    """The text that a template writes before an answer."""

    required: str  # Every turn begins with this.
    full: str  # The full header may also open the reasoning, as with <think>.


class _HeaderFinder:
    """Finds where the header of an assistant's turn ends and the model's own text begins.

    The header is what the template's generation prompt would have given the model. It is found by
    probes, and never from what a message says.
    """

    def __init__(self, template: TracedTemplate, probes: Probes) -> None:
        self._template, self._probes = template, probes
        self._headers_after = lru_cache(maxsize=64)(self._probe_headers)

    def end_of_header(self, text: str, span: MessageSpan, conversation: Conversation) -> int:
        messages, number = conversation.messages, span.message
        previous_role = messages[number - 1]["role"] if number else "user"
        name = str(messages[number]["name"]) if "name" in messages[number] else None
        variables = conversation.variables.items()
        switches = frozenset([(k, v) for k, v in variables if type(v) in (bool, int, str)])
        for tries_others in (False, True):
            headers = self._headers_after(previous_role, name, switches, tries_others)
            for header in headers:
                if (audit := conversation.variables.get(AUDIT_VARIABLE)) is not None:
                    audit.needles.update(_unit_left_to_content(header.full, text, span.start))
                if text.startswith(header.full, span.start, span.end):
                    return span.start + len(header.full)
        if not headers:
            raise no_mask_error("the template does not write a plain answer to a plain question")
        for required, full in headers:
            if text.startswith(required, span.start, span.end):
                return span.start + _shared_length(full, text, span.start)
        raise no_mask_error(f"message {number + 1} does not begin with {headers[0].required!r}")

    def _probe_headers(
        self, role: str, name: str | None, switches: _Switches, tries_others: bool
    ) -> list[_Header]:
        """Returns the possible headers.

        With `tries_others`, the template's other switches are tried too, since a turn may have
        reasoning where the template's default is none, or the other way round.
        """
        given = dict(switches)
        known = self._template.switches if tries_others else []
        others = [each for each in known if each[0] not in given]
        settings = [given, *(given | dict([each]) for each in others[:_MAX_SWITCHES])]
        found = (self._probe_header(role, name, variables) for variables in settings)
        return list(dict.fromkeys(header for header in found if header is not None))

    def _probe_header(
        self, previous_role: str, name: str | None, variables: dict[str, object]
    ) -> _Header | None:
        probes = self._probes
        answer = probes.message(ASSISTANT, PROBE_WORD) | ({} if name is None else {"name": name})
        for role in (previous_role, "user"):
            for leading in probes.leading_to(role):
                before = Conversation([*leading, probes.message(role, "Well.")], None, variables)
                if last := probes.around_answer(before, answer):
                    # Many templates write more around the last answer than around the others.
                    middle = probes.around_answer(before, answer, has_more=True) or last
                    return _header_of(
                        self._prompt(before, last.earlier), middle.prefix, last.prefix
                    )
        return None

    def _prompt(self, before: Conversation, earlier: str) -> str:
        try:
            text = self._template.render(before, add_generation_prompt=True).text
        except ValueError:
            return ""
        return text[len(earlier) :] if text.startswith(earlier) else ""


def _shared_length(header: str, text: str, start: int = 0) -> int:
    """Returns the length of the header's leading units that the text has at `start`."""
    at = start
    for unit in _UNIT.findall(header):
        if not text.startswith(unit, at):
            break
        at += len(unit)
    return at - start


def _unit_left_to_content(header: str, text: str, start: int) -> list[str]:
    """Returns the header's next unit, if the text follows the header up to a placeholder."""
    shared = _shared_length(header, text, start)
    return _UNIT.findall(header, shared)[:1] if PLACEHOLDER.match(text, start + shared) else []


def _header_of(prompt: str, prefix: str, last_prefix: str) -> _Header:
    """Builds the header from the generation prompt, or else from a real turn's prefix.

    The prompt is used if it agrees with a real turn until it ends or opens some reasoning.
    """
    shared = _shared_length(prompt, prefix)
    is_consistent = prompt[:shared].strip() and _SPACE_OR_TAG.match(prompt, shared)
    if not is_consistent:
        # The model writes a trailing space, since that belongs to the first word.
        prompt = (last_prefix if last_prefix.startswith(prefix) else prefix).rstrip(" ")
    in_every_turn = min(_shared_length(prompt, prefix), _shared_length(prompt, last_prefix))
    return _Header(prompt[:in_every_turn].rstrip(), prompt)


# Positions inside a message, found by rendering it again with a sentinel at each.


def _sentinel_for(text: str) -> str:
    """Returns a string that is not in `text`. It uses digits, which no quoting changes."""
    number = 7_140_925_836_017_492
    while str(number) in text:
        number += 1
    return f"Q{number}Q"


def subtract_ranges(ranges: Sequence[Range], holes: Sequence[Range]) -> list[Range]:
    """Returns `ranges` with the `holes` cut out. Both must be sorted."""
    kept = []
    for start, end in ranges:
        for hole_start, hole_end in holes:
            if hole_start < end and start < hole_end:
                kept.append((start, hole_start))
                start = hole_end
        kept.append((start, end))
    return [(start, end) for start, end in kept if start < end]


def unlearned_parts(
    conversation: Conversation, numbers: Sequence[int], text: str, write: Write
) -> list[Range]:
    """Returns the ranges in `text` of these messages' parts whose weight is 0."""
    sentinel = _sentinel_for(text)
    messages = list(conversation.messages)
    trailing = []

    def with_sentinels(part: Json) -> Json:
        # The sentinels go inside the part's white space, which the template may trim.
        core = part["text"].strip()
        if part.get("weight") != 0 or not core:
            return part
        before, _, after = part["text"].partition(core)
        trailing.append(after)
        return part | {"text": f"{before}{sentinel}{core}{sentinel}{after}"}

    for number in numbers:
        messages[number] = messages[number] | {
            "content": [*map(with_sentinels, messages[number]["content"])]
        }
    pieces = write(conversation.with_messages(messages)).split(sentinel)
    if "".join(pieces) != text or len(pieces) != 2 * len(trailing) + 1:
        raise ValueError(
            "the chat template does not keep a part whose weight is 0 in one piece; "
            "give the whole message a weight"
        )
    holes, at = [], 0
    for before, core, after in zip(pieces[::2], pieces[1::2], trailing, strict=False):
        start, at = at + len(before.rstrip(" ")), at + len(before) + len(core)
        # A space belongs to the next word, so the range has leading spaces but not trailing ones.
        own_space = after.rstrip(" ")
        holes.append((start, at + len(own_space) if text.startswith(own_space, at) else at))
    return holes


def end_of_final_message(conversation: Conversation, text: str, write: Write) -> int:
    """Returns the position in `text` at which the last message's content ends."""
    sentinel = _sentinel_for(text)
    *earlier, last = conversation.messages
    content = last.get("content")
    if content and is_parts(content):
        content = [*content[:-1], content[-1] | {"text": content[-1]["text"] + sentinel}]
    elif isinstance(content, str) and "tool_calls" not in last:
        content += sentinel
    else:
        raise ValueError("`continue_final_message` needs a last message that ends in text")
    with_sentinel = conversation.with_messages([*earlier, last | {"content": content}])
    before, found, _ = write(with_sentinel).partition(sentinel)
    for start in (before, before.rstrip()):  # The template may trim the message.
        if found and text.startswith(start):
            return len(start)
    raise ValueError("the chat template writes the last message in a way that cannot be continued")
