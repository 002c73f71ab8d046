"""Selects which of the files in a folder, a glob or an archive belong to the corpus.

A *data set* is files of records, with perhaps a card and a few scripts, which are left out.
Anything else is a tree of texts, in which a README or a script is one more text. A *stray* is a
script, a log or a note that lies beside a data set's shards.
"""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from tokmill._corpus import file_formats
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.sources import is_binary
from tokmill._corpus.splits import Splits, has_split_at_the_top, is_hub_card, splits_named_in
from tokmill._corpus.stats import (
    ABOUT_THE_DATA,
    BINARY,
    EXCLUDED,
    HIDDEN,
    LEFTOVER,
    SIDECAR,
    STRAY,
    WORKBOOK,
)

MAX_CARD_SIZE = 8 << 20

_FEW_STRAYS = 8  # more scripts than this may be a program
_MAX_NOTE_SIZE = 256 << 10
_SHOWN_FILES = 5

_HIDDEN = re.compile(r"(?i)(^|/)(\.[^/]+|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini)(/|$)")
_MARKER = re.compile(
    r"(^|/)(_SUCCESS|_(common_)?metadata|_(started|committed)_[^/]*|_temporary/.*)$"
)
_CARD = re.compile(
    r"(?i)(readme([_.-]\w\w)?|licen[cs]e(-\w+)?|copying|notice|change(s|log)|citation|authors"
    r"|contributing|data(set)?[_-]?(card|sheet)|(check|md5|sha\d+)sums?)(\.(md|txt|rst|cff|bib))?"
    r"|.*\.(md5|sha\d+)"
    r"|(dataset_(infos?|dict)|state|croissant|manifest|metadata)\.json|cache-.*\.arrow"
)
_SETTINGS = re.compile(r"(package(-lock)?|[tj]sconfig.*|composer|deno|tokenizer.*|config)\.json")
_LEFTOVER = re.compile(
    r"(?i)\.(bak\d*|backup|old|orig|save|swp|te?mp|part|partial|filepart|incomplete"
    r"|(cr)?download|aria2)$|~$"
)
_OTHER_COMPRESSION = re.compile(r"(?i)7z|br|lz|lz4|lzma|lzo|rar|snappy|z")
_SCRIPT = re.compile(
    r"(?i).*\.((ba|z)?sh|bat|cmd|ps1|py|ipynb|r|rb|pl|js|sql|slurm|sbatch|log|out|err)(\.\d+)?"
    r"|(make|docker|just|snake)file|wget-log.*"
)
_NOTE = re.compile(
    r".*\.(?i:ya?ml|toml|ini|cfg|conf|lock|pid|idx|index|dvc|torrent|sig|asc|url|lst|done)"
    r"|(?i:(.*[_.-])?(notes?|todo|logs?|urls?|links|files|(file_?)?list|paths|requirements|info"
    r"|stats|statistics|summary|report|index|meta(data)?|manifest|schema|config|version|done"
    r"|errors?|sources|download|fetch|checksums?)(\.(txt|md|html|xml|json|csv|tsv))?)"
    r"|[A-Z_-]{3,}(\.md)?"
)
_DATED = re.compile(r"\d{4}[_-].*\.txt")  # as 2021_report.txt
_FIXTURES = re.compile(r"(?i)(^|/)(tests?|fixtures?|test_?data|examples?|src)/")
_SHARD_NAME = re.compile(r"(?i)\d\d|[_-]\d\b|(\b|_)(data(set)?|corpus|shards?|train)(\b|_)")
_NUMBERED_TEXT = re.compile(r"(?i).*((shard|part|chunk|train|data|corpus)[/_.-]?\d|\d\d)[^/]*")
_FETCHING_SCRIPT = re.compile(r"(?i)(fetch|download|get[_.-]).*")
_PLAIN_DATA = re.compile(r"(?i).*\.(txt|raw|tokens)(\.\w+)?")
_OF_A_LANGUAGE = re.compile(r".*\.([a-z]{2}([-_][a-zA-Z]{2})?|src|tgt|source|target)")
_SOURCE_CODE = re.compile(r".*\.(py|sh|js|ts|go|rs|rb|cc|hs|kt|md|jl|ml|cu|ex)")
_IN_A_PROGRAM = re.compile(
    r"\.(py|js|ts|go|rs|rb|c|cc|cpp|h|hs|java|kt|jl|ml|cu|ex|php|cs|swift|scala|lua|pl)$"
)
_SIGN_OF_A_STORE = re.compile(
    r"(.*/|)(shard-\d+-g\d+-[0-9a-f]{16}\.idx|unfinished/g\d+-[0-9a-f]{16}/plan\.json|inputs\.tokmill)"
)
_FILE_OF_A_STORE = re.compile(
    r"(.*?/|)(validation/)?(manifest\.json|[^/]*\.tokmill|unfinished/.*"
    r"|shard-\d+(-g\d+-[0-9a-f]{16}\.[^/]*|\.(bin|idx|mask)))"
)
_SAMPLE_CONTENT = {"txt", "json", "jpg", "jpeg", "png", "webp", "wav", "flac", "mp3", "mp4", "npy"}


