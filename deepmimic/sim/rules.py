"""How an episode starts, goes and ends. These are the options of every environment."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Sequence

from deepmimic.engine.floors import FLOORS
from deepmimic.skills.catalogue import Skill
from tfharness.errors import ConfigError, check_integer, check_number, check_positive

EPISODE_SECONDS = 20.0
PUSH_SECONDS = 0.2
MAX_PUSH = 100_000


@dataclasses.dataclass(frozen=True)
class Rules:
    """The options of `DeepMimicEnv`, `DeepMimicVectorEnv` and `evaluate`.

    Attributes:
        interface: What the policy sees and what its actions mean: "native", "lookahead",
            "pybullet" or "pybullet-gym".
        substeps: How many physics steps, at 240 Hz, an action lasts.
        max_seconds: An episode is truncated after this long, or at the end of a clip that doesn't
            loop.
        fall_contact_bodies: The links, by index or name, whose touching the floor is a fall. None
            means the skill's own.
        max_root_angle: For training: an episode is terminated once the root is turned more than
            this many radians from the clip's.
        max_height_error: For training: an episode is terminated once the root is more than this
            many metres above or below the clip's.
        min_reward: For training: an episode is terminated once a step earns less than this.
        retry_chance: For training: how often an episode that failed is followed by one that
            starts 0.2 to 0.8 s before the failure.
        push: Newtons, forward and to the right, that shove the root for 0.2 s in the middle of
            one cycle.
        repeat_chance: For training: how often an episode that failed within 2 s is played again
            from its start. Hard starts would otherwise get few of the steps.
        repeat_spread: A repeated episode starts up to this many seconds earlier or later.
        near_fall_cost: For training: the reward lost when a link that mustn't touch the floor does
            so. It fades to nothing 4 cm above the floor. Near misses are common, so they teach
            more than falls do.
        floor: "box" is firm. "plane" is pybullet's, into which feet sink up to 6 cm. None means
            the skill's own: see `Skill.floor`. With pybullet's interfaces it means the plane.
        sync_char_root_rot: Whether each new cycle also turns the reference to the character's
            heading. None means the skill's own, which is False unless an arg file says otherwise.
        random_push: For training: every 2 s the root is shoved for 0.2 s, in a random direction,
            with up to this many newtons.
        steer_chance: For training: the share of episodes that are steered to a random heading.

    Raises:
        ConfigError: A value is of the wrong type or out of range.
    """

    interface: str = "native"
    substeps: int = 8
    max_seconds: float = EPISODE_SECONDS
    fall_contact_bodies: Sequence[int | str] | None = None
    max_root_angle: float = math.inf
    max_height_error: float = math.inf
    min_reward: float = 0.0
    retry_chance: float = 0.0
    push: tuple[float, float] = (0.0, 0.0)
    repeat_chance: float = 0.0
    repeat_spread: float = 0.0
    near_fall_cost: float = 0.0
    floor: str | None = None
    sync_char_root_rot: bool | None = None
    random_push: float = 0.0
    steer_chance: float = 0.0

    def __post_init__(self) -> None:
        check_integer("substeps", self.substeps, 1, 240)
        for name in ("max_seconds", "max_root_angle", "max_height_error"):
            if getattr(self, name) != math.inf:
                check_positive(name, getattr(self, name))
        check_number("min_reward", self.min_reward, 0, 1)
        check_number("retry_chance", self.retry_chance, 0, 1)
        check_number("repeat_chance", self.repeat_chance, 0, 1)
        check_number("repeat_spread", self.repeat_spread, 0, EPISODE_SECONDS)
        check_number("near_fall_cost", self.near_fall_cost, 0)
        check_number("random_push", self.random_push, 0, MAX_PUSH)
        check_number("steer_chance", self.steer_chance, 0, 1)
        if self.floor not in (None, *FLOORS):
            raise ConfigError(f"There is no floor {self.floor!r}. Use {' or '.join(FLOORS)}.")
        if self.sync_char_root_rot not in (None, False, True):
            raise ConfigError(
                f"sync_char_root_rot must be true or false, not {self.sync_char_root_rot!r}."
            )
        if not isinstance(self.push, (tuple, list)) or len(self.push) != 2:
            raise ConfigError(f"push must be (forward, sideways) in newtons, not {self.push!r}.")
        for force in self.push:
            check_number("push", force, -MAX_PUSH, MAX_PUSH)
        links = self.fall_contact_bodies
        if links is not None:
            if isinstance(links, str) or not hasattr(links, "__iter__"):
                raise ConfigError(f"fall_contact_bodies must be a list of links, not {links!r}.")
            object.__setattr__(self, "fall_contact_bodies", tuple(links))

    @classmethod
    def of(cls, **options: Any) -> Rules:
        """`Rules(**options)`, with a `ConfigError` that lists the options if one is unknown."""
        known = [field.name for field in dataclasses.fields(cls)]
        for name in options:
            if name not in known:
                raise ConfigError(f"There is no option {name!r}. The options: {', '.join(known)}.")
        return cls(**options)

    def fall_links(self, skill: Skill) -> tuple[int, ...]:
        """The indices of the links whose touching the floor is a fall in this skill.

        Raises:
            ConfigError: `fall_contact_bodies` names a link that the skill's character lacks.
        """
        if self.fall_contact_bodies is None:
            return tuple(skill.fall_contact_bodies)
        return skill.clip.character.link_indices(self.fall_contact_bodies, "fall_contact_bodies")

    def syncs_heading(self, skill: Skill) -> bool:
        """Whether each new cycle of this skill turns the reference to the character's heading."""
        if self.sync_char_root_rot is None:
            return skill.sync_char_root_rot
        return self.sync_char_root_rot
