"""The tasks of a curation. Each reads the stores or earlier files, and writes one file or shard.

    scan      a part          -> keys-N      hashes and band keys, by partition; contamination
    match     a partition     -> pairs-N     each record with the first one that has its key
    verify    some candidates -> matches-N   the records that really are near an earlier one
    scatter   a part          -> shuffled-N  the records that are kept, by their new shard
    write     a part          -> a shard and its receipt

`run.py` decides between the steps which records are candidates, and which are removed.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokmill import _native
from tokmill._base.record_kinds import TEXT
from tokmill._corpus.stats import ReadStats
from tokmill._corpus.values import Strings
from tokmill._curate import step_files
from tokmill._curate.corpus import Block, Corpus, Numbers
from tokmill._curate.plan import Settings, TaskPlan
from tokmill._curate.step_files import (
    SHUFFLE_KEY,
    Publish,
    draft_groups,
    read_from_each,
    read_group,
)
from tokmill._prepare.encoded import Encoded
from tokmill._prepare.work_folder import Receipt, WorkFolder, receipt_name
from tokmill._prepare.writers import ShardWriter, seeded_hashes
from tokmill._store.manifest import LABEL, MARGIN, TRAIN, VALIDATION, arrays_of
from tokmill._store.tokmill_data import open_store
from tokmill._tokenizer.decoding import is_decoded_natively
from tokmill.core import Encoding, definition_of, tokenizer_of

# The files that `run.py` writes for tasks to read.
ITEMS, CANDIDATES, REMOVED = "items", "candidates", "removed"
# The files that tasks write, with {} for the task's number.
KEYS, PAIRS, MATCHES, SHUFFLED = "keys-{}", "pairs-{}", "matches-{}", "shuffled-{}"
EQUAL_PAIRS, BAND_PAIRS = 0, 1  # the groups in a file of pairs

_DOCUMENTS_AT_ONCE = 1 << 12
# This bit of a record's number marks a hash of ids alone, which only a held-out record matches.
_BY_IDS_ALONE = np.uint64(1 << 63)


class Tools(NamedTuple):
    """What takes a while to build, and so is built once in each process."""

    encoding: Encoding
    evaluation: _native.EvaluationIndex | None


_TOOLS: dict[str, Tools] = {}  # of the latest plan
_TOOLS_LOCK = threading.Lock()


@dataclass(frozen=True)
class Tasks:
    """A method for each step, which takes a task's number. It pickles, to go to workers."""

    corpus: Corpus
    settings: Settings
    task_plan: TaskPlan
    work: WorkFolder
    has_items: bool

    @property
    def finds_near(self) -> bool:
        return self.settings.duplicates == "near"

    @property
    def finds_exact(self) -> bool:
        """A copy of a held-out document is always removed."""
        return self.settings.duplicates != "keep" or self.corpus.held_out > 0

    def tools(self) -> Tools:
        with _TOOLS_LOCK:
            if self.work.plan not in _TOOLS:
                _TOOLS.clear()
                _TOOLS[self.work.plan] = self._build_tools()
            return _TOOLS[self.work.plan]

    def _build_tools(self) -> Tools:
        storage = self.corpus.shards[0].storage
        if (store := open_store(storage)) is None:
            raise FileNotFoundError(f"{storage.name}: there is no token store here")
        if not self.has_items:
            return Tools(store.encoding, None)
        data, offsets = read_group(self.work, ITEMS, 0, width=2)
        items = Strings(data, np.frombuffer(offsets, np.int64))
        if not store.manifest.tokenizer["builtin"]:  # Built-in tokenizers are lossless.
            items = _as_stored(items, store.encoding)
        index = _native.EvaluationIndex(items, self.settings.ngram, self.settings.min_words)
        return Tools(store.encoding, index)

    @staticmethod
    def forget_tools() -> None:
        with _TOOLS_LOCK:
            _TOOLS.clear()

    def _texts_of(self, ids: Strings) -> Strings:
        return _decoded(ids, self.tools().encoding, self.corpus.dtype)

    def _prompts_and_answers(self, block: Block) -> list[Strings]:
        if self.corpus.kind == TEXT:
            return []
        return [self._texts_of(ids) for ids in block.prompts_and_answers()]

    # Finding what to remove.

    def scan(self, part: int) -> Publish:
        """The file has a group for each partition, and a last one for the contaminated records."""
        evaluation = self.tools().evaluation if self.has_items else None
        if part < self.task_plan.held_out_parts:
            evaluation = None
        hashes, bands, contaminated = [_no_rows(3)], [_no_rows(2)], [_no_rows(2)]
        for block in self.corpus.blocks(self.corpus.records_in(self.task_plan.parts[part])):
            records = block.records.view(np.uint64)
            if self.finds_exact:
                hashes += _hash_rows_of(block)
            if not self.finds_near and evaluation is None:
                continue
            texts, sides = self._texts_of(block.ids), self._prompts_and_answers(block)
            if self.finds_near:
                keys = _native.band_keys(texts, _salts_of(block, sides), self.settings.similarity)
                has_keys = keys[:, 0] != 0
                owners = records[has_keys].repeat(keys.shape[1])
                bands.append(np.column_stack([keys[has_keys].ravel(), owners]))
            if evaluation is not None:
                items = evaluation.find(texts)
                # A plain prompt and its answers are joined with no space, which hides two words.
                for side in sides if block.answer_arrays else ():
                    items = np.where(items >= 0, items, evaluation.find(side))
                contaminated.append(np.column_stack([records, items.view(np.uint64)])[items >= 0])
        count = self.task_plan.partitions
        groups = list(zip(_partitioned(hashes, count), _partitioned(bands, count), strict=True))
        return draft_groups(
            self.work, KEYS.format(part), [*groups, (np.concatenate(contaminated), _no_rows(2))]
        )

    def read_keys(self, group: int) -> tuple[bytes, bytes]:
        """Returns one group of all the scans' files, in the order of the records."""
        names = [KEYS.format(part) for part in range(len(self.task_plan.parts))]
        firsts, seconds = zip(*read_from_each(self.work, names, group, width=2), strict=True)
        return b"".join(firsts), b"".join(seconds)

    def match(self, partition: int) -> Publish:
        """Pairs each record with the first one that has the same key.

        A pair of band keys also says which band: it holds `first * MAX_BANDS + band`.
        """
        hash_data, band_data = self.read_keys(partition)
        hashes, bands = rows_in(hash_data, 3), rows_in(band_data, 2)
        later, first = _repeats_among(hashes[:, :2])
        exact = np.column_stack([hashes[later, 2], hashes[first, 2]])
        is_by_ids_alone = exact[:, 0] >= _BY_IDS_ALONE
        exact &= ~_BY_IDS_ALONE
        exact = exact[~is_by_ids_alone | (exact[:, 1] < self.corpus.held_out)]
        later, first = _repeats_among(bands[:, :1])
        with_band = bands[first, 1] * _native.MAX_BANDS + bands[first, 0] % _native.MAX_BANDS
        near = np.column_stack([bands[later, 1], with_band])
        return draft_groups(self.work, PAIRS.format(partition), [[exact], [near]])

    def verify(self, group: int) -> Publish:
        records, shared_bands = (
            np.frombuffer(data, np.int64) for data in read_group(self.work, CANDIDATES, group, 2)
        )
        index, found = _native.NearDuplicateIndex(self.settings.similarity), []
        for block in self.corpus.blocks(records):
            sides = self._prompts_and_answers(block)
            matches = index.add(
                texts=self._texts_of(block.ids),
                answers=sides[1:],
                numbers=block.records,
                salts=_salts_of(block, sides),
                shared_bands=shared_bands[records.searchsorted(block.records)],
                first_removable=self.corpus.held_out,
            )
            found.append(np.column_stack([block.records, matches])[matches >= 0])
        return draft_groups(self.work, MATCHES.format(group), [[np.concatenate(found)]])

    # Writing what is kept.

    def _kept_blocks(self, part: int) -> Iterator[Block]:
        records = self.corpus.records_in(self.task_plan.parts[part])
        (removed,) = read_group(self.work, REMOVED, part, width=1)
        is_kept = np.ones(len(records), bool)
        is_kept[records.searchsorted(np.frombuffer(removed, np.int64))] = False
        return self.corpus.blocks(records[is_kept])

    def scatter(self, part: int) -> Publish:
        """Each record gets a random key. The keys' order is the store's, across its shards."""
        runs = []
        for block in self._kept_blocks(part):
            documents = block.whole()
            keys = seeded_hashes(self.settings.seed, 0, block.records.view(np.uint64))
            documents.by_document[SHUFFLE_KEY] = keys.repeat(block.ends - block.firsts)
            runs.append(documents)
        count = len(self.task_plan.training_parts)
        if not runs:
            nothing = [np.empty(0, np.uint8)] * step_files.count_of_arrays(self.corpus)
            return draft_groups(self.work, SHUFFLED.format(part), [nothing] * count)
        documents = Encoded.joined(runs)
        runs.clear()
        shares = _shares_of(documents.by_document[SHUFFLE_KEY], count)
        groups = [step_files.as_arrays(documents.take(share), self.corpus) for share in shares]
        return draft_groups(self.work, SHUFFLED.format(part), groups)

    def _gathered(self, part: int) -> Iterator[Encoded]:
        names = [SHUFFLED.format(each) for each in self.task_plan.training_parts]
        group, width = part - self.task_plan.held_out_parts, step_files.count_of_arrays(self.corpus)
        found = read_from_each(self.work, names, group, width)
        runs = [step_files.from_arrays(arrays, self.corpus) for arrays in found if len(arrays[1])]
        if not runs:
            return
        documents = Encoded.joined(runs)
        del found, runs
        # The sort is stable, so a record's documents stay together and in order.
        order = documents.by_document.pop(SHUFFLE_KEY).argsort(kind="stable")
        step = max(_DOCUMENTS_AT_ONCE, len(order) // 8)
        for start in range(0, len(order), step):
            yield documents.take(order[start : start + step])

    def write(self, part: int) -> Publish:
        corpus, split = self.corpus, TRAIN if part in self.task_plan.training_parts else VALIDATION
        if self.settings.shuffle and split == TRAIN:
            runs = self._gathered(part)
        else:
            runs = (block.whole() for block in self._kept_blocks(part))
        arrays = arrays_of(corpus.dtype.name, corpus.kind, len(corpus.columns))
        with ExitStack() as cleanup:
            writer = ShardWriter(arrays, self.work, cleanup)
            for documents in runs:
                writer.append(documents)
            publish = partial(self._publish_shard, writer, part, split)
            return step_files.then_clean_up(publish, cleanup)

    def _publish_shard(self, writer: ShardWriter, part: int, split: str) -> None:
        shard = writer.finish(part, split)
        shards = {} if shard is None else {split: shard}
        receipt = Receipt(shards, {split: writer.records}, ReadStats())
        self.work.write_receipt(receipt_name(part, None), receipt)


def rows_in(data: bytes | memoryview, width: int, dtype: Any = np.uint64) -> NDArray[Any]:
    return np.frombuffer(data, dtype).reshape(-1, width)


def _no_rows(width: int) -> NDArray[np.uint64]:
    return np.empty((0, width), np.uint64)


def _decoded(ids: Strings, encoding: Encoding, dtype: np.dtype[Any]) -> Strings:
    """Returns the text of each string of ids, with no special tokens."""
    if is_decoded_natively(definition_of(encoding)):
        engine = tokenizer_of(encoding).engine
        return Strings(*_native.decode_documents(engine, ids, dtype.itemsize))
    documents = np.split(np.frombuffer(ids.data, dtype), ids.offsets[1:-1] // dtype.itemsize)
    texts = [encoding.decode(d, skip_unknown=True, skip_special_tokens=True) for d in documents]
    return Strings.of([text.encode() for text in texts])


def _as_stored(items: Strings, encoding: Encoding) -> Strings:
    """Returns the items as a store would hold them. A tokenizer may lose letters, as to [UNK]."""
    data = bytes(items.data)
    texts = [data[start:stop].decode() for start, stop in pairwise(items.offsets.tolist())]
    with suppress(ValueError):  # a tokenizer that refuses some letter loses none
        ids, offsets = encoding.encode_batch_flat(texts, num_threads=1)
        return _decoded(Strings(ids.view(np.uint8), offsets * ids.itemsize), encoding, ids.dtype)
    return items


def _hash_rows_of(block: Block) -> list[NDArray[np.uint64]]:
    """Returns rows of a 128-bit hash and a record's number.

    Two training records are equal only if they also teach the same, by their masks and labels. A
    held-out record leaks through any record with its ids or its opening, so those are hashed too.
    """
    records = block.records.view(np.uint64)
    of_ids = _native.hash_texts(block.ids)
    if block.corpus.kind == TEXT:
        return [np.column_stack([of_ids, records])]
    of_all = 3 * of_ids
    # A prompt's answer, or its tests, are among its kept fields.
    for strings in [block.mask] if block.corpus.has_mask else block.columns(block.firsts):
        of_all = 3 * of_all + _native.hash_texts(strings)
    for name, values in block.answer_arrays.items():
        if name != MARGIN:
            of_all[:, 1] = seeded_hashes(0, 0, of_all[:, 1]) + values
    rows = [np.column_stack([of_all, records])]
    if block.corpus.held_out:
        rows.append(np.column_stack([of_ids, records | _BY_IDS_ALONE]))
    if block.corpus.is_split_by_content and block.corpus.has_mask:
        openings, has_opening = block.openings()
        of_openings = np.column_stack([_native.hash_texts(openings), records | _BY_IDS_ALONE])
        rows.append(of_openings[has_opening])
    return rows


def _salts_of(block: Block, prompts_and_answers: list[Strings]) -> Numbers:
    """Records with different salts are never near each other, however few words they differ in."""
    if not prompts_and_answers:
        return np.zeros_like(block.firsts)
    salts: Numbers = _native.prompt_keys(prompts_and_answers[0])
    if not block.corpus.has_mask:  # A prompt's answer is among its kept fields.
        for values in block.columns(block.firsts):
            salts = 3 * salts + _native.hash_texts(values)[:, 0].view(np.int64)
    return salts ^ block.answer_arrays.get(LABEL, 0)


def _shares_of(keys: NDArray[np.uint64], count: int) -> list[Numbers]:
    """Divides the range of keys evenly. Returns the indexes of those in each share, in order."""
    shares = ((keys >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32)
    small = shares.astype(np.min_scalar_type(count))  # which numpy sorts in linear time
    order, edges = small.argsort(kind="stable"), np.bincount(small, minlength=count).cumsum()
    return [order[start:stop] for start, stop in pairwise([0, *edges.tolist()])]


def _partitioned(runs: list[NDArray[np.uint64]], count: int) -> list[NDArray[np.uint64]]:
    """Each row starts with its key."""
    rows = np.concatenate(runs)
    if count == 1:
        return [rows]
    return [rows.take(share, axis=0) for share in _shares_of(rows[:, 0], count)]


def _repeats_among(keys: NDArray[np.uint64]) -> tuple[Numbers, Numbers]:
    """Returns the rows that an earlier one equals, and for each the first such row."""
    firsts = _native.first_equal_keys(keys)
    later = np.flatnonzero(firsts != np.arange(len(firsts)))
    return later, firsts[later]
