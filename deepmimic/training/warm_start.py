"""Starting a new run from another policy: by its weights if they fit, or else by imitating it."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any, Callable, Generator, Mapping

import numpy as np

from deepmimic.evaluation import rules_for
from deepmimic.sim.env import DeepMimicVectorEnv
from deepmimic.sim.interfaces import LookaheadInterface, NativeInterface, interface_named
from deepmimic.skills.record import Origin, SkillRecord
from deepmimic.training import base_model
from deepmimic.training.rehearsal.tutor import WORLD_MODEL
from tfharness import PPO, Adam, GraphScope, checkpoint
from tfharness.system import seeding
from tfharness.system.progress import progress_bar
from tfharness.toolkit import NeuralPolicy, StochasticPolicy, network_weights, tf

_ARCHITECTURE = (
    "hidden_sizes",
    "activation",
    "lstm_size",
    "obs_clip",
    "obs_min_std",
    "use_prev_action",
    "use_prev_reward",
)
#: What a network may gain and still take the weights of one without it.
_ADDITIONS = "lstm_size", "use_prev_action", "use_prev_reward"
#: Imitation takes this many rounds, each one rollout of the run's own size.
IMITATION_ROUNDS = 20
_UPDATES_PER_ROUND = 200
_MINIBATCH = 256
_LEARNING_RATE = 1e-3
_NOISE = 0.05


def inherited_settings(teacher: NeuralPolicy) -> dict[str, Any]:
    """A policy of ours passes on its architecture, unless the user asks for another."""
    if not issubclass(interface_named(rules_for(teacher)["interface"]), NativeInterface):
        return {}
    return {name: getattr(teacher.config, name) for name in _ARCHITECTURE}


def fits(teacher: NeuralPolicy, settings: Mapping[str, Any]) -> bool:
    """Whether a network with these changes to the teacher's settings can take its weights."""
    inherited = inherited_settings(teacher)
    if not inherited:
        return False
    wanted = teacher.config.replace(**{k: v for k, v in settings.items() if k in inherited})
    differing = [name for name, value in inherited.items() if getattr(wanted, name) != value]
    return all(name in _ADDITIONS and not inherited[name] for name in differing)


def start_from(agent: PPO, interface: NativeInterface, teacher: NeuralPolicy, path: Path) -> Origin:
    """Make the agent act like the teacher, which was loaded from `path`, and say how."""
    record = SkillRecord.read(teacher.metadata)
    sees_enough = record.interface in (interface.name, LookaheadInterface.name)
    by_weights = sees_enough and fits(teacher, vars(agent.config))
    if by_weights:  # the file has the critic too, if it is a whole checkpoint
        weights = network_weights(checkpoint.read(checkpoint.locate(path, checkpoint.BEST)))
        if record.interface != interface.name:
            weights = base_model.for_one_clip(weights, interface, agent.config.obs_min_std or 0.0)
        if WORLD_MODEL in teacher.metadata:
            agent.metadata[WORLD_MODEL] = teacher.metadata[WORLD_MODEL]
    else:
        with agent.environments_closed():
            weights = _imitate(agent, teacher)
    weights.pop("actor/log_std")  # the noise follows the new run's schedule
    ours = agent.get_weights()
    agent.set_weights(
        {name: _padded(name, value, ours[name]) for name, value in weights.items() if name in ours}
    )
    return Origin(path.name, "weights" if by_weights else "imitation")


def _padded(name: str, value: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Zeros for the inputs that a layer didn't have, so a new LSTM changes nothing at first."""
    padded = np.ones_like(like) if name == "obs_norm/variance" else np.zeros_like(like)
    padded[tuple(map(slice, value.shape))] = value
    return padded


def _imitate(agent: PPO, teacher: NeuralPolicy) -> dict[str, np.ndarray]:
    """DAgger (Ross et al. 2011): the student drives more and more, and the teacher labels all."""
    config = agent.config
    rng = seeding.stream(agent.seed, "imitation")
    with contextlib.ExitStack() as stack:
        scope = stack.enter_context(GraphScope(agent.seed))
        record = SkillRecord.read(agent.metadata)
        options = {**record.playing_rules, "max_seconds": 3.0}
        envs = DeepMimicVectorEnv(record.trained_skills(), config.num_envs, **options)
        stack.enter_context(envs)
        memoryless = config.replace(lstm_size=0, use_prev_action=False, use_prev_reward=False)
        student = StochasticPolicy(
            scope, envs.single_observation_space, envs.single_action_space, memoryless
        )
        fit = _regression(student)
        scope.initialize()

        ask = _Teacher(teacher, envs)
        seen = []
        labels = []
        obs, _ = envs.reset(seed=agent.seed)
        reward = np.zeros(config.num_envs)
        ended = np.ones(config.num_envs, bool)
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
            inputs = np.concatenate(seen)
            targets = np.concatenate(labels)
            if done < 0.25:
                student.normalizer.update(seen[-config.rollout_steps :])
            for rows in rng.randint(len(inputs), size=(_UPDATES_PER_ROUND, _MINIBATCH)):
                fit(obs=inputs[rows], action=targets[rows], rate=_LEARNING_RATE * (1 - done))
        return student.get_weights()


def _rounds() -> Generator[float, None, None]:
    """The share of the rounds that is done before each, with a progress bar."""
    with progress_bar(IMITATION_ROUNDS, "round") as bar:
        bar.set_description("imitating")
        for index in range(IMITATION_ROUNDS):
            yield index / IMITATION_ROUNDS
            bar.update()


def _regression(student: StochasticPolicy) -> Callable[..., object]:
    scope = student.scope
    with scope.build():
        obs = scope.placeholder("obs", [None, student.input_size])
        action = scope.placeholder("action", [None, student.codec.continuous_size])
        rate = scope.placeholder("rate", [])
        error = student.actor_network.step(student.normalizer.normalize(obs))[0] - action
        # Nearly the absolute error: a teacher's labels are wild in states that it never saw.
        loss = tf.reduce_mean(tf.sqrt(tf.square(error) + 0.01))
        step = Adam(scope, "adam", student.actor_network.trainable).minimize(loss, rate)
        return scope.function({"obs": obs, "action": action, "rate": rate}, step)


class _Teacher:
    """What a policy of any interface would do right now, as native actions."""

    def __init__(self, policy: NeuralPolicy, envs: DeepMimicVectorEnv) -> None:
        self._policy = policy
        self._task = task = envs.task
        self._everyone = np.arange(envs.num_envs)
        interface = interface_named(rules_for(policy)["interface"])
        self._interface = interface(task.clips, task.step_seconds)
        self._native = NativeInterface(task.clips, task.step_seconds)
        self._state = np.zeros((envs.num_envs, policy.state_size))

    def __call__(self, reward: np.ndarray, restarted: np.ndarray) -> np.ndarray:
        task = self._task
        now = task.now(self._everyone)
        obs = self._interface.observe(
            task.actual(self._everyone), task.reference(self._everyone), now
        )
        state = np.where(restarted[:, None], 0.0, self._policy.with_reward(self._state, reward))
        step = self._policy.act(obs, state)
        if step.state is not None:
            self._state = step.state
        targets = self._interface.targets(step.action.astype(float), now)
        return self._native.actions_for(targets, now)
