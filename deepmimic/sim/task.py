"""The imitation task, for any character, engine and motions, and a whole batch at once."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.kinematics import Body, Pose
from deepmimic.engine.base import Engine
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.key_frames import Moments
from deepmimic.motion.library import MotionLibrary
from deepmimic.sim import reward as imitation
from deepmimic.sim.interfaces import Interface
from deepmimic.sim.pushes import Pushes
from deepmimic.sim.reference import Reference
from deepmimic.sim.rules import Rules
from deepmimic.sim.starts import Starts
from tfharness.errors import EnvError, NonFiniteError

#: A reset lifts the character until its lowest point is this many metres above the floor.
_RESET_CLEARANCE = 0.001


class Outcome(NamedTuple):
    """What a step returns. Every array has a row for each character that took it."""

    obs: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    info: dict[str, np.ndarray]


class Task:
    """Characters that imitate clips. Each method works on the characters at `indices`.

    Attributes:
        engine: Simulates them.
        motions: What they imitate.
        interface: What a policy sees, and what its actions mean.
        rules: How episodes start, go and end.
        character: The engine's.
        step_seconds: How long an action lasts.
        pushes: The forces on them.
    """

    def __init__(
        self, engine: Engine, motions: MotionLibrary, interface: Interface, rules: Rules
    ) -> None:
        self.engine = engine
        self.motions = motions
        self.interface = interface
        self.rules = rules
        self.character = engine.character
        self.step_seconds = engine.config.step_seconds
        self.pushes = Pushes(motions, rules, self.step_seconds, engine.count)
        self._reference = Reference(motions, self.step_seconds, rules.steer_rate, engine.count)
        self._starts = Starts(motions, rules, engine.count)

    def seed(self, indices: np.ndarray, seeds: Sequence[int]) -> None:
        """Make all later episodes depend on these seeds, and on no earlier episode."""
        self._starts.seed(indices, seeds)

    def reset(
        self,
        indices: np.ndarray,
        phases: np.ndarray | None = None,
        clips: np.ndarray | None = None,
    ) -> np.ndarray:
        """Put characters in their clips' poses, clear of the floor, and observe them."""
        start = self._starts.draw(indices, self._reference.began(indices))
        if phases is not None or clips is not None:
            phases = self.motions.phase(start) if phases is None else phases
            clips = start.clips if clips is None else clips
            start = Moments(clips, phases * self.motions.durations[clips])
        self._reference.restart(indices, start)
        self.pushes.restart(indices)
        if self.rules.steer_chance:
            self._reference.goals[indices] = [self._starts.draw_heading(index) for index in indices]
        reference = self.reference(indices)
        lowest = kinematics.clearances(self.character, reference.links).min(axis=1)
        lift = np.maximum(_RESET_CLEARANCE - lowest, 0)[:, None] * quat.Y
        pose = reference.pose
        self.engine.reset(indices, pose._replace(root_position=pose.root_position + lift))
        return self._observe(self.engine.bodies(indices), reference, start)

    def step(self, indices: np.ndarray, actions: np.ndarray) -> Outcome:
        """Simulate one action of each character."""
        self.engine.require_started(indices)
        if not np.isfinite(actions).all():
            raise NonFiniteError("The action holds NaN or infinity. Nothing was simulated.")
        interface = self.interface
        before = self.now(indices)
        actions = np.clip(actions.astype(float), interface.action_low, interface.action_high)
        actual, fell = self.engine.step(
            indices,
            interface.targets(actions, before),
            self.pushes.advance(indices, self._reference, self._starts.seeds),
            watched=self.motions.is_fall_link[before.clips],
        )
        reference = Body.from_pose(self.character, self._reference.advance(indices, actual.pose))
        now = self.now(indices)

        reward, terms = imitation.reward(self.character, actual, reference)
        root, goal = actual.pose, reference.pose
        height_error = root.root_position[:, 1] - goal.root_position[:, 1]
        root_angle = quat.angle_between(root.rotations[:, 0], goal.rotations[:, 0])
        terminated = (
            fell
            | (root_angle > self.rules.max_root_angle)
            | (np.abs(height_error) > self.rules.max_height_error)
            | (reward < self.rules.min_reward)
        )
        truncated = ~terminated & (self._reference.steps[indices] >= self._horizons(indices))
        self._starts.failures[indices] = np.where(terminated, now.times, np.nan)

        info = {f"reward_{name}": value for name, value in terms.items()}
        info.update(
            fell=fell,
            phase=self.motions.phase(now),
            root_x=root.root_position[:, 0],
            root_z=root.root_position[:, 2],
            upright=quat.heights_of_axes(root.rotations[:, 0])[:, 1],
            height_error=height_error,
            joint_error=imitation.joint_error(self.character, actual, reference),
        )
        return Outcome(self._observe(actual, reference, now), reward, terminated, truncated, info)

    def steer(self, indices: np.ndarray, radians: np.ndarray) -> None:
        """Have the references turn, until they head this far to the left of their clips' way."""
        self._reference.goals[indices] = radians

    def now(self, indices: np.ndarray) -> Moments:
        """Where in its clip each character is."""
        return self._reference.now(indices)

    def describe(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        """The `info` of a reset: each episode's clip and phase, and the steps that it may last."""
        now = self.now(indices)
        phases = self.motions.phase(now)
        return {"clip": now.clips, "phase": phases, "horizon": self._horizons(indices)}

    def observe(self, indices: np.ndarray) -> np.ndarray:
        """The observations now."""
        return self._observe(self.actual(indices), self.reference(indices), self.now(indices))

    def actual(self, indices: np.ndarray) -> Body:
        """The simulated characters now."""
        self.engine.require_started(indices)
        return self.engine.bodies(indices)

    def reference(self, indices: np.ndarray) -> Body:
        """The characters as the clip has them now."""
        return Body.from_pose(self.character, self._reference.pose(indices))

    def poses(self, index: int) -> tuple[Pose, Pose]:
        """One character's pose now, and its reference's."""
        actual, reference = (find(np.array([index])).pose for find in (self.actual, self.reference))
        return Pose(*(part[0] for part in actual)), Pose(*(part[0] for part in reference))

    def get_state(self, index: int) -> dict[str, Any]:
        """All that one character needs to go on exactly, in values that a checkpoint can hold."""
        self.engine.require_started([index])
        state = {name: values[index].copy() for name, values in self._state_arrays().items()}
        return {**state, self.engine.config.engine: self.engine.get_state(index)}

    def set_state(self, index: int, state: Mapping[str, Any]) -> None:
        """Return one character to a state from `get_state`."""
        self.engine.require_started([])
        arrays, engine = self._state_arrays(), self.engine.config.engine
        if not isinstance(state, Mapping) or set(state) != {*arrays, engine}:
            raise EnvError(
                f"That isn't the state of a DeepMimic environment in {engine}. Use get_state()."
            )
        self.engine.set_state(index, state[engine])
        for name, values in arrays.items():
            values[index] = state[name]

    def _state_arrays(self) -> dict[str, np.ndarray]:
        return {
            "seed": self._starts.seeds,
            "steps": self._reference.steps,
            "start": self._reference.starts,
            "shift": self._reference.shifts,
            "failure": self._starts.failures,
            "clip": self._reference.clips,
            "yaw": self._reference.yaws,
            "goal": self._reference.goals,
            "shove": self.pushes.shoves,
            "shove_steps": self.pushes.steps_left,
        }

    def _horizons(self, indices: np.ndarray) -> np.ndarray:
        """How many steps each episode lasts if nothing goes wrong."""
        clips, times = self._reference.began(indices)
        left = np.where(self.motions.loops[clips], np.inf, self.motions.durations[clips] - times)
        seconds = np.minimum(self.rules.max_seconds, left)
        return np.maximum(np.ceil(seconds / self.step_seconds - 1e-6), 1)

    def _observe(self, actual: Body, reference: Body, at: Moments) -> np.ndarray:
        return self.interface.observe(actual, reference, at).astype(np.float32)
