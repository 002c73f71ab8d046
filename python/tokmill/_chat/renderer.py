"""One template and one tokenizer: a conversation to its text and what is learned of it."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache, partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from tokmill._base.checked_json import Json
from tokmill._chat.audit import AUDIT_VARIABLE, Audit, placeholder
from tokmill._chat.completeness import (
    CALL,
    PROMPT,
    REASONING,
    CompletenessChecker,
    Gap,
    Shape,
    notes_on_tools,
    shape_of,
    skeleton_of,
    split_inline_reasoning,
)
from tokmill._chat.conversation import ASSISTANT, Conversation, has_unlearned_parts, is_learned
from tokmill._chat.escaping import Escaper, RenderedText, unescape
from tokmill._chat.fitting import Fitter, Variant, variants_for
from tokmill._chat.masks import MaskFinder, Write, end_of_final_message, unlearned_parts, without
from tokmill._chat.messages import REASONING_KEYS
from tokmill._chat.probes import WORD, Probes
from tokmill._chat.render_cache import RenderCache
from tokmill._chat.tracing import Range, Rendering, TracedTemplate, no_mask
from tokmill._tokenizer.compiled import Tokenizer

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Specials

MAX_DOCUMENTS = 500  # of one conversation, since their total length grows as their square

# DeepSeek does not call its markers special, and they open a turn all the same.
_NAMES_A_ROLE = re.compile(r"(?i)\W+(user|assistant|system)\W+")

Answers = tuple[int, ...]  # the numbers of the messages to learn


class _Draft(NamedTuple):
    fitted: Conversation  # as the template was given it
    rendering: Rendering
    learned: dict[int, list[Range]]  # by message
    gaps: set[Gap]
    variant: Variant

    @property
    def text(self) -> str:
        return self.rendering.text


class Renderer:
    def __init__(self, source: str, tokenizer: Tokenizer, allowed_special: Specials) -> None:
        definition = tokenizer.definition
        variables = dict(definition.metadata.roles)
        if definition.eot is not None:
            variables["eos_token"] = definition.eot
        self._template = TracedTemplate(source, variables)
        self.names, probes = self._template.names, Probes(self._template)
        added = {token.text for token in definition.added_tokens}
        self._masks = MaskFinder(self._template, probes, added, definition.eot)
        self._fitter, self._prover = Fitter(self.names, probes), CompletenessChecker(self.names)
        markers = {text for text in added if _NAMES_A_ROLE.fullmatch(text) and text in source}
        guarded = markers | tokenizer.special_tokens.keys()
        self._escaper = Escaper(() if allowed_special == "all" else guarded - {*allowed_special})
        self._knows_reasoning = not self.names.isdisjoint(REASONING_KEYS)
        self._has_own_form_of_reasoning = self._knows_reasoning and "</think>" not in source
        self._gaps_of_shape = lru_cache(maxsize=1024)(self._find_gaps_of_shape)
        self.documents = RenderCache(self.render_documents, self._escaper)
        self._cached_wholes = {
            has_prompt: RenderCache(partial(self._whole_in_list, has_prompt), self._escaper)
            for has_prompt in (False, True)
        }

    def whole(
        self, given: Conversation, add_generation_prompt: bool, continue_final_message: bool
    ) -> RenderedText:
        if continue_final_message:
            return self.render_whole(given, add_generation_prompt, continue_final_message)
        return self._cached_wholes[bool(add_generation_prompt)](given)[0]

    def _whole_in_list(
        self, add_generation_prompt: bool, given: Conversation
    ) -> list[RenderedText]:
        return [self.render_whole(given, add_generation_prompt, continue_final_message=False)]

    def render_whole(
        self, given: Conversation, add_generation_prompt: bool, continue_final_message: bool
    ) -> RenderedText:
        """Returns the template's own text. An answer that has lost its reasoning is not learned."""
        conversation, mark = self._escaped(given)
        messages = conversation.messages
        draft = self._draft(conversation, _answers_in(conversation), add_generation_prompt)
        for gap in sorted(draft.gaps):
            is_history = gap.message < len(messages) - 1 or add_generation_prompt
            could_be_kept = (
                self._knows_reasoning or "reasoning_content" not in messages[gap.message]
            )
            if gap.what == REASONING and is_history and could_be_kept:
                draft.learned.pop(gap.message, None)
            elif gap.what != PROMPT:
                raise gap.error(conversation)
        text, ranges = draft.text, self._ranges(conversation, draft, add_generation_prompt)
        if continue_final_message:
            end = end_of_final_message(conversation, text, self._writer(draft, False))
            text, ranges = text[:end], without(ranges, [(end, len(text))])
        return unescape(text, ranges, mark)

    def render_documents(self, given: Conversation) -> list[RenderedText]:
        """Returns as few texts as learn each answer whole, after the prompt that it would have.

        A template may rewrite earlier turns: it drops their reasoning, or moves the tools to the
        last question. Such an answer is learned from the conversation up to it.
        """
        if self._has_own_form_of_reasoning:
            messages = list(map(_with_reasoning_apart, given.messages))
            if messages != given.messages:
                with suppress(ValueError):  # else it is kept as the text that it is
                    return self._documents(given.with_messages(messages))
        return self._documents(given)

    def _documents(self, given: Conversation) -> list[RenderedText]:
        conversation, mark = self._escaped(given)
        left, documents = _answers_in(conversation), []
        while left:
            draft = self._draft(conversation, left, add_generation_prompt=False)
            postponed = _postponed(conversation, left, draft.gaps) if draft.gaps else ()
            for answer in postponed:
                del draft.learned[answer]
            if len(postponed) < len(left):
                for gap in sorted(draft.gaps):
                    if gap.message not in postponed and not _is_history(gap, left):
                        raise gap.error(conversation)
                ranges = self._ranges(conversation, draft, add_generation_prompt=False)
                documents.append(unescape(draft.text, ranges, mark))
            if len(documents) + len(postponed) > MAX_DOCUMENTS:
                raise ValueError(
                    f"the chat template rewrites over {MAX_DOCUMENTS} of its answers, and each "
                    'would need a document; shorten it, or give `learn="last"`'
                )
            if left := postponed:
                conversation = conversation.with_messages(conversation.messages[: left[-1] + 1])
        return documents[::-1]

    def keywords(self, variables: Json) -> frozenset[str]:
        """Returns the strings that the template may look for in a message, such as "/no_think"."""
        audit, roles = Audit(), ("user", ASSISTANT, "user")
        messages = [{"role": role, "content": placeholder(n)} for n, role in enumerate(roles)]
        with suppress(ValueError):  # what it has looked for until then counts all the same
            given = variables | {AUDIT_VARIABLE: audit, "strftime_now": str}
            self._template.render(Conversation(messages, None, given), add_generation_prompt=True)
        return self._template.keywords.union(filter(str.strip, audit.needles))

    def from_answer_on(self, given: Conversation, number: int) -> tuple[RenderedText, bool]:
        """Returns the text from a placeholder answer on, and whether it hands over.

        What is marked as learned is the answer's closing. If messages follow, so does a prompt.
        """
        conversation, mark = self._escaped(given)
        later = conversation.messages[number + 1 :]
        draft = self._draft(conversation, (), add_generation_prompt=bool(later))
        answer, end = self._masks.answer_and_its_end(draft.fitted, draft.rendering, number)
        # A template may move a message to the top, where the ids are settled.
        new, rest = Conversation(later), Rendering(draft.text[end:], [], None)
        gaps = self._prover.gaps(new, rest, learned={})
        gaps |= {gap._replace(message=gap.message - number - 1) for gap in draft.gaps}
        for gap in sorted(gaps):
            if gap.message >= 0:
                raise gap.error(new)
            if gap.message == -1 and gap.what == CALL:
                raise ValueError("the chat template would drop the tool call before these results")
        text, end = draft.text[answer.start :], end - answer.start
        word = text.find(WORD, 0, end)
        start = word + len(WORD) if word >= 0 else end - 1
        return unescape(text, [(start, end)], mark), end > answer.end - answer.start

    def _escaped(self, conversation: Conversation) -> tuple[Conversation, str]:
        if not conversation.messages:
            raise ValueError("there are no messages")
        if conversation.variables and (unread := conversation.essential_variables() - self.names):
            raise ValueError(
                f"the chat template never reads {min(unread)!r}; use one that does, or remove it"
            )
        return self._escaper.escape(conversation)

    def _draft(
        self, conversation: Conversation, answers: Answers, add_generation_prompt: bool
    ) -> _Draft:
        """Returns the first variant that loses nothing but reasoning, or else the first of all."""
        variables = conversation.variables
        scalars = tuple((k, v) for k, v in variables.items() if type(v) in (bool, int, str))
        shape, drafts, errors = shape_of(conversation), [], []
        for variant in variants_for(conversation):
            try:
                draft = self._attempt(conversation, variant, answers, add_generation_prompt)
            except ValueError as error:
                errors.append(error)
                continue
            if draft.gaps and any(notes := notes_on_tools(conversation.tools or (), draft.gaps)):
                noted = variant._replace(notes=notes)
                draft = self._attempt(conversation, noted, answers, add_generation_prompt)
            draft.gaps.update(
                self._gaps_of_shape(shape, scalars, variant, answers, add_generation_prompt)
            )
            if all(gap.what in (REASONING, PROMPT) for gap in draft.gaps):
                return draft
            drafts.append(draft)
        if not drafts:
            raise errors[min(1, len(errors) - 1)]  # the first may only lack an empty content
        return min(drafts, key=lambda draft: len(draft.gaps))

    def _attempt(
        self,
        conversation: Conversation,
        variant: Variant,
        answers: Answers,
        add_generation_prompt: bool,
    ) -> _Draft:
        fitted = self._fitter.fit(conversation, variant)
        rendering = self._template.render(fitted, add_generation_prompt)
        try:
            learned = self._masks.learned(fitted, rendering, answers)
        except ValueError:
            for gap in sorted(self._prover.gaps(conversation, rendering, learned={})):
                if gap.what != REASONING:  # the plainer cause
                    raise gap.error(conversation) from None
            raise
        gaps = self._prover.gaps(conversation, rendering, learned)
        return _Draft(fitted, rendering, learned, gaps, variant)

    def _find_gaps_of_shape(
        self,
        shape: Shape,
        scalars: tuple[tuple[str, Any], ...],
        variant: Variant,
        answers: Answers,
        add_generation_prompt: bool,
    ) -> frozenset[Gap]:
        skeleton = skeleton_of(shape, dict(scalars))
        try:
            gaps = self._attempt(skeleton, variant, answers, add_generation_prompt).gaps
        except ValueError:  # the template checks the strings themselves
            return frozenset()
        return frozenset(Gap(gap.message, gap.what) for gap in gaps)

    def _writer(self, draft: _Draft, add_generation_prompt: bool) -> Write:
        def write(conversation: Conversation) -> str:
            fitted = self._fitter.fit(conversation, draft.variant)
            return self._template.render(fitted, add_generation_prompt).text

        return write

    def _ranges(
        self, conversation: Conversation, draft: _Draft, add_generation_prompt: bool
    ) -> list[Range]:
        ranges = [each for learned in draft.learned.values() for each in learned]
        if draft.learned and not ranges:
            raise no_mask("the template writes nothing for the assistant")
        in_part = [n for n in draft.learned if has_unlearned_parts(conversation.messages[n])]
        if not in_part:
            return ranges
        write = self._writer(draft, add_generation_prompt)
        return without(ranges, unlearned_parts(conversation, in_part, draft.text, write))


