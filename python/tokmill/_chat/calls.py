"""One conversation to its ids and its mask."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

from tokmill._base.files import StrPath
from tokmill._chat.choice import checked_variables, choose_templates, form_of
from tokmill._chat.limits import limits_as_value_errors
from tokmill._chat.messages import read_conversation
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
    chat_template_kwargs: Mapping[str, Any] | None = None,
    continue_final_message: bool = False,
) -> tuple[list[int], list[int]]:
    r"""Returns the ids of a conversation, and a loss mask of the same length.

    The mask is 1 on what the assistant writes and on the token that ends its turn. An earlier
    answer whose reasoning the template drops is not learned; `prepare` gives it a document.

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
            the tokenizer's own, or "plain" if it has none.
        tools: The JSON schemas of the tools that the assistant may call.
        allowed_special: The special tokens that get their own ids inside a message.
        chat_template_kwargs: Variables for the template, such as `enable_thinking`.
        continue_final_message: Leave the last message open, for the model to go on with.
    """
    if add_generation_prompt and continue_final_message:
        raise ValueError("give `add_generation_prompt` or `continue_final_message`, not both")
    tokenizer = tokenizer_of(enc)
    form = form_of(tokenizer, choose_templates(tokenizer, chat_template), allowed_special)
    conversation = read_conversation(messages, tools, wraps_tools=False)
    conversation.variables = checked_variables(chat_template_kwargs)
    with limits_as_value_errors():
        rendered = form.whole(conversation, add_generation_prompt, continue_final_message)
    encoded = form.encode([rendered], threads=1)
    return encoded.ids.tolist(), encoded.mask.tolist()
