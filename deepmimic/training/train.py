"""`train`: a run from its settings to its best checkpoint."""

from __future__ import annotations

import dataclasses
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping, Sequence

from deepmimic.character.loading import CharacterSource, load_character
from deepmimic.character.model import Character
from deepmimic.evaluation import evaluate
from deepmimic.migrations import read_checkpoint
from deepmimic.record import Record
from deepmimic.skills.catalogue import Skill, SkillSource, load_skills
from deepmimic.training.config import EvaluationConfig, TrainConfig
from tfharness import checkpoint
from tfharness.errors import ConfigError
from tfharness.system.files import PathLike
from tfharness.system.machine import usable_cores
from tfharness.toolkit import Run, check_limits

if TYPE_CHECKING:
    from tfharness import PPO

#: A run with no limit of its own never takes more steps than this.
MAX_STEPS = 2_000_000
#: This many are played sooner than workers would start.
_FEW_EPISODES = 8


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
    engine: str | None = None,
) -> dict[str, Any]:
    """Train a policy for a skill, as `deepmimic train` does.

    Args:
        skill: A skill's name, a clip or its path, or a `Skill`. With a list of them, a folder or
            the original's list of clips, one policy learns them all. A resumed run brings its own,
            so it may then be None.
        out: The run folder.
        steps: Stop when the run has this many steps in all. With neither this nor `minutes`, it
            stops once it plays the whole clip and the score has stopped rising.
        minutes: Stop after this long.
        workers: How many processes simulate; by default one for each core. The weights don't
            depend on it.
        ray: The address of a Ray cluster to run the workers on.
        seed: Decides all that is random. By default 0.
        settings: Changes to any setting of the run; see docs/settings.md.
        init_from: A policy to start from: whatever `load_policy` takes as its `policy`.
        eval_every: The steps between evaluations.
        resume: Go on with the run in `out`.
        overwrite: Replace the run in `out`.
        from_scratch: Start from random weights. By default the humanoid starts from the base model.
        character: Whose clip a file holds: whatever `load_character` takes. By default the
            humanoid's, or the resumed run's character's.
        engine: "bullet" or "mujoco". By default that of `init_from`, or else as for `Rules`.

    Returns:
        What `--json` prints: `steps`, `steps_per_second`, the latest `score` and `checkpoint`,
        `best_score` and `best_checkpoint`, and that checkpoint's `whole_clip` and `fall_time`.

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
    named = {"engine": engine, "eval_every": eval_every}
    request = agents.Request(
        skills=[] if skill is None else load_skills(skill, character),
        settings={**(settings or {}), **{name: value for name, value in named.items() if value}},
        seed=seed,
        character=None if character is None else load_character(character),
        init_from=init_from,
        from_scratch=from_scratch,
        workers=usable_cores() if workers is None else workers,
        ray=ray,
    )
    with Run(out, resume=resume, overwrite=overwrite, inputs=[init_from]) as run:
        with agents.resumed_agent(run, request) if resume else agents.new_agent(request) as agent:
            record = Record.read(agent.metadata)
            config = TrainConfig.from_dict(record.config).evaluation
            is_open_ended = steps is None and minutes is None
            summary = run.train(
                agent,
                functools.partial(_score, agent, record.skills, config),
                steps=MAX_STEPS if is_open_ended else steps,
                minutes=minutes,
                evaluate_every=config.eval_every,
                stop_when=config.has_stopped_rising if is_open_ended else None,
                requires="whole_clip",
            )
    best = summary["best_evaluation"] or {}
    return {**summary, "whole_clip": best.get("whole_clip"), "fall_time": best.get("fall_time")}


def character_of_run(folder: PathLike) -> Character | None:
    """The character that a run trains, or None if the folder holds no run."""
    latest = Path(folder) / checkpoint.LATEST
    if not os.path.isfile(latest):
        return None
    with checkpoint.parsing(latest):
        return Record.read(read_checkpoint(latest)["policy"]["metadata"], latest).character


def _score(agent: PPO, skills: Sequence[Skill], config: EvaluationConfig) -> dict[str, float]:
    play = functools.partial(
        evaluate, skills, agent.policy, config.eval_episodes, max_seconds=config.eval_seconds
    )
    if config.eval_episodes <= _FEW_EPISODES:
        score = play()
    else:
        with agent.environments_closed():  # Bullet takes 37 MB for each character
            score = play(workers=min(agent.workers, usable_cores()))
    return {name: value for name, value in dataclasses.asdict(score).items() if value is not None}
