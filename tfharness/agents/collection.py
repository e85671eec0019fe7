"""Playing PPO's policy in its environments for one rollout."""

from __future__ import annotations

import copy
import functools
import time
from typing import Any, Generator, NamedTuple, Sequence

import numpy as np

from tfharness.policies.stochastic import StochasticPolicy
from tfharness.rollout.envs.results import Observed, StepResult, join_extras
from tfharness.rollout.envs.sharded import ShardedEnvs
from tfharness.rollout.masks import stack_masks
from tfharness.rollout.policy import Step
from tfharness.rollout.record import Rollout
from tfharness.rollout.vector import VectorEnv, VectorStep
from tfharness.spaces import Value
from tfharness.system import nest

#: Acting once for each worker is worth it while that takes no more than this share of a rollout.
_MAX_ACTING_SHARE = 0.2


class Collected(NamedTuple):
    """A rollout, and where it left the environments.

    Attributes:
        rollout: The steps.
        results: What the environments returned at each step, without the observations.
        observed: What the next rollout starts from.
        state: The policy's memory at that point.
    """

    rollout: Rollout
    results: list[StepResult]
    observed: Observed
    state: np.ndarray


#: Yields actions, is sent what the environments made of them, and at last returns the rollout.
Player = Generator[Value, VectorStep, Collected]


class Collector:
    """Collects rollouts of `steps` steps from each of `num_envs` environments.

    Where it pays, each worker goes through a rollout at its own pace, and doesn't wait for the
    others at every step. That changes no bit: the policy acts on a whole batch all the same, with
    zeros for the other workers' rows, and each worker's noise comes from a copy of one stream.

    Attributes:
        workers_wait: Whether the workers will wait for each other in the next rollout.
    """

    def __init__(self, policy: StochasticPolicy, num_envs: int, steps: int) -> None:
        self.workers_wait = False
        self._policy = policy
        self._num_envs = num_envs
        self._steps = steps
        self._acting_seconds = 0.0
        # A user's network may mix rows or draw noise, and images would be held twice.
        is_plain = policy.network is None and policy.encoder is None
        self._can_split = is_plain and not policy.layout.image_leaves

    def collect(
        self,
        envs: VectorEnv,
        observed: Observed,
        state: np.ndarray,
        *,
        first_step: int,
        rng: np.random.RandomState,
        hide_columns: bool,
    ) -> Collected:
        """Collects one rollout.

        Args:
            envs: The environments.
            observed: Where they are now.
            state: The policy's memory, `[environments, state_size]`.
            first_step: How many steps the agent has taken, for an error to name.
            rng: The source of the policy's noise.
            hide_columns: Whether the policy gets zeros for all but the images, since their scale
                isn't known yet. The rollout has the real values.
        """
        play = functools.partial(self._play, first_step=first_step, hide_columns=hide_columns)
        everyone = slice(0, self._num_envs)
        if not (self._can_split and isinstance(envs, ShardedEnvs) and len(envs.shares) > 1):
            return _step_together(envs, play(everyone, observed, state, rng))

        started = time.perf_counter()
        self._acting_seconds = 0.0
        if self.workers_wait:
            collected = _step_together(envs, play(everyone, observed, state, rng))
            acting_for_each = self._acting_seconds * len(envs.shares)
        else:
            streams = [rng, *(copy.deepcopy(rng) for _ in envs.shares[1:])]
            players = [
                play(share, _share_of(observed, share), state[share], stream)
                for share, stream in zip(envs.shares, streams)
            ]
            collected = _join(envs.workers.call_repeatedly("step", players), envs.shares)
            acting_for_each = self._acting_seconds
        self.workers_wait = acting_for_each > _MAX_ACTING_SHARE * (time.perf_counter() - started)
        return collected

    def _play(
        self,
        share: slice,
        observed: Observed,
        state: np.ndarray,
        rng: np.random.RandomState,
        *,
        first_step: int,
        hide_columns: bool,
    ) -> Player:
        policy, layout, steps = self._policy, self._policy.layout, self._steps
        numbers = range(self._num_envs)[share]
        columns, images = layout.encode(observed.obs)
        # The images are most of a rollout's memory, so each is written once, into its place.
        all_images = tuple(np.empty((steps, *image.shape), np.uint8) for image in images)
        rows, results, final_images = [], [], []
        for t in range(steps):
            mask = policy.training_mask(observed, numbers, first_step + t * self._num_envs)
            shown = np.zeros_like(columns) if hide_columns else columns
            action, next_state, drawn = self._act(share, shown, state, rng, images, mask)
            result = StepResult.of((yield action))
            next_state = policy.with_reward(next_state, result.reward)
            final = layout.encode(result.final.obs)
            rows.append(
                {
                    **drawn,
                    "inputs": policy.inputs(columns, state),
                    "state": state,
                    "reward": result.reward,
                    "terminated": result.terminated,
                    "truncated": result.truncated,
                    "next_inputs": policy.inputs(final.columns, next_state),
                    "mask": mask,
                    "idle": result.idle,
                }
            )
            for stored, image in zip(all_images, images):
                stored[t] = image
            cut = slice(None) if t == steps - 1 else result.truncated
            final_images.append(nest.take(final.images, cut))
            results.append(
                result._replace(observed=Observed(None, None), final=Observed(None, None))
            )

            observed, state = result.observed, next_state
            columns, images = final if result.final is observed else layout.encode(observed.obs)
            if result.ended.any():
                state = np.where(result.ended[:, None], np.float32(0), state)
        rollout = Rollout(
            **nest.stack(rows),
            images=all_images,
            final_images=nest.concatenate(final_images),
            extras=join_extras([result.extras for result in results]),
        )
        return Collected(rollout, results, observed, state)

    def _act(
        self,
        share: slice,
        columns: np.ndarray,
        state: np.ndarray,
        rng: np.random.RandomState,
        images: Sequence[np.ndarray],
        mask: np.ndarray,
    ) -> Step:
        """Acts for a share in its place in a whole batch, since rounding depends on that place."""
        started = time.perf_counter()
        if len(columns) == self._num_envs:
            step = self._policy.act_on_rows(columns, state, rng, images, mask)
        else:
            columns, state, mask = (self._pad(rows, share) for rows in (columns, state, mask))
            whole = self._policy.act_on_rows(columns, state, rng, images, mask)
            step = Step(*nest.take(tuple(whole), share))
        self._acting_seconds += time.perf_counter() - started
        return step

    def _pad(self, rows: np.ndarray, share: slice) -> np.ndarray:
        whole = np.zeros((self._num_envs, *rows.shape[1:]), rows.dtype)
        whole[share] = rows
        return whole


