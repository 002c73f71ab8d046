"""How many threads a call takes."""

import os
import sys

import pytest
import tokmill
from tokmill import _native

from tests.support.processes import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")


@pytest.fixture
def two_cores():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it needs two cores")


def version1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "5000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {}, None),
        ("0::/pod/job", {"pod/cpu.max": "400000 100000", "pod/job/cpu.max": "max 100000"}, 4),
        ("0::/pod/job", {"pod/cpu.max": "400000 100000", "pod/job/cpu.max": "1 1"}, 1),
        ("0::/pod/job", {"other/cpu.max": "1 1"}, None),
        ("5:cpuset:/a\n4:cpu,cpuacct:/docker/a:b\n0::/", version1("cpu", "200000"), 2),
        ("4:cpu:/job", version1("cpu", "-1") | version1("cpu/job", "300000"), 3),
        ("5:cpuset:/job\n4:cpu:/", version1("cpu", "-1") | version1("cpu/job", "300000"), None),
        ("", {"cpu.max": "1 1"}, None),
    ],
)
def test_a_containers_quota(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert _native.cpu_quota(str(tmp_path)) == expected


@pytest.mark.usefixtures("two_cores")
def test_the_limit_comes_from_the_call_then_the_environment_within_the_affinity():
    code = """
        import os
        os.environ["TOKMILL_NUM_THREADS"] = " 1"
        import tokmill
        counts = [tokmill.get_num_threads()]
        for limit in (2, None, 10**30):
            tokmill.set_num_threads(limit)
            counts.append(tokmill.get_num_threads())
        assert counts.pop() == len(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(counts, tokmill.get_num_threads())
    """
    assert run_python(code) == "[1, 2, 1] 1"


@pytest.mark.parametrize("value", ["0", "-1", "two", "1.5"])
def test_a_bad_limit_is_refused(monkeypatch, value):
    monkeypatch.setenv("TOKMILL_NUM_THREADS", value)
    with pytest.raises(ValueError, match=f"TOKMILL_NUM_THREADS is '{value}'; set it to 1 or more"):
        tokmill.set_num_threads(None)
    with pytest.raises(ValueError, match="at least 1"):
        tokmill.set_num_threads(0)


@pytest.mark.usefixtures("two_cores")
def test_every_call_obeys_the_limit(tmp_path):
    code = """
        import os, sys, threading, tokmill
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        enc, text = tokmill.get_encoding("gpt2"), "some words " * 200_000
        open("a.txt", "w").write(text)
        calls = [
            lambda: enc.encode(text),
            lambda: enc.count(text),
            lambda: enc.encode_to_numpy(text),
            lambda: enc.encode_batch([text] * 2, num_threads=8),
            lambda: enc.encode_batch_flat([text] * 2, num_threads=8),
            lambda: enc.encode_padded([text] * 2),
            lambda: tokmill.train_from_iterator([text] * 2, 260),
            lambda: tokmill.train("a.txt", 260),
        ]
        def most_threads(call, tries):
            counts, done = {0}, threading.Event()
            def watch():
                while not done.is_set():
                    counts.add(len(set(os.listdir("/proc/self/task")) - before) - 1)
            before = set(os.listdir("/proc/self/task"))
            watcher = threading.Thread(target=watch)
            watcher.start()
            for _ in range(tries):
                if max(counts.copy()) == 0:
                    call()
            done.set()
            watcher.join()
            return 1 + max(counts)
        tokmill.set_num_threads(1)
        print([most_threads(call, 3) for call in calls])
        tokmill.set_num_threads(2)
        print([most_threads(call, 500) > 1 for call in calls])
    """
    assert run_python(code, cwd=tmp_path).splitlines() == [str([1] * 8), str([True] * 8)]
