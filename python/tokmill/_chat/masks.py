"""The learned ranges of a rendered conversation.

An assistant's stretch of the text is a header, what the model itself writes, and a tail:

    <|im_start|>assistant\\n   Hello!<|im_end|>   \\n

The tail is what follows the token that ends the turn. It comes from probes, as the header does.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from tokmill._base.caching import cached_property
from tokmill._chat.conversation import ASSISTANT, Conversation
from tokmill._chat.headers import TAG, HeaderFinder
from tokmill._chat.probes import WORD, Probes
from tokmill._chat.stretches import find_stretches, no_mask
from tokmill._chat.tracing import Range, Rendering, Stretch, TracedTemplate

_RUN_OF_TAGS = re.compile(f"(?:{TAG})+")
_NEXT_TAG = re.compile(rf"\s*({TAG})")


class MaskFinder:
    def __init__(
        self, template: TracedTemplate, probes: Probes, added: Collection[str], eos: str | None
    ) -> None:
        """`added` are the texts of the tokenizer's added tokens."""
        self._template, self._probes, self._added, self._eos = template, probes, added, eos
        self._headers = HeaderFinder(template, probes)

    def learned(
        self, conversation: Conversation, rendering: Rendering, answers: Sequence[int]
    ) -> dict[int, list[Range]]:
        """Returns the ranges of each of these messages."""
        ranges: dict[int, list[Range]] = {answer: [] for answer in answers}
        if not answers:
            return ranges
        self._require_end_token()
        if self._template.marks_generation and rendering.generated:
            for answer, block in self._blocks(conversation, rendering, rendering.generated):
                if answer in ranges:
                    ranges[answer].append(block)
            return ranges
        stretches = find_stretches(self._template, conversation, rendering)
        begun = set()
        for stretch, following in zip(stretches, [*stretches[1:], None], strict=True):
            if stretch.message not in ranges:
                continue
            start = stretch.start
            if stretch.message not in begun:
                start = self._headers.end_of_header(rendering.text, stretch, conversation)
                begun.add(stretch.message)
            is_interrupted = following is not None and following.is_inside
            end = self._end_of_turn(rendering.text, stretch, is_interrupted)
            if start < end:
                ranges[stretch.message].append((start, end))
        return ranges

    def answer_and_its_end(
        self, conversation: Conversation, rendering: Rendering, number: int
    ) -> tuple[Stretch, int]:
        """Returns an answer's text, and the end of the token that the model stops with."""
        self._require_end_token()
        stretches = find_stretches(self._template, conversation, rendering)
        index = next(index for index, each in enumerate(stretches) if each.message == number)
        is_interrupted = any(each.is_inside for each in stretches[index + 1 : index + 2])
        return stretches[index], self._end_of_turn(rendering.text, stretches[index], is_interrupted)

    def _require_end_token(self) -> None:
        if self._missing_end is not None:
            raise ValueError(
                f"the chat template ends a turn with {self._missing_end}, which is no token of "
                "this vocabulary, so the model could not learn to stop; add the template's markers "
                "with `with_special_tokens`"
            )

    def _blocks(
        self, conversation: Conversation, rendering: Rendering, generated: list[Range]
    ) -> list[tuple[int, Range]]:
        """Returns each {% generation %} block after the number of its message."""
        answers = [n for n, m in enumerate(conversation.messages) if m["role"] == ASSISTANT]
        try:
            stretches = find_stretches(self._template, conversation, rendering)
        except ValueError:
            if len(answers) != len(generated):
                raise
            return list(zip(answers, generated, strict=True))
        messages, answer, blocks = conversation.messages, answers[0], []
        turns = [s for s in reversed(stretches) if messages[s.message]["role"] == ASSISTANT]
        for block in generated:
            # A block after the loop, such as a last end-of-text, goes with the turn before it.
            while turns and turns[-1].start <= block[0]:
                answer = turns.pop().message
            blocks.append((answer, block))
        return blocks

    @cached_property
    def _missing_end(self) -> str | None:
        """Returns the marker that ends a turn, if the vocabulary has no token for it."""
        before = Conversation([self._probes.message("user", "Why?")])
        probed = self._probes.around_answer(before, self._probes.message(ASSISTANT, WORD), True)
        if probed is None:
            return None
        ending = searched = probed.trail
        if not ending.strip():  # so the next turn's marker ends it, whichever that is
            ending, searched = probed.later.partition("And?")[0], self._template.source
        markers = re.findall(TAG, ending)
        has_token = any(token.strip() and token in searched for token in self._added)
        return markers[0] if markers and not has_token else None

    def _end_of_turn(self, text: str, stretch: Stretch, is_interrupted: bool) -> int:
        if is_interrupted or not self._tails:
            # The model hands over by writing the token that opens the next turn, as in GLM.
            following = _NEXT_TAG.match(text, stretch.end)
            return following.end() if following and following[1] in self._added else stretch.end
        written = text[stretch.start : stretch.end]
        return stretch.start + min([len(written.removesuffix(t).rstrip()) for t in self._tails])

    @cached_property
    def _tails(self) -> set[str]:
        """Empty if the template writes nothing to end a turn."""
        before = Conversation([self._probes.message("user", "Why?")])
        answer = self._probes.message(ASSISTANT, WORD)
        cases = [
            self._probes.around_answer(before, answer, has_more=True),
            self._probes.around_answer(before, answer),
            self._probes.around_answer(before, answer, add_generation_prompt=True),
        ]
        trails = [probed.trail for probed in cases if probed]
        if not trails:
            raise no_mask("the template does not write a plain answer to a plain question")
        return {self._tail_of(trail) for trail in trails} if trails[0].strip() else set()

    def _tail_of(self, trail: str) -> str:
        if self._eos and self._eos in trail:
            return trail.partition(self._eos)[2]
        for run in _RUN_OF_TAGS.finditer(trail):
            if any(tag in self._added for tag in re.findall(TAG, run[0])):
                return trail[run.end() :]
        return ""
