"""Threads, forks, signals and exhaustion."""

import multiprocessing
import sys
import sysconfig
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from tests.support.processes import run_python
from tests.support.texts import documents

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")


def test_many_threads_share_an_encoding(enc):
    texts = documents()
    expected = enc.encode_ordinary_batch(texts, num_threads=1)

    def work(index):
        assert enc.encode_ordinary_batch(texts) == expected
        assert enc.decode(enc.encode_ordinary(texts[index])) == texts[index]
        return enc.encode_ordinary(texts[index])

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(work, range(len(texts)))) == expected


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threads")
def test_the_gil_stays_off():
    code = """
        import sys, tokmill
        tokmill.get_encoding("gpt2").encode_batch_flat(["hello"])
        print(sys._is_gil_enabled())
    """
    assert run_python(code) == "False"


def test_threads_make_the_first_calls_on_an_encoding_together():
    code = """
        import threading, tokmill
        from concurrent.futures import ThreadPoolExecutor
        lines = [f"line {n} has {n * n:x}" for n in range(2000)]
        for _ in range(20):
            enc = tokmill.get_encoding("gpt2").with_special_tokens(["<x>"])
            start = threading.Barrier(4)
            def work(_):
                start.wait()
                return [enc.encode(line, allowed_special={line}) for line in lines]
            with ThreadPoolExecutor(4) as pool:
                results = list(pool.map(work, range(4)))
            assert results == [enc.encode_batch(lines)] * 4
        print("done")
    """
    assert run_python(code) == "done"


@pytest.mark.parametrize(
    ("item", "read"),
    [
        ("int('31373')", "enc.decode(items)"),
        ("numpy.int64(31373)", "enc.decode(items)"),
        ("''.join('hello')", "enc.decode(enc.encode_batch_flat(items)[0])"),
    ],
    ids=["ints", "other numbers", "texts"],
)
def test_another_thread_changes_a_list_while_it_is_read(item, read):
    code = f"""
        import sys, threading, numpy, tokmill
        sys.setswitchinterval(1e-5)
        enc, items, done = tokmill.get_encoding("gpt2"), [], threading.Event()
        def churn():
            while not done.is_set():
                for _ in range(50):
                    items.extend([{item} for _ in range(1000)])
                items.clear()
        threading.Thread(target=churn, daemon=True).start()
        reads = 0
        while reads < 300:
            text = {read}
            assert text == "hello" * (len(text) // 5)
            reads += bool(text)
        done.set()
        print("done")
    """
    assert run_python(code) == "done"


def test_spawn(enc):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(enc.encode, "hello").result() == [31373]


@linux_only
def test_fork_during_a_batch_and_exit_with_one_running():
    code = """
        import os, threading, tokmill
        enc = tokmill.get_encoding("gpt2")
        texts = ["some words %d " % n * 500 for n in range(300)]
        expected = enc.count_batch(texts)
        def churn():
            while True:
                enc.count_batch(texts)
        threading.Thread(target=churn, daemon=True).start()
        for _ in range(20):
            if (child := os.fork()) == 0:
                os._exit(enc.count_batch(texts) != expected)
            assert os.waitpid(child, 0)[1] == 0
        print("done")
    """
    assert run_python(code) == "done"


@pytest.mark.parametrize("pattern", [r"\S+|\s+", r"(\S)\1*|\s+"], ids=["native", "slow path"])
def test_exit_while_daemon_threads_split_by_a_pattern(pattern):
    code = f"""
        import threading, tokmill
        ranks = {{bytes([byte]): byte for byte in range(256)}}
        enc = tokmill.Encoding("", pat_str={pattern!r}, mergeable_ranks=ranks, special_tokens={{}})
        running = threading.Semaphore(0)
        def churn():
            while True:
                enc.encode("some words " * 5000)
                running.release()
        for _ in range(3):
            threading.Thread(target=churn, daemon=True).start()
        for _ in range(9):
            running.acquire()
        print("done")
    """
    assert [run_python(code) for _ in range(3)] == ["done"] * 3


