"""Teaching a standing humanoid to catch a fall with a step.

A rehearsal doesn't learn that: a foot that is lifted only a little catches nothing, so no gradient
leads there. But a policy that treads on the spot catches a shove with ease. So a coach shows it a
reference that treads for as long as it topples, and it learns to do the same unprompted.
"""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.humanoid import humanoid
from deepmimic.character.kinematics import Body
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.motion.key_frames import Moments
from deepmimic.sim.env import DeepMimicVectorEnv
from deepmimic.sim.interfaces import LookaheadInterface
from deepmimic.sim.task import Task
from deepmimic.skills.catalogue import Skill, load_skills
from deepmimic.training.rehearsal.optimizer import Soap, actor_variables
from tfharness import GraphScope
from tfharness.system import seeding
from tfharness.system.progress import progress_bar
from tfharness.toolkit import StochasticPolicy, tf

#: The coach's tread: the radians at the hip, and the control steps for each leg.
_LIFT, _STRIDE = 0.25, 9
#: It starts this many steps into a stride, since there is no time to lose.
_HEAD_START = 2
#: The right foot goes first, unless the character leans onto it by more than this many metres.
_TIE = 0.03
#: The time in which a topple grows e-fold. It turns a velocity into a capture point (Pratt 2006).
_TOPPLING_SECONDS = 0.31
#: The feet hold a capture point that is within these metres, forwards and sideways, of the line
#: between them. The coach treads until it is well within: at this share of that.
_REACH, _WELL_WITHIN = np.array([0.085, 0.065]), 0.7
#: A reference stands if, at these seconds from now, no foot is higher than `_FLAT` metres and the
#: root has moved less than `_STILL`.
_STANDING_AT, _FLAT, _STILL = np.array([[0.0], [0.25], [0.5]]), 0.02, 0.05

_ENVS, _ROUND_STEPS, _ROUND_UPDATES, _MINIBATCH = 100, 150, 800, 512
_LEARNING_RATE = 5e-4
_ACTION_NOISE = 0.04
#: The pupil's share of each action grows to this. With more it would fall behind the coach's tread.
_PUPILS_SHARE = 0.5
#: A step of treading is this many times as likely to be learned from as another.
_TREADING_WEIGHT = 4.0


def treading(lift: float = 0.0, period: float = 1.0) -> Clip:
    """The humanoid upright for 4 s, on legs that bend in turn by `lift` radians at the hip."""
    names, times = humanoid().names, np.arange(121) / 30
    rotations = np.tile(quat.IDENTITY, (len(times), len(names), 1))
    for side, sign in (("right", 1), ("left", -1)):
        angles = lift * np.maximum(sign * np.sin(2 * np.pi * times / period), 0)
        for joint, factor in (("hip", 1), ("knee", -2), ("ankle", 1)):
            rotations[:, names.index(f"{side}_{joint}")] = quat.about(quat.Z, factor * angles)
    clip = Clip(times, np.zeros((len(times), 3)), rotations)
    return clip.replace(root_positions=np.outer(-clip.clearances().min(axis=1), quat.Y))


class Coach:
    """Acts as a `lookahead` policy does, but has it tread while it topples."""

    def __init__(self, policy: StochasticPolicy, task: Task) -> None:
        self._policy, self._task = policy, task
        self._everyone = np.arange(task.engine.count)
        self._places = np.full(task.engine.count, -1)  # in the tread's cycle, or -1 for standing
        self._obs_changes, self._action_changes = _changes_of_a_tread(task)

    @property
    def treads(self) -> np.ndarray:
        """Which characters it has treading."""
        return self._places >= 0

    def forget(self, ended: np.ndarray) -> None:
        """Stop treading where an episode has ended."""
        self._places[ended] = -1

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        """The action for each character. Call it once in each step."""
        distance, to_the_right = self._capture_points()
        places = np.where(self.treads, (self._places + 1) % (2 * _STRIDE), -1)
        stands = self._reference_stands()
        places[(places % _STRIDE == 0) & ((distance < _WELL_WITHIN) | ~stands)] = -1
        begins = (places < 0) & (distance > 1) & stands
        self._places = np.where(begins, _HEAD_START + _STRIDE * (to_the_right > _TIE), places)
        treads = self.treads[:, None]
        action = self._policy.act(obs + treads * self._obs_changes[self._places]).action
        return action + treads * self._action_changes[self._places]

    def _capture_points(self) -> tuple[np.ndarray, np.ndarray]:
        """How far each is from the feet, in `_REACH`, and how many metres to their right."""
        character, body = self._task.character, self._task.actual(self._everyone)
        positions = body.links.positions
        point = kinematics.mass_average(
            character, positions + _TOPPLING_SECONDS * body.links.velocities
        )
        unturn = quat.about(quat.Y, -quat.heading(body.pose.rotations[:, :1]))
        feet = quat.rotate(unturn, positions[:, character.feet] - point[:, None])[..., ::2]
        line = np.linspace(feet[:, 0], feet[:, 1], 20)
        return np.linalg.norm(line / _REACH, axis=2).min(axis=0), -feet[..., 1].mean(axis=1)

    def _reference_stands(self) -> np.ndarray:
        task, character = self._task, self._task.character
        poses = task.motions.sample(task.now(self._everyone).later(_STANDING_AT))
        heights = kinematics.clearances(character, kinematics.forward(character, poses))
        travel = np.linalg.norm(poses.root_position - poses.root_position[:1], axis=-1)
        is_flat = heights[..., character.feet].max(axis=(0, 2)) < _FLAT
        return is_flat & (travel.max(axis=0) < _STILL)


