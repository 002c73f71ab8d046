"""Each public call's docstring shows a call and its result, and they are run here."""

import doctest
import inspect
import json
import pathlib

import numpy as np
import pytest
import tokmill
import tokmill.load
import torch
from tokmill._tokenizer.alphabet import to_printable

from tests.support.processes import run_python

MODULES = [tokmill, tokmill.core, tokmill.load, tokmill.model, tokmill.registry]


def public_calls():
    items = [getattr(module, name) for module in MODULES for name in module.__all__]
    items += [tokmill.InputEmbedding, type(tokmill.get_encoding("gpt2").decode_stream())]
    found = {item.__name__: item for item in items if callable(item)}
    for kind in [item for item in found.values() if inspect.isclass(item)]:
        ours = [base for base in kind.__mro__ if base.__module__.startswith("tokmill")]
        for name in (name for base in ours for name in vars(base) if not name.startswith("_")):
            found[f"{kind.__name__}.{name}"] = getattr(kind, name)
    return found


CALLS = public_calls()


def write_gpt2_files(enc):
    names = {rank: to_printable(token) for token, rank in enc._mergeable_ranks.items()}
    merges = [f"{names[a]} {names[b]}\n" for a, b, _ in enc._engine.merges().to_triples()]
    folder = pathlib.Path("gpt2")
    folder.mkdir()
    (folder / "vocab.bpe").write_text("".join(merges), "utf-8")
    (folder / "encoder.json").write_text(json.dumps({name: i for i, name in names.items()}))


@pytest.mark.parametrize("name", sorted(CALLS))
def test_the_example(name, enc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(CALLS[name])
    names = {"tokmill": tokmill, "enc": enc, "np": np, "pathlib": pathlib, "torch": torch}
    names |= {each: CALLS[each] for each in CALLS if "." not in each}
    if ">>> store." in text or "(store, " in text:
        names["store"] = tokmill.prepare_from_iterator(["hello world", "Hi"], "store")
    if "vocab.bpe" in text:
        write_gpt2_files(enc)
    examples = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    assert any(example.want for example in examples.examples), "no call is shown with its result"
    if name == "patch_tiktoken":  # which cannot be undone
        code = "import doctest, tokmill; doctest.run_docstring_examples(tokmill.%s, globals())"
        assert run_python(code % name) == ""
    else:
        assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed == 0
