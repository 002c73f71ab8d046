"""Jinja's immutable sandbox, with what transformers offers to a chat template."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from datetime import datetime
from functools import wraps
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace, generate_lorem_ipsum

from tokmill._chat.limits import GROWING_CALLS, Budget

GENERATION_FILTER = "<generation>"  # No template can refer to a filter with this name.
# This holds the budget of the thread's current rendering.
BUDGET: ContextVar[Budget] = ContextVar("budget")
_DICT_ATTRIBUTES = frozenset(dir(dict))
# Jinja allows the public attributes of these types as they are.
_PLAIN_TYPES = (str, Namespace, LoopContext)
_ABSENT = object()


class _GenerationTag(Extension):
    """Reads `{% generation %}` as a block whose text goes through a filter."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        noted = nodes.Filter(None, GENERATION_FILTER, [], [], None, None)
        return nodes.FilterBlock(body, noted).set_lineno(line)


class Sandbox(ImmutableSandboxedEnvironment):
    """A Jinja environment set up as transformers sets it up, with limits on time and size."""

    intercepted_binops = frozenset(["*", "**", "%"])

    def __init__(self) -> None:
        extensions: list[Any] = [_GenerationTag, "jinja2.ext.loopcontrols"]
        super().__init__(
            trim_blocks=True, lstrip_blocks=True, extensions=extensions, optimized=False
        )
        self.filters["tojson"] = _to_json
        self.globals.update(raise_exception=_raise_exception, strftime_now=_strftime_now)
        self._is_safe: dict[tuple[type, str], bool] = {}
        for name in GROWING_CALLS & self.filters.keys():
            self.filters[name] = _within_budget(name, self.filters[name])
        self.globals["lipsum"] = _within_budget("lipsum", generate_lorem_ipsum)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        BUDGET.get().check_operator(operator, left, right)
        return super().call_binop(context, operator, left, right)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        name, owner = getattr(function, "__name__", None), getattr(function, "__self__", None)
        if type(function) is Macro:
            BUDGET.get().check_time()
            BUDGET.get().check_size(sum([len(each) for each in args if type(each) in (str, list)]))
        elif name in GROWING_CALLS:
            text = getattr(function, "__wrapped__", function)  # Jinja wraps str.format
            BUDGET.get().check_call(name, [getattr(text, "__self__", ""), *args, *kwargs.values()])
        if type(owner) in (str, dict) and not kwargs:  # A plain method needs no context.
            return function(*args)
        return super().call(context, function, *args, **kwargs)

    @staticmethod
    def concat(chunks: Iterable[str]) -> str:
        listed = list(chunks)
        BUDGET.get().check_size(sum(map(len, listed)))
        return "".join(listed)

    # These two overrides return what Jinja's own would, but faster. Jinja's take half of a
    # template's time.

    def getattr(self, obj: Any, attribute: str) -> Any:
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if type(obj) in _PLAIN_TYPES and attribute[:1] != "_" and "format" not in attribute:
            found = getattr(obj, attribute, _ABSENT)
            if found is not _ABSENT:
                return found
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        key = (type(obj), attr)
        if key not in self._is_safe:
            self._is_safe[key] = super().is_safe_attribute(obj, attr, value)
        return self._is_safe[key]


def _within_budget(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    skipped = 1 if hasattr(function, "jinja_pass_arg") else 0  # Jinja passes its context first.

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        BUDGET.get().check_call(name, [*args[skipped:], *kwargs.values()])
        return function(*args, **kwargs)

    return checked


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Replaces Jinja's `tojson`, which escapes for HTML and sorts keys."""
    return json.dumps(
        value,
        default=repr,
        ensure_ascii=ensure_ascii,
        indent=indent,
        separators=separators,
        sort_keys=sort_keys,
    )


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _strftime_now(format: str) -> str:
    return datetime.now().strftime(format)
