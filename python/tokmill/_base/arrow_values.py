"""An Arrow table's rows as the JSON records that it was made from."""

from __future__ import annotations

import json
from collections.abc import Callable, Container
from typing import Any

Convert = Callable[[Any], Any]

_KEYS_OF_TEXT = ("content", "value", "text")
_KEYS_OF_DATA = ("tool_calls", "function_call", "tools", "functions", "chat_template_kwargs")
_KINDS_OF_PARTS = ("text", "thinking", "reasoning", "image", "audio", "video", "file", "tool_")


def is_json(arrow_type: Any) -> bool:
    """datasets gives this type to whatever differs in shape from row to row."""
    return getattr(arrow_type, "extension_name", None) == "arrow.json"


def text_in(value: str | None) -> str | None:
    """datasets leaves a string that is valid JSON as it is, so 5 may have been "5"."""
    if value is None or value == "null":
        return None
    return str(json.loads(value)) if value.startswith('"') else value


def records_in(rows: Any) -> list[Any]:
    """Takes a table or a record batch."""
    return list(map(_of_struct(rows.schema), rows.to_pylist()))


def whole_records_in(rows: Any, tidied: Container[str]) -> list[Any]:
    """The same, with every column. Only those that are `tidied` lose the nulls within them."""
    names = rows.schema.names
    tidy = [f.name for f in rows.schema if f.name.lower() in tidied or needs_converting(f)]
    records = [dict.fromkeys(names) for _ in range(rows.num_rows)]
    exact = [name for name in names if name not in tidy]
    for some in (rows.select(exact).to_pylist(), records_in(rows.select(tidy))):
        for record, values in zip(records, some, strict=False):  # with no columns there is none
            record.update(values)
    return records


def needs_converting(field: Any) -> bool:
    described = f"{field.type} {field.metadata}"
    return "arrow.json" in described or "map<" in described


def without_any_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_any_nulls(item) for key, item in value.items() if item is not None}
    return [without_any_nulls(item) for item in value] if isinstance(value, list) else value


def _converter(field: Any, may_be_text: bool) -> Convert | None:
    """Returns None where the values are right as they are."""
    kind, metadata = field.type, field.metadata or {}
    may_be_text = may_be_text and field.name not in _KEYS_OF_DATA
    # An older pyarrow knows the type only by this note.
    if is_json(kind) or metadata.get(b"ARROW:extension:name") == b"arrow.json":
        return _text_or_parts if may_be_text and field.name in _KEYS_OF_TEXT else json.loads
    if hasattr(kind, "item_field"):  # a map
        item = _converter(kind.item_field, may_be_text=False) or (lambda value: value)
        return lambda pairs: {key: item(value) for key, value in pairs if value is not None}
    if hasattr(kind, "value_field"):
        each = _converter(kind.value_field, may_be_text)
        return each and (lambda items: [None if it is None else each(it) for it in items])
    return _of_struct(kind, may_be_text) if kind.num_fields else None


def _of_struct(fields: Any, may_be_text: bool = True) -> Convert:
    """A struct gives each object the keys of all the others, such as every tool's arguments."""
    converters = {field.name: _converter(field, may_be_text) for field in fields}
    has_json_content = converters.get("content") is _text_or_parts

    def convert(row: dict[str, Any]) -> dict[str, Any]:
        converted = {
            name: value if (converter := converters[name]) is None else converter(value)
            for name, value in row.items()
            if value is not None
        }
        if has_json_content and row.get("role") == "tool" and _was_no_string(row["content"]):
            converted["content"] = json.loads(row["content"])
        return converted

    return convert


def _was_no_string(value: str | None) -> bool:
    """datasets writes a list or an object with no spaces, in ASCII, and with its slashes quoted."""
    if value is None or not value.startswith(("[", "{")):
        return False
    return json.dumps(json.loads(value), separators=(",", ":")).replace("/", "\\/") == value


def _text_or_parts(value: str) -> Any:
    items = json.loads(value) if value.startswith("[") else []
    return items if items and all(map(_is_part, items)) else text_in(value)


def _is_part(item: object) -> bool:
    if not isinstance(item, dict) or "type" not in item:
        return isinstance(item, dict) and item.keys() - {"weight"} == {"text"}
    return any(kind in str(item["type"]) for kind in _KINDS_OF_PARTS)
