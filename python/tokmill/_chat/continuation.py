"""What a template writes after a sampled answer: the end of the turn, new messages, and a prompt.

The answer is never rendered, since its ids are kept as they were sampled. A placeholder takes its
place in a short conversation, and the text after the placeholder is what the rollout gains:

    system message, a question, the placeholder | end of turn, new messages, generation prompt

That is right only if the earlier turns do not change this text. So each template is first tried
after histories of many shapes. One that counts its turns is given the whole history every time.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import cycle, islice, takewhile

from tokmill._base.arguments import to_utf8
from tokmill._base.checked_json import Json
from tokmill._chat.conversation import ASSISTANT, Conversation, system_messages_of, text_of
from tokmill._chat.escaping import RenderedText, RenderedTextEncoder
from tokmill._chat.forms import NextTurn
from tokmill._chat.messages import link_calls
from tokmill._chat.probes import PROBE_WORD
from tokmill._chat.renderer import Renderer
from tokmill._tokenizer.definition import Definition

_QUESTION: Json = {"role": "user", "content": "Why?"}
_ANSWER: Json = {"role": ASSISTANT, "content": PROBE_WORD}
_UNKNOWN = "Qz714"  # This starts a placeholder call's name and id, where the result gives none.
_RESULT: Json = {"role": "tool", "content": "Numbat", "name": "probe", "tool_call_id": "call12345"}
_TOOL: Json = {
    "type": "function",
    "function": {
        "name": "probe",
        "description": "Probes.",
        "parameters": {"type": "object", "properties": {}},
    },
}
# In these probe histories, each letter is an answer followed by a tool's result (t) or a user's
# turn (u).
_HISTORIES = ("u", "uu", "ut", *("tuttuututtuu"[:length] for length in range(1, 13)))
_MAX_PROBED_TURNS = 300


class _UnknownCallError(Exception):
    """A result does not name its call. This is no ValueError, so that no fallback is tried."""


class TemplateContinuation:
    """Extends the rollouts of one template that begin alike. It is immutable, and shared."""

    def __init__(
        self,
        renderer: Renderer,
        definition: Definition,
        encoder: RenderedTextEncoder,
        example: Conversation,
    ) -> None:
        """`example` is a prompt with the variables, tools and system message that they all have."""
        self._renderer = renderer
        self._encoder = encoder
        self._added_ids = {token.id for token in definition.added_tokens}
        self._keywords = renderer.keywords(example.variables)
        self._writes_calls = True  # This is assumed until the probe below has run.
        system = [{"role": "system", "content": "Obey."}] if system_messages_of(example) else []
        start = Conversation([*system, _QUESTION], example.tools and [_TOOL], example.variables)

        before_question = self._render(start, [_QUESTION])
        before_result = self._try_render(start, [_RESULT])
        self._writes_calls = before_result is not None and "tool_calls" in before_result.answer
        # gpt-oss ends an earlier answer with the token that also ends its reasoning. That is no
        # stop token, so the stop is taken from an answer that comes last.
        stops = [
            before_question if before_question.stop_opens_next_turn else self._render(start, [])
        ]
        if before_result is not None:
            # Some of DeepSeek's templates end the turn only after a second call.
            second = _RESULT | {"tool_call_id": "call67890"}
            before_two = self._try_render(start, [_RESULT, second]) or before_result
            stops.append(before_two if "tool_calls" in before_two.answer else before_result)
        ids = {token.text: token.id for token in definition.added_tokens}
        # Llama 3 may end any call with <|eom_id|>, though its templates seldom write that.
        is_llama = self._writes_calls and stops[0].closing[-1] == ids.get("<|eot_id|>")
        llama_stops = [ids["<|eom_id|>"]] if is_llama and "<|eom_id|>" in ids else []
        eos = [] if definition.eot not in ids else [ids[definition.eot]]
        self.stop_ids = list(
            dict.fromkeys([*(turn.closing[-1] for turn in stops), *llama_stops, *eos])
        )
        self.end_of_turn_ids = {
            turn.closing[-1] for turn in stops if not turn.stop_opens_next_turn
        }.union(llama_stops)

        steps = [[_QUESTION]] if before_result is None else [[_QUESTION], [_RESULT]]
        usual = self._additions(start, steps)
        self._needs_tools = self._additions(replace(start, tools=None), steps) != usual
        histories = list(self._histories(start, has_results=before_result is not None))
        additions = [self._additions(history, steps) for history in histories]
        self._needs_result = any(each != usual for each in additions)
        self._needs_history = self._needs_result and additions != [
            self._additions(self._shortened(history), steps) for history in histories
        ]

    def affects_later_turns(self, message: Json) -> bool:
        """Whether this message may change later turns, as `/no_think` does in some templates."""
        if message["role"] not in ("user", "tool"):
            return bool(message["role"] != ASSISTANT)
        text = text_of(message)
        return any(keyword in text for keyword in self._keywords)

    def next_turn(
        self, history: Conversation, messages: list[Json], can_skip_history: bool
    ) -> NextTurn:
        """See `Continuation.next_turn`."""
        is_short_enough = can_skip_history and not self._needs_history
        return self._render(self._shortened(history) if is_short_enough else history, messages)

    def _shortened(self, history: Conversation) -> Conversation:
        """Returns a minimal history after which the template writes the same next turn.

        It may keep one tool result, since some of DeepSeek's templates write the first result
        differently from all later ones.
        """
        messages = [*system_messages_of(history), _QUESTION]
        if self._needs_result and any(message["role"] == "tool" for message in history.messages):
            messages += self._answer_with_result(_RESULT)
        return Conversation(
            messages, history.tools if self._needs_tools else None, history.variables
        )

    def _answer_with_result(self, result: Json) -> list[Json]:
        return _with_call([result], 1, _UNKNOWN) if self._writes_calls else [_ANSWER, result]

    # Rendering.

    def _render(self, history: Conversation, messages: list[Json]) -> NextTurn:
        results = list(takewhile(lambda message: message["role"] == "tool", messages))
        if not (results and self._writes_calls):
            return self._split_turn(_ANSWER, self._text(history, _ANSWER, messages))
        try:
            call, text = self._text_after_call(history, messages, len(results))
        except _UnknownCallError as error:
            raise ValueError(str(error)) from None
        except ValueError as error:  # Some templates write results but no calls, or only one call.
            with suppress(ValueError):
                return self._split_turn(_ANSWER, self._text(history, _ANSWER, messages))
            raise error from None
        return self._split_turn(call, text)

    def _text(
        self, history: Conversation, answer: Json, messages: list[Json]
    ) -> tuple[RenderedText, bool]:
        # Tracing tells messages apart by their identity, and a placeholder may come many times.
        copies = list(map(dict, [*history.messages, answer, *messages]))
        conversation = history.with_messages(copies)
        return self._renderer.from_answer_on(conversation, len(history.messages))

    def _text_after_call(
        self, history: Conversation, messages: list[Json], count: int
    ) -> tuple[Json, tuple[RenderedText, bool]]:
        """Returns a call that the first `count` messages answer, and the text from it on."""
        unknown = _UNKNOWN
        # A result may contain the first placeholder's text, but not its own hash.
        for _ in range(2):
            call, *linked = _with_call(messages, count, unknown)
            text = self._text(history, call, linked)
            written = text[0].text[text[0].learned[0][1] :]
            if unknown not in written:
                return call, text
            key = "name" if f"{unknown}name" in written else "tool_call_id"
            unknown = hashlib.sha256(to_utf8(written)).hexdigest()[: len(_UNKNOWN)]
        raise _UnknownCallError(
            f"the chat template writes which call a result answers; give each result its {key!r}"
        )

    def _split_turn(
        self,
        answer: Json,
        rendered: tuple[RenderedText, bool],
    ) -> NextTurn:
        """Encodes the text after a placeholder answer, and splits it where that turn ends."""
        text, stop_opens_next_turn = rendered
        encoded = self._encoder.encode([text], threads=1)
        ids, mask = encoded.ids.tolist(), encoded.mask.tobytes()
        start, end = mask.find(1), mask.rfind(1) + 1
        if start < 0 or ids[end - 1] not in self._added_ids:
            raise ValueError(
                "the chat template does not end an answer with a special token, so a rollout "
                "cannot tell where a turn ends; use one that does"
            )
        return NextTurn(answer, ids[start:end], ids[end:], stop_opens_next_turn)

    # Probing.

    def _try_render(self, history: Conversation, messages: list[Json]) -> NextTurn | None:
        try:
            return self._render(history, messages)
        except ValueError:
            return None

    def _additions(self, history: Conversation, steps: list[list[Json]]) -> list[list[int] | None]:
        """Returns the ids that each step adds after this history, or None where it fails."""
        turns = [self._try_render(history, messages) for messages in steps]
        return [None if turn is None else turn.closing + turn.ids for turn in turns]

    def _histories(self, start: Conversation, has_results: bool) -> Iterator[Conversation]:
        """Yields probe histories.

        The last has more turns than any number in the template, which might be a count of turns.
        """
        numbers = [int(name) for name in self._renderer.names if name.isascii() and name.isdigit()]
        longest = max((number for number in numbers if number < _MAX_PROBED_TURNS), default=0)
        for letters in (*_HISTORIES, "".join(islice(cycle("tu"), longest + 2))):
            messages = [*start.messages[:-1], {"role": "user", "content": "First?"}]
            for number, letter in enumerate(letters):
                if letter == "u" or not has_results:
                    messages += [_ANSWER, {"role": "user", "content": f"Next{number}?"}]
                    continue
                result = _RESULT | {"name": f"old{number}", "tool_call_id": f"old{number:06}"}
                messages += self._answer_with_result(result)
            yield start.with_messages(messages)


def _with_call(messages: list[Json], count: int, unknown: str) -> list[Json]:
    """Returns `messages` preceded by an answer with a call for each of the first `count`."""
    calls = [
        {
            "id": result.get("tool_call_id", f"{unknown}{number:04}"),
            "type": "function",
            "function": {"name": result.get("name", f"{unknown}name"), "arguments": {"a": "b"}},
        }
        for number, result in enumerate(messages[:count])
    ]
    linked = [{"role": ASSISTANT, "content": "", "tool_calls": calls}, *map(dict, messages)]
    link_calls(Conversation(linked))
    return linked
