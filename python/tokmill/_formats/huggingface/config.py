"""What the small files beside a tokenizer's own say, read as transformers reads them."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from tokmill._base.errors import warn
from tokmill._base.stored import (
    Json,
    check_each,
    checked,
    damaged,
    naming,
    objects_in,
    optional,
    read_bounded,
    read_json_object,
    required,
)
from tokmill._formats.tokenizer_file import FindFile
from tokmill._tokenizer.definition import Definition

# In the order that transformers gives ids to those that lack one.
USUAL_ROLES = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]


def _entry_for(token: object) -> Json:
    """A special token is given as its text, or as an object with its options too."""
    entry = (
        {"content": token} if isinstance(token, str) else checked(token, dict, "a special token")
    )
    required(entry, "content", str)
    return entry | {"special": True}


def _first_id(given: object) -> int:
    """A model's config.json gives an id, or several, or null."""
    first = given[0] if isinstance(given, list) and given else given
    return first if type(first) is int else -1


def chat_templates_in(settings: Json) -> dict[str, str]:
    given = settings.get("chat_template")
    if isinstance(given, list):
        entries = objects_in(settings, "chat_template")
        return {required(e, "name", str): required(e, "template", str) for e in entries}
    return {"default": given} if isinstance(given, str) else {}


class Config:
    def __init__(self, find: FindFile, repeats_added_tokens: bool = False) -> None:
        """Beside a tokenizer.json, the older files only repeat its added tokens, as a rule."""
        self._find, self._repeats_added_tokens = find, repeats_added_tokens

    def _path(self, name: str, is_needed: bool) -> Path | None:
        """Offline, or if the hub fails, it may be unknown whether there is such a file."""
        try:
            return self._find(name)
        except FileNotFoundError as error:
            if is_needed:
                raise
            warn(f"going on without a file that the model may have: {error}")
            return None

    def _read(self, name: str, is_needed: bool = True) -> Json:
        path = self._path(name, is_needed)
        return read_json_object(path) if path else {}

    @cached_property
    def settings(self) -> Json:
        settings = self._read("tokenizer_config.json")
        names_eot = bool(settings.get("eos_token"))
        if "added_tokens_decoder" in settings:
            return settings if names_eot else self._read("special_tokens_map.json") | settings
        is_needed = not (names_eot and self._repeats_added_tokens)
        return settings | self._read("special_tokens_map.json", is_needed)

    @cached_property
    def of_model(self) -> Json:
        return self._read("config.json")

    @property
    def adds_prefix_space(self) -> bool | None:
        return optional(self.settings, "add_prefix_space", bool, None)

    @cached_property
    def roles(self) -> dict[str, Json]:
        """The special tokens that have a role, such as bos_token."""
        extra = self.settings.get("extra_special_tokens")
        named = {key: value for key, value in self.settings.items() if key.endswith("_token")}
        named = dict.fromkeys(USUAL_ROLES) | named | (extra if isinstance(extra, dict) else {})
        return {
            role: _entry_for(token)
            for role, token in named.items()
            if token and isinstance(token, (str, dict))
        }

    def special_entries(self) -> list[Json]:
        lists = map(self.settings.get, ["additional_special_tokens", "extra_special_tokens"])
        others = [token for each in lists if isinstance(each, list) for token in each]
        return [*self.roles.values(), *map(_entry_for, others)]

    def numbered_entries(self) -> list[Json]:
        """Returns the added tokens that have an id here, as entries of a tokenizer.json."""
        if "added_tokens_decoder" in self.settings:
            listed: Json = optional(self.settings, "added_tokens_decoder", dict, {})
            check_each(listed.values(), dict, "'added_tokens_decoder'")
            if not all(number.isdecimal() for number in listed):
                raise damaged("the keys of 'added_tokens_decoder' should be ids")
            entries = [{"special": False, **entry, "id": int(i)} for i, entry in listed.items()]
        else:
            listed = self._read("added_tokens.json", is_needed=not self._repeats_added_tokens)
            check_each(listed.values(), int, "the ids in added_tokens.json")
            specials = {entry["content"] for entry in self.special_entries()}
            entries = [{"content": t, "id": i, "special": t in specials} for t, i in listed.items()]
        return sorted(entries, key=lambda entry: entry["id"])

    def with_roles(self, definition: Definition) -> Definition:
        """Adds the end-of-text, the roles and the chat templates that are named here."""
        roles = dict(definition.metadata.roles) | {"eos_token": definition.eot or ""}
        roles |= {role: entry["content"] for role, entry in self.roles.items()}
        texts = {token.id: token.text for token in definition.added_tokens}
        unnamed = [role for role in ("bos_token", "pad_token") if role not in self.settings | roles]
        if not roles["eos_token"]:
            unnamed.append("eos_token")
        of_model = self._read("config.json", is_needed="eos_token" in unnamed) if unnamed else {}
        roles |= {role: texts.get(_first_id(of_model.get(role + "_id")), "") for role in unnamed}
        eot = roles.pop("eos_token") or None
        metadata = definition.metadata.replace(
            roles=tuple((role, text) for role, text in roles.items() if text),
            chat_templates=tuple(self._chat_templates().items()),
        )
        return definition.replace(metadata=metadata, eot=eot)

    def _chat_templates(self) -> dict[str, str]:
        """Files hide the config's templates. Of the further ones, only that for tools is read."""
        default = self._template_in("chat_template.jinja")
        if default is None:
            return chat_templates_in(self.settings)
        for_tools = self._template_in("additional_chat_templates/tool_use.jinja")
        return {"default": default} | ({} if for_tools is None else {"tool_use": for_tools})

    def _template_in(self, name: str) -> str | None:
        path = self._path(name, is_needed=False)
        if path is None:
            return None
        read_bounded(path)  # for its limit
        with naming(path):
            return path.read_text("utf-8-sig")
