"""Retargeting: its figures on any captures and robots, and its speed against GMR's on a G1.

    python -m benchmarks.retargeting figures CAPTURE... --characters ROBOT...
    python -m benchmarks.retargeting gmr CHECKOUT CAPTURE...

`gmr` needs a checkout of YanjieZe/GMR, with mink, daqp and rich installed.
Set OPENBLAS_NUM_THREADS=1, so that each has one core.
"""

import argparse
import importlib
import sys
import time
import types
from pathlib import Path
from typing import Any, Dict, List

import numpy as np

import deepmimic
from deepmimic.character import kinematics
from deepmimic.character.humanoid import humanoid
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import editing
from deepmimic.motion.contact import foot_slip
from deepmimic.motion.formats import clip_file, robot
from deepmimic.motion.retarget.to_biped import limb_error, to_biped
from deepmimic.motion.review import review

TO_Z_UP = quat.about(quat.X, np.pi / 2)
#: SMPL's joints have x to the left, y up and z ahead, in a T pose.
SMPL_AXES = quat.about(quat.Y, np.pi / 2)
SMPL_LEG = 0.8  # metres, of the person that GMR's scales assume


def measures(source: deepmimic.Clip, clip: deepmimic.Clip) -> List[float]:
    """Slip in m/s, penetration in cm, limb error in degrees, and whether it adds a pop."""
    pops = [any("pops" in warning for warning in review(one)) for one in (source, clip)]
    depth = max(0.0, -100 * clip.clearances().min())
    return [foot_slip(clip), depth, limb_error(source, clip), pops[1] and not pops[0]]


def summary(name: str, rows: List[List[float]], frames: int, seconds: float) -> str:
    slip, depth, error, pops = np.array(rows).T
    return (
        f"{name}: slip {slip.mean():.3f} m/s (worst {slip.max():.3f}), penetration "
        f"{depth.mean():.1f} cm (worst {depth.max():.1f}), limbs {error.mean():.1f} degrees (worst "
        f"{error.max():.1f}), new pops in {pops.sum():.0f} of {len(rows)}, "
        f"{frames / seconds:.0f} frames a CPU-second"
    )


def ours(sources: List[deepmimic.Clip], character: deepmimic.Character) -> str:
    to_biped(editing.trim(sources[0], 0, 0.2), character)  # imports SciPy
    started = time.process_time()
    clips = [to_biped(source, character) for source in sources]
    seconds = time.process_time() - started
    return summary(
        character.name, list(map(measures, sources, clips)), sum(map(len, clips)), seconds
    )


def as_smpl(clip: deepmimic.Clip) -> List[Dict[str, Any]]:
    """The frames that GMR's SMPL-X reader would give it. That reader needs the body model."""
    index, links = clip.character.index, clip.links()
    joints = kinematics.joint_positions(clip.character, links)
    poses = {
        "pelvis": (
            joints[:, 0] + quat.rotate(links.rotations[:, 0], 0.09 * quat.Y),
            links.rotations[:, 0],
        )
    }
    poses["spine3"] = joints[:, index["chest"]], links.rotations[:, index["chest"]]
    for side, sign in (("left", -1), ("right", 1)):
        for part in ("hip", "knee", "ankle", "shoulder", "elbow", "wrist"):
            place, turn = (
                joints[:, index[f"{side}_{part}"]],
                links.rotations[:, index[f"{side}_{part}"]],
            )
            if part in ("shoulder", "elbow", "wrist"):
                turn = quat.multiply(turn, quat.about(quat.X, sign * np.pi / 2))
            if part == "ankle":
                part, place = "foot", place + quat.rotate(turn, np.array([0.12, -0.035, 0]))
            poses[f"{side}_{part}"] = place, turn
    scale = SMPL_LEG / 0.831
    placed = {
        name: (
            quat.rotate(TO_Z_UP, scale * place),
            quat.multiply(TO_Z_UP, quat.multiply(turn, SMPL_AXES))[:, [3, 0, 1, 2]],
        )
        for name, (place, turn) in poses.items()
    }
    return [{name: (p[n], q[n]) for name, (p, q) in placed.items()} for n in range(len(clip))]


def against_gmr(checkout: Path, sources: List[deepmimic.Clip]) -> None:
    package = types.ModuleType("gmr")  # without its `__init__`, which needs PyTorch
    package.__path__ = [str(checkout / "general_motion_retargeting")]
    sys.modules["gmr"] = package
    solver_class = importlib.import_module("gmr.motion_retarget").GeneralMotionRetargeting
    g1 = deepmimic.load_character(checkout / "assets" / "unitree_g1" / "g1_mocap_29dof.xml")
    rows, seconds = [], 0.0
    for source in sources:
        solver, frames = solver_class("smplx", "unitree_g1"), as_smpl(source)
        for _ in range(10):  # so that its start from the rest pose doesn't count against it
            solver.retarget(dict(frames[0]))
        started = time.process_time()
        positions = np.array([solver.retarget(frame) for frame in frames])
        seconds += time.process_time() - started
        table = np.c_[np.r_[np.diff(source.times), 0], positions]
        clip = robot._in_our_axes(
            clip_file.clip_from_rows(table, {"loop": False}, g1, "GMR"), "wxyz", "z"
        )
        rows.append(measures(source, clip))
    print(summary("GMR", rows, sum(map(len, sources)), seconds), ours(sources, g1), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("what", choices=["figures", "gmr"])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--characters", nargs="+", default=[])
    args = parser.parse_args()
    captures = args.files[1:] if args.what == "gmr" else args.files
    sources = [deepmimic.read_motion(path, humanoid()) for path in captures]
    if args.what == "gmr":
        against_gmr(args.files[0], sources)
    for path in args.characters:
        print(ours(sources, deepmimic.load_character(path)), flush=True)


if __name__ == "__main__":
    main()
