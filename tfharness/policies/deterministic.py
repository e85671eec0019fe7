"""The policy that TD3 and DDPG train: an actor, and critics that users can ask."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from tfharness.config import DeterministicPolicyConfig
from tfharness.errors import SpaceError
from tfharness.graph.compat import Tensor, tf
from tfharness.policies.network import HeadedNetwork
from tfharness.policies.observations import image_feeds
from tfharness.policies.trainable import TrainablePolicy
from tfharness.rollout.actions import ActionCodec
from tfharness.rollout.policy import Step
from tfharness.spaces import Value
from tfharness.system import nest

MAX_COMBINATIONS = 1024
_ILLEGAL_COST = 1e30


class QNetworks:
    """An actor and its critics, over an observation's features and boxes scaled to [-1, 1].

    For a hybrid action (P-DQN, Xiong et al. 2018), the actor proposes continuous values for every
    combination of the choices, and a critic has an output for each. The first critic then picks
    the combination. With no choices there is one combination, and this is plain TD3.
    """

    def __init__(self, policy: DeterministicPolicy, prefix: str) -> None:
        scope, trunk = policy.scope, policy.trunk
        self._size = size = policy.feature_size
        self._width = policy.codec.continuous_size
        self._options = policy.combinations
        self._counts = policy.codec.counts
        self._policy = policy
        self._outputs = max(self._width * self._options, 1) * policy.outputs_per_number
        self.actor = self.make_actor(f"{prefix}actor")
        self.critics = [
            HeadedNetwork(scope, f"{prefix}critic_{i}", size + self._width, self._options, trunk)
            for i in range(policy.config.critics)
        ]
        self.variables = [v for network in (self.actor, *self.critics) for v in network.variables]

    def make_actor(self, name: str) -> HeadedNetwork:
        """Builds a network like the actor under `name`."""
        policy = self._policy
        return HeadedNetwork(
            policy.scope, name, self._size, self._outputs, policy.trunk, output_gain=0.1
        )

    def q(
        self,
        critic: int,
        features: Tensor,
        continuous: Tensor,
        option: Tensor,
        training: bool = False,
    ) -> Tensor:
        """Returns one critic's value of each row's action, `[rows]`."""
        inputs = tf.concat([features, continuous], axis=1)
        inputs.set_shape([None, self._size + self._width])
        values, _ = self.critics[critic].step(inputs, training=training)
        if self._options == 1:
            return tf.reshape(values, [-1])
        return tf.reduce_sum(values * tf.one_hot(option, self._options), axis=1)

    def proposals(self, features: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """Returns `[rows, options, width]` continuous values, and `[rows, options]` Q-values."""
        rows = tf.shape(features)[0]
        options, width = self._options, self._width
        proposed = tf.tanh(self.actor.step(features, training=training)[0][:, : options * width])
        repeated = tf.reshape(tf.tile(features, [1, options]), [-1, self._size])
        flat = tf.reshape(proposed, [rows * options, width])
        values = self.q(0, repeated, flat, tf.tile(tf.range(options), [rows]))
        return tf.reshape(proposed, [rows, options, width]), tf.reshape(values, [rows, options])

    def best(self, features: Tensor, mask: Tensor = None) -> tuple[Tensor, Tensor]:
        """Returns the continuous values and the combination that the first critic likes best."""
        if self._options == 1:
            continuous = tf.tanh(self.actor.step(features)[0][:, : self._width])
            return continuous, tf.zeros(tf.shape(features)[:1], tf.int32)
        proposed, values = self.proposals(features)
        if mask is not None:
            illegal_choices = tf.matmul(1 - mask, self._values_in_combinations())
            values -= _ILLEGAL_COST * illegal_choices
        option = tf.argmax(values, axis=1, output_type=tf.int32)
        picked = tf.one_hot(option, self._options)[:, :, None]
        return tf.reduce_sum(proposed * picked, axis=1), option

    def _values_in_combinations(self) -> np.ndarray:
        """`[mask's width, options]`: 1 where a combination has that value of that choice."""
        combinations = np.array(list(np.ndindex(*self._counts)))
        parts = [np.eye(count)[column].T for count, column in zip(self._counts, combinations.T)]
        return np.concatenate(parts).astype(np.float32)


class DeterministicPolicy(TrainablePolicy):
    """TD3's and DDPG's policy: an actor with no noise of its own, and its critics.

    Attributes:
        networks: The actor and the critics.
        combinations: How many combinations the action's choices have.
    """

    kind = "deterministic"
    config_type = DeterministicPolicyConfig
    config: DeterministicPolicyConfig
    outputs_per_number = 1

    def _build(self) -> None:
        scope = self.scope
        self.codec = codec = ActionCodec(self.action_space)
        if not codec.bounded.all():
            raise SpaceError(
                f"TD3, DDPG and SAC need actions with finite bounds, not {codec.space}."
            )
        self.combinations = int(min(np.prod(codec.counts, dtype=float), 2**62))
        if self.combinations > MAX_COMBINATIONS:
            raise SpaceError(
                f"The action's choices have {self.combinations:,} combinations; the limit of TD3 "
                f"and DDPG is {MAX_COMBINATIONS:,}. Use PPO."
            )
        # The choices that each combination stands for.
        self._choices = np.array(list(np.ndindex(*codec.counts)), np.int32)
        self._build_inputs(self.layout.one_hot_mask())
        self.networks = QNetworks(self, "")

        obs = scope.placeholder("act/obs", [None, self.input_size], self.layout.dtype)
        images = self.layout.image_placeholders(scope, "act")
        seen = {"obs": obs, **image_feeds(images)}
        features = self.features(obs, images)
        masking = {}
        if self.takes_mask:
            masking["mask"] = scope.placeholder("act/mask", [None, self.masks.width])
        self._build_acting({**seen, **masking}, features)
        continuous = scope.placeholder("act/continuous", [None, codec.continuous_size])
        option = scope.placeholder("act/option", [None], np.int32)
        self._q = scope.function(
            {**seen, "continuous": continuous, "option": option},
            [self.networks.q(i, features, continuous, option) for i in range(self.config.critics)],
        )

    def _build_acting(self, feeds: dict[str, Tensor], features: Tensor) -> None:
        self._best = self.scope.function(feeds, self.networks.best(features, feeds.get("mask")))

    def act_on_rows(
        self,
        obs: np.ndarray,
        state: np.ndarray,
        rng: np.random.RandomState | None,
        images: Sequence[np.ndarray] = (),
        mask: np.ndarray | None = None,
    ) -> Step:
        """Acts on encoded rows. `rng` goes unused, since noise is an `Exploration`'s job."""
        feeds = image_feeds(images)
        if self.takes_mask:
            legal = np.ones((len(obs), self.masks.width)) if mask is None else mask
            feeds["mask"] = legal.astype(np.float32)
        continuous, option = self._best(obs=obs, **feeds)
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
        candidates = len(feeds["option"])
        rows = self.check_rows(obs, chooses=False)
        if len(rows.columns) not in (1, candidates):
            raise SpaceError(
                f"Got {len(rows.columns)} observations for {candidates} actions. Give 1 or as many."
            )
        for name, seen in {"obs": rows.columns, **image_feeds(rows.images)}.items():
            feeds[name] = np.broadcast_to(seen, (candidates, *seen.shape[1:]))
        return np.array(self._q(**feeds))

    def encode_actions(self, actions: Value) -> dict[str, np.ndarray]:
        """Returns a batch of actions as the critics' `continuous` and `option` inputs."""
        continuous, choices = self.codec.encode(actions)
        option = np.zeros(len(choices), np.int32)
        for column, count in zip(choices.T, self.codec.counts):
            option = option * count + column
        return {"continuous": continuous, "option": option}

    def greedy_graph(
        self, obs: Tensor, state: Tensor, images: Sequence[Tensor] = (), mask: Tensor = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Adds the actor's action and the first critic's best legal choices to the graph."""
        continuous, option = self.networks.best(self.features(obs, images), mask)
        return continuous, tf.gather(self._choices, option) if self.codec.counts else None, state
