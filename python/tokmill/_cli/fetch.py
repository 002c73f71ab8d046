"""The `fetch` command, which downloads vocabularies for use offline."""

from __future__ import annotations

from pathlib import Path

import click

from tokmill._cli.terminal import escape_controls


@click.command(epilog="Example: tokmill fetch o200k_base -o vocabularies")
@click.argument("names", nargs=-1)
@click.option("-o", "--out", type=click.Path(path_type=Path), help="Also save them in this folder.")
def fetch(names: tuple[str, ...], out: Path | None) -> None:
    """Download the vocabularies that are not bundled, for use offline; all of them by default.

    On another machine, point TOKMILL_VOCAB_DIR at a copy of the --out folder.
    """
    from tokmill._base.files import write_atomically
    from tokmill._formats import builtin

    for name in names or ("cl100k_base", "o200k_base"):
        if name not in builtin.BUILTIN_ENCODINGS:
            raise ValueError(
                f"Unknown encoding {name}; choose from {', '.join(builtin.BUILTIN_ENCODINGS)}"
            )
        vocabulary = builtin.BUILTIN_ENCODINGS[name].vocabulary
        data = builtin.read_rank_file(vocabulary)
        state = "ready"
        if vocabulary in builtin.BUNDLED:
            state = "bundled"
        elif out is not None:
            out.mkdir(parents=True, exist_ok=True)
            write_atomically(out / f"{vocabulary}.tiktoken", data)
            state = f"saved as {out / vocabulary}.tiktoken"
        print(f"{name}: {escape_controls(state)}")
