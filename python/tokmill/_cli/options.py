"""Options that several commands share."""

from __future__ import annotations

import functools
import glob
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from tokmill._base.optional import import_extra
from tokmill._base.record_kinds import KINDS
from tokmill._corpus.locations import is_url
from tokmill._corpus.options import ERROR_HANDLERS, FORMATS, ReadKeywords
from tokmill.model import MODEL_TO_ENCODING, encoding_name_for_model

if TYPE_CHECKING:
    from tokmill._tokenizer.compiled import Specials

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

# These are hard to type in a shell.
_ESCAPES = {r"\n": "\n", r"\r": "\r", r"\t": "\t", r"\0": "\0", r"\\": "\\"}
_FILE_ENDING = re.compile(
    r"(?i).*[\w)\]*]\.(txt|md|rst|log|html?|xml|pdf|docx?|xlsx?|[ct]sv|tab|(nd)?jsonl?|parquet|arrow"
    r"|feather|tar|tgz|zip|gz|zstd?|xz|bz2|py|ipynb)(\.\w+)?"
)
_GLOB = re.compile(r".*\w/\*+|[\w./-]*[^\W\d][\w./-]*(\*|\[\d[\d-]*\])[\w.*/-]*")
_ONE_WORD_PATH = re.compile(r"[\w.~*?:-]*([/\\][\w.*?-]*)+|[\w.*?-]+\.[a-zA-Z]\w{0,6}")


class Amount(click.ParamType):  # type: ignore[type-arg]
    """A whole number that may have a suffix, such as 2.5M or 10B."""

    name = "N"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        from decimal import Decimal

        text = str(value).lower().replace("_", "")
        match = re.fullmatch(r"(\d+(?:\.\d+)?(?:e\d\d?)?)([kmbgt]?)", text)
        if match is None:
            self.fail(f"{value!r} is not a number such as 5000, 2.5M or 10B")
        thousands = {"": 0, "k": 1, "m": 2, "b": 3, "g": 3, "t": 4}[match[2]]
        return int(Decimal(match[1]) * 1000**thousands)


