"""From what the user names to a fixed list of sources."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tokmill._base.files import Paths, names_in
from tokmill._corpus.kinds import HEAD_SIZE
from tokmill._corpus.listing import Entry, Listing
from tokmill._corpus.locations import STDIN, Location, asking, file_system, is_url, without_secrets
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.selection import (
    Selection,
    is_about_the_data,
    is_hub_card,
    matcher,
    several_splits,
)
from tokmill._corpus.sources import Replay, Source, describe, is_binary
from tokmill._corpus.stats import ABOUT_THE_DATA, BINARY, EXCLUDED, ReadStats

_REQUESTS_AT_ONCE = 16


def find_sources(
    files: Paths, options: ReadOptions, stats: ReadStats, output: Path | None = None
) -> list[Source]:
    """Expands folders and globs, in name order. The folder `output` is passed over."""
    return [source for found in find_inputs(files, options, stats, output) for source in found]


def find_inputs(
    files: Paths, options: ReadOptions, stats: ReadStats, output: Path | None = None
) -> list[list[Source]]:
    """The same, with a list for each name that was given."""
    finder = _Finder(options, stats, None if output is None else str(output))
    inputs = [finder.sources_of(name) for name in names_in(files)]
    if not any(inputs):
        raise ValueError("every input is excluded" if inputs else "no input files were given")
    return inputs


class _Finder:
    def __init__(self, options: ReadOptions, stats: ReadStats, output: str | None) -> None:
        self._options, self._stats, self._output = options, stats, output

    def sources_of(self, name: str) -> list[Source]:
        if name == STDIN:
            return [Source(Location(STDIN), self._options.format or "text", replay=Replay())]
        listing = self._list_url(name) if is_url(name) else self._list(name)
        if listing is not None:
            return self._sources_in(name, listing)
        if matcher(tuple(self._options.exclude))(Path(name).as_posix()):
            self._stats.leave_out(without_secrets(name), EXCLUDED)
            return []
        return [describe(self._locate(name), self._options)[0]]

    def _locate(self, path: str) -> Location:
        if is_url(path):
            return Location.of_url(path, dict(self._options.storage_options or {}))
        return Location.of_file(path)

    def _list(self, name: str) -> Listing | None:
        """Returns None for one file."""
        listing = Listing(self._options, self._output)
        if os.path.isdir(name):
            listing.add_folder(name, obeys_git=True)
            # A folder of data often has git ignore the data itself.
            if all(is_about_the_data(entry.name) for entry in listing.files):
                listing = Listing(self._options, self._output)
                listing.add_folder(name)
        elif os.path.exists(name):
            if self._output is None or Path(self._output) not in Path(name).resolve().parents:
                return None
        elif len(name) < 4096 and "\n" not in name and glob.has_magic(name):
            listing.add_glob(name)
        else:
            shown = name if len(name) < 200 and name.isprintable() else f"{name[:40]!r}..."
            raise FileNotFoundError(
                f"{shown}: no such file or folder. Give paths here; texts go to the "
                "_from_iterator functions"
            )
        return listing

    def _list_url(self, url: str) -> Listing | None:
        if url.startswith(("http://", "https://")):
            return None
        system, path = file_system(url, self._options.storage_options or {})
        with asking(url):
            system.invalidate_cache()
            if system.isfile(path):
                return None
            if not glob.has_magic(path):
                system.ls(path)  # which says why, where the other calls only say no
        listing = Listing(self._options)
        listing.add_url(url)
        return listing

    def _sources_in(self, name: str, listing: Listing) -> list[Source]:
        whole, entries = without_secrets(name), listing.files
        is_folder = os.path.isdir(name) or not glob.has_magic(name)
        for path, reason in listing.left_out:
            self._stats.leave_out(path, reason)
        card = self._start_of("README.md", entries, HEAD_SIZE)
        names = [entry.name for entry in entries]
        selection = Selection(whole, names, self._options, is_hub_card(card))
        stale = self._stale_arrow_files(entries)
        kept = []
        for entry in entries:
            if entry.name in stale or selection.is_beside_the_data(entry.name):
                self._stats.leave_out(without_secrets(entry.path), ABOUT_THE_DATA)
            else:
                kept.append(entry)
        found = dict(self._describe_all(kept, is_among_texts=not selection.is_data_set))
        if is_folder:
            self._refuse_saved_splits(whole, entries, list(found))
            selection.refuse_several_splits(found)
        if not found:
            left_out = "; ".join(self._stats.what_was_left_out())
            besides = left_out and f"; left out are {left_out}"
            raise FileNotFoundError(f"{whole}: there are no files to read here{besides}")
        return list(found.values())

    def _describe_all(
        self, entries: list[Entry], is_among_texts: bool
    ) -> Iterator[tuple[str, Source]]:
        def look_at(entry: Entry) -> tuple[Source, bool]:
            source, head = describe(
                self._locate(entry.path),
                self._options,
                is_named=False,
                is_among_texts=is_among_texts,
            )
            return source, is_binary(entry.name, head, self._options)

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            is_remote = bool(entries) and is_url(entries[0].path)
            looks = pool.map(look_at, entries) if is_remote else map(look_at, entries)
            for entry, (source, is_left_out) in zip(entries, looks, strict=True):
                if is_left_out:
                    self._stats.leave_out(source.name, BINARY)
                else:
                    yield entry.name, source

    def _start_of(self, name: str, entries: list[Entry], size: int) -> bytes:
        for entry in entries:
            if entry.name == name:
                with self._locate(entry.path).open(sparsely=True) as file:
                    return file.read(size)
        return b""

    def _listed_in(self, name: str, key: str, entries: list[Entry]) -> list[object]:
        """Reads a list from one of the JSON files of `datasets.save_to_disk`."""
        try:
            listed = json.loads(self._start_of(name, entries, 1 << 24))[key]
        except (ValueError, LookupError, TypeError):  # another program's file of that name
            return []
        return listed if isinstance(listed, list) else []

    def _stale_arrow_files(self, entries: list[Entry]) -> set[str]:
        """Saving again to one folder leaves the earlier files there."""
        stale = set()
        for state in (e.name for e in entries if e.name.rpartition("/")[2] == "state.json"):
            folder = state.removesuffix("state.json")
            listed = self._listed_in(state, "_data_files", entries)
            if own := {f"{folder}{f.get('filename')}" for f in listed if isinstance(f, dict)}:
                beside = (e.name for e in entries if e.name.startswith(folder))
                stale |= {name for name in beside if name.endswith(".arrow")} - own
        return stale

    def _refuse_saved_splits(self, whole: str, entries: list[Entry], kept: list[str]) -> None:
        listed = self._listed_in("dataset_dict.json", "splits", entries)
        folders = {name.partition("/")[0] for name in kept}
        if len(splits := [split for split in map(str, listed) if split in folders]) > 1:
            raise several_splits(whole, splits)
