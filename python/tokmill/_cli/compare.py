"""The `compare` command, which measures character, word and BPE tokenizers on the same text."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import click

from tokmill._cli import options
from tokmill._cli.terminal import print_table
from tokmill._teaching.baselines import CharTokenizer, WordTokenizer
from tokmill.core import Encoding, definition_of

_SAMPLE_SIZE = 20_000_000


def _hold_out(text: str, fraction: float) -> tuple[str, str]:
    """Splits off the end of the text, at nearby white space so that no word is cut in two."""
    cut = len(text) - max(1, round(len(text) * fraction))
    if cut < 1:
        raise ValueError("there is too little text to hold any out")
    cut = next((at for at in range(cut, max(cut - 50, 0), -1) if text[at].isspace()), cut)
    return text[:cut], text[cut:]


def _samples(files: tuple[str, ...], read: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields the name of each file or folder, with the start of its text."""
    from tokmill._corpus.finding import find_sources
    from tokmill._corpus.locations import without_secrets
    from tokmill._corpus.options import ReadOptions
    from tokmill._corpus.sampling import sample_from
    from tokmill._corpus.stats import ReadStats

    read_options = ReadOptions(**read)
    for name in files:
        sources = find_sources(name, read_options, ReadStats())
        if sample := sample_from(sources, read_options, _SAMPLE_SIZE):
            yield without_secrets(name), "\n".join(sample)


def _usage(name: str, text: str, encoding: Encoding) -> dict[str, Any]:
    import numpy as np

    ids = encoding.encode_to_numpy(text, disallowed_special=())
    return {
        "input": name,
        "tokens": len(ids),
        "bytes_per_token": len(text.encode()) / max(len(ids), 1),
        "vocabulary_used": len(np.unique(ids)) / encoding.n_vocab,
    }


def _print_usage(rows: list[dict[str, Any]]) -> None:
    lines = []
    for of_one_input in zip(*(row["inputs"] for row in rows), strict=True):
        for row, usage in zip(rows, of_one_input, strict=True):
            figures = [f"{usage['bytes_per_token']:.2f}", f"{usage['vocabulary_used']:.1%}"]
            lines.append([usage["input"], row["tokenizer"], *figures])
    print()
    print_table(["input", "tokenizer", "bytes/token", "vocabulary used"], lines, "Each input")


@click.command(epilog="Example: tokmill compare README.md docs -e r50k_base -e p50k_base")
@options.files
@click.option(
    "-e",
    "--encoding",
    "names",
    multiple=True,
    default=["r50k_base"],
    show_default=True,
    help="A tokenizer. Repeat for more.",
)
@click.option(
    "--held-out",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.1,
    show_default=True,
    help="The fraction of the text to measure on.",
)
@options.as_json
@options.reading()
def compare(
    files: tuple[str, ...],
    names: tuple[str, ...],
    held_out: float,
    as_json: bool,
    read: dict[str, Any],
) -> None:
    """Compare characters, words and encodings on the first 20 MB of some files.

    Character and word vocabularies come from the text's start, and all are measured on its end.
    The encodings are also measured on the first 20 MB of each file or folder.
    """
    from tokmill._loading.encodings import load_encoding

    encodings = {name: load_encoding(options.source_named(name)) for name in names}
    usages: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
    start = bytearray()
    for input_name, text in _samples(files, read):
        start += f"\n{text}".encode() if start else text.encode()
        del start[_SAMPLE_SIZE:]
        for name, encoding in encodings.items():
            usages[name].append(_usage(input_name, text, encoding))
    seen, unseen = _hold_out(start.decode("utf-8", "ignore"), held_out)
    size = len(unseen.encode())

    def measure(name: str, vocabulary: int, tokens: int, unknown: int) -> dict[str, Any]:
        ratios = {
            "bytes_per_token": size / max(tokens, 1),
            "unknown_rate": unknown / max(tokens, 1),
        }
        return {"tokenizer": name, "vocabulary": vocabulary, "tokens": tokens, **ratios}

    rows = []
    characters, words = CharTokenizer.from_text(seen), WordTokenizer.from_text(seen)
    for name, baseline in (("characters", characters), ("words", words)):
        ids = baseline.encode(unseen)
        rows.append(measure(name, baseline.n_vocab, len(ids), ids.count(baseline.vocab["<|unk|>"])))
    for name in names:
        encoding = encodings[name]
        tokens = encoding.encode_to_numpy(unseen, disallowed_special=())
        unknown = int((tokens == definition_of(encoding).model.fallback.unknown).sum())
        row = measure(name, encoding.n_vocab, len(tokens), unknown)
        rows.append(row | {"inputs": usages[name]})
    if as_json:
        print(json.dumps(rows))
        return
    formats = {"tokenizer": "", "vocabulary": ",", "tokens": ","}
    formats |= {"bytes_per_token": ".2f", "unknown_rate": ".2%"}
    print_table(
        ["tokenizer", "vocabulary", "tokens", "bytes/token", "unknown"],
        [[format(row[key], spec) for key, spec in formats.items()] for row in rows],
        f"Measured on {size:,} held-out bytes",
    )
    _print_usage([row for row in rows if "inputs" in row])
