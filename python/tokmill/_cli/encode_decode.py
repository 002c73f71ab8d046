"""The `encode` and `decode` commands."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import click

from tokmill._base.record_kinds import TEXT
from tokmill._cli import options
from tokmill._cli.inputs import Inputs, Reader
from tokmill._cli.terminal import escape_controls
from tokmill.core import Encoding, tokenizer_of

if TYPE_CHECKING:
    from tokmill._corpus.batch import TextBatch
    from tokmill._tokenizer.compiled import Specials

_IDS = re.compile(r"(?:[][\s,0-9]|-(?=[0-9]))*")


@click.command(epilog='Example: tokmill encode "Hello world"')
@options.texts_or_files
@options.encoding()
@options.allowed_special
@options.add_special_tokens
@options.chat_template
@options.as_json
@options.reading()
def encode(
    inputs: Inputs,
    encoding: Encoding,
    allowed_special: Specials,
    add_special_tokens: bool,
    chat_template: str | None,
    as_json: bool,
    read: dict[str, Any],
) -> None:
    """Print the ids of texts, files or standard input: a line for each document."""
    opening, between, closing = ("[", ", ", "]\n") if as_json else ("", " ", "\n")
    tokenizer = tokenizer_of(encoding)
    added = tokenizer.added(allowed_special)
    reader = Reader(read, encoding, allowed_special, chat_template)

    def ids_of(batch: TextBatch) -> tuple[Any, list[int]]:
        if batch.kind != TEXT:
            stored = reader.as_stored(batch, reader.stats)
            return stored.ids, [0, *accumulate(stored.lengths.tolist())]
        ends = batch.ends_within(tokenizer.ends(None, add_special_tokens))
        ids, offsets = tokenizer.encode_flat(batch.native(), added, ends)
        return ids, offsets.tolist()

    has_written_ids = False
    for each in reader.find(inputs):
        for batch in reader.batches(each):
            ids, offsets = ids_of(batch)
            for start, end in pairwise(offsets):
                numbers = between.join(map(str, ids[start:end].tolist()))
                if batch.starts_document:
                    prefix, has_written_ids = opening, False
                else:
                    prefix = between if has_written_ids and numbers else ""
                has_written_ids |= bool(numbers)
                sys.stdout.write(prefix + numbers)
                if batch.ends_document:
                    sys.stdout.write(closing)
    reader.stats.warn_of_losses()


def _id_lines(inputs: Inputs) -> Iterator[tuple[str, str]]:
    """Yields each line of ids, after a description of where it is."""
    if not any(is_file for is_file, _ in inputs):
        yield "the arguments", " ".join(value for _, value in inputs)
        return
    for is_file, value in inputs:
        name = "standard input" if value == "-" else value
        if is_file:
            with click.open_file(value, "rb") as file:
                data = file.read()
            charset = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
            value = data.decode(charset, "replace")
        # An array is one document, however many lines it is printed on.
        value = re.sub(r"\[[^][]*\]", lambda array: array[0].replace("\n", " "), value)
        for number, line in enumerate(value.split("\n"), 1):
            if line.strip():
                yield f"{name}, line {number}", line


@click.command(
    epilog="Example: tokmill decode 15496 995", context_settings={"ignore_unknown_options": True}
)
@click.argument("arguments", nargs=-1, metavar="[ID_OR_FILE]...")
@options.encoding()
@click.option("--skip-unknown", is_flag=True, help="Skip ids that are no token.")
@click.option("--skip-special-tokens", is_flag=True, help="Leave special tokens out.")
@options.as_json
def decode(
    arguments: tuple[str, ...],
    encoding: Encoding,
    skip_unknown: bool,
    skip_special_tokens: bool,
    as_json: bool,
) -> None:
    """Print the text of ids, from arguments, files or standard input: a document on each line."""
    inputs = [(not _IDS.fullmatch(value), value) for value in arguments]
    in_terminal = sys.stdout.isatty()
    for number, (location, line) in enumerate(_id_lines(inputs or [(True, "-")])):
        try:
            ids = [int(word) for word in re.findall(r"[^][\s,]+", line)]
            data = encoding.decode_bytes(
                ids, skip_unknown=skip_unknown, skip_special_tokens=skip_special_tokens
            )
        except (ValueError, KeyError, OverflowError) as error:
            raise ValueError(
                f"{location}: {error.args[0]}; give ids of {encoding.name}, or --skip-unknown"
            ) from None
        if as_json:
            print(json.dumps(data.decode("utf-8", "replace")))
        elif in_terminal:
            print(escape_controls(data.decode("utf-8", "replace"), keep="\n\t"))
        else:  # The exact bytes are written, so that one document makes a round trip.
            sys.stdout.buffer.write(b"\n" + data if number else data)