class File(NamedTuple):
    """What is known of a file before it is read."""

    name: str  # within the folder or the archive, with slashes
    size: int
    format: str  # by its name and its start, whatever `format=` says; or "binary" or "workbook"
    has_documents: bool = False  # its start names the wanted field or column
    is_empty: bool = False

    @property
    def base_name(self) -> str:
        return file_formats.without_compression(self.name.rpartition("/")[2])


def file_of(name: str, size: int, head: bytes | None, options: ReadOptions) -> File:
    """Describes a file from its name and its decompressed start. `head` is None if unknown."""
    format = file_formats.format_by_name(name)
    if head is None:
        return File(name, size, format)
    inner_name = file_formats.without_compression(name)
    if file_formats.is_workbook(head, inner_name):
        return File(name, size, "workbook")
    if is_binary(inner_name, head, options):
        return File(name, size, "binary")
    format = file_formats.container_of(head, inner_name) or format
    if format in (*file_formats.TABLES, *file_formats.ARCHIVES):
        return File(name, size, format, has_documents=format in file_formats.TABLES)
    guess = file_formats.json_by_content(head, inner_name) if format == "text" else None
    if format == "text" and guess is None:
        return File(name, size, format, is_empty=not head)
    mention = _field_pattern(options.field, is_json=format not in file_formats.DELIMITED)
    start = file_formats.decoded(head)
    if is_about_the_data(name):  # A card may list the fields, but not among its own keys.
        start = start.lstrip("[{ \t\r\n").partition("{")[0]
    has_documents = bool(mention.search(start))
    if guess == "jsonl" or (guess and has_documents):
        format = guess
    return File(name, size, format, has_documents)


@lru_cache(maxsize=16)
def _field_pattern(field: str | None, is_json: bool) -> re.Pattern[str]:
    """Returns a pattern that finds the wanted field as a JSON key or as a column's name."""
    names = "text|messages|conversations?|instruction|prompt"
    if field is not None:
        names = f"{re.escape(field)}|{re.escape(field.partition('.')[0])}"
    if is_json:
        return re.compile(rf'(?i)"({names})"\s*:')
    return re.compile(rf'(?im)(^|[,;|\t])[" ]*({names})[" ]*([,;|\t\r]|$)')


def split_named_in(name: str) -> str | None:
    return next(iter(splits_named_in(name)), None)


@lru_cache(maxsize=64)
def matcher(patterns: tuple[str, ...]) -> Callable[[str], bool | None]:
    """Compiles .gitignore patterns. The result returns None for a name that no pattern matches."""
    if not patterns:
        return lambda _: None
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec.from_lines(patterns)
    return lambda name: spec.check_file(name).include


def reason_to_skip(name: str, options: ReadOptions) -> str | None:
    """Returns why a file is skipped for its name alone, or None if it is not."""
    if _HIDDEN.search(name):
        return HIDDEN
    return EXCLUDED if matcher(tuple(options.exclude))(name) else None


def is_about_the_data(name: str) -> bool:
    return _is_marker(name) or bool(_CARD.fullmatch(name.rpartition("/")[2]))


def _is_marker(name: str) -> bool:
    return (name.startswith("_") or "/_" in name) and bool(_MARKER.search(name))


