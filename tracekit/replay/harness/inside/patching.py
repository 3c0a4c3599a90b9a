"""Wraps a library's function as soon as that library is imported, and never imports it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

SERVERS = "_TRACEKIT_SERVERS"  # set for as long as the process is under test

_MARK = "_tracekit_under_test"
_wrappers: dict[str, dict[str, Callable[..., Any]]] = {}  # by module, and by name within it


def around(*targets: str) -> Callable[[Callable[..., Any]], None]:
    """A target is `module:name`. The decorated function gets the original as its first argument."""

    def register(wrapper: Callable[..., Any]) -> None:
        for target in targets:
            module, _, name = target.partition(":")
            _wrappers.setdefault(module, {})[name] = wrapper

    return register


def apply() -> None:
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    for name in _wrappers.keys() & sys.modules.keys():
        _patch(sys.modules[name], in_use=True)


def _patch(module: ModuleType, in_use: bool) -> None:
    for path, wrapper in _wrappers.get(getattr(module, "__name__", ""), {}).items():
        outer, _, name = path.rpartition(".")
        owner: Any = getattr(module, outer, None) if outer else module
        original = owner and getattr(owner, name, None)  # not every version has it
        if original is None or hasattr(original, _MARK):
            continue
        replacement = _while_under_test(wrapper, original)
        setattr(owner, name, replacement)
        if in_use and owner is module:
            rebind(original, replacement)


def rebind(old: object, new: object) -> None:
    """In every module that took its own reference, with `import` or `from ... import`."""
    for module in list(sys.modules.values()):
        known = vars(module) if type(module) is ModuleType else {}
        known.update({name: new for name, value in list(known.items()) if value is old})


def _while_under_test(wrapper: Callable[..., Any], original: Any) -> Callable[..., Any]:
    @wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        if SERVERS in os.environ:
            return wrapper(original, *args, **kwargs)
        return original(*args, **kwargs)

    setattr(replacement, _MARK, True)
    return replacement


class _PatchOnImport:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _wrappers or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                _patch(module, in_use=False)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


_finder = _PatchOnImport()
