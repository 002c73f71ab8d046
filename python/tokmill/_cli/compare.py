"""compare: characters, words and encodings side by side."""

from __future__ import annotations

import json
from typing import Any

import click

from tokmill._cli import options
from tokmill._cli.terminal import print_table
from tokmill._facade import definition_of
from tokmill._teaching.baselines import CharTokenizer, WordTokenizer

_SAMPLE_SIZE = 20_000_000


def _hold_out(text: str, fraction: float) -> tuple[str, str]:
    """Cuts before white space where some is near, so that no word is halved."""
    cut = len(text) - max(1, round(len(text) * fraction))
    if cut < 1:
        raise ValueError("there is too little text to hold any out")
    cut = next((at for at in range(cut, max(cut - 50, 0), -1) if text[at].isspace()), cut)
    return text[:cut], text[cut:]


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
    """
    from tokmill._corpus.reading import sample_of
    from tokmill._loading import load_encoding

    seen, unseen = _hold_out("\n".join(sample_of(files, read, _SAMPLE_SIZE)), held_out)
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
        encoding = load_encoding(options.source_named(name))
        tokens = encoding.encode_to_numpy(unseen, disallowed_special=())
        unknown = int((tokens == definition_of(encoding).model.fallback.unknown).sum())
        rows.append(measure(name, encoding.n_vocab, len(tokens), unknown))
    if as_json:
        print(json.dumps(rows))
        return
    formats = ("", ",", ",", ".2f", ".2%")
    print_table(
        ["tokenizer", "vocabulary", "tokens", "bytes/token", "unknown"],
        [list(map(format, row.values(), formats)) for row in rows],
        f"Measured on {size:,} held-out bytes",
    )
