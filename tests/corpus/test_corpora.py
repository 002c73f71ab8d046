"""Corpora as they are downloaded: archives, spreadsheets, data sets and source trees."""

import gzip
import io
import json
import lzma
import os
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokmill
from click.testing import CliRunner
from tokmill._cli import main
from tokmill._corpus.sampling import sample_of

from tests.support.conversations import assistant, user
from tests.support.corpus_files import as_bytes, lines, parquet, tar, zipped

pytestmark = pytest.mark.filterwarnings("ignore:left out")

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
CARD = "---\nlanguage: en\npretty_name: Tiny\n---\n# A card"


@pytest.fixture
def folder(tmp_path):
    def make(files):
        for name, content in files.items():
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / name).write_bytes(as_bytes(content))
        return "in"

    return make


ARCHIVES = {
    "a.tar": tar,
    "a.tar.gz": lambda files: gzip.compress(tar(files)),
    "download": lambda files: lzma.compress(tar(files)),
    "misnamed.jsonl": tar,
    "a.zip": zipped,
    "a.zip.gz": lambda files: gzip.compress(zipped(files)),
    "nested.txt": lambda files: zipped({"inner.xz": lzma.compress(tar(files))}),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_archives(read, name):
    pages = {"./p/README.md": "one\r\n", "p/._b.txt": b"\0\5", "p/a.png": PNG, "p/b.txt": "two"}
    with pytest.warns(UserWarning, match=r"left out .*p/a\.png \(binary\)"):
        assert read(name, ARCHIVES[name](pages)) == ["one\n", "two"]
    assert read(name, exclude="*.md") == ["two"]
    shards = {"README.md": "A card", "a.jsonl.gz": gzip.compress(lines("a", "b").encode())}
    assert read(name, ARCHIVES[name](shards | {"b.parquet": parquet("c")})) == ["a", "b", "c"]
    with pytest.raises(ValueError, match=r"/b\.jsonl, line 2: not valid JSON"):
        read(name, ARCHIVES[name]({"b.jsonl": lines("a") + "{"}))
    with pytest.raises(ValueError, match=r"several splits.*train \(train\.txt\), test"):
        read(name, ARCHIVES[name]({"train.txt": "a", "test.txt": "b"}))


def test_a_member_that_pandas_has_named_after_its_archive(read):
    packed = gzip.compress(tar({"a.csv.tar.gz": "id,text\n1,a\n"}))
    assert read("a.csv.tar.gz", packed) == ["a"]


def test_a_damaged_archive_is_never_a_short_one(read):
    whole = tar({"a.txt": "a" * 600, "b.txt": "b"})
    bad_header = whole[:1536] + b"x" + whole[1537:]
    for damaged in (whole[:700], whole[:1536], whole[:1600], whole[:2560], bad_header, b"junk"):
        with pytest.raises(ValueError, match=r"a\.tar is truncated, damaged or not tar"):
            read("a.tar", damaged)
    assert read("a.tar", whole + whole) == ["a" * 600, "b"] * 2
    with pytest.raises(ValueError, match="damaged gzip"):
        read("a.tgz", gzip.compress(whole)[:-8] + bytes(8))
    packed = zipped({"a.txt": "some text " * 99})
    for damaged in (packed[:-9], packed[:40] + b"x" + packed[41:]):
        with pytest.raises(ValueError, match=r"a\.zip is truncated, damaged or not zip"):
            read("a.zip", damaged)


def outcomes_of_damage(path, whole):
    """The texts that are read, and None for an error that names the file."""
    outcomes = set()
    for at, byte in enumerate(whole):
        for damage in (bytes([byte ^ 0xFF]), bytes([byte ^ 2]), b""):
            path.write_bytes(whole[:at] + damage + whole[at + 1 :])
            try:
                outcomes.add("".join(sample_of(path, {}, 999)))
            except ValueError as error:
                outcomes.add(None if path.name in str(error) else error)
    return outcomes


@pytest.mark.parametrize("method", [0, 8, 12, 14, 93], ids=zipfile.compressor_names.get)
def test_a_zip_with_any_byte_changed_or_lost_is_whole_or_refused(tmp_path, method):
    if method == 93 and sys.version_info < (3, 14):
        pytest.skip("this Python's zipfile lacks zstd")
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in "éb":
            archive.writestr(zipfile.ZipInfo(f"{name}.txt"), name * 30, method)
    assert outcomes_of_damage(tmp_path / "a.zip", file.getvalue()) == {"é" * 30 + "b" * 30, None}


def test_parquet_with_any_byte_changed_or_lost_is_whole_or_refused(tmp_path):
    options = {"write_page_checksum": True, "row_group_size": 2, "store_schema": False}
    pq.write_table(pa.table({"text": ["é", "b", "c"]}), file := io.BytesIO(), **options)
    assert outcomes_of_damage(tmp_path / "a.parquet", file.getvalue()) == {"ébc", None}


def test_what_is_not_unpacked(read):
    with pytest.raises(ValueError, match="binary file; leave it out"):
        read("letter.docx", zipped({"word/document.xml": "<a/>" * 99}))
    with pytest.raises(ValueError, match="an archive within 3 others"):
        read("a.tar", tar({"b": tar({"c": tar({"d": tar({"e.txt": "deep"})})})}))


CELLS = ["plain", "a, b; c\td", 'two\r\nlines, "quoted"', "中文"]
SHEET = (
    'id{0}text\r\n1{0}plain\r\n2{0}"a, b; c\td"\r\n3{0}"two\r\nlines, ""quoted"""\r\n4{0}中文\r\n'
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", SHEET.format(",")),
        ("A.CSV", "\ufeff" + SHEET.format(";") + ";\r\n\r\n"),
        ("a.csv", "sep=|\r\n" + SHEET.format("|").replace("text", " Text", 1).rstrip()),
        ("a.tsv", SHEET.format(", ")),
        ("a.tsv", SHEET.format("\t").encode("utf-16")),
        (
            "a.csv.gz",
            gzip.compress(SHEET.format(",").replace("\r\n", "\r").replace("o\r", "o\r\n").encode()),
        ),
        ("a.csv", 'text\nplain\na, b; c\td\n"two\r\nlines, ""quoted"""\n中文\n'),
    ],
    ids=range(7),
)
def test_spreadsheets(read, name, content):
    assert read(name, content) == read(name, field="text") == CELLS


