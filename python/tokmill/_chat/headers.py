"""Where the header of an assistant's turn ends, and what the model itself writes begins.

The header is what the template's generation prompt would have given the model. It comes from
probes, and never from what a message says.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from tokmill._chat.audit import AUDIT_VARIABLE, PLACEHOLDER
from tokmill._chat.conversation import ASSISTANT, Conversation
from tokmill._chat.probes import WORD, Probes
from tokmill._chat.stretches import no_mask
from tokmill._chat.tracing import Stretch, TracedTemplate

TAG = r"<[^<>\n]{1,64}>|\[[^\[\]\n]{1,64}\]"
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

    def end_of_header(self, text: str, stretch: Stretch, conversation: Conversation) -> int:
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
