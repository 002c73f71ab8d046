"""The files that pass between the steps of a curation.

A file holds groups of arrays, and each group has equally many. A task of the next step reads only
its own group of each file. The file starts with where each array starts, as int64s.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill._corpus.batch import Metadata
from tokmill._corpus.values import Strings
from tokmill._curate.corpus import Corpus
from tokmill._prepare.encoded import Encoded
from tokmill._prepare.work_folder import WorkFolder
from tokmill._store.manifest import ANSWER_ARRAYS

Group = Sequence[NDArray[Any]]
# Flushes or uploads a task's drafts, and gives them their names. It waits, and needs no core.
Publish = Callable[[], None]

SHUFFLE_KEY = "shuffle key"  # among the arrays by document, until the documents are in its order

_FIXED_ARRAYS = 8  # of encoded documents, before those of their kind and their columns


def draft_groups(work: WorkFolder, name: str, groups: Sequence[Group]) -> Publish:
    arrays = [np.ascontiguousarray(array) for group in groups for array in group]
    starts = accumulate((array.nbytes for array in arrays), initial=8 * (len(arrays) + 1))
    with ExitStack() as cleanup:
        draft = work.storage.new_draft(work.folder)
        cleanup.callback(draft.unlink, missing_ok=True)
        with draft.open("wb") as file:
            for array in [np.array(list(starts), np.int64), *arrays]:
                file.write(array.ravel().view(np.uint8).data)
        return then_clean_up(partial(work.storage.put, draft, work.file(name)), cleanup)


def write_groups(work: WorkFolder, name: str, groups: Sequence[Group]) -> None:
    publish = draft_groups(work, name, groups)
    publish()


def then_clean_up(publish: Publish, cleanup: ExitStack) -> Publish:
    """Takes over what `cleanup` would do, and does it after publishing."""
    later = cleanup.pop_all()

    def publish_and_clean_up() -> None:
        with later:
            publish()

    return publish_and_clean_up


def read_group(work: WorkFolder, name: str, group: int, width: int) -> list[memoryview]:
    """`width` is how many arrays each group has."""
    file = work.file(name)
    header = work.storage.read(file, 8 * group * width, 8 * ((group + 1) * width + 1))
    starts = np.frombuffer(header[: len(header) // 8 * 8], np.int64).tolist()
    if len(starts) == width + 1:
        first, size = starts[0], starts[-1] - starts[0]
        data = memoryview(work.storage.read(file, first, first + size) if size > 0 else b"")
        if len(data) == size:
            return [data[start - first : stop - first] for start, stop in pairwise(starts)]
    raise ValueError(f"{work.storage.name_of(file)} is damaged; remove it, and run this again")


def read_from_each(
    work: WorkFolder, names: Iterable[str], group: int, width: int
) -> list[list[memoryview]]:
    return list(work.storage.map(lambda name: read_group(work, name, group, width), names))


def as_arrays(documents: Encoded, corpus: Corpus) -> Group:
    metadata, mask = documents.metadata, documents.loss_mask
    assert metadata.files is not None
    numbers: dict[str | None, int] = {}
    files = [numbers.setdefault(name, len(numbers)) for name in metadata.files.tolist()]
    return [
        documents.ids,
        documents.lengths,
        np.empty(0, np.uint8) if mask is None else mask,
        documents.ends_of_records(),
        metadata.records,
        np.array(files, np.uint32),
        np.frombuffer(json.dumps(list(numbers)).encode(), np.uint8),
        documents.by_document[SHUFFLE_KEY],
        *(documents.by_document[name] for name in ANSWER_ARRAYS.get(corpus.kind, {})),
        *(np.frombuffer(column.data, np.uint8) for column in metadata.columns),
        *(column.offsets for column in metadata.columns),
    ]


def count_of_arrays(corpus: Corpus) -> int:
    return _FIXED_ARRAYS + len(ANSWER_ARRAYS.get(corpus.kind, {})) + 2 * len(corpus.columns)


def from_arrays(arrays: list[memoryview], corpus: Corpus) -> Encoded:
    ids, lengths, mask, ends_record, records, files, names, keys, *rest = arrays
    by_document = {SHUFFLE_KEY: np.frombuffer(keys, np.uint64)}
    for name, dtype in ANSWER_ARRAYS.get(corpus.kind, {}).items():
        by_document[name] = np.frombuffer(rest.pop(0), dtype)
    columns = [
        Strings(values, np.frombuffer(offsets, np.int64))
        for values, offsets in zip(rest, rest[len(corpus.columns) :], strict=False)
    ]
    file_names = np.array(json.loads(bytes(names)), object)[np.frombuffer(files, np.uint32)]
    return Encoded(
        ids=np.frombuffer(ids, corpus.dtype),
        lengths=np.frombuffer(lengths, np.int64),
        loss_mask=np.frombuffer(mask, np.uint8) if corpus.has_mask else None,
        metadata=Metadata(np.frombuffer(records, np.int64), columns, file_names),
        ends_record=np.frombuffer(ends_record, bool),
        by_document=by_document,
    )