def test_spreadsheets_that_are_unclear(read):
    with pytest.raises(ValueError, match=r"no column 'body' \(there are: 'id', 'text'"):
        read("a.csv", SHEET.format(","), field="body")
    with pytest.raises(ValueError, match=r"a\.csv, line 7: it has 3 cells, and the header has 2"):
        read("a.csv", SHEET.format(",") + "5,one, two\r\n")
    with pytest.raises(ValueError, match=r"a\.csv, line 2: not valid CSV"):
        read("a.csv", 'id,text\n1,"never closed\n2,b\n')
    with pytest.raises(ValueError, match='format="tsv-unquoted"'):
        read("a.tsv", 'id\ttext\n1\t"Hi," he said\n')
    assert read("a.tsv", format="tsv-unquoted") == ['"Hi," he said']
    with pytest.raises(ValueError, match=r"no column 'text' \(there are: 'x', 'y'\)"):
        read("a.csv", "x,y\n1,2")
    assert read("a.csv", format="text") == ["x,y\n1,2"]
    assert read("a.csv", per_line=True) == ["x,y", "1,2"]
    assert read("a.csv", "id,text\n1,a\n2,b", per_line=True) == ["a", "b"]
    assert read("a.csv", "text,n\n" + "long " * 50_000 + ",1") == ["long " * 50_000]


def test_conversations_beside_a_card(folder, tmp_path):
    talk = json.dumps({"messages": [user("Hi"), assistant("Hello")]})
    folder(
        {
            "README.md": "A card",
            "_SUCCESS": "",
            "a.jsonl": talk,
            "b.csv": "prompt,completion\nHi,Hello",
        }
    )
    members = {"README.md": "A card", "a.jsonl": talk, "b.jsonl": talk.replace("Hi", "Hey")}
    (tmp_path / "a.tar").write_bytes(tar(members))
    for name in ("in", "in/*", "a.tar"):
        store = tokmill.prepare(tmp_path / name, tmp_path / "out", overwrite=True)
        assert store.encoding.decode(store[:][store.loss_mask() == 1]) == "Hello<|endoftext|>" * 2


@pytest.mark.parametrize(
    "beside",
    [
        {"README.md": CARD, ".gitattributes": "*", "tiny.py": "x", "dataset_infos.json": "{}"},
        {"_SUCCESS": "", ".part-0.crc": b"crc\0", "_temporary/0/part-9.parquet": parquet("half")},
        {"LICENSE": "x", "__MACOSX/data/._0.parquet": b"\0", "Thumbs.db": "x", "logo.png": PNG},
        {".gitignore": "*.parquet", "README.md": "The data is not in git."},
    ],
    ids=["hub", "Spark", "zipped on a Mac", "ignored"],
)
def test_data_sets(read, folder, beside):
    shards = {f"data/train-0000{n}-of-00002.parquet": parquet(str(n)) for n in (0, 1)}
    assert read(folder(shards | beside)) == ["0", "1"]


