"""Detects a data set's splits and configs, so that they are never merged by accident."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any

_SPLITS = {word: word for word in ("train", "validation", "dev", "devtest", "test", "eval")}
_SPLITS |= {"training": "train", "testing": "test", "evaluation": "eval"}
_SPLITS |= dict.fromkeys(["val", "valid"], "validation")
_SPLITS |= dict.fromkeys(["holdout", "heldout"], "holdout")
_SPLITS |= {word + end: split for word, split in _SPLITS.items() for end in ("set", "data")}

_MAY_NAME_A_SPLIT = re.compile("train|val|dev|test|out")
_SPLIT_AT_THE_END = re.compile(rf"(?i)[-_.]({'|'.join(_SPLITS)})(?=\.[^/]*$)")
_WORD = re.compile(r"(?i:h[eo]ld[-_ ]?out)|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_HUB_SHARD = re.compile(r"(.*/|)([^/]+)-\d{5}-of-\d{5}\b[^/]*")
_HUB_CARD = re.compile(
    r"(?s)---\r?\n(.*?\n)??"
    r"(configs|dataset_info|task_categories|size_categories|pretty_name|license):"
)


def _words_in(name: str) -> list[str]:
    return [re.sub("[-_ ]", "", word.lower()) for word in _WORD.findall(name)]


def splits_named_in(name: str) -> list[str]:
    """Returns the splits that a name mentions. Only whole words count: `eval` is not `val`."""
    if not _MAY_NAME_A_SPLIT.search(name.lower()):  # a quick test that most names fail
        return []
    return [_SPLITS[word] for word in _words_in(name) if word in _SPLITS]


def _held_out_split_of(name: str) -> str | None:
    """Returns the held-out split that is the whole name of a file or of one of its folders.

    `val-01.jsonl` counts, but `dev-blogs` does not.
    """
    for part in name.split("/"):
        words = _words_in(_HUB_SHARD.sub(r"\2", part).partition(".")[0])
        if len(words) == 1 and _SPLITS.get(words[0], "train") != "train":
            return _SPLITS[words[0]]
    return None


def has_split_at_the_top(names: Iterable[str]) -> bool:
    """Whether a tree of texts has a held-out split: `test/` beside `train/`, or a `val.txt`."""
    tops = {name.partition("/")[0] for name in names}
    held_out = [top for top in tops if _MAY_NAME_A_SPLIT.search(top.lower())]
    held_out = list(filter(_held_out_split_of, held_out))
    has_train = any(_SPLITS.get(top.partition(".")[0].lower()) == "train" for top in tops)
    # Without `train`, a folder or a page named `test` or `dev` is most likely just that.
    return any(has_train or top.lower().endswith(".txt") for top in held_out)


def is_hub_card(readme: str) -> bool:
    return bool(_HUB_CARD.match(readme))


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _card_metadata(readme: str) -> dict[str, Any]:
    """Returns a card's YAML header.

    The result is empty if the header is invalid, or lists neither two configs nor any files.
    """
    front = re.split(r"(?m)^---\s*$", readme, maxsplit=2)[1] if is_hub_card(readme) else ""
    if front.count("config_name") < 2 and "data_files" not in front:
        return {}
    import yaml

    try:
        # This loader makes only strings, so the config `no` is not False.
        metadata = yaml.load(front, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError:
        return {}
    return metadata if isinstance(metadata, dict) else {}


def _subsets_in(readme: str) -> Iterator[tuple[str, str]]:
    """Yields each config or split that a hub's card lists, with each of its globs."""
    metadata = _card_metadata(readme)
    for config in _as_list(metadata.get("configs") or metadata.get("dataset_info")):
        config = config if isinstance(config, dict) else {"config_name": config}
        name = config.get("config_name", "default")
        folder = str(config.get("data_dir", ""))
        usual = ["**"] if folder else [f"**/{name}/**", f"**/{name}[._-]*"]
        for files in _as_list(config.get("data_files")) or usual:
            files = files if isinstance(files, dict) else {"path": files}
            label = f"{name}/{files['split']}" if "split" in files else str(name)
            for pattern in _as_list(files.get("path")):
                yield label, posixpath.normpath(posixpath.join(folder, str(pattern)))


def _regex_of(pattern: str) -> str:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.findall(r"\*\*/?|\[\w-\w\]|\[[\w.]+-?\]|.", pattern)
    return "".join(wildcards.get(p) or (p if len(p) > 1 else re.escape(p)) for p in parts)


class Splits:
    """Receives the files that will be read, one at a time, and detects a second split."""

    def __init__(self, root: str, readme: str, readme_folder: str) -> None:
        """`root` is the folder that holds all the files."""
        self._root = root
        self._readme_folder = readme_folder
        self._globs = [(label, re.compile(_regex_of(glob))) for label, glob in _subsets_in(readme)]
        self._subsets: set[str] | None = None  # the subsets that hold every listed file so far
        # Each group holds splits that exclude each other, with a file of each.
        self._groups: dict[tuple[str, ...], dict[str, str]] = {}

    def add(self, name: str, holds_records: bool, is_plain_data: bool) -> None:
        within = name.removeprefix(self._root)
        self._add_by_card(name, holds_records)
        if shard := _HUB_SHARD.fullmatch(name):
            is_in_data = posixpath.basename(shard[1].rstrip("/")) == "data"
            self._note(("shards", "data/" if is_in_data else shard[1]), shard[2], name)
        # Names diverge at the first word that differs: training_data/train and training_data/test.
        words = splits_named_in(name)
        for index, word in enumerate(words):
            self._note(("words", *words[:index]), word, name)
        if holds_records:  # as data_test.jsonl beside data.jsonl
            ending = _SPLIT_AT_THE_END.search(name)
            split = _SPLITS[ending[1].lower()] if ending else "train"
            self._note(("namesakes", _SPLIT_AT_THE_END.sub("", name)), split, name)
        # A split beside files that name none, as val.jsonl beside shard-0.jsonl.
        is_data = holds_records or is_plain_data
        if is_data and not splits_named_in(within):
            self._note(("held out",), "the rest", name)
        elif is_data and (held_out := _held_out_split_of(within)):
            self._note(("held out",), held_out, name)

    def several(self) -> list[str]:
        """Returns the splits that would be merged, each with a file of it, or nothing."""
        for group, splits in self._groups.items():
            if len(splits) > 1 and not (group == ("card",) and self._subsets):
                return [f"{split} ({name})" for split, name in splits.items()]
        return []

    def _note(self, group: tuple[str, ...], split: str, name: str) -> None:
        self._groups.setdefault(group, {}).setdefault(split, name)

    def _add_by_card(self, name: str, holds_records: bool) -> None:
        """Notes the card's subsets that hold a file.

        Configs may overlap, so one that holds all the files is enough.
        """
        within = name.removeprefix(self._readme_folder)
        labels = [label for label, glob in self._globs if glob.fullmatch(within)]
        if self._globs and holds_records and not labels:
            labels = ["files that the card does not list"]
        if labels:
            self._subsets = set(labels) if self._subsets is None else self._subsets & set(labels)
        for label in labels:
            self._note(("card",), label, name)
