"""The policy that DQN trains: the legal action with the highest Q-value."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from tfharness.config import GreedyPolicyConfig
from tfharness.errors import SpaceError
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.distributions import masked
from tfharness.policies.network import HeadedNetwork
from tfharness.policies.observations import image_feeds
from tfharness.policies.trainable import TrainablePolicy
from tfharness.rollout.actions import ActionCodec
from tfharness.rollout.policy import State, Step
from tfharness.spaces import Value
from tfharness.system import nest


class GreedyPolicy(TrainablePolicy):
    """DQN's policy, for one Discrete action. Its state is its LSTM's, if it has one.

    Attributes:
        q_network: Gives each action's advantage and then, if it is dueling, the state's value.
    """

    kind = "greedy"
    config_type = GreedyPolicyConfig
    config: GreedyPolicyConfig

    def _build(self) -> None:
        scope = self.scope
        self.codec = ActionCodec(self.action_space)
        if len(self.codec.counts) != 1 or self.codec.continuous_size:
            raise SpaceError(
                f"DQN needs one Discrete action, not {self.action_space}. Use PPO or TD3."
            )
        self._build_inputs(self.layout.one_hot_mask())
        self.q_network = self.make_q_network("actor")
        self.state_size = self.q_network.state_size
        images = self.layout.image_placeholders(scope, "act")
        feeds = {"obs": scope.placeholder("act/obs", [None, self.input_size], self.layout.dtype)}
        if self.state_size:
            feeds["state"] = scope.placeholder("act/state", [None, self.state_size])
        outputs, state = self.q_network.step(
            self.features(feeds["obs"], images), feeds.get("state")
        )
        results = [self.as_q_values(outputs), *([state] if self.state_size else [])]
        self._forward = scope.function({**feeds, **image_feeds(images)}, results)

    def make_q_network(self, name: str) -> HeadedNetwork:
        """Builds a network like `q_network` under `name`."""
        outputs = self.codec.counts[0] + self.config.dueling
        return HeadedNetwork(
            self.scope, name, self.feature_size, outputs, self.trunk, self.config.lstm_size, 0.1
        )

    def as_q_values(self, outputs: Tensor) -> Tensor:
        """Returns each action's Q-value, from the outputs of such a network."""
        return tf.matmul(outputs, self.dueling_matrix) if self.config.dueling else outputs

    @property
    def dueling_matrix(self) -> np.ndarray:
        """Takes the mean off the advantages and adds the value (Wang et al. 2016)."""
        count = self.codec.counts[0]
        return np.vstack([np.eye(count) - 1 / count, np.ones(count)]).astype(np.float32)

    def q_values(self, obs: Value, state: State = None) -> np.ndarray:
        """Returns the value of every action, legal or not, for `obs` and the memory `state`.

        The shape is `[n]`, with a batch axis in front if `obs` has one.

        Raises:
            SpaceError: The observation doesn't fit its space.
        """
        rows = self.check_rows(obs, state, chooses=False)
        values = self.act_on_rows(rows.columns, rows.state, None, rows.images).extras["q_values"]
        return values if rows.batch else values[0]

    def act_on_rows(
        self,
        obs: np.ndarray,
        state: np.ndarray,
        rng: np.random.RandomState | None,
        images: Sequence[np.ndarray] = (),
        mask: np.ndarray | None = None,
    ) -> Step:
        """Acts on encoded rows, with no noise. `extras` has the `q_values`."""
        memory = {"state": state} if self.state_size else {}
        values, *states = self._forward(obs=obs, **memory, **image_feeds(images))
        scores = values if mask is None or nest.all_true(mask) else np.where(mask, values, -np.inf)
        action = self.codec.decode(values[:, :0], scores.argmax(axis=1)[:, None])
        return Step(action, states[0] if states else state, {"q_values": values})

    def greedy_graph(
        self, obs: Tensor, state: Tensor, images: Sequence[Tensor] = (), mask: Tensor = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Adds the best legal action to the graph."""
        outputs, state = self.q_network.step(self.features(obs, images), state)
        best = tf.argmax(masked(self.as_q_values(outputs), mask), axis=1, output_type=tf.int32)
        return outputs[:, :0], best[:, None], state
