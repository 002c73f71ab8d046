"""Valid input for each of `fuzz_targets.py`, and a way to damage JSON that leaves it JSON."""

import base64
import gzip
import io
import json
import tarfile
import zipfile
from itertools import islice

import tokmill
from tokmill._patterns import known

from tests.support import gguf_files
from tests.support.conversations import PLAIN_TALK, REASONING, TOOL_USE, assistant, user
from tests.support.frozen_recipes import FROZEN, INPUTS
from tests.support.fuzz_targets import (
    ENDINGS,
    NEWEST_FILES,
    NEWEST_STORE,
    ORDERS,
    STORE_FILES,
    TEXT,
)
from tests.support.small_models import BYTE_NAMES, from_tokenizers

LINES = b'{"text": "a\\n\\u00e9", "n": [1e5, null]}\r\n\n{"text": "\\ud83d\\udc4d b"}\n'
ARRAY = b'[{"text": "a\\n", "n": [1e5, null]},\n {"text": "\\ud83d\\udc4d"}]'


def pattern(_):
    rare = [r"(?i)\b[[:alpha:]&&[^x]]\x{41}(?m:$)(?<n>a)\k<n>", r"(?>a|ab)+?c{2,3}+|(?<!\d)\pL\z"]
    small = [
        r"a(?=b)|[a-c1]{1,2}?'|(?i:s)é?|^ *$",
        r"(a|b)*?1|(?:'|S)++|(?<=a)[^ \n]",
        r"(?x) a \x62 # c",
    ]
    return [f"{each}\0ab 1'Sé\n".encode() for each in [known.CL100K, *rare, *small]]


def json_array(_):
    return [ARRAY, b'["a", "b\\\\"]']


def corpus_file(_):
    tar, zipped = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as archive:
        member = tarfile.TarInfo("a.jsonl")
        member.size = len(LINES)
        archive.addfile(member, io.BytesIO(LINES))
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.jsonl"), LINES)
        archive.writestr(zipfile.ZipInfo("b.txt"), TEXT, zipfile.ZIP_DEFLATED)
    files = [
        (".txt", (TEXT + "\r\n").encode("utf-8-sig") * 3),
        (".txt", TEXT.encode("utf-16")),
        (".jsonl", LINES),
        (".jsonl", (INPUTS / "chat.jsonl").read_bytes().splitlines()[0]),
        (".json", ARRAY),
        (".csv", b'sep=;\r\nid;Text\r\n1;"a ""b""\r\nc"\r\n'),
        (".tsv", b"prompt\tcompletion\nWhy?\tSo.\n"),
        (".tar", tar.getvalue()[:2048]),
        (".zip", zipped.getvalue()),
        (".jsonl.gz", gzip.compress(LINES, mtime=0)),
    ]
    return [bytes([ENDINGS.index(ending)]) + content for ending, content in files]


def conversation(_):
    in_parts = [user([{"type": "text", "text": t} for t in ("<|endof", "text|>")]), assistant("No")]
    talks = [PLAIN_TALK["a system message"], REASONING, TOOL_USE, in_parts]
    return [bytes([choice]) + json.dumps(talk).encode() for talk in talks for choice in (0, 1)]


def tokenizer_file(targets):
    tokens = [*(bytes([byte]) for byte in sorted(set(TEXT.encode()))), b"he"]
    written = [base64.b64encode(token).decode() for token in tokens]
    config = {"pattern": known.LLAMA3, "default_num_special_tokens": 1}
    tekken = {
        "config": config | {"default_vocab_size": len(tokens) + 1},
        "vocab": [{"rank": rank, "token_bytes": token} for rank, token in enumerate(written)],
        "special_tokens": [{"rank": 0, "token_str": "<s>"}],
    }
    ranks = "".join(f"{token} {rank}\n" for rank, token in enumerate(written))
    files = [json.dumps(tekken).encode(), ranks.encode()]
    for path in [
        INPUTS / "chars.model",
        INPUTS / "chain.json",
        FROZEN / "encoding-1-dialect.tokmill",
    ]:
        files.append(path.read_bytes())
        tokmill.load_encoding(path).save(targets.folder / "seed")
        files.append((targets.folder / "seed").read_bytes())
    for style in ["llama", "gemma", "fused unknown", "replacements"]:
        content = json.loads(from_tokenizers(style).to_str())
        names = ["<unk>", "<s>", "</s>", "t", "h", "th", "▁", *BYTE_NAMES]
        content["model"] |= {"vocab": {n: i for i, n in enumerate(names)}, "merges": [["t", "h"]]}
        del content["added_tokens"][3:]
        files.append(json.dumps(content).encode())
    return files


