"""PPO's losses and updates (Schulman et al. 2017), added to the scope that holds its policy."""

from __future__ import annotations

from typing import Any, Callable, Mapping

import numpy as np

from tfharness.config import PPOConfig
from tfharness.errors import ConfigError
from tfharness.graph.compat import Tensor, Variable, tf
from tfharness.graph.distributions import ActionDistribution
from tfharness.graph.function import Function
from tfharness.graph.normalizer import Normalizer
from tfharness.graph.optimizers import Adam
from tfharness.graph.recurrent import drop_padding, seq_lens_placeholder
from tfharness.policies.network import HeadedNetwork
from tfharness.policies.observations import image_feeds
from tfharness.policies.stochastic import StochasticPolicy

#: How much the critic's loss counts for a shared encoder, beside the actor's.
_VALUE_WEIGHT = 0.5


class Minibatch:
    """The placeholders of one update: rows of steps, or padded sequences with `seq_lens`.

    Whatever comes out of it has one row per real step, so no mean can count the padding. Images
    are fed that way in the first place.

    Attributes:
        scope: The scope, for an `extra_loss` that makes layers.
        feeds: The placeholders so far, by name.
    """

    def __init__(self, policy: StochasticPolicy, name: str, max_seq_len: int) -> None:
        self._policy = policy
        self._name = name
        self._time = [max_seq_len] if policy.lstm_width else []
        self._images = policy.layout.image_placeholders(policy.scope, name)
        self.scope = policy.scope
        self.feeds = image_feeds(self._images)
        if self._time:
            self.feeds["seq_lens"] = seq_lens_placeholder(
                policy.scope, max_seq_len, f"{name}/seq_lens"
            )
        self._inputs = self.column("inputs", policy.input_size, dtype=policy.layout.dtype)

    def feed(self, name: str, shape: list[int | None], dtype: type = np.float32) -> Tensor:
        """Returns the update's input of this name, which is made when it is first asked for."""
        if name not in self.feeds:
            self.feeds[name] = self._policy.scope.placeholder(f"{self._name}/{name}", shape, dtype)
        return self.feeds[name]

    def column(self, name: str, *width: int, dtype: type = np.float32) -> Tensor:
        """Returns an input that has a value of shape `width` for each step."""
        values = self.feed(name, [None, *self._time, *width], dtype)
        return drop_padding(values, self.feeds["seq_lens"]) if self._time else values

    def __getitem__(self, name: str) -> Tensor:
        """Returns one of the rollout's arrays, or "advantage" or "returns", for an `extra_loss`."""
        policy = self._policy
        columns: dict[str, Any] = {
            "inputs": (policy.layout.dtype, policy.input_size),
            "next_inputs": (policy.layout.dtype, policy.input_size),
            "continuous": (np.float32, policy.codec.continuous_size),
            "choices": (np.int32, len(policy.codec.counts)),
            "returns": (np.float32, 1),
            **dict.fromkeys(("reward", "advantage", "terminated", "truncated"), (np.float32,)),
        }
        if name not in columns:
            raise ConfigError(f"A minibatch has no {name!r}. It has {', '.join(columns)}.")
        dtype, *width = columns[name]
        values = self.column(name, *width, dtype=dtype)
        return (
            values[:, 0]
            if name == "returns"
            else values
            if name == "choices"
            else tf.cast(values, tf.float32)
        )

    def features(self, training: bool) -> Tensor:
        """Returns what the hidden layers get at each step."""
        return self._policy.features(self._inputs, self._images, training)

    def outputs(
        self, network: HeadedNetwork, features: Tensor, state_name: str, training: bool
    ) -> Tensor:
        """Returns the network's outputs for each step. An LSTM starts from `state_name`."""
        if not self._time:
            return network.step(features, training=training)[0]
        state = self.feed(state_name, [None, network.state_size])
        return network.over_sequences(
            features, state, self.feeds["seq_lens"], self._time[0], training
        )


#: Gives scalar tensors by name, from a minibatch and the features of its steps.
ExtraLoss = Callable[[Minibatch, Tensor], Mapping[str, Tensor]]


