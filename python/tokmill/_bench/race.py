"""Runs each tokenizer in turn, for several rounds, and keeps its best time."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any

from tokmill import __version__
from tokmill._base.checked_json import read_json_object
from tokmill._bench.contestants import ENCODERS, TRAINERS
from tokmill._formats import builtin, downloads
from tokmill._formats.table import save
from tokmill._loading.encodings import is_builtin
from tokmill._patterns import known
from tokmill._tokenizer.definition import Bpe, Definition, WordPiece
from tokmill._tokenizer.stages.pre_tokenizers import Split
from tokmill.core import Encoding, definition_of

# A peer this many times slower than the best peer cannot win by luck, so it runs only once.
_TOO_SLOW_FACTOR = 2.0
_GIGATOKEN_PATTERNS = {known.R50K: "gpt2", known.CL100K: "gpt4", known.O200K: "o200k"}


@dataclass
class Result:
    """One tokenizer's best run."""

    name: str
    version: str
    seconds: float
    peak_memory: int
    bytes: int = 0
    tokens: int = 0
    calls: int = 0
    digest: str | None = None
    same_ids: bool | None = None
    ratio: float = 1.0  # Its time divided by tokmill's.


@dataclass
class Race:
    """The results of all tokenizers on one kind of work. Ids are compared with `reference`'s."""

    work: str
    threads: int
    reference: str | None = None
    results: list[Result] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)


def _save_if_possible(definition: Definition, path: Path, format: str) -> str | None:
    # Not every format can hold every encoding.
    with suppress(ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        save(definition, path, format)
        return str(path)
    return None


def _models_own_file(source: Path) -> Path | None:
    original = source / "tokenizer.json" if source.is_dir() else source
    is_tokenizer_json = source.name and original.name == "tokenizer.json" and original.is_file()
    return original if is_tokenizer_json else None


def _copy_without_processing(original: Path, path: Path) -> str:
    """Copies a model's own tokenizer.json without post-processing, truncation or padding.

    Peers get this file because they may be tuned for it.
    """
    unprocessed = dict.fromkeys(["post_processor", "truncation", "padding"])
    path.write_text(json.dumps(read_json_object(original) | unprocessed))
    return str(path)


class Track:
    """One encoding, saved in a folder in every format that a tokenizer might need."""

    def __init__(
        self, encoding: Encoding, folder: Path, vocab_size: int = 32768, source: str = ""
    ) -> None:
        """`source` is where the encoding was loaded from."""
        self.folder = folder
        definition = definition_of(encoding)
        self._is_bpe = isinstance(definition.model, Bpe)
        self._is_wordpiece = isinstance(definition.model, WordPiece)
        self.spec: dict[str, Any] = {
            "builtin": None,
            "gigatoken_pattern": None,
            "pattern": definition.pattern,
            "gpt2_pattern": known.GPT2,
            "vocab_size": vocab_size,
        }
        # tiktoken is asked to treat special tokens as text, which not every peer can be told.
        plain = definition
        if definition.model == Bpe():
            plain = Definition(tokens=definition.tokens, pre_tokenizers=definition.pre_tokenizers)
        self.spec["saved"] = _save_if_possible(plain, folder / "saved.tokmill", "tokmill")
        self.spec["ranks"] = None
        # tiktoken supports no other pre-tokenizer.
        if plain.pre_tokenizers == (Split.keeping(plain.pattern),):
            self.spec["ranks"] = _save_if_possible(plain, folder / "ranks.tiktoken", "tiktoken")
        own_file = _models_own_file(Path(source))
        self.spec["own_file"] = own_file and str(own_file.absolute())
        if own_file:
            self.spec["huggingface"] = _copy_without_processing(own_file, folder / "hf.json")
        else:
            self.spec["huggingface"] = _save_if_possible(plain, folder / "hf.json", "huggingface")
        if self.spec["ranks"]:
            self.spec["gigatoken_pattern"] = _GIGATOKEN_PATTERNS.get(definition.pattern)
        if is_builtin(encoding):
            vocabulary = self.spec["builtin"] = builtin.BUILTIN_ENCODINGS[encoding.name].vocabulary
            url = builtin.rank_file_url(vocabulary)
            (folder / downloads.cache_name(url)).write_bytes(builtin.read_rank_file(vocabulary))

    def entrants(self, work: str) -> dict[str, str]:
        """Returns the version of each installed contestant that can do this work."""
        names = list(TRAINERS if work == "train" else ENCODERS)
        has_json = self.spec["huggingface"] and work != "prepare"
        has_toktok = self.spec["builtin"] in ("cl100k_base", "o200k_base") and work != "prepare"
        is_supported = {"tiktoken": self.spec["ranks"], "toktok-rs": has_toktok}
        is_supported |= dict.fromkeys(
            ["tokenizers", "fastokens", "snaptokens", "splintr-rs"], has_json
        )
        is_supported["nanotoken"] = has_json and self._is_wordpiece
        if not self._is_bpe:
            is_supported |= dict.fromkeys(["gigatoken", "fastokens", "snaptokens"], False)
        if work in ("padded", "spans"):  # Few tokenizers have a call for these.
            names = ["tokmill", "nanotoken"] if work == "padded" else ["tokmill"]
        versions = {"tokmill": __version__}
        for name in names[1:]:
            with suppress(metadata.PackageNotFoundError):
                if is_supported.get(name, True):
                    versions[name] = metadata.version(name)
        return versions

    def attempt(
        self, contestant: str, work: str, corpus: Path, threads: int, describe: bool
    ) -> dict[str, Any]:
        """Runs one tokenizer once, in a new process. Raises ChildProcessError if it fails.

        With `describe`, the output is also counted and hashed.
        """
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            spec = self.spec | {"contestant": contestant, "work": work, "corpus": str(corpus)}
            spec |= {"threads": threads, "out": os.path.join(scratch, "out"), "describe": describe}
            # Every tokenizer loads the model's unchanged file.
            if work == "startup" and spec["own_file"]:
                spec |= dict.fromkeys(["saved", "huggingface"], spec["own_file"])
            settings = {"TIKTOKEN_CACHE_DIR": str(self.folder), "RAYON_NUM_THREADS": str(threads)}
            settings["OPENBLAS_NUM_THREADS"] = "1"  # Otherwise numpy's idle threads spin on a core.
            command = [sys.executable, str(Path(__file__).with_name("worker.py")), json.dumps(spec)]
            done = subprocess.run(
                command, capture_output=True, text=True, errors="replace", env=os.environ | settings
            )
        if done.returncode != 0:
            raise ChildProcessError(_last_line(done.stderr) or f"exit {done.returncode}")
        return dict(json.loads(_last_line(done.stdout)))


def _last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2]


