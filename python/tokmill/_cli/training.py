"""The `train` command."""

from __future__ import annotations

import itertools
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from tokmill._cli import options
from tokmill._cli.terminal import escape_controls, quoted
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.stats import ReadStats


def _numbers(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else [click.FLOAT(part) for part in text.split(",")]


def _was_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT


def _check_output(
    out: Path, format: str | None, files: tuple[str, ...], read: dict[str, Any]
) -> None:
    from tokmill._corpus.finding import find_sources
    from tokmill._formats.table import require_writable_format

    if not out.absolute().parent.is_dir():
        raise FileNotFoundError(f"cannot write {out}: its folder does not exist")
    if out.is_dir() and format != "transformers":
        raise ValueError(f"{out} is a folder; name a file, or use --format transformers")
    if out.is_file() and format == "transformers":
        raise ValueError(f"{out} is a file, and --format transformers writes a folder")
    if format != "transformers":
        require_writable_format(out, format)
    if out.is_file():
        for source in find_sources(files, ReadOptions(**read), ReadStats()):
            if _is_same_file(source.location.path, out):
                raise ValueError(f"{out} is one of the inputs; choose another name for the output")


def _is_same_file(input_path: str, out: Path) -> bool:
    try:
        return os.path.samestat(
            os.fstat(0) if input_path == "-" else os.stat(input_path), out.stat()
        )
    except OSError:  # The input is a URL.
        return False


def _check_replaceable(out: Path, base: str | None) -> None:
    """Raises unless `out` is new, or is an encoding that tokmill wrote and nothing else needs."""
    from tokmill._formats import saved
    from tokmill._formats.huggingface.pretrained import holds_another_tokenizer
    from tokmill._store.manifest import MANIFEST, is_manifest

    if not out.exists():
        return
    if base is not None and _is_same_file(base, out):
        raise FileExistsError(f"{out} is the --base; choose another name, or give --overwrite")
    if out.match("tokenizer*.tokmill") and is_manifest(out.with_name(MANIFEST)):
        raise FileExistsError(f"{out} is a store's; choose another name, or give --overwrite")
    if holds_another_tokenizer(out) if out.is_dir() else not saved.may_replace(out):
        raise FileExistsError(
            f"{out} holds something else; choose another name, or give --overwrite"
        )


@click.command(epilog="Example: tokmill train corpus/ --vocab-size 32768 -o tokenizer.tokmill")
@options.files
@click.option(
    "--vocab-size",
    type=options.Amount(),
    required=True,
    help="Tokens in all, with bytes and specials. 32k is 32,000.",
)
@click.option(
    "-o",
    "--out",
    "output",
    type=click.Path(),
    required=True,
    help="The file to write, or for transformers the folder.",
)
@click.option(
    "--format",
    type=click.Choice(["tokmill", "tiktoken", "huggingface", "transformers"]),
    help="The format to write.  [default: as the name says, or else tokmill]",
)
@click.option("--overwrite", is_flag=True, help="Replace a file that is no saved tokmill encoding.")
@click.option(
    "--pattern", default="r50k_base", show_default=True, help="A regex, or a name such as llama3."
)
@click.option(
    "--special",
    "special_tokens",
    multiple=True,
    default=["<|endoftext|>"],
    show_default=True,
    help="A special token. Repeat for more, or give '' for none.",
)
@click.option("--base", help="A tokenizer to add tokens to. It keeps its pattern and specials.")
@click.option(
    "--superwords-from",
    type=options.Amount(),
    help="Train this many tokens as usual, and the rest across spaces.",
)
@click.option("--whole-characters", is_flag=True, help="Join no parts of different characters.")
@click.option(
    "--weights",
    metavar="A,B,...",
    callback=_numbers,
    help="Each input's share of the counts, such as 3,1.",
)
@click.option(
    "--tie-break",
    type=click.Choice(["ids", "huggingface", "lexicographic"]),
    default="ids",
    help="Which pair wins among equals.",
)
@click.option("--min-frequency", type=int, default=1, help="Stop when no pair is this common.")
@click.option("--min-piece-count", type=int, default=1, help="Leave out pieces rarer than this.")
@click.option("--max-token-length", type=int, help="The longest token, in bytes.")
@click.option("--trace", is_flag=True, help="Print each merge with its count.")
@options.threads
@options.dask
@options.progress
@options.reading("--input-format")
def train(
    files: tuple[str, ...],
    output: str,
    format: str | None,
    overwrite: bool,
    pattern: str,
    special_tokens: tuple[str, ...],
    base: str | None,
    trace: bool,
    threads: int | None,
    dask: str | None,
    read: dict[str, Any],
    **settings: Any,
) -> None:
    """Train a BPE vocabulary, or add to one."""
    from tokmill._corpus.sampling import sample_of
    from tokmill._formats.table import save
    from tokmill._loading.encodings import load_encoding
    from tokmill._training import train
    from tokmill.core import definition_of

    out = Path(output)
    if output.endswith(("/", os.sep)) and format != "transformers":
        raise ValueError(f"{output} is a folder; name a file, or use --format transformers")
    # A bad output is reported now, rather than after hours of counting.
    _check_output(out, format, files, read)
    if not overwrite:
        _check_replaceable(out, base)
    if _was_given("pattern"):
        settings["pattern"] = pattern
    if _was_given("special_tokens"):
        settings["special_tokens"] = [token for token in special_tokens if token]
    base_encoding = None if base is None else load_encoding(options.source_named(base))
    ids = itertools.count(256 if base_encoding is None else base_encoding.n_vocab)

    def print_merge(left: bytes, right: bytes, count: int) -> None:
        merge = f"{quoted(left)} + {quoted(right)} -> {quoted(left + right)}"
        print(f"{next(ids):>6}  {merge if right else quoted(left)}  {count}")

    with options.executor_at(dask) as executor:
        encoding = train.train(
            files,
            base=base_encoding,
            num_threads=threads,
            executor=executor,
            on_merge=print_merge if trace else None,
            **settings,
            **read,
        )
    sample: list[str] = []
    with suppress(ValueError, OSError):  # It is only for the summary, and must not cost the result.
        sample = sample_of(files, read, 1 << 20, pipes=False)
    if format == "transformers":
        encoding.save_pretrained(out)
    else:
        save(definition_of(encoding), out, format)
    summary = f"Saved {encoding.n_vocab:,} tokens to {escape_controls(str(out))}."
    if tokens := sum(encoding.count_batch(sample)):
        size = sum(len(text.encode()) for text in sample)
        summary += f" {size / tokens:.2f} bytes per token on the first {size:,} bytes."
    print(summary)
