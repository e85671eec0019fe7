"""Reading a skeleton's animation from glTF 2.0, as text or as binary."""

from __future__ import annotations

import base64
import urllib.parse
import warnings
from pathlib import Path
from typing import Any

import lazy_loader
import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion.bvh import Bvh
from deepmimic.motion.formats import scene
from deepmimic.motion.limits import MAX_BYTES
from tfharness.errors import FileError
from tfharness.system.text import MEGABYTE, read_bytes, read_text

gltf = lazy_loader.load("pygltflib")  # slow to import

_MAX_TEXT_BYTES = 256 * MEGABYTE
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_COLUMNS = {"translation": slice(0, 3), "rotation": slice(3, 7), "scale": slice(7, 10)}
_FPS_RANGE = 24.0, 240.0


def read_gltf(path: str, take: str | None, fps: float | None) -> Bvh:
    """One figure of one animation, at the rate of its keys."""
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            return _File(path).read(take)
    except FileError:
        raise
    except Exception as error:  # the library raises whatever a damaged file leads to
        cause = " ".join(str(error).split())[:100] or type(error).__name__
        raise FileError(f"{path} is damaged, or isn't glTF 2: {cause}.") from None


class _File:
    def __init__(self, path: str) -> None:
        self._path = path
        data = read_bytes(path, MAX_BYTES)
        if data.startswith(b"glTF"):
            if int.from_bytes(data[8:12], "little") > len(data):
                raise FileError(f"{path} is cut off.")
            self._content = gltf.GLTF2.load_from_bytes(data)
        else:
            self._content = gltf.GLTF2.gltf_from_json(read_text(path, _MAX_TEXT_BYTES))
        self._buffers: dict[int, bytes] = {}

    def read(self, take: str | None) -> Bvh:
        content = self._content
        names = [node.name or f"node{number}" for number, node in enumerate(content.nodes)]
        parents = [-1] * len(names)
        for number, node in enumerate(content.nodes):
            for child in node.children or []:
                parents[child] = number
        bones = {joint for skin in content.skins for joint in skin.joints}
        takes = [animation.name or "unnamed" for animation in content.animations]
        chosen = scene.select(self._path, take, takes, names, parents, bones)

        animation = content.animations[chosen.take]
        channels = [
            (chosen.nodes.index(one.target.node), one.target.path, animation.samplers[one.sampler])
            for one in animation.channels
            if one.target.node in chosen.nodes and one.target.path in _COLUMNS
        ]
        if not channels:
            raise FileError(f"{self._path}: {takes[chosen.take]} doesn't move that figure.")
        keys = [self._array(sampler.input)[:, 0] for _, _, sampler in channels]
        start, end = min(one[0] for one in keys), max(one[-1] for one in keys)
        rate = np.clip((max(map(len, keys)) - 1) / max(end - start, 1e-9), *_FPS_RANGE)
        times = scene.frame_times(self._path, start, end, rate, len(chosen.nodes))
        stored = np.array([_transform(content.nodes[node]) for node in chosen.nodes])
        frames = np.repeat(stored[None], len(times), axis=0)
        for (node, kind, sampler), key_times in zip(channels, keys):
            values = self._array(sampler.output)
            frames[:, node, _COLUMNS[kind]] = _sampled(
                key_times, values, sampler.interpolation, times
            )
        return scene.as_bvh(
            self._path,
            [names[node] for node in chosen.nodes],
            chosen.parents,
            self._rest_rotations(chosen, stored[:, 3:7]),
            scene.Transforms(*np.split(frames, [3, 7], axis=-1)),
            times[1] - times[0] if len(times) > 1 else 1 / rate,
        )

    def _rest_rotations(self, chosen: scene.Selection, stored: np.ndarray) -> np.ndarray:
        """The bind pose, as far as the skins give it."""
        rest = stored.copy()
        for skin in self._content.skins:
            if skin.inverseBindMatrices is not None:
                inverses = _rotations(self._array(skin.inverseBindMatrices))
                bound = dict(zip(skin.joints, quat.conjugate(inverses)))
                for place, (node, parent) in enumerate(zip(chosen.nodes, chosen.parents)):
                    if parent >= 0 and node in bound and chosen.nodes[parent] in bound:
                        rest[place] = quat.between(bound[chosen.nodes[parent]], bound[node])
        return rest

    def _array(self, index: int) -> np.ndarray:
        accessor = self._content.accessors[index]
        if accessor.sparse is not None or accessor.bufferView is None:
            raise FileError(f"{self._path} has sparse or compressed keys. Export it without those.")
        view = self._content.bufferViews[accessor.bufferView]
        if view.extensions:
            raise FileError(f"{self._path} has compressed keys. Export it without compression.")
        dtype, width = np.dtype(_COMPONENTS[accessor.componentType]), _WIDTHS[accessor.type]
        data = memoryview(self._buffer(view.buffer))[view.byteOffset or 0 :][: view.byteLength]
        strides = max(view.byteStride or 0, width * dtype.itemsize), dtype.itemsize
        values = np.ndarray((accessor.count, width), dtype, data, accessor.byteOffset or 0, strides)
        return values.astype(float) / (np.iinfo(dtype).max if dtype.kind != "f" else 1)

    def _buffer(self, index: int) -> bytes:
        if index not in self._buffers:
            self._buffers[index] = self._read_buffer(self._content.buffers[index].uri)
        return self._buffers[index]

    def _read_buffer(self, uri: str | None) -> bytes:
        if uri is None:
            return self._content.binary_blob()
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        folder = Path(self._path).resolve().parent
        file = (folder / urllib.parse.unquote(uri)).resolve()
        if folder not in file.parents or not file.is_file():
            raise FileError(f"{self._path} needs {uri[:100]!r}, which is no file in its folder.")
        return read_bytes(file, MAX_BYTES)


