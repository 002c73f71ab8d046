"""Every kind of input file gives the documents that are in it, or a clear error."""

import bz2
import gzip
import itertools
import json
import lzma
import os
import sys
from importlib import import_module

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokmill
from hypothesis import given, settings
from hypothesis import strategies as st
from tokmill import _native
from tokmill._corpus import batch, blocks

from tests.support.texts import CHINESE, documents, jumble

zstd = import_module("blocks.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

TEXTS = ["First\r\ndocument.", "", CHINESE + "😀", 'quote " back \\ <|endoftext|>']
LINES = "".join(json.dumps({"id": [1, {"text": None}], "text": text}) + "\n" for text in TEXTS)
COMPRESSORS = {
    "gz": gzip.compress,
    "zst": zstd.compress,
    "xz": lzma.compress,
    "bz2": bz2.compress,
}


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
def test_compression(read, suffix):
    frames = COMPRESSORS[suffix](LINES[:50].encode()) + COMPRESSORS[suffix](LINES[50:].encode())
    assert read(f"a.jsonl.{suffix.upper()}", frames) == TEXTS
    assert read("no-suffix.jsonl", frames) == TEXTS
    for damaged in (frames[:-5], frames[:20], b"", b"not an archive", frames + b"trailing junk"):
        with pytest.raises(ValueError, match=rf"a\.jsonl\.{suffix} is truncated or damaged"):
            read(f"a.jsonl.{suffix}", damaged)
    if suffix != "zst":  # whose format has no padding
        assert read(f"a.jsonl.{suffix}", frames + bytes(512)) == TEXTS


def test_gzip_with_the_standard_library(read, monkeypatch):
    monkeypatch.setattr(blocks, "find_spec", lambda name: None)
    test_compression(read, "gz")


def test_other_names_and_frames_of_compression(read):
    assert read("a.jsonl.gzip", gzip.compress(LINES.encode())) == TEXTS
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0size"  # as pzstd begins
    assert read("a.jsonl", skippable + zstd.compress(LINES.encode())) == TEXTS


@pytest.mark.parametrize("suffix", ["xz", "bz2"])
def test_many_frames_are_not_copied_many_times(suffix):
    frame, fed = COMPRESSORS[suffix](b"record"), []
    make = {"xz": lzma.LZMADecompressor, "bz2": bz2.BZ2Decompressor}[suffix]

    class Watched:
        def __init__(self):
            self.inner = make()

        def decompress(self, data, most):
            fed.append(len(data))
            return self.inner.decompress(data, most)

        def __getattr__(self, name):
            return getattr(self.inner, name)

    assert b"".join(blocks._decompress_frames(Watched, [frame * 5000])) == b"record" * 5000
    assert sum(fed) < 5000 * 8192


def test_a_bare_carriage_return(read):
    spaced = '{"text":\r"a"}\n'
    assert read("a.jsonl", spaced) == ["a"]
    assert read("a.jsonl", '{"text": "b", "n": NaN}\n' + spaced) == ["b", "a"]
    assert read("a.jsonl", LINES.replace("\n", "\r")) == TEXTS


def test_nested_fields(read, tmp_path):
    records = [{"page": {"n": 1, "body": text}} for text in TEXTS]
    lines = "".join(json.dumps(record) + "\n" for record in records)
    table = pa.Table.from_pylist(records)
    pq.write_table(table, tmp_path / "a.parquet")
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as file:
        file.write_table(table)
    for name, content in [
        ("a.jsonl", lines),
        ("a.json", json.dumps(records)),
        ("a.parquet", None),
        ("a.arrow", None),
    ]:
        assert read(name, content, field="page.body") == TEXTS
        with pytest.raises(ValueError, match=r"no (field|column) 'page\.title'"):
            read(name, None, field="page.title")
    both = '{"a": {"b": "nested"}, "a.b": "spelled"}\n{"a": {"b": "old"}, "a": {"b": "new"}}'
    assert read("a.jsonl", both, field="a.b") == ["spelled", "new"]


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.binary(), pa.string_view()], ids=str
)
def test_tables(read, tmp_path, kind):
    if kind == pa.string_view():
        pytest.importorskip("pyarrow", "21")  # to write views as Parquet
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


