"""Renders a template, and sees which message each stretch of the text was written for.

The compiled template reports each round of its loops as it runs. The reports write nothing, and
the messages are not touched, so the text is the template's own whatever the messages say. Output
that a macro or a block holds back counts as written when it is let out.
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

_TRACE = "<trace>"  # a variable that no template can spell
_OWN_VARIABLES = {"messages", "tools", "documents", "add_generation_prompt"}

Range = tuple[int, int]


class MessageSpan(NamedTuple):
    message: int
    start: int
    end: int
    is_inside: bool = False  # of an earlier message's round, as Gemma writes a tool's result


@dataclass
class Rendering:
    text: str
    stretches: list[MessageSpan]
    generated: list[Range] | None  # by {% generation %}; None if a block's place is unsure


@dataclass(slots=True)
class _Round:
    """One round of a loop, or the rest of it after an inner loop."""

    first_chunk: int
    message: int | None = None
    is_inside: bool = False


class _Trace:
    def __init__(self, messages: list[Json], budget: Budget) -> None:
        self._budget = budget
        self.chunks: list[str] = []
        self._numbers = {id(message): number for number, message in enumerate(messages)}
        self._open = [_Round(0)]  # by depth; at 0 is the template itself
        self._rounds = list(self._open)
        self._generated: list[tuple[int, str]] = []

    def enter(self, item: object, depth: int) -> None:
        if monotonic() > self._budget.next_check:
            self._budget.check_time()
        self.leave(None, depth)
        self._open.append(self._rounds[-1])
        if type(item) is dict:
            self.look_up(item, depth)

    def leave(self, _: object, depth: int) -> None:
        del self._open[depth:]
        outer = self._open[-1]
        self._rounds.append(_Round(len(self.chunks), outer.message, outer.is_inside))

    def look_up(self, item: object, depth: int) -> object:
        """A round belongs to its loop's item, or to the message that the item is the index of."""
        number, outer = self._numbers.get(id(item)), self._open[depth - 1].message
        # An inner loop that looks back only borrows something, such as a function's name.
        if number is not None and (outer is None or number > outer):
            self._open[depth].message, self._open[depth].is_inside = number, outer is not None
        return item

    def spend(self, value: Any) -> Any:
        if monotonic() > self._budget.next_check:
            self._budget.check_time()
        if isinstance(value, (str, list)) and len(value) > MAX_CHARACTERS:
            self._budget.check_size(len(value))
        return value

    def generate(self, text: str) -> str:
        if text:
            self._generated.append((len(self.chunks), text))
        return text

    def finish(self) -> Rendering:
        starts = [0, *accumulate(map(len, self.chunks))]
        self._budget.check_size(starts[-1])
        stretches: list[MessageSpan] = []
        for each, following in pairwise([*self._rounds, _Round(len(self.chunks))]):
            start, end = starts[each.first_chunk], starts[following.first_chunk]
            if each.message is None or start == end:
                continue
            if stretches and stretches[-1].message == each.message and stretches[-1].end == start:
                start = stretches.pop().start
            stretches.append(MessageSpan(each.message, start, end, each.is_inside))
        return Rendering("".join(self.chunks), stretches, self._find_generated(starts))

    def _find_generated(self, starts: list[int]) -> list[Range] | None:
        """A block's text is the next chunk, or within it if a macro held it back."""
        ranges = []
        for index, text in self._generated:
            chunk = self.chunks[index] if index < len(self.chunks) else ""
            if chunk.count(text) != 1:
                return None
            start = starts[index] + chunk.find(text)
            ranges.append((start, start + len(text)))
        return sorted(ranges)


def _filter_for(method: Any) -> Any:
    # A filter is called directly, and a function only through the sandbox's checks.
    @pass_context
    def report(context: Context, *arguments: Any) -> Any:
        return method(context.parent[_TRACE], *arguments)

    return report


_REPORTS = {
    "<enter>": _filter_for(_Trace.enter),
    "<leave>": _filter_for(_Trace.leave),
    "<look up>": _filter_for(_Trace.look_up),
    "<spend>": _filter_for(_Trace.spend),
    GENERATION_FILTER: _filter_for(_Trace.generate),
}
_SANDBOX, _AUDIT_SANDBOX = Sandbox(), AuditSandbox()
_SANDBOX.filters |= _REPORTS
_AUDIT_SANDBOX.filters |= _REPORTS


def _report(name: str, value: nodes.Expr, depth: int) -> nodes.Filter:
    return nodes.Filter(value, name, [nodes.Const(depth)], [], None, None)


