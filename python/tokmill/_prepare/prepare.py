"""`prepare` and `prepare_from_iterator`, and `PrepareRun`, which carries out one call of either."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

from tokmill._base.arguments import checked_int
from tokmill._base.files import Paths, StrPath, names_in
from tokmill._base.progress import progress_bar
from tokmill._base.record_kinds import CHAT, PROMPT, TEXT, UNPAIRED
from tokmill._corpus.finding import find_inputs
from tokmill._corpus.iterators import items_of
from tokmill._corpus.options import ReadKeywords, ReadOptions
from tokmill._corpus.reading import PART_SIZE, as_kind, detect_kind
from tokmill._corpus.sources import Source, total_size
from tokmill._corpus.stats import ReadStats
from tokmill._corpus.steps import Transform
from tokmill._loading.encodings import as_encoding
from tokmill._prepare.encoding import encode_documents
from tokmill._prepare.input_list import with_labels
from tokmill._prepare.iterators import ItemReader
from tokmill._prepare.parts import Parts, write_parts, write_stream
from tokmill._prepare.plan import Plan
from tokmill._prepare.settings import ALL, CONTENT, PrepareArguments, PrepareSettings
from tokmill._prepare.transforms import fingerprint_of, with_kind_of_results
from tokmill._prepare.work_folder import WorkFolder
from tokmill._prepare.workspace import Destination, Workspace, generation_of
from tokmill._store.token_store import TokenStore
from tokmill.core import Encoding

if TYPE_CHECKING:
    from typing_extensions import Unpack


# Each pair is the kind that a record's keys suggest, and another kind that they also fit.
_COMPATIBLE_KINDS = {(UNPAIRED, CHAT), (CHAT, PROMPT)}


def prepare(
    files: Paths,
    out: StrPath,
    *,
    encoding: Encoding | StrPath = "r50k_base",
    kind: Literal["text", "chat", "preference", "unpaired", "prompt"] | None = None,
    eot: Literal["after", "before"] | None = "after",
    num_threads: int | None = None,
    executor: Executor | None = None,
    allowed_special: Literal["all"] | Collection[str] = (),
    add_special_tokens: bool | None = None,
    chat_template: StrPath | None = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    learn: Literal["all", "last"] = ALL,
    keep: str | Iterable[str] = (),
    filters: Iterable[Any] | None = (),
    transform: Transform | None = None,
    max_tokens: int | None = None,
    validation: float = 0.0,
    validation_by: Literal["position", "content"] = CONTENT,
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
        out: A new or empty folder, or a URL such as s3://bucket/store.
        encoding: An Encoding, or whatever `load_encoding` takes.
        kind: What the records are: "text", "chat", "preference", "unpaired" or "prompt". None
            goes by the first record's keys.
        eot: Whether end-of-text goes "after" each document, "before" it, or nowhere.
        num_threads: How many cores to use, in each process; all by default.
        executor: Runs the parts in other processes, or on machines that reach the files.
        allowed_special: The special tokens that get their own ids where the text has them.
        add_special_tokens: True puts around each document what the model does. None adds only
            the begin token among those, if there is one.
        chat_template: For conversations: "model", "plain", or Jinja text or its file, as in
            `encode_chat`. With it, no record is read as plain text.
        chat_template_kwargs: Variables for the template. A record's own take their place.
        learn: "last" learns only each conversation's final answer.
        keep: Fields to store beside each document, for `store.column`.
        filters: Conditions as in pandas and pyarrow, such as `[("score", ">=", 3)]`.
        transform: Takes a record. Returns a text, a conversation, ids, or None to drop it.
        max_tokens: Stop at this many training tokens. A pair or a prompt is never cut.
        validation: The fraction of documents to hold out, as `store.validation`.
        validation_by: "content" puts equal documents on the same side, and "position" does not.
        seed: Decides which documents those are.
        overwrite: Replace a store that is there. It stays whole until the new one is.
        append: Add to a store that is there those of the files that it lacks.
        assume_new: States that files are not yet in the store, where its list cannot tell.
        part: (i, n) does only share i of n, from 0. The call that finishes last commits and
            returns the store, and the others return None.
        part_size: About how many bytes of input make one part, and so one shard.
        progress: Show a progress bar.
        read_options: `format`, `field`, `per_line`, `separator`, `charset`, `errors`,
            `keep_newlines`, `skip_bad`, `exclude` and `storage_options`; see docs/reading.md.
    """
    arguments = PrepareArguments(
        encoding=as_encoding(encoding),
        kind=kind,
        eot=eot,
        num_threads=num_threads,
        allowed_special=allowed_special,
        add_special_tokens=add_special_tokens,
        chat_template=chat_template,
        chat_template_kwargs=chat_template_kwargs,
        learn=learn,
        keep=keep,
        filters=filters,
        transform=transform,
        max_tokens=max_tokens,
        validation=validation,
        validation_by=validation_by,
        seed=seed,
    )
    run = PrepareRun(
        arguments, ReadOptions.of_keywords(read_options), out, overwrite=overwrite, append=append
    )
    return run.from_files(
        files,
        executor=executor,
        assume_new=assume_new,
        part=part,
        part_size=part_size,
        progress=progress,
    )


