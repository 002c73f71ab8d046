"""Renders a template, and finds the span of text that it wrote for each message.

The compiled template reports each iteration of its loops as it runs. The reports write nothing and
the messages are not changed, so the text is the template's own whatever the messages say. Output
that a macro or a block buffers counts as written when it is emitted. If the loops do not give the
spans, they are found by rendering the conversation turn by turn.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from time import monotonic
from typing import Any, NamedTuple

from jinja2 import Template, TemplateSyntaxError, meta, nodes, pass_context
from jinja2.runtime import Context
from jinja2.visitor import NodeTransformer

from tokmill._base.caching import cached_property
from tokmill._base.checked_json import Json
from tokmill._chat.audit import AUDIT, AUDIT_VARIABLE, AuditInserter, AuditSandbox
from tokmill._chat.conversation import ASSISTANT, Conversation
from tokmill._chat.limits import MAX_CHARACTERS, Budget, TemplateLimitError
from tokmill._chat.sandbox import BUDGET, GENERATION_FILTER, Sandbox

_TRACE = "<trace>"  # No template can refer to a variable with this name.
_OWN_VARIABLES = {"messages", "tools", "documents", "add_generation_prompt"}

Range = tuple[int, int]

_MAX_MESSAGES_TURN_BY_TURN = 1000  # The time grows as the square of their number.


class MessageSpan(NamedTuple):
    """The range of characters that a template wrote for one message."""

    message: int
    start: int
    end: int
    # Whether it was written during an earlier message's iteration, as Gemma writes a tool's result.
    is_nested: bool = False


@dataclass
class Rendering:
    """The text that a template wrote, with the spans of its messages."""

    text: str
    spans: list[MessageSpan]
    # The ranges of the {% generation %} blocks, or None if one could not be located.
    generated: list[Range] | None


@dataclass(slots=True)
class _Iteration:
    """One iteration of a loop, or the rest of it after an inner loop."""

    first_chunk: int
    message: int | None = None
    is_nested: bool = False


class _Trace:
    """Collects the output of one rendering, and the reports of its loops."""

    def __init__(self, messages: list[Json], budget: Budget) -> None:
        self._budget = budget
        self.chunks: list[str] = []
        self._numbers = {id(message): number for number, message in enumerate(messages)}
        self._open = [_Iteration(0)]  # Indexed by loop depth; 0 is the template itself.
        self._iterations = list(self._open)
        self._generated: list[tuple[int, str]] = []

    def enter(self, item: object, depth: int) -> None:
        if monotonic() > self._budget.next_check:
            self._budget.check_time()
        self.leave(None, depth)
        self._open.append(self._iterations[-1])
        if type(item) is dict:
            self.assign_message(item, depth)

    def leave(self, _: object, depth: int) -> None:
        del self._open[depth:]
        outer = self._open[-1]
        self._iterations.append(_Iteration(len(self.chunks), outer.message, outer.is_nested))

    def assign_message(self, item: object, depth: int) -> object:
        """Assigns the current iteration to the loop's item, or an indexed one, if a message."""
        number, outer = self._numbers.get(id(item)), self._open[depth - 1].message
        # An inner loop that reads an earlier message only copies from it, such as a function's
        # name.
        if number is not None and (outer is None or number > outer):
            self._open[depth].message, self._open[depth].is_nested = number, outer is not None
        return item

    def check_budget(self, value: Any) -> Any:
        """Checks the time limit and the value's size, and returns the value."""
        if monotonic() > self._budget.next_check:
            self._budget.check_time()
        if isinstance(value, (str, list)) and len(value) > MAX_CHARACTERS:
            self._budget.check_size(len(value))
        return value

    def record_generated(self, text: str) -> str:
        """Records the text of a {% generation %} block."""
        if text:
            self._generated.append((len(self.chunks), text))
        return text

    def finish(self) -> Rendering:
        starts = [0, *accumulate(map(len, self.chunks))]
        self._budget.check_size(starts[-1])
        spans: list[MessageSpan] = []
        for each, following in pairwise([*self._iterations, _Iteration(len(self.chunks))]):
            start, end = starts[each.first_chunk], starts[following.first_chunk]
            if each.message is None or start == end:
                continue
            if spans and spans[-1].message == each.message and spans[-1].end == start:
                start = spans.pop().start
            spans.append(MessageSpan(each.message, start, end, each.is_nested))
        return Rendering("".join(self.chunks), spans, self._find_generated(starts))

    def _find_generated(self, starts: list[int]) -> list[Range] | None:
        """Locates each block's text: the next chunk, or part of it if a macro buffered it."""
        ranges = []
        for index, text in self._generated:
            chunk = self.chunks[index] if index < len(self.chunks) else ""
            if chunk.count(text) != 1:
                return None
            start = starts[index] + chunk.find(text)
            ranges.append((start, start + len(text)))
        return sorted(ranges)


