"""An imported policy whose network is a chain of known layers."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from tfharness.errors import ConfigError, SpaceError
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.distributions import masked
from tfharness.policies.imported.config import ImportedConfig
from tfharness.policies.imported.layers import LSTM, Columns, Filter, Layer, Transform, make_layers
from tfharness.policies.imported.trainable import trainable_content
from tfharness.policies.neural import NeuralPolicy
from tfharness.policies.squashed import LOG_STD_RANGE
from tfharness.rollout.actions import ActionCodec
from tfharness.rollout.policy import State, Step
from tfharness.spaces import Space, Value

MAX_WEIGHTS = 100_000_000


class ImportedPolicy(NeuralPolicy):
    """Another library's network, with its observation filter, action scaling and memory.

    Its state is one row: the LSTM's h and c, the previous action as the network gave it, and the
    previous reward. Each is there only if the network reads it.
    """

    kind = "imported"
    config_type = ImportedConfig
    config: ImportedConfig

    def _build(self) -> None:
        scope, config = self.scope, self.config
        self.codec = codec = ActionCodec(self.action_space, config.rescale_actions)
        self._layers = checked_layers(self.observation_space, self.action_space, config)
        self._weights = {
            name: {
                part: scope.variable(f"{name}/{part}", np.zeros(shape, layer.dtype), layer.dtype)
                for part, shape in layer.weight_shapes.items()
            }
            for name, layer in self._layers.items()
        }
        lstms = [layer for layer in self._layers.values() if isinstance(layer, LSTM)]
        self._lstm_width = 2 * lstms[0].units if lstms else 0
        self.state_size = self._lstm_width
        if config.previous_action:
            self.state_size += codec.continuous_size + len(codec.counts)
        self.reads_reward = config.previous_reward
        if self.reads_reward:
            self.state_size += 1

        widths = {
            "state": self.state_size,
            "normal": codec.continuous_size,
            "gumbel": sum(codec.counts),
            "mask": self.masks.width,
        }
        feeds = {name: scope.placeholder(f"act/{name}", [None, n]) for name, n in widths.items()}
        feeds["obs"] = scope.placeholder("act/obs", [None, self.layout.size], self.layout.dtype)
        self._step = scope.function(feeds, self._step_graph(**feeds))

    def act_on_rows(
        self,
        obs: np.ndarray,
        state: np.ndarray,
        rng: np.random.RandomState | None,
        images: Sequence[np.ndarray] = (),
        mask: np.ndarray | None = None,
    ) -> Step:
        """Acts on encoded rows. `extras` has the last `outputs`, and the masked `logits`."""
        normal = np.zeros((len(obs), self.codec.continuous_size), np.float32)
        gumbel = np.zeros((len(obs), sum(self.codec.counts)), np.float32)
        if rng is not None and self.config.stochastic:
            normal[...] = rng.standard_normal(normal.shape)
            gumbel[...] = rng.gumbel(size=gumbel.shape)  # the argmax of logits plus it is a sample
        legal = np.ones((len(obs), self.masks.width), bool) if mask is None else mask
        result = self._step(obs=obs, state=state, normal=normal, gumbel=gumbel, mask=legal)
        next_state = np.zeros_like(state)
        next_state[:, : result["memory"].shape[1]] = result["memory"]
        action = self.codec.decode(result["continuous"], result["choices"])
        return Step(action, next_state, {name: result[name] for name in ("outputs", "logits")})

    def probabilities(self, obs: Value, state: State = None, *, mask: Value = None) -> np.ndarray:
        """Returns the chance of each value of each choice, for `obs`, `state` and `mask`.

        Raises:
            SpaceError: The action has no choices, or the policy always takes the best one.
        """
        if not (self.codec.counts and self.config.stochastic):
            raise SpaceError("This policy has no distribution over choices.")
        logits = self.act(obs, state, mask=mask).extras["logits"]
        parts = np.split(logits.astype(float), np.cumsum(self.codec.counts)[:-1], axis=-1)
        weights = [np.exp(part - part.max(axis=-1, keepdims=True)) for part in parts]
        chances = [part / part.sum(axis=-1, keepdims=True) for part in weights]
        return self.masks.in_own_order(np.concatenate(chances, axis=-1))

    def mean_and_std(self, obs: Value, state: State = None) -> tuple[np.ndarray, np.ndarray]:
        """Returns each continuous action's mean and spread for `obs` and `state`, before clipping.

        Raises:
            SpaceError: The policy's actions aren't drawn from a normal distribution.
        """
        config, codec, size = self.config, self.codec, self.codec.continuous_size
        if not (size and config.stochastic) or config.bounding == "tanh":
            raise SpaceError("This policy's actions aren't drawn from a normal distribution.")
        legal = (
            None
            if self.mask_source != "environment"
            else np.ones(
                (*self.observation_space.batch_shape(obs, "observation"), self.masks.width), bool
            )
        )
        outputs = self.act(obs, state, mask=legal).extras["outputs"]
        mean = codec.centre + codec.radius * outputs[..., :size]
        return mean, codec.radius * np.exp(outputs[..., size : 2 * size])

    def greedy_graph(
        self, obs: Tensor, state: Tensor, images: Sequence[Tensor] = (), mask: Tensor = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Adds the mean action and the likeliest choices to the graph."""
        result = self._step_graph(obs, state, mask=mask)
        return result["continuous"], result["choices"], result["memory"]

    def as_trainable(self, kind: str) -> dict[str, Any]:
        """Returns a checkpoint's content for a policy of ours that gives the same actions.

        Args:
            kind: "stochastic" for PPO, "deterministic" for TD3 and DDPG, "squashed" for SAC, or
                "greedy" for DQN.

        Raises:
            ConfigError: No such policy has this shape. The message says why.
        """
        return trainable_content(self, kind)

    def _step_graph(
        self,
        obs: Tensor,
        state: Tensor,
        normal: Tensor = None,
        gumbel: Tensor = None,
        mask: Tensor = None,
    ) -> dict[str, Tensor]:
        config, size, counts = self.config, self.codec.continuous_size, self.codec.counts
        outputs, memory = self._forward(obs, state)
        continuous = outputs[:, :size]
        logits = outputs[:, 2 * size if config.stochastic else size :]
        scores = logits = masked(logits, mask if self.takes_mask else None)
        if normal is not None and config.stochastic:
            log_std = outputs[:, size : 2 * size]
            if config.bounding == "tanh":
                log_std = tf.clip_by_value(log_std, *LOG_STD_RANGE)
            # A spread that overflows mustn't turn noise of 0 into NaN.
            continuous += tf.exp(tf.minimum(log_std, 80.0)) * normal
            scores += gumbel
        choices = tf.zeros_like(outputs[:, :0], tf.int32)
        if counts:
            parts = tf.split(scores, counts, axis=1)
            choices = tf.stack([tf.argmax(p, axis=1, output_type=tf.int32) for p in parts], axis=1)
        if config.previous_action:
            previous = continuous if size else tf.cast(choices, tf.float32)
            memory = tf.concat([memory, previous], axis=1)

        low, high = self.codec.low.astype(np.float32), self.codec.high.astype(np.float32)
        if config.bounding == "tanh":
            continuous = (high + low) / 2 + (high - low) / 2 * tf.tanh(continuous)
        elif config.bounding == "clip":
            continuous = tf.minimum(tf.maximum(continuous, low), high)
        return {
            "continuous": continuous,
            "choices": choices,
            "memory": memory,
            "outputs": outputs,
            "logits": logits,
        }

    def _forward(self, values: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        memory = state[:, : self._lstm_width]
        for name, layer in self._layers.items():
            if not isinstance(layer, (Columns, Filter)):  # those keep every digit of an observation
                values = tf.cast(values, tf.float32)
            if isinstance(layer, Transform):
                values = layer(values, self._weights[name])
            elif isinstance(layer, LSTM):
                if layer.extra_inputs:
                    values = tf.concat([values, *self._previous(state)], axis=1)
                values, memory = layer(values, memory, self._weights[name])
        return values, memory

    def _previous(self, state: Tensor) -> list[Tensor]:
        """The previous action and reward, as the LSTM reads them."""
        previous, clip = state[:, self._lstm_width :], self.config.reward_clip
        if clip and self.reads_reward:
            reward = previous[:, -1:]
            reward = (
                tf.sign(reward)
                if clip == "sign"
                else tf.clip_by_value(reward, -float(clip), float(clip))
            )
            previous = tf.concat([previous[:, :-1], reward], axis=1)
        if self.config.previous_action != "one_hot":
            return [previous]
        # At an episode's start this is the first choice, as it is in RLlib.
        counts = self.codec.counts
        hot = [tf.one_hot(tf.cast(previous[:, i], tf.int32), n) for i, n in enumerate(counts)]
        return [*hot, previous[:, -1:]] if self.reads_reward else hot


def checked_layers(
    observation_space: Space, action_space: Space, config: ImportedConfig
) -> dict[str, Layer]:
    """Return the layers by name, or raise a `ConfigError` if they don't fit the action space."""
    layers = make_layers(observation_space.encoded_size, config.layers)
    shapes = [shape for layer in layers.values() for shape in layer.weight_shapes.values()]
    if sum(np.prod(shape, dtype=float) for shape in shapes) > MAX_WEIGHTS:
        raise ConfigError(f"The network has more than the limit of {MAX_WEIGHTS:,} weights.")

    codec = ActionCodec(action_space)
    size, counts = codec.continuous_size, codec.counts
    needed = (2 * size if config.stochastic else size) + sum(counts)
    given = list(layers.values())[-1].output_shape
    if given != (needed,):
        raise ConfigError(f"The network's outputs, {given}, don't fit the actions {action_space}.")
    if config.bounding == "tanh" and not codec.bounded.all():
        raise ConfigError(f"This network needs actions with finite bounds, not {action_space}.")
    if config.previous_action and size and counts:
        raise ConfigError("An LSTM that reads a previous action of mixed kinds isn't supported.")

    widths = {None: 0, "values": size + len(counts), "one_hot": sum(counts)}
    extra = widths[config.previous_action] + (1 if config.previous_reward else 0)
    lstm_extras = [layer.extra_inputs for layer in layers.values() if isinstance(layer, LSTM)]
    if len(lstm_extras) > 1 or sum(lstm_extras) != extra:
        raise ConfigError("The LSTM's inputs don't fit the previous action and reward.")
    return layers
