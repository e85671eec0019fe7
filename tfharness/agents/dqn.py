"""DQN (Mnih et al. 2015), with double Q, dueling heads, n-step returns, priorities and memory."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from tfharness.agents.off_policy import OffPolicyAgent
from tfharness.agents.starting import StartingPoint
from tfharness.config import DQNConfig
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.distributions import masked
from tfharness.graph.optimizers import Adam, TargetNetworks
from tfharness.policies.greedy import GreedyPolicy
from tfharness.policies.network import HeadedNetwork
from tfharness.rollout.batch import Batch
from tfharness.rollout.exploration import EpsilonGreedy, Exploration
from tfharness.rollout.priorities import Priorities
from tfharness.rollout.replay import NEXT_MASK, Sequences
from tfharness.schedules import Schedule, value_at
from tfharness.spaces import Value
from tfharness.system import nest

#: The share of a batch's mean error that one update adds to every Q-value.
_BIAS_RATE = 0.1


class DQN(OffPolicyAgent):
    """Deep Q-learning, for one Discrete action.

    It takes `env`, `config`, `exploration`, `seed`, `workers`, `ray`, `network`, `encoder` and
    `env_kwargs` as `OffPolicyAgent` does. By default it explores with an epsilon that falls from 1
    to 0.05 in the first 10,000 steps.
    """

    algorithm = "dqn"
    config_type = DQNConfig
    policy_type = GreedyPolicy
    config: DQNConfig
    policy: GreedyPolicy

    def value(self, obs: Value, *, mask: Value = None) -> float | np.ndarray:
        """Returns the highest legal Q-value, as at an episode's start.

        Args:
            obs: An observation, or a batch of them.
            mask: The legal choices, if they aren't part of the observation.

        Returns:
            A number, or `[rows]` for a batch.

        Raises:
            SpaceError: The observation or the mask doesn't fit its space.
        """
        rows = self.policy.check_rows(obs, mask=mask)
        values = np.atleast_2d(self.policy.q_values(obs))
        best = np.where(rows.mask if rows.mask.size else True, values, -np.inf).max(axis=1)
        return best if rows.batch else float(best[0])

    def default_exploration(self) -> Exploration:
        """Returns epsilon-greedy, which starts low for a policy that plays its own warm-up."""
        return EpsilonGreedy(
            Schedule.linear(1.0, 0.05, 10_000) if self.config.random_warmup else 0.05
        )

    def build_updates(self) -> list[Adam]:
        """The network learns the rewards plus the target's value of the best legal next action."""
        policy, config = self.policy, self.config
        network, target = policy.q_network, policy.make_q_network("target_actor")
        encoder, target_encoder = (
            policy.encoder_network,
            policy.make_encoder_network("target_encoder"),
        )
        self.targets = TargetNetworks(
            self.scope, [(target, network), *([(target_encoder, encoder)] if encoder else [])]
        )
        self._priorities = Priorities(config.replay_capacity, config.priority_exponent)
        count = policy.codec.counts[0]

        features = policy.features(*self.next_obs.tensors, encoder_network=target_encoder)
        next_q = chooser = self._next_q_values(target, features)
        if config.double_q:
            chooser = self._next_q_values(network, policy.features(*self.next_obs.tensors))
        mask = self.feed("next_mask", None, count) if policy.takes_mask else None
        best = tf.one_hot(tf.argmax(masked(chooser, mask), axis=1), count)
        next_value = tf.reduce_sum(next_q * best, axis=1)
        self.target = tf.stop_gradient(
            self.feed("reward", None) + self.feed("discount", None) * next_value
        )

        q = self._q_values(
            network, policy.features(*self.obs.tensors, training=True), 0, training=True
        )
        taken = tf.one_hot(self.feed("action", None, dtype=np.int32), count)
        error = self.target - tf.reduce_sum(q * taken, axis=1)
        weight = self.feed("weight", None)
        # The head's bias takes up the errors' mean. If the layers did, they would carry it on to
        # unseen states, and under negative rewards the policy would shun those.
        mean_error = tf.stop_gradient(tf.reduce_sum(weight * error) / tf.reduce_sum(weight))
        # Huber's loss would discount the rare large errors, such as a fall's, which teach the most.
        loss = 0.5 * tf.reduce_mean(weight * tf.square(error - mean_error))
        penalties = network.layers.penalty, policy.encoder_penalty
        loss = tf.add_n([loss, *(penalty for penalty in penalties if penalty is not None)])

        trained = [*network.trainable, *(encoder.trainable if encoder else ())]
        adam = Adam(self.scope, "actor_adam", trained, max_grad_norm=config.max_grad_norm)
        step = adam.minimize(loss, self.feed("learning_rate"))
        with tf.control_dependencies([step, loss]):
            shift = network.head.bias.assign_add(
                _BIAS_RATE * mean_error * tf.ones(network.head.output_size)
            )
        self._step = self.function(
            (loss, tf.abs(error), self.targets.follow(config.tau, after=[shift]))
        )
        return [adam]

    def note_transition(self) -> None:
        """Gives the new transition a priority."""
        self._priorities.add()

    def update(self, rng: np.random.RandomState) -> Mapping[str, float]:
        """Takes one step on transitions drawn by priority, and gives them their new priorities."""
        config = self.config
        importance = value_at(config.importance_exponent, self.steps)
        starts, weights = self._priorities.sample(config.batch_size, rng, importance)
        if config.lstm_size or config.n_steps > 1:
            length = config.max_seq_len if config.lstm_size else config.n_steps
            rows, values = self._n_step_values(self.replay.sequences(starts, length))
        else:
            steps = self.replay[starts]
            rows, values = np.arange(len(starts)), self._values(steps, steps, steps.reward, 1)
        values.update(
            weight=weights[rows], learning_rate=value_at(config.learning_rate, self.steps)
        )
        loss, errors, _ = self.run(self._step, values)
        self._priorities.update(starts, np.bincount(rows, errors) / np.bincount(rows))
        return {"q_loss": loss}

    def _n_step_values(self, sequences: Sequences) -> tuple[np.ndarray, dict[str, Any]]:
        """Returns the sequence of each step that is learned from, and what to feed for them all.

        An LSTM learns from every step of a sequence, and an MLP from the first.
        """
        config, (steps, seq_lens, state) = self.config, sequences
        time = np.arange(steps.reward.shape[1] if config.lstm_size else 1)
        rows, first = np.nonzero(time < seq_lens[:, None])
        last = np.minimum(first + config.n_steps, seq_lens[rows]) - 1
        ahead = np.arange(steps.reward.shape[1]) - first[:, None]
        discounts = config.gamma ** np.abs(ahead) * ((ahead >= 0) & (ahead < config.n_steps))
        rewards = (steps.reward[rows] * discounts).sum(axis=1)
        values = self._values(steps[rows, first], steps[rows, last], rewards, last - first + 1)
        if config.lstm_size:
            # The memory needs every observation on the way to those that are reached.
            whole = nest.map_leaves(
                lambda a, b: np.concatenate([a[:, :1], b], axis=1), steps.obs, steps.next_obs
            )
            reached = nest.take(whole, np.arange(len(time) + 1) <= seq_lens[:, None])
            offsets = np.cumsum(seq_lens + 1) - seq_lens
            values.update(state=state, seq_lens=seq_lens, reached=offsets[rows] + last)
            values.update(self.next_obs.values(reached))
        return rows, values

    def _values(
        self, first: Batch, last: Batch, rewards: np.ndarray, count: np.ndarray | int
    ) -> dict[str, Any]:
        """Returns what to feed for runs of `count` steps, from `first` to `last`."""
        policy = self.policy
        return {
            **self.obs.values(first.obs),
            **self.next_obs.values(last.next_obs),
            "action": policy.codec.encode(first.action)[1][:, 0],
            "reward": rewards,
            # A timeout isn't an end, so only termination cuts off the future.
            "discount": self.config.gamma**count * ~last.terminated,
            "next_mask": policy.masks.combine(last.next_obs, last.extras.get(NEXT_MASK), len(last)),
        }

    def _q_values(
        self, network: HeadedNetwork, features: Tensor, more_steps: int, training: bool = False
    ) -> Tensor:
        if not self.config.lstm_size:
            return self.policy.as_q_values(network.step(features, training=training)[0])
        state = self.feed("state", None, network.state_size)
        seq_lens = self.feed("seq_lens", None, dtype=np.int32) + more_steps
        longest = self.config.max_seq_len + more_steps
        return self.policy.as_q_values(
            network.over_sequences(features, state, seq_lens, longest, training)
        )

    def _next_q_values(self, network: HeadedNetwork, features: Tensor) -> Tensor:
        values = self._q_values(network, features, 1)
        return (
            tf.gather(values, self.feed("reached", None, dtype=np.int32))
            if self.config.lstm_size
            else values
        )

    def _trained_networks(self) -> list[HeadedNetwork]:
        return [self.policy.q_network]

    @classmethod
    def _settings_to_train_on(cls, start: StartingPoint) -> dict[str, Any]:
        return {**super()._settings_to_train_on(start), "learning_rate": 1e-4}

    def _get_state(self) -> dict[str, Any]:
        return {**super()._get_state(), "priorities": self._priorities.get_state()}

    def _set_state(self, state: Mapping[str, Any]) -> None:
        super()._set_state(state)
        if state["replay"] is not None and state["replay"]["capacity"] == self.replay.capacity:
            self._priorities.set_state(state["priorities"])
        else:
            self._priorities.add(len(self.replay))
