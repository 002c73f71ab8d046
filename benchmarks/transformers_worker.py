"""One attempt of test_transformers.py, in a process of its own."""

import hashlib
import json
import sys
import time

import torch
from tokmill._bench.worker import _inputs
from transformers import AutoTokenizer

DOCUMENTS, LINES, BATCHES = 3000, 50_000, 40

way, call, folder, corpus = sys.argv[1:]
if way == "tokmill":
    import tokmill

    tokmill.patch_transformers()
elif way == "fastokens":
    import fastokens

    fastokens.patch_transformers()
tok = AutoTokenizer.from_pretrained(folder)
tok.pad_token = tok.eos_token
torch.set_num_threads(1)

texts = _inputs("line" if call == "line" else "batch", corpus)
wanted = {"line": LINES, "padded": 32 * BATCHES}.get(call, DOCUMENTS)
texts = texts[:: len(texts) // wanted][:wanted]
rows = tok(texts)["input_ids"] if call == "batch_decode" else None
padding = {"padding": True, "truncation": True, "max_length": 1024, "return_tensors": "pt"}


def serve_lines():
    """As in a service, each result is dropped before the next call."""
    for line in texts:
        tok(line)


actions = {
    "documents": lambda: tok(texts),
    "line": serve_lines,
    "padded": lambda: [
        dict(tok(texts[at : at + 32], **padding)) for at in range(0, len(texts), 32)
    ],
    "batch_decode": lambda: tok.batch_decode(rows),
}
started = time.perf_counter()
output = actions[call]()
seconds = time.perf_counter() - started

output = [dict(tok(line)) for line in texts[::10]] if call == "line" else output
described = json.dumps(dict(output) if call == "documents" else output, default=torch.Tensor.tolist)
result = {
    "seconds": seconds,
    "bytes": sum(len(text.encode()) for text in texts),
    "calls": {"line": LINES, "padded": BATCHES}.get(call, 1),
    "digest": hashlib.sha256(described.encode()).hexdigest(),
}
print("\n" + json.dumps(result))
