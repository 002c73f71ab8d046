"""Tokenizes as a process of vLLM or SGLang does, with their own code and no model.

It takes the server's name, a file for the report, and folders of tokenizer files. The report has
each job's results, and how often the job called the backend of `tokenizers`.
"""

import copy
import json
import pickle
import sys
from array import array
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import ModuleSpec
from itertools import product
from pathlib import Path

import tokenizers

from tests.support.network import NetworkGuard
from tests.support.texts import SAMPLES, documents, odd_texts

TEXTS = [*SAMPLES, *(document[:400] for document in documents()[::15]), *odd_texts(24)[:25]]
CHAT = [{"role": "user", "content": text} for text in TEXTS[:4]]
PROMPT = 3  # how many of a row's ids are its prompt; the rest are as if generated

backend_calls = Counter()


def count_calls(name):
    original = getattr(tokenizers.Tokenizer, name)

    def counted(*args, **kwargs):
        backend_calls[name] += 1
        return original(*args, **kwargs)

    setattr(tokenizers.Tokenizer, name, counted)


def encode_and_decode(tokenizer):
    rows = tokenizer(TEXTS)["input_ids"]
    return {
        "rows": rows,
        "alone": [tokenizer.encode(text, add_special_tokens=False) for text in TEXTS],
        "cut": [dict(tokenizer(text, truncation=True, max_length=9)) for text in TEXTS],
        "pair": dict(tokenizer(TEXTS[1], TEXTS[2], return_offsets_mapping=True)),
        "chat": tokenizer.chat_template and dict(tokenizer.apply_chat_template(CHAT)),
        "texts": [tokenizer.decode(row) for row in rows],
        "without specials": tokenizer.batch_decode(rows, skip_special_tokens=True),
    }


def generated_rows(tokenizer):
    rows = tokenizer([text + tokenizer.eos_token * 2 + " and on" for text in TEXTS])["input_ids"]
    return [row for row in rows if len(row) > PROMPT]


# vLLM.


def vllm_jobs(folder):
    from vllm.plugins import load_general_plugins
    from vllm.tokenizers import get_tokenizer
    from vllm.tokenizers.hf import maybe_make_thread_pool
    from vllm.v1.engine.detokenizer import IncrementalDetokenizer, SlowIncrementalDetokenizer

    load_general_plugins()
    cached = get_tokenizer(folder)
    pool = maybe_make_thread_pool(copy.copy(cached), 2)
    yield "cached", encode_and_decode, cached
    yield "pool", encode_and_decode, pool
    if len(cached) < 100_000:  # or the copies take too long
        yield "deep copy", encode_and_decode, copy.deepcopy(cached)
        yield "unpickled", encode_and_decode, pickle.loads(pickle.dumps(cached))
        yield "unpickled pool", encode_and_decode, pickle.loads(pickle.dumps(pool))
    yield "threads", in_threads, pool
    yield "fast stream", vllm_stream, pool, IncrementalDetokenizer.from_new_request
    yield "slow stream", vllm_stream, pool, SlowIncrementalDetokenizer
    # The fast detokenizer has by now put an attribute of its own on the backend.
    yield "after streams", encode_and_decode, cached


def in_threads(tokenizer):
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(encode_and_decode, [tokenizer] * 4))


def vllm_stream(tokenizer, make_detokenizer):
    from vllm.sampling_params import SamplingParams
    from vllm.v1.engine import EngineCoreRequest

    streams = []
    for row, skip in product(generated_rows(tokenizer), [True, False]):
        request = EngineCoreRequest(
            request_id="0",
            prompt_token_ids=row[:PROMPT],
            mm_features=None,
            sampling_params=SamplingParams(
                skip_special_tokens=skip, spaces_between_special_tokens=False
            ),
            pooling_params=None,
            arrival_time=0,
            lora_request=None,
            cache_salt=None,
            data_parallel_rank=None,
        )
        detokenizer, pieces = make_detokenizer(tokenizer, request), []
        for token in row[PROMPT:]:
            detokenizer.update([token], stop_terminated=False)
            pieces.append(detokenizer.get_next_output_text(finished=False, delta=True))
        assert "".join(pieces).endswith(" on"), pieces
        streams.append(pieces)
    return streams


