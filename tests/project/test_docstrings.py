"""Each public call's docstring shows a call and its result, and they are run here."""

import doctest
import inspect

import pytest

from tests.support import examples

pytest.importorskip("torch")

CALLS = examples.public_calls()


@pytest.mark.parametrize("name", sorted(CALLS))
def test_the_example(name, in_empty_folder):
    text = inspect.getdoc(CALLS[name])
    results = [example.want for example in doctest.DocTestParser().get_examples(text)]
    assert any(results), "no call is shown with its result"
    examples.run_docstring(name, text)
