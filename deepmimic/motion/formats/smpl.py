"""Reading SMPL's poses from an `.npz` file, as AMASS has them. It needs no body model."""

from __future__ import annotations

import dataclasses
import io
import zipfile
from typing import Mapping

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion.bvh import Bvh
from deepmimic.motion.formats import scene
from deepmimic.motion.limits import DEFAULT_FPS, MAX_BYTES
from tfharness.errors import FileError
from tfharness.system.text import MEGABYTE, read_bytes

#: The joints that SMPL, SMPL-H and SMPL-X share, in their order: each with its parent, and its
#: place from that in an average adult, in centimetres to the left, up and ahead. A pair's is
#: the left one's.
_SKELETON = [
    ("pelvis", "", (0, 0, 0)),
    ("*_hip", "pelvis", (7, -9, -0.5)),
    ("spine1", "pelvis", (0, 11, -2.5)),
    ("*_knee", "*_hip", (3.5, -38, -0.5)),
    ("spine2", "spine1", (0, 13.5, 0)),
    ("*_ankle", "*_knee", (-1.5, -40, -4.5)),
    ("spine3", "spine2", (0, 5.5, 2.5)),
    ("*_toes", "*_ankle", (2.5, -5.5, 12)),
    ("neck", "spine3", (0, 21.5, -4.5)),
    ("*_collar", "spine3", (8, 12, -3.5)),
    ("head", "neck", (0, 6.5, 5)),
    ("*_shoulder", "*_collar", (9, 3, -1)),
    ("*_elbow", "*_shoulder", (26, -1.5, -2.5)),
    ("*_wrist", "*_elbow", (25, 1, 0)),
]
_JOINTS = 22
_PLACES = "trans", "transl", "root_trans"
_WHOLE_POSES = "poses", "pose", "fullpose"
_ROOTS, _BODIES = ("root_orient", "global_orient"), ("pose_body", "body_pose")
#: AMASS, whose world has z up, is known by the first two.
_AMASS_RATES = "mocap_framerate", "mocap_frame_rate"
_RATES = (*_AMASS_RATES, "fps", "frame_rate", "framerate")


def read_smpl(path: str, take: str | None, fps: float | None) -> Bvh:
    """The body's motion on a skeleton of average proportions. Hands and face are left out."""
    arrays = _read_arrays(path)

    def first(keys: tuple[str, ...]) -> np.ndarray | None:
        return next((arrays[key] for key in keys if key in arrays), None)

    whole, places, rate = first(_WHOLE_POSES), first(_PLACES), first(_RATES)
    parts = [first(_ROOTS), first(_BODIES)] if whole is None else [whole]
    if places is None or any(part is None for part in parts):
        raise FileError(
            f"{path} holds no SMPL motion. That has trans, and poses or root_orient and pose_body."
        )
    frames = len(places) if places.ndim == 2 else 0
    poses = [np.asarray(part) for part in parts]
    if places.shape != (frames, 3) or not frames or any(p.shape[:1] != (frames,) for p in poses):
        raise FileError(
            f"{path} must have a row of trans and of poses for each frame of one figure."
        )
    scene.check_size(path, frames, _JOINTS)
    angles = np.concatenate([part.reshape(frames, -1) for part in poses], axis=1)
    if not 3 * _JOINTS <= angles.shape[1] <= 165 or angles.shape[1] % 3 or poses[-1].ndim > 3:
        raise FileError(
            f"{path} has {angles.shape[1]} numbers in a pose, and must have a rotation vector for "
            "each of 22 to 55 joints."
        )
    notes = (
        ()
        if fps or rate is not None
        else (f"Assumed {DEFAULT_FPS:g} frames a second; --clip-fps sets that.",)
    )
    fps = fps or (DEFAULT_FPS if rate is None else float(rate.sum() if rate.size == 1 else np.nan))
    if not 0.001 <= fps <= 100_000:
        raise FileError(f"{path}: its frame rate must be one positive number.")

    names, parents, offsets = _skeleton()
    translations = np.tile(offsets, (frames, 1, 1))
    translations[:, 0] = places
    with np.errstate(all="ignore"):  # what isn't finite is refused below
        rotations = quat.from_rotation_vector(angles.reshape(frames, -1, 3)[:, :_JOINTS])
        if first(_AMASS_RATES) is not None:
            upright = quat.about(quat.X, -np.pi / 2)
            translations[:, 0] = quat.rotate(upright, places)
            rotations[:, 0] = quat.multiply(upright, rotations[:, 0])
    motion = scene.Transforms(translations, rotations, np.ones_like(translations))
    bvh = scene.as_bvh(path, names, parents, np.tile(quat.IDENTITY, (_JOINTS, 1)), motion, 1 / fps)
    return dataclasses.replace(bvh, warnings=notes)


def _read_arrays(path: str) -> Mapping[str, np.ndarray]:
    """Only those that are needed, since others may be pickled objects."""
    wanted = *_PLACES, *_WHOLE_POSES, *_ROOTS, *_BODIES, *_RATES
    data = read_bytes(path, MAX_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            files = {
                key: file
                for file in archive.infolist()
                for key in [file.filename.lower().rpartition(".")[0]]
                if key in wanted
            }
            if sum(file.file_size for file in files.values()) > MAX_BYTES:
                raise FileError(
                    f"{path} unpacks to more than the limit of {MAX_BYTES // MEGABYTE} MB."
                )
            return {key: np.load(archive.open(file)).astype(float) for key, file in files.items()}
    except FileError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy's parser each raise their own
        cause = " ".join(str(error).split())[:100] or type(error).__name__
        raise FileError(f"{path} is damaged, or isn't an .npz file of numbers: {cause}.") from None


def _skeleton() -> tuple[list[str], list[int], np.ndarray]:
    names: list[str] = []
    parents, offsets = [], []
    for name, parent, (left, up, ahead) in _SKELETON:
        for side, sign in [("left", 1), ("right", -1)] if "*" in name else [("", 1)]:
            parents.append(names.index(parent.replace("*", side)) if parent else -1)
            names.append(name.replace("*", side))
            offsets.append((sign * left, up, ahead))
    return names, parents, np.array(offsets) / 100
