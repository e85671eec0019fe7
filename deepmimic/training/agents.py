"""Making the agent of a run: a new one, or the one that its folder holds."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

from deepmimic import policies
from deepmimic.character.model import Character
from deepmimic.migrations import read_checkpoint
from deepmimic.record import Record
from deepmimic.sim.env import DeepMimicVectorEnv
from deepmimic.sim.interfaces import NativeInterface, interface_named
from deepmimic.sim.rules import Rules
from deepmimic.skills.catalogue import Skill
from deepmimic.training import base_model, warm_start
from deepmimic.training.config import TrainConfig, resolve
from deepmimic.training.rehearsal.reference_table import ReferenceTable
from deepmimic.training.rehearsal.tutor import Rehearsal
from tfharness import PPO, Batched, checkpoint
from tfharness.errors import CheckpointError, ConfigError, warn
from tfharness.system.files import PathLike
from tfharness.toolkit import Run, agent_section, check_unchanged

#: The settings that say only when to evaluate and to stop, and so may change when a run resumes.
_PACE = "eval_every", "eval_patience"


class Request(NamedTuple):
    """What a run is asked to be. See `train` for each."""

    skills: Sequence[Skill]
    settings: Mapping[str, Any]
    seed: int | None
    character: Character | None
    init_from: PathLike | None
    from_scratch: bool
    workers: int
    ray: str | None


def new_agent(request: Request) -> PPO:
    """An agent whose metadata records its config and its skills."""
    skills, seed = request.skills, request.seed or 0
    source = _source(request)
    config = resolve(skills, request.settings, None if source is None else source.warm_start())
    record = Record(config.to_dict(), skills[0].clip.character, tuple(skills))
    options = _agent_options(config, skills, seed, request)
    agent = PPO(_environments(config, skills), config.ppo, seed=seed, **options)
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(agent)
        if source is not None:
            origin = source.start(agent, _interface(config, skills), record)
            record = dataclasses.replace(record, init_from=origin)
        agent.metadata.update(record.to_metadata())
        on_failure.pop_all()
    return agent


def resumed_agent(run: Run, request: Request) -> PPO:
    """The run's latest agent. Whatever is asked for must be what the run began with."""
    content = read_checkpoint(run.latest)
    with checkpoint.parsing(run.latest):
        record = Record.read(content["policy"]["metadata"], run.latest)
        seed = agent_section(content, run.latest)["seed"]
        config = TrainConfig.from_dict(record.config)
    _check_same_skills(request, record, run.folder)
    _check_same_start(request, record)
    asked = config.replace(**request.settings)
    for name, value in config.settings.items():
        if asked.settings[name] != value and name not in _PACE:
            raise ConfigError(
                f"This run's {name} is {value}, and resuming can't change it. Start a new run."
            )
    options = _agent_options(config, record.skills, seed, request)
    agent = PPO.restore(content, run.latest, _environments(config, record.skills), **options)
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(agent)
        check_unchanged(agent, {}, seed=request.seed)
        agent.metadata.update(dataclasses.replace(record, config=asked.to_dict()).to_metadata())
        on_failure.pop_all()
    return agent


def _source(request: Request) -> warm_start.Source | None:
    """The policy that a new run starts from: the one that is named, or else the base model."""
    character = request.skills[0].clip.character
    if request.init_from is not None:
        source = warm_start.Source(policies.find_policy(request.skills[0], request.init_from))
        policies.check_character(character, source.record)
        return source
    config = resolve(request.skills, request.settings)
    if request.from_scratch or not config.rehearsal.rehearsal_steps:
        return None
    base = warm_start.Source(base_model.PATHS[config.task.engine])
    if not character.has_joints_of(base.record.character):
        return None
    if base.fits(request.settings):
        return base
    warn("The base model has another network than these settings, so this run starts from scratch.")
    return None


def _interface(config: TrainConfig, skills: Sequence[Skill]) -> NativeInterface:
    rules = Rules(**config.rules)
    kind = interface_named(rules.interface)
    assert issubclass(kind, NativeInterface)
    return kind(rules.motions(skills), rules.physics(skills).step_seconds)


def _environments(config: TrainConfig, skills: Sequence[Skill]) -> Batched:
    return Batched(functools.partial(DeepMimicVectorEnv, list(skills), **config.rules))


def _agent_options(
    config: TrainConfig, skills: Sequence[Skill], seed: int, request: Request
) -> dict[str, Any]:
    tutor = None
    if config.rehearsal.rehearsal_steps:
        table = ReferenceTable(_interface(config, skills))
        tutor = Rehearsal(table, config.rehearsal, seed, config.ppo.warmup_steps)
    return {"tutor": tutor, "workers": request.workers, "ray": request.ray}


def _check_same_skills(request: Request, record: Record, folder: Path) -> None:
    asked, character = request.skills, record.character
    if not (request.character or character).resembles(character):
        raise ConfigError(f"This run trains another character ({character.name}). Start a new run.")
    if asked and len(asked) != len(record.skills):
        raise CheckpointError(
            f"{folder} trains on {len(record.skills)} clips, not {len(asked)}. Use another --out."
        )
    for new, old in zip(asked, record.skills):
        if not new.clip.character.resembles(character):
            problem = f"for another character ({character.name})"
        elif not new.clip.resembles(old.clip):
            problem = f"which isn't this clip ({new.name})"
        elif set(new.fall_contact_bodies) != set(old.fall_contact_bodies):
            problem = "with other fall_contact_bodies"
        elif new.sync_char_root_rot != old.sync_char_root_rot:
            problem = "with another sync_char_root_rot"
        else:
            continue
        raise CheckpointError(
            f"{folder} trains {old.name}, {problem}. Use another --out, or name no skill."
        )


def _check_same_start(request: Request, record: Record) -> None:
    began = "scratch" if record.init_from is None else record.init_from.policy
    asked = "scratch" if request.from_scratch else began
    if request.init_from is not None:
        asked = policies.find_policy(record.skills[0], request.init_from).name
    if asked != began:
        raise ConfigError(
            f"This run started from {began}, and resuming can't make that {asked}. Start a new run."
        )
