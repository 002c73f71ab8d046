"""Finds places within a message's text, by rendering it again with a sentinel at each."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tokmill._base.stored import Json
from tokmill._chat.conversation import Conversation, is_parts
from tokmill._chat.tracing import Range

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
