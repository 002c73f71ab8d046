"""Only the corpus is read, and nothing twice: in folders, globs, archives and URLs."""

import gzip
import json
import lzma
import os
import random

import fsspec
import pytest
import tokmill
from tokmill._corpus import repeated_inputs
from tokmill._corpus.finding import find_inputs
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.sampling import sample_of
from tokmill._corpus.stats import DUPLICATE, ReadStats

from tests.support.corpus_files import as_bytes, lines, parquet, tar, zipped

JPEG = b"\xff\xd8\xff\xe0\0\x10JFIF\0"


def texts_of(files, **options):
    return sample_of(files, options, 1 << 30)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    return folder


def gz(text):
    return gzip.compress(text.encode())


def link(path, target):
    path.symlink_to(target, target_is_directory=(path.parent / target).is_dir())
    if not path.is_symlink():
        pytest.skip("this system makes no links")


@pytest.fixture(params=["folder", "glob", "tar", "zip", "URL"])
def packed(request, tmp_path_factory):
    """Puts files in a new place of one kind, and returns the input that names them all."""

    def pack(files):
        place, files = tmp_path_factory.mktemp("packed"), dict(sorted(files.items()))
        if request.param in ("tar", "zip"):
            make = tar if request.param == "tar" else zipped
            return write(place, {"all": make({f"top/{n}": c for n, c in files.items()})}) / "all"
        if request.param == "URL":
            contents = {f"/{place.name}/{n}": as_bytes(c) for n, c in files.items()}
            fsspec.filesystem("memory").pipe(contents)
            return f"memory://{place.name}"
        return write(place, files) / ("**" if request.param == "glob" else "")

    return pack


SHARDS = {
    "a{}.jsonl": lines,
    "a{}.jl": lines,
    "a.jsonl.0{}": lines,
    "part-0000{}": lines,
    "data/part-0000{}.gz": lambda *texts: gz(lines(*texts)),
    "data/{}.parquet": parquet,
    "{}.json": lambda *texts: json.dumps([{"text": text} for text in texts]),
    "{}.csv": lambda *texts: "id,text\n" + "".join(f"1,{text}\n" for text in texts),
}
STRAYS = {
    "fetch.sh": "curl",
    "scripts/clean.py": "import os",
    "Makefile": "all:",
    "urls.txt": "a list",
    "NOTES.md": "# Notes",
    "run.log": '{"level": "info"}\n{"level": "error"}\n',
    "stats.json": '{"rows": 2}',
    "config.yaml": "a: 1",
    "README.md": "A card",
    "z.jsonl.part": '{"text": "half"}\n{"te',
    "z.jsonl.bak": lines("old"),
    "z.jsonl~": lines("older"),
    "z.jsonl.gz.tmp": gz(lines("cut"))[:-9],
    "z.parquet.crdownload": parquet("cut")[:-9],
    "DONE": "",
    "logo.jpg": JPEG,
}


@pytest.mark.parametrize("pattern", SHARDS)
def test_generated_data_sets_give_each_record_once(packed, pattern):
    for seed in range(8):
        rng = random.Random(f"{pattern}{seed}")
        shards = [[f"{n} {rng.random()}" for _ in "ab"] for n in range(rng.randint(1, 3))]
        files = {pattern.format(n): SHARDS[pattern](*texts) for n, texts in enumerate(shards)}
        first = pattern.format(0)
        if rng.random() < 0.5:
            files[pattern.format(9)] = files[first]
        if rng.random() < 0.5 and not first.endswith(".gz"):
            files[f"{first}.xz"] = lzma.compress(as_bytes(files[first]))
        files |= rng.sample(sorted(STRAYS.items()), rng.randrange(8))
        assert texts_of(packed(files)) == [text for texts in shards for text in texts], list(files)


def test_texts_beside_records(packed):
    assert texts_of(packed({"a.jsonl": lines("a"), "b.txt": "b"})) == ["a", "b"]
    files = {"0.jsonl": lines("a"), "1.jsonl": lines("b"), "story.txt": "c", "fetch.sh": "curl"}
    with pytest.raises(ValueError, match=r"corpus: \S*story\.txt.*read .*0\.jsonl.*out .*fetch"):
        texts_of(packed(files))
    assert texts_of(packed(files), exclude="story.txt") == ["a", "b"]


