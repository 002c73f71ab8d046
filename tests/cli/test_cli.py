import functools
import gzip
import json
import re
import signal
import subprocess
import sys

import pytest
import tokenizers
import tokmill
from click.testing import CliRunner
from rich.cells import cell_len
from tokmill._cli import main
from tokmill._cli.stores import _EXPORT_FORMATS
from tokmill._store.other_tools import WRITERS

from tests.support import small_models
from tests.support.needs import needs_torch, posix_only
from tests.support.processes import command, run_python
from tests.support.texts import real_text


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.txt").write_text(real_text(), "utf-8")

    def invoke(*arguments, input=None, fails=False):
        result = CliRunner().invoke(main, arguments, input, catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result.stderr if fails else result.stdout

    return invoke


def test_encode_decode_count(run, enc):
    assert run("encode", "hello world", "a") == "31373 995\n64\n"
    assert run("encode", "--json", input="hello world") == "[31373, 995]\n"
    assert run("encode", "--allow-special", "all", "<|endoftext|>") == "50256\n"
    assert (
        run("encode", "--format", "jsonl", input=gzip.compress(b'{"text": "a"}\n{"text": "b"}'))
        == "64\n65\n"
    )
    assert run("decode", "31373", "995") == run("decode", "[31373, 995]") == "hello world"
    assert run("decode", "--skip-unknown", "--json", "-100", "64") == '"a"\n'
    assert run("decode", input=run("encode", "text.txt")) == real_text()
    tokens = enc.count(real_text())
    assert run("count", "text.txt") == f"{tokens}\n"
    assert run("count", "-t", "text.txt") == "3\n"
    assert json.loads(run("count", "--json", "text.txt", "a b"))["tokens"] == tokens + 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("count a.jsonl", "choose with --field; --skip-bad skips"),
        ("count wide.txt", "give --charset utf-16-le, or --charset utf-8 if"),
        ("prepare text.txt -o out --max-tokens 0", "--max-tokens must be at least 1"),
        ("prepare text.txt -o out --eot-token x", "--eot-token x is none of"),
        (
            "prepare text.txt -o out -e plain",
            "--eot-token when you load it, or do without (--eot none)",
        ),
    ],
)
def test_errors_name_flags(run, tmp_path, line, message):
    (tmp_path / "a.jsonl").write_text('{"body": "a"}')
    (tmp_path / "wide.txt").write_text("some words", "utf-16-le")
    tokmill.train_from_counts({"ab": 1}, 257, special_tokens=()).save("plain")
    assert message in run(*line.split(), fails=True)


def test_text_arguments_in_an_ascii_locale(run):
    escaped = "café".encode().decode("ascii", "surrogateescape")
    assert run("encode", escaped) == run("encode", "café")
    assert run("show", escaped) == run("show", "café")


@needs_torch
def test_train_prepare_inspect_sample_export(run, tmp_path):
    trained = run("train", "text.txt", "--vocab-size", "300", "-o", "mine", "--trace", "--progress")
    assert re.match(r" +256  ' ' \+ ' ' -> '  '  \d+\n", trained)
    assert re.search(r"Saved 300 tokens to mine\. \d\.\d\d bytes per token", trained)
    assert "Held out" in run(
        "prepare",
        "text.txt",
        "-o",
        "store",
        "-e",
        "mine",
        "--per-line",
        "--validation",
        "0.1",
        "--max-tokens",
        "2.5k",
        "--progress",
    )
    facts = json.loads(run("inspect", "store", "--verify", "--json"))
    assert (facts["tokens"], facts["vocabulary"], facts["verified"]) == (2500, 300, True)
    x, _ = next(iter(tokmill.WindowLoader("store", 2, 5, seed=3)))
    shown = run("sample", "store", "-B", "2", "-T", "5", "--seed", "3")
    assert ["x[1]", *map(str, x[1].tolist())] in [line.split() for line in shown.splitlines()]
    assert repr(tokmill.load_encoding("mine").decode(x[1])) in shown
    run("export", "store", "-o", "train.bin", "--format", "nanogpt")
    assert "2,500" in run("inspect", "train.bin", "--dtype", "uint16")
    run("train", "text.txt", "--vocab-size", "300", "-o", "hf.json", "--format", "huggingface")
    assert run("count", "text.txt", "-e", "hf.json") == run("count", "text.txt", "-e", "mine")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("prepare missing.txt -o out", "missing.txt: no such file"),
        ("count missing.txt", "missing.txt: no such file"),
        ("prepare text.txt -o out --format jsonl", "text.txt, line 1: not valid JSON"),
        ("prepare text.txt -o out --part 3/3", "numbered from 0"),
        ("prepare text.txt", "Missing option"),
        ("encode a -e r51k_base", "Unknown encoding r51k_base"),
        ("decode 50257", "50257"),
        ("decode text.txt", "text.txt, line 1"),
        ("train text.txt --vocab-size 100 -o out", "--vocab-size must be from 257"),
        ("train text.txt --vocab-size 300 -o no/such", "folder does not exist"),
        ("train text.txt --vocab-size 300 -o text.txt --overwrite", "one of the inputs"),
        ("train . --vocab-size 300 -o text.txt --overwrite", "one of the inputs"),
        ("train *.txt --vocab-size 300 -o text.txt", "one of the inputs"),
        ("train text.txt --vocab-size 300 -o tokenizer.model", "does not write"),
        ("sample nowhere", "no token store"),
    ],
)
def test_errors_are_one_line(run, tmp_path, arguments, message):
    (line,) = run(*arguments.split(), fails=True).splitlines()
    assert message in line
    assert (tmp_path / "text.txt").read_text("utf-8") == real_text()


