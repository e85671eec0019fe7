"""`Pendulum-v0`."""

from __future__ import annotations

from typing import Any

import numpy as np
from gym.envs import classic_control


class PendulumEnv(classic_control.PendulumEnv):
    """Unlike `Pendulum-v1`, it turns by its speed before that is limited."""

    def step(self, u: Any) -> tuple:
        """Apply a torque for one interval."""
        angle, speed = self.state
        torque = np.clip(u, -self.max_torque, self.max_torque)[0]
        # NumPy 1 took a float32 scalar times a Python number in float64.
        torque = self.last_u = np.float64(torque) if np.ndim(torque) == 0 else torque
        from_upright = (angle + np.pi) % (2 * np.pi) - np.pi
        cost = from_upright**2 + 0.1 * speed**2 + 0.001 * torque**2
        gravity = -3 * self.g / (2 * self.l) * np.sin(angle + np.pi)
        speed = speed + (gravity + 3.0 / (self.m * self.l**2) * torque) * self.dt
        limited = np.clip(speed, -self.max_speed, self.max_speed)
        self.state: np.ndarray = np.array([angle + speed * self.dt, limited])
        return self._get_obs(), -cost, False, {}
