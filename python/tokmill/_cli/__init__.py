"""The `tokmill` command: argument parsing and display only."""

from __future__ import annotations

import io
import os
import sys
import warnings
from typing import Any

import click

from tokmill import __version__, _native
from tokmill._cli import bench, coding, compare, fetch, show, stores, training
from tokmill._cli.terminal import inert


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit flushes again
            ctx.exit(0)
        except KeyboardInterrupt:
            ctx.exit(130)
        except click.UsageError as error:
            error.ctx = None  # which keeps the message to one line
            raise
        except (ValueError, LookupError, OSError, ImportError, OverflowError, MemoryError) as error:
            raise click.ClickException(_one_line(error)) from error


def _one_line(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "out of memory"
    message = str(error.args[0] if isinstance(error, KeyError) and error.args else error)
    return inert(" ".join(message.split("\n")))


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    click.echo(f"Warning: {inert(str(message))}", err=True)


@click.group(
    "tokmill",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Example: tokmill prepare corpus/ -o store && tokmill sample store",
    commands=[
        *(coding.encode, coding.decode, coding.count, fetch.fetch),
        *(show.show, compare.compare, training.train, bench.bench),
        *(stores.prepare, stores.inspect, stores.sample, stores.export),
    ],
)
@click.version_option(__version__, message=f"tokmill %(version)s ({_native.kernel()} kernel)")
def main() -> None:
    """From text to training batches: train BPE, encode, store and sample."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
