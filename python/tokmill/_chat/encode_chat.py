"""`encode_chat`, and the choice of the chat template that it and `prepare` use."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tokmill._base.checked_json import Json, errors_naming, read_bounded, read_json_object
from tokmill._base.files import StrPath
from tokmill._chat.conversation import plain_data
from tokmill._chat.forms import ChatForm, PlainForm
from tokmill._chat.limits import limits_as_value_errors
from tokmill._chat.messages import read_conversation
from tokmill._formats.huggingface.config import chat_templates_in
from tokmill._tokenizer.added_tokens import check_specials
from tokmill._tokenizer.compiled import Tokenizer
from tokmill.core import Encoding, tokenizer_of

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Specials

Templates = dict[str, str]  # Jinja text by name. It is empty for the plain form.
_RESERVED_VARIABLES = {"messages", "tools", "add_generation_prompt", "continue_final_message"}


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


def choose_templates(tokenizer: Tokenizer, choice: StrPath | None) -> Templates:
    """Returns the templates that the argument `chat_template` selects."""
    metadata = tokenizer.definition.metadata
    own = dict(metadata.chat_templates)
    if choice == "plain" or (choice is None and not own):
        return {}
    if choice is None or choice == "model":
        return _default_templates(own, metadata.name)
    if not isinstance(choice, (str, os.PathLike)):
        raise TypeError(f"`chat_template` must be a str or a path, not {type(choice).__name__}")
    if isinstance(choice, str) and (choice in own or "{{" in choice or "{%" in choice):
        return {"default": own.get(choice, choice)}
    return _read_file(Path(choice))


def _default_templates(templates: Templates, owner: object) -> Templates:
    """Returns the "default" and "tool_use" templates. Raises ValueError if there is no default."""
    if "default" in templates:
        return {name: templates[name] for name in ("default", "tool_use") if name in templates}
    if templates:
        raise ValueError(f"{owner} has no default chat template, only {', '.join(templates)}")
    raise ValueError(
        f'{owner} has no chat template; give `chat_template="plain"`, or a Jinja file, '
        "or use the tokenizer of a model that was tuned to chat"
    )


def _read_file(path: Path) -> Templates:
    if not os.path.isfile(path):
        raise FileNotFoundError(
            f"there is no file {path}; `chat_template` takes model, plain, Jinja text or a file"
        )
    if path.suffix.lower() == ".json":
        with errors_naming(path):
            return _default_templates(chat_templates_in(read_json_object(path)), path)
    try:
        return {"default": read_bounded(path).decode("utf-8-sig")}
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8; save the template as UTF-8") from None


def checked_variables(given: Mapping[str, Any] | None) -> Json:
    """Checks the argument `chat_template_kwargs`, and returns it as plain data."""
    variables = plain_data({} if given is None else given)
    if not isinstance(variables, dict):
        raise TypeError(f"`chat_template_kwargs` must be a dict, not {type(given).__name__}")
    if taken := variables.keys() & _RESERVED_VARIABLES:
        raise ValueError(f"`chat_template_kwargs` cannot set {min(taken)!r}")
    return variables


def form_of(tokenizer: Tokenizer, templates: Templates, allowed_special: Specials) -> ChatForm:
    """Returns the chat form of these templates, or the plain form if there are none."""
    check_specials("allowed_special", allowed_special)
    if not templates:
        return PlainForm(tokenizer, allowed_special)
    from tokmill._chat.template_form import TemplatedForm  # This imports Jinja.

    return TemplatedForm(tokenizer, templates, allowed_special)
