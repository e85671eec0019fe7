"""Training a skill in a run folder."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from typing import TYPE_CHECKING, Any, Mapping

from deepmimic import policies
from deepmimic.evaluation import evaluate
from deepmimic.sim.env import DeepMimicVectorEnv
from deepmimic.sim.interfaces import NativeInterface
from deepmimic.sim.rules import Rules
from deepmimic.skills.catalogue import Skill, SkillSource, load_skill
from deepmimic.training import recipe
from deepmimic.training.rehearsal.config import RehearsalConfig
from tfharness import Batched, checkpoint
from tfharness.errors import CheckpointError, ConfigError
from tfharness.system.files import PathLike
from tfharness.system.machine import usable_cores
from tfharness.toolkit import Run, check_limits, check_unchanged

if TYPE_CHECKING:
    from tfharness import PPO

_NO_REHEARSAL = {"rehearsal_steps": 0}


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
    """`deepmimic train` as a function, which returns what --json prints.

    `settings` are fields of `PPOConfig` or `RehearsalConfig`, or those of `Rules` that end a
    training episode. A resumed run brings its own skill, so `skill` may then be None.
    """
    check_limits(steps, minutes, eval_every)
    workers = usable_cores() if workers is None else workers
    placement, settings = {"workers": workers, "ray": ray}, dict(settings or {})
    asked = None if skill is None else load_skill(skill)
    with Run(out, resume=resume, overwrite=overwrite) as run:
        if resume:
            agent = _resumed(run, asked, settings, seed, placement)
        elif asked is None:
            raise ConfigError("Name the skill to train, or give a clip's path.")
        else:
            agent = _new(asked, settings, init_from, {"seed": seed or 0, **placement})
        with agent:
            return run.train(
                agent,
                functools.partial(_score, agent),
                steps=recipe.STEPS if steps is None and minutes is None else steps,
                minutes=minutes,
                evaluate_every=eval_every or recipe.EVALUATE_EVERY,
            )


def _score(agent: PPO) -> dict[str, float]:
    skill = Skill.from_state(agent.metadata["deepmimic"]["skill"])
    with agent.environments_closed():  # Bullet takes 37 MB for each character
        return dataclasses.asdict(
            evaluate(skill, agent.policy, workers=min(agent.workers, usable_cores()))
        )


def _environments(skill: Skill, rules: Mapping[str, Any]) -> Batched:
    return Batched(functools.partial(DeepMimicVectorEnv, skill, **rules))


def _new(
    skill: Skill,
    settings: Mapping[str, Any],
    init_from: PathLike | None,
    options: Mapping[str, Any],
) -> PPO:
    from deepmimic.training import warm_start
    from deepmimic.training.rehearsal.tutor import Rehearsal
    from tfharness import PPO

    with contextlib.ExitStack() as stack:
        if init_from is not None:
            origin = policies.find_policy(skill, init_from)
            teacher = stack.enter_context(policies.open_policy(origin))
            settings = {**warm_start.inherited_settings(teacher), **settings}
        config, rules = recipe.settings_for(skill, init_from is not None, settings)
        rehearsal = recipe.rehearsal_for(skill, init_from is not None, settings)
        tutor = Rehearsal(skill.clip, rehearsal, options["seed"], config.warmup_steps)
        with contextlib.ExitStack() as on_failure:
            agent = on_failure.enter_context(
                PPO(_environments(skill, rules), config, tutor=tutor, **options)
            )
            agent.metadata["deepmimic"] = {
                "interface": NativeInterface.name,
                "version": NativeInterface.version,
                "substeps": Rules.substeps,
                "skill": skill.get_state(),
                "rules": rules,
                "rehearsal": dataclasses.asdict(rehearsal),
            }
            if init_from is not None:
                warm_start.start_from(agent, teacher, origin)
            on_failure.pop_all()
    return agent


def _resumed(
    run: Run,
    asked: Skill | None,
    settings: dict[str, Any],
    seed: int | None,
    placement: Mapping[str, Any],
) -> PPO:
    from deepmimic.training.rehearsal.tutor import Rehearsal
    from tfharness import PPO
    from tfharness.toolkit import agent_section

    content = checkpoint.read(run.latest)
    with checkpoint.parsing(run.latest):
        metadata = content["policy"]["metadata"]
        policies.playable_record(metadata, run.latest)
        skill = Skill.from_state(metadata["deepmimic"]["skill"])
        # A rule that is newer than the run stays off.
        rules = {name: getattr(Rules, name) for name in recipe.RULE_NAMES}
        rules.update(metadata["deepmimic"]["rules"])
        rehearsal = RehearsalConfig(**metadata["deepmimic"].get("rehearsal", _NO_REHEARSAL))
        saved = agent_section(content, run.latest)
        tutor = Rehearsal(skill.clip, rehearsal, saved["seed"], saved["config"]["warmup_steps"])
    if asked is not None and not asked.clip.resembles(skill.clip):
        raise CheckpointError(
            f"{run.folder} trains {skill.name}, which isn't this clip ({asked.name}). Use another "
            "--out."
        )
    for name, value in {**rules, **vars(rehearsal)}.items():
        if settings.pop(name, value) != value:
            raise ConfigError(
                f"This run's {name} is {value}, and resuming can't change it. Start a new run."
            )
    agent = PPO.restore(content, run.latest, _environments(skill, rules), tutor=tutor, **placement)
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(agent)
        check_unchanged(agent, settings, seed=seed)
        on_failure.pop_all()
    return agent
