"""Runs a template on placeholders, and checks that any other contents would take the same path.

Most templates only copy a message's content, trim it, or search it for a marker. One run then
stands for every conversation with the same roles whose contents lack those markers. Any other
operation on a placeholder raises `ContentMatters`.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Collection
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeGuard

from jinja2 import Undefined, nodes
from jinja2.runtime import Context, Macro
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from tokmill._chat.sandbox import Sandbox

# Quoting or escaping would change a placeholder's private-use characters or its ampersand.
SENTINEL = "Quoll7140x"
PLACEHOLDER = re.compile(f"((?:\ue001\\d+;)*)\ue000{SENTINEL}(\\d+)&\ue000((?:\ue002\\d+;)*)")

AUDIT_VARIABLE = "<audit>"  # No template can refer to a variable with this name.
# This holds the audit of the thread's current rendering.
AUDIT: ContextVar[Audit] = ContextVar("audit")

_TESTS_OF_TYPE = {"defined", "undefined", "none", "boolean", "true", "false", "callable"}
_TESTS_OF_TYPE |= {"string", "number", "integer", "float", "iterable", "sequence", "mapping"}
# These pass each item through, or hand it to a test or a filter that is checked itself.
_FILTERS_OF_LISTS = {"count", "length", "first", "last", "items", "join", "list", "reverse"}
_FILTERS_OF_LISTS |= {"map", "select", "selectattr", "reject", "rejectattr"}
_PASSED_ALONG = ("_loop_vars", "_block_vars")  # Jinja passes these to every call.
_STRIPS = ("strip", "lstrip", "rstrip")
_SEARCHES = ("startswith", "endswith", "find", "rfind", "count", "split", "rsplit", "replace")
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "gt": operator.gt,
    "gteq": operator.ge,
    "lt": operator.lt,
    "lteq": operator.le,
    "in": lambda item, container: item in container,
    "notin": lambda item, container: item not in container,
}


class ContentMatters(Exception):
    """The template does something with a content that a placeholder cannot stand for."""


def placeholder(number: int) -> str:
    """Returns a string that stands for any content that is not blank."""
    return f"\ue000{SENTINEL}{number}&\ue000"


class Audit:
    """What the runs of a template on some placeholders have shown."""

    def __init__(self) -> None:
        # The template searched for these, so no content may contain them.
        self.needles: set[str] = set()
        # The argument of each strip call, indexed by its number.
        self.strip_sets: list[str | None] = []
        self.has_failed = False  # Whether any run failed, even if a later one succeeded.

    def note_search(self, subject: str, needles: object) -> None:
        """Records a search in a placeholder.

        `subject` must be the placeholder alone: in a longer string, a needle could span its edge.
        """
        for needle in needles if isinstance(needles, tuple) else [needles]:
            if not isinstance(needle, str) or SENTINEL in needle or needle in subject:
                raise ContentMatters
            if not PLACEHOLDER.fullmatch(subject):
                raise ContentMatters
            self.needles.add(needle)

    def stripped(self, text: str, method: str, characters: str | None = None) -> str:
        """Strips `text`, and tags a placeholder at a stripped end with the strip's number.

        The same strip is later applied to the real content.
        """
        if type(text) is not str or (characters is not None and not characters.isspace()):
            raise ContentMatters
        number = len(self.strip_sets)
        text = getattr(text, method)(characters)
        self.strip_sets.append(characters)
        if method != "rstrip" and PLACEHOLDER.match(text):
            text = f"\ue001{number};{text}"
        if method != "lstrip" and any(
            match.end() == len(text) for match in PLACEHOLDER.finditer(text)
        ):
            text = f"{text}\ue002{number};"
        return text


class _Length:
    """A content's length, which is known only to be above 0."""

    def __repr__(self) -> str:
        raise ContentMatters


def _is_content(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and SENTINEL in value


def _may_hold_content(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_may_hold_content, value.values()))
    if isinstance(value, (list, tuple)):
        return any(map(_may_hold_content, value))
    is_scalar = value is None or isinstance(value, (str, int, float, range, Undefined))
    return _is_content(value) or not is_scalar


def _require_no_content(value: Any) -> Any:
    if _may_hold_content(value):
        raise ContentMatters
    return value


def _require_not_content(value: Any) -> Any:
    if _is_content(value):
        raise ContentMatters
    return value


def _compare(left: Any, name: str, right: Any) -> Any:
    if isinstance(left, _Length) and right == 0:
        left = 1
    elif name in ("in", "notin") and not _may_hold_content(left):
        if _is_content(right):
            AUDIT.get().note_search(right, left)
        elif not isinstance(right, dict):  # A dict's keys are never contents.
            _require_no_content(right)
    elif name in ("eq", "ne") and _is_content(left) and not _may_hold_content(right):
        if isinstance(right, str) and right.strip():
            AUDIT.get().note_search(left, right)
    elif not (name in ("eq", "ne") and right is None):
        _require_no_content([left, right])
    return _COMPARISONS[name](left, right)


