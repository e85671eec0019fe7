#!/usr/bin/env python3
"""Convert each BVH file in a folder, and measure the result with the `bvh` package and SciPy.

It prints, in degrees, the mean angle between the file's limbs and the clip's, and the largest one
once the clip is put back on the file's own skeleton. Run it from a clone, with the `test` extra.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

import deepmimic
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.formats import convert_bvh
from tests.motion.rigs import HUMANOID, joint_positions
from tests.motion.test_bvh import independent_error, limb_directions


def error_when_put_back(path: Path, result) -> float:
    with tempfile.TemporaryDirectory() as folder:
        deepmimic.write_motion(result.clip, Path(folder, "back.bvh"), skeleton=path)
        both = joint_positions(Path(folder, "back.bvh")), joint_positions(path)
    names = [result.findings["joints"][link] for link in HUMANOID.names]
    ours, theirs = (
        limb_directions(np.stack([joints[name][-len(result.clip) :] for name in names], axis=1))
        for joints in both
    )
    return np.degrees(np.arccos(np.clip(quat.dot(ours, theirs), -1, 1))).max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for path in sorted(parser.parse_args().folder.glob("*.bvh")):
        result = convert_bvh(path)
        errors = independent_error(path, result), error_when_put_back(path, result)
        print(f"{path.name}: converted {errors[0]:.2f}, put back {errors[1]:.2f}")


if __name__ == "__main__":
    main()
