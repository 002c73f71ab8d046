"""A sped-up tokenizer under threads and fork, against the same one left alone."""

import os
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from tokenizers import Regex, normalizers

from tests.support.needs import posix_only
from tests.support.texts import documents

pytest.importorskip("transformers")

from tests.support.sped_up import described, make, outcome, random_call, twins

pytestmark = pytest.mark.filterwarnings(
    "ignore:`max_length` is ignored", "ignore:.*fork", "ignore:.*no longer runs"
)


@pytest.fixture(autouse=True)
def switch_threads_often():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def random_calls(seed, count):
    rng = random.Random(seed)
    return [random_call(rng) for _ in range(count)]


def left_to_the_backend():
    """We do not run a normalizer that refers back."""
    ours, _ = twins(make())
    ours.backend_tokenizer.normalizer = normalizers.Replace(Regex(r"(e)\1"), "")
    return ours


def answer(tokenizer, call):
    texts, options = call
    return outcome(lambda each: described(each(*texts, **options), in_full=True), tokenizer)


@pytest.mark.parametrize("style", ["plain", "llama"])
def test_threads_get_the_answers_of_one(style):
    ours, theirs = twins(make(style))
    calls = random_calls(style, 1500)
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda call: answer(ours, call), calls))
    assert found == [answer(theirs, call) for call in calls]


def test_threads_that_all_go_to_the_backend_are_all_truncated():
    ours, text = left_to_the_backend(), documents()[0][:200]

    def length(size):
        return len(ours(text, truncation=True, max_length=size).input_ids)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(length, [8, 9] * 1500)) == [8, 9] * 1500


@posix_only
def test_a_child_that_is_forked_while_threads_call():
    ours, theirs = twins(make())
    left, calls = left_to_the_backend(), random_calls(0, 30)
    expected = [answer(theirs, call) for call in calls]
    long_text, is_over = "".join(documents()[:9]), threading.Event()

    def keep_calling():
        while not is_over.is_set():
            ours(long_text).word_ids()
            left(long_text, truncation=True, max_length=99)

    def status_of_a_child():
        if child := os.fork():
            return os.waitpid(child, 0)[1]
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)  # which ends a child that hangs
        left("a")
        os._exit(int([answer(ours, call) for call in calls] != expected))

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(keep_calling) for _ in range(2)]
        try:
            assert all(status_of_a_child() == 0 for _ in range(12))
        finally:
            is_over.set()
    assert [caller.exception() for caller in callers] == [None, None]
