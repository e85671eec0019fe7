"""TD3's targets, losses and updates, added to the scope that holds its policy."""

from __future__ import annotations

import numpy as np

from tfharness.config import TD3Config
from tfharness.graph.compat import Tensor, Variable, tf, v1
from tfharness.graph.optimizers import Adam, move_towards
from tfharness.policies.deterministic import DeterministicPolicy, QNetworks
from tfharness.policies.observations import image_feeds


class TD3Graph:
    """The target networks, and the functions that train the policy's networks.

    An encoder learns from the critics' loss alone, and has a target of its own.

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
        self._target_encoder = policy.make_encoder_network("target_encoder")
        if self._target_encoder and policy.encoder_network:
            self._pairs += zip(self._target_encoder.variables, policy.encoder_network.variables)
        self._learning_rate = policy.scope.placeholder("update/learning_rate", [])
        self._obs = self._input("obs", policy.input_size, dtype=policy.layout.dtype)
        self._images = policy.layout.image_placeholders(policy.scope, "update")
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
            "next_obs": self._input("next_obs", policy.input_size, dtype=policy.layout.dtype),
            "noise": self._input("noise", policy.codec.continuous_size),
        }
        images = policy.layout.image_placeholders(policy.scope, "update/next")
        feeds.update(image_feeds(images, "next_"))
        if policy.takes_mask:
            feeds["next_mask"] = self._input("next_mask", policy.masks.width)
        next_obs = policy.features(feeds["next_obs"], images, encoder_network=self._target_encoder)
        continuous, option = self._targets.best(next_obs, feeds.get("next_mask"))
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
        features = policy.features(self._obs, self._images, training=True)
        values = [
            policy.networks.q(critic, features, continuous, option, training=True)
            for critic in range(self._config.critics)
        ]
        loss = tf.add_n([tf.reduce_mean(tf.square(value - target)) for value in values])
        trained = [variable for critic in policy.networks.critics for variable in critic.trainable]
        if policy.encoder_network:
            trained += policy.encoder_network.trainable
        step = self._optimizer("critic_adam", trained).minimize(loss, self._learning_rate)
        feeds = {
            **target_feeds,
            **image_feeds(self._images),
            "obs": self._obs,
            "continuous": continuous,
            "option": option,
            "learning_rate": self._learning_rate,
        }
        self.update_critics = policy.scope.function(feeds, ({"critic_loss": loss}, step))

    def _build_actor_update(self) -> None:
        """The actor climbs the first critic's value, and then the targets follow a little."""
        policy = self._policy
        features = policy.features(self._obs, self._images)
        _, values = policy.networks.proposals(features, training=True)
        loss = -tf.reduce_mean(values)
        optimizer = self._optimizer("actor_adam", policy.networks.actor.trainable)
        if policy.codec.continuous_size:
            step = optimizer.minimize(loss, self._learning_rate)
        else:
            step = tf.no_op()  # with choices alone, the first critic is the whole policy
        with tf.control_dependencies([step, loss]):
            moves = [
                move_towards(target, source, self._config.tau)
                for target, source in self._pairs
                if target.trainable
            ]
            # Statistics, such as BatchNorm's, are averages already.
            moves += [
                v1.assign(target, source.read_value())
                for target, source in self._pairs
                if not target.trainable
            ]
        self.update_actor_and_targets = policy.scope.function(
            {"obs": self._obs, "learning_rate": self._learning_rate, **image_feeds(self._images)},
            ({"actor_loss": loss}, tf.group(moves)),
        )