def _all_of(*decorators: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _unescape(text: str) -> str:
    return re.sub(r"\\.", lambda escape: _ESCAPES.get(escape[0], escape[0]), text)


class JsonObject(click.ParamType):  # type: ignore[type-arg]
    """A JSON object, which becomes a dict. `example` is shown when something else is given."""

    name = "JSON"

    def __init__(self, example: str) -> None:
        self._example = example

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        with suppress(ValueError):
            parsed = json.loads(value)
            if parsed is None or isinstance(parsed, dict):
                return parsed
        self.fail(f"give a JSON object, such as '{self._example}'")


_STORAGE_OPTIONS = JsonObject('{"anon": true}')


def reading(format_flag: str = "--format") -> Decorator:
    """Adds the options for reading files, and passes them as one dict, `read`."""

    def gather(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> Any:
            read = {name: given.pop(f"read_{name}") for name in ReadKeywords.__annotations__}
            read["separator"] = read["separator"] and _unescape(read["separator"])
            return command(read=read, **given)

        return run

    def option(flag: str, help: str, **details: Any) -> Decorator:
        name = "format" if flag == format_flag else flag[2:].replace("-", "_")
        return click.option(flag, f"read_{name}", help=help, **details)

    return _all_of(
        option(
            format_flag,
            "The files' format; by default from their names.",
            type=click.Choice(FORMATS),
        ),
        option(
            "--field",
            "The JSON field or table column, or a path such as page.body.  [default: text]",
        ),
        option("--per-line", "Each line of a text file is a document.", is_flag=True),
        option("--separator", r"Text between documents, such as '\n\n'."),
        option("--charset", "The files' text encoding, if not UTF-8."),
        option(
            "--errors",
            "What to do with undecodable bytes.",
            type=click.Choice(ERROR_HANDLERS),
            default="strict",
        ),
        option("--keep-newlines", "Do not turn CRLF and CR into LF.", is_flag=True),
        option("--skip-bad", "Skip broken records, and count them.", is_flag=True),
        option(
            "--exclude",
            "Leave out these files, named as in .gitignore.",
            multiple=True,
            metavar="PATTERN",
        ),
        option("--storage-options", "For URLs: fsspec's options.", type=_STORAGE_OPTIONS),
        gather,
    )


def source_named(name: str) -> str:
    """Returns the encoding's name if `name` is one of OpenAI's models, and otherwise `name`."""
    is_a_name = re.fullmatch(r"[\w.:-]+", name) and not re.search(r"\.[a-z]+$", name)
    if not is_a_name or os.path.exists(name):
        return name
    try:
        encoding_name = encoding_name_for_model(name)
    except KeyError:
        return name
    is_snapshot = name.startswith("ft:") or re.search(r"-(\d{4}|\d{4}-\d\d-\d\d)$", name)
    family = re.sub(r"-(mini|nano|turbo)$", "", name)
    # Any other name only starts like a model's, and may be a folder that is missing.
    if not (is_snapshot or name in MODEL_TO_ENCODING or family in MODEL_TO_ENCODING):
        raise ValueError(
            f"{name} is no file or folder; if it is a model of OpenAI's, give -e {encoding_name}"
        )
    return encoding_name


def encoding(default: str | None = "r50k_base") -> Decorator:
    """Adds the options that name a tokenizer, and passes it loaded, as `encoding`."""

    def load(command: Command) -> Command:
        @functools.wraps(command)
        def run(
            encoding: str | None,
            pattern: str | None,
            eot_token: str | None,
            revision: str | None,
            subfolder: str | None,
            **given: Any,
        ) -> Any:
            from tokmill._loading.encodings import load_encoding

            loaded = encoding and load_encoding(
                source_named(encoding),
                pattern=pattern,
                eot_token=eot_token,
                revision=revision,
                subfolder=subfolder,
            )
            return command(encoding=loaded, **given)

        return run

    help = "A tokenizer: its name or its model's, a file, a folder or hf:org/model."
    return _all_of(
        click.option("-e", "--encoding", default=default, show_default=True, help=help),
        click.option("--pattern", help="For a rank file: a regex, or a name such as llama3."),
        click.option("--eot-token", help="The special token that ends a document."),
        click.option("--revision", help="For a model on the hub: a branch, a tag or a commit."),
        click.option("--subfolder", help="Where the tokenizer is, within a model's files."),
        load,
    )


def _all_or_these(_: object, __: object, tokens: tuple[str, ...]) -> Specials:
    return "all" if "all" in tokens else tokens


def _none_or_value(_: object, __: object, value: str) -> str | None:
    return None if value == "none" else value


def eot(default: str, help: str) -> Decorator:
    choice = click.Choice(["after", "before", "none"])
    return click.option(
        "--eot", type=choice, default=default, show_default=True, callback=_none_or_value, help=help
    )


allowed_special = click.option(
    "--allow-special",
    "allowed_special",
    multiple=True,
    metavar="TOKEN",
    callback=_all_or_these,
    help="Give this special token, or 'all', its own id in the text.",
)
add_special_tokens = click.option(
    "--add-special-tokens",
    is_flag=True,
    help="Add what the model puts around a text, such as its begin token.",
)
chat_template = click.option(
    "--chat-template",
    metavar="TEMPLATE",
    help="For conversations: 'plain', or Jinja text or its file.  [default: the tokenizer's own]",
)
kind = click.option(
    "--kind", type=click.Choice(KINDS), help="What the records are.  [default: by their keys]"
)
storage_options = click.option(
    "--storage-options", type=_STORAGE_OPTIONS, help="For URLs: fsspec's options."
)
files = click.argument("files", nargs=-1, required=True)
threads = click.option("--threads", type=click.IntRange(1), help="Cores to use.  [default: all]")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
dask = click.option("--dask", metavar="ADDRESS", help="Share the work through a Dask scheduler.")
progress = click.option(
    "--progress/--no-progress",
    default=None,
    callback=lambda _, __, shown: sys.stderr.isatty() if shown is None else shown,
    help="Show progress bars.  [default: in a terminal]",
)


@contextmanager
def executor_at(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    with import_extra("distributed", "dask", "--dask").Client(address) as client:
        yield client.get_executor(pure=False)


def texts_or_files(command: Command) -> Command:
    """Adds INPUTS, --text and --file, and passes `inputs`: a list of (is a file, value)."""

    @click.argument("arguments", nargs=-1, metavar="[TEXT_OR_FILE]...")
    @click.option(
        "-t", "--text", "texts", multiple=True, help="A text, even if a file has that name."
    )
    @click.option("-f", "--file", "paths", multiple=True, help="A file, folder, glob or URL.")
    @functools.wraps(command)
    def run(
        arguments: tuple[str, ...], texts: tuple[str, ...], paths: tuple[str, ...], **given: Any
    ) -> Any:
        inputs = [(_is_path(argument), argument) for argument in arguments]
        inputs += [(False, text) for text in texts] + [(True, path) for path in paths]
        inputs = [(is_file, value if is_file else as_typed(value)) for is_file, value in inputs]
        return command(inputs=inputs or [(True, "-")], **given)

    return run


def as_typed(argument: str) -> str:
    """Restores an argument's text. In an ASCII locale, Python gives its UTF-8 as surrogates."""
    return argument.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def _is_path(argument: str) -> bool:
    """Returns whether an argument names files rather than being a text.

    Raises if it looks like a path that does not exist, so that a typo is not encoded as text.
    """
    is_one_word = argument.split() == [argument]  # A sentence may begin with a URL.
    if argument == "-" or os.path.exists(argument) or (is_one_word and is_url(argument)):
        return True
    if len(argument) > 255 or "\n" in argument:
        return False
    is_only_questions = not argument.strip("?")
    is_pattern = glob.has_magic(argument) and not is_only_questions
    if is_pattern and next(glob.iglob(argument, recursive=True), None):
        return True
    has_letters = any(map(str.isalpha, argument))  # A fraction such as 1/2 is no path.
    folder = os.path.dirname(argument)
    is_in_a_folder = any(map(str.isalpha, folder)) and os.path.isdir(folder)
    is_like_a_path = (
        is_in_a_folder or _ONE_WORD_PATH.fullmatch(argument) or _GLOB.fullmatch(argument)
    )
    if _FILE_ENDING.fullmatch(argument) or (has_letters and is_like_a_path):
        raise FileNotFoundError(f"{argument}: no such file or folder; if it is a text, use --text")
    return False
