"""BVH files in the styles of the usual skeletons, and an independent reading of any BVH file."""

import bvh
import numpy as np
from scipy.spatial.transform import Rotation

from deepmimic import load_skill

# The leg's joints from the pelvis, and the arm's from the chest. {L} is Left, and {l} is l.
FAMILIES = {
    "cmu": ("{I}HipJoint {L}UpLeg {L}Leg {L}Foot", "{L}Shoulder {L}Arm {L}ForeArm {L}Hand"),
    "mixamo": (
        "rig:{L}UpLeg rig:{L}Leg rig:{L}Foot",
        "rig:{L}Shoulder rig:{L}Arm rig:{L}ForeArm rig:{L}Hand",
    ),
    "biovision": ("{L}Hip {L}Knee {L}Ankle", "{L}Collar {L}Shoulder {L}Elbow {L}Wrist"),
    "short": ("{l}Hip {l}Knee {l}Ankle", "{l}Shldr {l}Elbow {l}Hand"),
    "blender": ("thigh.{I} shin.{I} foot.{I}", "upper_arm.{I} forearm.{I} hand.{I}"),
    "odd": ("{l}1 {l}2 {l}3", "{l}4 {l}5 {l}6"),
}
TRUTH = load_skill("walk").clip
HUMANOID = TRUTH.character


def rig_text(family, up="y", unit=100.0, folded=False, calibration=False, orders=("ZXY",)):
    """The stock walk on another skeleton, with its arms out at rest and facing +z.

    `folded` points every bone along its own x axis, as LAFAN1 does.
    """
    to_file = Rotation.from_euler("yx", [-90, 90 * (up == "z")], degrees=True)
    world = [Rotation.from_quat(q) for q in TRUTH.links().rotations.swapaxes(0, 1)]
    lines, columns = (
        ["HIERARCHY"],
        [unit * to_file.apply(TRUTH.root_positions + np.array([3, 0, 1]))],
    )

    def add(name, link, offset, parent, children=()):
        """`rest` turns a link from the humanoid's rest pose into this skeleton's."""
        link_name = HUMANOID.names[link]
        rest = to_file
        if link_name.endswith(("shoulder", "elbow", "wrist")):
            rest = to_file * Rotation.from_euler(
                "x", -90 if "right" in link_name else 90, degrees=True
            )
        if folded:
            rest = Rotation.from_euler(
                "z", -90 if link < 3 else 180 if "ankle" in link_name else 90, degrees=True
            )
        posed = to_file * world[link] * rest.inv()
        order = orders[len(columns) % len(orders)]
        columns.append((parent[1].inv() * posed if parent else posed).as_euler(order, degrees=True))
        channels = [f"{axis}position" for axis in "XYZ" if not parent] + [
            f"{axis}rotation" for axis in order
        ]
        offset = unit * parent[0].apply(offset) if parent else np.zeros(3)
        lines.extend(
            [
                f"{'JOINT' if parent else 'ROOT'} {name}",
                "{",
                "OFFSET {:.6f} {:.6f} {:.6f}".format(*offset),
            ]
        )
        lines.append(f"CHANNELS {len(channels)} {' '.join(channels)}")
        for child in children:
            add(*child[:3], (rest, posed), child[3])
        lines.extend(["}"] if children else ["End Site", "{", "OFFSET 0 0 0", "}", "}"])

    def limb(pattern, side, top, base):
        names = pattern.format(L=side.title(), l=side[0], I=side[0].upper()).split()
        first, chain = HUMANOID.index[f"{side}_{top}"], []
        for name, link in zip(names[::-1], range(first + 2, first - 1, -1)):
            chain = [(name, link, HUMANOID.offsets[link], chain)]
        return (names[0], base, np.zeros(3), chain) if len(names) == 4 else chain[0]

    legs, arms = (
        [limb(pattern, side, top, base) for side in ("left", "right")]
        for pattern, top, base in zip(FAMILIES[family], ("hip", "shoulder"), (0, 1))
    )
    neck = ("Neck", 1, HUMANOID.offsets[2], [("Head", 2, np.zeros(3), [])])
    add(
        "Hips",
        0,
        None,
        None,
        [*legs, ("Spine", 1, HUMANOID.offsets[1], [("Spine1", 1, np.zeros(3), [neck, *arms])])],
    )
    rows = np.concatenate(columns, axis=1)
    rows = np.r_[[np.r_[rows[0, :3], 0 * rows[0, 3:]]], rows] if calibration else rows
    lines += ["MOTION", f"Frames: {len(rows)}", "Frame Time: 0.0333333"]
    return "\n".join(lines + [" ".join(f"{value:.5f}" for value in row) for row in rows]) + "\n"


def joint_positions(path):
    """`{name: [frames, 3]}`, by the `bvh` package and SciPy, with none of our code."""
    mocap = bvh.Bvh(path.read_text() + "\n")
    frames, positions, rotations = np.array(mocap.frames, float), {}, {}
    for name in mocap.get_joints_names():
        first, channels = mocap.get_joint_channels_index(name), mocap.joint_channels(name)
        values = frames[:, first : first + len(channels)]
        turn = Rotation.from_euler(
            "".join(c[0] for c in channels[-3:]), values[:, -3:], degrees=True
        )
        parent = mocap.joint_parent(name)
        if parent is None:
            positions[name], rotations[name] = values[:, :3], turn
        else:
            positions[name] = positions[parent.name] + rotations[parent.name].apply(
                mocap.joint_offset(name)
            )
            rotations[name] = rotations[parent.name] * turn
    return positions
