"""The `prepare`, `inspect` and `export` commands, which write and read token stores."""

from __future__ import annotations

import functools
import json
import os
import re
import time
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from tokmill._base.record_kinds import PLURALS, PROMPT_KINDS, TEXT
from tokmill._cli import options
from tokmill._cli.terminal import escape_controls
from tokmill._corpus.locations import without_secrets

if TYPE_CHECKING:
    from tokmill._prepare.prepare import PrepareRun
    from tokmill._store.token_store import TokenStore
    from tokmill._store.tokmill_data import TokmillData

# The writers are not imported for their names, since that would slow down --help.
_EXPORT_FORMATS = ("nanogpt", "llmc", "npy", "megatron", "hdf5", "olmo")
# .bin is left out, since three tools use it.
_FORMAT_OF_SUFFIX = {".npy": "npy", ".h5": "hdf5", ".hdf5": "hdf5"}
_TEMPLATE_VARIABLES = '{"enable_thinking": false}'
_CONDITION = re.compile(r"(.+?)\s*([<>=!]=|[<>=]|(?<=\s)(?:not\s+)?in(?=\s))\s*([^<>=].*)")
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}


def _parse_part(_: object, __: object, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    if match := re.fullmatch(r"(\d+)/(\d+)", value):
        return int(match[1]), int(match[2])
    raise click.BadParameter("give it as I/N, such as 0/8")


def _parse_condition(text: str) -> tuple[str, str, Any]:
    found = _CONDITION.fullmatch(text.strip())
    if found is None:
        raise click.BadParameter(f"{text!r} is no condition such as 'score>=3' or 'lang in en,de'")
    field, operator, value = found[1], " ".join(found[2].split()), found[3]
    if operator not in ("in", "not in"):
        return _parse_comparison(field, operator, value)
    with suppress(ValueError):
        if isinstance(listed := json.loads(value), list):
            return field, operator, listed
    words = [word.strip() for word in value.strip("[]()").split(",")]
    members = list(map(_parse_value, words))
    if any(isinstance(member, str) for member in members):
        # In `1.0,1.0.1` the first is meant as a text too.
        pairs = zip(words, members, strict=True)
        members += [word for word, member in pairs if type(member) in (int, float)]
    return field, operator, members


def _parse_comparison(field: str, operator: str, text: str) -> tuple[str, str, Any]:
    value = _parse_value(text)
    membership = "not in" if operator == "!=" else "in"
    if value is None and operator in ("=", "==", "!="):
        return field, membership, [None]
    if value == text and "," in text:  # It has no quotes.
        raise click.BadParameter(
            f"{text!r} is not one value. Write a list as '{field} {membership} {text}', a number "
            "with no commas, and a text that has commas in quotes"
        )
    return field, operator, value


def _parse_value(text: str) -> Any:
    """Parses a value as JSON, or else as a text with or without single quotes."""
    with suppress(ValueError):
        return json.loads(_PYTHON_WORDS.get(text, text))
    if re.fullmatch(r"'[^']*'", text):
        return text[1:-1]
    if re.search(r"""[\s<>=&|"']""", text):
        raise click.BadParameter(
            f"{text!r} is not one value. Give each condition its own --filter, commas between the "
            "values of a list, and quotes around a text with spaces"
        )
    return text


@click.command(epilog="Example: tokmill prepare 'data/*.jsonl.zst' -o store --validation 0.01")
@options.files
@click.option("-o", "--out", help="The folder or URL to write.  [required, but for --dry-run]")
@options.encoding()
@options.kind
@options.eot("after", "Where end-of-text goes in each document.")
@options.allowed_special
@click.option(
    "--add-special-tokens/--no-special-tokens",
    default=None,
    help="Add all that the model puts around a text, or none.  [default: only its begin token]",
)
@options.chat_template
@click.option(
    "--chat-template-kwargs",
    type=options.JsonObject(_TEMPLATE_VARIABLES),
    help=f"Variables for the template, such as '{_TEMPLATE_VARIABLES}'.",
)
@click.option(
    "--learn",
    type=click.Choice(["all", "last"]),
    help="Which answers of a conversation to learn.  [default: all]",
)
@click.option(
    "--keep",
    multiple=True,
    metavar="FIELD",
    callback=lambda _, __, given: [name for names in given for name in names.split(",")],
    help="Store these fields beside each document, such as id,url.",
)
@click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="CONDITION",
    callback=lambda _, __, given: list(map(_parse_condition, given)),
    help="Store only records that meet this, such as 'score>=3' or 'language in en,de'.",
)
@click.option(
    "--max-tokens", type=options.Amount(), help="Stop at this many training tokens, such as 10B."
)
@click.option(
    "--validation", type=float, default=0.0, help="The fraction of documents to hold out."
)
@click.option(
    "--validation-by",
    type=click.Choice(["position", "content"]),
    help="With 'content', equal documents go to the same side.  [default: content]",
)
@click.option("--seed", type=int, default=0, help="Decides which are held out.")
@click.option("--overwrite", is_flag=True, help="Replace a store that is there.")
@click.option("--append", is_flag=True, help="Add to a store the files that it lacks.")
@click.option(
    "--assume-new",
    is_flag=True,
    help="These files are not in the store, even if its list of inputs cannot tell.",
)
@click.option(
    "--dry-run", is_flag=True, help="Show what would be read, and as what. Write nothing."
)
@click.option(
    "--part", metavar="I/N", callback=_parse_part, help="Do share I of N, from 0; the last commits."
)
@click.option(
    "--part-size", type=options.Amount(), default=256 << 20, help="Bytes of input for each shard."
)
@options.threads
@options.dask
@options.progress
@options.reading()
def prepare(
    files: tuple[str, ...],
    out: str | None,
    threads: int | None,
    dask: str | None,
    dry_run: bool,
    overwrite: bool,
    append: bool,
    assume_new: bool,
    part: tuple[int, int] | None,
    part_size: int,
    progress: bool,
    read: dict[str, Any],
    **chosen: Any,
) -> None:
    """Encode files into a token store. If it is stopped, the same command goes on."""
    from tokmill._corpus.options import ReadOptions
    from tokmill._prepare.prepare import PrepareRun
    from tokmill._prepare.settings import PrepareArguments

    if out is None and not dry_run:
        raise click.UsageError("Missing option '-o' / '--out'.")
    # If these are not given, a store that is appended to keeps its own.
    for name in ("learn", "validation_by"):
        if chosen[name] is None:
            del chosen[name]
    started = time.monotonic()
    choices = PrepareArguments(num_threads=threads, **chosen)
    run = PrepareRun(
        choices, ReadOptions(**read), out or os.devnull, overwrite=overwrite, append=append
    )
    if dry_run:
        from tokmill._cli.dry_run import show_inputs

        return show_inputs(run, files, assume_new)
    with options.executor_at(dask) as executor:
        warnings.filterwarnings("ignore", "left out ")  # The summary below lists these files.
        store = run.from_files(
            files,
            executor=executor,
            assume_new=assume_new,
            part=part,
            part_size=part_size,
            progress=progress,
        )
    if store is None:
        print("This share is written. The last one to finish commits the store.")
        return
    name = escape_controls(without_secrets(str(out)))
    seconds = time.monotonic() - started
    if append:
        print(f"{name} holds {summary_of(store)}, after {seconds:.1f} s.")
    else:
        print(f"Wrote {summary_of(store)} to {name} in {seconds:.1f} s.")
    if store.validation is not None:
        print(f"Held out {summary_of(store.validation)} in its validation folder.")
    _print_record_counts(run, store)
    for files_and_reason in run.stats.what_was_left_out():
        print(f"Left out {escape_controls(files_and_reason)}.")
    if unused := list(filter(None, run.stats.unused_keys)):  # pandas' index has no name
        print(f"Keys that went unused: {escape_controls(', '.join(unused))}.")