class ActorGraph:
    """The clipped surrogate loss. Its optimizer trains the encoder too.

    Attributes:
        update: Takes one step, and returns the metrics from before it.
        inspect: Returns the loss and its gradients, and takes no step.
        replay: Returns each step's log density under the actor as it is now.
        log_prob: Returns each step's log density under the `outputs` that it was drawn from.
    """

    def __init__(
        self, policy: StochasticPolicy, config: PPOConfig, extra_loss: ExtraLoss | None
    ) -> None:
        scope = policy.scope
        self._policy = policy
        self.batch = batch = Minibatch(policy, "actor_update", config.max_seq_len)
        self.features = batch.features(training=True)
        distribution, log_prob = self._density(self.features, training=True)
        encoder = policy.encoder_network
        head_inputs = policy.actor_network.head_inputs
        penalties = policy.actor_network.layers.penalty, policy.encoder_penalty
        if policy.actor_network.layers.takes_flag or (encoder and encoder.layers.takes_flag):
            _, when_acting = self._density(batch.features(training=False), training=False)
        else:
            when_acting = log_prob
        self.replay = scope.function(batch.feeds, when_acting)

        log_ratio = log_prob - batch.column("log_prob")
        ratio = tf.exp(tf.minimum(log_ratio, 20.0))  # an overflow would turn into NaN
        advantage = batch.column("advantage")
        clip = batch.feed("clip_ratio", [])
        clipped = tf.minimum(tf.maximum(ratio, 1 - clip), 1 + clip)
        entropy = distribution.mean_entropy()
        self.loss = -tf.reduce_mean(tf.minimum(ratio * advantage, clipped * advantage))
        if config.entropy_coef:
            self.loss -= batch.feed("entropy_coef", []) * entropy
        self.loss = _plus(self.loss, *penalties)
        self.metrics = {
            "policy_loss": self.loss,
            "entropy": entropy,
            "kl": tf.reduce_mean(ratio - 1 - log_ratio),  # unbiased, and never negative
        }

        trained = list(policy.actor_network.trainable)
        if extra_loss is not None:
            trained += self._add_extra_loss(extra_loss, head_inputs)
        if config.action_std is None:
            trained.append(policy.log_std)
        if encoder:
            trained += encoder.trainable
        self.optimizer = Adam(scope, "actor_adam", trained, max_grad_norm=config.max_grad_norm)
        gradients = self.optimizer.gradients(self.loss)
        self.inspect = scope.function(batch.feeds, {"loss": self.loss, "gradients": gradients})
        # The metrics are those from before the step, on every TensorFlow.
        with tf.control_dependencies(list(self.metrics.values())):
            step = self.optimizer.apply(gradients, batch.feed("learning_rate", []))
        self.update = scope.function(batch.feeds, (self.metrics, step))
        self.log_prob = self._drawn_density()

    def _add_extra_loss(self, extra_loss: ExtraLoss, features: Tensor) -> list[Variable]:
        """Returns the variables that the function made, such as a head of its own."""
        scope = self._policy.scope
        before = scope.variables
        terms = extra_loss(self.batch, features)
        is_named = isinstance(terms, Mapping) and self.metrics.keys().isdisjoint(terms)
        if not is_named or any(getattr(term, "shape", None) != () for term in terms.values()):
            raise ConfigError(
                f"extra_loss must return scalar tensors by new names, not {terms!r:.200}."
            )
        self.loss = _plus(self.loss, *terms.values())
        self.metrics.update(terms)
        return [v for name, v in scope.variables.items() if name not in before and v.trainable]

    def _density(self, features: Tensor, training: bool) -> tuple[ActionDistribution, Tensor]:
        policy, batch = self._policy, self.batch
        outputs = batch.outputs(policy.actor_network, features, "state", training)
        mask = batch.column("mask", policy.masks.width) if policy.takes_mask else None
        distribution = policy.distribution(outputs, mask)
        log_prob = distribution.log_prob(
            batch.column("continuous", policy.codec.continuous_size),
            batch.column("choices", len(policy.codec.counts), dtype=np.int32),
        )
        return distribution, log_prob

    def _drawn_density(self) -> Function:
        policy = self._policy
        size, counts = policy.codec.continuous_size, policy.codec.counts
        placeholder = policy.scope.placeholder
        drawn = {
            "outputs": placeholder("drawn/outputs", [None, size + sum(counts)]),
            "continuous": placeholder("drawn/continuous", [None, size]),
            "choices": placeholder("drawn/choices", [None, len(counts)], np.int32),
        }
        if policy.takes_mask:
            drawn["mask"] = placeholder("drawn/mask", [None, policy.masks.width])
        distribution = policy.distribution(drawn["outputs"], drawn.get("mask"))
        density = distribution.log_prob(drawn["continuous"], drawn["choices"])
        return policy.scope.function(drawn, density)


