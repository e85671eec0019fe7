"""Training a skill in a run folder."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any, Mapping

from deepmimic.evaluation import evaluate
from deepmimic.skills.catalogue import Skill, SkillSource, load_skill
from deepmimic.skills.record import SkillRecord
from deepmimic.training import recipe
from tfharness.errors import ConfigError
from tfharness.system.files import PathLike
from tfharness.system.machine import usable_cores
from tfharness.toolkit import Run, check_limits

if TYPE_CHECKING:
    from tfharness import PPO


def train(
    skill: SkillSource | None,
    out: PathLike,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    workers: int | None = None,
    ray: str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    init_from: PathLike | None = None,
    eval_every: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train a policy for a skill, as `deepmimic train` does.

    Args:
        skill: A skill's name, a clip or its path, or a `Skill`. A resumed run brings its own, so
            it may then be None.
        out: The run folder.
        steps: Stop when the run has this many steps in all.
        minutes: Stop after this long.
        workers: How many processes simulate; by default one for each core. The weights don't
            depend on it.
        ray: The address of a Ray cluster to run the workers on.
        seed: Decides all that is random. By default 0.
        settings: Fields of `PPOConfig` or `RehearsalConfig`, or those of `Rules` that are for
            training.
        init_from: A policy to start from: whatever `load_policy` takes as its `policy`.
        eval_every: The steps between evaluations.
        resume: Go on with the run in `out`.
        overwrite: Replace the run in `out`.

    Returns:
        What `--json` prints: `steps`, `steps_per_second`, the latest `score` and `checkpoint`,
        `best_score` and `best_checkpoint`.

    Raises:
        ConfigError: An argument or a setting is wrong, or differs from the resumed run's.
        CheckpointError: `out` holds a run already, or none to resume, or another skill's.
    """
    from deepmimic.training import agents  # which loads TensorFlow

    check_limits(steps, minutes, eval_every)
    placement = agents.Placement(usable_cores() if workers is None else workers, ray)
    asked = None if skill is None else load_skill(skill)
    with Run(out, resume=resume, overwrite=overwrite, inputs=[init_from]) as run:
        if resume:
            agent = agents.resumed_agent(run, asked, settings or {}, seed, placement)
        elif asked is None:
            raise ConfigError("Name the skill to train, or give a clip's path.")
        else:
            agent = agents.new_agent(asked, settings or {}, init_from, seed or 0, placement)
        with agent:
            trained = SkillRecord.read(agent.metadata).trained_skills()[0]
            return run.train(
                agent,
                functools.partial(_score, agent, trained),
                steps=recipe.STEPS if steps is None and minutes is None else steps,
                minutes=minutes,
                evaluate_every=eval_every or recipe.EVALUATE_EVERY,
            )


def _score(agent: PPO, skill: Skill) -> dict[str, float]:
    with agent.environments_closed():  # Bullet takes 37 MB for each character
        score = evaluate(skill, agent.policy, workers=min(agent.workers, usable_cores()))
    return dataclasses.asdict(score)
