"""`prepare --dry-run`, which lists the files that would be read, and their formats."""

from __future__ import annotations

from tokmill._base.record_kinds import PLURALS
from tokmill._cli.terminal import escape_controls
from tokmill._corpus.opening import inputs_of
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.stats import ReadStats
from tokmill._prepare.prepare import PrepareRun


class _PrintingStats(ReadStats):
    """ReadStats that print each file that is left out."""

    def leave_out(self, name: str, reason: str, count: int = 1) -> None:
        print(f"leave out  {escape_controls(name)}: {reason}")


def show_inputs(run: PrepareRun, files: tuple[str, ...], assume_new: bool) -> None:
    """Prints what would be read. It reads through archives, and only the start of other files."""
    run.stats = stats = _PrintingStats()
    sources = run.find_sources(files, assume_new)
    options = run.read
    for source in sources:
        for file in inputs_of(source, options, stats):
            documents = _documents_of(file.format, options)
            print(f"read       {escape_controls(file.name)}: {file.format}, {documents}")
    size = sum(source.length for source in sources)
    print(f"{len(sources):,} file(s) of {size:,} bytes would be read. Nothing was written.")


def _documents_of(format: str, options: ReadOptions) -> str:
    if format != "text":
        if options.is_text:
            return f"the field {options.field or 'text'!r}"
        return PLURALS[options.kind]
    if options.per_line:
        return "a document for each line"
    return f"documents between {options.separator!r}" if options.separator else "one document"
