"""The learned ranges of a rendered conversation.

An assistant's stretch of the text is a header, what the model itself writes, and a tail:

    <|im_start|>assistant\\n   Hello!<|im_end|>   \\n

The tail is what follows the token that ends the turn. It comes from probes, as the header does.
"""

from __future__ import annotations

import re
from collections.abc import Collection

from tokmill._base.caching import cached_property
from tokmill._chat.conversation import ASSISTANT, Conversation, is_learned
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

    def learned(self, conversation: Conversation, rendering: Rendering) -> list[Range]:
        messages = conversation.messages
        if not any(map(is_learned, messages)):
            return []
        if self._template.marks_generation and rendering.generated:
            return self._weighted(conversation, rendering, rendering.generated)
        stretches = find_stretches(self._template, conversation, rendering)
        ranges, begun = [], set()
        for stretch, following in zip(stretches, [*stretches[1:], None], strict=True):
            if not is_learned(messages[stretch.message]):
                continue
            start = stretch.start
            if stretch.message not in begun:
                start = self._headers.end_of_header(rendering.text, stretch, conversation)
                begun.add(stretch.message)
            is_interrupted = following is not None and following.is_inside
            end = self._end_of_turn(rendering.text, stretch, is_interrupted)
            if start < end:
                ranges.append((start, end))
        return ranges

    def _weighted(
        self, conversation: Conversation, rendering: Rendering, generated: list[Range]
    ) -> list[Range]:
        """Leaves out the blocks of the messages whose weight is 0."""
        messages = conversation.messages
        if all(is_learned(message) for message in messages if message["role"] == ASSISTANT):
            return generated
        stretches = find_stretches(self._template, conversation, rendering)
        turns = [s for s in reversed(stretches) if messages[s.message]["role"] == ASSISTANT]
        ranges, is_kept = [], True
        for start, end in generated:
            # A block after the loop, such as a last end-of-text, goes with the turn before it.
            while turns and turns[-1].start <= start:
                is_kept = is_learned(messages[turns.pop().message])
            if is_kept:
                ranges.append((start, end))
        return ranges

    def _end_of_turn(self, text: str, stretch: Stretch, is_interrupted: bool) -> int:
        if is_interrupted or not self._tails:
            # The model hands over by writing the token that opens the next turn, as in GLM.
            following = _NEXT_TAG.match(text, stretch.end)
            return following.end() if following and following[1] in self._added else stretch.end
        written = text[stretch.start : stretch.end]
        return stretch.start + min(len(written.removesuffix(t).rstrip()) for t in self._tails)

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