def prepare_from_iterator(
    texts: Iterable[Any],
    out: StrPath,
    *,
    encoding: Encoding | StrPath = "r50k_base",
    kind: Literal["text", "chat", "preference", "unpaired", "prompt"] | None = None,
    eot: Literal["after", "before"] | None = "after",
    num_threads: int | None = None,
    allowed_special: Literal["all"] | Collection[str] = (),
    add_special_tokens: bool | None = None,
    chat_template: StrPath | None = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    learn: Literal["all", "last"] = ALL,
    keep: str | Iterable[str] = (),
    filters: Iterable[Any] | None = (),
    transform: Transform | None = None,
    max_tokens: int | None = None,
    validation: float = 0.0,
    validation_by: Literal["position", "content"] = CONTENT,
    seed: int = 0,
    overwrite: bool = False,
    append: bool = False,
    field: str | None = None,
    skip_bad: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> TokenStore:
    """Like `prepare`, on documents that are read once. If it is stopped, it starts again.

    They are records of any kind, as files hold them; or texts, lists of ids, lists of messages,
    or pairs `(ids, mask)` that are stored as they are. A DataFrame or a Dataset gives its rows.

    >>> tokmill.prepare_from_iterator(["hello world", "Hi"], "out")[:].tolist()
    [31373, 995, 50256, 17250, 50256]
    """
    arguments = PrepareArguments(
        encoding=as_encoding(encoding),
        kind=kind,
        eot=eot,
        num_threads=num_threads,
        allowed_special=allowed_special,
        add_special_tokens=add_special_tokens,
        chat_template=chat_template,
        chat_template_kwargs=chat_template_kwargs,
        learn=learn,
        keep=keep,
        filters=filters,
        transform=transform,
        max_tokens=max_tokens,
        validation=validation,
        validation_by=validation_by,
        seed=seed,
    )
    options = ReadOptions(field=field, skip_bad=skip_bad, storage_options=storage_options)
    run = PrepareRun(arguments, options, out, overwrite=overwrite, append=append)
    return run.from_iterator(texts, progress=progress)


class PrepareRun:
    """One call of `prepare`: it finds the inputs, makes a plan, and writes the store.

    Afterwards `stats` says what was read, for the command's summary.
    """

    def __init__(
        self,
        arguments: PrepareArguments,
        read: ReadOptions,
        out: StrPath,
        *,
        overwrite: bool,
        append: bool,
    ) -> None:
        if append and (overwrite or arguments.max_tokens is not None):
            other = (
                "`overwrite=True`" if overwrite else "`max_tokens`, which may stop within a file"
            )
            raise ValueError(f"`append=True` cannot go with {other}")
        self._arguments = arguments
        self._out = out
        self._overwrite = overwrite
        self._append = append
        self._destination = Destination(out, read.storage_options)
        self._destination.check_validation_is_free(bool(arguments.validation))
        self.existing = self._destination.existing_store() if append else None
        self._old_manifest = None if self.existing is None else self.existing.manifest
        self.read = arguments.with_steps(read, self._old_manifest)
        self.stats = ReadStats()

    def _settings(self, read: ReadOptions, renders: bool = True) -> PrepareSettings:
        """Returns the settings. On an append, raises unless they match the existing store's."""
        settings = self._arguments.settings_for(read, self._old_manifest, renders)
        if self.existing is not None:
            self.existing.check_settings(settings)
        return settings

    def find_sources(self, files: Paths, assume_new: bool) -> list[Source]:
        """Returns the sources to read, and sets the kind of their records in `self.read`."""
        names = names_in(files)
        local = self._destination.local
        found = find_inputs(names, self.read, self.stats, output=local.folder if local else None)
        inputs = list(zip(names, found, strict=True))
        if local is None:  # the store may lie among its inputs
            prefix = self._destination.name + "/"
            inputs = [(n, [s for s in each if not s.name.startswith(prefix)]) for n, each in inputs]
        sources = with_labels(inputs)
        has_transform = self._arguments.transform is not None
        stated_kind = self._arguments.kind
        default = self._arguments.default_kind
        if stated_kind is not None:
            self.read = as_kind(self.read, stated_kind)
        elif not has_transform:
            self.read = self._with_stored_kind_if_compatible(
                detect_kind(sources, self.read, default)
            )
        if self.existing is not None:
            if not has_transform:  # A mismatch should raise before any file is read.
                settings = self._arguments.settings_for(self.read, self._old_manifest)
                self.existing.check_settings(settings)
            as_stored = as_kind(self.read, self.existing.manifest.kind)
            sources = self.existing.new_sources(inputs, as_stored, self.stats, assume_new)
        if has_transform and stated_kind is None:
            self.read = self._with_stored_kind_if_compatible(
                with_kind_of_results(sources, self.read, default)
            )
        return sources

    def _with_stored_kind_if_compatible(self, read: ReadOptions) -> ReadOptions:
        """Takes `read` with a guessed kind. The store's own replaces it, if the keys fit both."""
        stored = TEXT if self._old_manifest is None else self._old_manifest.kind
        is_compatible = (read.kind, stored) in _COMPATIBLE_KINDS
        return as_kind(read, stored) if is_compatible else replace(read, is_kind_guessed=True)

    def from_files(
        self,
        files: Paths,
        *,
        executor: Executor | None,
        assume_new: bool,
        part: tuple[int, int] | None,
        part_size: int,
        progress: bool,
    ) -> TokenStore | None:
        part_size = checked_int(1, "part_size", part_size)
        index, shares = part or (0, 1)
        if not 0 <= index < shares:
            raise ValueError(f"there is no part {index} of {shares}: parts are numbered from 0")
        if part is not None and self._overwrite:
            raise ValueError(
                "a late part could overwrite the finished store; remove the old one first"
            )
        # The transform is hashed before its first call, which may change its state.
        transform_hash = self._hash_of_transform(is_shared=part is not None)
        sources = self.find_sources(files, assume_new)
        if total_size(sources) is None and (part is not None or executor is not None):
            raise ValueError("a pipe cannot be shared among processes; save it to a file first")
        if self.existing is not None and not sources:
            with suppress(OSError), self._destination.locked_if_local():
                self._destination.sweep()  # An earlier run may have crashed after its commit.
            return self._open_store()
        settings = self._settings(self.read)
        plan = Plan(settings, sources, part_size, self.existing, transform_hash)

        def write(work_folder: WorkFolder, parts: Parts, max_tokens: int | None) -> None:
            write_parts(
                replace(settings, max_tokens=max_tokens), work_folder, parts, executor, progress
            )

        own_parts = dict(islice(plan.parts.items(), index, None, shares))
        workspace = Workspace(self._destination, plan, self._overwrite, is_shared=part is not None)
        return self._open_store() if workspace.run(write, own_parts, self.stats) else None

    def _hash_of_transform(self, is_shared: bool) -> str | None:
        if self._arguments.transform is None:
            return None
        found = fingerprint_of(self._arguments.transform)
        if found is None and is_shared:
            raise ValueError(
                "`transform` uses an object that cannot be pickled, so the shares cannot tell "
                "that they run the same function; make that object within the function"
            )
        return found or uuid.uuid4().hex  # A random hash keeps later runs from reusing these parts.

    def from_iterator(self, given: Iterable[Any], *, progress: bool) -> TokenStore:
        unread = items_of(given)
        arguments = self._arguments
        destination = self._destination
        # These checks come before any item is read, so that a retry finds the iterator unused.
        arguments.check_settings(self.read, self._old_manifest)
        destination.check_no_other_files()
        found = destination.manifest_bytes()
        if found is not None and not (self._overwrite or self._append):
            raise destination.exists_error()
        next_generation = generation_of(found) + 1
        destination.check_not_in_use(
            [w for w in destination.work_folders() if w.generation == next_generation]
        )

        stats = ReadStats()
        items = ItemReader(unread, self.read, stats)
        if arguments.kind is not None:
            read = as_kind(self.read, arguments.kind)
        elif items.is_empty and self._old_manifest is not None:
            read = as_kind(self.read, self._old_manifest.kind)
        else:
            read = self._with_stored_kind_if_compatible(
                as_kind(self.read, items.kind(arguments.default_kind))
            )
        # Ids with masks were rendered by the caller, so a new store of them records no template.
        is_rendered = read.kind == CHAT and items.starts_with_ids_and_mask
        renders = arguments.default_kind == CHAT or self.existing is not None or not is_rendered
        settings = self._settings(read, renders)
        only_ids_with_masks = not renders and bool(
            settings.tokenizer.definition.metadata.chat_templates
        )
        plan = Plan(settings, [], PART_SIZE, self.existing)

        def write(work_folder: WorkFolder, parts: Parts, _: int | None) -> None:
            encoded = (
                encode_documents(settings, b, stats)
                for b in items.batches(settings.read, only_ids_with_masks)
            )
            with progress_bar(progress, "encoding", None, lambda: stats.bytes_read):
                write_stream(settings, work_folder, min(parts), encoded, stats)

        Workspace(destination, plan, self._overwrite, is_shared=False).run(
            write, plan.parts, self.stats
        )
        return self._open_store()

    def _open_store(self) -> TokenStore:
        local = self._destination.local
        store = TokenStore(
            local.folder if local else self._out, storage_options=self.read.storage_options
        )
        self.stats.warn_of_losses()
        return store
