"""From a corpus to a token store."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Executor, wait
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tokmill._base.arguments import at_least, refuse_single_text
from tokmill._base.files import Paths, StrPath
from tokmill._base.progress import progress_bar
from tokmill._corpus.batch import ReadStats
from tokmill._corpus.options import ReadKeywords, ReadOptions
from tokmill._corpus.planning import PART_SIZE, plan_parts
from tokmill._corpus.reading import as_chat, detect_chat
from tokmill._corpus.sources import Source, find_sources, total_size
from tokmill._loading import as_encoding
from tokmill._prepare.items import encode_items, is_pair, is_text
from tokmill._prepare.job import Job, templates_for
from tokmill._prepare.part_writer import read_receipt, write_part, write_sources
from tokmill._prepare.workspace import Workspace
from tokmill._store.reader import TokenStore
from tokmill.core import Encoding

if TYPE_CHECKING:
    from typing_extensions import Unpack


def prepare(
    files: Paths,
    out: StrPath,
    *,
    encoding: Encoding | StrPath = "r50k_base",
    eot: Literal["after", "before"] | None = "after",
    num_threads: int | None = None,
    executor: Executor | None = None,
    allowed_special: Literal["all"] | Collection[str] = (),
    add_special_tokens: bool = False,
    chat_template: StrPath | None = None,
    max_tokens: int | None = None,
    validation: float = 0.0,
    seed: int = 0,
    overwrite: bool = False,
    part: tuple[int, int] | None = None,
    part_size: int = PART_SIZE,
    progress: bool = False,
    **read_options: Unpack[ReadKeywords],
) -> TokenStore | Any:  # None only with `part`, so type checkers should not demand a test for it
    """Encodes files, folders or globs into a token store in the folder `out`, and opens it.

    If it is stopped, the same call goes on from the finished parts.

    >>> pathlib.Path("corpus.txt").write_text("hello world")
    11
    >>> tokmill.prepare("corpus.txt", "out")[:].tolist()
    [31373, 995, 50256]

    Args:
        files: Text, JSON Lines, JSON, Parquet or Arrow, perhaps compressed; "-" is standard input.
        out: A new or empty folder.
        encoding: An Encoding, or whatever `load_encoding` takes.
        eot: Whether end-of-text goes "after" each document, "before" it, or nowhere.
        num_threads: How many cores to encode with, in each process; all by default.
        executor: Runs the parts in other processes, or on machines that share the file system.
        allowed_special: The special tokens that get their own ids where the text has them.
        add_special_tokens: Put around each document what the model does, such as its begin token.
        chat_template: For conversations: "model", "plain", or Jinja text or its file, as in
            `encode_chat`. It also says that the records are conversations.
        max_tokens: Stop at exactly this many training tokens.
        validation: The fraction of documents to hold out, as `store.validation`.
        seed: Decides which documents those are.
        overwrite: Replace a store that is there. It stays whole until the new one is.
        part: (i, n) does only share i of n, from 0. The call that finishes last commits and
            returns the store, and the others return None.
        part_size: About how many bytes of input make one part, and so one shard.
        progress: Show a progress bar.
        read_options: `format`, `field`, `per_line`, `separator`, `charset`, `errors`,
            `keep_newlines` and `skip_bad`; see docs/reading.md.
    """
    folder, options = Path(out).resolve(), ReadOptions(**read_options)
    sources = find_sources(files, options, excluded=folder)
    options = detect_chat(sources, options) if chat_template is None else as_chat(options)
    part_size, encoding = at_least(1, "part_size", part_size), as_encoding(encoding)
    job = Job(
        encoding,
        options,
        eot,
        allowed_special,
        max_tokens,
        validation,
        seed,
        num_threads,
        add_special_tokens,
        templates_for(encoding, chat_template) if options.is_chat else None,
    )
    index, shares = (0, 1) if part is None else part
    if not 0 <= index < shares:
        raise ValueError(f"there is no part {index} of {shares}: parts are numbered from 0")
    if part is not None and overwrite:
        raise ValueError("a late part could overwrite the finished store; remove the old one first")
    if total_size(sources) is None and (part is not None or executor is not None):
        raise ValueError("a pipe cannot be shared among processes; save it to a file first")

    parts = plan_parts(sources, options, part_size)
    mine = {number: parts[number] for number in range(index, len(parts), shares)}
    workspace = Workspace(folder, job, parts, part_size)
    if not workspace.open(overwrite, shared=part is not None):
        return TokenStore(folder)
    return _finish(workspace, lambda: _write_parts(workspace, mine, executor, progress))


def prepare_from_iterator(
    texts: Iterable[Any],
    out: StrPath,
    *,
    encoding: Encoding | StrPath = "r50k_base",
    eot: Literal["after", "before"] | None = "after",
    num_threads: int | None = None,
    allowed_special: Literal["all"] | Collection[str] = (),
    add_special_tokens: bool = False,
    chat_template: StrPath | None = None,
    max_tokens: int | None = None,
    validation: float = 0.0,
    seed: int = 0,
    overwrite: bool = False,
    skip_bad: bool = False,
    progress: bool = False,
) -> TokenStore:
    """Like `prepare`, on documents that are read once. If it is stopped, it starts again.

    They are texts, or else conversations: lists of messages, records as files hold them, or pairs
    `(ids, mask)` that are stored as they are.

    >>> tokmill.prepare_from_iterator(["hello world", "Hi"], "out")[:].tolist()
    [31373, 995, 50256, 17250, 50256]
    """
    refuse_single_text(texts)
    folder, options, stats = Path(out).resolve(), ReadOptions(skip_bad=skip_bad), ReadStats()
    encoding = as_encoding(encoding)
    job = Job(
        encoding,
        options if chat_template is None else as_chat(options),
        eot,
        allowed_special,
        max_tokens,
        validation,
        seed,
        num_threads,
        add_special_tokens,
        None if chat_template is None else templates_for(encoding, chat_template),
    )
    # Before anything is read, so that a second try finds the iterator whole.
    Workspace(folder, job, [[]], PART_SIZE).refuse_if_taken(overwrite)
    items = iter(texts)
    first = list(islice(items, 1))
    if first and not job.is_chat and not is_text(first[0]):
        templates = None if is_pair(first[0]) else templates_for(encoding, None)
        job = replace(job, read=as_chat(options), chat_templates=templates)
    workspace = Workspace(folder, job, [[]], PART_SIZE)
    workspace.open(overwrite, shared=False)

    def write() -> None:
        batches = encode_items(job, chain(first, items), stats)
        with progress_bar(progress, "encoding", None, lambda: stats.bytes_read):
            write_part(job, workspace.work, 0, lambda: batches, stats)

    store = _finish(workspace, write)
    assert store is not None
    return store


def _finish(workspace: Workspace, write: Callable[[], None]) -> TokenStore | None:
    try:
        write()
        if (stats := workspace.commit()) is None:
            return None
        stats.warn_of_skipped()
    except FileNotFoundError:
        # Another run of the same plan may have committed, and cleared the work away.
        if workspace.work.exists() or not workspace.is_published():
            raise
    return TokenStore(workspace.out)


def _write_parts(
    workspace: Workspace, parts: dict[int, list[Source]], executor: Executor | None, progress: bool
) -> None:
    job, work = workspace.job, workspace.work
    size = total_size(source for sources in parts.values() for source in sources)
    finished, current, tokens = 0, ReadStats(), 0
    futures = {}
    if executor is not None:
        futures = {
            n: executor.submit(write_sources, job, work, n, sources) for n, sources in parts.items()
        }
    try:
        with progress_bar(progress, "encoding", size, lambda: finished + current.bytes_read):
            for number, sources in parts.items():
                if executor is None:
                    write_sources(job, work, number, sources, current)
                else:
                    futures[number].result()
                finished, current = (
                    finished + (total_size(sources) or current.bytes_read),
                    ReadStats(),
                )
                if job.max_tokens is not None and (receipt := read_receipt(work, number)):
                    tokens += receipt.shards["train"].tokens
                    if tokens >= job.max_tokens:
                        break
    finally:
        wait([future for future in futures.values() if not future.cancel()])
