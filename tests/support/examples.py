"""Finding and running the examples of the manual and of the docstrings."""

import doctest
import inspect
import json
import pathlib
import re
import subprocess

import numpy as np
import pytest
import tokmill
import tokmill.load
from tokmill._tokenizer.alphabet import to_printable

from tests.support.processes import run_python

MODULES = [tokmill, tokmill.core, tokmill.load, tokmill.model, tokmill.registry]


def pages_in(root):
    return [root / "README.md", *sorted((root / "docs").glob("*.md"))]


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def commands(page):
    """Returns each command of the page's console blocks, with the output that is shown for it."""
    examples = re.split(r"(?m)^\$ ", blocks(page, "console"))[1:]
    return [tuple(example.split("\n", 1)) for example in examples]


def shell(line):
    return subprocess.check_output(["bash", "-o", "pipefail", "-c", line], encoding="utf-8")


def is_as_shown(printed, shown):
    """As in a doctest, `...` stands for any text."""
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, flags)


def run_doctest(text, name, names):
    examples = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    with pytest.MonkeyPatch.context() as afterwards:
        if "patch_tokenizers" in text:  # or later tests would compare tokmill with itself
            _restore_tokenizers(afterwards)
        assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed == 0


def _restore_tokenizers(afterwards):
    import tokenizers

    afterwards.setattr(tokenizers.decoders, "DecodeStream", tokenizers.decoders.DecodeStream)
    for name in ("from_buffer", "from_file", "from_pretrained", "from_str"):
        afterwards.setattr(tokenizers.Tokenizer, name, vars(tokenizers.Tokenizer)[name])


def run_python_blocks(page):
    """Returns the variables that they leave."""
    variables = {}
    exec(blocks(page, "python"), variables)
    return variables


def public_calls():
    items = [getattr(module, name) for module in MODULES for name in module.__all__]
    items += [tokmill.InputEmbedding, type(tokmill.get_encoding("gpt2").decode_stream())]
    found = {item.__name__: item for item in items if callable(item)}
    for kind in [item for item in found.values() if inspect.isclass(item)]:
        ours = [base for base in kind.__mro__ if base.__module__.startswith("tokmill")]
        for name in (name for base in ours for name in vars(base) if not name.startswith("_")):
            found[f"{kind.__name__}.{name}"] = getattr(kind, name)
    return found


def _write_gpt2_files(enc):
    names = {rank: to_printable(token) for token, rank in enc._mergeable_ranks.items()}
    merges = [f"{names[a]} {names[b]}\n" for a, b, _ in enc._engine.merges().to_triples()]
    folder = pathlib.Path("gpt2")
    folder.mkdir()
    (folder / "vocab.bpe").write_text("".join(merges), "utf-8")
    (folder / "encoder.json").write_text(json.dumps({name: i for i, name in names.items()}))


def run_docstring(name, text):
    """Runs its examples in the current folder, with the names that docstrings take as given."""
    import torch

    if name == "patch_tiktoken":  # which cannot be undone
        code = f"import doctest, tokmill; doctest.run_docstring_examples({text!r}, globals())"
        assert run_python(code) == ""
        return
    if "to_huggingface(" in text:
        pytest.importorskip("datasets")
    enc = tokmill.get_encoding("r50k_base")
    names = {"tokmill": tokmill, "enc": enc, "np": np, "pathlib": pathlib, "torch": torch}
    names |= {each: call for each, call in public_calls().items() if "." not in each}
    if ">>> store." in text or "(store, " in text:
        names["store"] = tokmill.prepare_from_iterator(["hello world", "Hi"], "store")
    if "vocab.bpe" in text:
        _write_gpt2_files(enc)
    run_doctest(text, name, names)
