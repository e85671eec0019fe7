"""Everything that differs between gymnasium and the versions of gym."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any

from tfharness.errors import EnvError
from tfharness.toolkit import gym_libraries

ENV_ID = "DeepMimic-v0"


def library() -> Any:
    """gymnasium, or gym where that is all there is."""
    for found in gym_libraries():
        return found
    raise EnvError("Neither gymnasium nor gym is installed: pip install gymnasium")


def register() -> None:
    """Register with gymnasium, and with gym if it is loaded: importing it would print a notice.

    For a gym that is imported later, the `gym.envs` entry point calls this again.
    """
    next(gym_libraries(), None)
    for name, factory in (("gymnasium", "DeepMimicEnv"), ("gym", "make_for_gym")):
        if f"{name}.envs.registration" in sys.modules:
            registration = importlib.import_module(f"{name}.envs.registration")
            registry = getattr(registration.registry, "env_specs", registration.registry)
            if ENV_ID not in registry:
                # gym 0.26's checker fails under NumPy 2.
                unchecked = name == "gym" and isinstance(registration.registry, dict)
                options = {"disable_env_checker": True} if unchecked else {}
                registration.register(ENV_ID, entry_point=f"deepmimic.sim.env:{factory}", **options)


def vector_env_class() -> type:
    """The class that gymnasium's vector wrappers ask for, or `object` before gymnasium 1.0."""
    vector = getattr(library(), "vector", None)
    return vector.VectorEnv if vector and hasattr(vector, "VectorWrapper") else object


def vector_metadata(autoreset: bool | str) -> dict[str, object]:
    """How a vector environment resets itself, as gymnasium's wrappers read it from 1.1 on."""
    modes = getattr(getattr(library(), "vector", None), "AutoresetMode", None)
    if modes is None:
        return {}
    names = {True: "SAME_STEP", False: "DISABLED", "next_step": "NEXT_STEP"}
    return {"autoreset_mode": modes[names[autoreset]]}


def adapt_to_gym(env: Any) -> Any:
    """`env` as a `gym.Env`, in the API of the installed gym."""
    import gym

    old_api = tuple(map(int, gym.__version__.split(".")[:2])) < (0, 26)

    class GymEnv(gym.Env):
        metadata = env.metadata
        render_mode = env.render_mode
        observation_space, action_space = (
            gym.spaces.Box(box.low, box.high) for box in (env.observation_space, env.action_space)
        )
        _next_seed = None

        def __reduce__(self) -> tuple[object, ...]:
            return adapt_to_gym, (env,), vars(self)  # so that a copy gets an `env` of its own

        def seed(self, seed: int | None = None) -> None:
            self._next_seed = seed

        def reset(self, *, seed: Any = None, return_info: bool = False, options: Any = None) -> Any:
            if seed is None:
                seed = self._next_seed
            self._next_seed = None
            obs, info = env.reset(seed=seed, options=options)
            return obs if old_api and not return_info else (obs, info)

        def step(self, action: Any) -> Any:
            obs, reward, terminated, truncated, info = result = env.step(action)
            info = {**info, "TimeLimit.truncated": truncated}
            return (obs, reward, terminated or truncated, info) if old_api else result

        def render(self, mode: str = "rgb_array") -> Any:
            return env.render()

        def close(self) -> None:
            env.close()

    return GymEnv()
