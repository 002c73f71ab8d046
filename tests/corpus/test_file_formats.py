"""A file is read as what it is, in bounded memory, or refused."""

import csv
import gzip
import io
import json
import random
import sys
import tarfile
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokmill
from tokmill._corpus.sampling import sample_of

from tests.support.corpus_files import as_bytes, lines, tar, zipped

RECORDS = lines("a", "long " * 5000, "c")


@pytest.fixture
def texts_of(tmp_path, monkeypatch):
    def read(name, content, **options):
        if name == "-":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(as_bytes(content))))
            return sample_of(name, options, 1 << 30)
        (tmp_path / name).write_bytes(as_bytes(content))
        return sample_of(tmp_path / name, options, 1 << 30)

    return read


@pytest.mark.parametrize("name", ["-", "a.jl", "a.jsonl.00", "part-00000", "xaa", "a.txt"])
def test_json_under_any_name(texts_of, name):
    texts = ["a", "long " * 5000, "c"]
    array = json.dumps([{"text": text} for text in texts], indent=1)
    for content in (RECORDS, RECORDS.encode("utf-16"), gzip.compress(RECORDS.encode())):
        assert texts_of(name, content) == texts
    assert texts_of(name, array) == texts_of(name, tar({"part-0": RECORDS})) == texts
    assert texts_of(name, lines(texts[1])) == texts[1:2]
    assert texts_of(name, RECORDS, format="text") == [RECORDS]
    assert texts_of(name, RECORDS.replace('"text"', '"body"'), field="body") == texts
    with pytest.raises(ValueError, match="no field 'text'"):
        texts_of(name, RECORDS.replace('"text"', '"body"'))
    with pytest.raises(ValueError, match="line 2: not valid JSON"):
        texts_of(name, lines("a") + "broken\n" + lines("c"))


@pytest.mark.parametrize(
    "text",
    ["{curly} words", "[1] A note", '{"a": 1}', '{\n "a": 1\n}', '{"text": "a"}\nis a\nrecord.'],
)
def test_texts_that_start_like_json(texts_of, text):
    assert texts_of("a.txt", text) == [text]


def test_records_under_another_name_in_several_parts(read):
    texts = [f"text {number}" for number in range(50)]
    assert read("part-00000", lines(*texts), part_size=200) == texts
    logs = lines(*texts).replace('"text"', '"line"')
    assert read("a.log", logs, per_line=True, part_size=200) == logs.splitlines()


@pytest.mark.parametrize("name", ["-", "a.txt"])
def test_a_text_has_no_field(texts_of, name):
    for content in ("words", "id,body\n1,a", zipped({"a.txt": "words"})):
        with pytest.raises(ValueError, match=r"read as text, which has no field 'body'.*`format=`"):
            texts_of(name, content, field="body")


@pytest.mark.parametrize("name", ["a.xlsx", "download", "-"])
def test_a_workbook(texts_of, name):
    book = zipped(dict.fromkeys(["[Content_Types].xml", "_rels/.rels", "xl/workbook.xml"], "<a/>"))
    with pytest.raises(ValueError, match=r"is a workbook.*as CSV"):
        texts_of(name, book, errors="replace")


ABOVE = [
    [],
    [["Survey of 2024"]],
    [["Survey, all text", "", ""], []],
    [["# made by a script"], ["# columns: id", "text", "n"]],
    [["Report"], ["Exported", "2024-01-31"], []],
    [["Column1", "Column2", "Column3"]],
    [["Key", "Content", "Count"]],
    [["meta", "text", "meta"]],
]


@pytest.mark.parametrize("above", ABOVE, ids=range(len(ABOVE)))
def test_generated_tables(texts_of, above):
    bits = ["word", "text", " ", ",", ";", '"', "\r\n", "\n", "\r", "#", "é"]
    for seed in range(40):
        rng = random.Random(seed)
        texts = ["".join(rng.choices(bits, k=rng.randint(1, 5))) for _ in range(5)]
        delimiter = rng.choice(",;\t|")
        rows = [*above, ["id", rng.choice(["text", "Text"]), "n"]]
        rows += [[number, text, 7] for number, text in enumerate(texts)]
        csv.writer(file := io.StringIO(), delimiter=delimiter).writerows(rows)
        name = "a.tsv" if delimiter == "\t" else "a.csv"
        assert texts_of(name, file.getvalue()) == texts, file.getvalue()


