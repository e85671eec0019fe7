"""Making the agent of a run: a new one, or the one that its folder holds."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

from deepmimic import policies
from deepmimic.character.humanoid import humanoid
from deepmimic.character.model import Character
from deepmimic.engine.simulator import PHYSICS_HZ
from deepmimic.sim.clips import ClipSet
from deepmimic.sim.env import DeepMimicVectorEnv
from deepmimic.sim.interfaces import LookaheadInterface, NativeInterface
from deepmimic.sim.rules import Rules
from deepmimic.skills.catalogue import Skill
from deepmimic.skills.record import SkillRecord
from deepmimic.training import base_model, recipe, warm_start
from deepmimic.training.rehearsal.config import VERSION, RehearsalConfig
from deepmimic.training.rehearsal.table import ClipTable
from deepmimic.training.rehearsal.tutor import WORLD_MODEL, Rehearsal
from deepmimic.training.rehearsal.version1.tutor import FirstRehearsal
from tfharness import PPO, Batched, Tutor, checkpoint
from tfharness.errors import CheckpointError, ConfigError, warn
from tfharness.system.files import PathLike
from tfharness.toolkit import NeuralPolicy, Run, agent_section, check_unchanged

_INTERFACES = {kind.name: kind for kind in (NativeInterface, LookaheadInterface)}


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
    """An agent with the recipe's settings, changed by the request's."""
    skills = request.skills
    seed = request.seed or 0
    settings = dict(request.settings)
    usual = NativeInterface if len(skills) == 1 else LookaheadInterface
    interface = _interface(settings.pop("interface", usual.name), skills)
    with contextlib.ExitStack() as stack, contextlib.ExitStack() as on_failure:
        path, teacher = _teacher(request, stack)
        fine_tuning = False
        if teacher is not None:
            inherited = warm_start.inherited_settings(teacher)
            settings = {**inherited, "normalizer_steps": 0, **settings}
            fine_tuning = WORLD_MODEL not in teacher.metadata
        config, rules = recipe.settings_for(skills[0], fine_tuning, settings)
        rehearsal = recipe.rehearsal_for(fine_tuning, settings)
        record = SkillRecord(
            interface=interface.name,
            version=interface.version,
            substeps=Rules.substeps,
            skill=skills[0],
            other_skills=tuple(skills[1:]),
            rules=rules,
            rehearsal=dataclasses.asdict(rehearsal),
            rehearsal_version=VERSION,
        )
        tutor = _tutor(record, seed, config.warmup_steps)
        envs = _environments(record)
        agent = PPO(envs, config, seed=seed, workers=request.workers, ray=request.ray, tutor=tutor)
        on_failure.enter_context(agent)
        agent.metadata.update(record.to_metadata())
        if path is not None and teacher is not None:
            origin = warm_start.start_from(agent, interface, teacher, path)
            agent.metadata.update(dataclasses.replace(record, init_from=origin).to_metadata())
        on_failure.pop_all()
    return agent


def resumed_agent(run: Run, request: Request) -> PPO:
    """The run's latest agent. Whatever is asked for must be what the run began with."""
    content = checkpoint.read(run.latest)
    with checkpoint.parsing(run.latest):
        record = policies.playable_record(content["policy"]["metadata"], run.latest)
        saved = agent_section(content, run.latest)
        tutor = _tutor(record, saved["seed"], saved["config"]["warmup_steps"])
    _check_same_skills(request.skills, record.trained_skills(), run.folder)
    _check_same_start(request, record)
    character = record.trained_skills()[0].clip.character
    if request.character not in (None, character):
        raise ConfigError(f"This run trains another character ({character.name}). Start a new run.")
    # A rule that is newer than the run stays off.
    own = {name: record.rules.get(name, getattr(Rules, name)) for name in recipe.RULE_NAMES}
    own.update(vars(_rehearsal(record)), interface=record.interface)
    own["floor"] = record.playing_rules["floor"]
    ppo_settings = dict(request.settings)
    for name, value in own.items():
        if ppo_settings.pop(name, value) != value:
            raise ConfigError(
                f"This run's {name} is {value}, and resuming can't change it. Start a new run."
            )
    placement = {"workers": request.workers, "ray": request.ray}
    agent = PPO.restore(content, run.latest, _environments(record), tutor=tutor, **placement)
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(agent)
        check_unchanged(agent, ppo_settings, seed=request.seed)
        on_failure.pop_all()
    return agent


def _teacher(
    request: Request, stack: contextlib.ExitStack
) -> tuple[Path, NeuralPolicy] | tuple[None, None]:
    """The policy that a new run starts from, if any, and its path. The stack closes it."""
    skill = request.skills[0]
    if request.init_from is not None:
        path = policies.find_policy(skill, request.init_from)
        teacher = stack.enter_context(policies.open_policy(path))
        policies.check_character(skill.clip.character, teacher)
        return path, teacher
    rehearses = recipe.rehearsal_for(False, request.settings).rehearsal_steps > 0
    if request.from_scratch or not rehearses or skill.clip.character != humanoid():
        return None, None
    base = stack.enter_context(policies.open_policy(base_model.PATH))
    if warm_start.fits(base, request.settings):
        return base_model.PATH, base
    warn("The base model has another network than these settings, so this run starts from scratch.")
    return None, None


def _interface(name: object, skills: Sequence[Skill]) -> NativeInterface:
    if not isinstance(name, str) or name not in _INTERFACES:
        raise ConfigError(f"To train, interface must be {' or '.join(_INTERFACES)}, not {name!r}.")
    if name == NativeInterface.name and len(skills) > 1:
        raise ConfigError("A policy for several clips needs the lookahead interface.")
    clips = ClipSet([skill.clip for skill in skills])
    return _INTERFACES[name](clips, Rules.substeps / PHYSICS_HZ)


def _rehearsal(record: SkillRecord) -> RehearsalConfig:
    return RehearsalConfig(**(record.rehearsal or {"rehearsal_steps": 0}))


def _tutor(record: SkillRecord, seed: int, warmup_steps: int) -> Tutor | None:
    config = _rehearsal(record)
    if not config.rehearsal_steps:
        return None
    skills = record.trained_skills()
    interface = _interface(record.interface, skills)
    if record.rehearsal_version == 1:
        return FirstRehearsal(interface, config, seed, warmup_steps)
    table = ClipTable(interface, [skill.fall_contact_bodies for skill in skills])
    return Rehearsal(table, config, seed, warmup_steps)


def _environments(record: SkillRecord) -> Batched:
    options = {**record.rules, **record.playing_rules}
    return Batched(functools.partial(DeepMimicVectorEnv, record.trained_skills(), **options))


def _check_same_skills(asked: Sequence[Skill], trained: Sequence[Skill], folder: Path) -> None:
    if not asked:
        return
    if len(asked) != len(trained):
        raise CheckpointError(
            f"{folder} trains on {len(trained)} clips, not {len(asked)}. Use another --out."
        )
    for new, old in zip(asked, trained):
        if new.clip.character != old.clip.character:
            problem = f"for another character ({old.clip.character.name})"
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


def _check_same_start(request: Request, record: SkillRecord) -> None:
    began = "scratch" if record.init_from is None else record.init_from.policy
    asked = "scratch" if request.from_scratch else began
    if request.init_from is not None:
        asked = policies.find_policy(record.trained_skills()[0], request.init_from).name
    if asked != began:
        raise ConfigError(
            f"This run started from {began}, and resuming can't make that {asked}. Start a new run."
        )
