"""Eight threads encode and decode on one Encoding while the process forks. Linux only.

`python tests/soak.py [SECONDS]` checks every result, and that memory and references stay flat.
"""

import faulthandler
import os
import random
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tiktoken
import tokmill
from texts import documents, jumble

SECONDS = float(sys.argv[1]) if sys.argv[1:] else 300
ours = tokmill.get_encoding("r50k_base")
theirs = tiktoken.Encoding(
    "", pat_str=ours._pat_str, mergeable_ranks=ours._mergeable_ranks, special_tokens={}
)
TEXTS = [*documents(), *(jumble(seed, seed) for seed in range(200)), "".join(documents() * 2)]
EXPECTED = theirs.encode_ordinary_batch(TEXTS)


def check_once(rng):
    chosen = rng.sample(range(len(TEXTS)), 40)
    assert ours.encode_ordinary_batch([TEXTS[i] for i in chosen]) == [EXPECTED[i] for i in chosen]
    for i in chosen:
        assert ours.encode_ordinary(TEXTS[i]) == EXPECTED[i]
        assert ours.decode(EXPECTED[i]) == TEXTS[i]


def check_until(deadline, seed):
    rng, rounds = random.Random(seed), 0
    while time.monotonic() < deadline:
        check_once(rng)
        rounds += 1
    return rounds


def soak(seconds):
    """Returns the resident megabytes and some reference counts afterwards."""
    deadline, forks = time.monotonic() + seconds, 0
    with ThreadPoolExecutor(8) as pool:
        threads = [pool.submit(check_until, deadline, seed) for seed in range(8)]
        while time.monotonic() < deadline:
            time.sleep(1)
            if (child := os.fork()) == 0:
                check_once(random.Random(forks))
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
            forks += 1
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
    print(f"{sum(t.result() for t in threads)} rounds, {forks} forks, {resident:.0f} MB resident")
    watched = [ours._engine, TEXTS[0], EXPECTED[0], ours.encode(" the")[0]]
    return resident, list(map(sys.getrefcount, watched))


faulthandler.dump_traceback_later(SECONDS * 1.5 + 60, exit=True)
(warm, references), (final, final_references) = soak(SECONDS / 5), soak(SECONDS)
assert final_references == references, (references, final_references)
assert final < warm * 1.2, (warm, final)