class CriticGraph:
    """A value network that learns normalized returns. It shares only an encoder with the actor.

    Attributes:
        value: Returns each row's value, and the LSTM's next state.
        update: Takes one step that leaves the encoder as it is, and returns the loss.
        inspect: Returns the loss and its gradients, and takes no step.
    """

    def __init__(self, policy: StochasticPolicy, config: PPOConfig) -> None:
        scope = policy.scope
        self.network = HeadedNetwork(
            scope,
            "critic",
            policy.feature_size,
            1,
            policy.trunk,
            config.lstm_size,
            0.1,
            policy.cell,
        )
        self.normalizer = Normalizer(scope, "value_norm", 1)

        inputs = scope.placeholder("value/inputs", [None, policy.input_size], policy.layout.dtype)
        images = policy.layout.image_placeholders(scope, "value")
        state = scope.placeholder("value/state", [None, self.network.state_size])
        value, next_state = self.network.step(policy.features(inputs, images), state)
        self.value = scope.function(
            {"inputs": inputs, "state": state, **image_feeds(images)},
            (self.normalizer.denormalize(value)[:, 0], tf.identity(next_state)),
        )

        batch = Minibatch(policy, "critic_update", config.max_seq_len)
        loss = self.loss(batch, batch.features(training=False))
        self.optimizer = Adam(
            scope, "critic_adam", self.network.trainable, max_grad_norm=config.max_grad_norm
        )
        gradients = self.optimizer.gradients(loss)
        # It takes the actor's names for its inputs, since it runs only one network.
        feeds = {name.replace("critic_", ""): tensor for name, tensor in batch.feeds.items()}
        self.inspect = scope.function(feeds, {"loss": loss, "gradients": gradients})
        step = self.optimizer.apply(gradients, batch.feed("critic_learning_rate", []))
        self.update = scope.function(batch.feeds, ({"value_loss": loss}, step))

    def loss(self, batch: Minibatch, features: Tensor) -> Tensor:
        """Returns the mean squared error on a minibatch."""
        target = self.normalizer.normalize(batch.column("returns", 1))
        values = batch.outputs(self.network, features, "critic_state", training=True)
        return _plus(tf.reduce_mean(tf.square(values - target)), self.network.layers.penalty)


def joint_update(policy: StochasticPolicy, actor: ActorGraph, critic: CriticGraph) -> Function:
    """Returns one step of both, which runs their encoder once and trains it on both losses."""
    batch = actor.batch
    value_loss = critic.loss(batch, actor.features)
    metrics = {**actor.metrics, "value_loss": value_loss}
    actor_gradients = actor.optimizer.gradients(actor.loss + _VALUE_WEIGHT * value_loss)
    critic_gradients = critic.optimizer.gradients(value_loss)
    # The encoder's gradient reads the critic's weights, so those must wait for it.
    with tf.control_dependencies([*metrics.values(), *actor_gradients, *critic_gradients]):
        steps = tf.group(
            actor.optimizer.apply(actor_gradients, batch.feed("learning_rate", [])),
            critic.optimizer.apply(critic_gradients, batch.feed("critic_learning_rate", [])),
        )
    return policy.scope.function(batch.feeds, (metrics, steps))


def _plus(loss: Tensor, *penalties: Tensor) -> Tensor:
    return tf.add_n([loss, *(penalty for penalty in penalties if penalty is not None)])
