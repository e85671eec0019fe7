"""The policy that PPO trains: an MLP or an LSTM that gives a distribution over actions."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from tfharness.config import StochasticPolicyConfig
from tfharness.errors import SpaceError
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.distributions import ActionDistribution, split_outputs
from tfharness.policies.network import HeadedNetwork
from tfharness.policies.observations import image_feeds
from tfharness.policies.trainable import TrainablePolicy
from tfharness.rollout.actions import ActionCodec
from tfharness.rollout.policy import State, Step
from tfharness.spaces import Value


class StochasticPolicy(TrainablePolicy):
    """PPO's policy: Gaussians over an action's boxes, and categoricals over its choices.

    Its state is one row: the LSTM's h and c, the previous action, the previous reward. Each is
    there only if the config asks for it. The last two join the observation as `inputs`.

    Attributes:
        actor_network: Gives the continuous actions' means, then each choice's logits.
        input_size: The width of the inputs.
        lstm_width: How many columns of the state are the LSTM's.
    """

    kind = "stochastic"
    config_type = StochasticPolicyConfig
    config: StochasticPolicyConfig

    def _build(self) -> None:
        scope, config = self.scope, self.config
        self.codec = codec = ActionCodec(self.action_space, config.rescale_actions)
        one_hot = [self.layout.one_hot_mask()]
        if config.use_prev_action:
            one_hot.append(self.action_space.one_hot_mask())
        if config.use_prev_reward:
            one_hot.append(np.array([False]))
        self._build_inputs(np.concatenate(one_hot))
        self.reads_reward = config.use_prev_reward
        self._choice_columns = [
            slice(end - count, end) for count, end in zip(codec.counts, np.cumsum(codec.counts))
        ]

        self.actor_network = HeadedNetwork(
            scope,
            "actor",
            self.feature_size,
            codec.continuous_size + sum(codec.counts),
            self.trunk,
            config.lstm_size,
            output_gain=0.01,
            cell=self.cell,
        )
        self.lstm_width = self.actor_network.state_size
        self.state_size = self.lstm_width + self.input_size - self.layout.size
        self.log_std = scope.variable("actor/log_std", np.zeros(codec.continuous_size))

        images = self.layout.image_placeholders(scope, "act")
        feeds = {
            "inputs": scope.placeholder("act/inputs", [None, self.input_size], self.layout.dtype)
        }
        if self.lstm_width:
            feeds["state"] = scope.placeholder("act/state", [None, self.lstm_width])
        outputs, state = self.actor_network.step(
            self.features(feeds["inputs"], images), feeds.get("state")
        )
        memory = [state] if self.lstm_width else []
        self._forward = scope.function(
            {**feeds, **image_feeds(images)}, [outputs, tf.exp(self.log_std), *memory]
        )

    def probabilities(self, obs: Value, state: State = None, *, mask: Value = None) -> np.ndarray:
        """Returns the chance of each value of each choice. An illegal one's is 0.

        Args:
            obs: An observation, or a batch of them.
            state: The memory, as `act` takes it.
            mask: The legal choices, as `act` takes them.

        Returns:
            `[n]` for `Discrete(n)`. Several choices follow one another, as in a mask. There is
            a batch axis in front if `obs` has one.

        Raises:
            SpaceError: The action has no choices, or an argument doesn't fit.
        """
        if not self.codec.counts:
            raise SpaceError(f"The action {self.action_space} has no choices. Use mean_and_std.")
        rows = self.check_rows(obs, state, mask)
        outputs = self._run(rows.columns, rows.state, rows.images)[0]
        logits = self._logits(outputs, rows.mask).astype(float)
        chances = np.empty_like(logits)
        for columns in self._choice_columns:
            weights = np.exp(logits[:, columns] - logits[:, columns].max(axis=1, keepdims=True))
            chances[:, columns] = weights / weights.sum(axis=1, keepdims=True)
        chances = self.masks.in_own_order(chances)
        return chances if rows.batch else chances[0]

    def mean_and_std(self, obs: Value, state: State = None) -> tuple[np.ndarray, np.ndarray]:
        """Returns the Gaussian that continuous actions are drawn from, before they are clipped.

        Args:
            obs: An observation, or a batch of them.
            state: The memory, as `act` takes it.

        Returns:
            The mean and the standard deviation in the action's own units, each `[n]` with all
            boxes side by side. There is a batch axis in front if `obs` has one.

        Raises:
            SpaceError: The action has no Box, or the observation doesn't fit.
        """
        codec = self.codec
        if not codec.continuous_size:
            raise SpaceError(f"The action {self.action_space} has no Box. Use probabilities.")
        rows = self.check_rows(obs, state, chooses=False)
        outputs, std, *_ = self._run(rows.columns, rows.state, rows.images)
        mean = codec.centre + codec.radius * outputs[:, : codec.continuous_size]
        std = np.tile(codec.radius * std, (len(mean), 1))
        return (mean, std) if rows.batch else (mean[0], std[0])

    def distribution(self, outputs: Tensor, mask: Tensor = None) -> ActionDistribution:
        """Returns the distribution that the actor's `outputs` stand for, in the graph."""
        codec = self.codec
        return ActionDistribution(outputs, self.log_std, codec.continuous_size, codec.counts, mask)

    def inputs(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Returns what the networks are fed, from encoded observations and states."""
        if self.state_size == self.lstm_width:
            return obs
        return np.concatenate([obs, state[:, self.lstm_width :]], axis=1)

    def act_on_rows(
        self,
        obs: np.ndarray,
        state: np.ndarray,
        rng: np.random.RandomState | None,
        images: Sequence[np.ndarray] = (),
        mask: np.ndarray | None = None,
    ) -> Step:
        """Acts on encoded rows. `extras` has the `outputs`, `continuous` and `choices`."""
        outputs, std, *memory = self._run(obs, state, images)
        continuous = outputs[:, : self.codec.continuous_size]
        logits = self._logits(outputs, mask)
        if rng is not None and self.codec.continuous_size:
            continuous = continuous + std * rng.standard_normal(continuous.shape).astype(np.float32)
        if rng is not None and self.codec.counts:
            logits = logits + rng.gumbel(size=logits.shape)  # whose argmax is a sample
        choices = np.empty((len(obs), len(self.codec.counts)), np.int32)
        for index, columns in enumerate(self._choice_columns):
            choices[:, index] = logits[:, columns].argmax(axis=1)

        action = self.codec.decode(continuous, choices)
        if self.config.use_prev_action:
            memory.append(self.action_space.encode(action))
        if self.config.use_prev_reward:
            memory.append(np.zeros((len(obs), 1), np.float32))
        state = np.concatenate(memory, axis=1) if memory else state
        return Step(
            action, state, {"outputs": outputs, "continuous": continuous, "choices": choices}
        )

    def greedy_graph(
        self, obs: Tensor, state: Tensor, images: Sequence[Tensor] = (), mask: Tensor = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Adds the mean action and the likeliest legal choices to the graph."""
        inputs = tf.concat([obs, tf.cast(state[:, self.lstm_width :], obs.dtype)], axis=1)
        outputs, memory = self.actor_network.step(
            self.features(inputs, images), state[:, : self.lstm_width]
        )
        mean, *logits = split_outputs(outputs, self.codec.continuous_size, self.codec.counts, mask)
        choices = [tf.argmax(part, axis=1, output_type=tf.int32) for part in logits]
        return mean, tf.stack(choices, axis=1) if choices else None, memory

    def _run(
        self, obs: np.ndarray, state: np.ndarray, images: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """The actor's outputs, the noise's spread, and the LSTM's next state if there is one."""
        feeds = image_feeds(images)
        if self.lstm_width:
            feeds["state"] = state[:, : self.lstm_width]
        return self._forward(inputs=self.inputs(obs, state), **feeds)

    def _logits(self, outputs: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        logits = outputs[:, self.codec.continuous_size :]
        return np.where(mask, logits, -np.inf) if mask is not None and mask.size else logits