def _transform(node: Any) -> np.ndarray:
    if node.matrix:
        matrix = np.array(node.matrix, float)
        axes = matrix.reshape(4, 4)[:3, :3]
        scales = np.linalg.norm(axes, axis=1) * np.sign(np.linalg.det(axes))
        return np.r_[matrix[12:15], _rotations(matrix[None])[0], scales]
    parts = node.translation or [0, 0, 0], node.rotation or [0, 0, 0, 1], node.scale or [1, 1, 1]
    return np.concatenate(parts).astype(float).reshape(10)


def _rotations(matrices: np.ndarray) -> np.ndarray:
    """Of `[n, 16]` matrices, which glTF stores column by column."""
    return quat.from_axes(*quat.normalize(matrices.reshape(-1, 4, 4)[:, :3, :3]).swapaxes(0, 1))


def _sampled(keys: np.ndarray, values: np.ndarray, kind: str, times: np.ndarray) -> np.ndarray:
    """A channel's values at these times, interpolated as glTF defines."""
    if len(values) != len(keys) * (3 if kind == "CUBICSPLINE" else 1) or (np.diff(keys) < 0).any():
        raise ValueError("a channel's times don't fit its values")
    before = np.clip(np.searchsorted(keys, times + 1e-6, "right") - 1, 0, len(keys) - 1)
    after = np.minimum(before + 1, len(keys) - 1)
    spans = (keys[after] - keys[before])[:, None]
    share = np.clip((times - keys[before])[:, None] / np.maximum(spans, 1e-12), 0, 1) * (spans > 0)
    if kind == "STEP":
        return values[before]
    if kind == "CUBICSPLINE":
        slopes_in, points, slopes_out = values[0::3], values[1::3], values[2::3]
        eased = share**2 * (3 - 2 * share)
        bends = (1 - share) * slopes_out[before] - share * slopes_in[after]
        return (
            points[before] * (1 - eased)
            + points[after] * eased
            + spans * share * (1 - share) * bends
        )
    if values.shape[1] == 4:
        turns = quat.to_rotation_vector(quat.between(values[before], values[after]))
        return quat.multiply(values[before], quat.from_rotation_vector(share * turns))
    return values[before] + share * (values[after] - values[before])
