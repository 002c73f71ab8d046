"""Lists the files of a local or remote folder or glob, in name order."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tokmill._corpus.locations import file_system, links_of, url_errors, without_secrets
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.selection import matcher, reason_to_skip
from tokmill._corpus.stats import EXCLUDED, HIDDEN, IGNORED, LINK, NO_FILE


class _IgnoreFile(NamedTuple):
    """A .gitignore, with the prefixes that make a listed name relative to its folder."""

    matches: Callable[[str], bool | None]
    added: str = ""  # the prefix to add, if the .gitignore is above the listed folder
    removed: str = ""  # the prefix to remove, if it is below


_Rules = tuple[_IgnoreFile, ...]  # the nearest first


class Entry(NamedTuple):
    """A file that was listed."""

    name: str  # within the folder, with slashes
    path: str


@dataclass
class Listing:
    """The files that were found, and those that were left out for their name or their type."""

    options: ReadOptions
    output: str | None = None  # the real path of the store being written
    files: list[Entry] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # paths, and why
    follows_links: bool = True
    is_under_git: bool = False

    def add_folder(self, folder: str, obeys_git: bool = False) -> None:
        rules = _rules_above(folder) if obeys_git else None
        self.is_under_git = bool(rules) or os.path.exists(os.path.join(folder, ".git"))
        self.files += self._walk(folder, "", rules, frozenset())

    def add_glob(self, pattern: str) -> None:
        base = fixed_start(pattern)
        found: dict[str, Entry] = {}  # a ** pattern matches both a folder and what is in it
        for path in sorted(glob.glob(pattern, recursive=True)):
            name = Path(os.path.relpath(path, base or ".")).as_posix()
            if os.path.isdir(path):
                within = "" if name == "." else f"{name}/"
                found |= {e.name: e for e in self._walk(path, within, None, frozenset())}
            elif not lies_in(path, self.output) and self._keeps_match(name, path):
                found[name] = Entry(name, path)
        self.files += found.values()
        self.left_out = list(dict.fromkeys(self.left_out))

    def add_url(self, url: str) -> None:
        system, path = file_system(url, self.options.storage_options or {})
        with url_errors(url):
            system.invalidate_cache()
            if glob.has_magic(path):
                paths = system.expand_path(path, recursive=True)
                paths = [each for each in paths if not system.isdir(each)]
            else:
                paths = system.find(path)
        base = fixed_start(path).rstrip("/")
        for each in sorted(paths, key=lambda each: each.split("/")):
            whole = _with_path(url, path.rstrip("/"), each) or system.unstrip_protocol(each)
            name = each.removeprefix(base).lstrip("/")
            if reason := reason_to_skip(name, self.options):
                self.left_out.append((without_secrets(whole), reason))
            elif not each.endswith("/"):  # as some tools mark a folder
                self.files.append(Entry(name, whole))

    def _keeps_match(self, name: str, path: str) -> bool:
        """Whether to keep a glob's match.

        A dotfile is kept, since the glob must have asked for it.
        """
        reason = reason_to_skip(name, self.options)
        if reason == HIDDEN and "/." in f"/{name}":
            reason = EXCLUDED if matcher(tuple(self.options.exclude))(name) else None
        return self._keeps(path, reason or (None if os.path.isfile(path) else NO_FILE))

    def _keeps(self, path: str, reason_against: str | None) -> bool:
        """Returns whether there is no reason against a file, and otherwise records the reason."""
        if reason_against is not None:
            self.left_out.append((path, reason_against))
        return reason_against is None

    def _walk(
        self, folder: str, within: str, rules: _Rules | None, ancestors: frozenset[str]
    ) -> Iterator[Entry]:
        real = os.path.realpath(folder)
        if real == self.output or real in ancestors:
            return
        ignore_file = Path(folder, ".gitignore")
        if rules is not None and ignore_file.is_file():
            rules = (_IgnoreFile(_matcher_of(ignore_file), removed=within), *rules)
            self.is_under_git = True
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            is_link = entry.is_symlink()  # A link may be broken, or form a cycle.
            is_folder = os.path.isdir(entry.path) if is_link else entry.is_dir()
            is_file = os.path.isfile(entry.path) if is_link else entry.is_file()
            name = f"{within}{entry.name}{'/' if is_folder else ''}"
            reason = reason_to_skip(name, self.options)
            if reason is None and rules and _is_ignored(name, rules):
                reason = IGNORED
            if reason is None and is_link and not self.follows_links and (is_folder or is_file):
                reason = LINK
            if not self._keeps(entry.path, reason or (None if is_folder or is_file else NO_FILE)):
                continue
            if is_folder:
                yield from self._walk(entry.path, name, rules, ancestors | {real})
            else:
                yield Entry(name, entry.path)


def _with_path(url: str, old: str, new: str) -> str | None:
    """Returns `url` with the path `new` in place of `old`, or None if it does not have `old`.

    The server is kept, as are the other links of a chain such as `zip://*.txt::s3://bucket/a.zip`.
    """
    links = links_of(url)
    for index, link in enumerate(links):
        start = link.rstrip("/") if old else link
        if "://" in link and start.endswith(old):
            return "::".join([*links[:index], start.removesuffix(old) + new, *links[index + 1 :]])
    return None


def _matcher_of(ignore_file: Path) -> Callable[[str], bool | None]:
    return matcher(tuple(ignore_file.read_text("utf-8-sig", "replace").splitlines()))


def _rules_above(folder: str) -> _Rules:
    """Returns the ignore files from `folder` up to the repository's root.

    A file whose rules ignore `folder` itself is left out.
    """
    named = Path(folder).resolve()
    rules = []
    for parent in (named, *named.parents):
        way_down = "" if parent == named else f"{named.relative_to(parent).as_posix()}/"
        for name in (".gitignore", ".git/info/exclude") if way_down else (".git/info/exclude",):
            if os.path.isfile(parent / name) and os.access(parent / name, os.R_OK):
                matches = _matcher_of(parent / name)
                if not (way_down and matches(way_down)):
                    rules.append(_IgnoreFile(matches, added=way_down))
        if os.path.exists(parent / ".git"):
            return tuple(rules)
    return ()  # It is in no repository.


def _is_ignored(name: str, rules: _Rules) -> bool:
    """Whether git ignores a name. The nearest ignore file with a matching rule decides."""
    verdicts = (rule.matches(rule.added + name.removeprefix(rule.removed)) for rule in rules)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def lies_in(path: str, folder: str | None) -> bool:
    """Whether `path` leads to `folder`, which is a real path, or to something below it."""
    return folder is not None and Path(path).resolve().is_relative_to(folder)


def fixed_start(pattern: str) -> str:
    """Returns the folder that all of a glob's matches are in."""
    while glob.has_magic(pattern):
        pattern = os.path.dirname(pattern)
    return pattern
