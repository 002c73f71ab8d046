"""Which text is each message's: by the template's loops, or else by rendering it turn by turn."""

from __future__ import annotations

from dataclasses import replace

from tokmill._chat.conversation import ASSISTANT, Conversation
from tokmill._chat.tracing import Rendering, Stretch, TracedTemplate

MAX_MESSAGES_TURN_BY_TURN = 1000  # since the time grows as their square


def no_mask(reason: str) -> ValueError:
    return ValueError(
        f"no loss mask can be found: {reason}; "
        "mark what the assistant writes with {% generation %} in the chat template"
    )


def find_stretches(
    template: TracedTemplate, conversation: Conversation, rendering: Rendering
) -> list[Stretch]:
    """Every message of the assistant's has a stretch in the result."""
    roles = [message["role"] for message in conversation.messages]
    answers = {number for number, role in enumerate(roles) if role == ASSISTANT}
    traced = [s.message for s in rendering.stretches if not s.is_inside]
    # A second loop over the messages would break the order. System messages are often moved.
    in_order = [number for number in traced if roles[number] != "system"]
    if answers <= {s.message for s in rendering.stretches} and in_order == sorted(in_order):
        return rendering.stretches
    if len(roles) > MAX_MESSAGES_TURN_BY_TURN:
        raise no_mask(
            "the template has no plain loop over the messages, "
            f"and there are over {MAX_MESSAGES_TURN_BY_TURN}"
        )
    return [_by_prefixes(template, conversation, rendering.text, n) for n in sorted(answers)]


def _by_prefixes(
    template: TracedTemplate, conversation: Conversation, text: str, number: int
) -> Stretch:
    """A message's text is what it adds, provided that the later messages leave that alone."""
    try:
        before, after = (
            template.render(replace(conversation, messages=conversation.messages[:count])).text
            for count in (number, number + 1)
        )
    except ValueError:
        before = after = ""
    if len(before) < len(after) and after.startswith(before) and text.startswith(after):
        return Stretch(number, len(before), len(after))
    raise no_mask(f"the template gives message {number + 1} no text of its own")