@linux_only
@pytest.mark.parametrize(
    "call",
    [
        "enc.count_batch([text] * 100_000)",
        "enc.count_batch(['x', 'ab' * 50_000_000] * 1000)",
        "tokmill.train_from_iterator(itertools.repeat(text), 300)",
    ],
)
def test_a_signal_stops_a_call_that_would_run_for_many_minutes(call):
    code = f"""
        import itertools, signal, tokmill
        enc, text = tokmill.get_encoding("gpt2"), "many words " * 500_000
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            {call}
        except KeyboardInterrupt:
            print(enc.encode("hello"))
    """
    assert run_python(code) == "[31373]"


CAPPED = """
    import resource, numpy, tokmill
    enc, prepare = tokmill.get_encoding("gpt2"), tokmill.prepare
    in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + ({megabytes} << 20), -1))
    try:
        {call}
    except (MemoryError, ValueError) as error:
        print(type(error).__name__, error)
    assert enc.encode("hello") == [31373]
"""


@linux_only
@pytest.mark.parametrize(
    "call",
    ["enc.encode('a' * 100_000_000)", "tokmill.train_from_counts({'ab' * 20_000_000: 1}, 300)"],
)
def test_running_out_of_memory(call):
    assert run_python(CAPPED.format(megabytes=300, call=call)).startswith("MemoryError")


@linux_only
def test_one_emoji_does_not_multiply_the_room_for_a_texts_ids():
    call = "print(len(enc.encode_to_numpy('some words, ' * 4_000_000 + chr(0x1F600))))"
    code = CAPPED.format(megabytes=500, call=call)
    assert run_python(code, env={"TOKMILL_NUM_THREADS": "2"}) == "12000002"


@pytest.mark.parametrize("length", [10, 500_000, 3_000_000])
@pytest.mark.parametrize("threads", [1, 2])
def test_the_output_grows_for_text_with_many_ids_to_a_character(enc, length, threads):
    ids, _ = enc.encode_batch_flat(["\U00020000." * length], dtype="uint32", num_threads=threads)
    once = enc.encode("\U00020000.")
    assert len(once) > 3
    assert (ids.reshape(length, len(once)) == once).all()


@linux_only
def test_kept_results_do_not_take_a_mapping_each():
    code = """
        import tokmill
        enc, texts = tokmill.get_encoding("gpt2"), [" information" * 33_000]
        kept = [enc.encode_batch_flat(texts)[0] for _ in range(2500)]
        assert {(len(ids), ids[-1]) for ids in kept} == {(33_000, 1321)}
        print(len(open("/proc/self/maps").readlines()))
    """
    assert int(run_python(code)) < 1700


@linux_only
@pytest.mark.parametrize("pattern", [r"\S+|\s+", r"\b\w+|\d{1,3}(?=(?:\d{3})*\b)|[\s\S]"])
def test_a_long_document_takes_no_memory_of_its_size_under_any_pattern(pattern):
    call = (
        f"print(tokmill.train_from_counts({{'so': 1}}, 258, pattern={pattern!r})"
        ".count_batch(['some words ' * 4_000_000], num_threads=1)[0] > 0)"
    )
    assert run_python(CAPPED.format(megabytes=70, call=call)) == "True"


@linux_only
@pytest.mark.parametrize(
    ("name", "start", "call", "message"),
    [
        (
            "a.jsonl",
            b'{"text": "',
            "prepare('a.jsonl', 'out')",
            "line 1: the record is over the limit",
        ),
        ("a.txt", b"a", "prepare('a.txt', 'out')", "over 256 MiB"),
        ("a.jsonl", b"[" * 10**6 + b"\n", "prepare('a.jsonl', 'out')", "nested too deeply"),
        ("a.json", b"[" * 10**6, "prepare('a.json', 'out')", "nested too deeply"),
        ("a.json", b"{", "tokmill.load_encoding('a.json')", "at most 512 MiB"),
        ("a.txt", b"a", "tokmill.train('a.txt', 10**9)", "2,000,000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_input_past_a_limit_is_refused_within_a_memory_cap(tmp_path, name, start, call, message):
    with open(tmp_path / name, "wb") as file:
        file.write(start)
        file.truncate(20 << 30)  # sparse
    assert message in run_python(CAPPED.format(megabytes=1500, call=call), cwd=tmp_path)
