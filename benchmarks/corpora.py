"""Builds the benchmark corpora from Debian packages, once, into `benchmarks/.corpora`.

Needs `apt-get` and `dpkg`. Run this file to build them ahead of a benchmark.
"""

from __future__ import annotations

import gzip
import html
import json
import os
import random
import re
import subprocess
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import zstandard
from tokmill._bench.worker import documents

FOLDER = Path(os.environ.get("TOKMILL_CORPORA", Path(__file__).parent / ".corpora"))


def _unpacked(package: str) -> Path:
    """Returns the `usr` folder of a Debian package, downloading it if need be."""
    root = FOLDER / "packages" / package
    if not (root / "usr").is_dir():
        root.mkdir(parents=True, exist_ok=True)
        if not any(root.glob("*.deb")):
            subprocess.run(["apt-get", "download", package], cwd=root, check=True)
        subprocess.run(["dpkg", "-x", next(root.glob("*.deb")), root], check=True)
    return root / "usr"


def _read(paths: Iterable[Path]) -> Iterator[str]:
    for path in sorted(paths):
        if path.is_file() and not path.is_symlink():
            data = path.read_bytes()
            if path.suffix in (".gz", ".dz"):
                data = gzip.decompress(data)
            yield data.decode("utf-8", "ignore")


def _without_markup(page: str) -> str:
    return html.unescape(re.sub(r"<[^>]*>", "", page))


def _handbook(wanted: Callable[[str], bool]) -> Iterator[str]:
    pages = _unpacked("debian-handbook").glob("share/doc/debian-handbook/html/*/*.html")
    for page in _read(path for path in pages if wanted(path.parent.name)):
        yield _without_markup(page)


def _kernel_docs(wanted: Callable[[str], bool]) -> Iterator[str]:
    pages = _unpacked("linux-doc-6.1").rglob("*.rst.gz")
    return _read(path for path in pages if wanted(path.as_posix()))


def _kernel_source(suffixes: tuple[str, ...], every: int) -> Iterator[str]:
    with tarfile.open(next(_unpacked("linux-source-6.1").glob("src/*.tar.xz")), "r|xz") as archive:
        for index, member in enumerate(archive):
            if index % every == 0 and member.isfile() and member.name.endswith(suffixes):
                file = archive.extractfile(member)
                assert file is not None
                yield file.read().decode("utf-8", "ignore")


def _english() -> Iterator[str]:
    yield from _kernel_docs(lambda path: "/translations/" not in path)
    yield from _read(_unpacked("python3.11-doc").glob("share/doc/*/html/_sources/**/*.txt"))
    yield from _read(_unpacked("dict-gcide").rglob("*.dict.dz"))


def _chinese() -> Iterator[str]:
    yield from _kernel_docs(lambda path: "/translations/zh_" in path)
    yield from _read(_unpacked("manpages-zh").glob("share/man/**/*.gz"))
    yield from _handbook(lambda language: language == "zh-CN")
    fortunes = _unpacked("fortunes-zh").glob("share/games/fortunes/*")
    yield from _read(path for path in fortunes if not path.suffix)


def _book() -> Iterator[str]:
    for page in _read(_unpacked("anarchism").glob("share/doc/anarchism/html/*.html")):
        yield _without_markup(page)


def _english_shuffled() -> Iterator[str]:
    """A gigabyte in which, as in real text, the words repeat and the clauses do not."""
    phrases = re.findall(r"(?: *[^ ]+){1,3}", corpus("english").read_text("utf-8"))
    shuffler = random.Random(0)
    for _ in range(13):
        shuffler.shuffle(phrases)
        yield "".join(phrases)


_SOURCES: dict[str, Callable[[], Iterator[str]]] = {
    "english": _english,
    "code": lambda: _kernel_source((".c",), every=8),
    "chinese": _chinese,
    "multilingual": lambda: _handbook(lambda language: language not in ("en-US", "zh-CN")),
    "code-large": lambda: _kernel_source((".c", ".h"), every=1),
    "english-shuffled": _english_shuffled,
    "book": _book,
    "go": lambda: _read(_unpacked("golang-1.19-src").glob("share/go-1.19/src/**/*.go")),
}
NAMES = ("english", "code", "chinese", "multilingual")
HELD_OUT = ("book", "go")  # never profile or tune on these: they check that gains carry over


def corpus(name: str) -> Path:
    """Returns the path of a corpus: one UTF-8 text file with Unix line ends."""
    path = FOLDER / f"{name}.txt"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        partial = Path(f"{path}.partial")
        with partial.open("w", encoding="utf-8", newline="") as file:
            file.writelines(text.replace("\r", "") for text in _SOURCES[name]())
        partial.rename(path)
    return path


def json_lines(name: str, compressed: bool) -> Path:
    """Returns the path of a corpus as JSON Lines, in documents of about 8 KB."""
    path = FOLDER / f"{name}.jsonl{'.zst' * compressed}"
    if not path.exists():
        source = corpus(name)
        opener: Any = zstandard.open if compressed else open
        partial = Path(f"{path}.partial")
        with opener(partial, "wt", encoding="utf-8") as file:
            for text in documents(str(source)):
                file.write(json.dumps({"text": text}, ensure_ascii=False) + "\n")
        partial.rename(path)
    return path


def path_of(name: str) -> Path:
    """Takes a corpus's name, perhaps with .jsonl or .jsonl.zst after it."""
    stem, _, suffix = name.partition(".")
    return json_lines(stem, compressed=suffix.endswith("zst")) if suffix else corpus(stem)


if __name__ == "__main__":
    for corpus_name in NAMES + HELD_OUT:
        print(f"{corpus(corpus_name)}: {corpus(corpus_name).stat().st_size / 1e6:.0f} MB")
