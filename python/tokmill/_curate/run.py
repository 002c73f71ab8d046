"""One call of `curate`: it runs each step's tasks, and decides between them what is removed."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.arguments import native_threads
from tokmill._base.files import StrPath
from tokmill._base.progress import progress_bar
from tokmill._corpus.executor import results_from
from tokmill._corpus.stats import ReadStats
from tokmill._curate.corpus import Numbers, runs_from
from tokmill._curate.evaluation import read_items
from tokmill._curate.plan import CurationPlan, Settings
from tokmill._curate.step_files import Publish, read_group, write_groups
from tokmill._curate.tasks import (
    BAND_PAIRS,
    CANDIDATES,
    EQUAL_PAIRS,
    ITEMS,
    KEYS,
    MATCHES,
    PAIRS,
    REMOVED,
    SHUFFLED,
    Tasks,
    rows_in,
)
from tokmill._prepare.work_folder import WorkFolder, receipt_name
from tokmill._prepare.workspace import Destination, Workspace
from tokmill._store import removed
from tokmill._store.manifest import VALIDATION
from tokmill._store.removed import Reason, RemovedDocuments
from tokmill._store.storage import LocalStorage, Storage
from tokmill._store.token_store import TokenStore, data_of
from tokmill._store.tokmill_data import TokmillData

Stores: TypeAlias = "TokenStore | StrPath | Iterable[TokenStore | StrPath]"

_WAITING_THREADS = 3  # which wait for the disk or the bucket, while others have the cores


def curate(
    stores: Stores,
    out: StrPath,
    duplicates: Literal["exact", "near", "keep"] = "exact",
    similarity: float = 0.8,
    decontaminate: Any = (),
    ngram: int = 13,
    shuffle: bool = False,
    seed: int = 0,
    executor: Executor | None = None,
    *,
    min_words: int = 8,
    num_threads: int | None = None,
    overwrite: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> TokenStore:
    """Writes a new store without duplicates or evaluation items, and opens it.

    Its `removed` says why each document was removed. The same call resumes an interrupted run.

    >>> raw = tokmill.prepare_from_iterator(["Hi", "Bye", "Hi"], "raw")
    >>> tokmill.curate(raw, "clean").removed[0]
    Removed(store=0, document=2, reason='exact duplicate', match=Document(store=0, document=0))

    Args:
        stores: A TokenStore, its path or its URL, or several of them. They are never changed.
        out: A new or empty folder, or a URL.
        duplicates: "exact" removes equal documents, "near" similar ones too, and "keep" neither.
            The first of each group is kept. A copy of a held-out document is always removed.
        similarity: For "near": the least Jaccard similarity of two documents' word 5-grams.
        decontaminate: Evaluation sets: paths, records, or collections of records such as a
            Dataset. Each string in a record is an item.
        ngram: A document is removed if it shares this many words in a row with an item.
        shuffle: Put the training records in a random order.
        seed: Decides that order.
        executor: Runs the tasks in other processes, or on machines that reach the stores.
        min_words: An item of fewer than `ngram` words is matched whole, if it has this many.
        num_threads: How many cores to use, where there is no `executor`; all by default.
        overwrite: Replace a store that is at `out`. It stays whole until the new one is.
        storage_options: For URLs: fsspec's options.
        progress: Show progress bars.
    """
    settings = Settings(
        duplicates=duplicates,
        similarity=similarity,
        ngram=ngram,
        min_words=min_words,
        shuffle=shuffle,
        seed=seed,
    )
    run = Curation(
        stores,
        settings,
        decontaminate,
        executor=executor,
        num_threads=num_threads,
        storage_options=storage_options,
        progress=progress,
    )
    return run.write(out, overwrite)


class _Removals(NamedTuple):
    """Some records to remove, each with its reason and the record or item that it matched."""

    records: Numbers
    reasons: NDArray[np.uint8]
    matches: Numbers

    @classmethod
    def of(cls, pairs: Numbers, reason: Reason) -> _Removals:
        return cls(pairs[:, 0], np.full(len(pairs), reason, np.uint8), pairs[:, 1])

    @classmethod
    def empty(cls) -> _Removals:
        return cls.of(np.empty((0, 2), np.int64), Reason.EXACT)

    def take(self, indexes: NDArray[Any]) -> _Removals:
        return _Removals(*(array[indexes] for array in self))

    def sorted_unique(self) -> _Removals:
        """A record that is listed twice keeps its first entry."""
        return self.take(np.unique(self.records, return_index=True)[1])

    def merged_with(self, *others: _Removals) -> _Removals:
        return _Removals(*map(np.concatenate, zip(self, *others, strict=True))).sorted_unique()


class Curation:
    """The stores, the settings and the workers of one run."""

    def __init__(
        self,
        stores: Stores,
        settings: Settings,
        decontaminate: Any,
        *,
        executor: Executor | None,
        num_threads: int | None,
        storage_options: Mapping[str, Any] | None,
        progress: bool,
    ) -> None:
        settings, self._threads = settings.checked(), native_threads(num_threads)
        self._executor, self._storage_options, self._progress = executor, storage_options, progress
        self.stores = _opened(stores, storage_options)
        self._own = [_own_data_of(store) for store in self.stores]
        self._items = read_items(decontaminate, storage_options)
        self.has_items = len(self._items.offsets) > 1
        self._plan = CurationPlan(self._own, settings, self._items)

    def write(self, out: StrPath, overwrite: bool) -> TokenStore:
        destination = Destination(out, self._storage_options)
        self._check_is_no_input(destination.storage)
        destination.check_validation_is_free(self._plan.corpus.held_out > 0)
        workspace = Workspace(destination, self._plan, overwrite, is_shared=False)
        workspace.run(lambda work, *_: self._write_parts(work), self._plan.parts, ReadStats())
        local = destination.local
        return TokenStore(local.folder if local else out, storage_options=self._storage_options)

    def dry_run(self) -> RemovedDocuments:
        """Returns what would be removed. The steps' files go to a temporary folder."""
        with (
            tempfile.TemporaryDirectory(prefix="tokmill-") as folder,
            self._tasks_in(WorkFolder(LocalStorage(Path(folder)), 1, self._plan.name)) as tasks,
        ):
            report = self._report(tasks, self._find_removals(tasks))
        return RemovedDocuments(np.frombuffer(report, np.uint8), "the dry run")

    def _check_is_no_input(self, out: Storage) -> None:
        folders = {each.identity() for each in (out, out.parent_if_named(VALIDATION)) if each}
        for store in self._own:
            if store.files.storage.identity() in folders:
                raise ValueError(
                    f"{out.name} is one of the stores to curate, which are never changed; "
                    "choose another `out`"
                )

    def _check_some_item_is_long_enough(self, tasks: Tasks) -> None:
        evaluation = tasks.tools().evaluation if self.has_items else None
        if evaluation is not None and evaluation.items_too_short() == len(self._items.offsets) - 1:
            raise ValueError(
                f"no evaluation item has {tasks.settings.min_words} words, so none would be looked "
                "for; check that it is the right set, or lower `min_words`"
            )

    # Running tasks.

    @contextmanager
    def _tasks_in(self, work: WorkFolder) -> Iterator[Tasks]:
        plan = self._plan
        if self.has_items:
            items = np.frombuffer(self._items.data, np.uint8), self._items.offsets
            write_groups(work, ITEMS, [items])
        try:
            yield Tasks(plan.corpus, plan.settings, plan.task_plan, work, self.has_items)
        finally:
            Tasks.forget_tools()

    def _run(
        self,
        task: Callable[[int], Publish],
        numbers: Iterable[int],
        work: WorkFolder,
        file_of: Callable[[int], str],
    ) -> None:
        """Runs the tasks whose file is not there yet."""
        present = work.storage.list(work.folder)
        cores = _native.thread_count(self._threads)
        core = threading.Semaphore(cores) if self._executor is None else nullcontext()
        wanted = (number for number in numbers if file_of(number) not in present)
        calls = [partial(_run_task, task, number, core) for number in wanted]
        finished: list[None] = []
        with (
            ThreadPoolExecutor(cores + _WAITING_THREADS) as threads,
            progress_bar(self._progress, task.__name__, len(calls), finished.__len__, False),
            results_from(self._executor or threads, calls) as results,
        ):
            finished += (future.result() for _, future in results)

    def _write_parts(self, work: WorkFolder) -> None:
        task_plan = self._plan.task_plan
        with self._tasks_in(work) as tasks:
            removals = self._find_removals(tasks)
            self._plan.report = self._report(tasks, removals)
        edges = removals.records.searchsorted([part.start for part in task_plan.parts[1:]])
        write_groups(work, REMOVED, [[each] for each in np.split(removals.records, edges)])
        del removals
        if self._plan.settings.shuffle:
            self._run(tasks.scatter, task_plan.training_parts, work, SHUFFLED.format)
        self._run(
            tasks.write, range(len(task_plan.parts)), work, partial(receipt_name, max_tokens=None)
        )

    # Deciding.

    def _find_removals(self, tasks: Tasks) -> _Removals:
        self._check_some_item_is_long_enough(tasks)
        task_plan, held_out = tasks.task_plan, tasks.corpus.held_out
        removals = _Removals.empty()
        if tasks.finds_exact or tasks.has_items:
            self._run(tasks.scan, range(len(task_plan.parts)), tasks.work, KEYS.format)
            contaminated, _ = tasks.read_keys(task_plan.partitions)
            removals = _Removals.of(rows_in(contaminated, 2, np.int64), Reason.CONTAMINATION)
        if not tasks.finds_exact:
            return removals

        self._run(tasks.match, range(task_plan.partitions), tasks.work, PAIRS.format)
        pairs = np.concatenate(list(_pairs_of(tasks, EQUAL_PAIRS)))
        pairs = pairs[pairs[:, 0] >= held_out]
        if tasks.settings.duplicates == "keep":
            pairs = pairs[pairs[:, 1] < held_out]
        # A record may match both a held-out and a training record. The sort prefers the held-out.
        copies = _Removals.of(pairs[pairs[:, 1].argsort()], Reason.EXACT).sorted_unique()
        near = _Removals.empty()
        if tasks.finds_near:
            near = self._find_near(tasks, np.concatenate([removals.records, copies.records]))
            _follow_originals(copies, near)
        removals = removals.merged_with(copies, near)
        is_duplicate = removals.reasons != Reason.CONTAMINATION
        removals.reasons[is_duplicate & (removals.matches < held_out)] = Reason.HELD_OUT
        return removals

    def _find_near(self, tasks: Tasks, already_removed: Numbers) -> _Removals:
        groups = _candidate_groups(tasks, already_removed)
        write_groups(tasks.work, CANDIDATES, groups)
        numbers = range(len(groups))
        del groups
        self._run(tasks.verify, numbers, tasks.work, MATCHES.format)
        found = b"".join(read_group(tasks.work, MATCHES.format(n), 0, width=1)[0] for n in numbers)
        return _Removals.of(rows_in(found, 2, np.int64), Reason.NEAR).sorted_unique()

    def _report(self, tasks: Tasks, removals: _Removals) -> bytes:
        """Lists each document of each removed record."""
        corpus, (data, offsets) = tasks.corpus, self._items
        sizes = corpus.sizes_of(removals.records)
        is_item = removals.reasons == Reason.CONTAMINATION
        items, item_numbers = np.unique(removals.matches[is_item], return_inverse=True)
        rows = np.zeros(len(sizes), removed.ROW)
        rows["reason"] = removals.reasons
        matched = corpus.places_of(removals.matches[~is_item])
        rows["match_store"][~is_item], rows["match"][~is_item] = matched
        rows["match"][is_item] = item_numbers
        rows = rows.repeat(sizes)
        rows["store"], rows["document"] = corpus.places_of(runs_from(removals.records, sizes))
        evaluation = tasks.tools().evaluation if self.has_items else None
        return removed.to_bytes(
            rows,
            matched_items=[bytes(data[offsets[n] : offsets[n + 1]]).decode() for n in items],
            items=len(offsets) - 1,
            items_too_short=0 if evaluation is None else evaluation.items_too_short(),
        )


