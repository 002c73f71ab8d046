"""The `show` command, which prints each token in its own colour, above its id."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, pairwise
from typing import TYPE_CHECKING

import click

from tokmill._cli import options
from tokmill._cli.terminal import console, escape, escape_controls, quoted
from tokmill.core import Encoding, tokenizer_of

if TYPE_CHECKING:
    from rich.console import Console

_COLOURS = ("#ffd7af", "#afd7ff", "#d7ffaf", "#ffafd7", "#d7d7ff", "#ffffaf")
_WHITE_SPACE = {" ": "·", "\n": "↵", "\t": "→"}


@dataclass
class _Cell:
    """The fewest tokens that together make whole characters."""

    text: str
    ids: list[int]

    def label(self) -> str:
        return "+".join(map(str, self.ids))

    def visible_text(self) -> str:
        shown = "".join(
            _WHITE_SPACE.get(c) or (c if _has_a_width(c) else escape(c)) for c in self.text
        )
        # A combining character needs a base, or it would join the cell before.
        return "◌" + shown if shown and unicodedata.category(shown[0])[0] == "M" else shown


def _has_a_width(char: str) -> bool:
    # A newer Unicode version than Python's may have assigned it.
    is_unassigned = unicodedata.category(char) == "Cn"
    return (char.isprintable() or is_unassigned) and not "\ufe00" <= char <= "\ufe0f"


def _cells(encoding: Encoding, ids: list[int]) -> Iterator[_Cell]:
    each_token = encoding.decode_tokens_bytes(ids)
    starts = [
        i for i, token in enumerate(each_token) if i == 0 or not b"\x80" <= token[:1] < b"\xc0"
    ]
    for start, end in pairwise([*starts, len(ids)]):
        yield _Cell(b"".join(each_token[start:end]).decode("utf-8", "replace"), ids[start:end])


def print_tokens(out: Console, encoding: Encoding, text: str) -> None:
    from rich.cells import cell_len
    from rich.text import Text

    ids = encoding.encode(text, allowed_special="all")
    words, numbers, used = Text(), Text(style="dim"), 0

    def end_line() -> None:
        nonlocal words, numbers, used
        for line in (words, numbers, Text()) if used else ():
            out.print(line, soft_wrap=True)
        words, numbers, used = Text(), Text(style="dim"), 0

    for cell, colour in zip(_cells(encoding, ids), cycle(_COLOURS)):
        shown, label = cell.visible_text(), cell.label()
        width = max(cell_len(shown), len(label))
        if used + 1 + width > out.width:
            end_line()
        gap = " " if used else ""
        words.append(gap).append(shown + " " * (width - cell_len(shown)), f"black on {colour}")
        numbers.append(gap + label.ljust(width))
        used += len(gap) + width
        if cell.text.endswith("\n"):
            end_line()
    end_line()
    out.print(
        f"{len(ids)} tokens, {len(text)} characters, {escape_controls(encoding.name)}", style="dim"
    )


def _print_merges(encoding: Encoding, text: str) -> None:
    """Replays merging in plain Python, from the same merges that the engine uses."""
    tokenizer = tokenizer_of(encoding)
    bytes_of = encoding.decode_single_token_bytes
    tokenizer.definition.require_plain_bpe("--merges")
    merges = {
        (bytes_of(left), bytes_of(right)): (order, made)
        for order, (left, right, made) in enumerate(tokenizer.engine.merges().to_triples())
    }
    for piece in tokenizer.pieces(text, tokenizer.added("all")):
        if isinstance(piece, int):
            print(f"{'added':>7}  {quoted(bytes_of(piece))}\n{'ids':>7}  {piece}\n")
            continue
        if tokenizer.definition.model.over_chars:
            start, tokens = "chars", [char.encode() for char in piece.decode()]
        else:
            start, tokens = "bytes", [bytes([byte]) for byte in piece]
        print(f"{start:>7} ", *map(quoted, tokens))
        while candidates := [
            (merges[pair], at) for at, pair in enumerate(pairwise(tokens)) if pair in merges
        ]:
            (_, made), at = min(candidates)
            tokens[at : at + 2] = [bytes_of(made)]
            print(f"{made:>7} ", *map(quoted, tokens))
        print(f"{'ids':>7} ", *tokenizer.engine.encode_piece(piece), end="\n\n")


@click.command(epilog="Example: tokmill show --merges unhappiness")
@click.argument("words", nargs=-1, metavar="[TEXT]...")
@options.encoding()
@click.option("--merges", is_flag=True, help="Replay each piece's merges, from bytes to tokens.")
def show(words: tuple[str, ...], encoding: Encoding, merges: bool) -> None:
    """Show the tokens of a text, or of standard input.

    A space is ·, a line break ↵ and a tab →. Ids joined by + share a character.
    """
    from tokmill._corpus.sampling import sample_of

    text = options.as_typed(" ".join(words)) if words else "".join(sample_of("-", {}, 2**62))
    if merges and len(text) > 1000:
        raise ValueError("--merges is for a word or a sentence, of at most 1000 characters")
    if merges:
        _print_merges(encoding, text)
    else:
        print_tokens(console(), encoding, text)
