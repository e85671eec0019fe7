"""The old ids, and the old arguments of `register`."""

from __future__ import annotations

import importlib.util
import re
from typing import Any, Callable

import gym
from gym.envs import registration

from tfharness.tf1.probe.hooks import after_import, wrap

_OURS = "tfharness.tf1.gym"
#: Each old id, today's id whose settings it shares, and its class if that is another.
_OLD_IDS = {
    "Pendulum-v0": ("Pendulum-v1", f"{_OURS}.control:PendulumEnv"),
    "FrozenLake-v0": ("FrozenLake-v1", None),
    "FrozenLake8x8-v0": ("FrozenLake8x8-v1", None),
    "BipedalWalker-v2": ("BipedalWalker-v3", f"{_OURS}.walker:BipedalWalker"),
    "BipedalWalkerHardcore-v2": ("BipedalWalkerHardcore-v3", f"{_OURS}.walker:BipedalWalker"),
}
_TIME_LIMIT_TAG = "wrapper_config.TimeLimit.max_episode_steps"
_ATARI_ID = re.compile(r"([A-Za-z]+?)(-ram)?(Deterministic|NoFrameskip)?-v([04])")


def put_back() -> None:
    """Register the old ids, and have `make` wrap an environment in nothing but its time limit."""
    spec = registration.EnvSpec
    spec.timestep_limit = property(
        lambda self: self.max_episode_steps,
        lambda self, steps: setattr(self, "max_episode_steps", steps),
    )
    spec.tags = property(lambda self: {_TIME_LIMIT_TAG: self.max_episode_steps})
    spec._entry_point = property(lambda self: self.entry_point)
    spec._kwargs = property(lambda self: self.kwargs)
    spec._env_name = property(lambda self: self.name)
    spec.trials, spec.max_episode_seconds = 100, None

    @wrap(spec, "make")
    def _make(make: Callable[..., object], self: Any, **kwargs: object) -> object:
        self.order_enforce = False  # with that wrapper, `env.env.state = x` would miss
        return make(self, **kwargs)

    @wrap(registration.EnvRegistry, "register")
    def _register(register: Callable[..., None], self: Any, id: str, **options: Any) -> None:
        limit = options.pop(
            "timestep_limit", (options.pop("tags", None) or {}).get(_TIME_LIMIT_TAG)
        )
        for unused in ("tags", "trials", "local_only", "max_episode_seconds"):
            options.pop(unused, None)
        options["max_episode_steps"] = options.get("max_episode_steps") or limit
        register(self, id, **{**options, "kwargs": options.get("kwargs") or {}})

    for name in ("make", "spec"):

        @wrap(registration.EnvRegistry, name)
        def _look_up(look_up: Any, self: Any, path: str, **kwargs: object) -> object:
            _register_if_atari(path)
            return look_up(self, path, **kwargs)

    for old, (new, entry_point) in _OLD_IDS.items():
        model = gym.spec(new)
        settings = ("max_episode_steps", "reward_threshold", "kwargs")
        options = {name: getattr(model, name) for name in settings}
        gym.register(old, entry_point=entry_point or model.entry_point, **options)
    gym.register("Blackjack-v0", entry_point="gym.envs.toy_text:BlackjackEnv")
    gym.register("NChain-v0", entry_point=f"{_OURS}.tables:NChainEnv", max_episode_steps=1000)
    gym.register("Taxi-v2", entry_point=f"{_OURS}.tables:TaxiEnv", max_episode_steps=200)
    after_import("gym.envs.classic_control", _use_doubles)
    after_import("gym.envs.toy_text", _put_back_sizes)
    after_import("gym.envs.box2d", _start_with_an_episode)


def _use_doubles(classic_control: Any) -> None:
    from tfharness.tf1.gym import doubles

    doubles.put_back(classic_control)


def _put_back_sizes(toy_text: Any) -> None:
    for kind in (toy_text.FrozenLakeEnv, toy_text.TaxiEnv):
        kind.nS = property(lambda env: env.observation_space.n)
        kind.nA = property(lambda env: env.action_space.n)


def _start_with_an_episode(box2d: Any) -> None:
    """These reset themselves when they were made, and so moved their random streams on."""
    for kind in (box2d.LunarLander, box2d.BipedalWalker):

        @wrap(kind, "__init__")
        def _init(init: Callable[..., None], env: Any, *args: object, **kwargs: object) -> None:
            init(env, *args, **kwargs)
            env.reset()


def _register_if_atari(id: str) -> None:
    found = _ATARI_ID.fullmatch(id)
    if not found or id in gym.envs.registry.env_specs or not importlib.util.find_spec("ale_py"):
        return
    from tfharness.tf1.gym import atari

    atari.register(id, *found.groups())
