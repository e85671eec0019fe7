"""Soft actor-critic, with a tuned temperature (Haarnoja et al. 2018)."""

from __future__ import annotations

from typing import Mapping

import numpy as np

from tfharness.agents.actor_critic import ActorCriticAgent
from tfharness.config import SACConfig
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.optimizers import Adam
from tfharness.policies.deterministic import QNetworks
from tfharness.policies.squashed import SquashedPolicy
from tfharness.rollout.exploration import Exploration


class SAC(ActorCriticAgent):
    """Soft actor-critic, for bounded Box actions. It is paid for staying random, too.

    It takes `env`, `config`, `exploration`, `seed`, `workers`, `ray`, `network`, `encoder` and
    `env_kwargs` as `OffPolicyAgent` does. It explores by sampling its own policy.
    """

    algorithm = "sac"
    config_type = SACConfig
    policy_type = SquashedPolicy
    config: SACConfig
    policy: SquashedPolicy

    def default_exploration(self) -> list[Exploration]:
        """Returns nothing to add to the policy's own noise."""
        return []

    def build_updates(self) -> list[Adam]:
        """The critics learn values with the entropy in them, and the actor climbs their lowest."""
        policy, config, size = self.policy, self.config, self.policy.codec.continuous_size
        self.build_targets()
        log_temperature = self.scope.variable("log_temperature", np.log(config.initial_temperature))
        temperature = tf.stop_gradient(tf.exp(log_temperature))

        features = policy.features(*self.next_obs.tensors)
        action, log_density = policy.sample(features, self.feed("next_noise", None, size))
        if self.target_encoder:
            features = policy.features(*self.next_obs.tensors, encoder_network=self.target_encoder)
        next_values = _lowest(self.target_networks, features, action) - temperature * log_density
        critic_adam, critic_loss, critic_step = self.critic_step(next_values)
        self._update_critics = self.function(({"critic_loss": critic_loss}, critic_step))

        features = policy.features(*self.obs.tensors)
        action, log_density = policy.sample(features, self.feed("noise", None, size), training=True)
        values = _lowest(policy.networks, features, action)
        entropy = -tf.reduce_mean(log_density)
        actor_loss = (
            self.actor_penalties(features, values) - tf.reduce_mean(values) - temperature * entropy
        )
        # The temperature falls while the entropy is above its target, and rises while it is below.
        surplus = tf.stop_gradient(entropy - config.target_entropy * size)
        trained = [*policy.networks.actor.trainable, log_temperature]
        adam = Adam(self.scope, "actor_adam", trained, max_grad_norm=config.max_grad_norm)
        metrics = {"actor_loss": actor_loss, "entropy": entropy, "temperature": temperature}
        with tf.control_dependencies(list(metrics.values())):
            step = adam.minimize(actor_loss + log_temperature * surplus, self.feed("learning_rate"))
        self._update_actor_and_targets = self.function(
            (metrics, self.targets.follow(config.tau, after=[step]))
        )
        return [critic_adam, adam]

    def update(self, rng: np.random.RandomState) -> Mapping[str, float]:
        """Updates the critics, and then the actor, the temperature and the targets."""
        values = self.values_of(self.replay.sample(self.config.batch_size, rng))
        values["noise"], values["next_noise"] = rng.standard_normal(
            (2, *values["continuous"].shape)
        )
        losses, _ = self.run(self._update_critics, values)
        return {**losses, **self.run(self._update_actor_and_targets, values)[0]}


def _lowest(networks: QNetworks, features: Tensor, action: Tensor) -> Tensor:
    values = [networks.q(index, features, action, None) for index in range(len(networks.critics))]
    return tf.reduce_min(values, axis=0)