def test_help_and_version(run):
    assert f"({tokmill._native.kernel()} kernel)" in run("--version")
    assert len(main.commands) == 13
    for name in main.commands:
        assert f"Example: tokmill {name}" in run(name, "--help")


def test_show(run):
    words, ids, *_ = run("show", "a中文👍 b\tc\n").splitlines()
    assert words.split() == ["a", "中", "文", "👍", "·b", "→", "c", "↵"]
    assert ids.split()[3] == "41840+235"
    columns = [
        [cell_len(line[: word.start()]) for word in re.finditer(r"\S+", line)]
        for line in (words, ids)
    ]
    assert columns[0] == columns[1]


def test_text_stays_inert(run, tmp_path):
    hostile = "\x1b[31m[bold]red[/bold]\x9b\u202e:smile:"
    (tmp_path / "a.txt").write_text(hostile * 9, "utf-8")
    run("prepare", "a.txt", "-o", "store")
    outputs = [
        run("show", hostile),
        run("show", "--merges", hostile),
        run("count", hostile, "b"),
        run("sample", "store"),
        run("train", "a.txt", "--vocab-size", "270", "-o", "out", "--trace"),
        run("count", "-e", hostile, fails=True),
    ]
    assert not any(char in output for output in outputs for char in "\x1b\x9b\u202e")
    assert "[bold]red" in "".join(outputs[0].splitlines()[0].split())


def test_show_merges(run):
    lines = run("show", "--merges", "unhappiness").strip().splitlines()
    assert lines[0].split() == ["bytes", *map(repr, "unhappiness")]
    assert lines[-2].split() == ["42661", "'un'", "'h'", "'appiness'"]
    assert lines[-1].split() == ["ids", "403", "71", "42661"]


def test_a_text_reaches_the_command_as_typed(enc, tmp_path):
    (tmp_path / "a file").touch()
    for text in ["a*", "~ %PATH% $PATH", "中文 é"]:
        printed = subprocess.check_output(command("encode", "--json", "-t", text), cwd=tmp_path)
        assert json.loads(printed) == enc.encode(text)


def test_compare(run, tmp_path):
    (tmp_path / "a.txt").write_text("aa bb aa bb aa cc")
    rows = json.loads(run("compare", "a.txt", "--held-out", "0.35", "--json"))
    assert [(row["vocabulary"], row["tokens"], row["unknown_rate"]) for row in rows[:2]] == [
        (5, 6, 2 / 6),
        (4, 2, 0.5),
    ]
    assert "p50k_base" in run("compare", "text.txt", "-e", "gpt2", "-e", "p50k_base")


