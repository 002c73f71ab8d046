"""Which of the files in a folder or an archive are the corpus, by their names.

A *data set* is mostly files of records, or has a hub's card or Spark's marker. Its cards and caches
are left out. Anything else is a tree of texts, in which a README is one more.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from tokmill._corpus import kinds
from tokmill._corpus.options import ReadOptions
from tokmill._corpus.stats import EXCLUDED, HIDDEN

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
_HUB_CARD = re.compile(
    rb"(?s)(\xef\xbb\xbf)?---\r?\n(.*?\n)??"
    rb"(configs|dataset_info|task_categories|size_categories|pretty_name|license):"
)
_SPLITS = {"training": "train", "testing": "test"}
_SPLITS |= dict.fromkeys(["val", "valid"], "validation")
_SPLITS |= {word: word for word in ("train", "validation", "dev", "test", "eval")}
_HUB_SHARD = re.compile(r"(?:^|/)data/(\w+)-\d{5}-of-\d{5}\b[^/]*$")
_PLAIN_DATA = re.compile(r"(?i).*\.(txt|raw|tokens)(\.\w+)?")


def is_hub_card(head: bytes) -> bool:
    return bool(_HUB_CARD.match(head))


def split_named_in(name: str) -> str | None:
    """Only a whole word counts: `eval` has no `val` in it."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((_SPLITS[word] for word in words if word in _SPLITS), None)


@lru_cache(maxsize=64)
def matcher(patterns: tuple[str, ...]) -> Callable[[str], bool | None]:
    """Takes .gitignore's syntax. The answer is None where no pattern speaks."""
    if not patterns:
        return lambda _: None
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec.from_lines(patterns)
    return lambda name: spec.check_file(name).include


def reason_to_pass_over(name: str, options: ReadOptions) -> str | None:
    """These need no knowledge of the other files."""
    if _HIDDEN.search(name):
        return HIDDEN
    return EXCLUDED if matcher(tuple(options.exclude))(name) else None


def is_about_the_data(name: str) -> bool:
    return bool(_MARKER.search(name) or _CARD.fullmatch(name.rpartition("/")[2]))


def _holds_records(name: str) -> bool:
    is_settings = _SETTINGS.fullmatch(name.rpartition("/")[2])
    return kinds.format_by_name(name) not in ("text", *kinds.ARCHIVES) and not is_settings


class Selection:
    def __init__(
        self, whole: str, names: Sequence[str], options: ReadOptions, has_hub_card: bool = False
    ) -> None:
        """`names` are within `whole`, with slashes. Of a long archive, its first ones will do."""
        self._whole = whole
        data = [name for name in names if not is_about_the_data(name)]
        records = sum(map(_holds_records, data))
        archives = sum(kinds.format_by_name(name) in kinds.ARCHIVES for name in data)
        texts = len(data) - records - archives
        self.is_data_set = (
            has_hub_card
            or any(_MARKER.search(name) for name in names)
            or options.format not in (None, "text", *kinds.ARCHIVES)
            or (records > 0 and (records >= texts or options.field is not None))
            or records + archives > texts
        )
        self._has_loading_script = has_hub_card and records + archives > 0
        in_splits = sum(bool(_PLAIN_DATA.fullmatch(n) and split_named_in(n)) for n in data)
        self._may_have_splits = self.is_data_set or 2 * in_splits > len(data)
        self._splits: dict[str, str] = {}  # each with a file of it

    def is_beside_the_data(self, name: str) -> bool:
        is_script = self._has_loading_script and name.endswith(".py") and "/" not in name
        is_beside = self.is_data_set and is_about_the_data(name)
        return is_script or is_beside or bool(_MARKER.search(name))

    def refuse_several_splits(self, names: Iterable[str]) -> None:
        """Remembers the names that it was given before."""
        for name in names if self._may_have_splits else ():
            shard = _HUB_SHARD.search(name)
            if split := shard[1] if shard else split_named_in(name):
                self._splits.setdefault(split, name)
        if len(self._splits) > 1:
            raise several_splits(self._whole, [f"{s} ({n})" for s, n in self._splits.items()])


def several_splits(whole: str, splits: Sequence[str]) -> ValueError:
    return ValueError(
        f"{whole} holds several splits, which would be merged: {', '.join(splits)}; name the "
        "folder or the files of one, give a glob, or leave the others out with `exclude=`"
    )
