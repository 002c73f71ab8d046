"""From a corpus to a token store."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tokmill._base.arguments import at_least, refuse_single_text
from tokmill._base.files import Paths, StrPath
from tokmill._base.progress import progress_bar
from tokmill._corpus.finding import find_sources
from tokmill._corpus.options import ReadKeywords, ReadOptions
from tokmill._corpus.planning import PART_SIZE, plan_parts
from tokmill._corpus.reading import as_chat, detect_chat
from tokmill._corpus.sources import total_size
from tokmill._corpus.stats import ReadStats
from tokmill._loading import as_encoding
from tokmill._prepare.appending import base_in
from tokmill._prepare.folder import StoreFolder
from tokmill._prepare.items import encode_items, is_pair, is_text, items_of, only_pairs
from tokmill._prepare.job import ALL, ChatChoices, ChatSettings, Job
from tokmill._prepare.parts import write_parts, write_stream
from tokmill._prepare.plan import Plan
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
    chat_template_kwargs: Mapping[str, Any] | None = None,
    learn: Literal["all", "last"] = ALL,
    max_tokens: int | None = None,
    validation: float = 0.0,
    validation_by: Literal["position", "content"] = "position",
    seed: int = 0,
    overwrite: bool = False,
    append: bool = False,
    assume_new: bool = False,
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
        files: Paths or URLs of text, JSON Lines, JSON, CSV, Parquet or Arrow, perhaps compressed
            or in tar or zip files; "-" is standard input.
        out: A new or empty folder.
        encoding: An Encoding, or whatever `load_encoding` takes.
        eot: Whether end-of-text goes "after" each document, "before" it, or nowhere.
        num_threads: How many cores to use, in each process; all by default.
        executor: Runs the parts in other processes, or on machines that share the file system.
        allowed_special: The special tokens that get their own ids where the text has them.
        add_special_tokens: Put around each document what the model does, such as its begin token.
        chat_template: For conversations: "model", "plain", or Jinja text or its file, as in
            `encode_chat`. It also says that the records are conversations.
        chat_template_kwargs: Variables for the template. A record's own take their place.
        learn: "last" learns only each conversation's final answer.
        max_tokens: Stop at exactly this many training tokens.
        validation: The fraction of documents to hold out, as `store.validation`.
        validation_by: "content" puts equal documents on the same side.
        seed: Decides which documents those are.
        overwrite: Replace a store that is there. It stays whole until the new one is.
        append: Add to a store that is there those of the files that it lacks.
        assume_new: States that the files are not yet in a store that has no list of its inputs.
        part: (i, n) does only share i of n, from 0. The call that finishes last commits and
            returns the store, and the others return None.
        part_size: About how many bytes of input make one part, and so one shard.
        progress: Show a progress bar.
        read_options: `format`, `field`, `per_line`, `separator`, `charset`, `errors`,
            `keep_newlines`, `skip_bad`, `exclude` and `storage_options`; see docs/reading.md.
    """
    folder, options, stats = (
        StoreFolder(Path(out).resolve()),
        ReadOptions(**read_options),
        ReadStats(),
    )
    sources = find_sources(files, options, stats, output=folder.path)
    chat = ChatChoices(chat_template, chat_template_kwargs, learn)
    options = as_chat(options) if chat.are_given else detect_chat(sources, options)
    part_size, encoding = at_least(1, "part_size", part_size), as_encoding(encoding)
    base = base_in(folder, overwrite, max_tokens) if append else None
    stored = base.manifests["train"] if base else None
    job = Job(
        encoding,
        options,
        eot=eot,
        allowed_special=allowed_special,
        max_tokens=max_tokens,
        validation=validation,
        seed=seed,
        num_threads=num_threads,
        add_special_tokens=add_special_tokens,
        chat=chat.settings(encoding, stored) if options.is_chat else ChatSettings(),
        validation_by=validation_by,
    )
    index, shares = (0, 1) if part is None else part
    if not 0 <= index < shares:
        raise ValueError(f"there is no part {index} of {shares}: parts are numbered from 0")
    if part is not None and overwrite:
        raise ValueError("a late part could overwrite the finished store; remove the old one first")
    if total_size(sources) is None and (part is not None or executor is not None):
        raise ValueError("a pipe cannot be shared among processes; save it to a file first")

    if base is not None:
        base.refuse_other(job)
        sources = base.lacking(sources, stats, assume_new)
    if not sources:
        return _opened(folder, stats)
    plan = Plan(job, plan_parts(sources, options, part_size), part_size, base)
    mine = dict(islice(plan.parts.items(), index, None, shares))
    workspace = Workspace(folder, plan, overwrite, is_shared=part is not None)
    is_whole = workspace.run(lambda work: write_parts(job, work, mine, executor, progress), stats)
    return _opened(folder, stats) if is_whole else None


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
    chat_template_kwargs: Mapping[str, Any] | None = None,
    learn: Literal["all", "last"] = ALL,
    max_tokens: int | None = None,
    validation: float = 0.0,
    validation_by: Literal["position", "content"] = "position",
    seed: int = 0,
    overwrite: bool = False,
    append: bool = False,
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
    folder, options, stats = (
        StoreFolder(Path(out).resolve()),
        ReadOptions(skip_bad=skip_bad),
        ReadStats(),
    )
    encoding, chat = as_encoding(encoding), ChatChoices(chat_template, chat_template_kwargs, learn)
    # These come before anything is read, so that a second try finds the iterator whole.
    base = base_in(folder, overwrite, max_tokens) if append else None
    stored = base.manifests["train"] if base else None
    job = Job(
        encoding,
        as_chat(options) if chat.are_given else options,
        eot=eot,
        allowed_special=allowed_special,
        max_tokens=max_tokens,
        validation=validation,
        seed=seed,
        num_threads=num_threads,
        add_special_tokens=add_special_tokens,
        chat=chat.settings(encoding, stored) if chat.are_given else ChatSettings(),
        validation_by=validation_by,
    )
    folder.refuse_if_taken(may_hold_store=overwrite or append)
    items = items_of(texts)
    first = list(islice(items, 1))
    if first and not job.is_chat and not is_text(first[0]):
        # Pairs were rendered by the caller, so a new store of them records no template.
        is_unrendered = stored is not None or not is_pair(first[0])
        settings = chat.settings(encoding, stored) if is_unrendered else ChatSettings()
        job = replace(job, read=as_chat(options), chat=settings)
        if not is_unrendered and job.tokenizer.definition.metadata.chat_templates:
            items = only_pairs(items)
    if base is not None:
        base.refuse_other(job)
    plan, read = Plan(job, [[]], PART_SIZE, base), ReadStats()

    def write(work: Path) -> None:
        batches = encode_items(job, chain(first, items), read)
        with progress_bar(progress, "encoding", None, lambda: read.bytes_read):
            write_stream(job, work, min(plan.parts), batches, read)

    Workspace(folder, plan, overwrite, is_shared=False).run(write, stats)
    return _opened(folder, stats)


def _opened(folder: StoreFolder, stats: ReadStats) -> TokenStore:
    store = TokenStore(folder.path)
    store._left_out, store._unused_keys = stats.what_was_left_out(), stats.unused_keys
    stats.warn_of_losses()
    return store
