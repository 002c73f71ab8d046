"""The learned ranges of a rendered conversation.

An assistant's stretch of the text is a header, what the model itself writes, and a tail:

    <|im_start|>assistant\n   Hello!<|im_end|>   \n

The tail is what follows the token that ends the turn. It comes from probes, as the header does.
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
from tokmill._chat.probes import WORD, Probes
from tokmill._chat.tracing import (
    MessageSpan,
    Range,
    Rendering,
    TracedTemplate,
    find_stretches,
    no_mask,
)

TAG = r"<[^<>\n]{1,64}>|\[[^\[\]\n]{1,64}\]"
_RUN_OF_TAGS = re.compile(f"(?:{TAG})+")
_NEXT_TAG = re.compile(rf"\s*({TAG})")


class MaskFinder:
    def __init__(
        self, template: TracedTemplate, probes: Probes, added: Collection[str], eos: str | None
    ) -> None:
        """`added` are the texts of the tokenizer's added tokens."""
        self._template, self._probes, self._added, self._eos = template, probes, added, eos
        self._headers = HeaderFinder(template, probes)

    def learned(
        self, conversation: Conversation, rendering: Rendering, answers: Sequence[int]
    ) -> dict[int, list[Range]]:
        """Returns the ranges of each of these messages."""
        ranges: dict[int, list[Range]] = {answer: [] for answer in answers}
        if not answers:
            return ranges
        self._require_end_token()
        if self._template.marks_generation and rendering.generated:
            for answer, block in self._blocks(conversation, rendering, rendering.generated):
                if answer in ranges:
                    ranges[answer].append(block)
            return ranges
        stretches = find_stretches(self._template, conversation, rendering)
        begun = set()
        for stretch, following in zip(stretches, [*stretches[1:], None], strict=True):
            if stretch.message not in ranges:
                continue
            start = stretch.start
            if stretch.message not in begun:
                start = self._headers.end_of_header(rendering.text, stretch, conversation)
                begun.add(stretch.message)
            is_interrupted = following is not None and following.is_inside
            end = self._end_of_turn(rendering.text, stretch, is_interrupted)
            if start < end:
                ranges[stretch.message].append((start, end))
        return ranges

    def answer_and_its_end(
        self, conversation: Conversation, rendering: Rendering, number: int
    ) -> tuple[MessageSpan, int]:
        """Returns an answer's text, and the end of the token that the model stops with."""
        self._require_end_token()
        stretches = find_stretches(self._template, conversation, rendering)
        index = next(index for index, each in enumerate(stretches) if each.message == number)
        is_interrupted = any(each.is_inside for each in stretches[index + 1 : index + 2])
        return stretches[index], self._end_of_turn(rendering.text, stretches[index], is_interrupted)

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
        """Returns each {% generation %} block after the number of its message."""
        answers = [n for n, m in enumerate(conversation.messages) if m["role"] == ASSISTANT]
        try:
            stretches = find_stretches(self._template, conversation, rendering)
        except ValueError:
            if len(answers) != len(generated):
                raise
            return list(zip(answers, generated, strict=True))
        messages, answer, blocks = conversation.messages, answers[0], []
        turns = [s for s in reversed(stretches) if messages[s.message]["role"] == ASSISTANT]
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
        probed = self._probes.around_answer(before, self._probes.message(ASSISTANT, WORD), True)
        if probed is None:
            return None
        ending = searched = probed.trail
        if not ending.strip():  # so the next turn's marker ends it, whichever that is
            ending, searched = probed.later.partition("And?")[0], self._template.source
        markers = re.findall(TAG, ending)
        has_token = any(token.strip() and token in searched for token in self._added)
        return markers[0] if markers and not has_token else None

    def _end_of_turn(self, text: str, stretch: MessageSpan, is_interrupted: bool) -> int:
        if is_interrupted or not self._tails:
            # The model hands over by writing the token that opens the next turn, as in GLM.
            following = _NEXT_TAG.match(text, stretch.end)
            return following.end() if following and following[1] in self._added else stretch.end
        written = text[stretch.start : stretch.end]
        return stretch.start + min([len(written.removesuffix(t).rstrip()) for t in self._tails])

    @cached_property
    def _tails(self) -> set[str]:
        """Empty if the template writes nothing to end a turn."""
        before = Conversation([self._probes.message("user", "Why?")])
        answer = self._probes.message(ASSISTANT, WORD)
        cases = [
            self._probes.around_answer(before, answer, has_more=True),
            self._probes.around_answer(before, answer),
            self._probes.around_answer(before, answer, add_generation_prompt=True),
        ]
        trails = [probed.trail for probed in cases if probed]
        if not trails:
            raise no_mask("the template does not write a plain answer to a plain question")
        return {self._tail_of(trail) for trail in trails} if trails[0].strip() else set()

    def _tail_of(self, trail: str) -> str:
        if self._eos and self._eos in trail:
            return trail.partition(self._eos)[2]
        for run in _RUN_OF_TAGS.finditer(trail):
            if any(tag in self._added for tag in re.findall(TAG, run[0])):
                return trail[run.end() :]
        return ""


# Where the header of an assistant's turn ends, and what the model itself writes begins.
#
# The header is what the template's generation prompt would have given the model. It comes from
# probes, and never from what a message says.

