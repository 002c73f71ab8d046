"""Stops a job at each of its changes to the disk in turn, and checks what is left."""

import errno
import fcntl
import itertools
import os
import re
import shutil
import signal
import sys
import warnings
from pathlib import Path

import tokmill
from tokmill._store.other_tools import writing

JOB, MISHAP = sys.argv[1:]
OPTIONS = {"part_size": 30_000, "validation": 0.3, "num_threads": 1}
CUT = {"max_tokens": 9000, **OPTIONS}
EXPORTS = {
    "shards": ("out", "npy"),
    "megatron": ("out/a", "megatron"),
    "one file": ("out/a.npy", "npy"),
}
CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.truncate")


def begin():
    shutil.rmtree("out", ignore_errors=True)
    if JOB in EXPORTS:
        tokmill.TokenStore("longer").export(*EXPORTS[JOB])
    elif JOB != "prepare":
        tokmill.prepare("a.jsonl", "out", **OPTIONS)


def write():
    if JOB in EXPORTS:
        tokmill.TokenStore("shorter").export(*EXPORTS[JOB], overwrite=True)
    elif JOB == "append":
        tokmill.prepare("b.jsonl", "out", append=True, **OPTIONS)
    else:
        tokmill.prepare("b.jsonl", "out", overwrite=JOB == "overwrite", **CUT)


def seen():
    try:
        store = tokmill.TokenStore(EXPORTS.get(JOB, ["out"])[0])
    except (ValueError, FileNotFoundError):
        return None
    if JOB in EXPORTS:
        return store[:].tolist()
    store.verify()
    return (
        store[:].tolist(),
        store.validation[:].tolist(),
        tokmill.TokenStore("out/validation")[:].tolist(),
    )


def files():
    """An overwrite that had finished is done again, as one more generation."""
    found = {path: path.is_file() and path.read_bytes() for path in Path("out").rglob("*")}
    if JOB == "overwrite":
        found[Path("out/manifest.json")] = seen()
        return {re.sub(r"-g\d+-", "-", str(path)): data for path, data in found.items()}
    return found


def write_until(step):
    """Returns whether the mishap came."""
    if child := os.fork():
        status = os.waitpid(child, 0)[1]
        assert status in (0, signal.SIGKILL, 7 << 8), step
        return status != 0
    steps, has_come = itertools.count(), []

    def strike(event, arguments):
        creates = event == "open" and arguments[2] & os.O_CREAT
        if (creates or event in CHANGES) and next(steps) >= step:
            has_come.append(True)
            if MISHAP != "full disk":
                os.kill(os.getpid(), signal.SIGKILL)
            if creates or event == "os.rename":
                raise OSError(errno.ENOSPC, "No space left on device")

    sys.addaudithook(strike)
    try:
        write()
    except OSError as error:
        os._exit(7 if error.errno == errno.ENOSPC else 1)
    os._exit(7 if has_come else 0)


def no_flock(*arguments):
    raise OSError(errno.ENOSYS, "Function not implemented")


def main():
    warnings.simplefilter("ignore")
    os.fsync, writing.SHARD_TOKENS = lambda file: None, 5000
    if "flock" in MISHAP:
        fcntl.flock = no_flock
    tokmill.prepare("b.jsonl", "longer")
    tokmill.prepare("a.jsonl", "shorter", max_tokens=7000)
    begin()
    old = seen()
    write()
    new, new_files = seen(), files()
    assert old != new
    for step in itertools.count():
        begin()
        if not write_until(step):
            return step
        found = seen()
        assert found in (old, new), step
        try:
            write()
        except FileExistsError:
            assert found == new, step
        assert len(list(Path("out").rglob("*"))) == len(new_files), step
        assert files() == new_files, (step, files().keys() ^ new_files.keys())


if __name__ == "__main__":
    print(main())
