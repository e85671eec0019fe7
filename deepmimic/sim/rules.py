"""The options of every environment: the task, and how its episodes start, go and end."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Sequence

from deepmimic.engine.base import BOX, BULLET, MUJOCO, PLANE, PhysicsConfig
from deepmimic.motion.library import Motion, MotionLibrary
from deepmimic.sim.interfaces import interface_named
from deepmimic.skills.catalogue import Skill
from tfharness.errors import ConfigError, check_number, check_positive

EPISODE_SECONDS = 20.0
PUSH_SECONDS = 0.2
MAX_PUSH = 100_000


@dataclasses.dataclass(frozen=True)
class TaskConfig:
    """What a policy depends on. A checkpoint records it, and whatever plays one uses it.

    Attributes:
        interface: What the policy sees and what its actions mean: "native", "lookahead",
            "pybullet" or "pybullet-gym".
        engine: "bullet" or "mujoco". None means Bullet for pybullet's own clips, interfaces and
            plane, and MuJoCo for all else.
        substeps: How many physics steps, at 240 Hz, an action lasts.
        floor: "box" is firm. "plane" is pybullet's, into which feet sink up to 6 cm. None means
            the box, or the plane with pybullet's interfaces.
        sync_char_root_rot: Whether each new cycle also turns the reference to the character's
            heading. None means the skill's own, which is False unless an arg file says otherwise.
        steer_rate: Radians a second by which a steered reference turns.
    """

    interface: str = "native"
    engine: str | None = None
    substeps: int = 8
    floor: str | None = None
    sync_char_root_rot: bool | None = None
    steer_rate: float = 1.1

    def __post_init__(self) -> None:
        self.physics([])  # which checks the other fields
        check_positive("steer_rate", self.steer_rate)
        if self.sync_char_root_rot not in (None, False, True):
            raise ConfigError(
                f"sync_char_root_rot must be true or false, not {self.sync_char_root_rot!r}."
            )

    def physics(self, skills: Sequence[Skill]) -> PhysicsConfig:
        """The physics for these skills, with what was left open filled in."""
        is_pybullets = interface_named(self.interface).from_pybullet
        floor = self.floor or (PLANE if is_pybullets else BOX)
        needs_bullet = is_pybullets or floor == PLANE or all(skill.stock for skill in skills)
        engine = self.engine or (BULLET if needs_bullet else MUJOCO)
        return PhysicsConfig(engine, self.substeps, floor, is_pybullets)


@dataclasses.dataclass(frozen=True)
class Curriculum:
    """What shapes the episodes of a training. The defaults leave them as `eval` plays them.

    Attributes:
        max_seconds: An episode is truncated after this long, or at the end of a clip that doesn't
            loop.
        max_root_angle: An episode is terminated once the root is turned more than this many
            radians from the clip's.
        max_height_error: An episode is terminated once the root is more than this many metres
            above or below the clip's.
        min_reward: An episode is terminated once a step earns less than this.
        first_frame_chance: The share of episodes that start a clip from its first frame, if it
            doesn't loop. Hardly any other episode passes through its first moments.
        repeat_chance: How often an episode that failed within 2 s is played again from its start.
            Hard starts would otherwise get few of the steps.
        repeat_spread: A repeated episode starts up to this many seconds earlier or later.
        rewind_chance: How often an episode that failed is followed by one that starts 1 to 2.5 s
            before the failure. The few hard moments of a long clip then get most of the steps.
        random_push: Every 2 s the root is shoved for 0.2 s, in a random direction, with up to this
            many newtons.
        steer_chance: The share of episodes that are steered to a random heading.
    """

    max_seconds: float = EPISODE_SECONDS
    max_root_angle: float = math.inf
    max_height_error: float = math.inf
    min_reward: float = 0.0
    first_frame_chance: float = 0.0
    repeat_chance: float = 0.0
    repeat_spread: float = 0.0
    rewind_chance: float = 0.0
    random_push: float = 0.0
    steer_chance: float = 0.0

    def __post_init__(self) -> None:
        for name in ("max_seconds", "max_root_angle", "max_height_error"):
            if getattr(self, name) != math.inf:
                check_positive(name, getattr(self, name))
        check_number("min_reward", self.min_reward, 0, 1)
        for name in ("first_frame_chance", "repeat_chance", "rewind_chance", "steer_chance"):
            check_number(name, getattr(self, name), 0, 1)
        check_number("repeat_spread", self.repeat_spread, 0, EPISODE_SECONDS)
        check_number("random_push", self.random_push, 0, MAX_PUSH)


@dataclasses.dataclass(frozen=True)
class Rules(Curriculum, TaskConfig):
    """The options of the environments and of `evaluate`: a task, a curriculum, and two more.

    From `TaskConfig`: interface, engine, substeps, floor, sync_char_root_rot and steer_rate. From
    `Curriculum`: max_seconds, max_root_angle, max_height_error, min_reward, first_frame_chance,
    repeat_chance, repeat_spread, rewind_chance, random_push and steer_chance.

    Attributes:
        fall_contact_bodies: The links, by index or name, whose touching the floor is a fall. None
            means the skill's own.
        push: Newtons, forward and to the right, that shove the root for 0.2 s in the middle of
            one cycle.

    Raises:
        ConfigError: A value is of the wrong type or out of range.
    """

    fall_contact_bodies: Sequence[int | str] | None = None
    push: tuple[float, float] = (0.0, 0.0)

    def __post_init__(self) -> None:
        TaskConfig.__post_init__(self)
        Curriculum.__post_init__(self)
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

    def motions(self, skills: Sequence[Skill]) -> MotionLibrary:
        """The skills' clips, with what these rules overrule.

        Raises:
            ConfigError: `fall_contact_bodies` names a link that the character lacks.
        """
        overruled: dict[str, Any] = {}
        if self.fall_contact_bodies is not None:
            link_indices = skills[0].clip.character.link_indices
            overruled["fall_links"] = link_indices(self.fall_contact_bodies, "fall_contact_bodies")
        if self.sync_char_root_rot is not None:
            overruled["syncs_heading"] = self.sync_char_root_rot
        own = (
            Motion(s.clip, s.fall_contact_bodies, s.sync_char_root_rot, s.weight) for s in skills
        )
        return MotionLibrary([motion._replace(**overruled) for motion in own])
