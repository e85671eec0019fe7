"""The imitation task for any number of characters: Bullet one by one, all else in NumPy at once."""

from __future__ import annotations

import contextlib
import math
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.kinematics import Body, Pose
from deepmimic.engine.floors import PLANE
from deepmimic.engine.simulator import BYTES_PER_SIMULATOR, PHYSICS_HZ, Simulator, read_links
from deepmimic.geometry import quaternion as quat
from deepmimic.sim import reward as imitation
from deepmimic.sim.clips import ClipSet, Moments
from deepmimic.sim.endings import Endings
from deepmimic.sim.interfaces import PybulletInterface, interface_named
from deepmimic.sim.pushes import Pushes
from deepmimic.sim.reference import Reference
from deepmimic.sim.rules import Rules
from deepmimic.sim.starts import Starts
from deepmimic.skills.catalogue import Skill
from tfharness.errors import EnvError, NonFiniteError, check_integer
from tfharness.system.machine import require_memory

#: A reset lifts the character until its lowest point is this many metres above the floor.
_RESET_CLEARANCE = 0.001
#: The parts of a state that the first release's checkpoints lack, and the values that they imply.
_LATER_STATE = {"clip": 0, "yaw": 0.0, "goal": np.nan, "shove": 0.0, "shove_steps": 0}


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
        clips: The clips.
        character: The body that every simulator holds.
        rules: The options.
        step_seconds: How long an action lasts.
        interface: What a policy sees, and what its actions mean.
        simulators: One for each character. Empty once the task is closed.
    """

    def __init__(self, skills: Sequence[Skill], rules: Rules, characters: int) -> None:
        check_integer("num_envs", characters, 1)
        require_memory(characters * BYTES_PER_SIMULATOR, f"{characters:,} characters", "Use fewer.")
        self.clips = ClipSet([skill.clip for skill in skills])
        self.character = self.clips.character
        self.rules = rules
        self.step_seconds = rules.substeps / PHYSICS_HZ
        self.interface = interface_named(rules.interface)(self.clips, self.step_seconds)
        fall_links = [rules.fall_links(skill) for skill in skills]
        sync_headings = np.array([rules.syncs_heading(skill) for skill in skills], bool)
        self._reference = Reference(self.clips, sync_headings, self.step_seconds, characters)
        self._starts = Starts(self.clips, rules, characters)
        self._pushes = Pushes(self.clips, rules, self.step_seconds, characters)
        self._endings = Endings(self.clips, fall_links, rules, self.step_seconds)
        with contextlib.ExitStack() as on_failure:
            self.simulators = [
                on_failure.enter_context(contextlib.closing(self._new_simulator(skills[0])))
                for _ in range(characters)
            ]
            on_failure.pop_all()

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
        self._require_open()
        start = self._starts.draw(indices, self._reference.began(indices))
        if phases is not None or clips is not None:
            phases = self.clips.phase(start) if phases is None else phases
            clips = start.clips if clips is None else clips
            start = Moments(clips, phases * self.clips.durations[clips])
        self._reference.restart(indices, start)
        self._pushes.restart(indices)
        if self.rules.steer_chance:
            self._reference.goals[indices] = [self._starts.draw_heading(index) for index in indices]
        reference = self.reference(indices)
        lowest = kinematics.clearances(self.character, reference.links).min(axis=1)
        lift = np.maximum(_RESET_CLEARANCE - lowest, 0)[:, None] * quat.Y
        pose = reference.pose._replace(root_position=reference.pose.root_position + lift)
        for row, index in enumerate(indices):
            self.simulators[index].reset(Pose(*(part[row] for part in pose)))
        return self._observe(indices, self.actual(indices), reference)

    def step(self, indices: np.ndarray, actions: np.ndarray) -> Outcome:
        """Simulate one action of each character."""
        self.require_started(indices)
        if not np.isfinite(actions).all():
            raise NonFiniteError("The action holds NaN or infinity. Nothing was simulated.")
        actual, fell = self._simulate(indices, actions)
        reference = Body.from_pose(self.character, self._reference.advance(indices, actual.pose))
        now = self.now(indices)

        reward, terms = imitation.reward(self.character, actual, reference)
        terminated = fell | self._endings.strayed(actual.pose, reference.pose, reward)
        out_of_time = self._reference.steps[indices] >= self._horizons(indices)
        self._starts.failures[indices] = np.where(terminated, now.times, np.nan)
        if self.rules.near_fall_cost:
            nearness = self._endings.nearness_to_a_fall(actual.links, now.clips)
            reward = reward - self.rules.near_fall_cost * nearness

        info = {f"reward_{name}": value for name, value in terms.items()}
        info["fell"] = fell
        info["phase"] = self.clips.phase(now)
        info["root_x"] = actual.pose.root_position[:, 0]
        info["root_z"] = actual.pose.root_position[:, 2]
        info["upright"] = quat.heights_of_axes(actual.pose.rotations[:, 0])[:, 1]
        obs = self._observe(indices, actual, reference)
        return Outcome(obs, reward, terminated, out_of_time & ~terminated, info)

    def shove(self, index: int, force: np.ndarray) -> None:
        """Push one character's root with `[3]` newtons, in the world, for the next 0.2 s."""
        self._pushes.shove(index, force)

    def last_push(self, index: int) -> np.ndarray:
        """The `[3]` newtons that pushed one character during its last step."""
        return self._pushes.last[index].copy()

    def steer(self, indices: np.ndarray, radians: np.ndarray) -> None:
        """Have the references turn, until they head this far to the left of their clips' way."""
        self._reference.goals[indices] = radians

    def now(self, indices: np.ndarray) -> Moments:
        """Where in its clip each character is."""
        return self._reference.now(indices)

    def describe(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        """The `info` of a reset: each episode's phase, and the steps that it may last."""
        return {"phase": self.clips.phase(self.now(indices)), "horizon": self._horizons(indices)}

    def observe(self, indices: np.ndarray) -> np.ndarray:
        """The observations now."""
        return self._observe(indices, self.actual(indices), self.reference(indices))

    def actual(self, indices: np.ndarray) -> Body:
        """The simulated characters now."""
        links = read_links(self.character, [self.simulators[index] for index in indices])
        return Body.from_links(self.character, links)

    def reference(self, indices: np.ndarray) -> Body:
        """The characters as the clip has them now."""
        return Body.from_pose(self.character, self._reference.pose(indices))

    def get_state(self, index: int) -> dict[str, Any]:
        """All that one character needs to go on exactly, in values that a checkpoint can hold."""
        self.require_started(np.array([index]))
        state = {name: values[index].copy() for name, values in self._state_arrays().items()}
        return {**state, "simulator": self.simulators[index].get_state()}

    def set_state(self, index: int, state: Mapping[str, Any]) -> None:
        """Return one character to a state from `get_state`."""
        self._require_open()
        arrays = self._state_arrays()
        names = {*arrays, "simulator"}
        if not isinstance(state, Mapping) or {*state, *_LATER_STATE} != names:
            raise EnvError("That isn't the state of a DeepMimic environment. Use get_state().")
        state = {**_LATER_STATE, **state}
        self.simulators[index].set_state(state["simulator"])
        for name, values in arrays.items():
            values[index] = state[name]

    def require_started(self, indices: np.ndarray) -> None:
        """Raise `EnvError` unless the task is open and these characters have been reset."""
        self._require_open()
        if (self._reference.steps[indices] < 0).any():
            raise EnvError("The episode hasn't started. Call reset() first.")

    def close(self) -> None:
        """Free the Bullet worlds."""
        while self.simulators:
            self.simulators.pop().close()

    def _new_simulator(self, skill: Skill) -> Simulator:
        rules = self.rules
        if isinstance(self.interface, PybulletInterface):
            # As in pybullet's environment, where any contact that Bullet keeps is a touch.
            floor = rules.floor or PLANE
            return Simulator(self.character, rules.substeps, False, floor, touch_distance=math.inf)
        return Simulator(self.character, rules.substeps, True, rules.floor or skill.floor)

    def _require_open(self) -> None:
        if not self.simulators:
            raise EnvError("The environment is closed. Make a new one.")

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
            "shove": self._pushes.shoves,
            "shove_steps": self._pushes.steps_left,
        }

    def _horizons(self, indices: np.ndarray) -> np.ndarray:
        return self._endings.horizons(self._reference.began(indices))

    def _simulate(self, indices: np.ndarray, actions: np.ndarray) -> tuple[Body, np.ndarray]:
        """Where the characters end up, and which of them fell."""
        interface = self.interface
        now = self.now(indices)
        actions = np.clip(actions.astype(float), interface.action_low, interface.action_high)
        targets = interface.targets(actions, now)
        forces = self._pushes.advance(indices, self._reference, self._starts.seeds)
        pushed = set(np.flatnonzero(forces.any(axis=1)))
        fell = np.zeros(len(indices), bool)

        def stepped() -> Iterator[Simulator]:
            """One at a time, so that each is read while it's still in the processor's cache."""
            for row, index in enumerate(indices):
                simulator = self.simulators[index]
                simulator.watched = self._endings.fall_links[now.clips[row]]
                simulator.step(targets[row], forces[row] if row in pushed else None)
                fell[row] = simulator.touched
                yield simulator

        return Body.from_links(self.character, read_links(self.character, stepped())), fell

    def _observe(self, indices: np.ndarray, actual: Body, reference: Body) -> np.ndarray:
        return self.interface.observe(actual, reference, self.now(indices)).astype(np.float32)
