"""Fuzzes the parsers that are written in Python, with atheris: `python tests/fuzz_files.py TARGET`.

libFuzzer's options, such as -max_total_time=300, may follow. Each target starts from valid files.
A damaged file may be refused with a ValueError, and nothing else may go wrong.
"""

import json
import shutil
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tokmill"]):
    import tokmill
    from tokmill import _loading  # noqa: F401
    from tokmill._corpus.json_values import JsonValues
    from tokmill._patterns import engine, known, respelling
    from tokmill._store import reader  # noqa: F401

FROZEN = Path(__file__).parent / "frozen"
SCRATCH = Path(tempfile.mkdtemp())
STORE = shutil.copytree(FROZEN / "store-1", SCRATCH / "store")
TEXT = "It's the 12 lowest\n\n中文 "


def pattern(data):
    text = data.decode("utf-8", "replace")
    with suppress(ValueError):
        engine.compile_split(text)
    with suppress(ValueError):
        respelling.from_oniguruma(respelling.to_oniguruma(text, False), False)


def json_array(data):
    """However the bytes are cut into blocks, a valid array gives json's items."""
    found = None
    with suppress(ValueError):
        blocks = [data[at : at + 3] for at in range(0, len(data), 3)]
        found = [item for _, item, _ in JsonValues(blocks, "x").items()]
    try:
        expected = json.loads(data.decode())
    except (ValueError, RecursionError):
        return
    if isinstance(expected, list) and all(isinstance(item, (str, dict)) for item in expected):
        assert len(found) == len(expected)
        assert all(a == b for a, b in zip(found, expected, strict=True) if isinstance(b, str))


def tokenizer_file(data):
    (SCRATCH / "tokenizer").write_bytes(data)
    try:
        loaded = tokmill.load_encoding(SCRATCH / "tokenizer")
        ids = loaded.encode_ordinary(TEXT)
    except ValueError:
        return
    loaded.decode(ids)
    loaded.save(SCRATCH / "again")
    assert tokmill.load_encoding(SCRATCH / "again").encode_ordinary(TEXT) == ids


def read_all(path):
    with suppress(ValueError):
        store = tokmill.TokenStore(path)
        assert len(store[:]) == len(store)
        assert sum(len(store.document(i)) for i in range(store.num_documents)) <= len(store)
        store.verify()


def manifest(data):
    (STORE / "manifest.json").write_bytes(data)
    read_all(STORE)


def token_file(data):
    """As a file of its own, and as the index of a Megatron pair."""
    for name in ("alone", "pair.idx"):
        (SCRATCH / name).unlink(missing_ok=True)
        (SCRATCH / name).write_bytes(data)
        read_all(SCRATCH / name)


def valid_files():
    store = tokmill.TokenStore(STORE)
    for name, format in [("pair", "megatron"), ("a.npy", "npy"), ("a.bin", "llmc")]:
        store.export(SCRATCH / name, format)
    small = tokmill.Encoding(
        "",
        pat_str=known.LLAMA3,
        mergeable_ranks={bytes([b]): b for b in TEXT.encode()} | {b"he": 300},
        special_tokens={"<s>": 301},
    )
    small.save(SCRATCH / "hf", "huggingface")
    tokmill.load_encoding(SCRATCH / "hf").save(SCRATCH / "saved")
    read = lambda *names: [(SCRATCH / name).read_bytes() for name in names]  # noqa: E731
    return {
        pattern: [known.CL100K.encode(), rb"(?i)\b[[:alpha:]&&[^x]]\x{41}(?m:$)(?<n>a)\k<n>"],
        json_array: [b'[{"text": "a\\n", "n": [1e5, null]},\n "\\ud83d\\udc4d"]'],
        tokenizer_file: read("hf", "saved"),
        manifest: read("store/manifest.json"),
        token_file: read("pair.idx", "a.npy", "a.bin"),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    target = globals()[sys.argv[1]]
    (SCRATCH / "corpus").mkdir()
    for number, valid in enumerate(valid_files()[target]):
        (SCRATCH / "corpus" / str(number)).write_bytes(valid)
    atheris.Setup([sys.argv[0], str(SCRATCH / "corpus"), *sys.argv[2:]], target)
    atheris.Fuzz()
