"""Taking the ids that this process has registered to workers, which start with none of them."""

from __future__ import annotations

import contextlib
import copy
import sys
import warnings
from typing import Any, Callable, Generic, TypeVar

import cloudpickle

from tfharness.errors import EnvError
from tfharness.rollout.envs.making import gym_libraries, registry_of

_Made = TypeVar("_Made")


class WithRegistry(Generic[_Made]):
    """Calls `make` in a worker as if that had this process's gym and gymnasium registries.

    The spec of `source` is always used, if that is an id. The others are unpacked only when
    `make` meets an unknown id, since unpacking one may import its package.
    """

    def __init__(self, make: Callable[..., _Made], source: object) -> None:
        self._make = make
        self._named = source if isinstance(source, str) else None
        self._specs: dict[tuple[str, str], bytes] = {}
        for name in ("gymnasium", "gym"):
            specs = registry_of(sys.modules[name]) if name in sys.modules else {}
            for env_id, spec in specs.items():
                with contextlib.suppress(Exception):  # the worker will say that it is unknown
                    self._specs[name, env_id] = cloudpickle.dumps(_without_main(spec))

    def __call__(self, *arguments: object) -> _Made:
        """Returns what `make` does."""
        with warnings.catch_warnings():
            # A package registers its ids once more when the worker imports it.
            warnings.filterwarnings("ignore", ".*Overriding environment")
            self._register([key for key in self._specs if key[1] == self._named])
            try:
                return self._make(*arguments)
            except Exception as error:
                kinds = {kind.__name__ for kind in type(error).__mro__}
                if "UnregisteredEnv" not in kinds and not isinstance(error, EnvError):
                    raise
            self._register(list(self._specs))
            return self._make(*arguments)

    def _register(self, keys: list[tuple[str, str]]) -> None:
        libraries = gym_libraries()
        while keys:
            library = next(libraries, None)
            if library is None:
                return
            for name, env_id in keys:
                if name == library.__name__:
                    with contextlib.suppress(ImportError):
                        registry_of(library)[env_id] = cloudpickle.loads(self._specs[name, env_id])
            keys = [key for key in keys if key[0] != library.__name__]


def _without_main(spec: Any) -> Any:
    """A worker has another `__main__`, so a class that is named in it must travel itself."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        spec = copy.copy(spec)
        spec.entry_point = getattr(sys.modules["__main__"], spec.entry_point.partition(":")[2])
    return spec
