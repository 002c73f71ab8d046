"""Runs a fuzz target under atheris: `python -m tests.programs.fuzz TARGET FOLDER [OPTIONS]`.

The folder gets the seeds, and keeps what the fuzzer adds. The options are libFuzzer's.
"""

import pkgutil
import random
import sys
import tempfile
import warnings
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tokmill"]):
    import tokmill

    for module in pkgutil.walk_packages(tokmill.__path__, "tokmill."):
        if module.name.startswith(("tokmill._transformers", "tokmill.__main__")):
            continue
        with suppress(ImportError):
            import_module(module.name)

from tests.support import fuzz_seeds
from tests.support.fuzz_targets import Targets


def mutate(data, max_size, seed):
    changed = fuzz_seeds.with_one_value_changed(data, random.Random(seed)) if seed % 2 else None
    return changed[:max_size] if changed else atheris.Mutate(data, max_size)


warnings.simplefilter("ignore")
program, name, corpus, *options = sys.argv
with tempfile.TemporaryDirectory() as scratch:
    targets = Targets(Path(scratch))
    if not Path(corpus).is_file():  # which is then a finding, to be run again
        Path(corpus).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(getattr(fuzz_seeds, name)(targets)):
            Path(corpus, f"seed-{number}").write_bytes(seed)
    atheris.Setup([program, corpus, *options], getattr(targets, name), custom_mutator=mutate)
    atheris.Fuzz()
