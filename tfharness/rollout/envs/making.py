"""Making an environment from its id, from "module:function", or from a function."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterator, Mapping, Union

from tfharness.errors import ConfigError, EnvError
from tfharness.system.quiet import silenced
from tfharness.system.versions import metadata

#: An object with the API of gym or gymnasium. It needn't subclass either's `Env`.
GymEnv = Any
EnvSource = Union[str, Callable[..., GymEnv]]
EnvKwargs = Mapping[str, Any]

#: A package that lists a function here gets to register its ids when one is unknown.
_ENTRY_POINTS = "gym.envs"
#: Packages that register ids and list no such function, with what all their ids have in them.
_UNLISTED_PACKAGES = {"pybullet_envs_gymnasium": "Bullet", "pybullet_envs": "Bullet"}


class EnvConfig(dict):
    """The one argument of an environment that was written for RLlib.

    Its indices are always 0, since no result may depend on the number of workers.
    """

    worker_index = 0
    vector_index = 0
    num_workers = 0
    remote = False


def gym_libraries() -> Iterator[ModuleType]:
    """Yields gymnasium, then gym, if they are installed. Each is imported only when reached."""
    for name in ("gymnasium", "gym"):
        try:
            with silenced():  # gym prints a notice
                library = importlib.import_module(name)
        except ImportError:
            continue
        yield library


def make_env(source: EnvSource, env_kwargs: EnvKwargs | None = None) -> GymEnv:
    """Makes one from a function, an id that gymnasium or gym knows, or "module:function"."""
    env_kwargs = env_kwargs or {}
    if callable(source):
        return _call_factory(source, env_kwargs)
    if not isinstance(source, str):
        raise EnvError(
            f"Expected an environment's id or a function that makes one, not a "
            f"{type(source).__name__}. Several copies are needed, so pass `lambda: MyEnv()`."
        )
    module, colon, name = source.rpartition(":")
    if colon and not all(module.split(".")):
        raise EnvError(
            f"Can't make {source!r}: {module!r} isn't a module's name. Write it as `import` "
            "does, as in my_package.my_env:MyEnv."
        )
    if _names_factory(module, name):
        return _call_factory(_import_factory(module, name), env_kwargs)
    return _make_registered(source, env_kwargs)


def name_of(source: object) -> str | None:
    """Returns an id, or "module:name" for a class or a function. A lambda has none."""
    if isinstance(source, str):
        module, _, name = source.rpartition(":")
        if not _names_factory(module, name):
            return source
        source = _import_factory(module, name)
    factory: Any = getattr(source, "make", source)
    if not getattr(factory, "__name__", "").isidentifier():
        return None
    module = factory.__module__
    if module == "__main__":  # other programs know a script by its file's name
        module = Path(getattr(sys.modules[module], "__file__", module)).stem
    return f"{module}:{factory.__qualname__}"


def check_env_kwargs(env_kwargs: EnvKwargs | None) -> dict[str, Any]:
    """Returns the arguments as a dict, or raises a `ConfigError` if they aren't one."""
    if env_kwargs is not None and not isinstance(env_kwargs, Mapping):
        raise ConfigError(f"env_kwargs must be a dict, not a {type(env_kwargs).__name__}.")
    return dict(env_kwargs or {})


def registry_of(library: ModuleType) -> dict[str, Any]:
    """Returns a library's environment specs, by id."""
    registry = library.envs.registration.registry
    return getattr(registry, "env_specs", registry)


def _make_registered(env_id: str, env_kwargs: EnvKwargs) -> GymEnv:
    module, _, name = env_id.rpartition(":")
    reasons = []
    if module and module not in _UNLISTED_PACKAGES:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise EnvError(f"Can't make {env_id!r}: {error}.") from None
    for library in gym_libraries():
        if name not in registry_of(library):
            _register_installed_envs(name)
        # gym's own checker fails under NumPy 2, and ours does the same job.
        has_checker = hasattr(library.wrappers, "env_checker") or library.__name__ == "gymnasium"
        options = {"disable_env_checker": True} if has_checker else {}
        try:
            return library.make(name, **{**options, **env_kwargs})
        except (library.error.Error, ImportError, ValueError) as error:
            reasons.append(str(error))
        except TypeError as error:
            raise EnvError(f"Can't make {env_id!r}: {error!s:.300}") from error
    raise EnvError(f"Can't make {env_id!r}: {reasons[0] if reasons else 'pip install gymnasium'}")


def _register_installed_envs(env_id: str) -> None:
    for module, sign in _UNLISTED_PACKAGES.items():
        if sign in env_id:
            with contextlib.suppress(ImportError, AttributeError), silenced():  # for another gym
                importlib.import_module(module)
                return
    # Python's versions disagree on `metadata.entry_points`, and not on this.
    listed = [point for package in metadata.distributions() for point in package.entry_points]
    for entry_point in (point for point in listed if point.group == _ENTRY_POINTS):
        # Another package's missing dependency is no reason to fail.
        with contextlib.suppress(ImportError), silenced():
            register = entry_point.load()
            if callable(register):
                register()


def _names_factory(module: str, name: str) -> bool:
    """After a module comes a class or a function, or an id that importing the module registers."""
    if not (module and all(module.split(".")) and name.isidentifier()):
        return False
    with contextlib.suppress(ImportError):
        if not hasattr(importlib.import_module(module), name):
            ids = [env_id for library in gym_libraries() for env_id in registry_of(library)]
            return not any(env_id.rpartition("-v")[0] == name or env_id == name for env_id in ids)
    return True


def _import_factory(module: str, name: str) -> Callable[..., GymEnv]:
    try:
        factory = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise EnvError(f"Can't make '{module}:{name}': {error}.") from None
    if not callable(factory):
        raise EnvError(f"Can't make '{module}:{name}': it isn't a class or a function.")
    return factory


def _call_factory(factory: Callable[..., GymEnv], env_kwargs: EnvKwargs) -> GymEnv:
    """Passes the arguments by name, or else all in one, as RLlib does."""
    try:
        signature = inspect.signature(factory)
    except ValueError:  # compiled code may have none
        return factory(**env_kwargs)
    try:
        signature.bind(**env_kwargs)
    except TypeError as error:
        first = next(iter(signature.parameters), None)
        if first in ("env_config", "config") and first not in env_kwargs:
            return factory(EnvConfig(env_kwargs))
        name = getattr(factory, "__name__", type(factory).__name__)
        raise EnvError(
            f"Can't make {name}: {error}. Give its arguments as env_kwargs, or with --env-arg."
        ) from None
    return factory(**env_kwargs)
