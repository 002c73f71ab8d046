"""A sped-up tokenizer under threads and fork, against the same one left alone."""

import os
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.needs import posix_only
from tests.support.texts import documents

pytest.importorskip("transformers")

from tests.support.sped_up import described, make, outcome, random_call, twins

pytestmark = pytest.mark.filterwarnings("ignore:`max_length` is ignored", "ignore:.*fork")


@pytest.fixture(autouse=True)
def switch_threads_often():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def random_calls(seed, count):
    """A third have their words split already, which sends them to the backend."""
    rng, calls = random.Random(seed), []
    for _ in range(count):
        texts, options = random_call(rng)
        if rng.random() < 0.3:
            texts = [documents()[rng.randrange(60)].split()[:40]]
            options |= {"is_split_into_words": True, "truncation": True, "max_length": 8}
        calls.append((texts, options))
    return calls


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
    ours, _ = twins(make())
    words = documents()[0].split()[:30]

    def length(_):
        return len(ours(words, is_split_into_words=True, truncation=True, max_length=8).input_ids)

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(length, range(3000))) == {8}


@posix_only
def test_a_child_that_is_forked_while_threads_call():
    ours, theirs = twins(make())
    calls = random_calls(0, 30)
    expected = [answer(theirs, call) for call in calls]
    long_text, is_over = "".join(documents()[:9]), threading.Event()

    def keep_calling():
        while not is_over.is_set():
            ours(long_text).word_ids()
            ours(long_text.split(), is_split_into_words=True, truncation=True, max_length=99)

    def status_of_a_child():
        if child := os.fork():
            return os.waitpid(child, 0)[1]
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)  # which ends a child that hangs
        os._exit(int([answer(ours, call) for call in calls] != expected))

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(keep_calling) for _ in range(2)]
        try:
            assert all(status_of_a_child() == 0 for _ in range(12))
        finally:
            is_over.set()
    assert [caller.exception() for caller in callers] == [None, None]
