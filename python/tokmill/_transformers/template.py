"""A backend's post-processor, laid out for building rows."""

from __future__ import annotations

from tokmill._base.stored import Json
from tokmill._formats.huggingface.post_processor import read_post_processor
from tokmill._formats.huggingface.steps import steps_of
from tokmill._tokenizer.post_processor import Slot


class Template:
    def __init__(self, content: Json, pickled: bytes) -> None:
        """`content` has the post-processor as a tokenizer.json does. `pickled` is its pickle."""
        self.processor = processor = read_post_processor(content)
        self.pickled = pickled
        self.before, self.after = processor.around()
        if sorted("".join(slot.text for slot in processor.pair)) != ["A", "B"]:
            raise ValueError("its post-processor does not hold each text of a pair exactly once")
        kinds = [step["type"] for step in steps_of(content, "post_processor")]
        self.is_roberta = "RobertaProcessing" in kinds
        # Otherwise offsets are trimmed twice, or trimmed after the special tokens have joined them.
        self.trims_plainly = (
            kinds.count("ByteLevel") + self.is_roberta < 2 and "ByteLevel" not in kinds[1:]
        )
        self.has_types = any(slot.type_id for slot in processor.single)

    def slots(self, is_pair: bool, add_special_tokens: bool) -> list[Slot]:
        slots = self.processor.pair if is_pair else self.processor.single
        return [slot for slot in slots if slot.text or add_special_tokens]