def summary_of(store: TokenStore) -> str:
    documents = store.num_documents
    noun = PLURALS[store.kind] if store.kind in PROMPT_KINDS else "documents"
    return f"{len(store):,} tokens in {documents:,} {noun[:-1] if documents == 1 else noun}"


def _print_record_counts(run: PrepareRun, store: TokenStore) -> None:
    """Says what became of this run's records, if any were neither stored nor held out."""
    counts = store.records._asdict()
    if run.existing is not None:
        counts = {
            name: counts[name] - old
            for name, old in run.existing.manifest.records._asdict().items()
        }
    if counts["filtered"] or counts["dropped"] or counts["skipped"]:
        print(f"Of {sum(counts.values()):,} records: {_listed(counts)}.")
    for cause, count in run.stats.causes_of_skips.items():
        print(f"Skipped {count:,}: {escape_controls(cause)}.")


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(
        f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count
    )


def opening_store(command: options.Command) -> options.Command:
    """Adds STORE and the options that describe another tool's files, and passes `store`."""

    @click.argument("path", metavar="STORE")
    @click.option(
        "--dtype",
        type=click.Choice(["uint8", "uint16", "int32", "uint32", "int64"]),
        help="The type of a bare .bin file's ids.",
    )
    @options.encoding(default=None)
    @options.eot("none", "Where another tool's files have end-of-text.")
    @options.storage_options
    @functools.wraps(command)
    def run(path: str, **given: Any) -> Any:
        from tokmill._store.token_store import TokenStore

        how = {name: given.pop(name) for name in ("dtype", "encoding", "eot", "storage_options")}
        return command(store=TokenStore(path, **how), **given)

    return run


