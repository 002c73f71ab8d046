"""A folder with all that transformers' AutoTokenizer needs."""

from __future__ import annotations

import itertools
import json
import os
from contextlib import suppress
from pathlib import Path

from tokmill._base.checked_json import Json, parse_json_object
from tokmill._base.files import StrPath, check_not_url, write_atomically
from tokmill._formats.huggingface import writing
from tokmill._formats.huggingface.config import MORE_TEMPLATES, SETTINGS, USUAL_ROLES
from tokmill._tokenizer.definition import Definition, WordPiece

# Beside some models' config.json, such as Qwen 2's, transformers 5 ignores tokenizer_class for
# a class that brings its own split. It does not if there is an auto_map. The class that this names
# is loaded only with trust_remote_code=True, and changes nothing.
_MODULE = "tokenization_as_saved"
_CLASS_SOURCE = '''"""Has transformers take tokenizer.json as it is, whatever the model's type."""

from transformers import PreTrainedTokenizerFast


class TokenizerAsSaved(PreTrainedTokenizerFast):
    pass
'''
_OTHER_FORMS = ("tokenizer.model", "tiktoken.model", "tekken.json", "vocab.json", "merges.txt")


def save_pretrained(definition: Definition, folder: StrPath) -> None:
    check_not_url(folder)
    metadata = definition.metadata
    content = writing.describe(definition)
    content |= {"truncation": metadata.truncation, "padding": metadata.padding}
    files = {
        "tokenizer.json": writing.to_json(content),
        f"{_MODULE}.py": _CLASS_SOURCE.encode(),
        SETTINGS: json.dumps(_config(definition, content), indent=2).encode() + b"\n",
    }
    # This file would hide every template of the config, so it is written only for a sole one.
    templates = dict(metadata.chat_templates)
    if list(templates) == ["default"]:
        files["chat_template.jinja"] = templates["default"].encode()
    root = Path(folder)
    root.mkdir(parents=True, exist_ok=True)
    _keep_templates_of_config(root, templates)
    # Some loaders would prefer the other forms, and earlier templates would stay in force.
    stale = [root / name for name in (*_OTHER_FORMS, "chat_template.jinja")]
    stale += (root / MORE_TEMPLATES).glob("*.jinja")
    if not templates:  # else it is a processor's own, and is not read for the tokenizer
        stale.append(root / "chat_template.json")
    for path in stale:
        if path.exists() and path.read_bytes() != files.get(path.name):
            path.replace(_backup_name(path))
    for name, data in files.items():
        # A symlink may lead into the hub's cache, which every other copy of the model reads too.
        write_atomically(root / name, data, follow_links=False)


def _backup_name(path: Path) -> str:
    names = (f"{path}.old{number or ''}" for number in itertools.count())
    return next(name for name in names if not os.path.lexists(name))


def _keep_templates_of_config(folder: Path, templates: dict[str, str]) -> None:
    """Copies a config aside if it has a chat template that the new one will lack."""
    with suppress(FileNotFoundError, ValueError):
        data = (folder / SETTINGS).read_bytes()
        old = parse_json_object(data, SETTINGS).get("chat_template")
        if old and old != _templates_in_config(templates):
            write_atomically(_backup_name(folder / SETTINGS), data)


def _templates_in_config(templates: dict[str, str]) -> str | list[Json]:
    if list(templates) == ["default"]:
        return templates["default"]
    return [{"name": name, "template": text} for name, text in templates.items()]


def holds_another_tokenizer(folder: Path) -> bool:
    """Whether saving there would replace what tokmill did not write, or what a model relies on."""
    names = ["chat_template.jinja", "chat_template.json", MORE_TEMPLATES, *_OTHER_FORMS]
    has_model = (folder / "config.json").exists() or any(folder.glob("*.safetensors"))
    if has_model or not (folder / f"{_MODULE}.py").exists():
        names += ["tokenizer.json", SETTINGS]
    return any((folder / name).exists() for name in names)


def _config(definition: Definition, content: Json) -> Json:
    roles = dict(definition.metadata.roles)
    usual = {role: roles.pop(role, None) for role in USUAL_ROLES} | {"eos_token": definition.eot}
    # A pair's types matter to BERT's kind. Other models may have them, and take no such input.
    has_types = isinstance(definition.model, WordPiece) and any(
        slot.type_id for slot in definition.post_processor.pair
    )
    config: Json = {
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", *["token_type_ids"] * has_types, "attention_mask"],
        **(definition.metadata.transformers_settings or {}),
        "tokenizer_class": "PreTrainedTokenizerFast",
        "auto_map": {"AutoTokenizer": [f"{_MODULE}.TokenizerAsSaved"] * 2},
        **{
            role: text for role, text in usual.items() if text or role in ("bos_token", "pad_token")
        },
        # transformers 4 overwrites the pre-tokenizer's own setting with this one.
        "add_prefix_space": (content["pre_tokenizer"] or {}).get("add_prefix_space", False),
        # With this, no older special_tokens_map.json or added_tokens.json is read.
        "added_tokens_decoder": {
            str(entry["id"]): {key: entry[key] for key in entry if key != "id"}
            for entry in content["added_tokens"]
        },
    }
    if roles:
        config["extra_special_tokens"] = roles
    if templates := dict(definition.metadata.chat_templates):
        config["chat_template"] = _templates_in_config(templates)
    return config
