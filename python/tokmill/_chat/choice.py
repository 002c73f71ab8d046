"""From the argument `chat_template` to a form."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from tokmill._base.errors import warn
from tokmill._base.files import StrPath
from tokmill._base.stored import naming, read_bounded, read_json_object
from tokmill._chat.encoded import ChatForm
from tokmill._chat.plain import PlainForm
from tokmill._formats.huggingface.config import chat_templates_in
from tokmill._tokenizer.compiled import Tokenizer

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Specials

Templates = dict[str, str]  # Jinja text by name; empty for the plain form


def choose_templates(tokenizer: Tokenizer, choice: StrPath | None) -> Templates:
    metadata = tokenizer.definition.metadata
    own = dict(metadata.chat_templates)
    if choice is None and own:
        warn(
            f"{metadata.name} has a chat template of its own, and tokmill's plain markers are used "
            'in its place; give `chat_template="model"`, or `chat_template="plain"` to keep them'
        )
    if choice is None or choice == "plain":
        return {}
    if choice == "model":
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


def form_of(tokenizer: Tokenizer, templates: Templates, allowed_special: Specials) -> ChatForm:
    tokenizer.added(allowed_special)  # which refuses one token outside a list
    if not templates:
        return PlainForm(tokenizer, allowed_special)
    from tokmill._chat.templated import TemplatedForm  # which imports Jinja

    return TemplatedForm(tokenizer, templates, allowed_special)
