"""Writes a plan's parts: on a pool of threads, on an executor, or in sequence for a stream."""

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
from tokmill._prepare.settings import PrepareSettings
from tokmill._prepare.work_folder import Receipt, WorkFolder
from tokmill._prepare.writers import PartWriter, checksums_of

Parts = dict[int, list[Source]]  # by number
_TaskResult = tuple[list[Encoded], ReadStats]

_RECORDS_TO_FIND_FIELDS = 100_000  # so that a typo in a field's name does not cost a whole run


def require_fields(settings: PrepareSettings, stats: ReadStats) -> None:
    """Raises if no record so far has a field that `keep` or `filters` names.

    A single record may lack the field, which then counts as null.
    """
    for name in settings.required_fields:
        if name not in stats.fields_seen:
            argument = "keep" if name in settings.steps.keep else "filters"
            raise ValueError(
                f"`{argument}` names the field {name!r}, and no record so far has it; check its "
                "spelling, or begin with a file that has it"
            )


class _Progress:
    """The bytes read and the tokens written so far, over all parts."""

    def __init__(self, settings: PrepareSettings) -> None:
        self._max_tokens = settings.max_tokens
        self._tokens = 0
        self.stats_by_part: dict[int, ReadStats] = {}

    def bytes_read(self) -> int:
        return sum(stats.bytes_read for stats in list(self.stats_by_part.values()))

    @property
    def tokens_left(self) -> int | None:
        return None if self._max_tokens is None else self._max_tokens - self._tokens

    def wants_more(self, receipt: Receipt) -> bool:
        """Counts a receipt, and returns whether more parts are needed. Call it in part order."""
        self._tokens += receipt.toward_limit
        return self._max_tokens is None or self._tokens < self._max_tokens


def write_parts(
    settings: PrepareSettings,
    work_folder: WorkFolder,
    parts: Parts,
    executor: Executor | None,
    shows_progress: bool,
) -> None:
    """Writes the parts that have no receipt yet, until `max_tokens` is reached."""
    size = total_size(source for sources in parts.values() for source in sources)
    progress = _Progress(settings)
    with progress_bar(shows_progress, "encoding", size, progress.bytes_read):
        if executor is not None:
            _write_on_executor(settings, work_folder, parts, progress, executor)
        elif size is None:  # Ctrl-C could not stop another thread that waits on a pipe
            _write_sequentially(settings, work_folder, parts, progress)
        else:
            _write_on_threads(settings, work_folder, parts, progress)


def write_stream(
    settings: PrepareSettings,
    work_folder: WorkFolder,
    part: int,
    batches: Iterable[Encoded],
    stats: ReadStats,
) -> Receipt:
    """Writes one part from `batches`. A second thread writes while the next batch is made."""
    with PartWriter(settings, work_folder, part) as writer, ThreadPoolExecutor(1) as disk:
        if receipt := writer.begin():
            return receipt
        writing: Future[bool] | None = None
        for encoded in batches:
            if writing is not None:
                writing.result()
            writing = disk.submit(writer.append, encoded)
            if settings.max_tokens is not None and not writing.result():
                break
        if writing is not None:
            writing.result()
        return writer.finish(stats)


def _write_sequentially(
    settings: PrepareSettings, work_folder: WorkFolder, parts: Parts, progress: _Progress
) -> None:
    find_cut = settings.tokenizer.cut_finder(settings.allowed_special)
    for number, sources in parts.items():
        stats = progress.stats_by_part[number] = ReadStats()
        batches = read_batches(sources, settings.read, stats, find_cut)
        encoded = map(partial(encode_documents, settings, stats=stats), batches)
        # A pipe cannot be read again, so each part must stop at the exact limit the first time.
        limited = replace(settings, max_tokens=progress.tokens_left)
        if not progress.wants_more(write_stream(limited, work_folder, number, encoded, stats)):
            return


class _Part(ordered_pool.Output[ReadTask, _TaskResult]):
    """One part, which a pool of threads reads, encodes and writes."""

    receipt: Receipt

    def __init__(
        self,
        settings: PrepareSettings,
        work_folder: WorkFolder,
        number: int,
        sources: list[Source],
        stats: ReadStats,
    ) -> None:
        self._settings = settings
        self._sources = sources
        self._stats = stats
        self._is_first = sources[0].key == "0" and sources[0].start == 0
        self._writer = PartWriter(settings, work_folder, number)
        self._was_finished = False

    def open(self) -> list[Iterator[ReadTask]]:
        if receipt := self._writer.begin():
            self.receipt = receipt
            self._was_finished = True
            self._stats.add(receipt.stats)
            return []
        find_cut = self._settings.tokenizer.cut_finder(self._settings.allowed_special)
        return streams_of(self._sources, self._settings.read, find_cut)

    def work(self, task: ReadTask, _: int) -> _TaskResult:
        batches = [encode_documents(self._settings, batch, task.stats) for batch in task.batches()]
        if self._settings.is_split_by_content:
            for encoded in batches:
                encoded.checksums = checksums_of(encoded)
        return batches, task.stats

    def size_of(self, result: _TaskResult) -> int:
        return sum(encoded.ids.nbytes + encoded.lengths.nbytes for encoded in result[0])

    def add(self, result: _TaskResult) -> bool:
        batches, stats = result
        self._stats.add(stats)
        if self._is_first and self._writer.records + self._stats.filtered > _RECORDS_TO_FIND_FIELDS:
            require_fields(self._settings, self._stats)
        return all(map(self._writer.append, batches))

    def finish(self) -> None:
        if not self._was_finished:
            self.receipt = self._writer.finish(self._stats)

    def close(self) -> None:
        self._writer.close()


def _write_on_threads(
    settings: PrepareSettings, work_folder: WorkFolder, parts: Parts, progress: _Progress
) -> list[Receipt]:
    threads = _native.thread_count(native_threads(settings.num_threads))
    for_one_thread = replace(settings, num_threads=1)
    receipts = []

    def outputs() -> Iterator[_Part]:
        for number, sources in parts.items():
            stats = progress.stats_by_part[number] = ReadStats()
            yield _Part(for_one_thread, work_folder, number, sources, stats)

    def wants_more(part: _Part) -> bool:
        receipts.append(part.receipt)
        return progress.wants_more(part.receipt)

    ordered_pool.run(outputs(), threads, wants_more)
    return receipts


def _write_one(
    settings: PrepareSettings, work_folder: WorkFolder, number: int, sources: list[Source]
) -> Receipt:
    return _write_on_threads(settings, work_folder, {number: sources}, _Progress(settings))[0]


def _write_on_executor(
    settings: PrepareSettings,
    work_folder: WorkFolder,
    parts: Parts,
    progress: _Progress,
    executor: Executor,
) -> None:
    calls = (
        partial(_write_one, settings, work_folder, number, sources)
        for number, sources in parts.items()
    )
    finished: dict[int, Future[Receipt]] = {}
    next_index = 0
    with results_from(executor, calls) as results:
        for index, future in results:
            finished[index] = future
            # With a limit, a failure in a part that turns out not to be needed does not count.
            if settings.max_tokens is None or future.exception() is None:
                progress.stats_by_part[index] = future.result().stats
            while next_index in finished:
                if not progress.wants_more(finished.pop(next_index).result()):
                    return
                next_index += 1
