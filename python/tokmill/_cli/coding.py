"""encode, decode and count."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import click

from tokmill._cli import options
from tokmill._cli.terminal import inert
from tokmill._corpus.options import ReadOptions
from tokmill._facade import tokenizer_of
from tokmill.core import Encoding

if TYPE_CHECKING:
    from tokmill._corpus.batch import TextBatch
    from tokmill._prepare.encoding import Encoded
    from tokmill._prepare.job import Job
    from tokmill._tokenizer.compiled import Specials

Inputs = list[tuple[bool, str]]  # whether each is a file, and its name or text

_IDS = re.compile(r"(?:[][\s,0-9]|-(?=[0-9]))*")


class _Reader:
    def __init__(
        self, read: dict[str, Any], encoding: Encoding, allowed: Specials, template: str | None
    ) -> None:
        from tokmill._corpus.batch import ReadStats

        self._encoding, self._allowed, self._template = encoding, allowed, template
        self._options, self._stats = ReadOptions(**read), ReadStats()

    def batches(self, inputs: Inputs) -> Iterator[tuple[str, Iterator[TextBatch]]]:
        """Yields the name and the batches of each text and file."""
        from tokmill._corpus.batch import batches_of_texts
        from tokmill._corpus.reading import as_chat, detect_chat, read_batches
        from tokmill._corpus.sources import find_sources

        find_cut = tokenizer_of(self._encoding).cut_finder(self._allowed)
        for is_file, value in inputs:
            if not is_file and self._template is not None:
                raise click.UsageError(
                    "--chat-template is for files of conversations, not for text"
                )
            if not is_file:
                yield value, batches_of_texts([value], self._stats)
                continue
            for source in find_sources(value, self._options):
                is_known = self._template is not None
                how = as_chat(self._options) if is_known else detect_chat([source], self._options)
                yield source.name, read_batches([source], how, self._stats, find_cut)
        self._stats.warn_of_skipped()

    def as_stored(self, conversations: TextBatch) -> Encoded:
        from tokmill._prepare.encoding import encode_documents

        return encode_documents(self._chat_job, conversations, self._stats)

    @cached_property
    def _chat_job(self) -> Job:
        from tokmill._corpus.reading import as_chat
        from tokmill._prepare.job import Job, templates_for

        return Job(
            self._encoding,
            as_chat(self._options),
            eot="after",
            allowed_special=self._allowed,
            max_tokens=None,
            validation=0.0,
            seed=0,
            num_threads=None,
            chat_templates=templates_for(self._encoding, self._template),
        )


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
    tokenizer, started = tokenizer_of(encoding), False
    added = tokenizer.added(allowed_special)
    reader = _Reader(read, encoding, allowed_special, chat_template)

    def ids_of(batch: TextBatch) -> tuple[Any, list[int]]:
        if chat_template is not None:
            stored = reader.as_stored(batch)
            return stored.ids, [0, *accumulate(stored.lengths.tolist())]
        ends = batch.ends_within(tokenizer.ends(None, add_special_tokens))
        ids, offsets = tokenizer.encode_flat(batch.native(), added, ends)
        return ids, offsets.tolist()

    for _, batches in reader.batches(inputs):
        for batch in batches:
            ids, offsets = ids_of(batch)
            for start, end in pairwise(offsets):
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
@options.chat_template
@options.as_json
@options.reading()
def count(
    inputs: Inputs,
    encoding: Encoding,
    allowed_special: Specials,
    add_special_tokens: bool,
    chat_template: str | None,
    as_json: bool,
    read: dict[str, Any],
) -> None:
    """Count the tokens of texts, files or standard input; of chat data, as prepare stores it."""
    tokenizer = tokenizer_of(encoding)
    added = tokenizer.added(allowed_special)
    reader = _Reader(read, encoding, allowed_special, chat_template)

    def count_in(batch: TextBatch) -> int:
        if batch.conversations is not None:
            return len(reader.as_stored(batch).ids)
        before, after = batch.ends_within(tokenizer.ends(None, add_special_tokens))
        each = tokenizer.engine.count(batch.native(), added)
        return sum(each) + len(each) * (len(before) + len(after))

    counts = [(name, sum(map(count_in, batches))) for name, batches in reader.batches(inputs)]
    total = sum(tokens for _, tokens in counts)
    if as_json:
        each = [{"name": name, "tokens": tokens} for name, tokens in counts]
        print(json.dumps({"tokens": total, "inputs": each}))
    elif len(counts) == 1:
        print(total)
    else:
        for name, tokens in [*counts, ("total", total)]:
            print(f"{tokens:>{len(str(total))}}  {inert(name)}")
