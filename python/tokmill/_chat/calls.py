"""One conversation to its ids and its mask."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

from tokmill._base.files import StrPath
from tokmill._chat.choice import choose_templates, form_of
from tokmill._chat.conversation import read_conversation
from tokmill._facade import tokenizer_of
from tokmill.core import Encoding


def encode_chat(
    enc: Encoding,
    messages: Iterable[Mapping[str, Any]],
    add_generation_prompt: bool = False,
    chat_template: StrPath | None = None,
    tools: Iterable[Mapping[str, Any]] | None = None,
    *,
    allowed_special: Literal["all"] | Collection[str] = (),
) -> tuple[list[int], list[int]]:
    r"""Returns the ids of a conversation, and a loss mask of the same length.

    The mask is 1 on what the assistant writes and on the token that ends its turn.

    >>> ids, mask = tokmill.encode_chat(enc, [{"role": "assistant", "content": "Hi"}])
    >>> enc.decode(ids), mask
    ('<|assistant|>\nHi<|endoftext|>', [0, 0, 0, 0, 0, 0, 0, 1, 1])

    Args:
        enc: The model's tokenizer.
        messages: Each has a `role` and a `content`, and perhaps `tool_calls`, `reasoning_content`
            or a `weight` of 0.
        add_generation_prompt: End with the header of the assistant's next turn.
        chat_template: "model" for the tokenizer's own, "plain" for a marker such as `<|user|>\n`
            before each turn and end-of-text after it, or Jinja text, or its file. None is
            "plain", with a warning if the tokenizer has a template.
        tools: The JSON schemas of the tools that the assistant may call.
        allowed_special: The special tokens that get their own ids inside a message.
    """
    tokenizer = tokenizer_of(enc)
    form = form_of(tokenizer, choose_templates(tokenizer, chat_template), allowed_special)
    rendered = form.render(read_conversation(messages, tools), add_generation_prompt)
    encoded = form.encode([rendered], threads=1)
    return encoded.ids.tolist(), encoded.mask.tolist()
