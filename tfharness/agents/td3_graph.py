"""TD3's targets, losses and updates, added to the scope that holds its policy."""

from __future__ import annotations

import numpy as np

from tfharness.config import TD3Config
from tfharness.graph.compat import Tensor, Variable, tf, v1
from tfharness.graph.optimizers import Adam
from tfharness.policies.deterministic import DeterministicPolicy, QNetworks


class TD3Graph:
    """The target networks, and the functions that train the policy's networks.

    Attributes:
        target_values: Gives the value that the critics learn, for each transition.
        update_critics: Takes one step of every critic.
        update_actor_and_targets: Takes one step of the actor, then moves the targets.
        copy_to_targets: Makes the targets equal to the networks.
        optimizers: The critics' optimizer and the actor's.
    """

    def __init__(self, policy: DeterministicPolicy, config: TD3Config) -> None:
        self._policy = policy
        self._config = config
        self._targets = QNetworks(policy, "target_")
        self._pairs = list(zip(self._targets.variables, policy.networks.variables))
        self._learning_rate = policy.scope.placeholder("update/learning_rate", [])
        self._obs = self._input("obs", policy.observation_space.encoded_size)
        self.optimizers: list[Adam] = []
        self._build_critic_update()
        self._build_actor_update()
        copies = [v1.assign(target, source) for target, source in self._pairs]
        self.copy_to_targets = policy.scope.function({}, tf.group(copies))

    def _input(self, name: str, *shape: int, dtype: type = np.float32) -> Tensor:
        return self._policy.scope.placeholder(f"update/{name}", [None, *shape], dtype)

    def _optimizer(self, name: str, variables: list[Variable]) -> Adam:
        adam = Adam(self._policy.scope, name, variables, max_grad_norm=self._config.max_grad_norm)
        self.optimizers.append(adam)
        return adam

    def _build_target(self) -> tuple[dict[str, Tensor], Tensor]:
        """The reward, plus the lowest of the targets' values of a smoothed next action."""
        policy = self._policy
        feeds = {
            "reward": self._input("reward"),
            "discount": self._input("discount"),
            "next_obs": self._input("next_obs", policy.observation_space.encoded_size),
            "noise": self._input("noise", policy.codec.continuous_size),
        }
        next_obs = policy.normalizer.normalize(feeds["next_obs"])
        continuous, option = self._targets.best(next_obs)
        limit = self._config.target_noise_clip
        noise = tf.clip_by_value(feeds["noise"], -limit, limit)
        smoothed = tf.clip_by_value(continuous + noise, -1.0, 1.0)
        values = [
            self._targets.q(critic, next_obs, smoothed, option)
            for critic in range(self._config.critics)
        ]
        target = feeds["reward"] + feeds["discount"] * tf.reduce_min(values, axis=0)
        self.target_values = policy.scope.function(feeds, target)
        return feeds, tf.stop_gradient(target)

    def _build_critic_update(self) -> None:
        policy = self._policy
        target_feeds, target = self._build_target()
        continuous = self._input("continuous", policy.codec.continuous_size)
        option = self._input("option", dtype=np.int32)
        obs = policy.normalizer.normalize(self._obs)
        values = [
            policy.networks.q(critic, obs, continuous, option)
            for critic in range(self._config.critics)
        ]
        loss = tf.add_n([tf.reduce_mean(tf.square(value - target)) for value in values])
        trained = [variable for critic in policy.networks.critics for variable in critic.trainable]
        step = self._optimizer("critic_adam", trained).minimize(loss, self._learning_rate)
        feeds = {
            **target_feeds,
            "obs": self._obs,
            "continuous": continuous,
            "option": option,
            "learning_rate": self._learning_rate,
        }
        self.update_critics = policy.scope.function(feeds, ({"critic_loss": loss}, step))

    def _build_actor_update(self) -> None:
        """The actor climbs the first critic's value, and then the targets follow a little."""
        policy = self._policy
        _, values = policy.networks.proposals(policy.normalizer.normalize(self._obs))
        loss = -tf.reduce_mean(values)
        optimizer = self._optimizer("actor_adam", policy.networks.actor.trainable)
        if policy.codec.continuous_size:
            step = optimizer.minimize(loss, self._learning_rate)
        else:
            step = tf.no_op()  # with choices alone, the first critic is the whole policy
        with tf.control_dependencies([step, loss]):
            moves = [
                tf.raw_ops.ResourceApplyGradientDescent(
                    var=target.handle, alpha=self._config.tau, delta=target - source
                )
                for target, source in self._pairs
                if target.trainable
            ]
        self.update_actor_and_targets = policy.scope.function(
            {"obs": self._obs, "learning_rate": self._learning_rate},
            ({"actor_loss": loss}, tf.group(moves)),
        )
