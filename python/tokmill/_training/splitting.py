"""How text becomes the pieces that are counted, for each stage of training."""

from __future__ import annotations

from tokmill import _native
from tokmill._base.record import Record
from tokmill._facade import definition_of
from tokmill._patterns.known import SUPERWORDS
from tokmill._tokenizer.added import AddedTokenChoices
from tokmill._tokenizer.definition import AddedToken
from tokmill._tokenizer.pipeline import compile_pipeline
from tokmill._tokenizer.stages.split import Split
from tokmill._tokenizer.stages.stage import Normalizer, PreTokenizer
from tokmill._training.settings import Settings

SUPERWORD_SPLITS = (Split.keeping(SUPERWORDS),)


class Splitting(Record):
    """It holds no vocabulary, so it is cheap to send to other machines."""

    normalizers: tuple[Normalizer, ...] = ()
    pre_tokenizers: tuple[PreTokenizer, ...]
    added_tokens: tuple[AddedToken, ...]  # they divide the text, and are not counted

    def compile(self) -> tuple[_native.Pipeline, _native.AddedTokens]:
        added = AddedTokenChoices(self.added_tokens, self.normalizers).get("all")
        return compile_pipeline(self.normalizers, self.pre_tokenizers), added


def splittings_for(settings: Settings) -> list[Splitting]:
    specials = tuple(AddedToken(text=text, id=0) for text in settings.special_tokens)
    if settings.base_encoding is None:
        stages = [settings.splits]
        if settings.superwords_from is not None:
            stages.append(SUPERWORD_SPLITS)
        return [
            Splitting(
                normalizers=settings.normalizers, pre_tokenizers=splits, added_tokens=specials
            )
            for splits in stages
        ]

    base = definition_of(settings.base_encoding)
    steps = base.pre_tokenizers
    if not any(isinstance(step, Split) for step in steps):
        steps = (*steps, _word_split(base.space_mark))
    added = (*base.added_tokens, *specials)
    return [Splitting(normalizers=base.normalizers, pre_tokenizers=steps, added_tokens=added)]


def _word_split(space_mark: str) -> Split:
    """Models such as Llama 2 have no pattern, but their trainer kept words and digits apart."""
    mark = rf"\x{{{ord(space_mark):X}}}"
    word, other = r"[\p{L}\p{M}]+", rf"[^{mark}\s\p{{L}}\p{{M}}\p{{N}}]+"
    blanks = rf"[{mark}\s]+(?![^{mark}\s])|[{mark}\s]"
    return Split(pattern=rf"{mark}?{word}|\p{{N}}|{mark}?{other}|{blanks}")