def test_a_cell_that_says_text_is_no_header(texts_of):
    for table in ("id,kind\n1,text\n2,image\n", "Title\nid,kind\nbio,text\nage,int\n"):
        with pytest.raises(ValueError, match=r"no column 'text' \(there are: 'id', 'kind'\)"):
            texts_of("a.csv", table)
    assert texts_of("a.csv", "A title\n\ntext\ntext\nb\n") == ["text", "b"]
    for first, second in [("text,Hi,NA", "photo,Bye,1"), ("text,Hi,new", "text,Bye,1")]:
        assert texts_of("a.csv", f"type,text,reply_to\n{first}\n{second}\n") == ["Hi", "Bye"]


@pytest.mark.parametrize("row", ["{0}\t{1}", "{1}\t{0}", "{0}\t{1}\t{0}", "{1}"])
def test_stray_quotes_never_join_rows(texts_of, row):
    texts = ["one", '"two', "three", 'four"']
    table = "".join(row.format(*cells) + "\n" for cells in [("id", "text"), *enumerate(texts)])
    with pytest.raises(ValueError, match=r'line 3: .*format="tsv-unquoted"'):
        texts_of("a.tsv", table, skip_bad=True)
    assert texts_of("a.tsv", table, format="tsv-unquoted") == texts
    assert len(texts_of("a.tsv", table, format="csv")) == 2


@pytest.mark.parametrize("row", ["1,a" + "," * 10**7, '1,"a\n"' + ',""' * 2 * 10**6], ids=range(2))
def test_a_row_of_millions_of_cells(texts_of, row):
    with pytest.raises(ValueError, match="line 2: the row has over 1,048,576 cells"):
        texts_of("a.csv", f"id,text\n{row}\n")


def test_a_cell_of_millions_of_commas(texts_of):
    assert texts_of("a.csv", f'id,text\n1,"{"," * 2 * 10**6}"\n') == ["," * 2 * 10**6]


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_a_tar_that_claims_a_huge_name(texts_of, kind):
    header = tarfile.TarInfo("name")
    header.type, header.size = kind, 300 << 20
    packed = gzip.compress(header.tobuf()) + gzip.compress(b"a" * (1 << 20)) * 300
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"a\.tgz is .*damaged.*claim 314,572,800 bytes"):
            texts_of("a.tgz", packed)
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", ["dictionary", "nested", "late", "prefixes"])
def test_parquet_of_equal_texts_comes_in_small_batches(tmp_path, monkeypatch, form):
    texts = ["short"] * 500 * (form == "late") + ["word " * 60_000] * 300
    table = pa.table({"text": [{"body": t} for t in texts] if form == "nested" else texts})
    how = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    pq.write_table(table, tmp_path / "a.parquet", **(how if form == "prefixes" else {}))
    sizes, iter_batches = [], pq.ParquetFile.iter_batches

    def measured(*arguments, **options):
        for rows in iter_batches(*arguments, **options):
            sizes.append(rows.nbytes)
            yield rows

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", measured)
    options = {"field": "text.body"} if form == "nested" else {}
    assert sample_of(tmp_path / "a.parquet", options, 1 << 30) == texts
    assert max(sizes) < 20 << 20


def test_an_unknown_keyword(tmp_path):
    with pytest.raises(TypeError, match=r"^unexpected keyword argument 'shuffle'") as refusal:
        tokmill.prepare("a.txt", tmp_path, shuffle=True)
    assert "ReadOptions" not in str(refusal.value)


def test_no_record_outside_a_wrapper_is_dropped(texts_of):
    with pytest.raises(ValueError, match="records under several keys, such as 'more'"):
        texts_of("a.json", '{"data": [{"body": "a"}], "more": [{"body": "b"}]}', field="body")
    with pytest.raises(ValueError, match="line 2: it has no list of records"):
        texts_of("a.json", '{"data": [{"text": "a"}]}\n{"text": "b"}')
