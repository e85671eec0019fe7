"""Seeded humanoid robots as MJCF. Their names say nothing, and no two are built alike."""

import itertools

import numpy as np

AXES = {"roll": "1 0 0", "pitch": "0 1 0", "yaw": "0 0 1"}


def biped(seed):
    """The file's text, and the name of the body in each role. It has z up, and faces +x."""
    rng = np.random.RandomState(seed)
    size = rng.uniform(0.5, 1.2)
    thigh, shin, arm, forearm = size * rng.uniform([0.3, 0.3, 0.2, 0.2], [0.45, 0.45, 0.3, 0.3])
    hip_axes = rng.permutation(list(AXES)).tolist()
    has_ankle_roll, in_t_pose, trunk_is_root, has_head = rng.rand(4) < 0.5
    numbers, roles = itertools.count(), {}

    def words(*values):
        return " ".join(f"{value:.5f}" for value in values)

    def body(place, joints, geom, children="", role=None):
        name = f"b{next(numbers)}"
        roles[role] = name
        hinges = "".join(
            f'<joint name="{name}_{n}" axis="{axis}" range="{low} {high}"/>'
            for n, (axis, low, high) in enumerate(joints)
        )
        free = "" if joints or role == "hand" else "<freejoint/>"
        return f'<body name="{name}" pos="{words(*place)}">{free}{hinges}{geom}{children}</body>'

    def rod(end, radius=0.03):
        return f'<geom type="capsule" fromto="0 0 0 {words(*end)}" size="{radius * size}"/>'

    knob = f'<geom size="{0.02 * size}"/>'

    def leg(side, sign):
        sole = words(*size * np.array([0.1, 0.04, 0.015])), words(0.03 * size, 0, -0.05 * size)
        ankle = [(AXES["pitch"], -0.9, 0.7)] + [(AXES["roll"], -0.4, 0.4)] * int(has_ankle_roll)
        foot = '<geom type="box" size="{}" pos="{}"/>'.format(*sole)
        text = body((0, 0, -shin), ankle, foot, role=f"{side}_foot")
        down = (0, 0, -shin)
        text = body((0, 0, -thigh), [(AXES["pitch"], 0, 2.5)], rod(down), text, f"{side}_knee")
        text = body((0, 0, -0.02), [(AXES[hip_axes[2]], -1.5, 1.5)], rod((0, 0, -thigh)), text)
        text = body((0, 0.01 * sign, -0.02), [(AXES[hip_axes[1]], -1.5, 1.5)], knob, text)
        return body((0, 0.1 * size * sign, -0.05), [(AXES[hip_axes[0]], -1.5, 1.5)], knob, text)

    def whole_arm(side, sign):
        along = np.array([0, sign, 0] if in_t_pose else [0, 0, -1])
        elbow = words(*np.cross(along, (1, 0, 0))), 0, 2.5
        text = body(arm * along, [elbow], rod(forearm * along), role=f"{side}_elbow")
        shoulder = [(AXES["pitch"], -3, 3), (AXES["roll"], -2, 2), (words(*along), -2, 2)]
        return body((0, 0.2 * size * sign, 0.3 * size), shoulder, rod(arm * along), text)

    legs = leg("left", 1) + leg("right", -1)
    top = whole_arm("left", 1) + whole_arm("right", -1)
    if has_head:
        head = f'<geom size="{0.08 * size}" pos="0 0 {0.08 * size}"/>'
        top += body((0, 0, 0.4 * size), [(AXES["yaw"], -1, 1)], head, role="head")
    waist, trunk = [(AXES["yaw"], -1, 1)], rod((0, 0, 0.25 * size), 0.1)
    if trunk_is_root:
        hips = body((0, 0, -0.1 * size), waist, knob, legs, "pelvis")
        robot = body((0, 0, 2), [], trunk, top + hips, "chest")
    else:
        chest = body((0, 0, 0.1 * size), waist, trunk, top, "chest")
        robot = body((0, 0, 2), [], knob, legs + chest, "pelvis")
    del roles[None]
    compiler = '<compiler angle="radian" autolimits="true"/>'
    return f"<mujoco>{compiler}<worldbody>{robot}</worldbody></mujoco>", roles
