"""Making the agent of a run: a new one, or the one that its folder holds."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from typing import Any, Mapping, NamedTuple

from deepmimic import policies
from deepmimic.engine.simulator import PHYSICS_HZ
from deepmimic.sim.clips import ClipSet
from deepmimic.sim.env import DeepMimicVectorEnv
from deepmimic.sim.interfaces import NativeInterface
from deepmimic.sim.rules import Rules
from deepmimic.skills.catalogue import Skill
from deepmimic.skills.record import SkillRecord
from deepmimic.training import recipe, warm_start
from deepmimic.training.rehearsal.config import RehearsalConfig
from deepmimic.training.rehearsal.tutor import Rehearsal
from tfharness import PPO, Batched, checkpoint
from tfharness.errors import CheckpointError, ConfigError
from tfharness.system.files import PathLike
from tfharness.toolkit import Run, agent_section, check_unchanged


class Placement(NamedTuple):
    """Where the characters are simulated: in how many workers, and on which Ray cluster."""

    workers: int
    ray: str | None


def new_agent(
    skill: Skill,
    settings: Mapping[str, Any],
    init_from: PathLike | None,
    seed: int,
    placement: Placement,
) -> PPO:
    """An agent with the recipe's settings, changed by `settings`."""
    fine_tuning = init_from is not None
    with contextlib.ExitStack() as stack, contextlib.ExitStack() as on_failure:
        if fine_tuning:
            origin = policies.find_policy(skill, init_from)
            teacher = stack.enter_context(policies.open_policy(origin))
            settings = {**warm_start.inherited_settings(teacher), **settings}
        config, rules = recipe.settings_for(skill, fine_tuning, settings)
        rehearsal = recipe.rehearsal_for(skill, fine_tuning, settings)
        tutor = Rehearsal(_interface(skill), rehearsal, seed, config.warmup_steps)
        envs = _environments(skill, rules)
        agent = PPO(envs, config, seed=seed, tutor=tutor, **placement._asdict())
        on_failure.enter_context(agent)
        record = SkillRecord(
            interface=NativeInterface.name,
            version=NativeInterface.version,
            substeps=Rules.substeps,
            skill=skill,
            rules={**rules, "floor": skill.floor},
            rehearsal=dataclasses.asdict(rehearsal),
            init_from=warm_start.start_from(agent, skill, teacher, origin) if fine_tuning else None,
        )
        agent.metadata.update(record.to_metadata())
        on_failure.pop_all()
    return agent


def resumed_agent(
    run: Run,
    asked: Skill | None,
    settings: Mapping[str, Any],
    seed: int | None,
    placement: Placement,
) -> PPO:
    """The run's latest agent. Whatever is asked for must be what the run began with."""
    content = checkpoint.read(run.latest)
    with checkpoint.parsing(run.latest):
        record = policies.playable_record(content["policy"]["metadata"], run.latest)
        skill = record.trained_skills()[0]
        # A rule that is newer than the run stays off.
        rules = {name: record.rules.get(name, getattr(Rules, name)) for name in recipe.RULE_NAMES}
        rehearsal = RehearsalConfig(**(record.rehearsal or {"rehearsal_steps": 0}))
        saved = agent_section(content, run.latest)
        warmup_steps = saved["config"]["warmup_steps"]
        tutor = Rehearsal(_interface(skill), rehearsal, saved["seed"], warmup_steps)
    if asked is not None and not asked.clip.resembles(skill.clip):
        raise CheckpointError(
            f"{run.folder} trains {skill.name}, which isn't this clip ({asked.name}). Use another "
            "--out."
        )
    ppo_settings = dict(settings)
    for name, value in {**rules, **vars(rehearsal)}.items():
        if ppo_settings.pop(name, value) != value:
            raise ConfigError(
                f"This run's {name} is {value}, and resuming can't change it. Start a new run."
            )
    envs = _environments(skill, rules)
    agent = PPO.restore(content, run.latest, envs, tutor=tutor, **placement._asdict())
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(agent)
        check_unchanged(agent, ppo_settings, seed=seed)
        on_failure.pop_all()
    return agent


def _interface(skill: Skill) -> NativeInterface:
    return NativeInterface(ClipSet([skill.clip]), Rules.substeps / PHYSICS_HZ)


def _environments(skill: Skill, rules: Mapping[str, Any]) -> Batched:
    return Batched(functools.partial(DeepMimicVectorEnv, skill, **rules))
