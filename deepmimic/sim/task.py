"""The imitation task for any number of characters: Bullet one by one, all else in NumPy at once."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from deepmimic.engine.simulator import BYTES_PER_SIMULATOR, PHYSICS_HZ, Simulator, read_links
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import kinematics
from deepmimic.motion.clip import Clip
from deepmimic.motion.kinematics import Body, Pose
from deepmimic.sim import reward as imitation
from deepmimic.sim.interfaces import interface_named
from deepmimic.sim.rules import PUSH_SECONDS, Rules
from tfharness.errors import EnvError, NonFiniteError, check_integer
from tfharness.system.machine import require_memory
from tfharness.system.seeding import derive_seed

_HORIZONTAL = quat.X + quat.Z
_RESET_CLEARANCE = 0.001
_SAFE_CLEARANCE = 0.04  # metres. A standing character's shins are 0.05 above the floor.
_RETRY_LEAD = 0.2, 0.8  # seconds before the failure
_EARLY_FAILURE = 2.0  # seconds
_SETTLING_SECONDS = 2.0  # before a push


class Outcome(NamedTuple):
    obs: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    info: dict[str, np.ndarray]


class Task:
    """Every method works on the characters whose indices are in `who`."""

    def __init__(self, clip: Clip, rules: Rules, characters: int) -> None:
        check_integer("num_envs", characters, 1)
        require_memory(characters * BYTES_PER_SIMULATOR, f"{characters:,} characters", "Use fewer.")
        self.clip, self.rules = clip, rules
        self.step_seconds = rules.substeps / PHYSICS_HZ
        self.interface = interface_named(rules.interface)(clip, self.step_seconds)
        self._fall_links = frozenset(rules.fall_contact_bodies or ())
        facing = quat.about(quat.Y, quat.heading(clip.rotations[0, 0]))
        self._push = quat.rotate(facing, np.array([rules.push[0], 0.0, rules.push[1]]))

        self.seeds = np.arange(characters)
        self.steps = np.full(characters, -1)  # -1 until the first reset
        self._starts = np.zeros(characters)
        self._shifts = np.zeros((characters, 3))  # how far the reference has been moved
        self._failures = np.full(characters, np.nan)  # when the last episode failed, if it did
        sort_contacts = rules.interface != "pybullet"  # that one must match pybullet's own
        with contextlib.ExitStack() as stack:
            self.simulators = [
                stack.enter_context(contextlib.closing(Simulator(rules.substeps, sort_contacts)))
                for _ in range(characters)
            ]
            self._resources = stack.pop_all()

    def seed(self, who: np.ndarray, seeds: Sequence[int]) -> None:
        self.seeds[who] = [derive_seed(seed, "character") for seed in seeds]
        self._failures[who] = np.nan

    def times(self, who: np.ndarray) -> np.ndarray:
        """Seconds since the start of the clip's first cycle."""
        return self._starts[who] + self.steps[who] * self.step_seconds

    def horizons(self, who: np.ndarray) -> np.ndarray:
        """How many steps each episode lasts if nothing goes wrong."""
        left = np.inf if self.clip.loop else self.clip.duration - self._starts[who]
        seconds = np.minimum(np.full(len(who), self.rules.max_seconds), left)
        return np.maximum(np.ceil(seconds / self.step_seconds - 1e-6), 1)

    def reset(self, who: np.ndarray, phases: np.ndarray | None = None) -> np.ndarray:
        """Put characters in the clip's pose, clear of the floor, and observe them."""
        self._require_open()
        drawn = [self._draw_start(index) for index in who]
        self._starts[who] = drawn if phases is None else phases * self.clip.duration
        self.steps[who], self._shifts[who] = 0, 0.0
        reference = Body.from_pose(self.reference(who))
        depth = np.maximum(_RESET_CLEARANCE - kinematics.clearances(reference.links).min(axis=1), 0)
        pose = reference.pose._replace(
            root_position=reference.pose.root_position + depth[:, None] * quat.Y
        )
        for row, index in enumerate(who):
            self.simulators[index].reset(Pose(*(part[row] for part in pose)))
        return self._observe(self.actual(who), reference, who)

    def step(self, who: np.ndarray, actions: np.ndarray) -> Outcome:
        self.require_started(who)
        if not np.isfinite(actions).all():
            raise NonFiniteError("The action holds NaN or infinity. Nothing was simulated.")
        interface, before = self.interface, self.times(who)
        actions = np.clip(actions.astype(float), interface.action_low, interface.action_high)
        actual, fell = self._simulate(who, interface.targets(actions, before))
        self.steps[who] += 1

        now = self.times(who)
        pose = self.clip.sample(now)
        # Each new cycle moves the reference onto the character, so that drift doesn't add up.
        new_cycle = self.clip.cycle(now) > self.clip.cycle(before)
        gaps = (actual.pose.root_position - pose.root_position) * _HORIZONTAL
        self._shifts[who[new_cycle]] = gaps[new_cycle]
        pose.root_position[...] += self._shifts[who]
        reference = Body.from_pose(pose)

        reward, terms = imitation.reward(actual, reference)
        terminated = fell | self._strayed(actual.pose, reference.pose, reward)
        if self.rules.near_fall_cost and self._fall_links:
            reward = reward - self.rules.near_fall_cost * self._nearness_to_a_fall(actual)
        truncated = ~terminated & (self.steps[who] >= self.horizons(who))
        self._failures[who] = np.where(terminated, now, np.nan)
        info = {f"reward_{name}": value for name, value in terms.items()}
        upright = quat.heights_of_axes(actual.pose.rotations[:, 0])[:, 1]
        info.update(fell=fell, phase=self.clip.phase(now), upright=upright)
        return Outcome(self._observe(actual, reference, who), reward, terminated, truncated, info)

    def describe(self, who: np.ndarray) -> dict[str, np.ndarray]:
        return {"phase": self.clip.phase(self.times(who)), "horizon": self.horizons(who)}

    def observe(self, who: np.ndarray) -> np.ndarray:
        return self._observe(self.actual(who), Body.from_pose(self.reference(who)), who)

    def actual(self, who: np.ndarray) -> Body:
        return Body.from_links(read_links([self.simulators[index] for index in who]))

    def reference(self, who: np.ndarray) -> Pose:
        pose = self.clip.sample(self.times(who))
        return pose._replace(root_position=pose.root_position + self._shifts[who])

    def get_state(self, index: int) -> dict[str, Any]:
        self.require_started(np.array([index]))
        state = {name: values[index].copy() for name, values in self._arrays().items()}
        return {**state, "simulator": self.simulators[index].get_state()}

    def set_state(self, index: int, state: Mapping[str, Any]) -> None:
        self._require_open()
        if not isinstance(state, Mapping) or set(state) != {*self._arrays(), "simulator"}:
            raise EnvError("That isn't the state of a DeepMimic environment. Use get_state().")
        self.simulators[index].set_state(state["simulator"])
        for name, values in self._arrays().items():
            values[index] = state[name]

    def require_started(self, who: np.ndarray) -> None:
        self._require_open()
        if (self.steps[who] < 0).any():
            raise EnvError("The episode hasn't started. Call reset() first.")

    def close(self) -> None:
        self._resources.close()
        self.simulators = []

    def _require_open(self) -> None:
        if not self.simulators:
            raise EnvError("The environment is closed. Make a new one.")

    def _arrays(self) -> dict[str, np.ndarray]:
        return {
            "seed": self.seeds,
            "steps": self.steps,
            "start": self._starts,
            "shift": self._shifts,
            "failure": self._failures,
        }

    def _simulate(self, who: np.ndarray, targets: np.ndarray) -> tuple[Body, np.ndarray]:
        """Where the characters end up, and which of them fell."""
        fell = []

        def stepped() -> Iterator[Simulator]:
            """One at a time, so that each is read while it's still in the processor's cache."""
            for index, target, pushed in zip(who, targets, self._pushed(who, self.times(who))):
                simulator = self.simulators[index]
                simulator.step(target, self._push if pushed else None)
                fell.append(not self._fall_links.isdisjoint(simulator.links_on_floor()))
                yield simulator

        links = read_links(stepped())
        return Body.from_links(links), np.array(fell, bool)

    def _observe(self, actual: Body, reference: Body, who: np.ndarray) -> np.ndarray:
        return self.interface.observe(actual, reference, self.times(who)).astype(np.float32)

    def _draw_start(self, index: int) -> float:
        # A chain of hashes is a random stream whose whole state is one number.
        seed = self.seeds[index] = derive_seed(int(self.seeds[index]), "next episode")
        anywhere, retry, repeat = (
            derive_seed(seed, name) / 2**31 for name in ("start", "retry", "repeat")
        )
        began, failed, duration = self._starts[index], self._failures[index], self.clip.duration
        if failed - began < _EARLY_FAILURE and repeat < self.rules.repeat_chance:
            start = began + self.rules.repeat_spread * (2 * anywhere - 1)
        elif not np.isnan(failed) and retry < self.rules.retry_chance:
            start = failed - np.interp(anywhere, (0, 1), _RETRY_LEAD)
        else:
            return anywhere * duration
        return float(start % duration if self.clip.loop else np.clip(start, 0, duration))

    def _pushed(self, who: np.ndarray, times: np.ndarray) -> np.ndarray:
        if not self._push.any():
            return np.zeros(len(who), bool)
        duration, starts = self.clip.duration, self._starts[who]
        onset = (starts + duration) / 2
        if self.clip.loop:
            onset = (np.ceil((starts + _SETTLING_SECONDS) / duration - 0.5) + 0.5) * duration
        elapsed = np.floor((times - onset) / self.step_seconds + 1e-6)
        return (elapsed >= 0) & (elapsed < round(PUSH_SECONDS / self.step_seconds))

    def _nearness_to_a_fall(self, actual: Body) -> np.ndarray:
        lowest = kinematics.clearances(actual.links)[:, list(self._fall_links)].min(axis=1)
        return np.square(np.clip(1 - lowest / _SAFE_CLEARANCE, 0, 1))

    def _strayed(self, actual: Pose, reference: Pose, reward: np.ndarray) -> np.ndarray:
        rules = self.rules
        angle = quat.angle_between(actual.rotations[:, 0], reference.rotations[:, 0])
        height = np.abs(actual.root_position[:, 1] - reference.root_position[:, 1])
        return (
            (angle > rules.max_root_angle)
            | (height > rules.max_height_error)
            | (reward < rules.min_reward)
        )
