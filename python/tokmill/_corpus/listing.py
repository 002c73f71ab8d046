"""The files that a folder or a glob stands for, here or at a URL, in name order."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tokmill._corpus.locations import asking, file_system, without_secrets
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.selection import matcher, reason_to_pass_over
from tokmill._corpus.stats import EXCLUDED, HIDDEN, IGNORED, NO_FILE

Rules = tuple[tuple[str, Callable[[str], bool | None]], ...]  # each .gitignore, after its folder


class Entry(NamedTuple):
    name: str  # within the folder, with slashes
    path: str


@dataclass
class Listing:
    options: ReadOptions
    output: str | None = None  # the real path of the store being written
    files: list[Entry] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # paths, and why

    def add_folder(self, folder: str, obeys_git: bool = False) -> None:
        self.files += self._walk(folder, "", () if obeys_git else None, frozenset())

    def add_glob(self, pattern: str) -> None:
        base = _fixed_start(pattern)
        found: dict[str, Entry] = {}  # a ** pattern matches both a folder and what is in it
        for path in sorted(glob.glob(pattern, recursive=True)):
            name = Path(os.path.relpath(path, base or ".")).as_posix()
            if os.path.isdir(path):
                within = "" if name == "." else f"{name}/"
                found |= {e.name: e for e in self._walk(path, within, None, frozenset())}
            elif not self._is_in_output(path) and self._takes_match(name, path):
                found[name] = Entry(name, path)
        self.files += found.values()
        self.left_out = list(dict.fromkeys(self.left_out))

    def add_url(self, url: str) -> None:
        system, path = file_system(url, self.options.storage_options or {})
        with asking(url):
            system.invalidate_cache()
            if glob.has_magic(path):
                paths = system.expand_path(path, recursive=True)
                paths = [each for each in paths if not system.isdir(each)]
            else:
                paths = system.find(path)
        base = _fixed_start(path).rstrip("/")
        for each in sorted(paths, key=lambda each: each.split("/")):
            whole = _with_path(url, path.rstrip("/"), each) or system.unstrip_protocol(each)
            name = each.removeprefix(base).lstrip("/")
            if reason := reason_to_pass_over(name, self.options):
                self.left_out.append((without_secrets(whole), reason))
            elif not each.endswith("/"):  # as some tools mark a folder
                self.files.append(Entry(name, whole))

    def _is_in_output(self, path: str) -> bool:
        return self.output is not None and Path(self.output) in Path(path).resolve().parents

    def _takes_match(self, name: str, path: str) -> bool:
        """A glob matches a name with a dot only if it asks for one."""
        reason = reason_to_pass_over(name, self.options)
        if reason == HIDDEN and "/." in f"/{name}":
            reason = EXCLUDED if matcher(tuple(self.options.exclude))(name) else None
        return self._takes(path, reason or (None if os.path.isfile(path) else NO_FILE))

    def _takes(self, path: str, reason_against: str | None) -> bool:
        if reason_against is not None:
            self.left_out.append((path, reason_against))
        return reason_against is None

    def _walk(
        self, folder: str, within: str, rules: Rules | None, ancestors: frozenset[str]
    ) -> Iterator[Entry]:
        real = os.path.realpath(folder)
        if real == self.output or real in ancestors:
            return
        ignore_file = Path(folder, ".gitignore")
        if rules is not None and ignore_file.is_file():
            lines = ignore_file.read_text("utf-8-sig", "replace").splitlines()
            rules = ((within, matcher(tuple(lines))), *rules)
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            is_link = entry.is_symlink()  # which may lead nowhere, or in a circle
            is_folder = os.path.isdir(entry.path) if is_link else entry.is_dir()
            is_file = os.path.isfile(entry.path) if is_link else entry.is_file()
            name = f"{within}{entry.name}{'/' if is_folder else ''}"
            reason = reason_to_pass_over(name, self.options)
            if reason is None and rules and _is_ignored(name, rules):
                reason = IGNORED
            if not self._takes(entry.path, reason or (None if is_folder or is_file else NO_FILE)):
                continue
            if is_folder:
                yield from self._walk(entry.path, name, rules, ancestors | {real})
            else:
                yield Entry(name, entry.path)


def _with_path(url: str, old: str, new: str) -> str | None:
    """Keeps the server, and the other links of a chain such as `zip://*.txt::s3://bucket/a.zip`."""
    links = url.split("::")
    for index, link in enumerate(links):
        start = link.rstrip("/") if old else link
        if "://" in link and start.endswith(old):
            return "::".join([*links[:index], start.removesuffix(old) + new, *links[index + 1 :]])
    return None


def _is_ignored(name: str, rules: Rules) -> bool:
    """The nearest file that speaks of it decides."""
    verdicts = (matches(name.removeprefix(folder)) for folder, matches in rules)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _fixed_start(pattern: str) -> str:
    while glob.has_magic(pattern):
        pattern = os.path.dirname(pattern)
    return pattern
