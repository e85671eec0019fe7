"""Which joints of a motion-capture skeleton are the humanoid's.

Only ankles, wrists and the head are found by name. The others are found by walking up from them,
since `LeftShoulder` is the clavicle in one family of skeletons and the upper arm in another.
"""

from __future__ import annotations

import os
import re
import unicodedata
from typing import Mapping

from deepmimic.motion.bvh import Bvh
from deepmimic.motion.retarget.limbs import Limb, find_limb
from tfharness.errors import ConfigError
from tfharness.system.text import MEGABYTE, read_json_object

SIDES = ("right", "left")
#: Each limb's joints from the trunk outwards, and the words that name the last of them.
_LIMBS = {("hip", "knee", "ankle"): "ankle|foot", ("shoulder", "elbow", "wrist"): "wrist|hand"}
CHAINS = [[f"{side}_{part}" for part in limb] for limb in _LIMBS for side in SIDES]
BONES = [pair for chain in CHAINS for pair in zip(chain, chain[1:])]
REQUIRED = [name for chain in CHAINS for name in chain]
OPTIONAL = ["root", "chest", "neck"]

#: MMD's names, in an order in which each is replaced before its parts.
_JAPANESE = {
    "足首": "ankle",
    "手首": "wrist",
    "首": "neck",
    "頭": "head",
    "左": "left",
    "右": "right",
}
_CONTROL_WORDS = {"ik", "target", "pole", "ctrl", "control", "effector", "goal"}
_MOST_CANDIDATES = 8


def map_joints(bvh: Bvh, given: Mapping[str, str]) -> dict[str, int]:
    """The index in `bvh.joints` for each of the humanoid's links, and for the `waist`.

    `given` holds the names of any joints that the user has chosen.
    """
    found = {part.lower(): _named(bvh, part, name) for part, name in given.items()}
    words = [_words(joint.name) for joint in bvh.joints]
    for parts, end_words in _LIMBS.items():
        ends = {side: _ends_named(bvh, words, side, end_words) for side in SIDES}
        for side in SIDES:
            if f"{side}_{parts[-1]}" in found:
                ends[side] = [found[f"{side}_{parts[-1]}"]]
        for side, other_side in zip(SIDES, SIDES[::-1]):
            names = [f"{side}_{part}" for part in parts]
            upper, hinge = found.get(names[0]), found.get(names[1])
            limb = _best_limb(bvh, ends[side], ends[other_side], upper, hinge)
            if limb is not None:
                found.update(zip(names, (limb.upper, limb.hinge, limb.end)))
    _check_limbs(bvh, found)

    found.setdefault("root", common_ancestor(bvh, found["right_hip"], found["left_hip"]))
    found.setdefault("chest", common_ancestor(bvh, found["right_shoulder"], found["left_shoulder"]))
    spine = [j for j in bvh.lineage(found["chest"]) if j not in bvh.lineage(found["root"])]
    found["waist"] = spine[-1] if spine else found["chest"]
    heads = [
        joint
        for word in ("head", "neck")
        for joint, name in enumerate(words)
        if word in name and not _is_control(name) and found["waist"] in bvh.lineage(joint)
    ]
    found.setdefault("neck", heads[0] if heads else found["chest"])
    return found


def common_ancestor(bvh: Bvh, a: int, b: int) -> int:
    """The lowest joint that carries both of two joints."""
    above_b = set(bvh.lineage(b))
    shared = [joint for joint in bvh.lineage(a) if joint in above_b]
    if not shared:
        raise ConfigError(
            f"{bvh.joints[a].name} and {bvh.joints[b].name} belong to two skeletons. Use --map."
        )
    return shared[0]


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


def _words(name: str) -> str:
    """A name as English words in lower case: `left foot` for LeftFoot, left_foot or 左足首."""
    name = unicodedata.normalize("NFKC", name)
    for japanese, english in _JAPANESE.items():
        name = name.replace(japanese, f" {english} ")
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def _is_control(words: str) -> bool:
    return not _CONTROL_WORDS.isdisjoint(words.split())


def _ends_named(bvh: Bvh, words: list[str], side: str, end_words: str) -> list[int]:
    """The joints with a name like LeftFoot, lFoot, foot.L or Bip01 L Foot, but not their toes."""
    marker = f"(?:{side}|{side[0]})"
    pattern = re.compile(rf"(?:^| ){marker} ?(?:{end_words})|(?:{end_words}) ?{marker}(?: |$)")
    matches = [joint for joint, name in enumerate(words) if pattern.search(name)]
    bones = [joint for joint in matches if not _is_control(words[joint])] or matches
    # A prop or a helper beside the hand has more words after those.
    exact = re.compile(f"(?:{pattern.pattern})$")
    named = {joint for joint in bones if exact.search(words[joint])} or set(bones)
    tops = [joint for joint in sorted(named) if named.isdisjoint(bvh.lineage(joint)[1:])]
    return tops[:_MOST_CANDIDATES]


def _best_limb(
    bvh: Bvh, ends: list[int], other_ends: list[int], upper: int | None, hinge: int | None
) -> Limb | None:
    """Of several joints named like a limb's end, only the real one has a limb above it."""
    trunk = {joint for other in other_ends for joint in bvh.lineage(other)}
    limbs = []
    for end in ends:
        if upper is not None and hinge is not None:
            return Limb(0.0, upper, hinge, end)
        line = bvh.lineage(end)
        length = next((i + 1 for i, joint in enumerate(line) if joint in trunk), len(line))
        limbs.append(find_limb(bvh, line[:length], upper, hinge))
    return min(filter(None, limbs), default=None)


def _check_limbs(bvh: Bvh, found: Mapping[str, int]) -> None:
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
