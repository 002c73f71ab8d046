"""Every kind of input file gives the documents that are in it, or a clear error."""

import bz2
import gzip
import json
import lzma

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokmill
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from texts import CHINESE, documents, jumble
from tokmill import _native
from tokmill._corpus import archives, json_files, reading, streams, tables, text_files

TEXTS = ["First\r\ndocument.", "", CHINESE + "😀", 'quote " back \\ <|endoftext|>']
LINES = "".join(json.dumps({"id": [1, {"text": None}], "text": text}) + "\n" for text in TEXTS)
COMPRESSORS = {
    "gz": gzip.compress,
    "zst": zstandard.compress,
    "xz": lzma.compress,
    "bz2": bz2.compress,
}


@pytest.fixture(params=[4 << 20, 23], ids=["whole", "tiny blocks"])
def read(request, tmp_path, monkeypatch):
    """Prepares one file, and returns the store's documents as text."""
    for module in (archives, json_files, reading, streams, tables, text_files):
        monkeypatch.setattr(module, "BATCH_SIZE", request.param)

    def prepare(name, content, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        store = tokmill.prepare(tmp_path / name, tmp_path / "out", overwrite=True, **options)
        found = [store.document(i)[:-1].tolist() for i in range(store.num_documents)]
        texts = list(map(store.encoding.decode, found))
        assert found == store.encoding.encode_ordinary_batch(texts)
        return texts

    return prepare


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES),
        ("A.JSONL", "\ufeff" + LINES.replace("\n", "\r\n\r\n").rstrip()),
        ("a.ndjson", LINES.encode("utf-16")),
        (
            "a.jsonl",
            "".join(
                json.dumps({"text": t, "n": float("nan")}, ensure_ascii=False) + "\n" for t in TEXTS
            ),
        ),
        ("a.json", LINES),
        ("a.json", json.dumps([{"text": text} for text in TEXTS], indent=2)),
        ("a.jsonl", json.dumps([{"text": text} for text in TEXTS], indent=2)),
        ("a.json", json.dumps(TEXTS)),
        ("a.json", "".join(json.dumps({"text": text}, indent=1) for text in TEXTS)),
    ],
    ids=range(9),
)
def test_json(read, name, content):
    assert read(name, content) == TEXTS


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_archives(read, suffix):
    frames = COMPRESSORS[suffix](LINES[:50].encode()) + COMPRESSORS[suffix](LINES[50:].encode())
    assert read(f"a.jsonl.{suffix.upper()}", frames) == TEXTS
    assert read("no-suffix.jsonl", frames) == TEXTS
    for damaged in (frames[:-5], frames[:20], b"", b"not an archive", frames + b"trailing junk"):
        with pytest.raises(ValueError, match=rf"a\.jsonl\.{suffix} is truncated or damaged"):
            read(f"a.jsonl.{suffix}", damaged)


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.binary(), pa.string_view()], ids=str
)
def test_tables(read, tmp_path, kind):
    table = pa.table({"n": range(4), "body": pa.array(TEXTS, kind)})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=3)
    for name, writer in (("a.arrow", pa.ipc.new_file), ("stream.arrow", pa.ipc.new_stream)):
        with writer(tmp_path / name, table.schema) as file:
            file.write_table(table, max_chunksize=3)
        assert read(name, None, field="body") == TEXTS
    parquet = (tmp_path / "a.parquet").read_bytes()
    assert read("a.parquet", None, field="body", part_size=300) == TEXTS
    assert read("a.parquet.gz", gzip.compress(parquet), field="body") == TEXTS
    with pytest.raises(ValueError, match=r"no column 'text' \(there are: 'n', 'body'\)"):
        read("a.parquet", None)
    with pytest.raises(ValueError, match="holds int64, not text"):
        read("a.parquet", None, field="n")
    with pytest.raises(ValueError, match=r"cut\.parquet is truncated"):
        read("cut.parquet", parquet[:-9])


def test_null_rows(read, tmp_path):
    pq.write_table(pa.table({"text": ["a", None, "b"]}), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=r"a\.parquet, row 2: the text is null"):
        read("a.parquet", None)
    with pytest.warns(UserWarning, match="skipped 1 "):
        assert read("a.parquet", None, skip_bad=True) == ["a", "b"]


@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_text_is_read_as_python_reads_it(read, tmp_path, charset):
    text = jumble(3, 500).replace("\0", "")
    found = read("a.txt", text.encode(charset))
    assert found == [(tmp_path / "a.txt").read_text(charset)]
    assert read("a.txt", None, keep_newlines=True) == [text]


def test_dividing_text(read):
    text = "one line that is longer than a tiny block\r\n\r\ntwo\r\n \r\nthree\r\n"
    first = "one line that is longer than a tiny block"
    assert read("a.txt", text, per_line=True) == [first, "two", "three"]
    assert read("a.txt", text, per_line=True, part_size=7) == [first, "two", "three"]
    assert read("a.txt", text, per_line=True, keep_newlines=True) == [
        first + "\r\n",
        "two\r\n",
        "three\r\n",
    ]
    assert read("a.txt", text, separator="\n\n") == [first, "two\n \nthree\n"]
    assert read("a.txt", f"{first}<|endoftext|>b<|endoftext|>\n", separator="<|endoftext|>") == [
        first,
        "b",
    ]