def _run_task(
    task: Callable[[int], Publish], number: int, core: AbstractContextManager[Any]
) -> None:
    with core:
        publish = task(number)
    publish()


def _opened(stores: Stores, storage_options: Mapping[str, Any] | None) -> list[TokenStore]:
    given = [stores] if isinstance(stores, (TokenStore, str, os.PathLike)) else list(stores)
    if not given:
        raise ValueError("`stores` is empty; give at least one")
    for each in given:
        if not isinstance(each, TokenStore) and os.path.isfile(each):
            raise ValueError(
                f"{each} is a file, and not a token store; make one with `prepare`, or if it "
                "is another tool's token file, with `prepare_from_iterator`"
            )
    return [
        each if isinstance(each, TokenStore) else TokenStore(each, storage_options=storage_options)
        for each in given
    ]


def _own_data_of(store: TokenStore) -> TokmillData:
    if not isinstance(data := data_of(store), TokmillData):
        raise ValueError(
            f"{store.path} is another tool's; give its documents to `prepare_from_iterator` as "
            "lists of ids, and curate that store"
        )
    return data


def _pairs_of(tasks: Tasks, group: int) -> Iterator[Numbers]:
    for partition in range(tasks.task_plan.partitions):
        (data,) = read_group(tasks.work, PAIRS.format(partition), group, width=1)
        yield rows_in(data, 2, np.int64)