def _filter_for(method: Any) -> Any:
    # Jinja calls a filter directly, while a function goes through the sandbox's checks.
    @pass_context
    def report(context: Context, *arguments: Any) -> Any:
        return method(context.parent[_TRACE], *arguments)

    return report


_REPORTS = {
    "<enter>": _filter_for(_Trace.enter),
    "<leave>": _filter_for(_Trace.leave),
    "<look up>": _filter_for(_Trace.assign_message),
    "<spend>": _filter_for(_Trace.check_budget),
    GENERATION_FILTER: _filter_for(_Trace.record_generated),
}
_SANDBOX, _AUDIT_SANDBOX = Sandbox(), AuditSandbox()
_SANDBOX.filters |= _REPORTS
_AUDIT_SANDBOX.filters |= _REPORTS


def _report(name: str, value: nodes.Expr, depth: int) -> nodes.Filter:
    return nodes.Filter(value, name, [nodes.Const(depth)], [], None, None)


class _Reporter(NodeTransformer):
    """Puts the reports into a template's tree."""

    def __init__(self) -> None:
        self._targets: list[str] = []  # The variables of the enclosing loops.

    def visit_For(self, loop: nodes.For) -> nodes.Node | list[nodes.Node]:
        writes = any(map(loop.find, (nodes.Output, nodes.CallBlock, nodes.FilterBlock)))
        if loop.recursive or not writes or not isinstance(loop.target, nodes.Name):
            return loop
        self._targets.append(loop.target.name)
        depth = len(self._targets)
        body = nodes.Scope(loop.body)  # Only the body is visited, not the loop's test or its else.
        self.generic_visit(body)
        self._targets.pop()
        item = nodes.Name(loop.target.name, "load")
        loop.body = [nodes.ExprStmt(_report("<enter>", item, depth)), *body.body]
        return [loop, nodes.ExprStmt(_report("<leave>", nodes.Const(None), depth))]

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        self.generic_visit(node)
        if isinstance(node.arg, nodes.Name) and [node.arg.name] == self._targets[-1:]:
            return _report("<look up>", node, len(self._targets))
        return node

    def _skip(self, node: nodes.Node) -> nodes.Node:
        return node

    # These buffer their output, so a loop inside them says nothing about positions in the text.
    visit_Macro = visit_CallBlock = visit_FilterBlock = visit_AssignBlock = _skip


def _add_budget_checks(tree: nodes.Template) -> None:
    """Adds a time check to each loop iteration, and a size check where a value could double."""

    def budget_check(value: nodes.Node) -> nodes.Filter:
        return nodes.Filter(value, "<spend>", [], [], None, None)

    for loop in list(tree.find_all(nodes.For)):
        first = loop.body[0] if loop.body else None
        is_reporting = isinstance(first, nodes.ExprStmt)  # No template can produce this node.
        if not is_reporting:
            loop.body.insert(0, nodes.ExprStmt(budget_check(nodes.Const(None))))
        if loop.test is not None:
            loop.test = budget_check(loop.test)
    for assignment in list(tree.find_all(nodes.Assign)):
        if any(map(assignment.find, (nodes.Add, nodes.Concat, nodes.List, nodes.Filter))):
            assignment.node = budget_check(assignment.node)


def _switches_in(tree: nodes.Template) -> list[tuple[str, object]]:
    """Returns the variables that a caller may set, each with a value that it may have."""
    free = meta.find_undeclared_variables(tree) - _OWN_VARIABLES
    names = sorted(free, key=lambda n: ("think" not in n and "reason" not in n, n))
    values: dict[str, list[object]] = {n: [False, True] for n in names if not n.endswith("_token")}
    for comparison in tree.find_all(nodes.Compare):
        if isinstance(comparison.expr, nodes.Name) and comparison.expr.name in values:
            constants = (each.value for each in comparison.find_all(nodes.Const))
            values[comparison.expr.name] += [each for each in constants if isinstance(each, str)]
    return [(name, value) for name in values for value in dict.fromkeys(values[name])]


def _keywords_in(tree: nodes.Template) -> Iterator[str]:
    """Yields the strings that the template searches for, such as "/no_think"."""
    searched = [each.expr for each in tree.find_all(nodes.Compare) if "in" in each.ops[0].op]
    for call in tree.find_all(nodes.Call):
        if getattr(call.node, "attr", None) in ("startswith", "endswith", "find", "count"):
            searched += call.args
    for node in searched:
        for constant in [node] if isinstance(node, nodes.Const) else node.find_all(nodes.Const):
            text = constant.value
            # A plain name is a key that a message may have.
            if isinstance(text, str) and text.strip() and not text.isidentifier():
                yield text


def _names_in(tree: nodes.Template) -> Iterable[str]:
    for node in tree.find_all((nodes.Name, nodes.Getattr, nodes.Const)):
        if isinstance(node, nodes.Const):
            yield str(node.value)
        else:
            yield node.name if isinstance(node, nodes.Name) else node.attr  # type: ignore[attr-defined]


