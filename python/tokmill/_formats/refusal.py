"""What is not reproduced exactly is refused by name, and never loaded approximately."""

import re
from pathlib import Path
from typing import NoReturn

from tokmill._base.stored import refuse_lfs_pointer


def refuse(what: str, package: str = "tokenizers") -> NoReturn:
    raise ValueError(f"tokmill does not reproduce {what}; use the {package} package for this one")


def refuse_other_kinds(path: Path) -> None:
    """Goes by the file's start alone, since a GGUF file can be huge."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        head = file.read(4096)
    refuse_lfs_pointer(head, path)
    if head.startswith(b"GGUF") and b"\0" in head[4:8]:
        raise ValueError(
            f"{path} is a GGUF file, which holds only part of a tokenizer; "
            "load the tokenizer.json of the model that it was made from"
        )
    if re.search(rb"(?m)^\[(PAD|UNK|CLS)\]\r?$", head):
        refuse("the WordPiece model, whose vocabulary this is")
