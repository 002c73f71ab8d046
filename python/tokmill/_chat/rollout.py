"""Rollout: a conversation's ids for reinforcement learning, with every sampled id kept."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

from tokmill._base.checked_json import Json, check_version
from tokmill._base.files import StrPath
from tokmill._base.pickling import exported
from tokmill._chat.conversation import ASSISTANT, Conversation, do_not_learn, system_messages_of
from tokmill._chat.encode_chat import Templates, checked_variables, choose_templates, form_of
from tokmill._chat.forms import NextTurn
from tokmill._chat.limits import limits_as_value_errors
from tokmill._chat.messages import read_conversation
from tokmill.core import Encoding, tokenizer_of

_PICKLE_VERSION = 1


@exported
class Rollout:
    r"""The ids of a conversation that grows as a model samples. Sampled ids are never re-encoded.

    >>> rollout = tokmill.Rollout(enc, [{"role": "user", "content": "Hi"}])
    >>> rollout.add_sampled([39, 72, 50256])  # "H" and "i", which encoding would join
    >>> rollout.add_messages([{"role": "user", "content": "Bye"}])
    >>> [token for token, is_sampled in zip(rollout.ids, rollout.mask) if is_sampled]
    [39, 72, 50256]

    Args:
        enc: The model's tokenizer.
        messages: The prompt, as for `encode_chat`.
        tools: The JSON schemas of the tools that the assistant may call.
        chat_template: As for `encode_chat`. None is the tokenizer's own.
        chat_template_kwargs: Variables for the template, such as `enable_thinking`.
        allowed_special: The special tokens that get their own ids inside a message.
    """

    def __init__(
        self,
        enc: Encoding,
        messages: Iterable[Mapping[str, Any]],
        tools: Iterable[Mapping[str, Any]] | None = None,
        chat_template: StrPath | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        *,
        allowed_special: Literal["all"] | Collection[str] = (),
    ) -> None:
        prompt = read_conversation(messages, tools, wraps_tools=False)
        prompt.variables = checked_variables(chat_template_kwargs)
        if not prompt.messages:
            raise ValueError("there are no messages")
        self._set_up(enc, choose_templates(tokenizer_of(enc), chat_template), allowed_special)
        self._begin_with(prompt)

    def _set_up(self, enc: Encoding, templates: Templates, allowed_special: Any) -> None:
        self._enc = enc
        self._templates = templates
        self._allowed_special = allowed_special
        self._form = form_of(tokenizer_of(enc), templates, allowed_special)

    def _begin_with(self, prompt: Conversation) -> None:
        do_not_learn(prompt.messages)
        with limits_as_value_errors():
            ids = self._form.encode([self._form.whole(prompt, True, False)], threads=1).ids
            self._continuation = self._form.continuation(prompt)
        self._ids: list[int] = ids.tolist()
        self._mask = [0] * len(ids)
        # The messages before the latest answer, with a placeholder for each earlier answer.
        self._history = prompt
        self._pending: list[Json] = []  # The latest answer's placeholder, and the messages since.
        self._end_of_sampled = 0  # The index after the last sampled id, or 0 if there is none.
        later = prompt.messages[len(system_messages_of(prompt)) :]
        self._can_skip_history = bool(later) and not any(
            map(self._continuation.affects_later_turns, later)
        )

    @property
    def ids(self) -> list[int]:
        r"""A copy of all the ids so far. Sample from these.

        >>> enc.decode(tokmill.Rollout(enc, [{"role": "user", "content": "Hi"}]).ids)
        '<|user|>\nHi<|endoftext|><|assistant|>\n'
        """
        return self._ids.copy()

    @property
    def mask(self) -> list[int]:
        """A copy of the loss mask: 1 for each id that was sampled, and 0 for all others.

        >>> rollout = tokmill.Rollout(enc, [{"role": "user", "content": "Hi"}])
        >>> rollout.add_sampled([15496])
        >>> rollout.mask[-3:]
        [0, 0, 1]
        """
        return self._mask.copy()

    @property
    def stop_ids(self) -> list[int]:
        """The ids that end a turn. The first ends a plain answer.

        >>> tokmill.Rollout(enc, [{"role": "user", "content": "Hi"}]).stop_ids
        [50256]
        """
        return self._continuation.stop_ids.copy()

    def __len__(self) -> int:
        return len(self._ids)

    def __repr__(self) -> str:
        return f"<Rollout: {len(self):,} ids, {sum(self._mask):,} of them sampled>"

    def add_sampled(self, ids: Iterable[int]) -> None:
        """Adds ids as the model sampled them, with the one that stopped it, in one call or many.

        >>> rollout = tokmill.Rollout(enc, [{"role": "user", "content": "Hi"}])
        >>> rollout.add_sampled([15496, 50256])
        >>> rollout
        <Rollout: 17 ids, 2 of them sampled>
        """
        sampled = _checked_ids(ids)
        if not sampled:
            return
        is_same_turn = self._end_of_sampled == len(self._ids)
        if sampled[: len(self._ids)] == self._ids or (
            not is_same_turn and self._starts_with_end_of_prompt(sampled)
        ):
            raise ValueError(
                "these ids start with the prompt or its end, which would be learned; `generate` "
                "returns its input too, so give only the ids from `input_ids.shape[1]` on"
            )
        self._check_nothing_follows_the_end(self._ids[-1:] + sampled if is_same_turn else sampled)
        if self._pending:
            self._can_skip_history &= not any(
                map(self._continuation.affects_later_turns, self._pending)
            )
            self._history.messages += self._pending
            self._pending = []
        self._ids += sampled
        self._mask += [1] * len(sampled)
        self._end_of_sampled = len(self._ids)

    def _starts_with_end_of_prompt(self, sampled: list[int]) -> bool:
        """Returns whether `sampled` starts with the prompt's end, or with padding and all of it.

        A model may well sample the newline that ends its prompt. So only an overlap counts that
        reaches back to a special token, and has two ids or more.
        """
        prompt = self._ids
        backwards = range(len(prompt) - 2, -1, -1)
        anchor = next((at for at in backwards if self._enc.is_special_token(prompt[at])), 0)
        if prompt[anchor] not in sampled:
            return False
        tail = prompt[anchor:]
        for at, token in enumerate(sampled):
            end = at + len(tail)
            if token == tail[0] and sampled[at:end] == tail:
                overlap = min(end, len(prompt))
                if sampled[end - overlap : end] == prompt[-overlap:]:
                    return True
        return False

    def _check_nothing_follows_the_end(self, sampled: list[int]) -> None:
        """Raises if the ids go on after a stop id, or end in padding.

        In a batch, `generate` pads each row that has stopped until the last one stops. A row may
        have stopped at a stop string, or at an id that is not one of `stop_ids`.
        """
        if not set(self._continuation.stop_ids).isdisjoint(sampled[:-1]):
            raise ValueError(
                "these ids go on after the one that ends the turn, so padding or a made-up next "
                "turn would be learned; stop sampling at `stop_ids`, and cut the ids after the "
                "first of those"
            )
        last = sampled[-1]
        could_be_padding = last == self._enc.pad_token or self._enc.is_special_token(last)
        if could_be_padding and sampled[-2:] == [last, last]:
            raise ValueError(
                "these ids end in padding, which would be learned; cut them after the id or the "
                "stop string that ended the turn"
            )

    def add_messages(self, messages: Iterable[Mapping[str, Any]]) -> None:
        r"""Adds tool results or the user's turn, and then the next generation prompt.

        A turn that was cut off is closed first. Nothing that this adds is in the mask.

        >>> rollout = tokmill.Rollout(enc, [{"role": "user", "content": "Hi"}])
        >>> rollout.add_sampled([15496])
        >>> rollout.add_messages([{"role": "user", "content": "Bye"}])
        >>> enc.decode(rollout.ids[15:])
        'Hello<|endoftext|><|user|>\nBye<|endoftext|><|assistant|>\n'
        """
        added = read_conversation(messages).messages
        if not added:
            raise ValueError("there are no messages to add")
        if any(message["role"] == ASSISTANT for message in added):
            raise ValueError(
                "`add_messages` takes no message of the assistant's, since encoding it would "
                "change the sampled ids; give those to `add_sampled`"
            )
        if not self._end_of_sampled:
            self._begin_with(self._history.with_messages(self._history.messages + added))
            return
        # Messages that were added since the last answer are written again, with these.
        since_answer = self._pending[1:] + added
        with limits_as_value_errors():
            turn = self._continuation.next_turn(self._history, since_answer, self._can_skip_history)
        del self._ids[self._end_of_sampled :], self._mask[self._end_of_sampled :]
        ids = self._rest_of_closing(turn) + turn.ids
        self._ids += ids
        self._mask += [0] * len(ids)
        self._pending = [turn.answer, *since_answer]

    def _rest_of_closing(self, turn: NextTurn) -> list[int]:
        """Returns the ids that the last answer lacks to be a whole turn."""
        closing = turn.closing
        last = self._ids[-1]
        end_of_turn_ids = self._continuation.end_of_turn_ids
        if last == closing[-1] or (last in end_of_turn_ids and not turn.stop_opens_next_turn):
            return []
        if last in self._continuation.stop_ids:
            return closing[-1:]
        written = (n for n in range(len(closing), 0, -1) if self._ids[-n:] == closing[:n])
        return closing[next(written, 0) :]

    def copy(self) -> Rollout:
        """Returns a rollout that goes on by itself, as each sample of a group does.

        >>> first = tokmill.Rollout(enc, [{"role": "user", "content": "Hi"}])
        >>> second = first.copy()
        >>> second.add_sampled([15496])
        >>> len(first), len(second)
        (15, 16)
        """
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._ids, other._mask = self.ids, self.mask
        other._history = self._history.with_messages(self._history.messages.copy())
        return other

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Rollout:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        history = self._history
        return {
            "version": _PICKLE_VERSION,
            "settings": (self._enc, self._templates, self._allowed_special),
            "history": (history.messages, history.tools, history.variables),
            "pending": self._pending,
            "can_skip_history": self._can_skip_history,
            "ids": self._ids,
            "mask": self._mask,
            "end_of_sampled": self._end_of_sampled,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state["version"], _PICKLE_VERSION, "the pickled Rollout")
        self._set_up(*state["settings"])
        self._history = Conversation(*state["history"])
        self._pending = state["pending"]
        self._continuation = self._form.continuation(self._history)
        self._ids = state["ids"]
        self._mask = state["mask"]
        self._can_skip_history = state["can_skip_history"]
        self._end_of_sampled = state["end_of_sampled"]


def _checked_ids(given: Iterable[int]) -> list[int]:
    """Returns the ids as a list of ints.

    There is no upper limit, since a model's vocabulary may be padded past the tokenizer's.
    """
    try:
        if isinstance(given, (str, bytes)):
            raise TypeError
        ids = list(map(operator.index, given.tolist() if hasattr(given, "tolist") else given))
    except TypeError:
        raise TypeError("`ids` must be one sequence's sampled ids, as whole numbers") from None
    if min(ids, default=0) < 0:
        raise ValueError(f"no id is negative, and one of these is {min(ids)}")
    return ids
