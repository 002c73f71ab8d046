"""What is not reproduced exactly is refused, never loaded approximately."""

from typing import NoReturn


def refuse(what: str) -> NoReturn:
    raise ValueError(
        f"tokmill does not reproduce {what}. It reads byte-level BPE; "
        "use the tokenizers package for this one"
    )