def _audited_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    skipped = 1 if hasattr(function, "jinja_pass_arg") else 0  # Jinja passes its context first.

    @wraps(function)
    def audited(*args: Any, **kwargs: Any) -> Any:
        value, *others = args[skipped:]
        if name not in ("default", "d"):
            _require_no_content([others, kwargs])
        if not _is_content(value):
            if name not in ("default", "d", *_FILTERS_OF_LISTS):
                _require_no_content(value)
        elif name == "trim" and not kwargs:
            return AUDIT.get().stripped(value, "strip", *others)
        elif name in ("length", "count"):
            return _Length()
        elif name == "replace" and others:
            AUDIT.get().note_search(value, others[0])
        elif name not in ("default", "d", "string"):
            raise ContentMatters
        return function(*args, **kwargs)

    return audited


def _audited_test(function: Any) -> Callable[..., Any]:
    @wraps(function)
    def audited(*args: Any, **kwargs: Any) -> Any:
        return function(*_require_no_content(args), **_require_no_content(kwargs))

    return audited


def _audited_type_test(function: Any) -> Callable[[Any], bool]:
    return lambda value: function(1 if isinstance(value, _Length) else value)


def _reject_nondeterministic(*_: object) -> None:
    raise ContentMatters


class AuditSandbox(Sandbox):
    """The sandbox, with every call, filter and test checked."""

    # On a dict's views, "-" compares items.
    intercepted_binops = Sandbox.intercepted_binops | {"-"}

    def __init__(self) -> None:
        super().__init__()
        self.filters = {name: _audited_filter(name, each) for name, each in self.filters.items()}
        self.filters |= {
            "<compare>": _compare,
            "<not a content>": _require_not_content,
            "<without content>": _require_no_content,
            "random": _reject_nondeterministic,
        }
        self.tests = {
            name: _audited_type_test(each) if name in _TESTS_OF_TYPE else _audited_test(each)
            for name, each in self.tests.items()
        }
        self.globals |= {
            "strftime_now": _reject_nondeterministic,
            "lipsum": _reject_nondeterministic,
        }

    def getattr(self, obj: Any, attribute: str) -> Any:
        is_method = _is_content(obj) and hasattr(obj, attribute)
        if isinstance(obj, _Length) or (is_method and attribute not in _STRIPS + _SEARCHES):
            raise ContentMatters
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        _require_no_content([argument, obj if isinstance(obj, _Length) else None])
        if _is_content(obj) and (not isinstance(argument, str) or hasattr(obj, argument)):
            raise ContentMatters
        return super().getitem(obj, argument)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        return super().call_binop(context, operator, *_require_no_content([left, right]))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        given = {key: value for key, value in kwargs.items() if key not in _PASSED_ALONG}
        if type(function) is Macro or (function in (Namespace, dict) and not args):
            pass
        elif isinstance(owner, dict):
            _require_no_content(args[:1])
        elif _is_content(owner) and name in _STRIPS:
            return AUDIT.get().stripped(owner, name, *_require_no_content(args))
        elif _is_content(owner):
            _require_no_content([args, given])
            has_range = len(args) > 1 and name not in ("split", "rsplit", "replace")
            AUDIT.get().note_search(owner, None if has_range or not args else args[0])
        else:
            _require_no_content([owner if isinstance(owner, Collection) else None, args, given])
        return super().call(context, function, *args, **kwargs)


def _filtered(name: str, value: nodes.Node, *arguments: nodes.Node) -> nodes.Filter:
    return nodes.Filter(value, name, list(arguments), [], None, None)


class AuditInserter(NodeTransformer):
    """Adds checks to the operations that Jinja compiles to plain Python, outside the sandbox."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.Compare) and len(node.ops) == 1:
            (operand,) = node.ops
            return _filtered("<compare>", node.expr, nodes.Const(operand.op), operand.expr)
        if isinstance(node, nodes.Compare):
            for holder in (node, *node.ops):
                holder.expr = _filtered("<without content>", holder.expr)  # type: ignore[attr-defined]
        elif isinstance(node, nodes.For):
            node.iter = _filtered("<not a content>", node.iter)
        elif isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice):
            node.node = _filtered("<not a content>", node.node)
        elif isinstance(node, nodes.Pair):
            node.key = _filtered("<without content>", node.key)
        elif isinstance(node, (nodes.Call, nodes.Filter, nodes.Test)) and node.dyn_args:
            node.dyn_args = _filtered("<not a content>", node.dyn_args)
        return node