def files_of_stores(names: Sequence[str]) -> set[str]:
    """Returns the names that belong to a token store, which may lie beside its corpus."""
    folders = tuple({found[1] for found in map(_SIGN_OF_A_STORE.fullmatch, names) if found})
    return {name for name in names if name.startswith(folders) and _FILE_OF_A_STORE.fullmatch(name)}


def common_folder(names: Iterable[str]) -> str:
    """Returns the deepest folder that holds all the names, with a final slash, or ""."""
    folders = {name.rpartition("/")[0] for name in names}
    common = posixpath.commonpath(folders) if folders else ""
    return common and f"{common}/"


def _is_plain_data(name: str) -> bool:
    """Whether a name is that of a plain-text data file.

    Data for translation has a language in place of a suffix, as in train.en.
    """
    is_of_a_language = _OF_A_LANGUAGE.fullmatch(name) and not _SOURCE_CODE.fullmatch(name)
    return bool(_PLAIN_DATA.fullmatch(name) or is_of_a_language)


def _is_json_shard(file: File) -> bool:
    """Whether a file has documents, though it may be named like a card, as state.json is."""
    return file.has_documents and file.format in ("json", "jsonl")


def _is_stray(file: File) -> bool:
    """Whether a file would be a stray if it lay beside shards."""
    if file.has_documents or file.format in file_formats.TABLES:
        return False
    name = file.base_name
    if file.format == "jsonl":  # a shard may have any name, but a log may be JSON Lines too
        return bool(_SCRIPT.fullmatch(name))
    is_a_work = file.format == "text" and (file.size > _MAX_NOTE_SIZE or _DATED.match(name))
    is_a_note = _NOTE.fullmatch(name) and not is_a_work
    is_named_so = _SCRIPT.fullmatch(name) or is_a_note or _SETTINGS.fullmatch(name)
    return file.format not in file_formats.ARCHIVES and (file.is_empty or bool(is_named_so))


def are_only_scripts(files: Sequence[File]) -> bool:
    """Whether the files are no more than what fetches a data set and describes it."""
    data = [f for f in files if not is_about_the_data(f.name) and f.format != "binary"]
    return len(data) <= _FEW_STRAYS and all(map(_is_stray, data))


def _is_shard_of_records(file: File) -> bool:
    is_records = file.format not in ("text", "binary", "workbook") and not _is_stray(file)
    return file.has_documents or (is_records and bool(_SHARD_NAME.search(file.name)))


def _are_shards_of_text(files: Sequence[File]) -> bool:
    """Whether the files are .txt shards: numbered, or beside a script that fetches them."""
    texts: list[File] = []
    others: list[File] = []
    for file in files:
        if _PLAIN_DATA.fullmatch(file.name):
            texts.append(file)
        elif len(others) > _FEW_STRAYS:
            return False
        else:
            others.append(file)
    if not others or not are_only_scripts(others):
        return False
    texts = [file for file in texts if not _is_stray(file)]
    if texts and any(_FETCHING_SCRIPT.fullmatch(file.base_name) for file in others):
        return True
    return len(texts) > 1 and all(_NUMBERED_TEXT.fullmatch(file.name) for file in texts)


def shards_among(set_aside: Sequence[File], scripts: Sequence[File]) -> list[File]:
    """Returns which of the files that a source tree would leave out are the data of `scripts`."""
    if records := list(filter(_is_shard_of_records, set_aside)):
        return records
    texts = [f for f in set_aside if _PLAIN_DATA.fullmatch(f.name) and _SHARD_NAME.search(f.name)]
    return texts if _are_shards_of_text([*texts, *scripts]) else []


def _webdataset_suffix(files: Sequence[File], options: ReadOptions) -> str | None:
    """Returns which of each sample's files is its document, or None if they are not samples.

    A sample's files have the same name up to the first dot.
    """
    names = "/".join(file.name for file in files)
    if not (".cls" in names or (".txt" in names and ".json" in names)):
        return None
    groups = defaultdict(list)
    for file in files:
        key = file.name.rpartition("/")[0], file.base_name.partition(".")[0]
        groups[key].append(file.base_name.rpartition(".")[2])
    samples = {
        key: suffixes
        for (_, key), suffixes in groups.items()
        if {"txt", "json"} <= set(suffixes) or ("cls" in suffixes and _SAMPLE_CONTENT & {*suffixes})
    }
    in_samples = sum(len(suffixes) for (_, key), suffixes in groups.items() if key in samples)
    if 2 * in_samples <= len(files) or (len(samples) == 1 and not re.search(r"\d", min(samples))):
        return None
    has_texts = any("txt" in suffixes for suffixes in samples.values())
    return "txt" if has_texts and options.field is None else "json"


