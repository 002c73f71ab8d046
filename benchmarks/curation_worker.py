"""One peer's attempt of test_curation.py. It prints the bytes of text that it did a second."""

import importlib.machinery
import importlib.util
import json
import sys
import time
from pathlib import Path


def seconds_of(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def gaoya(records, crawl, folder):
    """Only inserting: it neither queries nor writes."""
    from gaoya.minhash import MinHashStringIndex

    index = MinHashStringIndex(32, 0.8, 14, 8, None, "word", True, (5, 5), "vec")
    numbers, texts = list(range(len(records))), [record["text"] for record in records]
    return seconds_of(lambda: index.par_bulk_insert_docs(numbers, texts))


def datatrove(records, crawl, folder):
    """Only the first of its four steps."""
    from datatrove.data import Document
    from datatrove.pipeline.dedup import MinhashDedupSignature

    step = MinhashDedupSignature(str(folder / "signatures"))
    step.get_shingles("It loads its word tokenizer first.")
    return seconds_of(lambda: step.run(Document(each["text"], each["id"]) for each in records))


def kept_by_datatrove(records, folder):
    """Runs all four of its steps, with FineWeb's settings, which are its defaults."""
    from datatrove.data import Document
    from datatrove.pipeline import dedup

    def documents():
        return (Document(each["text"], each["id"]) for each in records)

    signatures, buckets, removed = (str(folder / name) for name in ("all", "buckets", "removed"))
    dedup.MinhashDedupSignature(signatures).run(documents())
    for bucket in range(14):
        dedup.MinhashDedupBuckets(signatures, buckets).run(None, bucket, 14)
    dedup.MinhashDedupCluster(buckets, removed).run()
    return [int(each.id) for each in dedup.MinhashDedupFilter(removed).run(documents())]


def dolma(records, crawl, folder):
    """Only marking the documents, against a filter of the items that is already built."""
    package = importlib.util.find_spec("dolma").submodule_search_locations
    # Its Rust part alone, since the package imports every tagger's models.
    rust = importlib.util.module_from_spec(
        importlib.machinery.PathFinder.find_spec("dolma", package)
    )

    def mark(name, some, read_only):
        file = folder / name / "documents" / "a.jsonl"
        file.parent.mkdir(parents=True)
        file.write_text("".join(json.dumps(each | {"source": name}) + "\n" for each in some))
        by_ngram = {"ngram_length": 13, "stride": 0, "overlap_threshold": 0.0}
        config = {
            "documents": [str(file)],
            "work_dir": {"input": str(folder / "in"), "output": str(folder / "work")},
            "dedupe": {
                "name": "seen",
                "paragraphs": {"attribute_name": "seen", "by_ngram": by_ngram},
            },
            "bloom_filter": {
                "file": str(folder / "filter"),
                "size_in_bytes": 0,
                "read_only": read_only,
                "estimated_doc_count": 5_000_000,
                "desired_false_positive_rate": 1e-6,
            },
            "processes": 1,
        }
        return seconds_of(lambda: rust.deduper_entrypoint(json.dumps(config)))

    lines = (crawl / "items.jsonl").read_bytes().splitlines()
    mark("items", [{"id": "", "text": json.loads(line)["q"]} for line in lines], read_only=False)
    return mark("crawl", records, read_only=True)


if __name__ == "__main__":
    name, crawl, size, folder = sys.argv[1:]
    with Path(crawl, "texts.jsonl").open("rb") as file:
        records = list(map(json.loads, file.readlines(int(size))))
    if name == "kept_by_datatrove":
        result = kept_by_datatrove(records, Path(folder))
    else:
        race = {"gaoya": gaoya, "datatrove": datatrove, "dolma": dolma}[name]
        seconds = race(records, Path(crawl), Path(folder))
        result = sum(len(each["text"].encode()) for each in records) / seconds
    print("\n" + json.dumps(result))
