"""Playing PPO's policy in its environments for one rollout."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tfharness.policies.stochastic import StochasticPolicy
from tfharness.rollout.envs.results import Observed, StepResult
from tfharness.rollout.record import Rollout
from tfharness.rollout.vector import VectorEnv
from tfharness.system import nest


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


def collect(
    policy: StochasticPolicy,
    envs: VectorEnv,
    observed: Observed,
    state: np.ndarray,
    *,
    steps: int,
    first_step: int,
    rng: np.random.RandomState,
    hide_columns: bool,
) -> Collected:
    """Takes `steps` steps in every environment.

    Args:
        policy: The policy that acts.
        envs: The environments.
        observed: Where they are now.
        state: The policy's memory, `[environments, state_size]`.
        steps: How many steps each environment takes.
        first_step: How many steps the agent has taken, for an error to name.
        rng: The source of the policy's noise.
        hide_columns: Whether the policy gets zeros for all but the images, since their scale
            isn't known yet. The rollout has the real values.
    """
    layout, count = policy.layout, envs.num_envs
    columns, images = layout.encode(observed.obs)
    # The images are most of a rollout's memory, so each is written once, into its place.
    all_images = tuple(np.empty((steps, *image.shape), np.uint8) for image in images)
    rows, results, final_images = [], [], []
    for t in range(steps):
        mask = policy.training_mask(observed, count, first_step + t * count)
        shown = np.zeros_like(columns) if hide_columns else columns
        action, next_state, drawn = policy.act_on_rows(shown, state, rng, images, mask)
        result = StepResult.of(envs.step(action))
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
        results.append(result._replace(observed=Observed(None, None), final=Observed(None, None)))

        observed, state = result.observed, next_state
        columns, images = final if result.final is observed else layout.encode(observed.obs)
        if result.ended.any():
            state = np.where(result.ended[:, None], np.float32(0), state)
    rollout = Rollout(
        **nest.stack(rows), images=all_images, final_images=nest.concatenate(final_images)
    )
    return Collected(rollout, results, observed, state)
