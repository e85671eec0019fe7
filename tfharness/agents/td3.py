"""TD3 (Fujimoto et al. 2018), and DDPG (Lillicrap et al. 2016) as a preset of it."""

from __future__ import annotations

from typing import Any, ClassVar, Mapping, TypeVar

import numpy as np

from tfharness.agents.actor_critic import ActorCriticAgent
from tfharness.agents.saved import agent_section
from tfharness.config import DDPGConfig, TD3Config
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.optimizers import Adam
from tfharness.policies.deterministic import DeterministicPolicy
from tfharness.rollout.envs.batching import Env
from tfharness.rollout.exploration import (
    EpsilonGreedy,
    Exploration,
    GaussianNoise,
    OrnsteinUhlenbeckNoise,
)
from tfharness.rollout.replay import NEXT_MASK
from tfharness.system.files import PathLike

_TD3 = TypeVar("_TD3", bound="TD3")


class TD3(ActorCriticAgent):
    """Twin delayed DDPG, for bounded Box actions, choices, and mixtures of them.

    It takes `env`, `config`, `exploration`, `seed`, `workers`, `ray`, `network`, `encoder` and
    `env_kwargs` as `OffPolicyAgent` does. By default it explores with Gaussian noise on boxes and
    epsilon-greedy on choices, of which there may be 1,024 combinations.
    """

    algorithm = "td3"
    config_type: ClassVar[type[TD3Config]] = TD3Config
    accepted_config = TD3Config
    policy_type = DeterministicPolicy
    config: TD3Config
    _default_noise: ClassVar[type[Exploration]] = GaussianNoise

    @classmethod
    def restore(
        cls: type[_TD3], content: Mapping[str, Any], path: PathLike, env: Env | None, **options: Any
    ) -> _TD3:
        """Does what `load` does, from the `content` of the checkpoint at `path`."""
        if cls is TD3 and agent_section(content, path).get("algorithm") == DDPG.algorithm:
            return DDPG.restore(content, path, env, **options)  # type: ignore[return-value]
        return super().restore(content, path, env, **options)

    def default_exploration(self) -> Exploration | list[Exploration]:
        """Returns noise for the boxes, and epsilon-greedy for any choices."""
        noise = self._default_noise()
        return [noise, EpsilonGreedy()] if self.policy.codec.counts else noise

    def build_updates(self) -> list[Adam]:
        """The critics learn from their targets. The actor climbs the first one's value."""
        policy, config = self.policy, self.config
        self.build_targets()
        critic_adam, critic_loss, critic_step = self.critic_step(self._next_values())
        self._update_critics = self.function(({"critic_loss": critic_loss}, critic_step))

        features = policy.features(*self.obs.tensors)
        _, values = policy.networks.proposals(features, training=True)
        loss = self.actor_penalties(features, values) - tf.reduce_mean(values)
        trained = policy.networks.actor.trainable
        adam = Adam(self.scope, "actor_adam", trained, max_grad_norm=config.max_grad_norm)
        # With choices alone, the first critic is the whole policy.
        steps = (
            [adam.minimize(loss, self.feed("learning_rate"))]
            if policy.codec.continuous_size
            else []
        )
        moves = self.targets.follow(config.tau, after=[*steps, loss])
        self._update_actor_and_targets = self.function(({"actor_loss": loss}, moves))
        return [critic_adam, adam]

    def update(self, rng: np.random.RandomState) -> Mapping[str, float]:
        """Updates the critics and, once in `policy_delay` times, the actor and the targets."""
        config, masks = self.config, self.policy.masks
        batch = self.replay.sample(config.batch_size, rng)
        values = self.values_of(batch)
        values["noise"] = config.target_noise * rng.standard_normal(values["continuous"].shape)
        values["next_mask"] = masks.combine(batch.next_obs, batch.extras.get(NEXT_MASK), len(batch))
        losses, _ = self.run(self._update_critics, values)
        if (self.updates + 1) % config.policy_delay == 0:
            losses.update(self.run(self._update_actor_and_targets, values)[0])
        return losses

    def _next_values(self) -> Tensor:
        """The lowest of the targets' values of a smoothed next action."""
        policy, targets, limit = self.policy, self.target_networks, self.config.target_noise_clip
        features = policy.features(*self.next_obs.tensors, encoder_network=self.target_encoder)
        mask = self.feed("next_mask", None, policy.masks.width) if policy.takes_mask else None
        continuous, option = targets.best(features, mask)
        noise = tf.clip_by_value(
            self.feed("noise", None, policy.codec.continuous_size), -limit, limit
        )
        smoothed = tf.clip_by_value(continuous + noise, -1.0, 1.0)
        values = [
            targets.q(index, features, smoothed, option) for index in range(self.config.critics)
        ]
        return tf.reduce_min(values, axis=0)


class DDPG(TD3):
    """Deep deterministic policy gradient: `TD3` with one critic, no smoothing and no delay.

    It takes `env`, `config`, `exploration`, `seed`, `workers`, `ray`, `network`, `encoder` and
    `env_kwargs` as `TD3` does. By default its config is a `DDPGConfig`, and its noise is
    `OrnsteinUhlenbeckNoise`.
    """

    algorithm = "ddpg"
    config_type = DDPGConfig
    _default_noise = OrnsteinUhlenbeckNoise
