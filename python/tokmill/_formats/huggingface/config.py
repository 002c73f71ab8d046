"""What the small files beside a tokenizer's own say, read as transformers reads them."""

from __future__ import annotations

import io
from pathlib import Path

from tokmill._base.caching import cached_property
from tokmill._base.checked_json import (
    Json,
    check_each,
    checked,
    damaged,
    errors_naming,
    objects_in,
    optional,
    read_bounded,
    read_json_object,
    required,
)
from tokmill._formats.huggingface.classes import class_defaults
from tokmill._formats.tokenizer_file import FindFile
from tokmill._tokenizer.definition import Definition

SETTINGS = "tokenizer_config.json"
MORE_TEMPLATES = "additional_chat_templates"  # a folder, with a .jinja file for each
SMALL_FILES = (
    "config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    MORE_TEMPLATES,
)

# A definition holds these settings in its own way, or they describe the files that were loaded.
_NOT_KEPT = """
    added_tokens_decoder extra_special_tokens model_specific_special_tokens chat_template
    tokenizer_class auto_map add_prefix_space trim_offsets legacy from_slow sp_model_kwargs
    fix_mistral_regex backend is_local local_files_only token init_inputs
"""
_LISTS_OF_TOKENS = ("additional_special_tokens", "extra_special_tokens")
_ENDINGS_NOT_KEPT = ("_token", "_file", "_files", "_path", "_dir")

# In the order that transformers gives ids to those that lack one.
USUAL_ROLES = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]


def _entry_for(token: object) -> Json:
    """Returns a special token as a tokenizer.json entry.

    A special token is given as its text, or as an object with its options too.
    """
    entry = (
        {"content": token} if isinstance(token, str) else checked(token, dict, "a special token")
    )
    required(entry, "content", str)
    return entry | {"special": True}


def _first_id(given: object) -> int:
    """Returns the first id of a config.json value, which is an id, a list or null, or else -1."""
    first = given[0] if isinstance(given, list) and given else given
    return first if type(first) is int else -1


def chat_templates_in(settings: Json) -> dict[str, str]:
    given = settings.get("chat_template")
    if isinstance(given, list):
        entries = objects_in(settings, "chat_template")
        return {required(e, "name", str): required(e, "template", str) for e in entries}
    if isinstance(given, dict):
        check_each(given.values(), str, "the chat templates")
        return given
    return {"default": given} if isinstance(given, str) else {}