@click.command(epilog="Example: tokmill inspect store --verify")
@opening_store
@click.option("--verify", is_flag=True, help="Read every byte, and check it against the checksums.")
@options.as_json
def inspect(store: TokenStore, verify: bool, as_json: bool) -> None:
    """Describe a token store, or another tool's token files."""
    from tokmill._store.token_store import data_of
    from tokmill._store.tokmill_data import TokmillData

    data = data_of(store)
    facts: dict[str, Any] = {
        "format": data.format,
        "tokens": len(store),
        "dtype": store.dtype.name,
    }
    if data.has_documents:
        facts["documents"] = store.num_documents
    if isinstance(data, TokmillData):
        manifest = data.manifest
        records = store.records._asdict()
        facts |= {
            "kind": manifest.kind,
            "shards": len(data.shards),
            "tokenizer": manifest.tokenizer["name"],
            "vocabulary": manifest.tokenizer["n_vocab"],
            "eot": manifest.eot,
            "loss_mask": manifest.has_loss_mask,
            "skipped": manifest.records.skipped,
            "records": records if as_json else _listed(records),
            "columns": store.columns if as_json else ", ".join(store.columns) or None,
        }
        if store.chat_template is not None:
            size = f"{len(store.chat_template):,} characters of Jinja, which --json shows"
            facts["chat_template"] = store.chat_template if as_json else size
        if manifest.kind != TEXT and store.num_documents:
            facts |= _lengths_in(data, as_json)
    if store.validation is not None:
        facts["validation_tokens"] = len(store.validation)
    if verify:
        store.verify()
        facts["verified"] = True
    if as_json:
        print(json.dumps(facts))
        return
    words = {True: "yes", False: "no", None: "none"}
    for name, value in facts.items():
        shown = f"{value:,}" if type(value) is int else words.get(value, value)
        print(f"{name.replace('_', ' '):<18} {escape_controls(shown)}")


def _lengths_in(data: TokmillData, as_json: bool) -> dict[str, Any]:
    """Returns the tokens in each part of a record, and in the longest row that it makes."""
    import numpy as np

    from tokmill._store.prompts import StoredRecords

    facts: dict[str, Any] = {}
    lengths = {"row": np.diff(data.documents.all_ends(), prepend=0)}
    if data.kind in PROMPT_KINDS:
        records = StoredRecords(data)
        lengths = records.lengths | ({"row": records.row_lengths} if records.answers else {})
        if records.labels is not None:
            facts["labelled_true"] = int(records.labels.sum())
    for part, each in lengths.items():
        least, median, high, most = np.quantile(each, [0, 0.5, 0.99, 1], method="higher").tolist()
        figures = {"least": least, "median": median, "99%": high, "most": most}
        shown = ", ".join(f"{name} {figure:,}" for name, figure in figures.items())
        facts[f"{part}_tokens"] = figures if as_json else shown
    return facts


@click.command(epilog="Example: tokmill export store -o train.bin --format nanogpt")
@opening_store
@click.option("-o", "--out", required=True, help="The file, prefix, folder or URL to write.")
@click.option(
    "--format",
    type=click.Choice(_EXPORT_FORMATS),
    help="The tool to write for.  [default: from the name, for .npy, .h5 and .hdf5]",
)
@click.option("--overwrite", is_flag=True, help="Replace files that are there.")
def export(store: TokenStore, out: str, format: str | None, overwrite: bool) -> None:
    """Write a store's tokens in another tool's format."""
    format = format or _FORMAT_OF_SUFFIX.get(os.path.splitext(out)[1].lower())
    if format is None:
        raise click.UsageError(
            f"the name {without_secrets(out)} does not tell the format; "
            f"give --format {', '.join(_EXPORT_FORMATS[:-1])} or {_EXPORT_FORMATS[-1]}"
        )
    storage_options = click.get_current_context().params["storage_options"]
    store.export(out, format, overwrite=overwrite, storage_options=storage_options)
    print(f"Wrote {len(store):,} tokens to {escape_controls(without_secrets(out))}.")
    if store.validation is not None:
        print(f"Wrote the {len(store.validation):,} held-out tokens beside them.")
