"""One cold sample for test_calls.py. It prints its result as JSON."""

import json
import os
import sys
import threading
import time

import tokmill
from tokmill._bench.worker import documents


def read_lines(path):
    with open(path, encoding="utf-8") as file:
        return [line for line in file if 20 <= len(line) <= 200 and "<|" not in line]


def column(encoding, path, rows, form):
    import pyarrow

    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    texts = read_lines(path) if rows == "lines" else list(documents(path))
    size = sum(len(text.encode()) for text in texts)
    source = pyarrow.array([text.encode() for text in texts]).cast("string")
    started = time.perf_counter()
    ids, _ = encoding.encode_batch_flat(source if form == "arrow" else texts)
    return {"seconds": time.perf_counter() - started, "bytes": size, "tokens": len(ids)}


def lines_on_threads(encoding, path, threads):
    """Each thread reads its own lines, as a service's would, and takes every n-th one."""
    assert not sys._is_gil_enabled()
    count, sizes = int(threads), []
    meeting = threading.Barrier(count + 1)

    def serve(index):
        lines = read_lines(path)[index::count]
        sizes.append(sum(len(line.encode()) for line in lines))
        meeting.wait()
        for line in lines:
            encoding.encode(line)
        meeting.wait()

    for index in range(count):
        threading.Thread(target=serve, args=[index]).start()
    meeting.wait()
    started = time.perf_counter()
    meeting.wait()
    return {"seconds": time.perf_counter() - started, "bytes": sum(sizes)}


if __name__ == "__main__":
    work, name, *arguments = sys.argv[1:]
    sample = {"column": column, "threads": lines_on_threads}[work]
    print(json.dumps(sample(tokmill.get_encoding(name), *arguments)))