def _with_reports(tree: nodes.Template) -> nodes.Template:
    reporting: nodes.Template = _Reporter().visit(tree)
    _add_budget_checks(reporting)
    return reporting


def _compiled(tree: nodes.Node, sandbox: Sandbox) -> Template:
    return sandbox.from_string(tree.set_lineno(1).set_environment(sandbox))  # type: ignore[arg-type]


class TracedTemplate:
    """A compiled chat template that reports which text it writes for which message."""

    def __init__(self, source: str, variables: Mapping[str, str]) -> None:
        """`variables` are those that the tokenizer gives, such as `bos_token`."""
        self.source = source
        self._variables = {"documents": None, **variables}
        BUDGET.set(Budget(None))  # Jinja evaluates constant expressions as it compiles.
        try:
            tree = _SANDBOX.parse(source)
            # These are all the variables, keys and strings in the template.
            self.names = frozenset(_names_in(tree))
            self.keywords = frozenset(_keywords_in(tree))
            filters = tree.find_all(nodes.Filter)
            self.has_generation_blocks = any(each.name == GENERATION_FILTER for each in filters)
            self._compiled = _compiled(_with_reports(tree), _SANDBOX)
        except TemplateSyntaxError as error:
            raise ValueError(
                f"`chat_template` is not valid Jinja: {error.message} (its line {error.lineno})"
            ) from None
        except (RecursionError, SyntaxError) as error:
            raise ValueError(f"`chat_template` cannot be compiled: {error}") from None
        if "messages" not in self.names:
            raise ValueError("`chat_template` never reads `messages`, so it is no chat template")

    @cached_property
    def switches(self) -> list[tuple[str, object]]:
        return _switches_in(_SANDBOX.parse(self.source))

    @cached_property
    def _audited(self) -> Template:
        tree = AuditInserter().visit(_with_reports(_SANDBOX.parse(self.source)))
        return _compiled(tree, _AUDIT_SANDBOX)

    def render(self, conversation: Conversation, add_generation_prompt: bool = False) -> Rendering:
        budget = Budget([conversation.messages, conversation.tools, conversation.variables])
        BUDGET.set(budget)
        trace = _Trace(conversation.messages, budget)
        if (audit := conversation.variables.get(AUDIT_VARIABLE)) is not None:
            AUDIT.set(audit)
        variables = {
            **(_SANDBOX if audit is None else _AUDIT_SANDBOX).globals,
            **self._variables,
            **conversation.variables,
            "messages": conversation.messages,
            "tools": conversation.tools,
            "add_generation_prompt": add_generation_prompt,
            _TRACE: trace,
        }
        try:
            compiled = self._compiled if audit is None else self._audited
            # This does what `Template.generate` does, without its slow copy of the globals.
            context = compiled.new_context(variables, shared=True)
            for chunk in compiled.root_render_func(context):
                # Chunks are appended one by one, since the reports count them.
                trace.chunks.append(chunk)
            return trace.finish()
        except TemplateLimitError:
            raise
        except Exception as error:  # A template is a program, and may fail in any way.
            if audit is not None:
                audit.has_failed = True
            reason = str(error) or type(error).__name__
            raise ValueError(f"the chat template rejects it: {reason}") from None


# Finding each message's span.


def no_mask_error(reason: str) -> ValueError:
    return ValueError(
        f"no loss mask can be found: {reason}; "
        "mark what the assistant writes with {% generation %} in the chat template"
    )


def find_message_spans(
    template: TracedTemplate, conversation: Conversation, rendering: Rendering
) -> list[MessageSpan]:
    """Returns the spans of the messages. Every assistant message has at least one."""
    roles = [message["role"] for message in conversation.messages]
    answers = {number for number, role in enumerate(roles) if role == ASSISTANT}
    traced = [s.message for s in rendering.spans if not s.is_nested]
    # A second loop over the messages would break the order. System messages are often moved.
    in_order = [number for number in traced if roles[number] != "system"]
    if answers <= {s.message for s in rendering.spans} and in_order == sorted(in_order):
        return rendering.spans
    if len(roles) > _MAX_MESSAGES_TURN_BY_TURN:
        raise no_mask_error(
            "the template has no plain loop over the messages, "
            f"and there are over {_MAX_MESSAGES_TURN_BY_TURN}"
        )
    return [_span_by_prefixes(template, conversation, rendering.text, n) for n in sorted(answers)]


def _span_by_prefixes(
    template: TracedTemplate, conversation: Conversation, text: str, number: int
) -> MessageSpan:
    """Returns the text that a message adds to the rendering of the messages before it.

    Raises ValueError if later messages change that text.
    """
    try:
        before, after = (
            template.render(replace(conversation, messages=conversation.messages[:count])).text
            for count in (number, number + 1)
        )
    except ValueError:
        before = after = ""
    if len(before) < len(after) and after.startswith(before) and text.startswith(after):
        return MessageSpan(number, len(before), len(after))
    raise no_mask_error(f"the template gives message {number + 1} no text of its own")
