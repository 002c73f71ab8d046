"""Renderer, which turns a conversation into text and learned ranges with one template."""

from __future__ import annotations

import re
from contextlib import suppress
from difflib import get_close_matches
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
    Omission,
    Shape,
    notes_on_tools,
    shape_of,
    skeleton_of,
    split_inline_reasoning,
)
from tokmill._chat.conversation import ASSISTANT, Conversation, has_unlearned_parts, is_learned
from tokmill._chat.escaping import Escaper, RenderedText, unescape
from tokmill._chat.fitting import FitOptions, Fitter, fit_options_for
from tokmill._chat.masks import (
    MaskFinder,
    Write,
    end_of_final_message,
    subtract_ranges,
    unlearned_parts,
)
from tokmill._chat.messages import REASONING_KEYS
from tokmill._chat.probes import PROBE_WORD, Probes
from tokmill._chat.render_cache import RenderCache
from tokmill._chat.tracing import Range, Rendering, TracedTemplate, no_mask_error
from tokmill._tokenizer.compiled import Tokenizer

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Specials

# The limit is for one conversation, whose documents' total length grows quadratically.
_MAX_DOCUMENTS = 500

# DeepSeek's role markers open a turn, although its tokenizer does not list them as special.
_NAMES_A_ROLE = re.compile(r"(?i)\W+(user|assistant|system)\W+")

_Answers = tuple[int, ...]  # The indexes of the messages to learn.


class _CheckedRendering(NamedTuple):
    """A rendering with its learned ranges and whatever it omits."""

    fitted: Conversation  # The conversation as the template received it.
    rendering: Rendering
    learned: dict[int, list[Range]]  # The keys are message indexes.
    omissions: set[Omission]
    options: FitOptions

    @property
    def text(self) -> str:
        return self.rendering.text


