"""The script that times one tokenizer once. It takes a JSON spec and prints a JSON result."""

from __future__ import annotations

import json
import os
import runpy
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

DOCUMENT_SIZE = 8192
BATCH_SIZE = 32  # The documents in a padded batch.
MAX_LINES = 200_000


def documents(path: str) -> Iterator[str]:
    """Cuts the corpus at line ends. The strings are fresh: none has cached its UTF-8 form."""
    with open(path, "rb") as file:
        while block := file.read(DOCUMENT_SIZE):
            yield (block + file.readline()).decode()


def _inputs(work: str, path: str) -> list[str]:
    if work == "string":
        return ["".join(documents(path))]
    if work != "line":
        return list(documents(path))
    with open(path, "rb") as file:
        lines = [line for line in file if 20 <= len(line.decode()) <= 200 and b"<|" not in line]
    if not lines:
        raise ValueError("the text has no line of 20 to 200 characters")
    return [line.decode() for line in lines[:: -(-len(lines) // MAX_LINES)]]


def _serve(encode: Callable[[str], Any], lines: list[str]) -> None:
    """Encodes each line and drops the result before the next call, as a service does."""
    for line in lines:
        encode(line)


def _flatten(output: Any) -> Any:
    import numpy as np

    if isinstance(output, bytes):
        return np.frombuffer(output, np.uint32)
    if isinstance(output, np.ndarray):
        return output.astype(np.uint32)
    return np.concatenate([np.asarray(getattr(row, "ids", row), np.uint32) for row in output])


def _peak_memory() -> int:
    """Returns peak resident bytes, or 0 where the system has no figure for this process alone."""
    try:
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))
    except OSError:
        return 0


def _timed(action: Callable[[], Any]) -> tuple[Any, dict[str, Any]]:
    started = time.perf_counter()
    output = action()
    return output, {"seconds": time.perf_counter() - started, "peak_memory": _peak_memory()}


def attempt(spec: dict[str, Any]) -> dict[str, Any]:
    work, path = spec["work"], spec["corpus"]
    contestants = runpy.run_path(os.path.join(os.path.dirname(__file__), "contestants.py"))
    load = contestants["TRAINERS" if work == "train" else "ENCODERS"][spec["contestant"]]
    import numpy  # noqa: F401  (imported here so that no tokenizer is timed importing it)

    if work == "startup":
        return _timed(lambda: load(spec)["list"]("Tokenizers turn text into numbers."))[1]

    import hashlib

    calls = load(spec)
    if work in ("train", "prepare"):
        texts_or_out = documents(path) if work == "train" else spec["out"]
        return _timed(lambda: calls[work](path, texts_or_out))[1] | {"bytes": os.path.getsize(path)}

    texts = _inputs(work, path)
    lists = list(map(calls["list"], texts)) if work == "decode" else []
    actions: dict[str, Callable[[], Any]] = {
        "decode": lambda: list(map(calls["decode"], lists)),
        "lists": lambda: list(map(calls["list"], texts)),
        "line": lambda: _serve(calls["line"], texts),
        "spans": lambda: calls["spans"](texts),
        "padded": lambda: [
            calls["padded"](texts[at : at + BATCH_SIZE]).ravel()
            for at in range(0, len(texts), BATCH_SIZE)
        ],
    }
    output, result = _timed(actions.get(work, lambda: calls["batch"](texts)))
    if not spec["describe"]:
        return result
    if work == "decode":
        tokens, content = sum(map(len, lists)), "".join(output).encode()
    else:
        ids = _flatten(map(calls["list"], texts) if work == "line" else output)
        tokens, content = len(ids), ids.tobytes()
    size = sum(len(text.encode()) for text in texts)
    digest = hashlib.sha256(content).hexdigest()
    return result | {"bytes": size, "tokens": tokens, "calls": len(texts), "digest": digest}


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-given["threads"] :])
    print("\n" + json.dumps(attempt(given)))
