"""Cloning a policy of another shape or interface, by DAgger (Ross et al. 2011)."""

from __future__ import annotations

from typing import Callable

import numpy as np

from deepmimic.episodes import play
from deepmimic.policies import rules_for
from deepmimic.record import Record
from deepmimic.sim.env import DeepMimicVectorEnv
from deepmimic.sim.interfaces import NativeInterface, interface_named
from deepmimic.sim.task import Task
from tfharness import Adam, GraphScope, PPOConfig
from tfharness.system import seeding
from tfharness.system.progress import progress_bar
from tfharness.toolkit import NeuralPolicy, StochasticPolicy, tf

#: Each round plays one episode of `rollout_steps` in each environment, and then fits.
ROUNDS = 20
_UPDATES_PER_ROUND = 200
_MINIBATCH = 256
_LEARNING_RATE = 1e-3
_ACTION_NOISE = 0.05


def imitate(
    expert: NeuralPolicy, record: Record, config: PPOConfig, seed: int
) -> dict[str, np.ndarray]:
    """The weights of a policy with this record and config, but no memory, that acts like `expert`.

    The clone takes more and more of the actions, and the expert labels all the observations.
    """
    rng = seeding.stream(seed, "imitation")
    seconds = config.rollout_steps * record.task.physics(record.skills).step_seconds
    options = {**record.config["task"], "max_seconds": seconds, "autoreset": False}
    envs = DeepMimicVectorEnv(record.skills, config.num_envs, **options)
    with envs, GraphScope(seed) as scope, progress_bar(ROUNDS, "round") as bar:
        bar.set_description("imitating")
        memoryless = config.replace(lstm_size=0, use_prev_action=False, use_prev_reward=False)
        spaces = envs.single_observation_space, envs.single_action_space
        clone = StochasticPolicy(scope, *spaces, memoryless)
        fit = _regression(clone)
        scope.initialize()
        observations, labels = [], []
        for number in range(ROUNDS):
            progress = number / ROUNDS
            driver = _Driver(expert, clone, envs.task, 2 * progress, rng)
            for step in play(envs, driver, seed=seeding.derive_seed(seed, "imitation", number)):
                observations.append(driver.obs[step.playing])
                labels.append(driver.labels[step.playing])
                if progress < 0.25:
                    clone.normalizer.update(observations[-1])
            inputs, targets = np.concatenate(observations), np.concatenate(labels)
            for rows in rng.randint(len(inputs), size=(_UPDATES_PER_ROUND, _MINIBATCH)):
                fit(obs=inputs[rows], action=targets[rows], rate=_LEARNING_RATE * (1 - progress))
            bar.update()
        return clone.get_weights()


def _regression(clone: StochasticPolicy) -> Callable[..., object]:
    scope = clone.scope
    with scope.build():
        obs = scope.placeholder("obs", [None, clone.input_size])
        action = scope.placeholder("action", [None, clone.codec.continuous_size])
        rate = scope.placeholder("rate", [])
        error = clone.actor_network.step(clone.normalizer.normalize(obs))[0] - action
        # Nearly the absolute error: an expert's labels are wild in states that it never saw.
        loss = tf.reduce_mean(tf.sqrt(tf.square(error) + 0.01))
        step = Adam(scope, "adam", clone.actor_network.trainable).minimize(loss, rate)
        return scope.function({"obs": obs, "action": action, "rate": rate}, step)


class _Driver:
    """Acts for one batch of episodes, as the clone with `clone_chance` and else as the expert.

    Attributes:
        obs: What it was last given.
        labels: What the expert would have done then, as native actions.
    """

    def __init__(
        self,
        expert: NeuralPolicy,
        clone: StochasticPolicy,
        task: Task,
        clone_chance: float,
        rng: np.random.RandomState,
    ) -> None:
        self._expert, self._clone, self._task = expert.actor(), clone, task
        self._clone_chance, self._rng = clone_chance, rng
        kind = interface_named(rules_for(expert)["interface"])
        self._experts_interface = kind(task.motions, task.step_seconds)
        self._native = NativeInterface(task.motions, task.step_seconds)

    def __call__(self, obs: np.ndarray, reward: np.ndarray | None) -> np.ndarray:
        task, interface, everyone = self._task, self._experts_interface, np.arange(len(obs))
        now = task.now(everyone)
        seen = interface.observe(task.actual(everyone), task.reference(everyone), now)
        targets = interface.targets(self._expert(seen, reward).astype(float), now)
        self.obs, self.labels = obs, self._native.actions_for(targets, now)
        is_clones = self._rng.random_sample((len(obs), 1)) < self._clone_chance
        action = np.where(is_clones, self._clone.act(obs).action, self.labels)
        return action + _ACTION_NOISE * self._rng.standard_normal(action.shape)
