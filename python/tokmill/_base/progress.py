"""Progress bars, on standard error."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress_bar(
    shown: bool, label: str, total: int | None, done: Callable[[], int], in_bytes: bool = True
) -> Iterator[None]:
    """Shows a bar for the length of the block. It calls `done` from a thread of its own."""
    if not shown:
        yield
        return
    from rich import progress
    from rich.console import Console

    class PollingProgress(progress.Progress):
        """A progress display that calls `done` before each redraw."""

        def get_renderables(self) -> Any:
            for task in self.task_ids:
                self.update(task, completed=done())
            return super().get_renderables()

    amount: list[progress.ProgressColumn] = [progress.MofNCompleteColumn()]
    if in_bytes:
        amount = [progress.DownloadColumn(), progress.TransferSpeedColumn()]
    columns: list[Any] = [
        label,
        progress.BarColumn(),
        *amount,
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    ]
    # What is printed meanwhile goes above the bar, unless it is bound for a file or a pipe.
    console = Console(stderr=True)
    in_terminal = sys.stdout.isatty() and sys.stderr.isatty()
    with PollingProgress(*columns, console=console, redirect_stdout=in_terminal) as bar:
        bar.add_task(label, total=total)
        yield
