"""Making an environment from its id, from "module:function", or from a function."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any, Callable, Iterator, Union

from tfharness.errors import EnvError
from tfharness.system.quiet import silenced

#: An object with the API of gym or gymnasium. It needn't subclass either's `Env`.
GymEnv = Any
EnvSource = Union[str, Callable[..., GymEnv]]


def gym_libraries() -> Iterator[ModuleType]:
    """Yields gymnasium, then gym, if they are installed. Each is imported only when reached."""
    for name in ("gymnasium", "gym"):
        try:
            with silenced():  # gym prints a notice
                library = importlib.import_module(name)
        except ImportError:
            continue
        yield library


def make_env(source: EnvSource) -> GymEnv:
    """From a function, an id that gymnasium or gym knows, or "module:function"."""
    if callable(source):
        return source()
    if not isinstance(source, str):
        raise EnvError(
            f"Expected an environment's id or a function that makes one, not a "
            f"{type(source).__name__}. Several copies are needed, so pass `lambda: MyEnv()`."
        )
    module, _, name = source.rpartition(":")
    if module and name.isidentifier():
        return _import_factory(module, name)()
    reasons = []
    for library in gym_libraries():
        # gym's own checker fails under NumPy 2, and ours does the same job.
        has_checker = hasattr(library.wrappers, "env_checker") or library.__name__ == "gymnasium"
        try:
            return library.make(source, **({"disable_env_checker": True} if has_checker else {}))
        except (library.error.Error, ImportError, ValueError) as error:
            reasons.append(str(error))
    raise EnvError(f"Can't make {source!r}: {reasons[0] if reasons else 'pip install gymnasium'}")


def _import_factory(module: str, name: str) -> Callable[..., GymEnv]:
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise EnvError(f"Can't make '{module}:{name}': {error}.") from None
