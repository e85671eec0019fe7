"""Training a skill in a run folder."""

from __future__ import annotations

import dataclasses
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping, Sequence

from deepmimic.character.loading import CharacterSource, load_character
from deepmimic.character.model import Character
from deepmimic.evaluation import EPISODES, evaluate
from deepmimic.skills.catalogue import Skill, SkillSource, load_skills
from deepmimic.skills.record import SkillRecord
from deepmimic.training import recipe
from tfharness import checkpoint
from tfharness.errors import ConfigError
from tfharness.system.files import PathLike
from tfharness.system.machine import usable_cores
from tfharness.toolkit import Run, check_limits

if TYPE_CHECKING:
    from tfharness import PPO


def train(
    skill: SkillSource | Sequence[SkillSource] | None,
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
    from_scratch: bool = False,
    character: CharacterSource = None,
) -> dict[str, Any]:
    """Train a policy for a skill, as `deepmimic train` does.

    Args:
        skill: A skill's name, a clip or its path, or a `Skill`. With a list of them, a folder or
            the original's list of clips, one policy learns them all. A resumed run brings its own,
            so it may then be None.
        out: The run folder.
        steps: Stop when the run has this many steps in all. With neither this nor `minutes`, it
            stops once the score has stopped rising.
        minutes: Stop after this long.
        workers: How many processes simulate; by default one for each core. The weights don't
            depend on it.
        ray: The address of a Ray cluster to run the workers on.
        seed: Decides all that is random. By default 0.
        settings: Fields of `PPOConfig` or `RehearsalConfig`, those of `Rules` that are for
            training, `floor`, `sync_char_root_rot` or `interface`.
        init_from: A policy to start from: whatever `load_policy` takes as its `policy`.
        eval_every: The steps between evaluations.
        resume: Go on with the run in `out`.
        overwrite: Replace the run in `out`.
        from_scratch: Start from random weights. By default the humanoid starts from the base model.
        character: Whose clip a file holds: whatever `load_character` takes. By default the
            humanoid's, or the resumed run's character's.

    Returns:
        What `--json` prints: `steps`, `steps_per_second`, the latest `score` and `checkpoint`,
        `best_score` and `best_checkpoint`.

    Raises:
        ConfigError: An argument or a setting is wrong, or differs from the resumed run's.
        CheckpointError: `out` holds a run already, or none to resume, or another skill's.
    """
    from deepmimic.training import agents  # which loads TensorFlow

    check_limits(steps, minutes, eval_every)
    if from_scratch and init_from is not None:
        raise ConfigError("Give --from-scratch or --init-from, not both.")
    if skill is None and not resume:
        raise ConfigError("Name the skill to train, or give a clip's path.")
    if resume and skill is not None and character is None:
        character = character_of_run(out)
    request = agents.Request(
        skills=[] if skill is None else load_skills(skill, character),
        settings=settings or {},
        seed=seed,
        character=None if character is None else load_character(character),
        init_from=init_from,
        from_scratch=from_scratch,
        workers=usable_cores() if workers is None else workers,
        ray=ray,
    )
    with Run(out, resume=resume, overwrite=overwrite, inputs=[init_from]) as run:
        with agents.resumed_agent(run, request) if resume else agents.new_agent(request) as agent:
            record = SkillRecord.read(agent.metadata)
            pace = recipe.pace_for(record)
            open_ended = steps is None and minutes is None
            return run.train(
                agent,
                functools.partial(_score, agent, record.trained_skills()),
                steps=recipe.STEPS if open_ended else steps,
                minutes=minutes,
                evaluate_every=eval_every or pace.evaluate_every,
                stop_when=pace.has_stopped_rising if open_ended else None,
            )


def character_of_run(folder: PathLike) -> Character | None:
    """The character that a run trains, or None if the folder holds no run."""
    latest = Path(folder) / checkpoint.LATEST
    if not os.path.isfile(latest):
        return None
    with checkpoint.parsing(latest):
        record = SkillRecord.read(checkpoint.read(latest)["policy"]["metadata"], latest)
    return record.trained_skills()[0].clip.character


def _score(agent: PPO, skills: Sequence[Skill]) -> dict[str, float]:
    workers = min(agent.workers, usable_cores())
    more: dict[str, Any] = {"episodes": len(skills)} if len(skills) > EPISODES else {}
    with agent.environments_closed():  # Bullet takes 37 MB for each character
        return dataclasses.asdict(evaluate(skills, agent.policy, workers=workers, **more))