class Renderer:
    """Renders conversations with one template and one tokenizer, and checks that none is lost."""

    def __init__(self, source: str, tokenizer: Tokenizer, allowed_special: Specials) -> None:
        definition = tokenizer.definition
        variables = dict(definition.metadata.roles)
        if definition.eot is not None:
            variables["eos_token"] = definition.eot
        self._template = TracedTemplate(source, variables)
        self.names = self._template.names
        probes = Probes(self._template)
        added = {token.text for token in definition.added_tokens}
        self._masks = MaskFinder(self._template, probes, added, definition.eot)
        self._fitter = Fitter(self.names, probes)
        self._checker = CompletenessChecker(self.names)
        markers = {text for text in added if _NAMES_A_ROLE.fullmatch(text) and text in source}
        guarded = markers | tokenizer.special_tokens.keys()
        self._escaper = Escaper(() if allowed_special == "all" else guarded - {*allowed_special})
        self._knows_reasoning = not self.names.isdisjoint(REASONING_KEYS)
        self._has_own_reasoning_format = self._knows_reasoning and "</think>" not in source
        self._omissions_of_shape = lru_cache(maxsize=1024)(self._find_omissions_of_shape)
        self.documents = RenderCache(self.render_documents, self._escaper)
        self._cached_wholes = {
            has_prompt: RenderCache(partial(self._whole_in_list, has_prompt), self._escaper)
            for has_prompt in (False, True)
        }

    def whole(
        self, given: Conversation, add_generation_prompt: bool, continue_final_message: bool
    ) -> RenderedText:
        """Returns what `render_whole` would, from the cache where possible."""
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
        conversation, sentinel = self._escaped(given)
        messages = conversation.messages
        checked = self._best_rendering(
            conversation, _answers_in(conversation), add_generation_prompt
        )
        for omission in sorted(checked.omissions):
            is_history = omission.message < len(messages) - 1 or add_generation_prompt
            could_be_kept = (
                self._knows_reasoning or "reasoning_content" not in messages[omission.message]
            )
            if omission.what == REASONING and is_history and could_be_kept:
                checked.learned.pop(omission.message, None)
            elif omission.what != PROMPT:
                raise omission.error(conversation)
        text = checked.text
        ranges = self._ranges(conversation, checked, add_generation_prompt)
        if continue_final_message:
            end = end_of_final_message(conversation, text, self._writer(checked, False))
            text, ranges = text[:end], subtract_ranges(ranges, [(end, len(text))])
        return unescape(text, ranges, sentinel)

    def render_documents(self, given: Conversation) -> list[RenderedText]:
        """Returns the fewest texts in which each answer is learned whole, after its own prompt.

        A template may rewrite earlier turns: it drops their reasoning, or moves the tools to the
        last question. Such an answer is learned from the conversation up to it.
        """
        if self._has_own_reasoning_format:
            messages = list(map(_with_reasoning_apart, given.messages))
            if messages != given.messages:
                with suppress(ValueError):  # On failure, the reasoning stays inline.
                    return self._documents(given.with_messages(messages))
        return self._documents(given)

    def _documents(self, given: Conversation) -> list[RenderedText]:
        conversation, sentinel = self._escaped(given)
        remaining = _answers_in(conversation)
        documents = []
        while remaining:
            checked = self._best_rendering(conversation, remaining, add_generation_prompt=False)
            postponed = (
                _postponed(conversation, remaining, checked.omissions) if checked.omissions else ()
            )
            for answer in postponed:
                del checked.learned[answer]
            if len(postponed) < len(remaining):
                for omission in sorted(checked.omissions):
                    if omission.message not in postponed and not _is_earlier_reasoning(
                        omission, remaining
                    ):
                        raise omission.error(conversation)
                ranges = self._ranges(conversation, checked, add_generation_prompt=False)
                documents.append(unescape(checked.text, ranges, sentinel))
            if len(documents) + len(postponed) > _MAX_DOCUMENTS:
                raise ValueError(
                    f"the chat template rewrites over {_MAX_DOCUMENTS} of its answers, and each "
                    'would need a document; shorten it, or give `learn="last"`'
                )
            remaining = postponed
            if remaining:
                conversation = conversation.with_messages(
                    conversation.messages[: remaining[-1] + 1]
                )
        return documents[::-1]

    def keywords(self, variables: Json) -> frozenset[str]:
        """Returns the strings that the template may look for in a message, such as "/no_think"."""
        audit = Audit()
        roles = ("user", ASSISTANT, "user")
        messages = [{"role": role, "content": placeholder(n)} for n, role in enumerate(roles)]
        with suppress(ValueError):  # Searches made before a failure still count.
            given = variables | {AUDIT_VARIABLE: audit, "strftime_now": str}
            self._template.render(Conversation(messages, None, given), add_generation_prompt=True)
        return self._template.keywords.union(filter(str.strip, audit.needles))

    def from_answer_on(self, given: Conversation, number: int) -> tuple[RenderedText, bool]:
        """Returns the text from a placeholder answer on, and whether the next role's token ends it.

        The learned range is the text that closes the answer. If messages follow the answer, the
        text ends with a generation prompt.
        """
        conversation, sentinel = self._escaped(given)
        later = conversation.messages[number + 1 :]
        checked = self._best_rendering(conversation, (), add_generation_prompt=bool(later))
        answer, end = self._masks.span_and_stop(checked.fitted, checked.rendering, number)
        # A template may move a message to the top, where a rollout's ids can no longer change.
        new = Conversation(later)
        rest = Rendering(checked.text[end:], [], None)
        omissions = self._checker.find_omissions(new, rest, learned={})
        omissions |= {
            omission._replace(message=omission.message - number - 1)
            for omission in checked.omissions
        }
        for omission in sorted(omissions):
            if omission.message >= 0:
                raise omission.error(new)
            if omission.message == -1 and omission.what == CALL:
                raise ValueError("the chat template would drop the tool call before these results")
        text = checked.text[answer.start :]
        end -= answer.start
        word = text.find(PROBE_WORD, 0, end)
        start = word + len(PROBE_WORD) if word >= 0 else end - 1
        return unescape(text, [(start, end)], sentinel), end > answer.end - answer.start

    def _escaped(self, conversation: Conversation) -> tuple[Conversation, str]:
        if not conversation.messages:
            raise ValueError("there are no messages")
        if conversation.variables:
            self._check_variables(conversation)
        return self._escaper.escape(conversation)

    def _check_variables(self, conversation: Conversation) -> None:
        """Raises for a variable that would silently have no effect, or the opposite one.

        Other unread settings pass, since programs give the same ones to every model's template.
        """
        if unread := conversation.essential_variables() - self.names:
            raise ValueError(
                f"the chat template never reads {min(unread)!r}; use one that does, or remove it"
            )
        for name, value in conversation.variables.items():
            if name not in self.names:
                if meant := _similar_name(str(name), self.names):
                    raise ValueError(f"the chat template never reads {name!r}; write {meant!r}")
            elif isinstance(value, str) and value.lower() == "false" and value not in self.names:
                raise ValueError(
                    f"{name!r} is the text {value!r}, which a template takes for true; "
                    "give it with no quotes"
                )

    def _best_rendering(
        self, conversation: Conversation, answers: _Answers, add_generation_prompt: bool
    ) -> _CheckedRendering:
        """Returns the first rendering that omits only reasoning, or else the most complete."""
        variables = conversation.variables
        scalars = tuple((k, v) for k, v in variables.items() if type(v) in (bool, int, str))
        shape = shape_of(conversation)
        candidates, errors = [], []
        for options in fit_options_for(conversation):
            try:
                checked = self._render_and_check(
                    conversation, options, answers, add_generation_prompt
                )
            except ValueError as error:
                errors.append(error)
                continue
            if checked.omissions and any(
                notes := notes_on_tools(conversation.tools or (), checked.omissions)
            ):
                noted = options._replace(notes=notes)
                checked = self._render_and_check(
                    conversation, noted, answers, add_generation_prompt
                )
            checked.omissions.update(
                self._omissions_of_shape(shape, scalars, options, answers, add_generation_prompt)
            )
            if all(omission.what in (REASONING, PROMPT) for omission in checked.omissions):
                return checked
            candidates.append(checked)
        if not candidates:
            # The second error is preferred, since the first may only be about a missing empty
            # content.
            raise errors[min(1, len(errors) - 1)]
        return min(candidates, key=lambda checked: len(checked.omissions))

    def _render_and_check(
        self,
        conversation: Conversation,
        options: FitOptions,
        answers: _Answers,
        add_generation_prompt: bool,
    ) -> _CheckedRendering:
        fitted = self._fitter.fit(conversation, options)
        rendering = self._template.render(fitted, add_generation_prompt)
        try:
            learned = self._masks.learned(fitted, rendering, answers)
        except ValueError:
            for omission in sorted(
                self._checker.find_omissions(conversation, rendering, learned={})
            ):
                if omission.what != REASONING:  # An omission explains the failure better.
                    raise omission.error(conversation) from None
            raise
        omissions = self._checker.find_omissions(conversation, rendering, learned)
        return _CheckedRendering(fitted, rendering, learned, omissions, options)

    def _find_omissions_of_shape(
        self,
        shape: Shape,
        scalars: tuple[tuple[str, Any], ...],
        options: FitOptions,
        answers: _Answers,
        add_generation_prompt: bool,
    ) -> frozenset[Omission]:
        """Returns what the template omits from the skeleton of this shape."""
        skeleton = skeleton_of(shape, dict(scalars))
        try:
            omissions = self._render_and_check(
                skeleton, options, answers, add_generation_prompt
            ).omissions
        except ValueError:  # The template validates the strings themselves.
            return frozenset()
        return frozenset(Omission(omission.message, omission.what) for omission in omissions)

    def _writer(self, checked: _CheckedRendering, add_generation_prompt: bool) -> Write:
        def write(conversation: Conversation) -> str:
            fitted = self._fitter.fit(conversation, checked.options)
            return self._template.render(fitted, add_generation_prompt).text

        return write

    def _ranges(
        self, conversation: Conversation, checked: _CheckedRendering, add_generation_prompt: bool
    ) -> list[Range]:
        ranges = [each for learned in checked.learned.values() for each in learned]
        if checked.learned and not ranges:
            raise no_mask_error("the template writes nothing for the assistant")
        in_part = [n for n in checked.learned if has_unlearned_parts(conversation.messages[n])]
        if not in_part:
            return ranges
        write = self._writer(checked, add_generation_prompt)
        return subtract_ranges(ranges, unlearned_parts(conversation, in_part, checked.text, write))


