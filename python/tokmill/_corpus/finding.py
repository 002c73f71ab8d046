"""Expands the files, folders, globs and URLs that the user names into a list of sources."""

from __future__ import annotations

import glob
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from tokmill._base.files import Paths, names_in
from tokmill._corpus import file_formats
from tokmill._corpus.content_hash import short_hash
from tokmill._corpus.listing import Entry, Listing, fixed_start, lies_in
from tokmill._corpus.locations import (
    STDIN,
    Location,
    file_system,
    is_on_the_web,
    is_url,
    links_of,
    url_errors,
    without_secrets,
)
from tokmill._corpus.opening import head_of
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.repeated_inputs import Found, duplicates_in
from tokmill._corpus.selection import (
    MAX_CARD_SIZE,
    File,
    Selection,
    are_only_scripts,
    common_folder,
    file_of,
    files_of_stores,
    is_about_the_data,
    matcher,
    shards_among,
)
from tokmill._corpus.sources import Replay, Source, describe
from tokmill._corpus.stats import (
    A_STORE,
    ABOUT_THE_DATA,
    DUPLICATE,
    EXCLUDED,
    IGNORED,
    LINK,
    NO_FILE,
    ReadStats,
)

_REQUESTS_AT_ONCE = 16
_INSPECT_SIZE = 128 << 10  # a block of zstd, which yields nothing until it is whole
_URL_IN_A_PATH = re.compile(r"^(\w\w+):[/\\]+")  # pathlib drops one of its slashes
# Build tools and loggers make these folders, so ignored shards are not looked for in them.
_TOOLS_FOLDERS = (
    "node_modules",
    "site-packages",
    "venv",
    "build",
    "dist",
    "target",
    "logs",
    "wandb",
)


def find_sources(files: Paths, options: ReadOptions, stats: ReadStats) -> list[Source]:
    """Expands folders and globs, in name order."""
    inputs = _found_in(files, options, stats, None)
    return [each.source for found in inputs for each in found]


def find_inputs(
    files: Paths, options: ReadOptions, stats: ReadStats, output: Path | None = None
) -> list[list[Source]]:
    """Like `find_sources`, but leaves out duplicates, and returns a list for each name.

    The folder `output` is skipped.
    """
    inputs = _found_in(files, options, stats, output)
    everything = [each for found in inputs for each in found]
    duplicates = duplicates_in(everything, options)
    numbers = count()
    for index in sorted(duplicates):
        stats.leave_out(everything[index].source.name, DUPLICATE)
    return [[each.source for each in found if next(numbers) not in duplicates] for found in inputs]


def _found_in(
    files: Paths, options: ReadOptions, stats: ReadStats, output: Path | None
) -> list[list[Found]]:
    output_folder = None if output is None else str(output)
    inputs = [
        _Finder(_with_paths_excluded(options, name), stats, output_folder).found_in(name)
        for name in names_in(files)
    ]
    if not any(inputs):
        raise ValueError("every input is excluded" if inputs else "no input files were given")
    return inputs


def _with_paths_excluded(options: ReadOptions, name: str) -> ReadOptions:
    """Adds a relative form of each `exclude` pattern that starts with the folder's own path.

    Patterns are matched against names within the folder.
    """
    if not options.exclude:
        return options
    folder = fixed_start(name) if glob.has_magic(name) and not os.path.isdir(name) else name
    roots = [folder] if is_url(name) else [os.path.normpath(folder), os.path.abspath(folder)]
    starts = {f"{root.replace(os.sep, '/').rstrip('/')}/" for root in roots}
    paths = [pattern.replace(os.sep, "/").removeprefix("./") for pattern in options.exclude]
    within = [f"/{p.removeprefix(s)}" for p in paths for s in starts if p.startswith(s) and p != s]
    return replace(options, exclude=(*options.exclude, *within))


