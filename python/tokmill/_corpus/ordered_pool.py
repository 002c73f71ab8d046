"""Runs a job on several threads, with the results and the errors of running it on one.

A job is some *outputs*, each fed by some *lanes*, each of which yields *raw_blocks*. A lane is read by
one thread at a time, and an output takes its results in order. All else happens side by side.

Every thread does the same: it reads a raw_block from the first lane that is free, works on it while it
is still in the processor's cache, and hands on whatever results are now next in order.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

RawBlock = TypeVar("RawBlock")
Result = TypeVar("Result")

WAITING_BYTES = 32 << 20  # for each thread: of results whose turn has not come
_LARGE_BLOCK = 16 << 20


_of_this_thread = threading.local()


def raise_if_cancelled() -> None:
    """Slow work calls this now and then, so that Ctrl-C does not wait for it."""
    run = getattr(_of_this_thread, "run", None)
    if run is not None and run._is_over:
        raise CancelledError


class Output(Generic[RawBlock, Result]):
    """Its methods are called by any thread, and only `work` by several at once."""

    def open(self) -> Iterable[Iterator[RawBlock]]:
        """Returns the lanes."""
        raise NotImplementedError

    def work(self, raw_block: RawBlock, thread: int, /) -> Result:
        raise NotImplementedError

    def size_of(self, result: Result, /) -> int:
        return 0

    def add(self, result: Result, /) -> bool:
        """Returns whether more is wanted."""
        raise NotImplementedError

    def finish(self) -> None:
        """Is called if nothing has failed."""

    def close(self) -> None:
        """Is called in any case."""


@dataclass
class _Slot:
    """A result's place in the order."""

    is_ready: bool = False
    results: list[Any] = field(default_factory=list)  # none, at the end of a lane
    error: BaseException | None = None
    size: int = 0


@dataclass
class _Stream:
    raw_blocks: Iterator[Any]
    slots: deque[_Slot] = field(default_factory=deque)
    is_busy: bool = False
    has_ended: bool = False


@dataclass(eq=False)
class _Progress:
    """How far one output has come."""

    number: int
    output: Output[Any, Any]
    unread: deque[Iterator[Any]] = field(default_factory=deque)
    lanes: deque[_Stream] = field(default_factory=deque)  # begun, and not yet all handed on
    reading: list[_Stream] = field(default_factory=list)  # those of them that have not ended
    is_busy: bool = True  # being opened, or taking a result
    is_over: bool = False

    def next_in_order(self) -> _Slot | None:
        while self.lanes and self.lanes[0].has_ended and not self.lanes[0].slots:
            self.lanes.popleft()
        slots = self.lanes[0].slots if self.lanes else None
        return slots.popleft() if slots and slots[0].is_ready else None


def run(
    outputs: Iterable[Output[Any, Any]],
    threads: int,
    wants_more: Callable[[Any], bool] = lambda _: True,
) -> None:
    """`wants_more` is shown each finished output, in order, and can end the job there."""
    # glibc gives freed blocks back to the system, to fault them in again, unless it has seen a
    # larger one freed. This one's pages are never touched.
    bytes(_LARGE_BLOCK)
    _Run(iter(outputs), threads, wants_more).to_the_end()


