"""The policy that SAC trains: a Gaussian through a tanh, and critics that users can ask."""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np

from tfharness.errors import SpaceError
from tfharness.graph.compat import Tensor, tf
from tfharness.policies.deterministic import DeterministicPolicy
from tfharness.policies.observations import image_feeds
from tfharness.rollout.policy import Step

LOG_STD_RANGE = -20.0, 2.0


class SquashedPolicy(DeterministicPolicy):
    """SAC's policy. Its actor gives each number's mean, and then the log of each one's spread."""

    kind = "squashed"
    outputs_per_number = 2

    def sample(
        self, features: Tensor, noise: Tensor, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Returns the actions from -1 to 1 for standard normal `noise`, and their log density."""
        mean, log_std = tf.split(
            self.networks.actor.step(features, training=training)[0], 2, axis=1
        )
        log_std = tf.minimum(tf.maximum(log_std, LOG_STD_RANGE[0]), LOG_STD_RANGE[1])
        drawn = mean + tf.exp(log_std) * noise
        log_slope = 2 * (math.log(2) - drawn - tf.nn.softplus(-2 * drawn))  # of the tanh
        log_density = -0.5 * (noise**2 + math.log(2 * math.pi)) - log_std - log_slope
        return tf.tanh(drawn), tf.reduce_sum(log_density, axis=1)

    def act_on_rows(
        self,
        obs: np.ndarray,
        state: np.ndarray,
        rng: np.random.RandomState | None,
        images: Sequence[np.ndarray] = (),
        mask: np.ndarray | None = None,
    ) -> Step:
        """Acts on encoded rows: with `rng` a sample, and without it the squashed mean."""
        shape = len(obs), self.codec.continuous_size
        noise = np.zeros(shape) if rng is None else rng.standard_normal(shape)
        continuous = self._act(obs=obs, noise=noise.astype(np.float32), **image_feeds(images))
        return Step(self.codec.decode(continuous, np.zeros((len(obs), 0), np.int32)), state, {})

    def _build_acting(self, feeds: dict[str, Tensor], features: Tensor) -> None:
        if self.codec.counts:
            raise SpaceError(
                f"SAC needs Box actions, not {self.action_space}. Use DQN, TD3 or PPO."
            )
        noise = self.scope.placeholder("act/noise", [None, self.codec.continuous_size])
        self._act = self.scope.function({**feeds, "noise": noise}, self.sample(features, noise)[0])