def test_extending_and_comparing(run, tmp_path):
    (tmp_path / "zh.txt").write_text("中文" * 50, "utf-8")
    options = ["--base", "gpt2", "--weights", "1,90", "--whole-characters", "--trace"]
    trace = run("train", "text.txt", "zh.txt", "--vocab-size", "50259", "-o", "new", *options)
    assert [line.split()[0] for line in trace.splitlines()] == ["50257", "50258", "Saved"]
    assert tokmill.load_encoding("new").special_tokens_set == {"<|endoftext|>"}

    arguments = ["compare", "-", "zh.txt", "-e", "gpt2", "-e", "new"]
    *_, old, new = json.loads(run(*arguments, "--json", input="a b b"))
    same = {"input": "-", "tokens": 3, "bytes_per_token": 5 / 3}
    assert old["inputs"][0] == same | {"vocabulary_used": 2 / 50257}
    assert new["inputs"][0] == same | {"vocabulary_used": 2 / 50259}
    assert (old["inputs"][1]["bytes_per_token"], new["inputs"][1]["bytes_per_token"]) == (2, 6)
    last_line = run(*arguments, input="a b b").splitlines()[-1]
    assert last_line.split() == ["zh.txt", "new", "6.00", "0.0%"]


def test_superwords_and_refused_options(run):
    train = ["train", "text.txt", "--vocab-size", "1k", "-o", "new.tiktoken", "--overwrite"]
    run(*train, "--superwords-from", "800")
    tokens = tokmill.load_encoding("new.tiktoken", pattern="superwords").token_byte_values()
    assert any(len(token.split()) > 1 for token in tokens)
    assert "leave --pattern out" in run(*train, "--base", "gpt2", "--pattern", "gpt2", fails=True)
    assert "'x' is not a valid float" in run(*train, "--weights", "1,x", fails=True)


def test_bench(run):
    pytest.importorskip("rustbpe")
    batch, training = json.loads(
        run(
            "bench",
            "text.txt",
            "--repeat",
            "1",
            "--json",
            "--work",
            "batch",
            "--work",
            "train",
            "--vocab-size",
            "300",
        )
    )
    assert (batch["reference"], batch["failures"], training["failures"]) == ("tiktoken", {}, {})
    assert {result["name"] for result in batch["results"] if result["same_ids"]} >= {
        "tokmill",
        "tiktoken",
        "tokenizers",
    }
    assert {result["name"] for result in training["results"]} >= {"tokmill", "rustbpe"}


def test_bench_flags_other_ids(run, monkeypatch):
    def attempt(self, contestant, *_, describe):
        return {"seconds": 1.0, "peak_memory": 1, "digest": str(contestant == "tokenizers")}

    monkeypatch.setattr("tokmill._bench.race.Track.attempt", attempt)
    assert [
        line.split()[0] for line in run("bench", "text.txt").splitlines() if "DIFFER" in line
    ] == ["tokenizers"]


@pytest.mark.skipif(sys.platform == "win32", reason="a closed pipe is another error there")
@pytest.mark.parametrize("name", ["encode", "show"])
def test_a_closed_pipe_is_quiet(name):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command(name), **pipes) as process:
        process.stdout.close()
        process.stdin.write(real_text().encode())
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_training_and_leaves_the_output_intact(tmp_path):
    (tmp_path / "out").write_text("mine")
    arguments = command("train", "-", "--vocab-size", 300, "-o", tmp_path / "out", "--overwrite")
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a runner may ignore it
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, preexec_fn=heed) as process:
        process.stdin.write(b"some words " * 10**6)  # more than a pipe holds, so it has begun
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert (process.returncode, (tmp_path / "out").read_text()) == (130, "mine")


def test_no_extra_is_needed_and_a_missing_one_is_named(tmp_path):
    code = """
        import sys
        sys.modules.update(dict.fromkeys(["torch", "isal", "pyarrow", "h5py", "distributed"]))
        from tokmill._cli import main
        open("a.jsonl", "w").write('{"text": "one two three"}')
        open("a.parquet", "w").write("x")
        for line in ["train a.jsonl --vocab-size 260 -o b", "prepare a.jsonl -o c", "sample c"]:
            main(line.split(), standalone_mode=False)
        main("count a.parquet".split())
    """
    with pytest.raises(
        AssertionError, match=r"^Error: reading parquet files needs pyarrow: pip install"
    ):
        run_python(code, cwd=tmp_path)


