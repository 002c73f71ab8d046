"""From the argument `chat_template` to a form."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokmill._base.files import StrPath
from tokmill._base.stored import Json, naming, read_bounded, read_json_object
from tokmill._chat.conversation import plain_data
from tokmill._chat.encoded import ChatForm
from tokmill._chat.plain import PlainForm
from tokmill._formats.huggingface.config import chat_templates_in
from tokmill._tokenizer.compiled import Tokenizer

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Specials

Templates = dict[str, str]  # Jinja text by name; empty for the plain form

_NOT_VARIABLES = {"messages", "tools", "add_generation_prompt", "continue_final_message"}


def choose_templates(tokenizer: Tokenizer, choice: StrPath | None) -> Templates:
    metadata = tokenizer.definition.metadata
    own = dict(metadata.chat_templates)
    if choice == "plain" or (choice is None and not own):
        return {}
    if choice is None or choice == "model":
        return _usual_ones(own, metadata.name)
    if not isinstance(choice, (str, os.PathLike)):
        raise TypeError(f"`chat_template` must be a str or a path, not {type(choice).__name__}")
    if isinstance(choice, str) and (choice in own or "{{" in choice or "{%" in choice):
        return {"default": own.get(choice, choice)}
    return _read_file(Path(choice))


def _usual_ones(templates: Templates, owner: object) -> Templates:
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
        with naming(path):
            return _usual_ones(chat_templates_in(read_json_object(path)), path)
    try:
        return {"default": read_bounded(path).decode("utf-8-sig")}
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8; save the template as UTF-8") from None


def checked_variables(given: Mapping[str, Any] | None) -> Json:
    """Checks the argument `chat_template_kwargs`."""
    variables = plain_data({} if given is None else given)
    if not isinstance(variables, dict):
        raise TypeError(f"`chat_template_kwargs` must be a dict, not {type(given).__name__}")
    if taken := variables.keys() & _NOT_VARIABLES:
        raise ValueError(f"`chat_template_kwargs` cannot set {min(taken)!r}")
    return variables


def form_of(tokenizer: Tokenizer, templates: Templates, allowed_special: Specials) -> ChatForm:
    tokenizer.added(allowed_special)  # which refuses one token outside a list
    if not templates:
        return PlainForm(tokenizer, allowed_special)
    from tokmill._chat.templated import TemplatedForm  # which imports Jinja

    return TemplatedForm(tokenizer, templates, allowed_special)