class _Run:
    def __init__(
        self, outputs: Iterator[Output[Any, Any]], threads: int, wants_more: Callable[[Any], bool]
    ) -> None:
        self._outputs, self._threads, self._wants_more = enumerate(outputs), threads, wants_more
        self._changed = threading.Condition(threading.Lock())  # which guards all that follows
        self._helpers: list[threading.Thread] = []
        self._begun: list[_Progress] = []
        self._ended: dict[int, tuple[Output[Any, Any], BaseException | None]] = {}
        self._settled = 0  # the outputs before this one are finished
        self._first_failure = float("inf")  # nothing after this output is worth doing
        self._waiting_bytes = 0
        self._is_over = False
        self._error: BaseException | None = None

    def to_the_end(self) -> None:
        with ExitStack() as afterwards:
            afterwards.callback(self._close_unfinished)
            afterwards.callback(self._stop_helpers)
            self._serve(thread=0)
        if self._error is not None:
            raise self._error

    def _stop_helpers(self) -> None:
        with self._changed:
            self._end_job(None)
        for helper in self._helpers:
            helper.join()

    def _close_unfinished(self) -> None:
        with ExitStack() as closing:
            for progress in self._begun:
                progress.reading.clear()
                progress.lanes.clear()
                closing.callback(progress.output.close)

    def _end_job(self, error: BaseException | None) -> None:
        if not self._is_over:
            self._is_over, self._error = True, error
        self._changed.notify_all()

    def _help(self, thread: int) -> None:
        _of_this_thread.run = self
        try:
            self._serve(thread)
        except BaseException as error:  # or the others would wait for this thread for ever
            with self._changed:
                self._end_job(error)

    def _serve(self, thread: int) -> None:
        while claimed := self._claim():
            progress, lane = claimed
            if lane is None:
                self._open(progress)
            else:
                self._take_parcel(progress, lane, thread)
            self._hand_on(progress)

    def _claim(self) -> tuple[_Progress, _Stream | None] | None:
        """Returns a lane to read, or an output to open, or None when the job is over."""
        with self._changed:
            while not self._is_over:
                has_room = self._waiting_bytes < WAITING_BYTES * self._threads
                for progress in self._begun:
                    if lane := self._free_lane(progress, has_room):
                        lane.is_busy = True
                        return progress, lane
                if self._may_open() and (numbered := next(self._outputs, None)):
                    self._begun.append(_Progress(*numbered))
                    return self._begun[-1], None
                if not self._begun:
                    self._end_job(None)
                else:
                    self._changed.wait()
        return None

    def _may_open(self) -> bool:
        return self._first_failure == float("inf") and len(self._begun) < 2 * self._threads

    def _free_lane(self, progress: _Progress, has_room: bool) -> _Stream | None:
        if progress.is_over or progress.number > self._first_failure:
            return None
        for lane in progress.reading:
            makes_room = lane is progress.lanes[0] and len(lane.slots) < self._threads
            if not lane.is_busy and (has_room or makes_room):
                return lane
        if not progress.unread or (progress.lanes and not has_room):
            return None
        lane = _Stream(progress.unread.popleft())
        progress.lanes.append(lane)
        progress.reading.append(lane)
        return lane

    def _open(self, progress: _Progress) -> None:
        try:
            lanes = list(progress.output.open())
        except Exception as error:
            self._end_output(progress, error)
            return
        with self._changed:
            progress.unread.extend(lanes)
            progress.is_busy = False
            self._changed.notify_all()

    def _take_parcel(self, progress: _Progress, lane: _Stream, thread: int) -> None:
        slot, raw_block = _Slot(), None
        self._add_helper()
        try:
            raw_block = next(lane.raw_blocks, None)
        except Exception as error:
            slot.error = error
        with self._changed:
            lane.slots.append(slot)
            lane.is_busy, lane.has_ended = False, raw_block is None
            if lane.has_ended:
                progress.reading.remove(lane)
            self._changed.notify()
        try:
            if raw_block is not None:
                slot.results.append(progress.output.work(raw_block, thread))
                slot.size = progress.output.size_of(slot.results[0])
        except Exception as error:
            slot.error = error
        with self._changed:
            slot.is_ready = True
            self._waiting_bytes += 0 if progress.is_over else slot.size

    def _add_helper(self) -> None:
        """Threads start as the work comes, so that a small job starts few."""
        with self._changed:
            number = len(self._helpers) + 1
            if number < self._threads and not self._is_over:
                helper = threading.Thread(target=self._help, args=[number], daemon=True)
                helper.start()
                self._helpers.append(helper)

    def _hand_on(self, progress: _Progress) -> None:
        while True:
            with self._changed:
                if progress.is_busy or self._is_over:
                    return
                slot = progress.next_in_order()
                if slot is None and (progress.lanes or progress.unread):
                    self._changed.notify()  # another lane may now be first
                    return
                progress.is_busy = True
                self._waiting_bytes -= slot.size if slot else 0
            if not self._add_or_finish(progress, slot):
                return
            with self._changed:
                progress.is_busy = False
                self._changed.notify()

    def _add_or_finish(self, progress: _Progress, slot: _Slot | None) -> bool:
        """Returns whether the output goes on."""
        try:
            if slot is not None and slot.error is not None:
                raise slot.error
            if slot is not None and all(map(progress.output.add, slot.results)):
                return True
            progress.output.finish()
        except Exception as error:
            self._end_output(progress, error)
        else:
            self._end_output(progress, None)
        return False

    def _end_output(self, progress: _Progress, error: BaseException | None) -> None:
        with self._changed:
            progress.is_over = True
            slots = (slot for lane in progress.lanes for slot in lane.slots)
            self._waiting_bytes -= sum(slot.size for slot in slots if slot.is_ready)
        try:
            progress.output.close()
        except Exception as failure:
            error = error or failure
        with self._changed:
            self._begun.remove(progress)
            self._ended[progress.number] = progress.output, error
            if error is not None:
                self._first_failure = min(self._first_failure, progress.number)
            self._settle()
            self._changed.notify_all()

    def _settle(self) -> None:
        while not self._is_over and self._settled in self._ended:
            output, error = self._ended.pop(self._settled)
            self._settled += 1
            if error is not None or not self._wants_more(output):
                self._end_job(error)
