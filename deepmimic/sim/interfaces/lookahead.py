"""The interface of a policy that plays many clips: it sees the clip ahead, and no phase."""

from __future__ import annotations

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.kinematics import Body
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.key_frames import Moments
from deepmimic.motion.library import MotionLibrary
from deepmimic.sim.interfaces.base import side_by_side
from deepmimic.sim.interfaces.native import NativeInterface, columns

#: How many seconds ahead the reference is seen. Its joints are seen at the first two.
_SECONDS_AHEAD = np.array([[1 / 30], [0.15], [0.3], [0.5]])


class LookaheadInterface(NativeInterface):
    """`NativeInterface`, with what the reference is about to do in place of the phase."""

    name = "lookahead"
    clip_parts = ("reference_pose", "ahead")

    def __init__(self, motions: MotionLibrary, step_seconds: float) -> None:
        super().__init__(motions, step_seconds)
        character = self.character
        self._phase_columns = self.parts["cosines"].stop
        widths = {name: part.stop - part.start for name, part in self.parts.items()}
        del widths["sines"], widths["cosines"]
        per_moment = 10 + len(character.ends)
        ahead = 2 * character.action_size + len(_SECONDS_AHEAD) * per_moment
        self.parts = columns({**widths, "ahead": ahead})
        self.observation_size = self.parts["ahead"].stop

    def observe(self, actual: Body, reference: Body, at: Moments) -> np.ndarray:
        """`[characters, observation_size]`, in the order of `parts`."""
        return side_by_side(
            super().observe(actual, reference, at)[:, self._phase_columns :],
            self._ahead(at),
        )

    def _ahead(self, at: Moments) -> np.ndarray:
        """Nothing in it depends on where the reference stands or faces."""
        character = self.character
        poses = self.motions.sample(at.later(np.concatenate([[[0.0]], _SECONDS_AHEAD])))
        roots = poses.rotations[:, :, 0]
        turns = quat.to_rotation_vector(quat.between(poses.rotations[:1], poses.rotations[1:3]))
        travel = poses.root_position[1:] - poses.root_position[:1]
        heights = kinematics.clearances(character, kinematics.forward(character, poses))
        parts = [
            turns[:, :, character.driven],
            quat.heights_of_axes(roots[1:]),
            quat.rotate(quat.conjugate(roots[:1]), travel / _SECONDS_AHEAD[..., None]),
            quat.rotate(quat.conjugate(roots[1:]), poses.spins[1:, :, 0]),
            poses.root_position[1:, :, 1],
            heights[1:, :, character.ends],
        ]
        return side_by_side(*(part.swapaxes(0, 1) for part in parts))