def test_shards_of_text(packed):
    files = {"shard-0.txt": "a", "shard-1.txt": "b", "shard-1.txt.bak": "old", "fetch.sh": "curl"}
    assert texts_of(packed(files)) == ["a", "b"]


def test_a_source_tree_keeps_its_scripts_and_its_equal_texts(packed):
    files = {"a/LICENSE": "MIT", "a/package.json": "{}", "b/LICENSE": "MIT", "b/package.json": "{}"}
    files |= {"main.jl": "f(x) = x", "run.sh": "go", "test.py": "test", "train.py": "train"}
    assert texts_of(packed(files | {"tests/a.jsonl": lines("a")}), exclude="tests/") == [
        *files.values()
    ]
    assert len(texts_of(packed(files | {"tests/a.jsonl": lines("a")}))) == len(files) + 1


@pytest.mark.parametrize("others", ["json", "cls", "json cls jpg", "meta.json"])
def test_webdataset(packed, others):
    contents = {"json": '{"title": "t%d"}', "meta.json": '{"n": %d}', "cls": "%d"}
    files = {f"{n:04}.txt": f"text {n}" for n in range(3)}
    for n in range(3):
        files |= {f"{n:04}.{s}": contents[s] % n if s in contents else JPEG for s in others.split()}
    assert texts_of(packed(files)) == ["text 0", "text 1", "text 2"]
    if "json" in others.split():
        assert texts_of(packed(files), field="title") == ["t0", "t1", "t2"]


@pytest.mark.parametrize(
    "names",
    [
        "training_data/train.jsonl training_data/test.jsonl",
        "train/a.jsonl evaluation/a.jsonl",
        "en/train-00000-of-00001.jsonl en/holdout-00000-of-00001.jsonl",
        "en/sft-00000-of-00001.jsonl en/gen-00000-of-00001.jsonl",
        "TrainSet.jsonl held_out.jsonl",
        "shard-0.jsonl val.jsonl",
        "training_data/train.txt training_data/test.txt",
    ],
)
def test_splits_are_refused_by_name(packed, names):
    files = {name: name if name.endswith(".txt") else lines(name) for name in names.split()}
    with pytest.raises(ValueError, match="several splits") as refusal:
        texts_of(packed(files))
    assert all(name in str(refusal.value).partition(";")[0] for name in files)
    first, second = files
    assert texts_of(packed(files), exclude=f"**/{second}") == [first]


def test_words_that_are_no_splits(packed):
    assert len(texts_of(packed({"dev-blogs.jsonl": lines("a"), "medieval.jsonl": lines("b")}))) == 2
    files = {"train/dev-notes.txt": "a", "train/test-drive.txt": "b"}
    assert len(texts_of(packed(files | {"train/c.txt": "c", "train/d.txt": "d"}))) == 4


@pytest.mark.parametrize(
    "configs",
    [
        "- config_name: en\n  data_files: en/*\n- config_name: no\n  data_files: no/*",
        "- {config_name: en, data_dir: en}\n- {config_name: no, data_dir: no}",
        "- config_name: en\n- config_name: no",
        "- config_name: x\n  data_files: [{split: en, path: en/*}, {split: no, path: [no/**]}]",
    ],
)
def test_the_configs_of_a_card(packed, configs):
    files = {"README.md": f"---\nconfigs:\n{configs}\n---\n"}
    files |= {"en/0.jsonl": lines("a"), "no/0.jsonl": lines("b")}
    with pytest.raises(ValueError, match=r"merged: \S*en \(.*no \("):
        texts_of(packed(files))
    assert texts_of(packed(files), exclude="no/") == ["a"]


def test_a_card_beside_a_glob(tmp_path):
    card = "---\nconfigs:\n- config_name: en\n- config_name: fr\n---\n"
    write(tmp_path, {"README.md": card, "en/0.jsonl": lines("a"), "fr/0.jsonl": lines("b")})
    with pytest.raises(ValueError, match="several splits"):
        texts_of(tmp_path / "*/*.jsonl")
    assert texts_of([tmp_path / "en", tmp_path / "fr/*"]) == ["a", "b"]


