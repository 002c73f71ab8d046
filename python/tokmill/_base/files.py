"""Path types, atomic writes and checksums.

Loading a tokenizer imports this module, so it keeps its own imports few.
"""

from __future__ import annotations

import errno
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

StrPath: TypeAlias = "str | os.PathLike[str]"
Paths: TypeAlias = "StrPath | Iterable[StrPath]"


def names_in(paths: Paths) -> list[str]:
    if isinstance(paths, (str, os.PathLike)):
        return [os.fspath(paths)]
    if hasattr(paths, "columns"):  # A DataFrame yields column names, which would pass for paths.
        raise _not_paths_error(paths)
    names = []
    for path in paths:
        if not isinstance(path, (str, os.PathLike)):
            raise _not_paths_error(path)
        names.append(os.fspath(path))
    return names


def _not_paths_error(given: object) -> TypeError:
    message = f"expected paths, not {type(given).__name__}"
    if isinstance(given, Mapping) or hasattr(given, "columns"):
        message += "; records go to the _from_iterator functions, such as `prepare_from_iterator`"
    return TypeError(message)


@contextmanager
def replacing(path: StrPath, follow_links: bool = True) -> Iterator[Path]:
    """Yields a temporary path, whose file replaces `path` if the block finishes."""
    check_not_url(path)
    target = Path(path).resolve() if follow_links else Path(path).absolute()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    temporary = target.with_name(f".{os.urandom(16).hex()}.tmp")
    try:
        if target.exists():  # before a byte is written, since the old file may be private
            temporary.touch(0o600)
        yield temporary
        sync_file(temporary)
        keep_permissions(target, temporary)
        temporary.replace(target)
        sync_folder(target.parent)
    finally:
        temporary.unlink(missing_ok=True)


def check_not_url(path: StrPath) -> None:
    """Raises ValueError for a URL, which would become a local folder named after its scheme."""
    if re.match(r"[A-Za-z][\w+]+://", os.fspath(path)):
        raise ValueError("this can only be written to a local path; write it there, and upload it")


def keep_permissions(old: Path, new: Path) -> None:
    """Gives a file the mode, group and owner of the one that it is to replace, if it may."""
    if not old.exists():
        return
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
    with suppress(PermissionError):  # some file systems have no modes
        new.chmod(stat.S_IMODE(old.stat().st_mode))


def write_atomically(path: StrPath, data: bytes, follow_links: bool = True) -> None:
    with replacing(path, follow_links) as temporary:
        temporary.write_bytes(data)


def sha256_of(path: Path) -> str:
    import hashlib

    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Makes renames and deletions in a folder survive a power cut."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # unsupported
                raise
        finally:
            os.close(descriptor)
