"""What a checkpoint says about its skill. Only this module knows how that is stored."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping, NamedTuple

from deepmimic.engine.floors import PLANE
from deepmimic.skills.catalogue import Skill
from tfharness import checkpoint
from tfharness.errors import CheckpointError
from tfharness.system.files import PathLike

_KEY = "deepmimic"


class Origin(NamedTuple):
    """The policy that a run started from.

    Attributes:
        policy: The name of its file or run folder.
        by: "weights" if they were copied, or "imitation".
    """

    policy: str
    by: str


@dataclasses.dataclass(frozen=True)
class SkillRecord:
    """How a policy was trained, as far as playing it or resuming its run depends on that.

    Attributes:
        interface: The name of the interface that the policy observes and acts through.
        version: That interface's version.
        substeps: The physics steps that one of its actions lasts.
        skill: What it learned, with the clip. None for a policy of pybullet's.
        rules: The fields of `Rules` that its training episodes had.
        rehearsal: The fields of its `RehearsalConfig`. Empty if there was no rehearsal.
        init_from: The policy that the run started from, if any.
        other_skills: The rest of what it learned, if it was trained on several clips.
        rehearsal_version: Which version of the rehearsal its run uses.
    """

    interface: str
    version: int
    substeps: int
    skill: Skill | None = None
    rules: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    rehearsal: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    init_from: Origin | None = None
    other_skills: tuple[Skill, ...] = ()
    rehearsal_version: int = 1

    @staticmethod
    def is_in(metadata: Mapping[str, Any]) -> bool:
        """Whether a policy's metadata holds a record."""
        return _KEY in metadata

    @classmethod
    def read(cls, metadata: Mapping[str, Any], source: PathLike = "The policy") -> SkillRecord:
        """The record in a policy's metadata. Errors name `source`.

        Raises:
            CheckpointError: There is no record, or it is damaged.
        """
        if not cls.is_in(metadata):
            raise CheckpointError(
                f"{source} wasn't trained by `deepmimic train`. Try `tfharness eval`."
            )
        with checkpoint.parsing(source):
            stored = metadata[_KEY]
            return cls(
                interface=stored["interface"],
                version=stored["version"],
                substeps=stored["substeps"],
                skill=Skill.from_state(stored["skill"]) if "skill" in stored else None,
                rules=dict(stored.get("rules", {})),
                rehearsal=dict(stored.get("rehearsal", {})),
                init_from=Origin(**stored["init_from"]) if "init_from" in stored else None,
                other_skills=tuple(map(Skill.from_state, stored.get("other_skills", ()))),
                rehearsal_version=stored.get("rehearsal_version", 1),
            )

    def to_metadata(self) -> dict[str, Any]:
        """The entries of a policy's metadata from which `read` gives this record back."""
        stored: dict[str, Any] = {
            "interface": self.interface,
            "version": self.version,
            "substeps": self.substeps,
        }
        if self.skill is not None:
            stored["skill"] = self.skill.get_state()
        if self.other_skills:
            stored["other_skills"] = [skill.get_state() for skill in self.other_skills]
        if self.rules:
            stored["rules"] = dict(self.rules)
        if self.rehearsal:
            stored["rehearsal"] = dict(self.rehearsal)
            stored["rehearsal_version"] = self.rehearsal_version
        if self.init_from is not None:
            stored["init_from"] = dict(self.init_from._asdict())
        return {_KEY: stored}

    def trained_skills(self) -> list[Skill]:
        """All that it learned. Every run of ours says so; any other raises `CheckpointError`."""
        if self.skill is None:
            raise CheckpointError("This checkpoint doesn't say which skill it was trained on.")
        return [self.skill, *self.other_skills]

    @property
    def playing_rules(self) -> dict[str, Any]:
        """The options of `Rules` that an environment needs for this policy to act as it learned."""
        return {
            "interface": self.interface,
            "substeps": self.substeps,
            "floor": self.rules.get("floor", PLANE),  # the first release had no other
            "sync_char_root_rot": self.rules.get("sync_char_root_rot"),
        }