def _with_reasoning_apart(message: Json) -> Json:
    """Moves inline reasoning to its own keys, so that the tags are not written as reply text."""
    content = message.get("content")
    is_inline = isinstance(content, str) and content.lstrip().startswith("<think>")
    if not is_inline or message["role"] != ASSISTANT or "reasoning_content" in message:
        return message
    reasoning, reply = split_inline_reasoning(message["content"])
    keys = REASONING_KEYS if reasoning.strip() else ()
    return message | {"content": reply.lstrip()} | dict.fromkeys(keys, reasoning.strip())


def _answers_in(conversation: Conversation) -> _Answers:
    return tuple([n for n, message in enumerate(conversation.messages) if is_learned(message)])


def _is_earlier_reasoning(omission: Omission, answers: _Answers) -> bool:
    """Returns whether this is an earlier turn's reasoning, which the model would not see either."""
    return omission.what == REASONING and omission.message not in answers


def _postponed(conversation: Conversation, answers: _Answers, omissions: set[Omission]) -> _Answers:
    """Returns the answers that need a shorter conversation. The last message never does.

    The calls and the reply to one question go together, since each is the next one's prompt.
    """
    messages = conversation.messages
    broken = {omission.message for omission in omissions}.intersection(answers) - {
        len(messages) - 1
    }
    postponed = set(broken)
    is_question = [message["role"] not in (ASSISTANT, "tool") for message in messages]
    for _, run in groupby(range(len(messages)), is_question.__getitem__):
        turn = list(run)
        if turn[-1] < len(messages) - 1 and not broken.isdisjoint(turn):
            postponed.update(turn)
    return tuple(answer for answer in answers if answer in postponed)


@lru_cache(maxsize=256)
def _similar_name(name: str, names: frozenset[str]) -> str | None:
    """Returns the name that this one is most likely a misspelling of, or None."""
    return next(iter(get_close_matches(name, sorted(names), n=1, cutoff=0.9)), None)
