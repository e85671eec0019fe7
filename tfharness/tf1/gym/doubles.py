"""The classic control tasks observed in float64 until gym 0.19, and programs' numbers follow it."""

from __future__ import annotations

import math
from typing import Any, Callable

import numpy as np

from tfharness.tf1.probe.hooks import wrap


def put_back(classic_control: Any) -> None:
    """Have each task observe its state as it is."""
    for kind in (classic_control.CartPoleEnv, classic_control.MountainCarEnv):
        _observe_state(kind)
    car = classic_control.Continuous_MountainCarEnv
    car.step = _drive
    _observe_state(car)
    classic_control.PendulumEnv._get_obs = lambda env: np.array(
        [np.cos(env.state[0]), np.sin(env.state[0]), env.state[1]]
    )

    def observe_acrobot(env: Any) -> np.ndarray:
        first, second, *speeds = env.state
        return np.array([np.cos(first), np.sin(first), np.cos(second), np.sin(second), *speeds])

    def reset_acrobot(env: Any, *, seed: int | None = None, **options: Any) -> object:
        super(classic_control.AcrobotEnv, env).reset(seed=seed)
        env.state = env.np_random.uniform(-0.1, 0.1, 4)
        return (env._get_ob(), {}) if options.get("return_info") else env._get_ob()

    classic_control.AcrobotEnv._get_ob = observe_acrobot
    classic_control.AcrobotEnv.reset = reset_acrobot


def _observe_state(kind: type) -> None:
    @wrap(kind, "step")
    def _step(step: Callable[..., Any], env: Any, action: object) -> tuple:
        _, *rest = step(env, action)
        return (np.array(env.state), *rest)

    @wrap(kind, "reset")
    def _reset(reset: Callable[..., Any], env: Any, **options: Any) -> object:
        reset(env, **options)
        return (np.array(env.state), {}) if options.get("return_info") else np.array(env.state)


def _drive(car: Any, action: Any) -> tuple:
    """A step of the continuous mountain car. Today's rounds its state to float32."""
    position, velocity = car.state
    push = float(np.ravel(action)[0])
    velocity += min(max(push, -1.0), 1.0) * car.power - 0.0025 * math.cos(3 * position)
    velocity = min(max(velocity, -car.max_speed), car.max_speed)
    position = min(max(position + velocity, car.min_position), car.max_position)
    if position == car.min_position:
        velocity = max(velocity, 0.0)
    done = bool(position >= car.goal_position and velocity >= car.goal_velocity)
    car.state = np.array([position, velocity])
    return car.state, 100.0 * done - 0.1 * push**2, done, {}
