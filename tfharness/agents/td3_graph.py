"""TD3's targets, losses and updates, added to the scope that holds its policy."""

from __future__ import annotations

import numpy as np

from tfharness.config import TD3Config
from tfharness.graph.compat import tf, v1
from tfharness.graph.optimizers import Adam
from tfharness.policies.deterministic import DeterministicPolicy, QNetworks


class TD3Graph:
    def __init__(self, policy: DeterministicPolicy, config: TD3Config) -> None:
        scope, networks, targets = policy.scope, policy.networks, QNetworks(policy, "target_")
        size, width = policy.observation_space.encoded_size, policy.codec.continuous_size
        shapes = {"obs": [size], "continuous": [width], "reward": [], "discount": []}
        shapes.update(next_obs=[size], noise=[width])
        batch = {
            name: scope.placeholder(f"update/{name}", [None, *shape])
            for name, shape in shapes.items()
        }
        batch["option"] = scope.placeholder("update/option", [None], np.int32)
        rate = batch["learning_rate"] = scope.placeholder("update/learning_rate", [])
        obs, next_obs = (policy.normalizer.normalize(batch[name]) for name in ("obs", "next_obs"))
        critics = range(config.critics)

        # Each critic learns the most pessimistic target's value of a smoothed next action.
        next_continuous, next_option = targets.best(next_obs)
        smoothed = tf.clip_by_value(next_continuous + batch["noise"], -1.0, 1.0)
        next_q = tf.reduce_min(
            [targets.q(i, next_obs, smoothed, next_option) for i in critics], axis=0
        )
        target = tf.stop_gradient(batch["reward"] + batch["discount"] * next_q)
        values = [networks.q(i, obs, batch["continuous"], batch["option"]) for i in critics]
        loss = tf.add_n([tf.reduce_mean(tf.square(value - target)) for value in values])
        trained = [variable for critic in networks.critics for variable in critic.trainable]
        step = Adam(scope, "critic_adam", trained, max_grad_norm=config.max_grad_norm).minimize(
            loss, rate
        )
        self.update_critics = scope.function(batch, ({"critic_loss": loss}, step))

        # The actor climbs the first critic, and then the targets follow a little.
        loss = -tf.reduce_mean(networks.proposals(obs)[1])
        adam = Adam(
            scope, "actor_adam", networks.actor.trainable, max_grad_norm=config.max_grad_norm
        )
        step = adam.minimize(loss, rate) if width else tf.no_op()
        pairs = list(zip(targets.variables, networks.variables))
        with tf.control_dependencies([step, loss]):
            follow = [
                tf.raw_ops.ResourceApplyGradientDescent(
                    var=old.handle, alpha=config.tau, delta=old - new
                )
                for old, new in pairs
                if old.trainable
            ]
        self.update_actor_and_targets = scope.function(
            {"obs": batch["obs"], "learning_rate": rate}, ({"actor_loss": loss}, tf.group(follow))
        )
        self.copy_to_targets = scope.function(
            {}, tf.group([v1.assign(old, new) for old, new in pairs])
        )
