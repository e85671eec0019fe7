"""What TD3 and SAC have in common: critics that learn from their targets, and an actor on top."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfharness.agents.off_policy import OffPolicyAgent
from tfharness.agents.starting import StartingPoint
from tfharness.graph.compat import Operation, Tensor, tf
from tfharness.graph.optimizers import Adam, TargetNetworks
from tfharness.policies.deterministic import DeterministicPolicy, QNetworks
from tfharness.policies.network import HeadedNetwork
from tfharness.rollout.batch import Batch
from tfharness.schedules import value_at
from tfharness.spaces import Value

#: An imitating actor gives up this many times the values' size to avoid a squared distance of 1.
_IMITATION_WEIGHT = 2.0


class ActorCriticAgent(OffPolicyAgent):
    """An off-policy agent whose actor climbs its critics' values.

    An encoder learns from the critics' loss alone, and has a target of its own.
    """

    policy: DeterministicPolicy

    def value(self, obs: Value, *, mask: Value = None) -> float | np.ndarray:
        """Returns the lowest of the critics' values of the policy's own action.

        Args:
            obs: An observation, or a batch of them.
            mask: The legal choices, if they aren't part of the observation.

        Returns:
            A number, or `[rows]` for a batch.

        Raises:
            SpaceError: The observation or the mask doesn't fit its space.
        """
        values = self.policy.q_values(obs, self.policy.act(obs, mask=mask).action).min(axis=0)
        is_batch = self.policy.observation_space.batch_shape(obs, "observation")
        return values if is_batch else float(values[0])

    def build_targets(self) -> None:
        """Makes `target_networks`, `target_encoder` and `targets`."""
        policy = self.policy
        self.target_networks = QNetworks(policy, "target_")
        self.target_encoder = policy.make_encoder_network("target_encoder")
        pairs: list[tuple[Any, Any]] = [(self.target_networks, policy.networks)]
        pairs += [(self.target_encoder, policy.encoder_network)] if self.target_encoder else []
        self.targets = TargetNetworks(self.scope, pairs)
        self._first_actor = None
        if self.config.imitation_updates:
            self._first_actor = policy.networks.make_actor("first_actor")
            self._keep_first = TargetNetworks(
                self.scope, [(self._first_actor, policy.networks.actor)]
            ).copy

    def critic_step(self, next_values: Tensor) -> tuple[Adam, Tensor, Operation]:
        """Returns the critics' optimizer, loss and step, towards the reward plus `next_values`."""
        policy = self.policy
        self.target = tf.stop_gradient(
            self.feed("reward", None) + self.feed("discount", None) * next_values
        )
        action = self.feed("continuous", None, policy.codec.continuous_size)
        option = self.feed("option", None, dtype=np.int32)
        features = policy.features(*self.obs.tensors, training=True)
        losses = [policy.encoder_penalty]
        trained = []
        for index, critic in enumerate(policy.networks.critics):
            value = policy.networks.q(index, features, action, option, training=True)
            losses += [tf.reduce_mean(tf.square(value - self.target)), critic.layers.penalty]
            trained += critic.trainable
        trained += policy.encoder_network.trainable if policy.encoder_network else []
        optimizer = Adam(
            self.scope, "critic_adam", trained, max_grad_norm=self.config.max_grad_norm
        )
        loss = tf.add_n([part for part in losses if part is not None])
        return optimizer, loss, optimizer.minimize(loss, self.feed("critic_learning_rate"))

    def actor_penalties(self, features: Tensor, values: Tensor) -> Tensor:
        """Returns the actor's own regularizers, and the cost of straying from the first actor.

        New critics are wrong about actions that they haven't seen, and would lead a good actor
        there (Fujimoto and Gu 2021).
        """
        actor = self.policy.networks.actor
        penalty = 0.0 if actor.layers.penalty is None else actor.layers.penalty
        if self._first_actor is None:
            return penalty
        ours, first = (tf.tanh(network.step(features)[0]) for network in (actor, self._first_actor))
        scale = _IMITATION_WEIGHT * tf.stop_gradient(tf.reduce_mean(tf.abs(values)))
        return penalty + self.feed("imitation") * scale * tf.reduce_mean(tf.square(ours - first))

    def values_of(self, batch: Batch) -> dict[str, Any]:
        """Returns what to feed for a batch, and the settings of this update."""
        config = self.config
        actor_waits = self.updates < config.critic_warmup_updates
        return {
            **self.obs.values(batch.obs),
            **self.next_obs.values(batch.next_obs),
            **self.policy.encode_actions(batch.action),
            "reward": batch.reward,
            # A timeout isn't an end, so only termination cuts off the future.
            "discount": np.where(batch.terminated, 0.0, config.gamma),
            "critic_learning_rate": value_at(config.critic_learning_rate, self.steps),
            "learning_rate": 0.0 if actor_waits else value_at(config.learning_rate, self.steps),
            "imitation": max(1 - self.updates / max(config.imitation_updates, 1), 0.0),
        }

    def _trained_networks(self) -> list[HeadedNetwork]:
        return [self.policy.networks.actor, *self.policy.networks.critics]

    def _begin(self) -> None:
        super()._begin()
        if self._first_actor is not None:
            self._keep_first()

    @classmethod
    def _settings_to_train_on(cls, start: StartingPoint) -> dict[str, Any]:
        critics = start.settings.get("critics", cls.config_type.critics)
        is_new = f"critic_{critics - 1}/head/kernel" not in start.weights
        protection = {"critic_warmup_updates": 1000, "imitation_updates": 20_000}
        return {
            **super()._settings_to_train_on(start),
            **{name: value * is_new for name, value in protection.items()},
        }
