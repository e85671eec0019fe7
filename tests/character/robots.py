"""Small characters and clips of the kinds that users bring."""

import json

import numpy as np

from deepmimic.character.humanoid import humanoid

LEGS = {"front_left": (1, 1), "front_right": (1, -1), "back_left": (-1, 1), "back_right": (-1, -1)}
#: The walker lists its knees first, and so do its clips.
JOINTS = [f"{leg}_{joint}" for joint in ("knee", "hip") for leg in LEGS]
MASS = 4 + 4 * (0.5 + 0.25)
TETRAHEDRON = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1.0]])
FACES = np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])


def link(name, mass, geometry, at="0 0 0"):
    return f"""<link name="{name}">
  <inertial><origin xyz="{at}"/><mass value="{mass}"/></inertial>
  <visual><geometry><mesh filename="package://gone/{name}.dae"/></geometry></visual>
  <collision><origin xyz="{at}"/><geometry>{geometry}</geometry></collision>
</link>
"""


def joint(name, parent, child, at, kind="revolute", axis="0 1 0", rpy="0 0 0", effort=20):
    return f"""<joint name="{name}" type="{kind}">
  <parent link="{parent}"/><child link="{child}"/><origin xyz="{at}" rpy="{rpy}"/>
  <axis xyz="{axis}"/><limit lower="-1.5" upper="2" effort="{effort}" velocity="9"/>
</joint>
"""


def robot(*parts):
    return f'<?xml version="1.0"?>\n<robot name="robot">\n{"".join(parts)}</robot>\n'


def walker(*extra, effort=20):
    """Four legs, z up, 0.4 m from its root to the floor."""
    parts = [link("body", 4, '<box size="0.5 0.2 0.1"/>')]
    cylinder = '<cylinder radius="0.02" length="0.2"/>'
    for leg in LEGS:
        parts.append(link(f"{leg}_thigh", 0.5, cylinder, "0 0 -0.1"))
        parts.append(link(f"{leg}_shin", 0.25, '<sphere radius="0.03"/>', "0 0 -0.17"))
        parts.append(joint(f"{leg}_knee", f"{leg}_thigh", f"{leg}_shin", "0 0 -0.2", effort=effort))
    for leg, (x, y) in LEGS.items():
        parts.append(joint(f"{leg}_hip", "body", f"{leg}_thigh", f"{0.2 * x} {0.13 * y} 0"))
    return robot(*parts, *extra)


def walker_rows(frames=12):
    """xyz, a quaternion as wxyz and the angles of `JOINTS`, for a walker that heads for +y."""
    phase = np.linspace(0, 1, frames)[:, None]
    position = [0, 0, 0.4] + phase * [0, 0.2, 0]
    turn = np.tile([0.5**0.5, 0, 0, 0.5**0.5], (frames, 1))
    return np.round(np.c_[position, turn, 0.2 * np.sin(3 * phase + np.arange(8))], 6)


def csv_text(rows, header=()):
    lines = [header] if header else []
    return "".join(",".join(map(str, line)) + "\n" for line in [*lines, *rows.tolist()])


def original_humanoid():
    """The texts of a character file and a controller, in the original's format."""
    body = humanoid()
    kinds = {"ball": "spherical", "hinge": "revolute", "fixed": "fixed"}
    joints, bodies = [], []
    for index, shape in enumerate(body.shapes):
        lower, upper = np.where(np.isfinite(body.limits[index]), body.limits[index], [1, 0])
        joints.append(
            dict(
                zip(["AttachX", "AttachY", "AttachZ"], body.offsets[index]),
                Name=body.names[index],
                Type=kinds[body.joint_types[index]] if index else "none",
                Parent=int(body.parents[index]),
                LimLow0=lower,
                LimHigh0=upper,
                TorqueLim=body.torque_limits[index],
                IsEndEffector=int(index in body.ends),
            )
        )
        sizes = 2 * shape.half_extents + [2 * shape.radius, 0, 0]
        bodies.append(
            dict(
                zip(["AttachX", "AttachY", "AttachZ"], shape.position),
                **dict(zip(["Param0", "Param1", "Param2"], sizes)),
                Shape=shape.kind,
                Mass=body.masses[index],
                EnableFallContact=int(index not in body.feet),
            )
        )
    motors = [{"Kp": kp, "Kd": kp / 10} for kp in body.stiffness]
    character = {"Skeleton": {"Joints": joints}, "BodyDefs": bodies}
    return json.dumps(character, indent=1), json.dumps({"PDControllers": motors})
