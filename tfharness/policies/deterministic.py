"""The policy that TD3 and DDPG train: an actor, and critics that users can ask."""

from __future__ import annotations

import numpy as np

from tfharness.config import DeterministicPolicyConfig
from tfharness.errors import SpaceError
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.normalizer import Normalizer
from tfharness.policies.network import HeadedNetwork, mlp_trunk
from tfharness.policies.neural import NeuralPolicy
from tfharness.rollout.actions import ActionCodec
from tfharness.rollout.policy import Step
from tfharness.spaces import Value
from tfharness.system import nest

MAX_COMBINATIONS = 1024


class QNetworks:
    """An actor and its critics, over normalized observations and boxes scaled to [-1, 1].

    For a hybrid action (P-DQN, Xiong et al. 2018), the actor proposes continuous values for every
    combination of the choices, and a critic has an output for each. The first critic then picks
    the combination. With no choices there is one combination, and this is plain TD3.
    """

    def __init__(self, policy: DeterministicPolicy, prefix: str) -> None:
        scope = policy.scope
        size = policy.observation_space.encoded_size
        self._width = policy.codec.continuous_size
        self._options = policy.combinations
        outputs = max(self._width * self._options, 1)
        self.actor = HeadedNetwork(
            scope, f"{prefix}actor", size, outputs, policy.trunk, output_gain=0.1
        )
        self.critics = [
            HeadedNetwork(
                scope, f"{prefix}critic_{i}", size + self._width, self._options, policy.trunk
            )
            for i in range(policy.config.critics)
        ]
        self.variables = [v for network in (self.actor, *self.critics) for v in network.variables]

    def q(self, critic: int, obs: Tensor, continuous: Tensor, option: Tensor) -> Tensor:
        """Returns one critic's value of each row's action, `[rows]`."""
        values, _ = self.critics[critic].step(tf.concat([obs, continuous], axis=1))
        if self._options == 1:
            return tf.reshape(values, [-1])
        return tf.reduce_sum(values * tf.one_hot(option, self._options), axis=1)

    def proposals(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """`[rows, options, width]` continuous values, and their `[rows, options]` Q-values."""
        rows, options, width = tf.shape(obs)[0], self._options, self._width
        proposed = tf.tanh(self.actor.step(obs)[0][:, : options * width])
        repeated = tf.reshape(tf.tile(obs, [1, options]), [-1, obs.shape.as_list()[1]])
        flat = tf.reshape(proposed, [rows * options, width])
        values = self.q(0, repeated, flat, tf.tile(tf.range(options), [rows]))
        return tf.reshape(proposed, [rows, options, width]), tf.reshape(values, [rows, options])

    def best(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """The greedy continuous values and combination."""
        if self._options == 1:
            continuous = tf.tanh(self.actor.step(obs)[0][:, : self._width])
            return continuous, tf.zeros(tf.shape(obs)[:1], tf.int32)
        proposed, values = self.proposals(obs)
        option = tf.argmax(values, axis=1, output_type=tf.int32)
        picked = tf.one_hot(option, self._options)[:, :, None]
        return tf.reduce_sum(proposed * picked, axis=1), option


class DeterministicPolicy(NeuralPolicy):
    """TD3's and DDPG's policy: an actor with no noise of its own, and its critics.

    Attributes:
        networks: The actor and the critics.
        normalizer: Normalizes the observations.
        combinations: How many combinations the action's choices have.
    """

    kind = "deterministic"
    config_type = DeterministicPolicyConfig
    config: DeterministicPolicyConfig

    def _build(self) -> None:
        scope, size = self.scope, self.observation_space.encoded_size
        self.codec = codec = ActionCodec(self.action_space)
        if not codec.bounded.all():
            raise SpaceError(f"TD3 and DDPG need actions with finite bounds, not {codec.space}.")
        self.combinations = int(min(np.prod(codec.counts, dtype=float), 2**62))
        if self.combinations > MAX_COMBINATIONS:
            raise SpaceError(
                f"The action's choices have {self.combinations:,} combinations; the limit of TD3 "
                f"and DDPG is {MAX_COMBINATIONS:,}. Use PPO."
            )
        self._choices = np.array(list(np.ndindex(*codec.counts)), np.int32)
        frozen = self.observation_space.one_hot_mask()
        self.normalizer = Normalizer(
            scope,
            "obs_norm",
            size,
            min_std=self.config.obs_min_std,
            clip=self.config.obs_clip,
            frozen=frozen,
        )
        self.trunk = self.network or mlp_trunk(self.config.hidden_sizes, self.config.activation)
        self.networks = QNetworks(self, "")

        obs = scope.placeholder("act/obs", [None, size])
        continuous = scope.placeholder("act/continuous", [None, codec.continuous_size])
        option = scope.placeholder("act/option", [None], np.int32)
        whitened = self.normalizer.normalize(obs)
        self._best = scope.function({"obs": obs}, self.networks.best(whitened))
        self._q = scope.function(
            {"obs": obs, "continuous": continuous, "option": option},
            [self.networks.q(i, whitened, continuous, option) for i in range(self.config.critics)],
        )

    def act_on_rows(
        self, obs: np.ndarray, state: np.ndarray, rng: np.random.RandomState | None
    ) -> Step:
        """Acts on encoded rows. `rng` goes unused, since noise is an `Exploration`'s job."""
        continuous, option = self._best(obs=obs)
        return Step(self.codec.decode(continuous, self._choices[option]), state, {})

    def q_values(self, obs: Value, actions: Value) -> np.ndarray:
        """Asks the critics about some candidate actions.

        Args:
            obs: One observation, or a batch with one for each candidate.
            actions: One action, a batch of them, or a list of them.

        Returns:
            Every critic's value of each candidate, `[critics, candidates]`.

        Raises:
            SpaceError: A value doesn't fit its space, or the two batches differ in size.
        """
        space = self.action_space
        if isinstance(actions, list) and actions and isinstance(actions[0], (tuple, dict)):
            actions = nest.stack([space.conform(action, "action") for action in actions])
        batch = space.batch_shape(actions, "actions")
        actions = space.conform(actions, "actions", batch)
        feeds = self.encode_actions(actions if batch else nest.take(actions, None))
        rows, candidates = self.encode_observations(obs)[0], len(feeds["option"])
        if len(rows) not in (1, candidates):
            raise SpaceError(
                f"Got {len(rows)} observations for {candidates} actions. Give 1 or as many."
            )
        return np.array(self._q(obs=np.broadcast_to(rows, (candidates, rows.shape[1])), **feeds))

    def encode_actions(self, actions: Value) -> dict[str, np.ndarray]:
        """Returns a batch of actions as the critics' `continuous` and `option` inputs."""
        continuous, choices = self.codec.encode(actions)
        option = np.zeros(len(choices), np.int32)
        for column, count in zip(choices.T, self.codec.counts):
            option = option * count + column
        return {"continuous": continuous, "option": option}

    def greedy_graph(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Adds the actor's action and the first critic's best choices to the graph."""
        continuous, option = self.networks.best(self.normalizer.normalize(obs))
        return continuous, tf.gather(self._choices, option) if self.codec.counts else None, state
