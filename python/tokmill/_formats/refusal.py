"""What is not reproduced exactly is refused by name, and never loaded approximately."""

from typing import NoReturn


def refuse(what: str, package: str = "tokenizers") -> NoReturn:
    raise ValueError(f"tokmill does not reproduce {what}; use the {package} package for this one")
