"""Compares a template's cached renderings with those that run it each time."""

import random

from tokmill._chat.conversation import Conversation
from tokmill._chat.renderer import Renderer
from tokmill._chat.tracing import TracedTemplate
from tokmill.core import tokenizer_of

WORDS = [
    "a",
    "Word",
    " ",
    " ",
    "\n",
    "\n\n",
    "\t",
    "\u00a0",
    "世界",
    '"',
    "\\",
    "&",
    "<b>",
    "0",
    "user",
]
RARE_WORDS = ["<think>", "</think>", "/no_think", "<|im_end|>", "<tool_response>", "SECRET"]


def outcome(render, *arguments):
    try:
        return render(*arguments)
    except ValueError as error:
        return str(error)


def share_from_the_cache(enc, source, monkeypatch, count=60):
    """Returns how many of some plain conversations needed no run of the template, as a share."""
    renderer, generator = Renderer(source, tokenizer_of(enc), frozenset()), random.Random(source)
    runs, render = [], TracedTemplate.render

    def counting(*arguments, **options):
        runs.append(1)
        return render(*arguments, **options)

    monkeypatch.setattr(TracedTemplate, "render", counting)

    def content():
        words = WORDS + RARE_WORDS * (generator.random() < 0.1)
        return "".join(generator.choices(words, k=generator.randrange(1, 6)))

    cached = 0
    for number in range(count):
        roles = ["system"] * (number % 2) + ["user", "assistant"] * (1 + number % 4 // 2)
        messages = [{"role": role, "content": content()} for role in roles]
        whole, prompt = Conversation(messages), Conversation(messages[:-1])
        runs.clear()
        found = outcome(renderer.documents, whole), outcome(renderer.whole, prompt, True, False)
        cached += not runs
        assert found[0] == outcome(renderer.render_documents, whole), messages
        assert found[1] == outcome(renderer.render_whole, prompt, True, False), messages
    return cached / count
