"""The fixed, seeded workload that `tfharness record` runs."""

from __future__ import annotations

import numpy as np

from tfharness.agents.ppo import PPO
from tfharness.agents.td3 import TD3
from tfharness.config import PPOConfig, TD3Config
from tfharness.graph.cells import LSTMCell
from tfharness.graph.compat import portable_name, tf
from tfharness.graph.layers import MLP
from tfharness.graph.normalizer import Normalizer
from tfharness.graph.recurrent import seq_lens_placeholder, unroll
from tfharness.graph.scope import GraphScope
from tfharness.recording import UPDATE_TOLERANCE, Recording
from tfharness.spaces import Space
from tfharness.system import seeding

_FEATURES = 6
_TIME = 20
_UNITS = 16
_BATCH = 8


class _RandomEnv:
    """An environment that ignores its actions, so that every stack trains on the same batches."""

    observation_space = Space(np.full(_FEATURES, -np.inf), np.full(_FEATURES, np.inf))
    action_space = Space(parts=(Space(-np.ones(2), np.ones(2)), Space(0, 2, discrete=True)))

    def reset(self, seed: int) -> np.ndarray:
        self._rng = np.random.RandomState(seed)
        return self._rng.standard_normal(_FEATURES)

    def step(self, action: object) -> tuple[np.ndarray, float, bool, bool, dict[str, float]]:
        reward, terminated, truncated = self._rng.random_sample(3)
        return self._rng.standard_normal(_FEATURES), reward, terminated < 0.05, truncated < 0.05, {}


def record_workload() -> Recording:
    """Record the layers' outputs and gradients, and the agents' weights after a few updates."""
    recording = Recording()
    _record_layers(recording)
    ppo = PPOConfig(
        hidden_sizes=(32, 32), num_envs=2, rollout_steps=64, epochs=2, minibatch_size=64
    )
    ppo = ppo.replace(gamma=0.98, gae_lambda=0.9, learning_rate=5e-4, obs_min_std=0.25)
    # tanh, since a ReLU turns a difference in the last bit into a different gradient.
    td3 = TD3Config(
        hidden_sizes=(32, 32),
        activation="tanh",
        warmup_steps=64,
        batch_size=32,
        replay_capacity=128,
        obs_min_std=1e-4,
    )
    ppo_lstm = ppo.replace(lstm_size=_UNITS, max_seq_len=8)
    recording.add("ppo_mlp", _weights_after(PPO(_RandomEnv, ppo), 3 * 128), UPDATE_TOLERANCE)
    recording.add("ppo_lstm", _weights_after(PPO(_RandomEnv, ppo_lstm), 3 * 128), UPDATE_TOLERANCE)
    recording.add("td3", _weights_after(TD3(_RandomEnv, td3), 64 + 20), UPDATE_TOLERANCE)
    return recording


def _weights_after(agent: PPO | TD3, steps: int) -> dict[str, np.ndarray]:
    with agent:
        return agent.learn(steps, progress=False).get_network_weights()


def _record_layers(recording: Recording) -> None:
    rng = seeding.stream(0, "workload")
    with GraphScope() as scope:
        with scope.build():
            inputs = scope.placeholder("inputs", [None, _TIME, _FEATURES])
            seq_lens = seq_lens_placeholder(scope, _TIME)
            normalizer = Normalizer(scope, "normalizer", _FEATURES, clip=5)
            mlp = MLP(scope, "mlp", _FEATURES, [64, 32, 4], "tanh")
            cell = LSTMCell(scope, "lstm", _FEATURES, _UNITS)
            hidden = whitened = normalizer.normalize(inputs)
            fetches = {"normalizer/output": whitened}
            for layer in mlp.layers:
                hidden = fetches[f"{layer.name}/output"] = layer(hidden)
            outputs, state = unroll(cell, whitened, tf.zeros([_BATCH, cell.state_size]), seq_lens)
            fetches.update({"lstm/outputs": outputs, "lstm/state": state})
            loss = tf.reduce_mean(tf.square(hidden)) + tf.reduce_mean(tf.square(outputs - 1))
            variables = mlp.variables + cell.variables
            for variable, gradient in zip(variables, tf.gradients(loss, variables)):
                fetches[f"{portable_name(variable)}/gradient"] = gradient
        scope.initialize()
        samples = 10 + 3 * rng.standard_normal((_BATCH, _TIME, _FEATURES))
        for part in samples:
            normalizer.update(part)
        recording.add("weights", scope.get_weights())
        recording.run(
            scope, fetches, [(inputs, samples), (seq_lens, rng.randint(1, _TIME + 1, _BATCH))]
        )
