"""Reading FBX through ufbx, in a process of its own.

Its Python binding crashes when it frees a scene, and so may any native reader on a damaged file.
"""

from __future__ import annotations

import importlib.util
import io
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from deepmimic.character.assembly import asymmetry
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.bvh import Bvh
from deepmimic.motion.formats import scene
from deepmimic.motion.limits import MAX_BYTES, MAX_DEPTH
from tfharness.errors import FileError
from tfharness.system.text import read_bytes

#: Of its extent: a pose that is this near to its mirror image is one that it was rigged in.
_SYMMETRY = 0.007
#: The binding hands out an element's wrapper again after freeing it, so all are kept here.
_wrappers: list[Any] = []
_PROGRAM = (
    "import sys; sys.path[0] = sys.argv[1]; import deepmimic.motion.formats.fbx as f; f.main()"
)


def read_fbx(path: str, take: str | None, fps: float | None) -> Bvh:
    """One figure of one take, at the file's own frame rate."""
    if importlib.util.find_spec("ufbx") is None:
        raise FileError(
            f"{path} is FBX, which needs Python 3.9 or later and `pip install ufbx`. Or export it "
            "as BVH."
        )
    package_folder = Path(__file__).parents[3]
    command = [sys.executable, "-c", _PROGRAM, str(package_folder), path]
    command += [] if take is None else [take]
    child = subprocess.run(command, input=read_bytes(path, MAX_BYTES), capture_output=True)
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it crashed"
        raise FileError(f"{path} can't be read by ufbx: {cause}.")
    found = np.load(io.BytesIO(child.stdout))
    if "refusal" in found:
        raise FileError(str(found["refusal"]))
    frames = scene.Transforms(*np.split(found["frames"], [3, 7], axis=-1))
    names, parents = found["names"].tolist(), found["parents"].tolist()
    return scene.as_bvh(path, names, parents, found["rest"], frames, float(found["frame_time"]))


def main() -> None:
    """The other process. It turns its input into arrays, and ends before anything is freed."""
    import ufbx

    path, take = sys.argv[2], sys.argv[3] if len(sys.argv) > 3 else None
    try:
        arrays = _sample(ufbx, path, take)
    except FileError as error:
        arrays = {"refusal": str(error)}
    except ufbx.UfbxError as error:
        arrays = {"refusal": f"{path} is damaged, or isn't FBX: {' '.join(str(error).split())}."}
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    sys.stdout.buffer.write(buffer.getbuffer())
    sys.stdout.flush()
    os._exit(0)


def _sample(ufbx: Any, path: str, take: str | None) -> dict[str, Any]:
    file = ufbx.load_memory(
        sys.stdin.buffer.read(),
        file_format=ufbx.FileFormat.FBX,
        ignore_geometry=True,
        ignore_embedded=True,
        inherit_mode_handling=ufbx.InheritModeHandling.COMPENSATE,
        node_depth_limit=MAX_DEPTH,
    )
    nodes, stacks = list(file.nodes), list(file.anim_stacks)
    _wrappers.extend([file, *nodes, *stacks, *file.poses])
    # An exporter often adds an empty take beside the real one.
    spans = {stack.typed_id: _span(ufbx, file, stack) for stack in stacks}
    stacks = [stack for stack in stacks if np.ptp(spans[stack.typed_id]) > 0] or stacks
    names = [node.name for node in nodes]
    parents = [-1 if node.parent is None else node.parent.typed_id for node in nodes]
    bones = {node.typed_id for node in nodes if node.attrib_type == ufbx.ElementType.BONE}
    chosen = scene.select(path, take, [stack.name for stack in stacks], names, parents, bones)
    stack, figure = stacks[chosen.take], [nodes[node] for node in chosen.nodes]
    fps = file.settings.frames_per_second
    times = scene.frame_times(path, *spans[stack.typed_id], fps, len(figure))
    animation = stack.anim
    _wrappers.append(animation)
    frames = np.empty((len(times), len(figure), 10))
    for row, time in zip(frames, times.tolist()):
        row[:] = [_numbers(ufbx.evaluate_transform(animation, node, time)) for node in figure]
    return {
        "names": [node.name for node in figure],
        "parents": chosen.parents,
        "rest": _rest_rotations(ufbx, figure, chosen.parents),
        "frames": frames,
        "frame_time": times[1] - times[0] if len(times) > 1 else 1 / fps,
    }


def _span(ufbx: Any, file: Any, stack: Any) -> tuple[float, float]:
    """When a take starts and ends: as it says, or else as its keys do."""
    if stack.time_end > stack.time_begin:
        return stack.time_begin, stack.time_end
    _wrappers.append(stack.anim)
    baked = ufbx.bake_anim(file, stack.anim)
    _wrappers.append(baked)
    has_keys = baked.key_time_max > baked.key_time_min
    return (baked.key_time_min, baked.key_time_max) if has_keys else (0.0, 0.0)


def _numbers(transform: Any) -> tuple[float, ...]:
    return (*transform.translation, *transform.rotation, *transform.scale)


def _rest_rotations(ufbx: Any, figure: list[Any], parents: list[int]) -> np.ndarray:
    """The bind pose; or the stored one, if it is no frame of a motion; or else all angles at 0."""
    stored = np.array([_numbers(node.local_transform) for node in figure])
    bound = [node for node in figure if node.bind_pose is not None]
    if 2 * len(bound) > len(figure):
        for node in bound:
            matrix = ufbx.get_bone_pose(node.bind_pose, node).bone_to_parent
            stored[figure.index(node), 3:7] = quat.from_axes(*quat.normalize(np.array(matrix)[:3]))
        return stored[:, 3:7]
    pose = scene.Transforms(*np.split(stored[None], [3, 7], axis=-1)).in_world(parents)
    places = pose.translations[0, [node.attrib_type == ufbx.ElementType.BONE for node in figure]]
    places = places if len(places) else pose.translations[0, 1:]
    if min(asymmetry(places, axis) for axis in "xyz") < _SYMMETRY * np.ptp(places, axis=0).max():
        return stored[:, 3:7]

    def fixed(name: str) -> np.ndarray:
        found = [ufbx.find_prop(node.props, name) for node in figure]
        _wrappers.append(found)
        degrees = [(0, 0, 0) if prop is None else tuple(prop.value_vec4)[:3] for prop in found]
        return quat.from_roll_pitch_yaw(np.radians(degrees))

    return quat.multiply(fixed("PreRotation"), quat.conjugate(fixed("PostRotation")))
