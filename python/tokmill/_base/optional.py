"""Imports what an extra provides, or says which extra that is."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str | None, purpose: str, package: str = "") -> Any:
    """`extra` is ours that brings it, if any. `package` is its name, if not the module's."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = package or module.partition(".")[0]
        cure = f"pip install {package}" + (f", or tokmill's '{extra}' extra" if extra else "")
        raise ModuleNotFoundError(f"{purpose} needs {package}: {cure}", name=package) from error


def is_older(module: Any, release: tuple[int, ...]) -> bool:
    """Every package that is asked about depends on packaging."""
    from packaging.version import Version

    return Version(module.__version__).release < release