def test_gitignore_above_the_folder(tmp_path):
    rules = "secret.txt\n/app/out/\n/main.py\ndata/"
    files = {".gitignore": rules, ".git/info/exclude": "*.env", "data/a.txt": "a"}
    files |= {f"app/{name}": name for name in ("main.py", "secret.txt", "out/a.js", "a.env")}
    write(tmp_path, {".gitignore": "*.py"} | {f"repo/{name}": c for name, c in files.items()})
    assert texts_of(tmp_path / "repo/app") == ["main.py"]
    assert texts_of(tmp_path / "repo/data") == ["a"]


@pytest.mark.parametrize("pattern", [*SHARDS, "data/{}.txt"])
@pytest.mark.parametrize("how", ["ignored", "linked"])
def test_shards_beside_a_script(tmp_path, pattern, how):
    shards = {pattern.format(n): SHARDS.get(pattern, str)(f"text {n}") for n in (0, 1)}
    write(tmp_path / "in", {"fetch.py": "get()", "secret.txt": "no", ".gitignore": "secret.txt"})
    if how == "ignored":
        write(tmp_path / "in", shards | {".gitignore": "*\n!fetch.py"})
    else:
        link(tmp_path / "in/more", write(tmp_path / "outside", shards))
    assert texts_of(tmp_path / "in") == ["text 0", "text 1"]


def test_ignored_shards_beside_a_card_bring_no_other_ignored_file(tmp_path):
    files = {"README.md": "The data is not in git.", ".gitignore": "data/\nsecret.txt"}
    write(tmp_path, files | {"data/00.txt": "a", "data/01.txt": "b", "secret.txt": "no"})
    assert {"a", "b", "no"}.intersection(texts_of(tmp_path)) == {"a", "b"}


def test_a_gitignore_above_a_folder_counts_only_in_a_repository(tmp_path):
    write(tmp_path, {".gitignore": "*.gz", "in/a.txt": "a", "in/b.txt.gz": gz("b")})
    assert texts_of(tmp_path / "in") == ["a", "b"]


def test_links(tmp_path):
    outside = write(tmp_path / "outside", {"b.txt": "b", "c.jsonl": lines("c")})
    tree = write(tmp_path / "tree", {"main.c": "main", ".env": "secret"})
    for name, target in {"lib": outside, "b": outside / "b.txt", "env": ".env"}.items():
        link(tree / name, target)
    assert texts_of(tree) == ["main"]
    data = write(tmp_path / "data", {"s0.jsonl": lines("0"), "s1.jsonl": lines("1")})
    link(data / "latest.jsonl", "s1.jsonl")
    link(data / "z.jsonl", outside / "c.jsonl")
    assert texts_of(data) == ["0", "1", "c"]
    texts = write(tmp_path / "texts", {"a.txt": "a"})
    link(texts / "again.txt", "a.txt")
    link(texts / "b.txt", outside / "b.txt")
    assert texts_of(texts) == ["a", "b"]


def test_an_input_named_twice(tmp_path):
    write(tmp_path, {"in/a.txt": "a", "in/a.txt.gz": gz("a"), "in/b.txt": "b"})
    os.link(tmp_path / "in/b.txt", tmp_path / "hard.txt")
    inputs = [tmp_path / name for name in ("in", "in/a.txt", "in/b*", "hard.txt")]
    with pytest.warns(UserWarning, match=rf"a\.txt\.gz and 3 more \({DUPLICATE}\)"):
        assert tokmill.prepare(inputs, tmp_path / "out").num_documents == 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl.gz", gz(lines("a"))),
        ("a.parquet", parquet("a", "b")),
        ("download.zip", zipped({"a.jsonl": lines("a", "b")})),
    ],
    ids=["older", "converted", "packed"],
)
def test_the_same_documents_in_another_form(tmp_path, name, content):
    write(tmp_path, {"a.jsonl": lines("a", "b"), name: content})
    with pytest.raises(ValueError, match="would be read twice"):
        texts_of(tmp_path)
    write(tmp_path, {"a.jsonl": lines("c")})
    assert {"a", "c"} <= set(texts_of(tmp_path))


