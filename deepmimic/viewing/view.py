"""What a user may choose about a picture."""

from __future__ import annotations

import dataclasses

from tfharness.errors import ConfigError, check_integer

#: Degrees to the left of the character's front, and above the floor. `auto` is worked out.
CAMERAS = {"side": (-90, 7), "front": (0, 7), "back": (180, 7), "above": (-70, 50)}
CAMERA_NAMES = ("auto", *CAMERAS)
VIDEO_SIZE = 960, 540
MAX_SECONDS = 3600
MIN_PIXELS = 16
MAX_PIXELS = 4096


@dataclasses.dataclass(frozen=True)
class View:
    """How poses are shown.

    Attributes:
        size: The width and height in pixels. None leaves it to what is being drawn.
        camera: One of `CAMERA_NAMES`. "auto" looks across the direction in which the body moves.
        reference: Whether the clip's pose is drawn beside the simulated one.
    """

    size: tuple[int, int] | None = None
    camera: str = "auto"
    reference: bool = True

    def __post_init__(self) -> None:
        for name, pixels in zip(("the width", "the height"), self.size or ()):
            check_integer(name, pixels, MIN_PIXELS, MAX_PIXELS)
        if self.camera not in CAMERA_NAMES:
            names = ", ".join(CAMERA_NAMES)
            raise ConfigError(f"camera must be one of {names}, not {self.camera!r}.")

    def sized(self, default: tuple[int, int]) -> View:
        """The view with this size, unless it has one."""
        return dataclasses.replace(self, size=self.size or default)
