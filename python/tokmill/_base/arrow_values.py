"""An Arrow table's rows as the JSON records that it was made from."""

from __future__ import annotations

import json
from collections.abc import Callable, Container
from typing import Any

Convert = Callable[[Any], Any]

_TEXT_KEYS = ("content", "value", "text")
_DATA_KEYS = ("tool_calls", "function_call", "tools", "functions", "chat_template_kwargs")
_CONTENT_PART_TYPES = ("text", "thinking", "reasoning", "image", "audio", "video", "file", "tool_")


def is_json(arrow_type: Any) -> bool:
    """Returns whether a type is Arrow's JSON extension type.

    datasets gives this type to whatever differs in shape from row to row.
    """
    return getattr(arrow_type, "extension_name", None) == "arrow.json"


def text_in(value: str | None) -> str | None:
    """Returns the text in a cell of a JSON column.

    datasets stores a string that is valid JSON unquoted, so 5 may have been "5".
    """
    if value is None or value == "null":
        return None
    return str(json.loads(value)) if value.startswith('"') else value


def records_in(rows: Any) -> list[Any]:
    """Returns the rows of a table or a record batch as dicts, without their null values."""
    return list(map(_struct_converter(rows.schema), rows.to_pylist()))


def whole_records_in(rows: Any, tidied: Container[str]) -> list[Any]:
    """Like `records_in`, but every record has every column.

    Nested nulls are dropped only from the columns in `tidied`, and from JSON and map columns.
    """
    names = rows.schema.names
    tidy = [f.name for f in rows.schema if f.name.lower() in tidied or needs_converting(f)]
    records = [dict.fromkeys(names) for _ in range(rows.num_rows)]
    exact = [name for name in names if name not in tidy]
    for converted_rows in (rows.select(exact).to_pylist(), records_in(rows.select(tidy))):
        for record, values in zip(records, converted_rows, strict=False):  # no columns give no rows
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
    """Returns the function that turns a field's values into plain JSON values.

    Returns None where the values are right as they are.
    """
    kind, metadata = field.type, field.metadata or {}
    may_be_text = may_be_text and field.name not in _DATA_KEYS
    # An older pyarrow knows the type only by this metadata.
    if is_json(kind) or metadata.get(b"ARROW:extension:name") == b"arrow.json":
        return _text_or_parts if may_be_text and field.name in _TEXT_KEYS else json.loads
    if hasattr(kind, "item_field"):  # a map
        item = _converter(kind.item_field, may_be_text=False) or (lambda value: value)
        return lambda pairs: {key: item(value) for key, value in pairs if value is not None}
    if hasattr(kind, "value_field"):
        each = _converter(kind.value_field, may_be_text)
        return each and (lambda items: [None if it is None else each(it) for it in items])
    return _struct_converter(kind, may_be_text) if kind.num_fields else None


def _struct_converter(fields: Any, may_be_text: bool = True) -> Convert:
    """Returns a converter for a struct's rows, which drops their null fields.

    A struct gives each object the keys of all the others, such as every tool's arguments.
    """
    converters = {field.name: _converter(field, may_be_text) for field in fields}
    has_json_content = converters.get("content") is _text_or_parts

    def convert(row: dict[str, Any]) -> dict[str, Any]:
        converted = {
            name: value if (converter := converters[name]) is None else converter(value)
            for name, value in row.items()
            if value is not None
        }
        if has_json_content and row.get("role") == "tool" and _was_list_or_object(row["content"]):
            converted["content"] = json.loads(row["content"])
        return converted

    return convert


def _was_list_or_object(value: str | None) -> bool:
    """Returns whether a JSON cell was a list or an object before datasets stored it.

    datasets writes a list or an object with no spaces, in ASCII, and with its slashes quoted.
    """
    if value is None or not value.startswith(("[", "{")):
        return False
    return json.dumps(json.loads(value), separators=(",", ":")).replace("/", "\\/") == value


def _text_or_parts(value: str) -> Any:
    items = json.loads(value) if value.startswith("[") else []
    return items if items and all(map(_is_content_part, items)) else text_in(value)


def _is_content_part(item: object) -> bool:
    if not isinstance(item, dict) or "type" not in item:
        return isinstance(item, dict) and item.keys() - {"weight"} == {"text"}
    return any(kind in str(item["type"]) for kind in _CONTENT_PART_TYPES)
