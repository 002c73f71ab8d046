"""The library's messages name arguments, and a command's user has typed flags."""

from __future__ import annotations

import re

import click

_ARGUMENT = re.compile(r"`(\w+)(?:=([^`]*))?`")
_QUOTES = "'\""

# Where a command's parameter is not called as the library's argument is.
_PARAMETER_NAMES = {"num_threads": "threads", "executor": "dask"}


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