def warnings_of(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stderr


def test_export_offers_every_format():
    assert tuple(WRITERS) == _EXPORT_FORMATS


def test_what_people_type(run):
    assert warnings_of("count", "either/or, she said", "-t", "a/b") == ""
    assert run("encode", "-e", "text-davinci-003", "   a") == run(
        "encode", "-e", "p50k_base", "   a"
    )
    assert "gpt-4-mine.json" in run("encode", "-e", "gpt-4-mine.json", "a", fails=True)
    assert "Saved 1,000 tokens" in run("train", "text.txt", "--vocab-size", "1k", "-o", "mine")
    run("prepare", "text.txt", "-o", "store")
    run("export", "store", "-o", "e.NPY")
    assert json.loads(run("inspect", "e.NPY", "--json"))["format"] == "npy"
    assert "--format nanogpt" in run("export", "store", "-o", "e.bin", fails=True)


@pytest.mark.parametrize(
    "name",
    [
        *(
            "missing.csv",
            "my notes.txt",
            "data/*.csv",
            "missing_folder/",
            "data/my corpus",
            "A.TSV",
        ),
        *("train-*", "My Documents/*", "shard_0[0-9]", "my notes (1).txt", "corpus.txt.1"),
    ],
)
def test_a_missing_file_is_not_counted_as_a_text(run, tmp_path, enc, name):
    (tmp_path / "data").mkdir()
    assert "use --text" in run("count", name, fails=True)
    assert run("count", "--text", name) == f"{enc.count(name)}\n"


@pytest.mark.parametrize(
    "text", ["Hello world", "Why?", "????????", "1/2", "2 * 3", "It ends. Here.", "3.14"]
)
def test_a_text_is_counted(run, enc, text):
    assert run("count", text) == f"{enc.count(text)}\n"


def test_a_glob_is_counted_by_its_files(run, tmp_path):
    (tmp_path / "my data").mkdir()
    for name in "ab":
        (tmp_path / "my data" / f"{name}.csv").write_text("text\none two three\n")
    assert json.loads(run("count", "--json", "my data/*"))["tokens"] == 6


def test_training_for_other_software(run):
    training = ["train", "text.txt", "--vocab-size", "300", "-o"]
    run(*training, "tokenizer.json")
    assert tokenizers.Tokenizer.from_file("tokenizer.json").get_vocab_size() == 300
    for _ in range(2):
        run(*training, "model", "--format", "transformers")
    assert tokmill.load_encoding("model").eot_token == 299
    assert "whole folder" in run(*training, "model/tokenizer.json", "--overwrite", fails=True)


def test_training_replaces_only_its_own_files_unasked(run, tmp_path):
    training = ["train", "text.txt", "--vocab-size", "300"]
    (tmp_path / "model").mkdir()
    theirs = small_models.from_tokenizers("llama").to_str()
    (tmp_path / "model" / "tokenizer.json").write_text(theirs, "utf-8")
    for output in (["model/tokenizer.json"], ["model", "--format", "transformers"]):
        assert "--overwrite" in run(*training, "-o", *output, fails=True)
    assert (tmp_path / "model" / "tokenizer.json").read_text("utf-8") == theirs
    run(*training, "-o", "model/tokenizer.json", "--overwrite")
    assert tokmill.load_encoding("model").n_vocab == 300

    for _ in range(2):
        run(*training, "-o", "mine")
    assert "is the --base" in run(*training, "--base", "mine", "-o", "mine", fails=True)


@posix_only
def test_a_name_with_an_escape_sequence_stays_text(run, enc):
    name = "a\x1b[31m"
    enc.save(f"{name}.json", "huggingface")
    run("prepare", "text.txt", "-o", name, "-e", f"{name}.json", "--eot", "none")
    outputs = [
        run("show", "-e", f"{name}.json", "a"),
        run("compare", "text.txt", "-e", f"{name}.json"),
        run("inspect", name),
        run("export", name, "-o", f"{name}.bin", fails=True),
        run("export", name, "-o", f"{name}.npy"),
        run("train", "text.txt", "--vocab-size", "300", "-o", name, fails=True),
        run("count", name + ".txt", fails=True),
        run("prepare", "text.txt", "-o", "out", "--eot", name, fails=True),
    ]
    assert [output for output in outputs if "\x1b" in output or "[31m" not in output] == []


def test_a_model_over_characters(run, tmp_path):
    (tmp_path / "m.model").write_bytes(small_models.from_sentencepiece("as llama"))
    ids = run("encode", "-e", "m.model", "the 🦄", "--add-special-tokens")
    assert (
        run("count", "-e", "m.model", "the 🦄", "--add-special-tokens") == f"{len(ids.split())}\n"
    )
    assert run("decode", "-e", "m.model", input=ids) == "<s> the 🦄"
    assert run("decode", "-e", "m.model", "--skip-special-tokens", input=ids) == "the 🦄"
    assert "+".join(ids.split()[-4:]) in run("show", "-e", "m.model", "the 🦄")
    assert (
        run("show", "-e", "m.model", "--merges", "the 🦄").split("ids")[1].split()
        == ids.split()[1:]
    )
    assert (
        json.loads(run("compare", "text.txt", "-e", "m.model", "--json"))[-1]["vocabulary"] == 1000
    )
    run("prepare", "text.txt", "-e", "m.model", "-o", "store", "--add-special-tokens")
    assert tokmill.TokenStore("store")[0] == 1


def test_training_spares_a_tokenizer_that_a_model_or_a_store_relies_on(run, tmp_path):
    training = ["train", "text.txt", "--vocab-size", "300", "-o"]
    run(*training, "model", "--format", "transformers")
    (tmp_path / "model" / "config.json").write_text("{}")
    assert "--overwrite" in run(*training, "model", "--format", "transformers", fails=True)
    run("prepare", "text.txt", "-o", "store", "-e", "model")
    (stores_own,) = (tmp_path / "store").glob("tokenizer-*")
    assert "--overwrite" in run(*training, str(stores_own), fails=True)
    assert "is a folder" in run(*training, "new/", fails=True)


def test_fields_filters_and_the_documents_of_a_step(run, tmp_path):
    records = [{"text": f"Text {n}", "id": n, "lang": lang} for n, lang in enumerate("abcab")]
    (tmp_path / "a.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in records) + "{\n")
    prepare = ["prepare", "a.jsonl", "-o", "store", "--keep", "id,lang", "--skip-bad"]
    for mistake in ("lang!=a and lang!=b", "lang not in a b", "lang"):
        assert "--filter" in run(*prepare, "--filter", mistake, fails=True)
    summary = run(*prepare, "--filter", "lang in a,b", "--filter", "id >= 1")
    assert "Of 6 records: 3 stored, 2 filtered, 1 skipped.\nSkipped 1: not valid JSON" in summary
    shown = run(
        "sample", "store", "--step", "1", "-B", "1", "--packing", "pad", "--order", "sequential"
    )
    assert "document 1  a.jsonl:4  id=3  lang='a'\n    'Text 3<|endoftext|>'" in shown


def test_encode_and_count_agree_on_a_conversation(run, tmp_path):
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": chat}))
    ids, _ = tokmill.encode_chat(tokmill.get_encoding("r50k_base"), chat)
    assert json.loads(run("encode", "--json", "chat.jsonl")) == list(ids)


def test_filters_with_lists_and_nulls(run, tmp_path):
    lines = [json.dumps({"text": "a", "lang": lang}) for lang in ("en", "de", "fr", None)]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    prepare = ("prepare", "a.jsonl", "-o", "store", "--overwrite", "--filter")
    assert "'lang not in en,de'" in run(*prepare, "lang!=en,de", fails=True)
    assert "2 stored" in run(*prepare, "lang not in en, de")
    assert "3 stored" in run(*prepare, "lang!=null")


def test_a_corpus_in_the_wrong_place(run):
    assert "lies in the folder" in run("prepare", "text.txt", "-o", ".", fails=True)
    assert "with `prepare`" in run("curate", "text.txt", "-o", "clean", fails=True)


def test_a_filter_with_numbers_among_its_texts(run, tmp_path):
    versions = ["1.0", "1.0.1", "2.0"]
    lines = (json.dumps({"text": each, "version": each}) for each in versions)
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    run("prepare", "a.jsonl", "-o", "store", "--filter", "version in 1.0,1.0.1")
    assert tokmill.TokenStore("store").num_documents == 2


def test_a_chained_url_is_no_text(run):
    message = run("count", "simplecache::memory://bob:secret@host/a.jsonl?sig=x", fails=True)
    assert "secret" not in message


def test_a_trained_tokenizer_is_saved_though_its_sample_cannot_be_read(run, tmp_path):
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": chat}))
    run("train", "chat.jsonl", "text.txt", "--weights", "1,1", "--vocab-size", "300", "-o", "out")
    assert tokmill.load_encoding(tmp_path / "out").n_vocab >= 300