def gguf_file(_):
    """Their vocabularies are tiny, so that damage often lands in the other keys."""
    letters = sorted(set(TEXT.replace(" ", "▁")))
    models = [
        gguf_files.byte_level(alphabet=sorted(set(TEXT.encode()))),
        gguf_files.scored(dict.fromkeys([*letters, "th", "the"], -1.0), has_bytes=False),
        gguf_files.gemma4(letters, ["t h", "\n \n"], has_bytes=False),
    ]
    return [gguf_files.to_bytes(model | {"chat_template": "{{ 1 }}"})[8:] for model in models]


def store_file(_):
    folder = FROZEN / "store-3-incoming" / "tokmill-incoming"
    return [bytes([i]) + (folder / name).read_bytes() for i, name in enumerate(STORE_FILES)]


def newest_store(_):
    seeds = [bytes([i]) + (NEWEST_STORE / name).read_bytes() for i, name in enumerate(NEWEST_FILES)]
    return seeds + seeds[:1] * len(seeds)


def token_file(targets):
    store = tokmill.prepare_from_iterator(["a" + " a" * 28] * 2, targets.folder / "seed store")
    for name, format in [("seed", "megatron"), ("seed.npy", "npy"), ("llmc.bin", "llmc")]:
        store.export(targets.folder / name, format)
    return [(targets.folder / name).read_bytes() for name in ("seed.idx", "seed.npy", "llmc.bin")]


def loader_state(targets):
    frozen, seeds = json.loads((FROZEN / "loader-states-1.json").read_text()), []
    for choice, order in enumerate(ORDERS):
        loader = targets.loader(order, batch_size=2)
        list(islice(loader, 3))
        moved = targets.loader(order)
        moved.load_state_dict(loader.state_dict(), strict=False)
        for state in (frozen[order]["state"], moved.state_dict()):
            seeds.append(bytes([choice]) + json.dumps(state).encode())
    return seeds


AWKWARD = [
    None,
    True,
    False,
    0,
    1,
    -1,
    2,
    255,
    2**31,
    2**32,
    2**63,
    2**64,
    0.5,
    1e308,
    float("nan"),
]
AWKWARD += ["", " ", "..", "\0", "\ud800", "<|endoftext|>", [], [[]], [None], {}, {"type": None}]


def with_one_value_changed(data, rng):
    """Returns None unless the data is JSON, perhaps after a first byte that chooses something."""
    start = 0 if data.startswith(b"{") else 1
    try:
        content = json.loads(data[start:])
    except (ValueError, RecursionError):
        return None
    places = []

    def gather(value):
        keys = list(value) if isinstance(value, dict) else range(len(value))
        for key in rng.sample(keys, 12) if len(keys) > 24 else keys:  # or the vocabulary gets all
            places.append((value, key))
            if isinstance(value[key], (dict, list)):
                gather(value[key])

    gather([content])
    if len(places) == 1:
        return None
    (holder, key), (other, other_key) = rng.choices(places[1:], k=2)
    if rng.random() < 0.15:
        del holder[key]
    else:
        copied = json.loads(json.dumps(other[other_key]))
        holder[key] = copied if rng.random() < 0.3 else rng.choice(AWKWARD)
    return data[:start] + json.dumps(content).encode()
