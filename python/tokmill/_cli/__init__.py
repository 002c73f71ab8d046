"""The `tokmill` command: argument parsing and display only."""

from __future__ import annotations

import io
import os
import sys
import warnings
from functools import partial
from typing import Any

import click

from tokmill import __version__, _native
from tokmill._cli import (
    bench,
    compare,
    count,
    curate,
    encode_decode,
    fetch,
    sample,
    show,
    stores,
    training,
)
from tokmill._cli.terminal import escape_controls, with_flags


class _Commands(click.Group):
    """The command group, which shows errors and warnings as one line in terms of flags."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        """Turns off click's glob and `~` expansion on Windows, which would change texts too.

        The commands expand globs themselves.
        """
        return super().main(*arguments, **{"windows_expand_args": False, **options})

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = partial(self._show_warning, ctx)
                result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except BrokenPipeError:
            # Otherwise the flush at exit would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except KeyboardInterrupt:
            ctx.exit(130)
        except click.UsageError as error:
            # A new error has no context, which keeps the message to one line.
            raise click.UsageError(escape_controls(error.format_message())) from error
        except (ValueError, LookupError, OSError, ImportError, OverflowError, MemoryError) as error:
            raise click.ClickException(self._for_user(ctx, _one_line(error))) from error

    def _for_user(self, ctx: click.Context, message: str) -> str:
        return escape_controls(with_flags(message, self.commands.get(ctx.invoked_subcommand or "")))

    def _show_warning(self, ctx: click.Context, message: Warning | str, *_: object) -> None:
        click.echo(f"Warning: {self._for_user(ctx, str(message))}", err=True)


def _one_line(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "out of memory"
    message = str(error.args[0] if isinstance(error, KeyError) and error.args else error)
    return " ".join(message.split("\n"))


@click.group(
    "tokmill",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Example: tokmill prepare corpus/ -o store && tokmill sample store",
    commands=[
        encode_decode.encode,
        encode_decode.decode,
        count.count,
        fetch.fetch,
        show.show,
        compare.compare,
        training.train,
        bench.bench,
        stores.prepare,
        curate.curate,
        stores.inspect,
        sample.sample,
        stores.export,
    ],
)
@click.version_option(__version__, message=f"tokmill %(version)s ({_native.kernel()} kernel)")
def main() -> None:
    """From text to training batches: train BPE, encode, store and sample."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
