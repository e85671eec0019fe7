"""The policy that PPO trains: an MLP or an LSTM that gives a distribution over actions."""

from __future__ import annotations

import numpy as np

from tfharness.config import StochasticPolicyConfig
from tfharness.errors import FeedError, warn
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.distributions import ActionDistribution
from tfharness.graph.normalizer import Normalizer
from tfharness.policies.network import HeadedNetwork, mlp_trunk
from tfharness.policies.neural import NeuralPolicy
from tfharness.rollout.actions import ActionCodec
from tfharness.rollout.policy import Reward, State, Step


class StochasticPolicy(NeuralPolicy):
    """PPO's policy: Gaussians over an action's boxes, and categoricals over its choices.

    Its state is one row: the LSTM's h and c, the previous action, the previous reward. Each is
    there only if the config asks for it. The last two join the observation as `inputs`.

    Attributes:
        actor_network: Gives the continuous actions' means, then each choice's logits.
        normalizer: Normalizes the inputs.
        input_size: The width of the inputs.
        lstm_width: How many columns of the state are the LSTM's.
    """

    kind = "stochastic"
    config_type = StochasticPolicyConfig
    config: StochasticPolicyConfig

    def _build(self) -> None:
        scope, config = self.scope, self.config
        self.codec = codec = ActionCodec(self.action_space, config.rescale_actions)
        one_hot = [self.observation_space.one_hot_mask()]
        if config.use_prev_action:
            one_hot.append(self.action_space.one_hot_mask())
        if config.use_prev_reward:
            one_hot.append(np.array([False]))
        frozen = np.concatenate(one_hot)
        self.input_size = len(frozen)
        self.lstm_width = 2 * config.lstm_size
        self.reads_reward = config.use_prev_reward
        self.state_size = self.lstm_width + self.input_size - self.observation_space.encoded_size

        self.normalizer = Normalizer(
            scope,
            "obs_norm",
            len(frozen),
            min_std=config.obs_min_std,
            clip=config.obs_clip,
            frozen=frozen,
        )
        outputs = codec.continuous_size + sum(codec.counts)
        self.trunk = self.network or mlp_trunk(config.hidden_sizes, config.activation)
        self.actor_network = HeadedNetwork(
            scope, "actor", self.input_size, outputs, self.trunk, config.lstm_size, output_gain=0.01
        )
        self.log_std = scope.variable("actor/log_std", np.zeros(codec.continuous_size))

        feeds = {"inputs": scope.placeholder("act/inputs", [None, self.input_size])}
        if self.lstm_width:
            feeds["state"] = scope.placeholder("act/state", [None, self.lstm_width])
        result, state = self.actor_network.step(
            self.normalizer.normalize(feeds["inputs"]), feeds.get("state")
        )
        memory = [state] if self.lstm_width else []
        self._forward = scope.function(feeds, [result, tf.exp(self.log_std), *memory])
        self._warned_of_reward = False

    @property
    def tower(self) -> HeadedNetwork:
        """Another name for `actor_network`, which released programs may use."""
        return self.actor_network

    def distribution(self, outputs: Tensor) -> ActionDistribution:
        """Returns the distribution that the actor's `outputs` stand for, in the graph."""
        codec = self.codec
        return ActionDistribution(outputs, self.log_std, codec.continuous_size, codec.counts)

    def inputs(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Returns what the networks are fed, from encoded observations and states."""
        if self.state_size == self.lstm_width:
            return obs
        return np.concatenate([obs, state[:, self.lstm_width :]], axis=1)

    def act_on_rows(
        self, obs: np.ndarray, state: np.ndarray, rng: np.random.RandomState | None
    ) -> Step:
        """Acts on encoded rows. `extras` has the `outputs`, `continuous` and `choices`."""
        feeds = {"state": state[:, : self.lstm_width]} if self.lstm_width else {}
        outputs, std, *memory = self._forward(inputs=self.inputs(obs, state), **feeds)
        start = self.codec.continuous_size
        continuous, logits = outputs[:, :start], outputs[:, start:]
        if rng is not None and start:
            continuous = continuous + std * rng.standard_normal(continuous.shape).astype(np.float32)
        if rng is not None and self.codec.counts:
            logits = logits + rng.gumbel(size=logits.shape)  # whose argmax is a sample
        choices, start = np.empty((len(obs), len(self.codec.counts)), np.int32), 0
        for index, count in enumerate(self.codec.counts):
            choices[:, index] = logits[:, start : start + count].argmax(axis=1)
            start += count

        action = self.codec.decode(continuous, choices)
        if self.config.use_prev_action:
            memory.append(self.action_space.encode(action))
        if self.config.use_prev_reward:
            memory.append(np.zeros((len(obs), 1), np.float32))
        state = np.concatenate(memory, axis=1) if memory else state
        return Step(
            action, state, {"outputs": outputs, "continuous": continuous, "choices": choices}
        )

    def with_reward(self, state: State, reward: Reward) -> State:
        """Returns `state` with the last action's reward in it, if this policy reads that."""
        if not self.config.use_prev_reward:
            return state
        if reward is None and not self._warned_of_reward:
            self._warned_of_reward = True
            warn("This policy reads the previous reward, and got none; assumed 0. Pass reward=...")
        state = np.array(state, np.float32)
        if np.shape(reward) not in ((), state.shape[:-1]):
            raise FeedError(f"reward has shape {np.shape(reward)}, not {state.shape[:-1]}.")
        state[..., -1] = 0 if reward is None else reward
        return state

    def greedy_graph(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Adds the mean action and the likeliest choices to the graph."""
        inputs = tf.concat([obs, state[:, self.lstm_width :]], axis=1)
        outputs, memory = self.actor_network.step(
            self.normalizer.normalize(inputs), state[:, : self.lstm_width]
        )
        mean, *logits = tf.split(outputs, [self.codec.continuous_size, *self.codec.counts], axis=1)
        choices = [tf.argmax(part, axis=1, output_type=tf.int32) for part in logits]
        return mean, tf.stack(choices, axis=1) if choices else None, memory
