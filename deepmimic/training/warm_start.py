"""Starting a new run from another policy: by its weights if they fit, or else by imitating it."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from deepmimic.evaluation import rules_for
from deepmimic.motion.kinematics import Body
from deepmimic.sim.env import DeepMimicVectorEnv
from deepmimic.sim.interfaces import NativeInterface, interface_named
from deepmimic.skills.catalogue import Skill
from tfharness import PPO, Adam, GraphScope, checkpoint
from tfharness.system import seeding
from tfharness.system.progress import progress_bar
from tfharness.toolkit import NeuralPolicy, StochasticPolicy, tf

_ARCHITECTURE = (
    "hidden_sizes",
    "activation",
    "lstm_size",
    "obs_clip",
    "obs_min_std",
    "use_prev_action",
    "use_prev_reward",
)
#: Imitation takes this many rounds, each one rollout of the run's own size.
IMITATION_ROUNDS = 20
_UPDATES_PER_ROUND, _MINIBATCH, _LEARNING_RATE, _NOISE = 200, 256, 1e-3, 0.05


def inherited_settings(teacher: NeuralPolicy) -> dict[str, Any]:
    """A policy of ours passes on its architecture, unless the user asks for another."""
    if rules_for(teacher)["interface"] != NativeInterface.name:
        return {}
    return {name: getattr(teacher.config, name) for name in _ARCHITECTURE}


def start_from(agent: PPO, teacher: NeuralPolicy, origin: Path) -> None:
    inherited = inherited_settings(teacher)
    differing = {name for name, value in inherited.items() if getattr(agent.config, name) != value}
    fits = inherited and (
        not differing or (differing == {"lstm_size"} and not teacher.config.lstm_size)
    )
    if fits:  # the file has the critic too, if it is a whole checkpoint
        weights = checkpoint.read(checkpoint.locate(origin, checkpoint.BEST))["weights"]
    else:
        with agent.environments_closed():
            weights = _imitate(agent, teacher)
    ours = agent.get_weights()
    agent.set_weights(
        {
            name: _padded(value, ours[name])
            for name, value in weights.items()
            if name in ours and "_adam/" not in name and name != "actor/log_std"
        }
    )
    agent.metadata["deepmimic"]["init_from"] = {
        "policy": origin.name,
        "by": "weights" if fits else "imitation",
    }


def _padded(value: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Zeros for the inputs that a layer didn't have, so a new LSTM changes nothing at first."""
    padded = np.zeros_like(like)
    padded[tuple(map(slice, value.shape))] = value
    return padded


def _imitate(agent: PPO, teacher: NeuralPolicy) -> Mapping[str, np.ndarray]:
    """DAgger (Ross et al. 2011): the student drives more and more, and the teacher labels all."""
    config, rng = agent.config, seeding.stream(agent.seed, "imitation")
    skill = Skill.from_state(agent.metadata["deepmimic"]["skill"])
    with contextlib.ExitStack() as stack:
        scope = stack.enter_context(GraphScope(agent.seed))
        envs = stack.enter_context(DeepMimicVectorEnv(skill, config.num_envs, max_seconds=3.0))
        memoryless = config.replace(lstm_size=0, use_prev_action=False, use_prev_reward=False)
        student = StochasticPolicy(
            scope, envs.single_observation_space, envs.single_action_space, memoryless
        )
        fit = _regression(student)
        scope.initialize()

        ask, seen, labels = _Teacher(teacher, envs), [], []
        obs, _ = envs.reset(seed=agent.seed)
        reward, ended = np.zeros(config.num_envs), np.ones(config.num_envs, bool)
        for done in stack.enter_context(contextlib.closing(_rounds())):
            for _ in range(config.rollout_steps):
                seen.append(obs)
                labels.append(ask(reward, ended))
                taught = rng.random_sample((config.num_envs, 1)) >= 2 * done
                action = np.where(taught, labels[-1], student.act(obs).action)
                obs, reward, terminated, truncated, _ = envs.step(
                    action + _NOISE * rng.standard_normal(action.shape)
                )
                ended = terminated | truncated
            inputs, targets = np.concatenate(seen), np.concatenate(labels)
            if done < 0.25:
                student.normalizer.update(seen[-config.rollout_steps :])
            for rows in rng.randint(len(inputs), size=(_UPDATES_PER_ROUND, _MINIBATCH)):
                fit(obs=inputs[rows], action=targets[rows], rate=_LEARNING_RATE * (1 - done))
        weights = student.get_weights()
    extra = agent.policy.input_size - student.input_size  # the previous action and reward
    return {**weights, "obs_norm/variance": np.r_[weights["obs_norm/variance"], np.ones(extra)]}


def _rounds() -> Any:
    with progress_bar(IMITATION_ROUNDS, "round") as bar:
        bar.set_description("imitating")
        for index in range(IMITATION_ROUNDS):
            yield index / IMITATION_ROUNDS
            bar.update()


def _regression(student: StochasticPolicy) -> Any:
    scope = student.scope
    with scope.build():
        obs = scope.placeholder("obs", [None, student.input_size])
        action = scope.placeholder("action", [None, student.codec.continuous_size])
        rate = scope.placeholder("rate", [])
        error = student.tower.step(student.normalizer.normalize(obs))[0] - action
        # Nearly the absolute error: a teacher's labels are wild in states that it never saw.
        loss = tf.reduce_mean(tf.sqrt(tf.square(error) + 0.01))
        step = Adam(scope, "adam", student.tower.trainable).minimize(loss, rate)
        return scope.function({"obs": obs, "action": action, "rate": rate}, step)


class _Teacher:
    """What a policy of any interface would do right now, as native actions."""

    def __init__(self, policy: NeuralPolicy, envs: DeepMimicVectorEnv) -> None:
        self._policy, self._task, self._who = policy, envs.task, np.arange(envs.num_envs)
        self._interface = interface_named(rules_for(policy)["interface"])(
            envs.task.clip, envs.task.step_seconds
        )
        self._native = NativeInterface(envs.task.clip, envs.task.step_seconds)
        self._state = np.zeros((envs.num_envs, policy.state_size))

    def __call__(self, reward: np.ndarray, restarted: np.ndarray) -> np.ndarray:
        task, times = self._task, self._task.times(self._who)
        obs = self._interface.observe(
            task.actual(self._who), Body.from_pose(task.reference(self._who)), times
        )
        step = self._policy.act(
            obs, self._policy.with_reward(self._state, reward) * ~restarted[:, None]
        )
        self._state = self._state if step.state is None else step.state
        return self._native.actions_for(
            self._interface.targets(step.action.astype(float), times), times
        )
