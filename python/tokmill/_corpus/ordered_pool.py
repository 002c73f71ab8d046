"""A thread pool that gives the same results and errors as a run on one thread.

A job is a sequence of *outputs*. Each output is fed by some *streams*, and each stream yields
*tasks*. A stream is read by one thread at a time, and an output receives its results in order.
Everything else happens in parallel.

Every thread runs the same loop: it reads a task from the first free stream, works on it while it is
still in the processor's cache, and delivers any results that are now next in order.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

WAITING_BYTES = 32 << 20  # the limit, per thread, on results that wait for earlier ones
_LARGE_ALLOCATION = 16 << 20


_thread_state = threading.local()


def raise_if_cancelled() -> None:
    """Raises if this thread's job is over. Slow work calls it, so that Ctrl-C need not wait."""
    run = getattr(_thread_state, "run", None)
    if run is not None and run._is_over:
        raise CancelledError


class Output(Generic[Task, Result]):
    """Turns tasks into results, and receives those results in order.

    Any thread may call its methods, but only `work` is called by several threads at once.
    """

    def open(self) -> Iterable[Iterator[Task]]:
        """Returns the streams of tasks, in order."""
        raise NotImplementedError

    def work(self, task: Task, thread: int, /) -> Result:
        raise NotImplementedError

    def size_of(self, result: Result, /) -> int:
        """Returns the bytes that a result holds while it waits for its turn."""
        return 0

    def add(self, result: Result, /) -> bool:
        """Receives the next result in order. Returns whether more are wanted."""
        raise NotImplementedError

    def finish(self) -> None:
        """Completes the output. The pool calls this only if nothing has failed."""

    def close(self) -> None:
        """Releases resources. The pool calls this whether or not something has failed."""


@dataclass
class _Slot:
    """A result's place in the order."""

    is_ready: bool = False
    results: list[Any] = field(default_factory=list)  # one result, or none at the end of a stream
    error: BaseException | None = None
    size: int = 0


@dataclass
class _Stream:
    """An iterator of tasks, and the slots of its results that are not yet delivered."""

    tasks: Iterator[Any]
    slots: deque[_Slot] = field(default_factory=deque)
    is_busy: bool = False
    has_ended: bool = False


@dataclass(eq=False)
class _OutputState:
    """The state of one output that has been started."""

    number: int
    output: Output[Any, Any]
    unread: deque[Iterator[Any]] = field(default_factory=deque)
    streams: deque[_Stream] = field(default_factory=deque)  # started, and not yet fully delivered
    reading: list[_Stream] = field(default_factory=list)  # the started streams that have not ended
    is_busy: bool = True  # being opened, or taking a result
    is_over: bool = False

    def next_in_order(self) -> _Slot | None:
        while self.streams and self.streams[0].has_ended and not self.streams[0].slots:
            self.streams.popleft()
        slots = self.streams[0].slots if self.streams else None
        return slots.popleft() if slots and slots[0].is_ready else None


def run(
    outputs: Iterable[Output[Any, Any]],
    threads: int,
    wants_more: Callable[[Any], bool] = lambda _: True,
) -> None:
    """Runs the outputs on up to `threads` threads, one of which is the caller's.

    `wants_more` receives each finished output, in order, and ends the job by returning False.
    """
    # glibc gives freed blocks back to the system, to fault them in again, unless it has seen a
    # larger one freed. This one's pages are never touched.
    bytes(_LARGE_ALLOCATION)
    _Run(iter(outputs), threads, wants_more).execute()


