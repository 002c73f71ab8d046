"""encode, decode and count."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import click

from tokmill._cli import options
from tokmill._cli.terminal import inert
from tokmill._corpus.options import ReadOptions
from tokmill._facade import tokenizer_of
from tokmill.core import Encoding

if TYPE_CHECKING:
    from tokmill._corpus.batch import TextBatch
    from tokmill._tokenizer.compiled import Specials

Inputs = list[tuple[bool, str]]  # whether each is a file, and its name or text

_IDS = re.compile(r"(?:[][\s,0-9]|-(?=[0-9]))*")


def _read_inputs(
    inputs: Inputs, read: dict[str, Any], encoding: Encoding, allowed_special: Specials = ()
) -> Iterator[tuple[str, Iterator[TextBatch]]]:
    """Yields the name and the batches of each text and file."""
    from tokmill._corpus.batch import ReadStats, batches_of_texts
    from tokmill._corpus.reading import detect_chat, read_batches
    from tokmill._corpus.sources import find_sources

    stats, how = ReadStats(), ReadOptions(**read)
    find_cut = tokenizer_of(encoding).cut_finder(allowed_special)
    for is_file, value in inputs:
        if not is_file:
            yield value, batches_of_texts([value], stats)
            continue
        for source in find_sources(value, how):
            yield source.name, read_batches([source], detect_chat([source], how), stats, find_cut)
    stats.warn_of_skipped()


@click.command(epilog='Example: tokmill encode "Hello world"')
@options.texts_or_files
@options.encoding()
@options.allowed_special
@options.add_special_tokens
@options.as_json
@options.reading()
def encode(
    inputs: Inputs,
    encoding: Encoding,
    allowed_special: Specials,
    add_special_tokens: bool,
    as_json: bool,
    read: dict[str, Any],
) -> None:
    """Print the ids of texts, files or standard input: a line for each document."""
    opening, between, closing = ("[", ", ", "]\n") if as_json else ("", " ", "\n")
    tokenizer, started = tokenizer_of(encoding), False
    added = tokenizer.added(allowed_special)
    for _, batches in _read_inputs(inputs, read, encoding, allowed_special):
        for batch in batches:
            ends = batch.ends_within(tokenizer.ends(None, add_special_tokens))
            ids, offsets = tokenizer.encode_flat(batch.native(), added, ends)
            for start, end in pairwise(offsets.tolist()):
                numbers = between.join(map(str, ids[start:end].tolist()))
                if batch.starts_document:
                    lead, started = opening, False
                else:
                    lead = between if started and numbers else ""
                started |= bool(numbers)
                sys.stdout.write(lead + numbers)
                if batch.ends_document:
                    sys.stdout.write(closing)


def _id_lines(inputs: Inputs) -> Iterator[tuple[str, str]]:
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
@click.option("--skip-unknown", is_flag=True, help="Pass over ids that are no token.")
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
    for number, (place, line) in enumerate(_id_lines(inputs or [(True, "-")])):
        try:
            ids = [int(word) for word in re.findall(r"[^][\s,]+", line)]
            data = encoding.decode_bytes(
                ids, skip_unknown=skip_unknown, skip_special_tokens=skip_special_tokens
            )
        except (ValueError, KeyError, OverflowError) as error:
            raise ValueError(
                f"{place}: {error.args[0]}; give ids of {encoding.name}, or --skip-unknown"
            ) from None
        if as_json:
            print(json.dumps(data.decode("utf-8", "replace")))
        elif in_terminal:
            print(inert(data.decode("utf-8", "replace"), keep="\n\t"))
        else:  # exactly the bytes, so that one document makes a round trip
            sys.stdout.buffer.write(b"\n" + data if number else data)


@click.command(epilog="Example: tokmill count README.md docs -e p50k_base")
@options.texts_or_files
@options.encoding()
@options.allowed_special
@options.add_special_tokens
@options.as_json
@options.reading()
def count(
    inputs: Inputs,
    encoding: Encoding,
    allowed_special: Specials,
    add_special_tokens: bool,
    as_json: bool,
    read: dict[str, Any],
) -> None:
    """Count the tokens of texts, files or standard input."""
    tokenizer = tokenizer_of(encoding)
    added = tokenizer.added(allowed_special)

    def count_in(batch: TextBatch) -> int:
        before, after = batch.ends_within(tokenizer.ends(None, add_special_tokens))
        each = tokenizer.engine.count(batch.native(), added)
        return sum(each) + len(each) * (len(before) + len(after))

    counts = [
        (name, sum(map(count_in, batches)))
        for name, batches in _read_inputs(inputs, read, encoding, allowed_special)
    ]
    total = sum(tokens for _, tokens in counts)
    if as_json:
        each = [{"name": name, "tokens": tokens} for name, tokens in counts]
        print(json.dumps({"tokens": total, "inputs": each}))
    elif len(counts) == 1:
        print(total)
    else:
        for name, tokens in [*counts, ("total", total)]:
            print(f"{tokens:>{len(str(total))}}  {inert(name)}")
