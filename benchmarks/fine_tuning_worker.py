"""One attempt of test_fine_tuning.py, in a process of its own."""

import hashlib
import itertools
import json
import sys
import time
import warnings
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import tokmill
import transformers
import trl

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LENGTH = 2048


def timed(call):
    started = time.perf_counter()
    output = call()
    return time.perf_counter() - started, output


def template_named(name):
    shipped = Path(trl.__file__).with_name("chat_templates") / f"{name}.jinja"
    return None if name == "own" else shipped.read_text("utf-8")


def prepare(way, template, file, out):
    source = template_named(template)
    if way == "tokmill":
        encoding = tokmill.load_encoding(f"hf:{MODEL}")
        options = {"encoding": encoding, "chat_template": source or "model"}
        seconds, store = timed(lambda: tokmill.prepare(file, out, overwrite=True, **options))
        ids = store[:]
    else:
        # AutoTokenizer 5 leaves out the file's split of digits: quicker, but other ids.
        kind = "PreTrainedTokenizerFast" if way == "reference" else "AutoTokenizer"
        apply = getattr(transformers, kind).from_pretrained(MODEL).apply_chat_template
        options = {"chat_template": source, "return_assistant_tokens_mask": True}
        talks = [json.loads(line)["messages"] for line in Path(file).read_bytes().splitlines()]
        size = 1 if way == "one at a time" else 1000
        batches = [talks[at : at + size] for at in range(0, len(talks), size)]
        seconds, rows = timed(lambda: [apply(batch, **options)["input_ids"] for batch in batches])
        ids = list(itertools.chain.from_iterable(itertools.chain.from_iterable(rows)))
    digest = hashlib.sha256(np.asarray(ids, np.int64).tobytes()).hexdigest()
    return {"seconds": seconds, "digest": digest}


def pack(way, folder):
    store = tokmill.TokenStore(folder)
    if way == "tokmill":
        seconds, data = timed(
            lambda: tokmill.DocumentDataset(store, LENGTH, packing="best_fit", too_long="truncate")
        )
        return {"seconds": seconds, "rows": len(data), "tokens": data.report.tokens}
    lengths = [len(store.document(index)) for index in range(store.num_documents)]
    offsets = np.cumsum([0, *lengths], dtype=np.int32)
    column = pa.ListArray.from_arrays(offsets, store[:].astype(np.int32))
    data = datasets.Dataset(pa.table({"input_ids": column}), fingerprint="unhashed")
    seconds, packed = timed(lambda: trl.pack_dataset(data, LENGTH, strategy="bfd"))
    tokens = sum(map(sum, packed["seq_lengths"]))
    return {"seconds": seconds, "rows": len(packed), "tokens": tokens}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    work = {"prepare": prepare, "pack": pack}[sys.argv[1]]
    print("\n" + json.dumps(work(*sys.argv[2:])))