class _Run:
    """One job's threads and the state that they share."""

    def __init__(
        self, outputs: Iterator[Output[Any, Any]], threads: int, wants_more: Callable[[Any], bool]
    ) -> None:
        self._outputs = enumerate(outputs)
        self._threads = threads
        self._wants_more = wants_more
        self._changed = threading.Condition(threading.Lock())  # It guards all the fields below.
        self._workers: list[threading.Thread] = []
        self._active: list[_OutputState] = []
        self._ended: dict[int, tuple[Output[Any, Any], BaseException | None]] = {}
        self._next_to_report = 0  # the outputs before this one are finished
        self._first_failure = float("inf")  # nothing after this output is worth doing
        self._waiting_bytes = 0
        self._is_over = False
        self._error: BaseException | None = None

    def execute(self) -> None:
        with ExitStack() as afterwards:
            afterwards.callback(self._close_unfinished)
            afterwards.callback(self._stop_workers)
            self._work_loop(thread=0)
        if self._error is not None:
            raise self._error

    def _stop_workers(self) -> None:
        with self._changed:
            self._end_job(None)
        for worker in self._workers:
            worker.join()

    def _close_unfinished(self) -> None:
        with ExitStack() as closing:
            for state in self._active:
                state.reading.clear()
                state.streams.clear()
                closing.callback(state.output.close)

    def _end_job(self, error: BaseException | None) -> None:
        if not self._is_over:
            self._is_over, self._error = True, error
        self._changed.notify_all()

    def _worker_main(self, thread: int) -> None:
        _thread_state.run = self
        try:
            self._work_loop(thread)
        except BaseException as error:  # The other threads must not wait for this one for ever.
            with self._changed:
                self._end_job(error)

    def _work_loop(self, thread: int) -> None:
        while claimed := self._claim():
            state, stream = claimed
            if stream is None:
                self._open(state)
            else:
                self._run_task(state, stream, thread)
            self._deliver(state)

    def _claim(self) -> tuple[_OutputState, _Stream | None] | None:
        """Waits for work. Returns an output and its stream to read, or None when the job is over.

        The stream is None if the output has yet to be opened.
        """
        with self._changed:
            while not self._is_over:
                has_room = self._waiting_bytes < WAITING_BYTES * self._threads
                for state in self._active:
                    if stream := self._free_stream(state, has_room):
                        stream.is_busy = True
                        return state, stream
                if self._may_open() and (numbered := next(self._outputs, None)):
                    self._active.append(_OutputState(*numbered))
                    return self._active[-1], None
                if not self._active:
                    self._end_job(None)
                else:
                    self._changed.wait()
        return None

    def _may_open(self) -> bool:
        return self._first_failure == float("inf") and len(self._active) < 2 * self._threads

    def _free_stream(self, state: _OutputState, has_room: bool) -> _Stream | None:
        """Returns a stream that may be read now, if there is one.

        Without room, only the first stream may be read, since its results free the others.
        """
        if state.is_over or state.number > self._first_failure:
            return None
        for stream in state.reading:
            makes_room = stream is state.streams[0] and len(stream.slots) < self._threads
            if not stream.is_busy and (has_room or makes_room):
                return stream
        if not state.unread or (state.streams and not has_room):
            return None
        stream = _Stream(state.unread.popleft())
        state.streams.append(stream)
        state.reading.append(stream)
        return stream

    def _open(self, state: _OutputState) -> None:
        try:
            streams = list(state.output.open())
        except Exception as error:
            self._end_output(state, error)
            return
        with self._changed:
            state.unread.extend(streams)
            state.is_busy = False
            self._changed.notify_all()

    def _run_task(self, state: _OutputState, stream: _Stream, thread: int) -> None:
        slot, task = _Slot(), None
        self._add_worker()
        try:
            task = next(stream.tasks, None)
        except Exception as error:
            slot.error = error
        with self._changed:
            stream.slots.append(slot)
            stream.is_busy, stream.has_ended = False, task is None
            if stream.has_ended:
                state.reading.remove(stream)
            self._changed.notify()
        try:
            if task is not None:
                slot.results.append(state.output.work(task, thread))
                slot.size = state.output.size_of(slot.results[0])
        except Exception as error:
            slot.error = error
        with self._changed:
            slot.is_ready = True
            self._waiting_bytes += 0 if state.is_over else slot.size

    def _add_worker(self) -> None:
        """Starts one more thread, if allowed. A small job thus starts only a few."""
        with self._changed:
            number = len(self._workers) + 1
            if number < self._threads and not self._is_over:
                worker = threading.Thread(target=self._worker_main, args=[number], daemon=True)
                worker.start()
                self._workers.append(worker)

    def _deliver(self, state: _OutputState) -> None:
        """Gives an output each of its results that is ready and next in order."""
        while True:
            with self._changed:
                if state.is_busy or self._is_over:
                    return
                slot = state.next_in_order()
                if slot is None and (state.streams or state.unread):
                    self._changed.notify()  # another stream may now be first
                    return
                state.is_busy = True
                self._waiting_bytes -= slot.size if slot else 0
            if not self._add_or_finish(state, slot):
                return
            with self._changed:
                state.is_busy = False
                self._changed.notify()

    def _add_or_finish(self, state: _OutputState, slot: _Slot | None) -> bool:
        """Adds a slot's result, or finishes the output. Returns whether the output goes on."""
        try:
            if slot is not None and slot.error is not None:
                raise slot.error
            if slot is not None and all(map(state.output.add, slot.results)):
                return True
            state.output.finish()
        except Exception as error:
            self._end_output(state, error)
        else:
            self._end_output(state, None)
        return False

    def _end_output(self, state: _OutputState, error: BaseException | None) -> None:
        with self._changed:
            state.is_over = True
            slots = (slot for stream in state.streams for slot in stream.slots)
            self._waiting_bytes -= sum(slot.size for slot in slots if slot.is_ready)
        try:
            state.output.close()
        except Exception as failure:
            error = error or failure
        with self._changed:
            self._active.remove(state)
            self._ended[state.number] = state.output, error
            if error is not None:
                self._first_failure = min(self._first_failure, state.number)
            self._report_ended()
            self._changed.notify_all()

    def _report_ended(self) -> None:
        """Reports the ended outputs in order.

        An error or a False from `wants_more` ends the job.
        """
        while not self._is_over and self._next_to_report in self._ended:
            output, error = self._ended.pop(self._next_to_report)
            self._next_to_report += 1
            if error is not None or not self._wants_more(output):
                self._end_job(error)
