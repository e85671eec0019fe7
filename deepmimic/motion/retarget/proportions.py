"""Signs that the joints chosen for a limb aren't a human limb's."""

from __future__ import annotations

from typing import Iterator, Mapping

import numpy as np

from deepmimic.motion.bvh import Bvh
from deepmimic.motion.retarget import limbs
from deepmimic.motion.retarget.capture import Capture
from deepmimic.motion.retarget.joint_map import CHAINS

# Wide enough for children, cartoons and skeletons fitted to markers.
_UPPER_TO_LOWER = 0.5, 2.2
_LEG_TO_TRUNK = 0.9, 3.5
_ARM_TO_LEG = 0.38, 1.3
_RIGHT_TO_LEFT = 0.75, 1 / 0.75
_MOST_CROOKED = np.radians(15)
_CURE = "If a joint was chosen wrongly, name it with --map."


def implausible_limbs(bvh: Bvh, joints: Mapping[str, int]) -> Iterator[str]:
    """Warnings, from what human bodies are like and from the joints that were passed over."""
    values = limbs.sampled(bvh)
    motion = Capture.of(bvh, joints, values)

    def length(vectors: np.ndarray) -> float:
        return float(np.linalg.norm(vectors, axis=1).mean())

    ratios = []
    totals = {}
    for upper, hinge, end in CHAINS:
        limb = upper.replace("_hip", " leg").replace("_shoulder", " arm")
        top, bottom = length(motion.bone(upper, hinge)), length(motion.bone(hinge, end))
        totals[limb] = top + bottom
        ratios.append((f"upper {limb}", f"lower {limb}", top / bottom, _UPPER_TO_LOWER))
        for start, stop in ((upper, hinge), (hinge, end)):
            line = bvh.lineage(joints[stop])
            if joints[start] in line:
                path = bvh.world(line[: line.index(joints[start]) + 1], values)[0]
                if limbs.crookedness(path) > _MOST_CROOKED:
                    names = [bvh.joints[joints[part]].name for part in (start, stop)]
                    yield f"The {limb} has another bend between {names[0]} and {names[1]}. {_CURE}"

    trunk = length(motion.middle("shoulder") - motion.middle("hip"))
    ratios += [
        ("left leg", "trunk", totals["left leg"] / trunk, _LEG_TO_TRUNK),
        ("left arm", "left leg", totals["left arm"] / totals["left leg"], _ARM_TO_LEG),
        ("right leg", "left leg", totals["right leg"] / totals["left leg"], _RIGHT_TO_LEFT),
        ("right arm", "left arm", totals["right arm"] / totals["left arm"], _RIGHT_TO_LEFT),
    ]
    for part, other, ratio, (low, high) in ratios:
        if not low <= ratio <= high:
            finding = f"the {part} is {ratio:.2f} times as long as the {other}"
            yield f"Implausible proportions: {finding}. {_CURE}"
