"""Collecting episodes with any policy, with the same result for any number of workers."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Mapping, Sequence, Union

import cloudpickle
import numpy as np

from tfharness.errors import ConfigError, SpaceError, check_integer
from tfharness.rollout.batch import Batch, Evaluation, info_columns
from tfharness.rollout.envs.checked import CheckedEnv
from tfharness.rollout.envs.making import EnvKwargs, EnvSource, GymEnv, check_env_kwargs, make_env
from tfharness.rollout.envs.registry import WithRegistry
from tfharness.rollout.envs.results import numbers_in
from tfharness.rollout.envs.wrappers import as_in_training
from tfharness.rollout.evaluation import MAX_EPISODES, check_episode_length
from tfharness.rollout.masks import MaskRelay
from tfharness.rollout.policy import Policy, mask_argument
from tfharness.rollout.workers.group import WorkerGroup, shares
from tfharness.spaces import SpaceLike
from tfharness.system import nest, seeding

PolicySource = Union[Policy, Callable[[SpaceLike, SpaceLike], Policy]]


class WorkerPool:
    """Collects episodes with any policy, in this process or in workers.

    The work is split among `num_envs` environments, each with a copy of the policy, and those
    among the workers. So results depend on `seed` and `num_envs`, and never on `workers`.

    Args:
        env: An id, "module:function", or a function that makes an environment.
        policy: A policy to copy, or a class or function that is called as
            `policy(observation_space, action_space)`.
        workers: How many processes to use, or 0 for none.
        seed: Decides every episode and all of the policy's noise.
        num_envs: How many environments share the work.
        ray: The address of a Ray cluster, to run the workers there.
        env_kwargs: Arguments for making each environment.

    Raises:
        ConfigError: An argument can't be used, or can't be sent to workers.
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
        env_kwargs: EnvKwargs | None = None,
    ) -> None:
        if not isinstance(policy, Policy) and not callable(policy):
            raise ConfigError(
                f"policy must be a Policy, or a class or function that makes one, not {policy!r}."
            )
        if isinstance(policy, Policy):
            _pickled(policy)
        self.num_envs = check_integer("num_envs", num_envs, 1)
        self.seed = check_integer("seed", seed)
        self._shares = shares(num_envs, workers)
        make: Callable[[], GymEnv] = functools.partial(make_env, env, check_env_kwargs(env_kwargs))
        if workers or ray:
            make = WithRegistry(make, env)
        makers = [
            functools.partial(_WorkerPlayers, make, policy, seed, num_envs, share)
            for share in self._shares
        ]
        self._workers = WorkerGroup(makers, workers, ray)
        self._episodes = 0

    def collect(self, *, episodes: int | None = None, steps: int | None = None) -> Batch:
        """Plays with noise, and returns the transitions. Give one of the two arguments.

        Args:
            episodes: Play this many whole new episodes. They come back in order.
            steps: Take exactly this many steps, which come back one environment after another.
                The next call for steps goes on where each environment stopped.

        Returns:
            The transitions. `batch.extras["episode"]` tells episodes apart.

        Raises:
            SpaceError: An observation or an action doesn't fit its space.
            WorkerError: A worker raised an exception or died.
        """
        if (episodes is None) == (steps is None):
            raise ConfigError("Give collect either episodes=N or steps=N.")
        if episodes is not None:
            first = self._episodes
            self._episodes += check_integer("episodes", episodes, 1, MAX_EPISODES)
            return Batch.concatenate(self._play(range(first, self._episodes), explore=True))
        quota, rest = divmod(check_integer("steps", steps, 1), self.num_envs)
        quotas = [quota + 1] * rest + [quota] * (self.num_envs - rest)
        return Batch.concatenate(self._ask("fragments", quotas))

    def evaluate(self, episodes: int = 10) -> Evaluation:
        """Plays the same `episodes` on every call, with no noise: the policy gets no `rng`."""
        played = self._play(
            range(check_integer("episodes", episodes, 1, MAX_EPISODES)), explore=False
        )
        infos = [{name: values[-1] for name, values in batch.info.items()} for batch in played]
        returns = np.array([batch.reward.sum() for batch in played])
        return Evaluation(returns, np.array([len(batch) for batch in played]), info_columns(infos))

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """Gives every copy of the policy these weights, through its `set_weights`.

        Raises:
            ConfigError: The policy has neither that method nor a `scope`.
        """
        self._workers.call("set_weights", [((dict(weights),), {})] * len(self._shares))

    def close(self) -> None:
        """Closes the environments and the policies, and ends the workers."""
        self._workers.close()

    def __enter__(self) -> WorkerPool:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _play(self, numbers: range, explore: bool) -> list[Batch]:
        orders = [(numbers[player :: self.num_envs], explore) for player in range(self.num_envs)]
        return sorted(self._ask("episodes", orders), key=lambda batch: batch.extras["episode"][0])

    def _ask(self, method: str, per_player: Sequence[Any]) -> list[Batch]:
        calls: list[Any] = [((per_player[share],), {}) for share in self._shares]
        return [batch for batches in self._workers.call(method, calls) for batch in batches]


