"""Modules that a library has dropped, put together from tables and loaded on first use."""

from __future__ import annotations

import copyreg
import functools
import importlib
import importlib.machinery
import sys
from types import ModuleType
from typing import Any, Iterable, Mapping, Union

from tfharness.tf1.probe.hooks import after_import

ON_THE_REFERENCE = "run the program with `tfharness run --tf 1.15`"


class MissingNameError(AttributeError):
    """The program needs something that isn't put back. The message holds the cure."""


class Names:
    """Names that lie elsewhere. Nothing is imported until one is used.

    Args:
        path: a module, or `module:attribute`.
        names: those to take, each as `name` or `old_name=name`. By default, all are taken.
    """

    def __init__(self, path: str, names: str = "") -> None:
        self._path = path
        pairs = (word.partition("=") for word in names.split())
        self._names = {old: new or old for old, _, new in pairs}

    def __getitem__(self, name: str) -> Any:
        if self._names and name not in self._names:
            raise KeyError(name)
        try:
            return _follow(resolve(self._path), self._names.get(name, name))
        except AttributeError:
            raise KeyError(name) from None

    def __iter__(self) -> Any:
        if self._names:
            return iter(self._names)
        holder = resolve(self._path)
        return iter(getattr(holder, "__all__", None) or dir(holder))


Source = Union[str, Names, Mapping[str, object]]


class Restored(ModuleType):
    """A module whose names come from `sources`. The first that has a name gives it."""

    def __init__(self, name: str, sources: Iterable[Source]) -> None:
        super().__init__(name)
        self.__path__ = []
        self.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
        self._sources = [Names(one) if isinstance(one, str) else one for one in sources]

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [name for name in dir(self) if name[0] != "_" and _is_there(self, name)]
        path = f"{self.__name__}.{name}"
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        if path in _RESTORED:
            return _RESTORED[path]
        for source in self._sources:
            try:
                vars(self)[name] = source[name]
                return vars(self)[name]
            except KeyError:
                continue
        raise MissingNameError(gone(path))

    def __dir__(self) -> list[str]:
        inner = (path.rpartition(".") for path in _RESTORED)
        names = {name for parent, _, name in inner if parent == self.__name__}
        for source in self._sources:
            names.update(source)
        return sorted(names)


def provide(name: str, *sources: Source) -> Restored:
    """Make `import NAME` give a module with the names of `sources`, in place of any real one."""
    module = _RESTORED[name] = Restored(name, sources)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    parent, _, child = name.rpartition(".")
    if parent and parent not in _RESTORED:
        after_import(parent, lambda package: setattr(package, child, module))
    return module


def provide_all(prefix: str, table: Mapping[str, list[Source]]) -> None:
    """Provide each module of a table. Packages between them that it doesn't list are empty."""
    for path, sources in table.items():
        parts = path.split(".")
        for end in range(1, len(parts)):
            if ".".join([prefix, *parts[:end]]) not in _RESTORED:
                provide(".".join([prefix, *parts[:end]]))
        provide(f"{prefix}.{path}".rstrip("."), *sources)


def add_missing(module: str, *sources: Names | Mapping[str, object]) -> None:
    """Give a real module, when it is imported, those names of `sources` that it lacks."""

    def add(target: ModuleType) -> None:
        fall_back = vars(target).get("__getattr__")

        def find(name: str) -> object:
            for source in sources:
                try:
                    return source[name]
                except KeyError:
                    continue
            if fall_back is None:
                raise AttributeError(f"module {module!r} has no attribute {name!r}")
            return fall_back(name)

        vars(target)["__getattr__"] = find

    after_import(module, add)


def resolve(path: str) -> Any:
    """Import `module`, or the module of `module:attribute` and get that."""
    module, _, attribute = path.partition(":")
    return _follow(importlib.import_module(module), attribute)


def gone(path: str) -> str:
    """The message for a name that isn't put back."""
    shown = path.replace("tensorflow.", "tf.", 1)
    cure = f"Replace it with {_REPLACEMENTS[shown]}, or" if shown in _REPLACEMENTS else "Instead,"
    library = "TF 2" if path.startswith("tensorflow") else "today's libraries"
    return (
        f"{shown} is gone from {library}, and `tfharness run` doesn't put it back. "
        f"{cure} {ON_THE_REFERENCE}."
    )


#: What does the job of some names that aren't put back.
_REPLACEMENTS = {
    "tf.contrib.cudnn_rnn": "tf.contrib.rnn.LSTMBlockFusedCell",
    "tf.contrib.distribute": "tf.distribute",
    "tf.contrib.image": "tf.image",
    "tf.contrib.lite": "tf.lite",
}
_RESTORED: dict[str, Restored] = {}


def _follow(holder: object, attribute: str) -> Any:
    return functools.reduce(getattr, filter(None, attribute.split(".")), holder)


def _is_there(module: ModuleType, name: str) -> bool:
    try:
        return hasattr(module, name)
    except ImportError:  # of a library that the program may not need
        return False


class _Finder:
    """Serves the restored modules, and makes `import a.b` give any module that `a.b` names."""

    def find_spec(self, name: str, *args: object) -> importlib.machinery.ModuleSpec | None:
        module: object = _RESTORED.get(name)
        parent, _, child = name.rpartition(".")
        package = sys.modules.get(parent)
        if module is None and isinstance(package, Restored):
            try:
                module = getattr(package, child)
            except MissingNameError as error:
                raise ImportError(str(error), name=name) from None
        if not isinstance(module, ModuleType):
            return None
        return alias_spec(name, module)


def alias_spec(name: str, module: ModuleType) -> importlib.machinery.ModuleSpec:
    """What a finder returns to have `import NAME` give a module that exists."""
    return importlib.machinery.ModuleSpec(name, _Alias(), loader_state=module)  # type: ignore[arg-type]


class _Alias:
    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, empty: Any) -> None:
        sys.modules[empty.__name__] = empty.__spec__.loader_state


def pickle_by_name(kind: type) -> None:
    """Let cloudpickle save such a module, which it meets in the globals of a function."""
    copyreg.pickle(kind, lambda module: (importlib.import_module, (module.__name__,)))


_FINDER = _Finder()
pickle_by_name(Restored)