def _with_reasoning_apart(message: Json) -> Json:
    """Or the template would write the tags as part of the reply."""
    content = message.get("content")
    is_inline = isinstance(content, str) and content.lstrip().startswith("<think>")
    if not is_inline or message["role"] != ASSISTANT or "reasoning_content" in message:
        return message
    reasoning, reply = split_inline_reasoning(message["content"])
    keys = REASONING_KEYS if reasoning.strip() else ()
    return message | {"content": reply.lstrip()} | dict.fromkeys(keys, reasoning.strip())


def _answers_in(conversation: Conversation) -> Answers:
    return tuple([n for n, message in enumerate(conversation.messages) if is_learned(message)])


def _is_history(gap: Gap, answers: Answers) -> bool:
    """The model would not see an earlier turn's reasoning either."""
    return gap.what == REASONING and gap.message not in answers


def _postponed(conversation: Conversation, answers: Answers, gaps: set[Gap]) -> Answers:
    """Returns the answers that need a shorter conversation. The last message never does.

    The calls and the reply to one question go together, since each is the next one's prompt.
    """
    messages = conversation.messages
    broken = {gap.message for gap in gaps}.intersection(answers) - {len(messages) - 1}
    postponed = set(broken)
    is_question = [message["role"] not in (ASSISTANT, "tool") for message in messages]
    for _, run in groupby(range(len(messages)), is_question.__getitem__):
        turn = list(run)
        if turn[-1] < len(messages) - 1 and not broken.isdisjoint(turn):
            postponed.update(turn)
    return tuple(answer for answer in answers if answer in postponed)