def teach_catching(
    policy: StochasticPolicy, skills: Sequence[Skill], rules: Mapping[str, Any], rounds: int = 60
) -> None:
    """Fit a policy to its own coached actions, on episodes of `skills` that `rules` shove.

    Wherever the coach does nothing, that keeps the policy as it was.
    """
    rng = seeding.stream(0, "catching")
    envs = DeepMimicVectorEnv(list(skills), _ENVS, **rules)
    with envs, GraphScope(0) as scope, progress_bar(rounds, "round") as bar:
        spaces = policy.observation_space, policy.action_space
        pupil = StochasticPolicy(scope, *spaces, policy.config)
        optimizer = _optimizer(pupil)
        scope.initialize()
        pupil.set_weights(policy.get_weights())
        coach, (obs, _) = Coach(policy, envs.task), envs.reset(seed=0)
        observations, labels, treads = [], [], []
        for number in range(rounds):
            progress = number / rounds
            for _ in range(_ROUND_STEPS):
                observations.append(obs)
                labels.append(coach(obs).astype(np.float32))
                treads.append(coach.treads)
                action = labels[-1] + _PUPILS_SHARE * progress * (
                    pupil.act(obs).action - labels[-1]
                )
                noise = _ACTION_NOISE * rng.rand(_ENVS, 1) * rng.standard_normal(action.shape)
                obs, _, terminated, truncated, _ = envs.step(action + noise)
                coach.forget(terminated | truncated)
            inputs, targets = np.concatenate(observations), np.concatenate(labels)
            chances = np.where(np.concatenate(treads), _TREADING_WEIGHT, 1.0)
            picks = rng.choice(len(inputs), (_ROUND_UPDATES, _MINIBATCH), p=chances / chances.sum())
            batches = ({"obs": inputs[rows], "action": targets[rows]} for rows in picks)
            optimizer.descend(batches, _LEARNING_RATE * (1 - progress))
            bar.update()
        policy.set_weights({**policy.get_weights(), **optimizer.averages()})


def _optimizer(pupil: StochasticPolicy) -> Soap:
    scope, actor = pupil.scope, pupil.actor_network
    with scope.build():
        obs = scope.placeholder("obs", [None, pupil.input_size])
        action = scope.placeholder("action", [None, pupil.codec.continuous_size])
        error = actor.step(pupil.normalizer.normalize(obs))[0] - action
        # Nearly the absolute error, so that it takes one of two steps and not half of each.
        loss = tf.reduce_mean(tf.sqrt(tf.square(error) + 1e-3))
        feeds = {"obs": obs, "action": action}
        return Soap(scope, "optimizer", actor_variables(pupil), loss, feeds, loss)


def _changes_of_a_tread(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """What a reference that treads adds to an observation and to an action, at each step."""
    steps = np.arange(2 * _STRIDE)
    clips = treading(), treading(_LIFT, len(steps) * task.step_seconds)
    interface = LookaheadInterface(task.rules.motions(load_skills(clips)), task.step_seconds)
    still, treads = (Moments(np.full_like(steps, n), steps * task.step_seconds) for n in (0, 1))
    upright, bent = (
        Body.from_pose(task.character, interface.motions.sample(at)) for at in (still, treads)
    )
    targets = interface.targets(np.zeros((len(steps), task.character.action_size)), treads)
    obs = interface.observe(upright, bent, treads) - interface.observe(upright, upright, still)
    return obs, interface.actions_for(targets, still)