# SGLang.


class Stubs:
    """Imports empty modules for packages that SGLang wants at once, and only a model uses."""

    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] in ("triton", "torchvision"):
            return ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        from sglang._platform_stubs import _MockModule  # what it has for triton on a Mac

        return _MockModule(spec.name)

    def exec_module(self, module):
        module.__version__ = "3.0.0"


def sglang_jobs(folder):
    # These come first, to see which packages are really there.
    import torch._dynamo  # noqa: F401
    import transformers.modeling_utils  # noqa: F401

    sys.meta_path.append(Stubs())
    from sglang.srt.hf_transformers import get_tokenizer
    from sglang.srt.managers.detokenizer_manager import DetokenizerManager
    from sglang.srt.plugins import load_plugins
    from sglang.srt.runtime_context import get_context

    class WithoutSockets(DetokenizerManager):
        def init_ipc_channels(self, port_args, server_args):
            pass

    load_plugins()
    tokenizer = get_tokenizer(folder)
    # It may have changed the backend after loading. Then tokmill waits for work worth compiling.
    tokenizer([" word" * 100] * 1000)
    yield "loaded", encode_and_decode, tokenizer
    for name, by_row in {"stream in batches": False, "stream by row": True}.items():
        options = {"tokenizer_path": folder, "disable_tokenizer_batch_decode": by_row}
        with get_context().override_server_args(**options) as server_args:
            yield name, sglang_stream, WithoutSockets(server_args, None)


def sglang_stream(manager):
    """Sends it what the scheduler would: at each step, one more id of each unfinished request."""
    import msgspec
    from sglang.srt.managers.incremental_detokenize import DetokenizeHeader
    from sglang.srt.managers.io_struct import BatchTokenIDOutput

    unused = {field.name: None for field in msgspec.structs.fields(BatchTokenIDOutput)}
    rows = generated_rows(manager.tokenizer)
    streams = [[] for _ in rows]
    for at in range(PROMPT, max(map(len, rows))):
        running = [i for i, row in enumerate(rows) if at < len(row)]
        headers = [
            DetokenizeHeader(
                prompt_tail_ids=array("q", rows[i][:PROMPT]),
                skip_special_tokens=i % 2 == 0,
                spaces_between_special_tokens=i % 3 == 0,
                no_stop_trim=False,
                http_worker_ipc=None,
            )
            for i in running
        ]
        fields = {
            "rids": list(map(str, running)),
            "finished_reasons": [
                {"type": "length"} if at + 1 == len(rows[i]) else None for i in running
            ],
            "output_ids_flat": array("q", [rows[i][at] for i in running]),
            "output_ids_offsets": list(range(len(running) + 1)),
            "detokenize_headers": headers if at == PROMPT else None,
            "completion_tokens": [at + 1 - PROMPT] * len(running),
        }
        output = manager.handle_batch_token_id_out(BatchTokenIDOutput(**unused | fields))
        for i, piece in zip(running, output.output_strs, strict=True):
            streams[i].append(piece)
    assert all("".join(pieces).endswith(" on") for pieces in streams), streams
    return streams


def main(server, report_path, *folders):
    sys.addaudithook(NetworkGuard.audit)
    for name in ("encode", "encode_batch", "encode_batch_fast", "decode", "decode_batch"):
        count_calls(name)
    jobs, results, calls = {"vllm": vllm_jobs, "sglang": sglang_jobs}[server], {}, {}
    for folder in folders:
        for name, job, *arguments in jobs(folder):
            first = job(*arguments)  # where tokmill compiles a copy, and asks the backend about it
            backend_calls.clear()
            key = f"{Path(folder).name}: {name}"
            results[key] = [first, job(*arguments)]
            calls[key] = dict(backend_calls)
    modules = [name for name in sys.modules if name.startswith("tokmill.")]
    report = {"results": results, "calls": calls, "modules": modules}
    Path(report_path).write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
