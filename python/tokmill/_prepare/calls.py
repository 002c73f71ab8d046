"""From a corpus to a token store."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, Literal

from tokmill._base.files import Paths, StrPath
from tokmill._corpus.options import ReadKeywords, ReadOptions
from tokmill._corpus.planning import PART_SIZE
from tokmill._corpus.steps import Transform
from tokmill._loading import as_encoding
from tokmill._prepare.job import ALL, CONTENT, Choices
from tokmill._prepare.run import Run
from tokmill._store.reader import TokenStore
from tokmill.core import Encoding

if TYPE_CHECKING:
    from typing_extensions import Unpack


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
    choices = Choices(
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
    run = Run(
        choices, ReadOptions.of_keywords(read_options), out, overwrite=overwrite, append=append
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
    choices = Choices(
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
    run = Run(choices, options, out, overwrite=overwrite, append=append)
    return run.from_iterator(texts, progress=progress)