class _Reporter(NodeTransformer):
    """Puts the reports into a template's tree."""

    def __init__(self) -> None:
        self._targets: list[str] = []  # of the loops around a node

    def visit_For(self, loop: nodes.For) -> nodes.Node | list[nodes.Node]:
        writes = any(map(loop.find, (nodes.Output, nodes.CallBlock, nodes.FilterBlock)))
        if loop.recursive or not writes or not isinstance(loop.target, nodes.Name):
            return loop
        self._targets.append(loop.target.name)
        depth = len(self._targets)
        body = nodes.Scope(loop.body)  # so that the loop's test and its else are left alone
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

    def _pass_over(self, node: nodes.Node) -> nodes.Node:
        return node

    # These hold their output back, so a loop inside them says nothing about places in the text.
    visit_Macro = visit_CallBlock = visit_FilterBlock = visit_AssignBlock = _pass_over


def _add_budget_checks(tree: nodes.Template) -> None:
    """The time is checked in each round of a loop, and the size of each value that could double."""

    def spent(value: nodes.Node) -> nodes.Filter:
        return nodes.Filter(value, "<spend>", [], [], None, None)

    for loop in list(tree.find_all(nodes.For)):
        first = loop.body[0] if loop.body else None
        is_reporting = isinstance(first, nodes.ExprStmt)  # which no template can write
        if not is_reporting:
            loop.body.insert(0, nodes.ExprStmt(spent(nodes.Const(None))))
        if loop.test is not None:
            loop.test = spent(loop.test)
    for assignment in list(tree.find_all(nodes.Assign)):
        if any(map(assignment.find, (nodes.Add, nodes.Concat, nodes.List, nodes.Filter))):
            assignment.node = spent(assignment.node)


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
    """Yields the strings that it looks for within others, such as "/no_think"."""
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
    def __init__(self, source: str, variables: Mapping[str, str]) -> None:
        """`variables` are those that the tokenizer gives, such as `bos_token`."""
        self.source = source
        self._variables = {"documents": None, **variables}
        BUDGET.set(Budget(None))  # since Jinja works out constant expressions as it compiles
        try:
            tree = _SANDBOX.parse(source)
            self.names = frozenset(_names_in(tree))  # of all the variables and keys that it reads
            self.keywords = frozenset(_keywords_in(tree))
            filters = tree.find_all(nodes.Filter)
            self.marks_generation = any(each.name == GENERATION_FILTER for each in filters)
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
            # As `generate` does, but for a slow copy of the globals.
            context = compiled.new_context(variables, shared=True)
            for chunk in compiled.root_render_func(context):
                trace.chunks.append(chunk)  # one at a time, since the reports count them
            return trace.finish()
        except TemplateLimitError:
            raise
        except Exception as error:  # a template is a program, and may fail in any way
            if audit is not None:
                audit.has_failed = True
            reason = str(error) or type(error).__name__
            raise ValueError(f"the chat template rejects it: {reason}") from None


# Which text is each message's: by the template's loops, or else by rendering it turn by turn.

MAX_MESSAGES_TURN_BY_TURN = 1000  # since the time grows as their square


def no_mask(reason: str) -> ValueError:
    return ValueError(
        f"no loss mask can be found: {reason}; "
        "mark what the assistant writes with {% generation %} in the chat template"
    )


def find_stretches(
    template: TracedTemplate, conversation: Conversation, rendering: Rendering
) -> list[MessageSpan]:
    """Every message of the assistant's has a stretch in the result."""
    roles = [message["role"] for message in conversation.messages]
    answers = {number for number, role in enumerate(roles) if role == ASSISTANT}
    traced = [s.message for s in rendering.stretches if not s.is_inside]
    # A second loop over the messages would break the order. System messages are often moved.
    in_order = [number for number in traced if roles[number] != "system"]
    if answers <= {s.message for s in rendering.stretches} and in_order == sorted(in_order):
        return rendering.stretches
    if len(roles) > MAX_MESSAGES_TURN_BY_TURN:
        raise no_mask(
            "the template has no plain loop over the messages, "
            f"and there are over {MAX_MESSAGES_TURN_BY_TURN}"
        )
    return [_by_prefixes(template, conversation, rendering.text, n) for n in sorted(answers)]


def _by_prefixes(
    template: TracedTemplate, conversation: Conversation, text: str, number: int
) -> MessageSpan:
    """A message's text is what it adds, provided that the later messages leave that alone."""
    try:
        before, after = (
            template.render(replace(conversation, messages=conversation.messages[:count])).text
            for count in (number, number + 1)
        )
    except ValueError:
        before = after = ""
    if len(before) < len(after) and after.startswith(before) and text.startswith(after):
        return MessageSpan(number, len(before), len(after))
    raise no_mask(f"the template gives message {number + 1} no text of its own")
