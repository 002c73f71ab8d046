"""One attempt of test_stores.py, in a process of its own: a function's name, and its keywords."""

import json
import shutil
import sys
import time
from itertools import islice

import tokmill
from tokmill._bench.worker import _peak_memory

B, T = 32, 2048
SECONDS_OF_BATCHES = 10


def prepare(files, out, **options):
    encoding, call = tokmill.get_encoding("r50k_base"), tokmill.prepare
    if "://" not in out:
        shutil.rmtree(out, ignore_errors=True)
    time.sleep(0.3)  # for numpy's threads to stop spinning
    started = time.perf_counter()
    store = call(files, out, encoding=encoding, **options)
    return {"seconds": time.perf_counter() - started, "documents": store.num_documents}


def open_store(path, storage_options=None):
    """The second time, the bucket's client has been imported and has connected."""
    call, times = tokmill.TokenStore, []
    for _ in range(2):
        started = time.perf_counter()
        call(path, storage_options=storage_options)
        times.append(time.perf_counter() - started)
    return {"seconds": times[0], "again": times[1]}


def timed_batches(batches):
    """The wait for the first batch counts, since a reader may fetch much in it."""
    started, times = time.perf_counter(), []
    for batch in batches:
        assert len(batch[0]) in (B, T + 1)  # x and y, or litdata's rows
        times.append(time.perf_counter() - started)
        if times[-1] > SECONDS_OF_BATCHES:
            break
    return {"first": times[0], "seconds": times[-1] / len(times)}


def tokmill_batches(url, storage_options):
    store = tokmill.TokenStore(url, storage_options=storage_options)
    return timed_batches(iter(tokmill.WindowLoader(store, B, T, order="shuffled")))


def write_for_litdata(store, folder):
    """Its chunks have the 64 MB that its manual advises."""
    import torch
    from litdata.streaming import Cache, TokensLoader

    store = tokmill.TokenStore(store)
    cache = Cache(folder, chunk_bytes="64MB", item_loader=TokensLoader())
    for number in range(store.num_documents):
        cache[number] = torch.from_numpy(store.document(number))
    cache.done()
    cache.merge()
    return {}


def litdata_batches(url, cache, storage_options):
    """It cannot do without a cache, so it starts with an empty one."""
    from litdata import StreamingDataLoader, StreamingDataset, TokensLoader
    from litdata.streaming import downloader

    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # it has no setting for that
    shutil.rmtree(cache, ignore_errors=True)
    options = {"shuffle": True, "cache_dir": cache, "storage_options": storage_options}
    dataset = StreamingDataset(url, item_loader=TokensLoader(T + 1), **options)
    loader = StreamingDataLoader(dataset, batch_size=B)
    return timed_batches(islice(loader, len(loader) - 1))


if __name__ == "__main__":
    result = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    print(json.dumps(result | {"peak": _peak_memory()}))