def _step_together(envs: VectorEnv, player: Player) -> Collected:
    actions = next(player)
    while True:
        step = envs.step(actions)
        try:
            actions = player.send(step)
        except StopIteration as finished:
            return finished.value


def _share_of(observed: Observed, share: slice) -> Observed:
    mask = None if observed.mask is None else observed.mask[share]
    return Observed(nest.take(observed.obs, share), mask)


def _join(parts: Sequence[Collected], shares: Sequence[slice]) -> Collected:
    """Joins what the workers collected, in the environments' order. They have no images."""
    arrays = {
        name: np.concatenate([part.rollout[name] for part in parts], axis=1)
        for name in parts[0].rollout
    }
    results = [_join_results(step, shares) for step in zip(*(part.results for part in parts))]
    masks: list[np.ndarray | None] = []
    for part in parts:
        masks.extend([None] * len(part.state) if part.observed.mask is None else part.observed.mask)
    observed = Observed(nest.concatenate([part.observed.obs for part in parts]), stack_masks(masks))
    state = np.concatenate([part.state for part in parts])
    extras = join_extras([result.extras for result in results])
    rollout = Rollout(**arrays, images=(), final_images=(), extras=extras)
    return Collected(rollout, results, observed, state)


def _join_results(parts: Sequence[StepResult], shares: Sequence[slice]) -> StepResult:
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name, value in parts[0]._asdict().items()
        if isinstance(value, np.ndarray)
    }
    episode_info = {
        share.start + row: numbers
        for part, share in zip(parts, shares)
        for row, numbers in part.episode_info.items()
    }
    extras = join_extras([part.extras for part in parts], np.concatenate)
    return parts[0]._replace(**arrays, episode_info=episode_info, extras=extras)