class Config:
    """The configuration files beside a tokenizer. Each is read when it is first needed."""

    def __init__(self, find: FindFile) -> None:
        self._find = find

    def _read(self, name: str) -> Json:
        path = self._find(name)
        return read_json_object(path) if path else {}

    @cached_property
    def settings(self) -> Json:
        settings = self._read(SETTINGS)
        if "added_tokens_decoder" in settings and settings.get("eos_token"):
            return settings
        older = self._read("special_tokens_map.json")
        if "added_tokens_decoder" in settings:  # transformers would have no end-of-text
            return {"eos_token": older.get("eos_token")} | settings
        for key in _LISTS_OF_TOKENS:
            if isinstance(settings.get(key), list) and isinstance(older.get(key), list):
                older[key] = settings[key] + older[key]
        return settings | older

    @cached_property
    def of_model(self) -> Json:
        return self._read("config.json")

    @property
    def adds_prefix_space(self) -> bool | None:
        return optional(self.settings, "add_prefix_space", bool, None)

    @cached_property
    def roles(self) -> dict[str, Json]:
        """The special tokens that have a role, such as bos_token."""
        named = {key: value for key, value in self.settings.items() if key.endswith("_token")}
        named = dict.fromkeys(USUAL_ROLES) | named
        for more in map(
            self.settings.get, ["model_specific_special_tokens", "extra_special_tokens"]
        ):
            named |= more if isinstance(more, dict) else {}
        return {
            role: _entry_for(token)
            for role, token in named.items()
            if token and isinstance(token, (str, dict))
        }

    def special_entries(self) -> list[Json]:
        return [*self.roles.values(), *self._entries_without_a_role()]

    def special_entries_by_role(self) -> dict[str, Json]:
        """Returns the roles' tokens, with the class's defaults, in the order they get ids."""
        defaults = class_defaults(self.settings, of_model={}, over_chars=False)
        implied = {
            role: _entry_for(defaults[role])
            for role in USUAL_ROLES
            if role in defaults and role not in self.settings
        }
        roles = implied | self.roles
        return {role: roles[role] for role in USUAL_ROLES if role in roles} | roles

    def special_entries_with_defaults(self) -> list[Json]:
        """Returns all special tokens, with the class's defaults, which shift later ids."""
        return [*self.special_entries_by_role().values(), *self._entries_without_a_role()]

    def _entries_without_a_role(self) -> list[Json]:
        lists = map(self.settings.get, _LISTS_OF_TOKENS)
        return [_entry_for(token) for each in lists if isinstance(each, list) for token in each]

    def numbered_entries(self) -> list[Json]:
        """Returns the added tokens that have an id here, as entries of a tokenizer.json."""
        if "added_tokens_decoder" in self.settings:
            listed: Json = optional(self.settings, "added_tokens_decoder", dict, {})
            check_each(listed.values(), dict, "'added_tokens_decoder'")
            if not all(number.isdecimal() for number in listed):
                raise damaged("the keys of 'added_tokens_decoder' should be ids")
            entries = [{"special": False, **entry, "id": int(i)} for i, entry in listed.items()]
        else:
            listed = self._read("added_tokens.json")
            check_each(listed.values(), int, "the ids in added_tokens.json")
            specials = {entry["content"] for entry in self.special_entries()}
            entries = [{"content": t, "id": i, "special": t in specials} for t, i in listed.items()]
        return sorted(entries, key=lambda entry: entry["id"])

    def with_metadata(self, definition: Definition) -> Definition:
        """Adds the end-of-text, the other roles, the chat templates and the other settings."""
        defaults = class_defaults(self.settings, self.of_model, definition.model.over_chars)
        roles = self._all_roles(definition, defaults)
        eot = roles.pop("eos_token", None)
        metadata = definition.metadata.replace(
            roles=tuple(roles.items()),
            chat_templates=tuple(self._chat_templates().items()),
            transformers_settings=self._other_settings(definition, defaults),
        )
        return definition.replace(metadata=metadata, eot=eot)

    def _all_roles(self, definition: Definition, defaults: Json) -> dict[str, str]:
        roles = dict(definition.metadata.roles) | {"eos_token": definition.eot or ""}
        roles |= {role: entry["content"] for role, entry in self.roles.items()}
        texts = {token.id: token.text for token in definition.added_tokens}
        padding = definition.metadata.padding or {}
        for role in USUAL_ROLES:
            is_turned_off = role in self.settings and role != "eos_token"
            if roles.get(role) or is_turned_off:
                continue
            has_id = role in ("bos_token", "eos_token", "pad_token")
            by_id = texts.get(_first_id(self.of_model.get(f"{role}_id"))) if has_id else None
            others = [padding.get(role), by_id, defaults.get(role)]
            roles[role] = next((str(text) for text in others if text in texts.values()), "")
        return {role: text for role, text in roles.items() if text}

    def _other_settings(self, definition: Definition, defaults: Json) -> Json:
        """Returns the settings that tokmill does not use, and only keeps for transformers."""
        if definition.metadata.padding:  # it has a side of its own
            defaults = {key: value for key, value in defaults.items() if key != "padding_side"}
        given = defaults | self.settings
        kept = {
            key: value
            for key, value in given.items()
            if key not in _NOT_KEPT.split() and not key.endswith(_ENDINGS_NOT_KEPT)
        }
        without_a_role = [entry["content"] for entry in self._entries_without_a_role()]
        kept["additional_special_tokens"] = list(dict.fromkeys(without_a_role))
        if not without_a_role:
            del kept["additional_special_tokens"]
        return kept

    def _chat_templates(self) -> dict[str, str]:
        """Returns the chat templates by name.

        Jinja files hide the config's templates. A processor's JSON file is the last resort.
        """
        default, folder = self._find("chat_template.jinja"), self._find(MORE_TEMPLATES)
        files = {"default": default} if default else {}
        files |= {path.stem: path for path in sorted(folder.glob("*.jinja"))} if folder else {}
        if files:
            return {name: _read_template(path) for name, path in files.items()}
        in_settings = chat_templates_in(self.settings)
        return in_settings or chat_templates_in(self._read("chat_template.json"))


def _read_template(path: Path) -> str:
    data = read_bounded(path)
    with errors_naming(path):
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()  # This turns CRLF into LF.
