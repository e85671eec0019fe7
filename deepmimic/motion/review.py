"""What in a clip would make it hard to imitate."""

from __future__ import annotations

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip

_TOLERATED_METRES = 0.02
_TOLERATED_SEAM_RADIANS = 0.2
_TOLERATED_EXCESS_RADIANS = 0.05


def review(clip: Clip) -> list[str]:
    """What was assumed in reading the clip, and then its flaws."""
    character = clip.character
    warnings = list(clip.warnings)
    heights = clip.clearances()
    frame, link = np.unravel_index(heights.argmin(), heights.shape)
    if heights[frame, link] < -_TOLERATED_METRES:
        what = "A foot" if link in character.feet else "The body"
        warnings.append(
            f"{what} is {-100 * heights[frame, link]:.0f} cm under the floor "
            f"({character.names[link]}, frame {frame})."
        )
    elif heights[frame, link] > 2 * _TOLERATED_METRES:
        warnings.append(
            f"The body never comes within {100 * heights[frame, link]:.0f} cm of the floor."
        )

    if clip.loop:
        jumps = quat.angle_between(clip.rotations[-1], clip.rotations[0])
        if jumps.max() > _TOLERATED_SEAM_RADIANS:
            warnings.append(
                f"{character.names[jumps.argmax()]} jumps by {jumps.max():.2f} rad at the loop's "
                "seam."
            )
        gap = abs(clip.root_positions[-1, 1] - clip.root_positions[0, 1])
        if gap > _TOLERATED_METRES:
            warnings.append(f"The root has a height gap of {100 * gap:.0f} cm at the loop's seam.")

    angles = character.hinge_angles(clip.rotations)
    for link, excess in zip(
        character.hinges, np.abs(angles - np.clip(angles, *character.hinge_limits.T)).T
    ):
        if excess.max() > _TOLERATED_EXCESS_RADIANS:
            warnings.append(
                f"{character.names[link]} is {excess.max():.2f} rad past its joint limit (frame "
                f"{excess.argmax()})."
            )
    return warnings