def race(track: Track, work: str, corpus: Path, threads: int = 1, repeat: int = 3) -> Race:
    """Times every installed tokenizer that can do this work, and compares their ids."""
    outcome = Race(work, threads)
    entrants = track.entrants(work)
    best: dict[str, Result] = {}
    for _ in range(repeat):
        fastest_peer = min((r.seconds for r in best.values() if r.name != "tokmill"), default=0.0)
        for name, version in entrants.items():
            is_slow = name in best and best[name].seconds > _TOO_SLOW_FACTOR * fastest_peer
            if (is_slow and name != "tokmill") or name in outcome.failures:
                continue
            try:
                found = track.attempt(name, work, corpus, threads, describe=name not in best)
            except ChildProcessError as error:
                if name == "tokmill":
                    raise
                outcome.failures[name] = str(error)
            else:
                if name not in best:
                    best[name] = Result(name, version, **found)
                elif found["seconds"] < best[name].seconds:
                    best[name] = replace(best[name], **found)

    preferred = "tiktoken" if track.spec["ranks"] else "tokenizers"
    references = (name for name in (preferred, "tokmill") if name in best and best[name].digest)
    outcome.reference = next(references, None)
    for result in best.values():
        result.ratio = result.seconds / best["tokmill"].seconds
        if outcome.reference is not None:
            result.same_ids = result.digest == best[outcome.reference].digest
    outcome.results = sorted(best.values(), key=lambda r: r.seconds)
    return outcome
