"""What a saved or pickled definition holds that changes no id of a plain call.

It stands beside the description in any version, and is no part of a fingerprint. So a store made
before these were kept has the same fingerprint as one made since.
"""

from __future__ import annotations

from tokmill._base.stored import Json, check_each, damaged, optional, refuse_unknown
from tokmill._formats.records import describe_record, read_record
from tokmill._tokenizer.definition import Definition
from tokmill._tokenizer.post_processor import PostProcessor


def describe(definition: Definition) -> Json:
    extras = {
        "post_processor": describe_record(definition.post_processor),
        "roles": dict(definition.metadata.roles),
        "chat_templates": dict(definition.metadata.chat_templates),
    }
    given = {key: value for key, value in extras.items() if value}
    return {"extras": given} if given else {}


def read(definition: Definition, content: Json) -> Definition:
    extras: Json = optional(content, "extras", dict, {})
    refuse_unknown(extras, ["post_processor", "roles", "chat_templates"], "'extras'")
    roles: Json = optional(extras, "roles", dict, {})
    templates: Json = optional(extras, "chat_templates", dict, {})
    check_each([*roles.values(), *templates.values()], str, "the roles and chat templates")
    if missing := set(roles.values()) - {token.text for token in definition.added_tokens}:
        raise damaged(f"{min(missing)!r} has a role, and is no added token")
    return definition.replace(
        post_processor=read_record(optional(extras, "post_processor", dict, {}), PostProcessor),
        metadata=definition.metadata.replace(
            roles=tuple(roles.items()), chat_templates=tuple(templates.items())
        ),
    )