class Selection:
    """Decides from all its files whether a folder is a data set, and then which files to read."""

    def __init__(
        self,
        whole: str,
        files: Sequence[File],
        options: ReadOptions,
        readme: str = "",
        readme_folder: str = "",
    ) -> None:
        """`whole` names the folder, glob or archive.

        For a long archive, its first files will do.
        """
        self._whole = whole
        self._files = files
        self._options = options
        self._names = {file.name for file in files}
        self._root = common_folder(self._names)
        self._wants_leftovers = bool(_LEFTOVER.search(whole))  # as the glob *.bak does
        self._is_format_given = options.format not in (None, "text", *file_formats.ARCHIVES)
        data = [f for f in files if not is_about_the_data(f.name) and not self._is_leftover(f)]
        self._sample_suffix = _webdataset_suffix(data, options)
        data = [file for file in data if not self._is_sidecar(file)]

        records = sum(map(self._holds_records, data))
        archives = sum(file.format in file_formats.ARCHIVES for file in data)
        texts = len(data) - records - archives
        self.is_data_set = (
            is_hub_card(readme)
            or any(map(_is_marker, self._names))
            or self._is_format_given
            or (records > 0 and (records >= texts or options.field is not None))
            or records + archives > texts
        )
        self._leaves_out_strays = self._refuses_texts = False
        if records + archives and options.format != "text":
            self._weigh_shards_against_texts(data)
        self._leaves_out_scripts = _are_shards_of_text(data)
        self._splits = (
            Splits(self._root, readme, readme_folder) if self._may_have_splits(data) else None
        )

    def _weigh_shards_against_texts(self, data: list[File]) -> None:
        shards = [
            file
            for file in data
            if (self._holds_records(file) or file.format in file_formats.ARCHIVES)
            and not _is_stray(file)
            and not _FIXTURES.search(file.name.removeprefix(self._root))
        ]
        if not shards:
            return
        strays = list(filter(_is_stray, data))
        texts = [file for file in data if self._is_text(file) and not _is_stray(file)]
        other_size = sum(file.size for file in (*strays, *texts))
        are_far_larger = sum(file.size for file in shards) > 100 * other_size + (1 << 20)
        are_surely_data = any(f.format == "jsonl" or _is_shard_of_records(f) for f in shards)
        are_few = len(strays) <= max(_FEW_STRAYS, len(shards))
        self.is_data_set |= are_far_larger or (are_surely_data and are_few and not texts)
        if self.is_data_set and not self._options.is_evaluation_set:
            # As many texts as shards, or shards of several formats, make a mixed corpus.
            is_sharded = len(shards) > len(texts) and len({file.format for file in shards}) == 1
            self._leaves_out_strays = are_few
            self._refuses_texts = is_sharded or are_far_larger or not are_few

    def _may_have_splits(self, data: list[File]) -> bool:
        """Whether to look for splits.

        In a tree of texts, `test` is just a word, unless most names have such words.
        """
        if self._options.is_evaluation_set:
            return False
        if self.is_data_set:
            return True
        names = [file.name.removeprefix(self._root) for file in data]
        if not any(map(_IN_A_PROGRAM.search, names)) and has_split_at_the_top(names):
            return True
        named = sum(bool(splits_named_in(name)) and _is_plain_data(name) for name in names)
        return 2 * named > len(data) or (named > 1 and named == sum(not _is_stray(f) for f in data))

    def _is_text(self, file: File) -> bool:
        return file.format == "text" and not self._is_format_given

    def _holds_records(self, file: File) -> bool:
        if file.format in ("binary", "workbook", *file_formats.ARCHIVES) or self._is_text(file):
            return False
        is_log = file.format == "jsonl" and _is_stray(file)
        return not is_log and not _SETTINGS.fullmatch(file.base_name)

    def _is_leftover(self, file: File) -> bool:
        """Whether a file is a backup or an unfinished download.

        `a.jsonl.part` always is, but `train.orig` is only if it lies beside `train`.
        """
        name = file_formats.without_compression(file.name)
        if self._wants_leftovers or not (suffix := _LEFTOVER.search(name, name.rfind("."))):
            return False
        original = name[: suffix.start()]
        is_unfinished = suffix[0].lower() not in (".old", ".orig", ".save", ".part")
        return is_unfinished or "." in original.rpartition("/")[2] or original in self._names

    def _is_sidecar(self, file: File) -> bool:
        if self._sample_suffix is None or file.format not in ("text", "json", "binary"):
            return False
        return not file.base_name.endswith(f".{self._sample_suffix}")

    def reason_to_leave_out(self, file: File) -> str | None:
        is_card = self.is_data_set and is_about_the_data(file.name) and not _is_json_shard(file)
        if _is_marker(file.name) or is_card:
            return ABOUT_THE_DATA
        if self._is_leftover(file):
            return LEFTOVER
        if file.format in ("binary", "workbook"):
            return BINARY if file.format == "binary" else WORKBOOK
        if self._is_sidecar(file):
            return SIDECAR
        if (self._leaves_out_strays or self._leaves_out_scripts) and _is_stray(file):
            return STRAY
        return None

    def check_splits(self, kept: Iterable[File]) -> None:
        """Raises if the files in `kept`, with those of earlier calls, are of several splits."""
        if self._splits is None:
            return
        for file in kept:
            self._splits.add(file.name, self._holds_records(file), _is_plain_data(file.name))
        if splits := self._splits.several():
            raise self.several_splits(splits)

    def check(self, kept: Sequence[File]) -> None:
        """Raises if the files in `kept`, with those of earlier calls, may not be one corpus."""
        self.check_splits(kept)
        self._check_no_shard_is_lost()
        if any("_delta_log/" in file.name for file in kept):
            raise ValueError(
                f"{self._whole} is a Delta table, which keeps the files of its older versions; "
                "name the current ones, as deltalake's `DeltaTable(path).file_uris()` lists them"
            )
        unclear = [file.name for file in kept if self._refuses_texts and self._is_text(file)]
        if unclear:
            raise ValueError(
                f"{self._whole} has files of records, and texts that may not belong to the corpus: "
                f"{_some_of(unclear)}; leave them out with `exclude=`, or name the records and "
                f"the texts as two inputs, such as two globs{self._summary()}"
            )

    def _check_no_shard_is_lost(self) -> None:
        """Raises for a file of records that would be read in part, or taken for binary."""
        for file in self._files:
            original, _, suffix = file.name.rpartition(".")
            if file_formats.format_by_name(original) == "text" or self._wants_leftovers:
                continue
            if suffix == "aria2":  # aria2 downloads to the final name, and keeps this beside it
                cause = f"the sign that {original} is an unfinished download; finish it"
            elif file.format == "binary" and _OTHER_COMPRESSION.fullmatch(suffix):
                cause = "compressed in a way that tokmill does not read; unpack it"
            else:
                continue
            raise ValueError(f"{self._whole}: {file.name} is {cause}, or use `exclude=`")

    def several_splits(self, splits: Sequence[str]) -> ValueError:
        return ValueError(
            f"{self._whole} holds several splits, which would be merged: {_some_of(splits)}; name "
            "the folder or the files of one split or config, give a glob of one, or leave the "
            f"others out with `exclude=`. To merge them, name each as an input{self._summary()}"
        )

    def _summary(self) -> str:
        """Returns a short summary of what would be read and left out, for an error."""
        reasons = [(file.name, self.reason_to_leave_out(file)) for file in self._files]
        read = [name for name, reason in reasons if reason is None]
        left_out = [f"{name} ({reason})" for name, reason in reasons if reason]
        plan = f". It would read {_some_of(read)}"
        return f"{plan}, and leave out {_some_of(left_out)}" if left_out else plan


def _some_of(names: Sequence[str]) -> str:
    more = len(names) - _SHOWN_FILES
    return ", ".join(names[:_SHOWN_FILES]) + (f" and {more:,} more" if more > 0 else "")
