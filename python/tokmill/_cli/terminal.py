"""Terminal output: escaping users' text, printing tables, and naming flags in messages.

The library's messages name Python arguments. `with_flags` rewrites those as the flags that a
command's user has typed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import Console


# Control characters, line separators, those that reorder text, and surrogates.
_ACTIVE = re.compile("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_ARGUMENT = re.compile(r"`(\w+)(?:=([^`]*))?`")
_QUOTES = "'\""
# These library arguments have another name as a command's parameter.
_PARAMETER_NAMES = {"num_threads": "threads", "executor": "dask"}


def escape(char: str) -> str:
    return char.encode("unicode_escape").decode()


def escape_controls(text: str, keep: str = "") -> str:
    """Escapes the characters that a terminal would act on, except those in `keep`."""
    return _ACTIVE.sub(lambda match: match[0] if match[0] in keep else escape(match[0]), text)


def quoted(token: bytes) -> str:
    """Returns a token in quotes, with any bytes that are no whole character in hexadecimal."""
    return (
        "'"
        + escape_controls(token.replace(b"\\", b"\\\\").decode("utf-8", "backslashreplace"))
        + "'"
    )


def console() -> Console:
    from rich.console import Console

    class QuietConsole(Console):
        """A console that leaves a broken pipe for the command group to handle."""

        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    return QuietConsole(markup=False, emoji=False, highlight=False)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    """Prints a table whose first column is aligned left, and the others right."""
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(escape_controls, row))
    if title:
        console().print(escape_controls(title), style="bold")
    console().print(table)


def _flag_for(argument: str, command: click.Command) -> str | None:
    flags = {option.name: max(option.opts, key=len) for option in command.params}
    name = _PARAMETER_NAMES.get(argument, argument)
    return flags.get(name) or flags.get(f"read_{name}")


def with_flags(message: str, command: click.Command | None) -> str:
    """Rewrites `skip_bad=True` as --skip-bad, `field=` as --field and `eot=None` as --eot none."""

    def rewrite(match: re.Match[str]) -> str:
        argument, value = match.groups()
        flag = None if command is None else _flag_for(argument, command)
        if flag is None:
            return match[0]
        if not value or value == "True":
            return flag
        return f"{flag} {'none' if value == 'None' else value.strip(_QUOTES)}"

    return _ARGUMENT.sub(rewrite, message)