def test_a_hub_data_set_of_texts(read, folder):
    assert read(folder({"README.md": CARD, "a.txt": "a", "b.txt": "b"})) == ["a", "b"]


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        ("data/train-00000-of-00001.jsonl", "data/test-00000-of-00001.jsonl", "test .*, train "),
        ("data/sft-00000-of-00001.jsonl", "data/gen-00000-of-00001.jsonl", "gen .*, sft "),
        ("en/c4-train.00000.json", "en/c4-validation.00000.json", "train .*, validation "),
        ("train/0.txt", "Val/0.txt", "validation .*, train "),
    ],
)
def test_several_splits_are_refused(read, folder, first, second, named):
    folder({first: lines("a"), second: lines("b")})
    with pytest.raises(ValueError, match=f"several splits, which would be merged: {named}"):
        read("in")
    assert len(read("in", exclude=second)) == 1
    with pytest.raises(ValueError, match=f"several splits, which would be merged: {named}"):
        read("in/*/*")


@pytest.mark.heavy
def test_folders_that_datasets_saved(read, tmp_path):
    import datasets

    data = datasets.Dataset.from_dict({"text": list(map(str, range(400)))})
    data.save_to_disk(tmp_path / "one", num_shards=3)
    data.save_to_disk(tmp_path / "one", num_shards=2)
    datasets.load_from_disk(tmp_path / "one").map(lambda row: {"n": 1})
    assert list((tmp_path / "one").glob("cache-*.arrow"))
    assert read("one", skip_bad=True) == list(data["text"])
    datasets.DatasetDict(mine=data, yours=data).save_to_disk(tmp_path / "two")
    with pytest.raises(ValueError, match="several splits, which would be merged: mine, yours"):
        read("two")
    assert read("two/mine") == list(data["text"])


TREE = {
    ".gitignore": "build/\n*.log\n",
    "README.md": "read me",
    "build/out.js": "built",
    "logo.png": PNG,
    "package.json": '{\n"name": "x"}',
    "run.log": "logged",
    "src/.gitignore": "!kept.log",
    "src/kept.log": "kept",
    "src/rates.csv": "a,b",
    "src/settings.json": '{"text": 1} // not JSON',
    "src/train.py": "train",
    "test/test.py": "test",
    "tool": b"\x7fELF\2\1\1\0\0\0",
    "vendor.jar": zipped({"a.txt": "no"}),
}


@pytest.fixture
def tree(folder, tmp_path):
    folder(TREE)
    (tmp_path / "in" / "dangling").symlink_to("nowhere")
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "in" / "pipe")
    return "in"


@pytest.mark.parametrize("errors", ["strict", "replace"])
def test_a_source_tree(read, tree, errors, tmp_path):
    texts = ["README.md", "package.json", *(name for name in TREE if name[:4] in ("src/", "test"))]
    texts.remove("src/.gitignore")
    link = (
        r"dangling.*\(a link" if (tmp_path / tree / "dangling").is_symlink() else ""
    )  # not in Wine
    with pytest.warns(UserWarning, match=link + r".*logo\.png and 2 more \(binary\)"):
        assert read(tree, errors=errors) == [TREE[name] for name in texts]
    assert read(tree, exclude=["src/", "*.json", "/README.md"]) == ["test"]


def test_records_with_another_field_are_not_taken_for_text(read, folder):
    with pytest.raises(ValueError, match="no field 'text'"):
        read(folder({"a.json": '{"body": "a"}', "b.json": '{"body": "b"}', "README.md": "x"}))


def test_the_summary_and_the_dry_run(tree, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.tar").write_bytes(tar({"\x1b[31m.jsonl": lines("a"), "README": "x"}))
    shown = CliRunner().invoke(main, "prepare in a.tar -o out --dry-run --exclude test").stdout
    for line in [
        "leave out  in/build: named in .gitignore",
        "leave out  in/test: excluded",
        "leave out  a.tar/README: a data set's card, marker or cache",
        "read       in/src/settings.json: text, one document",
        "[31m.jsonl: jsonl, the field 'text'",
    ]:
        assert line in shown.replace("\\", "/")
    assert "\x1b" not in shown
    assert not (tmp_path / "out").exists()
    done = CliRunner().invoke(main, "prepare in -o out")
    assert "Left out in/logo.png and 2 more (binary)." in done.stdout.replace("\\", "/")
    assert not done.stderr
