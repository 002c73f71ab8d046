"""Who writes the parts: this process's threads, an executor, or a stream's one thread."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from tokmill import _native
from tokmill._base.arguments import native_threads
from tokmill._base.progress import progress_bar
from tokmill._corpus import ordered_pool
from tokmill._corpus.executor import results_from
from tokmill._corpus.reading import ReadTask, read_batches, streams_of
from tokmill._corpus.sources import Source, total_size
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.encoded import Encoded
from tokmill._prepare.encoding import encode_documents
from tokmill._prepare.job import PrepareSettings
from tokmill._prepare.work import Receipt, WorkFolder
from tokmill._prepare.writers import PartWriter, checksums_of

Parts = dict[int, list[Source]]  # by number
Worked = tuple[list[Encoded], ReadStats]

_RECORDS_TO_FIND_FIELDS = 100_000  # so that a typing error does not cost a whole run


def require_fields(job: PrepareSettings, stats: ReadStats) -> None:
    """A record may lack a field, which is then null. But some record must have it."""
    for name in job.required_fields:
        if name not in stats.fields_seen:
            argument = "keep" if name in job.steps.keep else "filters"
            raise ValueError(
                f"`{argument}` names the field {name!r}, and no record so far has it; check its "
                "spelling, or begin with a file that has it"
            )


class _Progress:
    """How far the parts have come, in bytes and in tokens."""

    def __init__(self, job: PrepareSettings) -> None:
        self._max_tokens, self._tokens = job.max_tokens, 0
        self.reading: dict[int, ReadStats] = {}  # by part

    def bytes_read(self) -> int:
        return sum(stats.bytes_read for stats in list(self.reading.values()))

    @property
    def tokens_left(self) -> int | None:
        return None if self._max_tokens is None else self._max_tokens - self._tokens

    def wants_more(self, receipt: Receipt) -> bool:
        """Is given the receipts in order."""
        self._tokens += receipt.toward_limit
        return self._max_tokens is None or self._tokens < self._max_tokens


def write_parts(
    job: PrepareSettings,
    work: WorkFolder,
    parts: Parts,
    executor: Executor | None,
    shows_progress: bool,
) -> None:
    size, progress = total_size(s for sources in parts.values() for s in sources), _Progress(job)
    with progress_bar(shows_progress, "encoding", size, progress.bytes_read):
        if executor is not None:
            _write_elsewhere(job, work, parts, progress, executor)
        elif size is None:  # Ctrl-C could not stop another thread that waits on a pipe
            _write_in_turn(job, work, parts, progress)
        else:
            _write_side_by_side(job, work, parts, progress)


def write_stream(
    job: PrepareSettings, work: WorkFolder, part: int, batches: Iterable[Encoded], stats: ReadStats
) -> Receipt:
    with PartWriter(job, work, part) as writer, ThreadPoolExecutor(1) as disk:
        if receipt := writer.begin():
            return receipt
        writing: Future[bool] | None = None
        for encoded in batches:
            if writing is not None:
                writing.result()
            writing = disk.submit(writer.append, encoded)
            if job.max_tokens is not None and not writing.result():
                break
        if writing is not None:
            writing.result()
        return writer.finish(stats)


def _write_in_turn(
    job: PrepareSettings, work: WorkFolder, parts: Parts, progress: _Progress
) -> None:
    find_cut = job.tokenizer.cut_finder(job.allowed_special)
    for number, sources in parts.items():
        stats = progress.reading[number] = ReadStats()
        batches = read_batches(sources, job.read, stats, find_cut)
        encoded = map(partial(encode_documents, job, stats=stats), batches)
        up_to_the_limit = replace(job, max_tokens=progress.tokens_left)  # it cannot be read again
        if not progress.wants_more(write_stream(up_to_the_limit, work, number, encoded, stats)):
            return


class _Part(ordered_pool.Output[ReadTask, Worked]):
    """One part, as a pool of threads reads, encodes and writes it."""

    receipt: Receipt

    def __init__(
        self,
        job: PrepareSettings,
        work: WorkFolder,
        number: int,
        sources: list[Source],
        stats: ReadStats,
    ) -> None:
        self._job, self._sources, self._stats = job, sources, stats
        self._is_first = sources[0].key == "0" and sources[0].start == 0
        self._writer, self._was_finished = PartWriter(job, work, number), False

    def open(self) -> list[Iterator[ReadTask]]:
        if receipt := self._writer.begin():
            self.receipt, self._was_finished = receipt, True
            self._stats.add(receipt.stats)
            return []
        find_cut = self._job.tokenizer.cut_finder(self._job.allowed_special)
        return streams_of(self._sources, self._job.read, find_cut)

    def work(self, load: ReadTask, _: int) -> Worked:
        batches = [encode_documents(self._job, batch, load.stats) for batch in load.batches()]
        for encoded in batches if self._job.is_split_by_content else ():
            encoded.checksums = checksums_of(encoded)
        return batches, load.stats

    def size_of(self, worked: Worked) -> int:
        return sum(encoded.ids.nbytes + encoded.lengths.nbytes for encoded in worked[0])

    def add(self, worked: Worked) -> bool:
        batches, stats = worked
        self._stats.add(stats)
        if self._is_first and self._writer.records + self._stats.filtered > _RECORDS_TO_FIND_FIELDS:
            require_fields(self._job, self._stats)
        return all(map(self._writer.append, batches))

    def finish(self) -> None:
        if not self._was_finished:
            self.receipt = self._writer.finish(self._stats)

    def close(self) -> None:
        self._writer.close()


def _write_side_by_side(
    job: PrepareSettings, work: WorkFolder, parts: Parts, progress: _Progress
) -> list[Receipt]:
    threads = _native.thread_count(native_threads(job.num_threads))
    for_one_thread, receipts = replace(job, num_threads=1), []

    def outputs() -> Iterator[_Part]:
        for number, sources in parts.items():
            stats = progress.reading[number] = ReadStats()
            yield _Part(for_one_thread, work, number, sources, stats)

    def wants_more(part: _Part) -> bool:
        receipts.append(part.receipt)
        return progress.wants_more(part.receipt)

    ordered_pool.run(outputs(), threads, wants_more)
    return receipts


def _write_one(
    job: PrepareSettings, work: WorkFolder, number: int, sources: list[Source]
) -> Receipt:
    return _write_side_by_side(job, work, {number: sources}, _Progress(job))[0]


def _write_elsewhere(
    job: PrepareSettings, work: WorkFolder, parts: Parts, progress: _Progress, executor: Executor
) -> None:
    calls = (partial(_write_one, job, work, number, sources) for number, sources in parts.items())
    finished: dict[int, Future[Receipt]] = {}
    settled = 0
    with results_from(executor, calls) as results:
        for index, future in results:
            finished[index] = future
            # With a limit, a failure in a part that turns out not to be needed does not count.
            if job.max_tokens is None or future.exception() is None:
                progress.reading[index] = future.result().stats
            while settled in finished:
                if not progress.wants_more(finished.pop(settled).result()):
                    return
                settled += 1
