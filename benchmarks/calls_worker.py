"""One cold sample for test_calls.py. It prints its result as JSON."""

import json
import os
import sys
import threading
import time
import timeit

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


def lines_one_way(encoding, path, way):
    """The batch calls take eight lines at a time."""
    import numpy  # noqa: F401  Its import is no part of a call.

    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    lines = read_lines(path)[::5]
    batches = [lines[first : first + 8] for first in range(0, len(lines), 8)]
    loop = "for lines in batches" if "(lines" in way else "for line in lines"
    names = {"enc": encoding, "lines": lines, "batches": batches, "eot": {"<|endoftext|>"}}
    setup = "enc, lines, batches, eot = (names[k] for k in ('enc', 'lines', 'batches', 'eot'))"
    seconds = timeit.timeit(f"{loop}: enc.{way}", setup, number=1, globals={"names": names})
    return {"seconds": seconds, "lines": len(lines)}


def share_of_batch(encoding, path, form, share):
    """A share is "all", on two threads, or "0" or "1", half of the text on that core.

    It starts at a line on its standard input, so that two processes can start together.
    """
    import numpy  # noqa: F401

    texts = list(documents(path))
    if share != "all":
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[int(share)]])
        texts = texts[int(share) :: 2]
    if form == "one string":
        texts = ["".join(texts)]
    print(flush=True)
    input()
    started = time.perf_counter()
    ids, _ = encoding.encode_batch_flat(texts, num_threads=2 if share == "all" else 1)
    return {"seconds": time.perf_counter() - started, "tokens": len(ids)}


def large_batch(encoding, path, form):
    """Two threads are both at work unless the work is serial, so that is what their time lacks."""
    import numpy  # noqa: F401

    texts = [text for _ in range(12) for text in documents(path)]
    if form == "one string":
        texts = ["".join(texts)]
    started, cpu_at_start = time.perf_counter(), time.process_time()
    result = encoding.encode_batch_flat(texts, num_threads=2)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_at_start
    return {"seconds": seconds, "serial": (2 * seconds - cpu) / cpu, "tokens": len(result[0])}


if __name__ == "__main__":
    work, name, *arguments = sys.argv[1:]
    samples = {"column": column, "threads": lines_on_threads, "lines": lines_one_way}
    samples |= {"share": share_of_batch, "large": large_batch}
    print(json.dumps(samples[work](tokmill.get_encoding(name), *arguments)))
