"""Collecting episodes with any policy, with the same result for any number of workers."""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence, Union

import cloudpickle
import numpy as np

from tfharness.errors import ConfigError, SpaceError, check_integer
from tfharness.rollout.batch import Batch, Evaluation
from tfharness.rollout.envs.checked import CheckedEnv, EnvSource
from tfharness.rollout.evaluation import check_episode_length
from tfharness.rollout.policy import Policy
from tfharness.rollout.workers.group import WorkerGroup, shares
from tfharness.system import nest, seeding

PolicySource = Union[Policy, Callable[[Any, Any], Policy]]


class WorkerPool:
    """`policy` is a policy to copy, or is called as `policy(observation_space, action_space)`.

    The work is split among `num_envs` lanes, each with its own environment and policy, and the
    lanes among the workers. So results depend on `seed` and `num_envs`, and never on `workers`.
    """

    def __init__(
        self,
        env: EnvSource,
        policy: PolicySource,
        *,
        workers: int = 0,
        seed: int = 0,
        num_envs: int = 8,
        ray: str | None = None,
    ) -> None:
        if not isinstance(policy, Policy) and not callable(policy):
            raise ConfigError(
                f"policy must be a Policy, or a class or function that makes one, not {policy!r}."
            )
        self.num_envs, self.seed = (
            check_integer("num_envs", num_envs, 1),
            check_integer("seed", seed),
        )
        self._shares = shares(num_envs, workers)
        makers = [
            functools.partial(_Lanes, env, policy, seed, num_envs, share) for share in self._shares
        ]
        self._workers = WorkerGroup(makers, workers, ray)
        self._episodes = 0

    def collect(self, *, episodes: int | None = None, steps: int | None = None) -> Batch:
        """Whole new episodes in order, or exactly `steps` steps, lane after lane.

        The next call for steps goes on where each lane stopped. `batch.extras["episode"]` tells
        episodes apart.
        """
        if (episodes is None) == (steps is None):
            raise ConfigError("Give collect either episodes=N or steps=N.")
        if episodes is not None:
            first = self._episodes
            self._episodes += check_integer("episodes", episodes, 1)
            return Batch.concatenate(self._play(range(first, self._episodes), explore=True))
        quota, rest = divmod(check_integer("steps", steps, 1), self.num_envs)
        return Batch.concatenate(
            self._ask("fragments", [quota + (i < rest) for i in range(self.num_envs)])
        )

    def evaluate(self, episodes: int = 10) -> Evaluation:
        """The same episodes on every call, and the policy gets no `rng`."""
        played = self._play(range(check_integer("episodes", episodes, 1)), explore=False)
        return Evaluation(
            np.array([b.reward.sum() for b in played]), np.array([len(b) for b in played])
        )

    def close(self) -> None:
        self._workers.close()

    def __enter__(self) -> WorkerPool:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _play(self, numbers: range, explore: bool) -> list[Batch]:
        orders = [(numbers[lane :: self.num_envs], explore) for lane in range(self.num_envs)]
        return sorted(self._ask("episodes", orders), key=lambda batch: batch.extras["episode"][0])

    def _ask(self, method: str, per_lane: Sequence[Any]) -> list[Batch]:
        calls: list[Any] = [((per_lane[share],), {}) for share in self._shares]
        return [batch for batches in self._workers.call(method, calls) for batch in batches]


class Lane:
    """The environment loop: one environment, one actor, and where they are in an episode."""

    def __init__(
        self, env: EnvSource, policy: PolicySource, warned: set[str] | None = None
    ) -> None:
        self.env = CheckedEnv(env, warned)
        if isinstance(policy, Policy):
            self.policy = cloudpickle.loads(cloudpickle.dumps(policy))
        else:
            self.policy = policy(self.env.env.observation_space, self.env.env.action_space)
        if not isinstance(self.policy, Policy):
            raise ConfigError(f"{type(self.policy).__name__} isn't a subclass of tfharness.Policy.")
        self.playing = False
        self.reward: float | None = None

    def start(self, seed: int, number: int, explore: bool) -> None:
        self.actor = self.policy.actor(seeding.stream(seed, "acting") if explore else None)
        self._number, self.reward, self.playing = number, None, True
        self.env.reset(seed)

    def step(self) -> dict[str, Any]:
        obs = self.env.obs
        # The policy gets a copy, so nothing that it does can change what is recorded.
        step = self.actor.step(nest.map_leaves(lambda leaf: leaf.copy(), obs), self.reward)
        action = self.env.check_action(step.action)
        next_obs, reward, terminated, truncated = self.env.step(action, checked=True)
        self.reward, self.playing = reward, not (terminated or truncated)
        return {
            "obs": obs,
            "action": action,
            "reward": reward,
            "next_obs": next_obs,
            "terminated": terminated,
            "truncated": truncated,
            "extras": {**nest.map_leaves(np.array, dict(step.extras)), "episode": self._number},
        }

    def episode(self, seed: int, number: int, explore: bool) -> Batch:
        self.start(seed, number, explore)
        steps: list[Any] = []
        while self.playing:
            steps.append(self.step())
            check_episode_length(len(steps))
        return _as_batch(steps)

    def close(self) -> None:
        self.env.close()
        self.policy.close()


class _Lanes:
    """One worker's lanes, each made when it is first needed."""

    def __init__(
        self, env: EnvSource, policy: PolicySource, seed: int, total: int, share: slice
    ) -> None:
        self._make = functools.partial(Lane, env, policy, set())
        self._seed, self._total, self._indices = seed, total, range(total)[share]
        self._lanes = {self._indices[0]: self._make()}
        self._started = dict.fromkeys(self._indices, 0)

    def episodes(self, orders: Sequence[tuple[range, bool]]) -> list[Batch]:
        return [
            self._lane(index).episode(
                seeding.derive_seed(self._seed, "episode" if explore else "evaluation", n),
                n,
                explore,
            )
            for index, (numbers, explore) in zip(self._indices, orders)
            for n in numbers
        ]

    def fragments(self, quotas: Sequence[int]) -> list[Batch]:
        return [
            _as_batch([self._next_step(index) for _ in range(quota)])
            for index, quota in zip(self._indices, quotas)
            if quota
        ]

    def close(self) -> None:
        while self._lanes:
            self._lanes.popitem()[1].close()

    def _next_step(self, index: int) -> dict[str, Any]:
        lane = self._lane(index)
        if not lane.playing:
            number = index + self._total * self._started[index]
            self._started[index] += 1
            lane.start(seeding.derive_seed(self._seed, "fragment", number), number, explore=True)
        return lane.step()

    def _lane(self, index: int) -> Lane:
        if index not in self._lanes:
            self._lanes[index] = self._make()
        return self._lanes[index]


def _as_batch(steps: Sequence[dict[str, Any]]) -> Batch:
    if any(step["extras"].keys() != steps[0]["extras"].keys() for step in steps):
        raise SpaceError("The policy's extras must have the same keys in every step.")
    return Batch(**nest.stack(steps))
