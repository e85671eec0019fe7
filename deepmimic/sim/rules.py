"""How an episode starts, goes and ends. These are the options of every environment."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Sequence

from deepmimic.motion import skeleton
from tfharness.errors import ConfigError, check_integer, check_number, check_positive

EPISODE_SECONDS = 20.0
PUSH_SECONDS = 0.2
MAX_PUSH = 100_000


@dataclasses.dataclass(frozen=True)
class Rules:
    interface: str = "native"
    #: Physics steps, at 240 Hz, that an action lasts.
    substeps: int = 8
    #: An episode is truncated after this long, or at the end of a clip that doesn't loop.
    max_seconds: float = EPISODE_SECONDS
    #: The links, by index or name, whose touching the floor is a fall. None: the skill's own.
    fall_contact_bodies: Sequence[Any] | None = None
    #: For training: straying this far from the clip terminates an episode, though it is no fall.
    max_root_angle: float = math.inf
    max_height_error: float = math.inf
    min_reward: float = 0.0
    #: For training: how often an episode that failed is followed by one that starts just before.
    retry_chance: float = 0.0
    #: Newtons, forward and to the right, on the pelvis for 0.2 s in the middle of one cycle.
    push: tuple[float, float] = (0.0, 0.0)
    #: For training: how often an episode that failed within 2 s is played again from its start,
    #: give or take `repeat_spread` seconds. Hard starts would otherwise get few of the steps.
    repeat_chance: float = 0.0
    repeat_spread: float = 0.0
    #: For training: the reward lost when a link that mustn't touch the floor does so. It fades to
    #: nothing 4 cm above the floor. Near misses are common, so they teach more than falls do.
    near_fall_cost: float = 0.0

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
        if not isinstance(self.push, (tuple, list)) or len(self.push) != 2:
            raise ConfigError(f"push must be (forward, sideways) in newtons, not {self.push!r}.")
        for force in self.push:
            check_number("push", force, -MAX_PUSH, MAX_PUSH)
        if self.fall_contact_bodies is not None:
            object.__setattr__(self, "fall_contact_bodies", link_indices(self.fall_contact_bodies))

    @classmethod
    def of(cls, **options: Any) -> Rules:
        known = [field.name for field in dataclasses.fields(cls)]
        for name in options:
            if name not in known:
                raise ConfigError(f"There is no option {name!r}. The options: {', '.join(known)}.")
        return cls(**options)


def link_indices(links: Sequence[Any]) -> tuple[int, ...]:
    indices = [skeleton.INDEX.get(link, link) for link in links]
    unknown = [str(link) for link in indices if link not in range(skeleton.LINKS)]
    if unknown:
        raise ConfigError(
            f"fall_contact_bodies names bodies that the humanoid lacks: {' '.join(unknown)}. "
            f"It has 0 to {skeleton.LINKS - 1}: {', '.join(skeleton.NAMES)}."
        )
    return tuple(map(int, indices))
