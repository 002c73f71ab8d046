"""Connects the harness of `tokmill bench` to pytest-benchmark."""

import functools

import pytest
import tokmill
from tokmill._bench.race import Track


class ReportedClock:
    """Advances only by what is reported to it, since the timing happens in other processes."""

    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


CLOCK = ReportedClock()


def pytest_collection_modifyitems(items):
    for item in items:
        if "record" in item.fixturenames:
            item.add_marker(pytest.mark.benchmark(timer=CLOCK))


@pytest.fixture
def record(benchmark):
    """Files tokmill's time with pytest-benchmark, and the details with it for report.py."""

    def file(seconds, **details):
        def advance():
            CLOCK.now += seconds

        benchmark.extra_info.update(details)
        benchmark.pedantic(advance)

    return file


@pytest.fixture(scope="session")
def track(tmp_path_factory):
    @functools.cache
    def make(name, vocab_size=32768):
        return Track(tokmill.load_encoding(name), tmp_path_factory.mktemp("track"), vocab_size)

    return make