_UNIT = re.compile(rf"(?s){TAG}|\w+|.")  # a header is matched by these, and never by half of one
_SPACE_OR_TAG = re.compile(rf"\s*(?:{TAG}|\Z)")
_MAX_SWITCHES = 24

Switches = frozenset[tuple[str, object]]


class _Header(NamedTuple):
    needed: str  # every turn begins with this
    whole: str  # which may go on to open the reasoning, as with <think>


class HeaderFinder:
    def __init__(self, template: TracedTemplate, probes: Probes) -> None:
        self._template, self._probes = template, probes
        self._headers_after = lru_cache(maxsize=64)(self._probe_headers)

    def end_of_header(self, text: str, stretch: MessageSpan, conversation: Conversation) -> int:
        messages, number = conversation.messages, stretch.message
        previous_role = messages[number - 1]["role"] if number else "user"
        name = str(messages[number]["name"]) if "name" in messages[number] else None
        variables = conversation.variables.items()
        switches = frozenset([(k, v) for k, v in variables if type(v) in (bool, int, str)])
        for tries_others in (False, True):
            headers = self._headers_after(previous_role, name, switches, tries_others)
            for header in headers:
                if (audit := conversation.variables.get(AUDIT_VARIABLE)) is not None:
                    audit.needles.update(_unit_left_to_content(header.whole, text, stretch.start))
                if text.startswith(header.whole, stretch.start, stretch.end):
                    return stretch.start + len(header.whole)
        if not headers:
            raise no_mask("the template does not write a plain answer to a plain question")
        for needed, whole in headers:
            if text.startswith(needed, stretch.start, stretch.end):
                return stretch.start + _shared_length(whole, text, stretch.start)
        raise no_mask(f"message {number + 1} does not begin with {headers[0].needed!r}")

    def _probe_headers(
        self, role: str, name: str | None, switches: Switches, tries_others: bool
    ) -> list[_Header]:
        """A turn may reason where the template's default is not to, or the other way round."""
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
        answer = probes.message(ASSISTANT, WORD) | ({} if name is None else {"name": name})
        for role in (previous_role, "user"):
            for leading in probes.leading_to(role):
                before = Conversation([*leading, probes.message(role, "Well.")], None, variables)
                if last := probes.around_answer(before, answer):
                    # Many templates write more around the last answer than around the others.
                    middle = probes.around_answer(before, answer, has_more=True) or last
                    return _header_of(self._prompt(before, last.earlier), middle.lead, last.lead)
        return None

    def _prompt(self, before: Conversation, earlier: str) -> str:
        try:
            text = self._template.render(before, add_generation_prompt=True).text
        except ValueError:
            return ""
        return text[len(earlier) :] if text.startswith(earlier) else ""


def _shared_length(header: str, text: str, start: int = 0) -> int:
    """Returns for how many characters the text follows the header."""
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


def _header_of(prompt: str, lead: str, last_lead: str) -> _Header:
    """A prompt is believed if it agrees with a real turn until it ends, or opens some reasoning."""
    shared = _shared_length(prompt, lead)
    is_believed = prompt[:shared].strip() and _SPACE_OR_TAG.match(prompt, shared)
    if not is_believed:
        # A last space is the model's to write, as it belongs to the first word.
        prompt = (last_lead if last_lead.startswith(lead) else lead).rstrip(" ")
    in_every_turn = min(_shared_length(prompt, lead), _shared_length(prompt, last_lead))
    return _Header(prompt[:in_every_turn].rstrip(), prompt)


# Finds places within a message's text, by rendering it again with a sentinel at each.

Write = Callable[[Conversation], str]


def _sentinel_for(text: str) -> str:
    """Digits pass through any quoting."""
    number = 7_140_925_836_017_492
    while str(number) in text:
        number += 1
    return f"Q{number}Q"


def without(ranges: Sequence[Range], holes: Sequence[Range]) -> list[Range]:
    """Both are in order."""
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
    """Returns where `text` has the parts of these messages whose weight is 0."""
    sentinel, messages, trailing = _sentinel_for(text), list(conversation.messages), []

    def marked(part: Json) -> Json:
        # Within its white space, which the template may trim.
        core = part["text"].strip()
        if part.get("weight") != 0 or not core:
            return part
        before, _, after = part["text"].partition(core)
        trailing.append(after)
        return part | {"text": f"{before}{sentinel}{core}{sentinel}{after}"}

    for number in numbers:
        messages[number] = messages[number] | {
            "content": [*map(marked, messages[number]["content"])]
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
        # A space belongs to the word after it, so those before are in, and those after are not.
        own_space = after.rstrip(" ")
        holes.append((start, at + len(own_space) if text.startswith(own_space, at) else at))
    return holes


def end_of_final_message(conversation: Conversation, text: str, write: Write) -> int:
    sentinel, (*earlier, last) = _sentinel_for(text), conversation.messages
    content = last.get("content")
    if content and is_parts(content):
        content = [*content[:-1], content[-1] | {"text": content[-1]["text"] + sentinel}]
    elif isinstance(content, str) and "tool_calls" not in last:
        content += sentinel
    else:
        raise ValueError("`continue_final_message` needs a last message that ends in text")
    before, found, _ = write(
        conversation.with_messages([*earlier, last | {"content": content}])
    ).partition(sentinel)
    for start in (before, before.rstrip()):  # the template may trim the message
        if found and text.startswith(start):
            return len(start)
    raise ValueError("the chat template writes the last message in a way that cannot be continued")
