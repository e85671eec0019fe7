"""Changing a library when the program imports it, and no sooner."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any, Callable

Hook = Callable[[Any], object]


def after_import(name: str, hook: Hook) -> None:
    """Call `hook` with the module `name` as soon as that is imported, or now if it has been."""
    if name in sys.modules:
        hook(sys.modules[name])
        return
    if _WATCHER not in sys.meta_path:
        sys.meta_path.insert(0, _WATCHER)
    _WATCHER.hooks.setdefault(name, []).append(hook)


def wrap(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """A decorator that replaces `owner.name` with a function that takes the original first."""

    def replace(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*args: object, **kwargs: object) -> object:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, wrapped)

    return replace


class _Watcher:
    def __init__(self) -> None:
        self.hooks: dict[str, list[Hook]] = {}
        self._asking: set[str] = set()

    def find_spec(self, name: str, *args: object) -> importlib.machinery.ModuleSpec | None:
        if name not in self.hooks or name in self._asking:
            return None
        self._asking.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._asking.remove(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for hook in _WATCHER.hooks.pop(name, []):
            hook(sys.modules[name])


_WATCHER = _Watcher()


def public_names(module: ModuleType) -> dict[str, Any]:
    """Everything in `module` whose name has no leading underscore."""
    return {name: getattr(module, name) for name in dir(module) if not name.startswith("_")}