def test_a_column_of_nothing_but_nulls(read, tmp_path):
    (tmp_path / "set").mkdir()
    pq.write_table(pa.table({"text": [None, None]}), tmp_path / "set" / "a.parquet")
    pq.write_table(pa.table({"text": ["b"]}), tmp_path / "set" / "b.parquet")
    with pytest.warns(UserWarning, match="skipped 2 "):
        assert read("set", None, skip_bad=True) == ["b"]


def test_a_parquet_page_with_a_wrong_checksum(read, tmp_path):
    plainly = {"compression": "none", "write_statistics": False, "use_dictionary": False}
    table = pa.table({"text": ["first", "second"]})
    pq.write_table(table, tmp_path / "a.parquet", write_page_checksum=True, **plainly)
    damaged = (tmp_path / "a.parquet").read_bytes().replace(b"second", b"secant")
    with pytest.raises(ValueError, match=r"a\.parquet is truncated, damaged.*checksum"):
        read("a.parquet", damaged)


def test_parquet_that_is_rewritten_during_the_run(read, tmp_path, monkeypatch):
    def write(word):
        pq.write_table(pa.table({"text": [word] * 4}), tmp_path / "a.parquet", row_group_size=1)

    def rewrite_first(self, count, groups, *rest, **options):
        if groups == [2]:
            write("new")
        return iter_batches(self, count, groups, *rest, **options)

    write("old")
    os.utime(tmp_path / "a.parquet", (5, 5))
    iter_batches = pq.ParquetFile.iter_batches
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", rewrite_first)
    with pytest.raises(ValueError, match=r"a\.parquet changed while it was in use"):
        read("a.parquet", None)


def test_records_over_the_limit(read, monkeypatch):
    monkeypatch.setattr(batch, "MAX_DOCUMENT_SIZE", 1 << 20)
    for name, start in [("a.json", "[["), ("a.jsonl", '{"text": "'), ("a.txt", "")]:
        with pytest.raises(ValueError, match="256 MiB"):
            read(f"{name}.zst", zstd.compress(start.encode() + b"7" * (8 << 20)))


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
        (b'{"text": "cut', r"not valid JSON \(Unterminated string starting at column 10\)"),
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


def test_many_small_files_are_read_as_each_would_be(read, tmp_path):
    (tmp_path / "in").mkdir()
    odd = [b"", b"a\r\nb", b"a" * 9000 + b"\r\n", b"a" * 9000 + b"\xff", "中".encode("utf-8-sig")]
    contents = [odd[n // 7 % 5] if n % 7 == 0 else f"file {n} é".encode() for n in range(150)]
    paths = [tmp_path / "in" / f"{number:03}" for number in range(150)]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    assert read("in", errors="replace") == [
        path.read_text("utf-8-sig", "replace") for path in paths
    ]
    with pytest.raises(ValueError, match="021 is not valid UTF-8 at byte offset 9000"):
        read("in")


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
    assert len(text) > 2 * blocks.BLOCK_SIZE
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
    (data, _), _, _, consumed, others = _native.extract_json_field([line.encode()], "text", ["a"])
    if consumed:
        record, (((kept, _), _),) = json.loads(line), others
        assert (record["text"], record.get("a")) == (bytes(data).decode(), json.loads(bytes(kept)))


@given(text=st.text(), escaped=st.booleans())
def test_the_native_json_path_takes_ordinary_lines(text, escaped):
    line = json.dumps({"meta": {"a": [1.5e10, None, text]}, "text": text}, ensure_ascii=escaped)
    assert _native.extract_json_field([line.encode()], "text")[0][0].tobytes() == text.encode()


@given(text=st.text("ab \n"), separator=st.sampled_from(["\n", "\n\n", "aa", "ab"]))
def test_native_splitting(text, separator):
    (data, offsets), _, _, consumed = _native.split_documents(
        text.encode(), separator.encode(), b"!"
    )
    *finished, rest = text.split(separator)
    found = [data[start:end].tobytes().decode() for start, end in itertools.pairwise(offsets)]
    assert (found, text[consumed:]) == ([f"{each}!" for each in finished if each.strip()], rest)
    assert _native.count_line_ends(text.encode()) == text.count("\n")


@given(
    value=st.recursive(
        st.none() | st.integers() | st.text('a"\\[]{}, '),
        lambda inner: st.lists(inner) | st.dictionaries(st.text('"\\}'), inner),
    )
)
def test_the_native_end_of_a_json_value(value):
    text = json.dumps(value).encode()
    assert _native.end_of_json_value(text + b", 1]") == len(text)
    assert _native.end_of_json_value(text[:-1]) is None