def test_other_charsets(read):
    data = ("a" * 30 + CHINESE).encode("gbk")
    with pytest.raises(
        ValueError,
        match=r"a\.txt is not valid UTF-8 at byte offset 30.*`charset=`.*`errors='replace'`",
    ):
        read("a.txt", data)
    assert read("a.txt", data, charset="gbk") == ["a" * 30 + CHINESE]
    assert read("a.txt", data, errors="replace") == [data.decode("utf-8", "replace")]
    with pytest.raises(ValueError, match="not valid ascii at byte offset 30"):
        read("a.txt", data, charset="ascii")
    with pytest.raises(ValueError, match="byte offset 1"):
        read("a.txt", "a中".encode()[:-1])
    with pytest.raises(ValueError, match="`charset='utf-16-le'`"):
        read("a.txt", "no byte order mark".encode("utf-16-le"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"text": "cut', "not valid JSON"),
        (b'{"text": "a"} x', "not valid JSON"),
        (b'{"body": "a", "id": 1}', r"no field 'text' \(there are: 'body', 'id'\)"),
        (b'{"text": null}', "the field 'text' is not a string"),
        (b"[1]", "expected an object"),
        (b'{"text": "\xff"}', f".*offset {len(LINES) + 11}.*`charset=`"),
    ],
)
@pytest.mark.parametrize("part_size", [10**6, 100])
def test_bad_lines(read, tmp_path, line, message, part_size):
    data = LINES.encode() + b"\n" + line + b"\n" + LINES.encode()
    with pytest.raises(ValueError, match=r"a\.jsonl, line 6: " + message):
        read("a.jsonl", data, part_size=part_size)
    with pytest.raises(ValueError, match="unfinished"):
        tokmill.TokenStore(tmp_path / "out")
    with pytest.warns(UserWarning, match=r"skipped 1 bad record.*line (6:|\d after byte)"):
        assert read("a.jsonl", data, skip_bad=True, part_size=part_size) == TEXTS * 2


@pytest.mark.parametrize("text", ['["a",\n"b"', '["a",\n"b" "c"]', '["a",\n{"text": }]'])
def test_a_broken_array(read, text):
    with pytest.raises(ValueError, match=r"a\.json, line 2: not valid JSON"):
        read("a.json", text)


def test_folders_and_globs(tmp_path, enc):
    for name in ("b.txt", "a/z.md", "a/.hidden", "c[1].txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    for files, expected in [
        (tmp_path, "a/z.md b.txt c[1].txt "),
        (str(tmp_path / "**"), "a/z.md b.txt c[1].txt "),
        ([tmp_path / "c[1].txt", str(tmp_path / "b*")], "c[1].txt b.txt "),
    ]:
        store = tokmill.prepare(files, tmp_path / "out", overwrite=True)
        assert enc.decode(store[:]).replace("<|endoftext|>", " ") == expected
    for missing in ("nothing.txt", "*.nothing"):
        with pytest.raises(FileNotFoundError, match="nothing"):
            tokmill.prepare(tmp_path / missing, tmp_path / "never")
    assert not (tmp_path / "never").exists()


def test_a_huge_file_streams_with_the_ids_of_the_whole(tmp_path, enc):
    text = "<|endoftext|>".join(documents() * 45)
    (tmp_path / "huge.txt").write_text(text, "utf-8")
    store = tokmill.prepare(
        tmp_path / "huge.txt", tmp_path / "out", eot="before", allowed_special="all"
    )
    assert len(text) > 2 * text_files.BATCH_SIZE
    assert store.num_documents == 1
    assert np.array_equal(
        store[:], enc.encode_batch_flat([text], eot="before", allowed_special="all")[0]
    )


JSON_BITS = [
    '{"text":',
    '"a":',
    "{",
    "}",
    "[",
    "]",
    ",",
    '"',
    "\\",
    "\\u",
    "d83d",
    "dc4d",
    "n",
    "0",
    "-",
    "1e",
    ".",
    " ",
    "true",
    "é",
    "\t",
]


@settings(max_examples=1000)
@given(
    bits=st.lists(st.sampled_from(JSON_BITS), max_size=5),
    shape=st.sampled_from(['{"text":"%s"}', '{"a":%s,"text":"b"}', '{"text":"a"%s']),
)
def test_the_native_json_path_takes_only_what_json_agrees_with(bits, shape):
    line = shape % "".join(bits)
    data, _, consumed, _ = _native.extract_json_field(line.encode(), "text")
    assert not consumed or json.loads(line)["text"] == data.tobytes().decode()


@given(text=st.text(), escaped=st.booleans())
def test_the_native_json_path_takes_ordinary_lines(text, escaped):
    line = json.dumps({"meta": {"a": [1.5e10, None, text]}, "text": text}, ensure_ascii=escaped)
    assert _native.extract_json_field(line.encode(), "text")[0].tobytes() == text.encode()
