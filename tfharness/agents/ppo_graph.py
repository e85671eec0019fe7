"""PPO's losses and updates (Schulman et al. 2017), added to the scope that holds its policy."""

from __future__ import annotations

import numpy as np

from tfharness.config import PPOConfig
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.normalizer import Normalizer
from tfharness.graph.optimizers import Adam
from tfharness.graph.recurrent import drop_padding, seq_lens_placeholder, zero_padding
from tfharness.policies.network import HeadedNetwork
from tfharness.policies.stochastic import StochasticPolicy


class Minibatch:
    """The placeholders of one update: rows of steps, or padded sequences with `seq_lens`.

    Whatever comes out of it has one row per real step, so no mean can count the padding.
    """

    def __init__(self, policy: StochasticPolicy, name: str, max_seq_len: int) -> None:
        self._policy, self._scope, self._name = policy, policy.scope, name
        self._time = [max_seq_len] if policy.lstm_width else []
        self.feeds: dict[str, Tensor] = {}
        if self._time:
            self.feeds["seq_lens"] = seq_lens_placeholder(
                self._scope, max_seq_len, f"{name}/seq_lens"
            )

    def feed(self, name: str, shape: list[int | None], dtype: type = np.float32) -> Tensor:
        """Returns a new input of the update."""
        self.feeds[name] = self._scope.placeholder(f"{self._name}/{name}", shape, dtype)
        return self.feeds[name]

    def column(self, name: str, *width: int, dtype: type = np.float32) -> Tensor:
        """Returns a new input that has a value of shape `width` for each step."""
        values = self.feed(name, [None, *self._time, *width], dtype)
        return drop_padding(values, self.feeds["seq_lens"]) if self._time else values

    def outputs(self, network: HeadedNetwork) -> Tensor:
        """Returns the network's outputs for each step."""
        inputs = self.feed("inputs", [None, *self._time, network.input_size])
        if not self._time:
            return network.step(self._policy.normalizer.normalize(inputs))[0]
        state, seq_lens = self.feed("state", [None, network.state_size]), self.feeds["seq_lens"]
        whitened = self._policy.normalizer.normalize(zero_padding(inputs, seq_lens))
        return network.over_sequences(whitened, state, seq_lens)


class ActorGraph:
    """`update` takes a step on the clipped surrogate; `inspect` only gives loss and gradients."""

    def __init__(self, policy: StochasticPolicy, config: PPOConfig) -> None:
        scope, codec = policy.scope, policy.codec
        batch = Minibatch(policy, "actor_update", config.max_seq_len)
        distribution = policy.distribution(batch.outputs(policy.actor_network))
        log_prob = distribution.log_prob(
            batch.column("continuous", codec.continuous_size),
            batch.column("choices", len(codec.counts), dtype=np.int32),
        )
        log_ratio = log_prob - batch.column("log_prob")
        ratio = tf.exp(tf.minimum(log_ratio, 20.0))  # an overflow would turn into NaN
        advantage, clip = batch.column("advantage"), batch.feed("clip_ratio", [])
        clipped = tf.minimum(tf.maximum(ratio, 1 - clip), 1 + clip)
        surrogate = tf.reduce_mean(tf.minimum(ratio * advantage, clipped * advantage))
        entropy = distribution.mean_entropy()
        loss = -surrogate
        if config.entropy_coef:
            loss -= batch.feed("entropy_coef", []) * entropy
        metrics = {
            "policy_loss": loss,
            "entropy": entropy,
            "kl": tf.reduce_mean(ratio - 1 - log_ratio),  # unbiased, and never negative
        }

        trained = list(policy.actor_network.trainable)
        if config.action_std is None:
            trained.append(policy.log_std)
        self.optimizer = Adam(scope, "actor_adam", trained, max_grad_norm=config.max_grad_norm)
        gradients = self.optimizer.gradients(loss)
        self.inspect = scope.function(batch.feeds, {"loss": loss, "gradients": gradients})
        # The metrics are those from before the step, on every TensorFlow.
        with tf.control_dependencies(list(metrics.values())):
            step = self.optimizer.apply(gradients, batch.feed("learning_rate", []))
        self.update = scope.function(batch.feeds, (metrics, step))

        drawn = {
            "outputs": scope.placeholder(
                "drawn/outputs", [None, codec.continuous_size + sum(codec.counts)]
            ),
            "continuous": scope.placeholder("drawn/continuous", [None, codec.continuous_size]),
            "choices": scope.placeholder("drawn/choices", [None, len(codec.counts)], np.int32),
        }
        density = policy.distribution(drawn["outputs"]).log_prob(
            drawn["continuous"], drawn["choices"]
        )
        self.log_prob = scope.function(drawn, density)


class CriticGraph:
    """A value network that shares no weight with the actor, and learns normalized returns."""

    def __init__(self, policy: StochasticPolicy, config: PPOConfig) -> None:
        scope = policy.scope
        network = HeadedNetwork(
            scope, "critic", policy.input_size, 1, policy.trunk, config.lstm_size, 0.1
        )
        self.normalizer = Normalizer(scope, "value_norm", 1)

        inputs = scope.placeholder("value/inputs", [None, policy.input_size])
        state = scope.placeholder("value/state", [None, network.state_size])
        value, next_state = network.step(policy.normalizer.normalize(inputs), state)
        outputs = self.normalizer.denormalize(value)[:, 0], tf.identity(next_state)
        self.value = scope.function({"inputs": inputs, "state": state}, outputs)

        batch = Minibatch(policy, "critic_update", config.max_seq_len)
        target = self.normalizer.normalize(batch.column("returns", 1))
        loss = tf.reduce_mean(tf.square(batch.outputs(network) - target))
        self.optimizer = Adam(
            scope, "critic_adam", network.trainable, max_grad_norm=config.max_grad_norm
        )
        gradients = self.optimizer.gradients(loss)
        self.inspect = scope.function(batch.feeds, {"loss": loss, "gradients": gradients})
        step = self.optimizer.apply(gradients, batch.feed("learning_rate", []))
        self.update = scope.function(batch.feeds, ({"value_loss": loss}, step))
