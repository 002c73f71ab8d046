"""Imports of optional dependencies, with errors that say what to install."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str | None, purpose: str, package: str = "") -> Any:
    """Imports an optional module, or raises an error that says how to install it.

    `extra` is the tokmill extra that provides it, if any. `package` is its name for pip, if that
    differs from the module's.
    """
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = package or module.partition(".")[0]
        advice = f"pip install {package}" + (f", or tokmill's '{extra}' extra" if extra else "")
        raise ModuleNotFoundError(f"{purpose} needs {package}: {advice}", name=package) from error


def is_older(module: Any, release: tuple[int, ...]) -> bool:
    """Returns whether a module's version is below `release`.

    Every package that this is called for depends on packaging, so importing that is safe.
    """
    from packaging.version import Version

    return Version(module.__version__).release < release
