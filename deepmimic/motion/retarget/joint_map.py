"""Which joints of a motion-capture skeleton are the humanoid's.

Only ankles, wrists and the head are found by name. The others are found by walking up from them,
since `LeftShoulder` is the clavicle in one family of skeletons and the upper arm in another.
"""

from __future__ import annotations

import os
import re
from typing import Mapping

import numpy as np

from deepmimic.motion.bvh import Bvh
from tfharness.errors import ConfigError
from tfharness.system.text import MEGABYTE, read_json_object

SIDES = ("right", "left")
#: Each limb from its end upwards, and the words that name that end.
LIMBS = {("ankle", "knee", "hip"): "ankle|foot", ("wrist", "elbow", "shoulder"): "wrist|hand"}
REQUIRED = [f"{side}_{part}" for limb in LIMBS for side in SIDES for part in reversed(limb)]
OPTIONAL = ["root", "chest", "neck"]


def map_joints(bvh: Bvh, given: Mapping[str, str]) -> dict[str, int]:
    """The index in `bvh.joints` for each of the humanoid's links, and for the `waist`."""
    found = {part.lower(): _named(bvh, part, name) for part, name in given.items()}
    for limb, words in LIMBS.items():
        for side in SIDES:
            joint = _find_end(bvh, side, words)
            for part in limb:
                joint = found.get(f"{side}_{part}", joint)
                if joint is not None:
                    found[f"{side}_{part}"] = joint
                    joint = _next_up(bvh, joint)
    missing = [part for part in REQUIRED if part not in found]
    if missing:
        names = ", ".join(joint.name for joint in bvh.joints[:80] if joint.channels)
        raise ConfigError(
            f"can't find these joints: {', '.join(missing)}. Name them with "
            f"--map {missing[-1]}=NAME,... (ankles and wrists are enough). Its joints: {names}."
        )
    if len({found[part] for part in REQUIRED}) < len(REQUIRED):
        chosen = ", ".join(f"{part}={bvh.joints[found[part]].name}" for part in REQUIRED)
        raise ConfigError(
            f"one joint stands for two of the humanoid's ({chosen}). Correct it with --map."
        )

    found.setdefault("root", _fork(bvh, found["right_hip"], found["left_hip"]))
    found.setdefault("chest", _fork(bvh, found["right_shoulder"], found["left_shoulder"]))
    spine = [j for j in bvh.lineage(found["chest"]) if j not in bvh.lineage(found["root"])]
    found["waist"] = spine[-1] if spine else found["chest"]
    heads = [
        j
        for word in ("head", "neck")
        for j, joint in enumerate(bvh.joints)
        if word in joint.name.lower()
    ]
    found.setdefault("neck", heads[0] if heads else found["chest"])
    return found


def read_joint_map(text: str) -> dict[str, str]:
    """From a JSON file, or from pairs such as `left_ankle=Bone7,left_wrist=Bone12`."""
    if "=" not in text or os.path.exists(text):
        return {part: str(name) for part, name in read_json_object(text, MEGABYTE).items()}
    pairs = (pair.partition("=") for pair in text.split(",") if pair.strip())
    return {part.strip(): name.strip() for part, _, name in pairs}


def _named(bvh: Bvh, part: str, name: str) -> int:
    if part.lower() not in REQUIRED + OPTIONAL:
        raise ConfigError(
            f"the humanoid has no joint {part!r}. It has: {', '.join(OPTIONAL + REQUIRED)}."
        )
    for spell in (str, str.lower, lambda text: text.lower().rpartition(":")[2]):
        for index, joint in enumerate(bvh.joints):
            if spell(joint.name) == spell(name):
                return index
    raise ConfigError(f"the map gives {name!r} for {part}, but the file has no such joint.")


def _find_end(bvh: Bvh, side: str, words: str) -> int | None:
    """The joint nearest the root with a name like LeftFoot, lFoot, foot.L or Bip01 L Foot."""
    marker = f"(?:{side}|{side[0]})"
    pattern = re.compile(rf"(?:^| ){marker} ?(?:{words})|(?:{words}) ?{marker}(?: |$)")
    matches = [
        index
        for index, joint in enumerate(bvh.joints)
        if pattern.search(_spaced(joint.name)) and len(bvh.lineage(index)) > 3  # not an IK target
    ]
    return min(matches, key=lambda index: len(bvh.lineage(index)), default=None)


def _spaced(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def _next_up(bvh: Bvh, joint: int) -> int | None:
    """The start of the bone that ends at `joint`, past twist joints and bones of no length."""
    length = np.zeros(3)
    line = bvh.lineage(joint)
    for child, parent in zip(line, line[1:-1]):
        length = length + bvh.local(child, bvh.values[:1])[0][0]
        if np.linalg.norm(length) > 1e-4 and not re.search(
            "twist|roll", bvh.joints[parent].name.lower()
        ):
            return parent
    return None


def _fork(bvh: Bvh, a: int, b: int) -> int:
    shared = [joint for joint in bvh.lineage(a) if joint in bvh.lineage(b)]
    if not shared:
        raise ConfigError(
            f"{bvh.joints[a].name} and {bvh.joints[b].name} belong to two skeletons. Use --map."
        )
    return shared[0]
