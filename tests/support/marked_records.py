"""Fine-tuning records with a unique marker in every string, and what should become of each."""

import json
import random
import re
from dataclasses import dataclass, field

from tests.support.conversations import learned_texts

SCRIPTS = ["word", "слово", "词语", "كلمة", "शब्द", "🦘"]


@dataclass
class Marked:
    """One record. Each method returns a new marker."""

    rng: random.Random
    record: dict = field(default_factory=dict)
    learned: list = field(default_factory=list)
    context: list = field(default_factory=list)

    def _new(self, kept_in, is_name):
        if is_name:
            marker = f"n{self.rng.randrange(10**9, 10**10)}z"
        else:  # with no ASCII in it at all
            digits = str(self.rng.randrange(10**9, 10**10))
            marker = self.rng.choice(SCRIPTS) + "".join(chr(0x3B1 + int(d)) for d in digits)
        kept_in.append(marker)
        return marker

    def given(self, is_name=False):
        return self._new(self.context, is_name)

    def wanted(self, is_name=False):
        return self._new(self.learned, is_name)

    def user(self):
        return {"role": "user", "content": self.given()}

    def answer(self, **more):
        return {"role": "assistant", "content": self.wanted(), **more}

    def tool(self, is_nested=False):
        parameter = {self.given(True): {"type": "string", "description": self.given()}}
        if is_nested:
            choices = {self.given(True): {"type": "string", "enum": [self.given(), self.given()]}}
            inner = {"type": "object", "properties": parameter | choices}
            parameter = {self.given(True): {"type": "array", "items": inner}}
        parameters = {"type": "object", "properties": parameter, "required": [*parameter]}
        return {"name": self.given(True), "description": self.given(), "parameters": parameters}

    def tools(self):
        return [{"type": "function", "function": self.tool()} for _ in range(2)]

    def function(self):
        arguments = {self.wanted(True): self.wanted()}
        return {"name": self.wanted(True), "arguments": json.dumps(arguments)}

    def calls_and_results(self, count=1, content=None, **more):
        ids = [f"call_{self.rng.randrange(10**20)}" for _ in range(count)]
        calls = [{"id": each, "type": "function", "function": self.function()} for each in ids]
        results = [{"role": "tool", "tool_call_id": each, "content": self.given()} for each in ids]
        return [{"role": "assistant", "content": content, "tool_calls": calls, **more}, *results]


def _turns(m, count, **more):
    return [each for _ in range(count) for each in (m.user(), m.answer(**more))]


def _reasoned(m):
    return [m.user(), m.answer(reasoning_content=m.wanted())]


def _inline(m):
    content = f"<think>\n{m.wanted()}\n</think>\n\n{m.wanted()}"
    return [m.user(), {"role": "assistant", "content": content}]


def _tool_use(m, *args, **kwargs):
    return [m.user(), *m.calls_and_results(*args, **kwargs), m.answer()]


def _parts(m):
    unlearned = {"type": "text", "text": f" {m.given()} ", "weight": 0}
    return [{"type": "text", "text": m.wanted()}, unlearned, {"type": "text", "value": m.wanted()}]


def _sharegpt(m):
    function = m.function()
    call = json.dumps(function | {"arguments": json.loads(function["arguments"])})
    speakers = ["human", "function_call", "observation", "gpt", "human", "gpt"]
    values = [m.given(), call, m.given(), m.wanted(), m.given(), m.wanted()]
    turns = [{"from": who, "value": value} for who, value in zip(speakers, values, strict=True)]
    return {"conversations": turns, "tools": json.dumps([m.tool()], ensure_ascii=False)}


def _older_openai(m):
    function = m.function()
    call = {"role": "assistant", "content": None, "function_call": function}
    result = {"role": "function", "name": None, "content": m.given()}
    return {"messages": [m.user(), call, result, m.answer()], "functions": [m.tool()]}


SHAPES = {
    "turns": lambda m: {"messages": _turns(m, 3)},
    "system": lambda m: {"system_prompt": m.given(), "messages": _turns(m, 2)},
    "developer": lambda m: {
        "messages": [{"role": "developer", "content": m.given()}, *_turns(m, 1)]
    },
    "no calls": lambda m: {"messages": _turns(m, 2, tool_calls=[])},
    "a bad answer": lambda m: {
        "messages": [m.user(), {"role": "gpt", "content": m.given(), "loss": False}, *_turns(m, 1)]
    },
    "a bad part": lambda m: {"messages": [m.user(), {"role": "assistant", "content": _parts(m)}]},
    "completion": lambda m: {
        "prompt": [m.user(), {"role": "assistant", "content": m.given()}, m.user()],
        "completion": [m.answer()],
    },
    "alpaca": lambda m: {
        "instruction": m.given(),
        "context": m.given(),
        "Input": m.given(),
        "output": m.wanted(),
        "history": [[m.given(), m.wanted()]],
    },
    "reasoning": lambda m: {"messages": [*_reasoned(m), *_turns(m, 1), *_reasoned(m)]},
    "inline reasoning": lambda m: {"messages": [*_inline(m), *_inline(m), m.user(), m.answer()]},
    "documents": lambda m: {
        "messages": _turns(m, 1),
        "documents": [{"title": m.given(), "text": m.given()}],
    },
    "openai tools": lambda m: {"messages": [*_tool_use(m), *_tool_use(m)], "tools": m.tools()},
    "older openai tools": _older_openai,
    "sharegpt tools": _sharegpt,
    "alpaca tools": lambda m: {
        "instruction": m.given(),
        "output": m.wanted(),
        "tools": json.dumps([m.tool()]),
    },
    "nested tools": lambda m: {"messages": _tool_use(m), "tools": [m.tool(is_nested=True)]},
    "calls with no tools": lambda m: {"messages": _tool_use(m)},
    "parallel calls": lambda m: {"messages": _tool_use(m, 2), "tools": m.tools()},
    "text beside a call": lambda m: {"messages": _tool_use(m, 1, m.wanted()), "tools": m.tools()},
    "reasoned calls": lambda m: {
        "messages": [*_tool_use(m, reasoning_content=m.wanted()), *_turns(m, 1)],
        "tools": m.tools(),
    },
}


def marked_records(seed):
    rng, marked = random.Random(seed), {}
    for shape, make in SHAPES.items():
        marked[shape] = Marked(rng)
        marked[shape].record = make(marked[shape])
    return marked


def _unescaped(text):
    """Some templates write JSON in ASCII."""
    return re.sub(r"(?:\\u[0-9a-f]{4})+", lambda found: json.loads(f'"{found[0]}"'), text)


def refused_shapes(store, marked):
    """Checks that every other record is stored whole, and learned once and exactly as it asks."""
    decode = store.encoding.decode
    text = _unescaped(decode(store[:]))
    learned = _unescaped("\0".join(learned_texts(decode, store[:], store.loss_mask())))
    refused = []
    for shape, each in marked.items():
        markers = each.learned + each.context
        if not any(marker in text for marker in markers):
            refused.append(shape)
            continue
        assert [marker for marker in markers if marker not in text] == [], shape
        assert [marker for marker in each.context if marker in learned] == [], shape
        assert [marker for marker in each.learned if marker not in learned] == [], shape
        texts = [marker for marker in each.learned if not marker.startswith("n")]
        assert [learned.count(marker) for marker in texts] == [1] * len(texts), shape
    assert len(refused) == store.records.skipped
    return refused
