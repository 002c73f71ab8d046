"""Eight threads encode and decode on shared encodings while the process forks. Linux only.

`python -m tests.programs.soak [SECONDS]` checks every result, and that memory and references stay
flat. The open models come from TOKMILL_TEST_TOKENIZERS, as in the tests.
"""

import faulthandler
import os
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow
import tokenizers
import tokmill

from tests.support.oracles import model_folder
from tests.support.texts import documents, jumble

SECONDS = float(sys.argv[1]) if sys.argv[1:] else 300
TEXTS = [*documents(), *(jumble(seed, seed) for seed in range(200)), "".join(documents() * 2)]
os.environ["TOKENIZERS_PARALLELISM"] = "false"


class Model:
    """Ours for a tokenizer.json, with what tokenizers makes of each text."""

    def __init__(self, path):
        self.ours, theirs = tokmill.load_encoding(path), tokenizers.Tokenizer.from_file(str(path))
        self.ids = [theirs.encode(text, add_special_tokens=False).ids for text in TEXTS]
        self.texts = theirs.decode_batch(self.ids, skip_special_tokens=False)


def exported(encoding):
    with tempfile.TemporaryDirectory() as folder:
        encoding.save(Path(folder, "exported.json"), "huggingface")
        return Model(Path(folder, "exported.json"))


MODELS = [
    exported(tokmill.get_encoding("r50k_base")),
    exported(tokmill.train_from_iterator(documents(), 3000, superwords_from=2500)),
    exported(tokmill.train_from_iterator(documents(), 2000, pattern=r"\w+(?:'\w+)?|\W")),
]
for family in ("llama3", "deepseek-v4", "qwen2", "kimi-k2", "llama2", "gemma4"):
    MODELS.append(Model(model_folder(family) / "tokenizer.json"))


def check_once(rng):
    model, chosen = rng.choice(MODELS), rng.sample(range(len(TEXTS)), 40)
    ours, texts, expected = model.ours, [TEXTS[i] for i in chosen], [model.ids[i] for i in chosen]
    assert ours.encode_batch(texts, allowed_special="all") == expected
    assert (
        ours.encode_batch_arrow(pyarrow.array(texts), allowed_special="all").to_pylist() == expected
    )
    for i in chosen:
        assert ours.encode(TEXTS[i], allowed_special="all") == model.ids[i]
        assert ours.decode(model.ids[i]) == model.texts[i]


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
    watched = [TEXTS[0], *(model.ids[0] for model in MODELS)]
    watched += [part for m in MODELS for part in (m.ours._engine, m.ours.encode("a world")[-1])]
    return resident, list(map(sys.getrefcount, watched))


# On first use pyarrow imports pandas under a lock, which a forked child would inherit.
check_once(random.Random(0))
faulthandler.dump_traceback_later(SECONDS * 1.5 + 60, exit=True)
(warm, references), (final, final_references) = soak(SECONDS / 5), soak(SECONDS)
assert final_references == references, (references, final_references)
assert final < warm * 1.2, (warm, final)