def _candidate_groups(tasks: Tasks, already_removed: Numbers) -> list[tuple[Numbers, Numbers]]:
    """Returns the records that share a band with another, with those bands as bits.

    Records that any chain of shared bands connects are in one group, so groups are independent.
    """
    size = tasks.corpus.size
    sets, shared_bands = _native.DisjointSets(size), np.zeros(size, np.uint32)
    is_kept = np.ones(size, bool)
    is_kept[already_removed] = False
    for pairs in _pairs_of(tasks, BAND_PAIRS):
        later, with_band = pairs[is_kept[pairs[:, 0]]].T
        first, bands = np.divmod(with_band, _native.MAX_BANDS)
        sets.join(later, first)
        for band in np.flatnonzero(np.bincount(bands)).tolist():
            for records in (later, first):
                shared_bands[records[bands == band]] |= np.uint32(1 << band)
    candidates = np.flatnonzero(is_kept & (shared_bands != 0))
    roots = sets.roots_of(candidates)
    del sets
    order = roots.argsort(kind="stable")
    roots = roots[order]
    # Each cut moves back to the start of a chain.
    cuts = np.unique(roots.searchsorted(roots[:: tasks.task_plan.documents_per_part // 2 + 1]))
    groups = (candidates[np.sort(group)] for group in np.split(order, cuts)[1:])
    return [(records, shared_bands[records].astype(np.int64)) for records in groups]


def _follow_originals(copies: _Removals, near: _Removals) -> None:
    """If a copy's original is itself a near duplicate, the copy takes the kept match."""
    places = near.records.searchsorted(copies.matches)
    follows = np.append(near.records, -1)[places] == copies.matches
    copies.reasons[follows], copies.matches[follows] = Reason.NEAR, near.matches[places[follows]]
