"""Our plain chat form: a marker for each role, and end-of-text after each turn."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tokmill._facade import tokenizer_of
from tokmill.core import Encoding

MARKERS = {role: f"<|{role}|>\n" for role in ("system", "user", "assistant")}
LEARNED_ROLE = "assistant"


def read_turns(messages: Iterable[Mapping[str, str]]) -> list[tuple[str, str]]:
    """Returns the role and the content of each message."""
    if isinstance(messages, (str, Mapping)) or not isinstance(messages, Iterable):
        raise ValueError("messages must be a list of objects, each with a role and a content")
    turns = []
    for number, message in enumerate(messages, 1):
        if not isinstance(message, Mapping) or not isinstance(message.get("content"), str):
            raise ValueError(f"message {number} needs a role, and a string as its content")
        role = str(message.get("role")).lower()
        if role not in MARKERS:
            raise ValueError(
                f"message {number} has the role {message.get('role')!r}; "
                "it must be system, user or assistant"
            )
        turns.append((role, message["content"]))
    return turns


def encode_chat(
    enc: Encoding, messages: Iterable[Mapping[str, str]], add_generation_prompt: bool = False
) -> tuple[list[int], list[int]]:
    r"""Returns the ids of a conversation, and a loss mask of the same length.

    Each turn is a marker such as `<|user|>\n`, then the content, then end-of-text. Marker and
    content are encoded separately, as ordinary text. The mask is 1 on what the assistant says and
    on its end-of-text. `add_generation_prompt` ends with the assistant's marker.

    >>> ids, mask = tokmill.encode_chat(enc, [{"role": "assistant", "content": "Hi"}])
    >>> enc.decode(ids), mask
    ('<|assistant|>\nHi<|endoftext|>', [0, 0, 0, 0, 0, 0, 0, 1, 1])
    """
    eot = tokenizer_of(enc).require_eot_token()
    ids: list[int] = []
    mask: list[int] = []
    for role, content in read_turns(messages):
        marker = enc.encode_ordinary(MARKERS[role])
        body = [*enc.encode_ordinary(content), eot]
        ids += marker + body
        mask += [0] * len(marker) + [int(role == LEARNED_ROLE)] * len(body)
    if add_generation_prompt:
        ids += enc.encode_ordinary(MARKERS[LEARNED_ROLE])
    return ids, mask + [0] * (len(ids) - len(mask))
