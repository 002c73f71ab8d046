"""What a model puts around a text, or around a pair of texts, when it is asked to."""

from __future__ import annotations

from tokmill._base.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


class Slot(Record):
    """A place in a template: either some ids, or one of the texts."""

    ids: tuple[int, ...] = ()
    text: str = ""  # "A" for the first text, and "B" for the second
    type_id: int = 0


class PostProcessor(Record):
    single: tuple[Slot, ...] = (Slot(text="A"),)
    pair: tuple[Slot, ...] = (Slot(text="A"), Slot(text="B", type_id=1))
    # These two bear only on the offsets that tokenizers gives.
    trims_offsets: bool = False
    spares_first_space: bool = False

    @classmethod
    def wrapping(cls, before: Iterable[int], after: Iterable[int]) -> PostProcessor:
        """Returns one that puts the same ids around each text."""
        opening, closing = [Slot(ids=(i,)) for i in before], [Slot(ids=(i,)) for i in after]
        first = (*opening, Slot(text="A"), *closing)
        second = [slot.replace(type_id=1) for slot in (*opening, Slot(text="B"), *closing)]
        return cls(single=first, pair=(*first, *second)) if opening or closing else cls()

    def around(self) -> tuple[list[int], list[int]]:
        """Returns the ids that go before one text, and those that go after it."""
        texts = [slot.text for slot in self.single]
        if "".join(texts) != "A":
            raise ValueError("this model's post-processor does not hold the text exactly once")
        before, after = self.single[: texts.index("A")], self.single[texts.index("A") + 1 :]
        return [i for slot in before for i in slot.ids], [i for slot in after for i in slot.ids]