def test_only_files_that_start_alike_are_hashed_and_each_once(tmp_path, monkeypatch):
    same = lines("x" * 20_000)
    write(tmp_path, {f"a{n}.jsonl": same + lines(f"{n % 299:03}") + same * 3 for n in range(300)})
    write(tmp_path, {f"b{n}.jsonl": lines(f"{n:03}") + same * 4 for n in range(20)})
    hashed, content_hash = [], repeated_inputs._content_hash
    monkeypatch.setattr(
        repeated_inputs, "_content_hash", lambda f: hashed.append(f) or content_hash(f)
    )
    assert len(find_inputs(tmp_path, ReadOptions(), ReadStats())[0]) == 319
    assert len(hashed) == 300


CARD_OF_ONE_CONFIG = "---\nconfigs:\n- config_name: default\n  data_files: data/*\n---\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.en": "a", "valid.en": "b", "test.en": "c"}, "several splits"),
        ({"data.jsonl": lines("a"), "data_test.jsonl": lines("b")}, "several splits"),
        (
            {
                "README.md": CARD_OF_ONE_CONFIG,
                "data/a.jsonl": lines("a"),
                "raw/b.jsonl": lines("b"),
            },
            "files that the card does not list",
        ),
        ({"train/a.md": "a", "test/a.md": "b"}, "several splits"),
        ({f"{name}.txt": name for name in ("shard0", "shard1", "val")}, "several splits"),
        (
            {f"{n}.txt": n for n in "abc"} | {"train.jsonl": lines("d"), "test.jsonl": lines("e")},
            "several splits",
        ),
        ({"a.jsonl": lines("a"), "a.jsonl.aria2": b"\0\1"}, "an unfinished download"),
        ({"a-0.jsonl": lines("a"), "a-1.jsonl.lz4": b"\4\x22M\x18\0"}, "unpack it"),
        ({"json/x.jsonl": lines("a"), "table/x.parquet": parquet("a")}, "the same documents"),
        ({"a.parquet": parquet("a"), "_delta_log/0.json": '{"add": {}}\n'}, "a Delta table"),
    ],
    ids=range(10),
)
def test_layouts_that_hold_more_than_the_corpus(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        texts_of(write(tmp_path, files))


def test_a_shard_that_links_to_nothing(tmp_path):
    link(write(tmp_path, {"a-0.jsonl": lines("a")}) / "a-1.jsonl", "gone")
    with pytest.raises(FileNotFoundError, match=r"a-1\.jsonl is a link to nothing"):
        texts_of(tmp_path)
    assert texts_of(tmp_path, exclude="a-1.jsonl") == ["a"]


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize(
    "files",
    [
        {"city.json": lines("a"), "state.json": lines("b")},
        {"a.jsonl": lines("a"), "annual_report.txt": "b" * 300_000},
        {"2020_report.txt": "a", "2021_report.txt": "b", "clean.py": "pass"},
        {"train/model.py": "a", "test/model.py": "b"},
    ],
    ids=range(4),
)
def test_data_is_not_left_out_for_its_name(tmp_path, files):
    assert {"a", "b"} <= {text[0] for text in texts_of(write(tmp_path, files))}


def test_the_parts_of_dasks_csv(tmp_path):
    assert texts_of(write(tmp_path, {"0.part": ",text\n0,a\n", "1.part": ",text\n1,b\n"})) == [
        *"ab"
    ]


def test_a_store_beside_its_corpus(tmp_path):
    write(tmp_path, {"a.txt": "a", "manifest.json": "mine"})
    tokmill.prepare(tmp_path, tmp_path / "store", keep="text")
    assert texts_of(tmp_path) == ["a", "mine"]


@pytest.mark.parametrize("given", ["data", "data/*.jsonl", "{}/data"])
def test_a_path_is_excluded_as_it_is_written(tmp_path, monkeypatch, given):
    monkeypatch.chdir(write(tmp_path, {"data/a.jsonl": lines("a"), "data/b.jsonl": lines("b")}))
    given = given.format(tmp_path)
    for path in (str(tmp_path / "data" / "b.jsonl"), given.removesuffix("/*.jsonl") + "/b.jsonl"):
        assert texts_of(given, exclude=path) == ["a"]
