"""Which batches of a pass fall to a worker. DataLoader takes one from each worker in turn."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokmill._batches.cursor import Cursor


@dataclass
class Turns:
    """A step has one turn, or one for each rank if the ranks are dealt to after the workers."""

    pass_end: int  # the step after the last. In a worker, the cursor may have left the pass
    turn: int = 0  # within the cursor's step

    @classmethod
    def starting_at(cls, cursor: Cursor) -> Turns:
        return cls(cursor.order.pass_at(cursor.step).steps.stop)

    @classmethod
    def saved_in(cls, state: Mapping[str, Any], cursor: Cursor) -> Turns:
        end, turn = state.get("pass_end"), state.get("turn")
        return cls(end, turn) if type(end) is type(turn) is int else cls.starting_at(cursor)

    def state(self) -> dict[str, int]:
        return {"pass_end": self.pass_end, "turn": self.turn}

    def take(
        self, cursor: Cursor, ranks_by_turn: Sequence[range], worker: int, workers: int
    ) -> Iterator[tuple[int, range]]:
        """Yields steps with the ranks to serve. The cursor moves first, for a state saved then."""
        turns = len(ranks_by_turn)
        while True:
            steps_ahead, own_turn = divmod(self.turn + worker, turns)
            step = cursor.step + steps_ahead
            if step >= self.pass_end:
                break
            steps_done, self.turn = divmod(self.turn + workers, turns)
            cursor.step = min(cursor.step + steps_done, self.pass_end)
            yield step, ranks_by_turn[own_turn]
        cursor.step, self.turn = self.pass_end, 0