class _Finder:
    """Lists the files for a name, inspects the start of each, and selects the corpus among them."""

    def __init__(self, options: ReadOptions, stats: ReadStats, output: str | None) -> None:
        self._options = options
        self._stats = stats
        self._output = output
        self._seen: dict[Entry, Found] = {}  # a folder may be listed in several ways

    def found_in(self, name: str) -> list[Found]:
        if name == STDIN:
            source = Source(Location(STDIN), self._options.format or "text", replay=Replay())
            return [Found(source, File(name, 0, "text"), start="")]
        listing = self._list_url(name) if is_url(name) else self._list(name)
        if listing is not None:
            return self._selected_from(name, listing)
        shown = Path(without_secrets(name)).as_posix()
        if matcher(tuple(self._options.exclude))(shown):
            self._stats.leave_out(without_secrets(name), EXCLUDED)
            return []
        return [self._inspect(Entry(shown, name), is_named=True)]

    def _locate(self, path: str) -> Location:
        if is_url(path):
            return Location.of_url(path, dict(self._options.storage_options or {}))
        return Location.of_file(path)

    def _list(self, name: str) -> Listing | None:
        """Lists a local folder or glob. Returns None if `name` is a single file."""
        if os.path.isdir(name):
            return self._list_folder(name)
        listing = Listing(self._options, self._output)
        if os.path.exists(name):
            if not lies_in(name, self._output):
                return None
        elif (
            len(name) < 4096
            and "\n" not in name
            and glob.has_magic(name)
            and not _URL_IN_A_PATH.match(name)
        ):
            listing.add_glob(name)
        else:
            name = without_secrets(_URL_IN_A_PATH.sub(r"\1://", name))
            shown = name if len(name) < 200 and name.isprintable() else f"{name[:40]!r}..."
            raise FileNotFoundError(
                f"{shown}: no such file or folder. Give paths here; texts go to the "
                "_from_iterator functions"
            )
        return listing

    def _list_folder(self, folder: str) -> Listing:
        """Lists a folder.

        Links and git-ignored files are left out of a source tree, but kept where they are the data.
        """
        if self._options.is_evaluation_set:
            listing = Listing(self._options)
            listing.add_folder(folder)
            return listing
        listing = Listing(self._options, self._output, follows_links=False)
        listing.add_folder(folder, obeys_git=True)
        reasons = {reason for _, reason in listing.left_out}
        if LINK in reasons and not self._is_source_tree(listing):
            listing = Listing(self._options, self._output)
            listing.add_folder(folder, obeys_git=True)
        if IGNORED in reasons or LINK in reasons:
            has_no_data = all(is_about_the_data(entry.name) for entry in listing.files)
            count = len(listing.files)
            if count and are_only_scripts(self._files_of(listing.files)):
                self._add_shards(folder, listing)
            if has_no_data and len(listing.files) == count:  # Nothing else can have been meant.
                listing = Listing(self._options, self._output)
                listing.add_folder(folder)
        return listing

    def _is_source_tree(self, listing: Listing) -> bool:
        files = self._files_of(listing.files)
        data = [file for file in files if not is_about_the_data(file.name)]
        if not data or Selection("", files, self._options).is_data_set:
            return False
        return listing.is_under_git or not all(file.base_name.endswith(".txt") for file in data)

    def _add_shards(self, folder: str, listing: Listing) -> None:
        """Adds back the shards among the links and the ignored files."""
        exclude = (*self._options.exclude, *(f"{name}/" for name in _TOOLS_FOLDERS))
        whole = Listing(replace(self._options, exclude=exclude), self._output)
        whole.add_folder(folder)
        listed = set(listing.files)
        others = [entry for entry in whole.files if entry not in listed]
        taken = shards_among(self._files_of(others), self._files_of(listing.files))
        if not (names := {file.name for file in taken}):
            return
        shards = {entry for entry in others if entry.name in names}
        listing.files = sorted(listed | shards, key=lambda entry: entry.name.split("/"))
        # A folder that was left out whole is now left out file by file.
        reasons = dict(listing.left_out)
        replaced = set()
        files = []
        for entry in others:
            path = entry.path
            while path not in reasons and path != os.path.dirname(path):
                path = os.path.dirname(path)
            replaced.add(path)
            if entry not in shards:
                files.append((entry.path, reasons.get(path, IGNORED)))
        listing.left_out = [each for each in listing.left_out if each[0] not in replaced] + files

    def _list_url(self, url: str) -> Listing | None:
        """Lists a remote folder or glob. Returns None if `url` is a single file."""
        if is_on_the_web(url):
            return None
        system, path = file_system(url, self._options.storage_options or {})
        with url_errors(url):
            system.invalidate_cache()
            if system.isfile(path):
                return None
            if not glob.has_magic(path):
                system.ls(path)  # This raises with the cause, where the others return False.
        listing = Listing(self._options)
        listing.add_url(url)
        return listing

    def _selected_from(self, name: str, listing: Listing) -> list[Found]:
        whole = without_secrets(name)
        in_stores = files_of_stores([entry.name for entry in listing.files])
        entries = [entry for entry in listing.files if entry.name not in in_stores]
        for entry in listing.files:
            if entry.name in in_stores:
                self._stats.leave_out(without_secrets(entry.path), A_STORE)
        for path, cause in listing.left_out:
            is_shard = file_formats.format_by_name(path) in ("jsonl", *file_formats.TABLES)
            if cause == NO_FILE and is_shard and not os.path.exists(path):
                raise FileNotFoundError(
                    f"{path} is a link to nothing; fetch its file, or leave it out with `exclude=`"
                )
            self._stats.leave_out(path, cause)
        found = self._inspect_all(entries)
        files = [each.file for each in found]
        selection = Selection(whole, files, self._options, *self._readme_of(name, entries))
        stale = self._stale_arrow_files(entries)
        kept = []
        for each in found:
            is_stale = each.file.name in stale
            reason = ABOUT_THE_DATA if is_stale else selection.reason_to_leave_out(each.file)
            if reason:
                self._stats.leave_out(each.source.name, reason)
            else:
                kept.append(_in_data_set(each, self._options) if selection.is_data_set else each)
        splits = self._saved_splits(entries, kept)
        if len(splits) > 1 and not self._options.is_evaluation_set:
            raise selection.several_splits(splits)
        selection.check([each.file for each in kept])
        if not kept and lies_in(name, self._output):
            raise FileNotFoundError(
                f"{whole} lies in the folder of the store, which is never read; "
                "give the store a folder of its own"
            )
        if not kept:
            left_out = "; ".join(self._stats.what_was_left_out())
            besides = left_out and f"; left out are {left_out}"
            raise FileNotFoundError(f"{whole}: there are no files to read here{besides}")
        return kept

    def _files_of(self, entries: list[Entry]) -> list[File]:
        return [each.file for each in self._inspect_all(entries)]

    def _inspect_all(self, entries: list[Entry]) -> list[Found]:
        new = [entry for entry in entries if entry not in self._seen]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            is_remote = bool(new) and is_url(new[0].path)
            inspected = pool.map(self._inspect, new) if is_remote else map(self._inspect, new)
            self._seen.update(zip(new, inspected, strict=True))
        return [self._seen[entry] for entry in entries]

    def _inspect(self, entry: Entry, is_named: bool = False) -> Found:
        """Reads a file's start, and describes the file.

        A file that the user did not name counts as one among texts, until its folder is known to be
        a data set.
        """
        location = self._locate(entry.path)
        source, raw = describe(location, self._options, is_named)
        head: bytes | None = raw
        if location.size is None and location.storage_options is None:
            head = None  # a pipe, whose writer may be waiting for another to be read
        elif source.is_compressed and len(raw) == location.size:
            head = head_of(source.name, [raw])
        elif source.is_compressed or location.size is None:
            with location.open(sparsely=True) as opened:
                head = head_of(source.name, iter(partial(opened.read, _INSPECT_SIZE), b""))
        file = file_of(entry.name, location.size or 0, head, self._options)
        if not is_named and _is_jsonl_by_content(source, self._options):
            source = replace(source, format="json")  # It may be text, so it must not be divided.
        return Found(source, file, short_hash(head) if head else "")

    def _readme_of(self, name: str, entries: list[Entry]) -> tuple[str, str]:
        """Returns the README of the files' common folder or beside a glob, and that folder."""
        root = common_folder(entry.name for entry in entries)
        readme = self._start_of(f"{root}README.md", entries, MAX_CARD_SIZE)
        is_chained = len(links_of(name)) > 1
        if readme or not glob.has_magic(name) or os.path.isdir(name) or is_chained:
            return file_formats.decoded(readme), root
        with suppress(OSError):
            location = self._locate(f"{fixed_start(name) or '.'}/README.md")
            if location.size:
                with location.open(sparsely=True) as file:
                    return file_formats.decoded(file.read(MAX_CARD_SIZE)), ""
        return "", root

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
        """Returns the Arrow files that an earlier `save_to_disk` to the same folder left behind."""
        stale = set()
        for state in (e.name for e in entries if e.name.rpartition("/")[2] == "state.json"):
            folder = state.removesuffix("state.json")
            listed = self._listed_in(state, "_data_files", entries)
            if own := {f"{folder}{f.get('filename')}" for f in listed if isinstance(f, dict)}:
                beside = (e.name for e in entries if e.name.startswith(folder))
                stale |= {name for name in beside if name.endswith(".arrow")} - own
        return stale

    def _saved_splits(self, entries: list[Entry], kept: list[Found]) -> list[str]:
        """Returns the splits of a saved DatasetDict that would be read."""
        root = common_folder(entry.name for entry in entries)
        listed = self._listed_in(f"{root}dataset_dict.json", "splits", entries)
        folders = {each.file.name.removeprefix(root).partition("/")[0] for each in kept}
        return [split for split in map(str, listed) if split in folders]


def _is_jsonl_by_content(source: Source, options: ReadOptions) -> bool:
    """Whether a source was taken for JSON Lines by its content alone."""
    is_jsonl = source.format == "jsonl" and options.format is None
    return is_jsonl and file_formats.format_by_name(source.name) == "text"


def _in_data_set(found: Found, options: ReadOptions) -> Found:
    source, file, start = found
    is_surely_jsonl = file.format == "jsonl" and options.format is None and not options.divides_text
    format = "jsonl" if is_surely_jsonl else source.format
    return Found(replace(source, format=format, is_among_texts=False), file, start)
