"""A stick figure whose feet are planted exactly, as BVH text, with the faults of real files."""

import dataclasses

import numpy as np
from scipy.spatial.transform import Rotation

LEG = 86.0  # centimetres
SCALE = 0.83141 / LEG  # the humanoid's metres for each of them
STANCE = 0.6  # of the one-second cycle


@dataclasses.dataclass
class Bone:
    name: str
    offset: tuple
    rotations: Rotation = None
    children: list = dataclasses.field(default_factory=list)

    def all(self):
        return [self, *(bone for child in self.children for bone in child.all())]

    def __getitem__(self, name):
        return next(bone for bone in self.all() if bone.name == name)

    def split(self, name, share=0.5, rotations=None):
        """Puts a helper joint part of the way along the bone that starts here."""
        (child,) = self.children
        offset = np.array(child.offset)
        child.offset = offset * (1 - share)
        if rotations is not None:
            child.rotations = rotations.inv() * child.rotations
        self.children = [Bone(name, offset * share, rotations, [child])]


@dataclasses.dataclass
class Figure:
    """Faces +z, with +x on its left."""

    root: Bone
    positions: np.ndarray
    fps: float

    def text(self, extra_channels="", extra_values=()):
        lines, columns = ["HIERARCHY"], [self.positions]

        def add(bone):
            is_root = bone is self.root
            names = "Xposition Yposition Zposition" if is_root else extra_channels
            names = [*names.split(), "Yrotation", "Xrotation", "Zrotation"]
            lines.extend([f"{'ROOT' if is_root else 'JOINT'} {bone.name}", "{"])
            lines.append("OFFSET {:.5f} {:.5f} {:.5f}".format(*bone.offset))
            lines.append(f"CHANNELS {len(names)} {' '.join(names)}")
            if not is_root:
                columns.append(np.tile(extra_values, (len(self.positions), 1)))
            angles = np.zeros((len(self.positions), 3))
            if bone.rotations is not None:
                angles += bone.rotations.as_euler("YXZ", degrees=True)
            columns.append(angles)
            for child in bone.children:
                add(child)
            lines.extend(["}"] if bone.children else ["End Site", "{", "OFFSET 0 0 3", "}", "}"])

        add(self.root)
        rows = np.concatenate(columns, axis=1)
        lines += ["MOTION", f"Frames: {len(rows)}", f"Frame Time: {1 / self.fps:.8f}"]
        return "\n".join([*lines, *(" ".join(f"{v:.6f}" for v in row) for row in rows), ""])


def about(axis, degrees):
    return Rotation.from_rotvec(np.outer(np.radians(degrees), np.eye(3)["xyz".index(axis)]))


def figure(positions, facing, feet, arm_swing, fps):
    """`feet` has the left and the right ankle's places and headings; the legs reach for them."""
    pelvis = about("y", facing)
    arms, legs = [], []
    for side, sign, (ankle, heading) in zip(("Left", "Right"), (1, -1), feet):
        reach = pelvis.inv().apply(ankle - positions) - (9 * sign, 0, 0)
        length = np.linalg.norm(reach, axis=1)
        assert length.max() < LEG
        knee = 2 * np.degrees(np.arccos(length / LEG))
        sideways = np.degrees(np.arctan2(reach[:, 0], -reach[:, 1]))
        forwards = np.degrees(np.arcsin(reach[:, 2] / length))
        thigh, shin = about("z", sideways) * about("x", -forwards - knee / 2), about("x", knee)
        level = (pelvis * thigh * shin).inv() * about("y", heading)
        foot = Bone(f"{side}Foot", (0, -43, 0), level, [Bone(f"{side}Toe", (0, -7, 13))])
        lower = Bone(f"{side}Leg", (0, -43, 0), shin, [foot])
        legs.append(Bone(f"{side}UpLeg", (9 * sign, 0, 0), thigh, [lower]))
        elbow = about("x", -30 - 0.5 * sign * arm_swing)
        forearm = Bone(f"{side}ForeArm", (0, -28, 0), elbow, [Bone(f"{side}Hand", (0, -26, 0))])
        arms.append(Bone(f"{side}Arm", (19 * sign, 25, 0), about("x", sign * arm_swing), [forearm]))
    neck = Bone("Neck", (0, 28, 0), None, [Bone("Head", (0, 10, 0))])
    spine = Bone("Spine", (0, 22, 0), None, [neck, *arms])
    return Figure(Bone("Hips", (0, 0, 0), pelvis, [spine, *legs]), positions, fps)


def walk(seconds=3.0, turn=0.0, wobble=0.0, stance=STANCE, bounce=0.0, fps=30):
    """A metre a second, turning left by `turn` degrees a second. `wobble` makes strides unlike."""
    times = np.arange(round(seconds * fps) + 1) / fps

    def path(times, beside):
        angle = np.radians(turn) * times
        along = np.column_stack([np.sin(angle / 2), 0 * angle, np.cos(angle / 2)])
        chord = 100 * times * np.sinc(angle / 2 / np.pi)
        return chord[:, None] * along + about("y", turn * times).apply((beside, 0, 0))

    feet = []
    for lag, beside in ((0.0, 9), (0.5, -9)):
        step, phase = np.divmod(times + lag, 1)
        swing = np.clip((phase - stance) / (1 - stance), 0, 1)
        moved = np.clip(1.5 * swing - 0.25, 0, 1)
        moved = moved * moved * (3 - 2 * moved)
        left, landed = (step + i - lag + stance / 2 for i in (0, 1))
        prints = [path(t + wobble * 0.04 * np.sin(2.1 * t), beside) for t in (left, landed)]
        ankle = prints[0] + moved[:, None] * (prints[1] - prints[0])
        ankle[:, 1] = 7 + 12 * np.sin(np.pi * swing) ** 0.5 * (swing < 1)
        feet.append((ankle, turn * (left + moved)))
    positions = path(times + wobble * 0.02 * np.sin(1.7 * times), 0)
    positions[:, 1] = (
        76 + wobble * np.sin(2.5 * times) - bounce * np.cos(4 * np.pi * (times - stance / 2))
    )
    facing = turn * times + wobble * 4 * np.sin(2.3 * times)
    return figure(positions, facing, feet, 20 * np.cos(2 * np.pi * times), fps)


def on_the_spot(hips, lifts=0.0, fps=30):
    """Squats or hops: the height of the hips, and of the feet."""
    positions = np.outer(hips, (0, 1, 0))
    still = np.zeros(len(positions))
    ankles = np.outer(7 + lifts + still, (0, 1, 0))
    feet = [(ankles + np.array([beside, 0, 0]), still) for beside in (9, -9)]
    return figure(positions, still, feet, np.linspace(0, 30, len(still)), fps)


def slip(clip):
    """Metres that each foot moves while it is flat on the floor."""
    down = clip.clearances()[:, clip.character.feet] < 0.008
    moves = np.diff(clip.links().positions[:, clip.character.feet][..., [0, 2]], axis=0)
    return (np.linalg.norm(moves, axis=-1) * (down[1:] & down[:-1])).sum(axis=0)
