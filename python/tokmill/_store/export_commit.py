"""The protocol by which an export replaces several files in a local folder together.

Other tools have no manifest, and go by the files' names. So the names change in three steps.

1. The writer *stages* the new files in a folder of its own, and flushes them. Readers see the old
   files. A kill leaves only that folder, which the next export clears.
2. It lists in `moves.json` what is to be moved in and what removed, and renames its folder to
   `tokmill-incoming`. This rename is the *commit*.
3. It *finishes*: it removes all the old files, moves the new ones in, and removes
   `tokmill-incoming`. Each step can be repeated. After a kill, the next export or `TokenStore` in
   that folder finishes first.

Other tools may find files missing during step 3, but never old ones beside new ones. A lone file
needs none of this: its own rename is the commit.

Steps 2 and 3 hold a lock. No file is changed in place, so mapped ones stay valid. Windows will not
remove a mapped file, and then step 3 waits for whoever comes next.

Earlier releases committed stores in the same way, and one of those may have stopped in step 3.
`with_file` reads such a store without changing it, and `finish` completes it.
"""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import TypeVar

from tokmill._base.files import keep_permissions, sync_file, sync_folder
from tokmill._base.locks import locked

INCOMING = "tokmill-incoming"
LOCK = ".tokmill-commit.lock"
_MOVES = "moves.json"

_Result = TypeVar("_Result")


class StillOpenError(PermissionError):
    """The commit took effect, but open files keep it from being finished yet."""


@contextmanager
def temporary_lock(path: Path) -> Iterator[None]:
    """Holds a lock file and then removes it, since it lies among the user's own files."""
    with locked(path):
        try:
            yield
        finally:
            # Only its holder may remove it: a waiter then sees that it has gone, and makes another.
            # filelock removes it itself on Windows, and without flock, where it is not empty.
            with suppress(OSError):
                if sys.platform != "win32" and path.stat().st_size == 0:
                    path.unlink()


def commit(staged: Path, folder: Path, added: list[str], removed: list[str]) -> None:
    """Moves `added` from `staged` into `folder`, in order, and deletes `removed`.

    The names are relative, with slashes. The caller has flushed the files.
    """
    with temporary_lock(folder / LOCK):
        _finish(folder)
        for name in added:
            if (staged / name).exists():
                keep_permissions(folder / name, staged / name)
        if len(added) == 1 and not removed and (staged / added[0]).exists():
            (staged / added[0]).replace(folder / added[0])
            sync_folder(folder)
            shutil.rmtree(staged)
            return
        (staged / _MOVES).write_text(json.dumps({"version": 1, "add": added, "remove": removed}))
        sync_file(staged / _MOVES)
        for each in _folders_of(staged, added):
            sync_folder(each)
        staged.rename(folder / INCOMING)
        sync_folder(folder)
        _finish(folder)


def finish(folder: Path) -> None:
    """Finishes any commit that was interrupted."""
    if (folder / INCOMING).exists() or (folder / LOCK).exists():
        with temporary_lock(folder / LOCK):
            _finish(folder)


def with_file(folder: Path, name: str, use: Callable[[Path], _Result]) -> _Result:
    """Calls `use` on the committed version of a file, which may still be on its way in."""
    candidates = [
        folder / INCOMING / name,
        folder.parent / INCOMING / folder.name / name,
        folder / name,
    ]
    # Each place is tried twice, since a commit may move the file between two tries.
    for candidate in candidates + candidates[:-1]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return use(candidate)
    return use(folder / name)


def _folders_of(root: Path, names: list[str]) -> set[Path]:
    return {root, *((root / name).parent for name in names)}


def _read_moves(path: Path) -> tuple[list[str], list[str]]:
    try:
        moves = json.loads(path.read_bytes())
        paths = [PurePath(name) for name in moves["add"] + moves["remove"]]
        is_within = all(each.name and not each.anchor and ".." not in each.parts for each in paths)
        if moves["version"] == 1 and is_within and len(set(paths)) == len(paths):
            return moves["add"], moves["remove"]
    except FileNotFoundError:  # all the moves have been made
        return [], []
    except (ValueError, LookupError, TypeError):
        pass
    raise ValueError(f"{path} is damaged, or from a newer tokmill")


def _finish(folder: Path) -> None:
    incoming = folder / INCOMING
    if not incoming.exists():
        return
    added, removed = _read_moves(incoming / _MOVES)
    waiting = [name for name in added if (incoming / name).exists()]
    try:
        for name in reversed(removed + waiting):
            (folder / name).unlink(missing_ok=True)
        for name in waiting:
            (folder / name).parent.mkdir(exist_ok=True)
            (incoming / name).replace(folder / name)
    except PermissionError as error:
        raise StillOpenError(
            f"{error.filename} cannot be replaced, so the new files wait in {incoming}. "
            "Close what has the old ones open; the next write moves them"
        ) from error
    for each in _folders_of(folder, added):
        sync_folder(each)
    for emptied in _folders_of(folder, removed) - _folders_of(folder, added):
        with suppress(OSError):
            emptied.rmdir()
    (incoming / _MOVES).unlink(missing_ok=True)
    shutil.rmtree(incoming)
