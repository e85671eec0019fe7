"""What a checkpoint says of its policy's task. Only this module and `migrations` know its form."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping, NamedTuple

from deepmimic import migrations
from deepmimic.character.model import Character
from deepmimic.migrations import FORMAT, SECTION
from deepmimic.sim.rules import TaskConfig
from deepmimic.skills.catalogue import Skill
from tfharness import Policy, checkpoint
from tfharness.errors import CheckpointError
from tfharness.system.files import PathLike


class Origin(NamedTuple):
    """The policy that a run started from.

    Attributes:
        policy: The name of its file or run folder.
        by: "weights" if they were copied, or "imitation".
    """

    policy: str
    by: str


@dataclasses.dataclass(frozen=True)
class Record:
    """How a policy was trained.

    Attributes:
        config: The sections of its `TrainConfig`, as plain values. One that we didn't train has
            only "task".
        character: Whose policy it is.
        skills: What it learned. Empty for one that is tied to no clip, or that doesn't say.
        init_from: The policy that its run started from, if any.
    """

    config: Mapping[str, Mapping[str, Any]]
    character: Character
    skills: tuple[Skill, ...] = ()
    init_from: Origin | None = None

    @property
    def task(self) -> TaskConfig:
        """What an environment needs for the policy to act as it learned."""
        return TaskConfig(**self.config["task"])

    @classmethod
    def of(cls, policy: Policy) -> Record | None:
        """The record of any policy, if it has one."""
        metadata = getattr(policy, "metadata", {})
        return cls.read(metadata) if SECTION in metadata else None

    @classmethod
    def read(cls, metadata: Mapping[str, Any], source: PathLike = "The policy") -> Record:
        """The record in a policy's metadata. Errors name `source`.

        Raises:
            CheckpointError: There is no record, or it is damaged or too new.
        """
        if SECTION not in metadata:
            raise CheckpointError(
                f"{source} wasn't trained by `deepmimic train`. Try `tfharness eval`."
            )
        with checkpoint.parsing(source):
            stored = migrations.current_record(metadata[SECTION], source)
            TaskConfig(**stored["config"]["task"])
            shared = {"character": stored["character"]}
            return cls(
                stored["config"],
                Character.from_state(stored["character"]),
                tuple(Skill.from_state({**skill, **shared}) for skill in stored["skills"]),
                Origin(**stored["init_from"]) if stored["init_from"] else None,
            )

    def to_metadata(self) -> dict[str, Any]:
        """The entries of a policy's metadata from which `read` gives this record back."""
        stored = {
            "format": FORMAT,
            "config": self.config,
            "character": self.character.get_state(),  # once, and not with each skill
            "skills": [{**skill.get_state(), "character": None} for skill in self.skills],
            "init_from": self.init_from and dict(self.init_from._asdict()),
        }
        return {SECTION: stored}