class Player:
    """One environment, one copy of the policy, and where they are in an episode."""

    def __init__(
        self, env: EnvSource, policy: PolicySource, warned: set[str] | None = None
    ) -> None:
        self.env = CheckedEnv(make_env(env), warned)
        if isinstance(policy, Policy):
            self.policy = cloudpickle.loads(_pickled(policy))
        else:
            self.policy = policy(self.env.env.observation_space, self.env.env.action_space)
        if not isinstance(self.policy, Policy):
            raise ConfigError(f"{type(self.policy).__name__} isn't a subclass of tfharness.Policy.")
        self._masks = MaskRelay(self.policy, self.env.observations, self.env.actions)
        self._undo = contextlib.ExitStack()
        self._undo.enter_context(
            as_in_training(self.policy, [self.env.wrappers.learning_normalizers])
        )
        self.playing = False
        self.reward: float | None = None

    @property
    def mask(self) -> np.ndarray | None:
        """The action mask that the policy gets with the current observation, if any."""
        given = None if self.env.mask is None else self.env.mask[None]
        masks = self._masks.for_policy(
            nest.take(self.env.obs, None),
            given,
            1,
            lambda _: f"at step {self._steps} of episode {self._number}",
        )
        return None if masks is None else masks[0]

    def start(self, seed: int, number: int, explore: bool) -> None:
        """Begins the episode of this seed, to be recorded under `number`."""
        self.actor = self.policy.actor(seeding.stream(seed, "acting") if explore else None)
        self._number = number
        self._explores = explore
        self._steps = 0
        self.reward = None
        self.playing = True
        self.env.reset(seed)

    def step(self) -> dict[str, Any]:
        """Takes one step, and returns it as a row of a `Batch`."""
        obs = self.env.obs
        mask = self.mask if self.policy.takes_mask else None
        # The policy gets a copy, so nothing that it does can change what is recorded.
        own_obs = nest.map_leaves(lambda leaf: leaf.copy(), obs)
        step = self.actor.step(own_obs, self.reward, **mask_argument(mask))
        self._steps += 1
        action = self.env.check_action(step.action)
        next_obs, reward, terminated, truncated = self.env.step(action, checked=True)
        self.reward = reward
        self.playing = not (terminated or truncated)
        return {
            "obs": obs,
            "action": action,
            # An evaluation reports the rewards as they were before any wrapper normalized them.
            "reward": reward if self._explores else self.env.raw_reward,
            "next_obs": next_obs,
            "terminated": terminated,
            "truncated": truncated,
            "extras": {**nest.map_leaves(np.array, dict(step.extras)), "episode": self._number},
            "info": {} if self.playing else numbers_in(self.env.info),
        }

    def episode(self, seed: int, number: int, explore: bool) -> Batch:
        """Plays one whole episode."""
        self.start(seed, number, explore)
        steps = []
        while self.playing:
            steps.append(self.step())
            check_episode_length(len(steps))
        return _as_batch(steps)

    def close(self, env: bool = True) -> None:
        """Closes the policy and, unless told otherwise, the environment."""
        self._undo.close()
        if env:
            self.env.close()
        self.policy.close()


class _WorkerPlayers:
    """One worker's players, each made when it is first needed."""

    def __init__(
        self, env: EnvSource, policy: PolicySource, seed: int, total: int, share: slice
    ) -> None:
        self._make = functools.partial(Player, env, policy, set())
        self._seed = seed
        self._total = total
        self._indices = range(total)[share]
        self._players = {self._indices[0]: self._make()}
        self._started = dict.fromkeys(self._indices, 0)
        self._weights: dict[str, np.ndarray] = {}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights.update(weights)
        for player in self._players.values():
            player.policy.set_weights(weights)

    def episodes(self, orders: Sequence[tuple[range, bool]]) -> list[Batch]:
        return [
            self._player(index).episode(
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

    def take_over(self, last_result: object) -> None:
        """Called once this has repeated a lost worker's calls, with what the last one gave."""
        batches = last_result if isinstance(last_result, list) else []
        reached = [player.env.obs for player in self._players.values() if player.playing]
        expected = [
            batch[-1].next_obs
            for batch in batches
            if not (batch[-1].terminated or batch[-1].truncated)
        ]
        if not all(any(nest.equal(obs, ours) for ours in reached) for obs in expected):
            for player in self._players.values():
                player.playing = False

    def close(self) -> None:
        while self._players:
            self._players.popitem()[1].close()

    def _next_step(self, index: int) -> dict[str, Any]:
        player = self._player(index)
        if not player.playing:
            number = index + self._total * self._started[index]
            self._started[index] += 1
            player.start(seeding.derive_seed(self._seed, "fragment", number), number, explore=True)
        return player.step()

    def _player(self, index: int) -> Player:
        if index not in self._players:
            self._players[index] = self._make()
            if self._weights:
                self._players[index].policy.set_weights(self._weights)
        return self._players[index]


def _pickled(policy: Policy) -> bytes:
    try:
        return cloudpickle.dumps(policy)
    except Exception as error:
        raise ConfigError(
            f"Can't copy this {type(policy).__name__} ({error}), as no graph or session can be. "
            "Pass its class, or a function of the two spaces that makes it, and then send it its "
            "weights with pool.set_weights()."
        ) from None


def _as_batch(steps: Sequence[dict[str, Any]]) -> Batch:
    if any(step["extras"].keys() != steps[0]["extras"].keys() for step in steps):
        raise SpaceError("The policy's extras must have the same keys in every step.")
    info = info_columns([step.pop("info") for step in steps])
    return Batch(**nest.stack(steps), info=info)
