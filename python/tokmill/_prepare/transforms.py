"""Inspects a user's `transform` before a run: the kind of its results, and a hash of its code."""

from __future__ import annotations

import copy
import dis
import functools
import hashlib
import io
import os
import pickle
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from tokmill._corpus.options import ReadOptions
from tokmill._corpus.reading import as_kind, last_line_start, read_batches
from tokmill._corpus.records import kind_of
from tokmill._corpus.sources import Source
from tokmill._corpus.stats import ReadStats
from tokmill._corpus.steps import Transform

_INSTALL_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_LOCKS = (type(threading.Lock()), type(threading.RLock()))


class _FirstResult(BaseException):
    """Stops reading at the first result. It is a BaseException, so that no handler catches it."""


@dataclass
class _WithFirstResult:
    """A transform that reuses the result of its first record.

    The user's function may keep state, so it must not see that record twice.
    """

    transform: Transform
    record: Any
    results: list[Any]  # empty once the result has been given

    def __call__(self, record: Any) -> Any:
        # A record with a NaN does not equal itself, but it prints alike.
        if self.results and (repr(record) == repr(self.record) or record == self.record):
            with suppress(IndexError):  # another thread had an equal record
                return self.results.pop()
        return self.transform(record)


def with_kind_of_results(sources: list[Source], options: ReadOptions, default: str) -> ReadOptions:
    """Returns `options` with the kind of the transform's first result that is not None."""
    steps = options.steps
    assert steps is not None
    assert steps.transform is not None
    transform = steps.transform

    def stop_at_a_result(record: Any) -> None:
        unchanged = copy.deepcopy(record)
        if (result := transform(record)) is not None:
            raise _FirstResult(unchanged, result)

    trial = replace(options, steps=replace(steps, transform=stop_at_a_result))
    try:
        for source in sources:
            with source.replayable():
                list(read_batches([source], trial, ReadStats(), last_line_start))
    except _FirstResult as found:
        record, result = found.args
        primed = replace(steps, transform=_WithFirstResult(transform, record, [result]))
        options = replace(options, steps=primed)
        return as_kind(options, kind_of(result, options, default))
    return as_kind(options, default)


def name_of(transform: Transform) -> str:
    named = getattr(transform, "func", transform)  # within a partial
    return str(getattr(named, "__name__", type(named).__name__))


def fingerprint_of(transform: Transform) -> str | None:
    """Returns a hash of a function's code, and of all the values and functions that it refers to.

    Installed packages count by name and version. Returns None if some value cannot be pickled.
    """
    digest = hashlib.sha256()
    try:
        _CodePickler(SimpleNamespace(write=digest.update)).dump(transform)
    except Exception:  # objects refuse to be pickled with errors of every kind
        return None
    return digest.hexdigest()[:16]


def _is_installed(module_name: str | None) -> bool:
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return False
    # A folder with no __init__.py has only a path, and a built-in module has neither.
    places = [
        getattr(module, "__file__", None),
        *getattr(module, "__path__", ()),
        _INSTALL_FOLDERS[0],
    ]
    path = next(filter(None, places))
    is_in_packages = "site-packages" in path or "dist-packages" in path
    return (
        is_in_packages
        or path.startswith(_INSTALL_FOLDERS)
        or module.__name__.startswith("tokmill.")
    )


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _imported_by(function: FunctionType) -> Iterator[ModuleType]:
    """Yields the modules that a function imports in its body."""
    for code in _codes_in(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with suppress(ImportError):
                    yield __import__(
                        step.argval, function.__globals__, None, names.argval, level.argval
                    )


def _environment_of(codes: list[CodeType], names: set[str]) -> dict[str, str]:
    """Returns the environment variables that the code names, if it reads the environment."""
    if not names & {"environ", "getenv"}:
        return {}
    texts = (each for code in codes for each in code.co_consts if isinstance(each, str))
    return {text: os.environ[text] for text in texts if text.isidentifier() and text in os.environ}


def _other_inputs_of(function: FunctionType, codes: list[CodeType], names: set[str]) -> list[Any]:
    """Returns what a function may depend on besides its globals."""
    arguments = sys.argv if "argv" in names else []
    return [vars(function), list(_imported_by(function)), _environment_of(codes, names), arguments]


class _CodePickler(pickle.Pickler):
    """A pickler that writes out the code of the user's own functions, classes and modules.

    Plain pickle writes only their names, and so would miss an edit.
    """

    def __init__(self, file: Any) -> None:
        super().__init__(file, protocol=4)
        self._seen: dict[int, Any] = {}  # The values are kept alive, so that no id is reused.
        self._names: set[str] = set()  # the names used by the functions so far
        self._described_names: dict[str, set[str]] = {}  # by module, which may import itself

    def persistent_id(self, value: Any) -> Any:
        if type(value) in (set, frozenset):  # A set's order differs between processes.
            return [sorted(value, key=repr)]
        if isinstance(value, str):  # Pickle's output depends on which equal strings are shared.
            return [value.encode(errors="surrogatepass")]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, (staticmethod, classmethod, property)):
            return [getattr(value, "__func__", None), getattr(value, "fget", None)]
        if isinstance(value, (io.IOBase, *_LOCKS)):
            return [getattr(value, "name", None)]
        is_wrapper = isinstance(value, functools._lru_cache_wrapper)
        if not (is_wrapper or isinstance(value, (FunctionType, type, ModuleType))):
            return None
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        is_closure = bool(getattr(value, "__closure__", None))
        if (_is_installed(module) and not is_closure) or id(value) in self._seen:
            package = sys.modules.get(str(module).partition(".")[0])
            name = getattr(value, "__qualname__", None)
            return [module, name, str(getattr(package, "__version__", ""))]
        if isinstance(value, ModuleType):
            return self._parts_of_module(value)
        self._seen[id(value)] = value
        return [value.__wrapped__] if is_wrapper else self._parts_of(value)

    def _parts_of_module(self, module: ModuleType) -> list[Any]:
        """Returns a module's source and the members in use.

        `getattr` could reach any of the source.
        """
        described = self._described_names.setdefault(module.__name__, set())
        used = {
            name: member for name, member in vars(module).items() if name in self._names - described
        }
        described.update(used)
        file = getattr(module, "__file__", None)
        return [Path(file).read_bytes() if file else None, dict(sorted(used.items()))]

    def _parts_of(self, value: FunctionType | type) -> list[Any]:
        if isinstance(value, type):
            own = {
                name: member
                for name, member in vars(value).items()
                if (callable(member) or not name.startswith(("__", "_abc")))
                and not name.startswith("__annotate")
            }
            return [own, value.__bases__]
        codes = list(_codes_in(value.__code__))
        is_own = not _is_installed(value.__module__)
        names = {name for code in codes for name in code.co_names}
        self._names |= {part for name in names for part in name.split(".")}
        used = value.__globals__ if is_own else {}
        return [
            value.__code__,
            value.__defaults__,
            value.__kwdefaults__,
            [cell.cell_contents for cell in value.__closure__ or ()],
            {name: used[name] for name in sorted(names) if name in used},
            _other_inputs_of(value, codes, names) if is_own else [],
        ]
