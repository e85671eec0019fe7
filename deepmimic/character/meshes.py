"""The vertices of collision meshes: STL, OBJ and COLLADA. Only their hulls are simulated."""

from __future__ import annotations

import os
import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from deepmimic.character.description import MAX_MAGNITUDE, DescriptionError
from deepmimic.character.xml_file import read_xml
from deepmimic.geometry import quaternion as quat
from deepmimic.geometry.hull import hull_corners
from tfharness.system.text import MEGABYTE, read_text

MAX_MESH_BYTES = 64 * MEGABYTE
#: A mesh of more pieces than this is one hull.
MAX_PIECES = 16
MAX_CORNERS = 32

_STL_HEADER_BYTES = 84
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def find_mesh(name: str, folder: Path) -> Path | None:
    """The file that a URDF in `folder` means by a path, or by `package://NAME/path`."""
    scheme, _, path = name.strip().replace("\\", "/").rpartition("://")
    spellings = [path]
    if scheme.lower() in ("package", "model"):
        spellings.append(path.partition("/")[2])  # the package's folder may have been renamed
    for parent in (folder.absolute(), *folder.absolute().parents):
        for spelling in spellings:
            if os.path.isfile(parent / spelling):
                return parent / spelling
    return None


def read_hulls(path: Path) -> list[np.ndarray]:
    """The `[n, 3]` corners of each convex piece of a mesh. Only an OBJ file has several."""
    readers = {".stl": _read_stl, ".obj": _read_obj, ".dae": _read_collada}
    if path.suffix.lower() not in readers:
        raise DescriptionError(f"the collision mesh {path} must be .stl, .obj or .dae")
    if path.stat().st_size > MAX_MESH_BYTES:
        limit = MAX_MESH_BYTES // MEGABYTE
        raise DescriptionError(f"the collision mesh {path} is larger than the limit of {limit} MB")
    try:
        pieces = [piece for piece in readers[path.suffix.lower()](path) if len(piece)]
        points = np.concatenate(pieces)
        if not (np.abs(points) <= MAX_MAGNITUDE).all():
            raise ValueError
    except (ValueError, LookupError, RecursionError, OSError):
        raise DescriptionError(f"the collision mesh {path} is damaged or unreadable") from None
    hulls = [hull_corners(piece, MAX_CORNERS) for piece in pieces[: MAX_PIECES + 1]]
    if len(hulls) > MAX_PIECES or not all(map(len, hulls)):
        hulls = [hull_corners(points, MAX_CORNERS)]
    if not len(hulls[0]):
        raise DescriptionError(f"the collision mesh {path} is flat, so it encloses nothing")
    return hulls


def _read_stl(path: Path) -> list[np.ndarray]:
    data = path.read_bytes()
    # Binary files may start with "solid" too, so only the size tells the two kinds apart.
    count = int.from_bytes(data[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
    if _STL_HEADER_BYTES + count * _STL_TRIANGLE.itemsize <= len(data):
        triangles = np.frombuffer(data, _STL_TRIANGLE, count, _STL_HEADER_BYTES)
        return [triangles["corners"].reshape(-1, 3).astype(float)]
    return [_points_after("vertex", read_text(path, MAX_MESH_BYTES))]


def _read_obj(path: Path) -> list[np.ndarray]:
    objects = re.split(r"(?m)^o[ \t]", read_text(path, MAX_MESH_BYTES))
    return [_points_after("v", text) for text in objects]


def _points_after(keyword: str, text: str) -> np.ndarray:
    lines = re.findall(rf"(?im)^[ \t]*{keyword}[ \t]+(\S+)[ \t]+(\S+)[ \t]+(\S+)", text)
    return np.array(lines, float).reshape(-1, 3)


def _read_collada(path: Path) -> list[np.ndarray]:
    document = read_xml(path, MAX_MESH_BYTES)
    by_id = {f"#{element.get('id')}": element for element in document.iter()}
    vertices = {}
    for geometry in document.iter("geometry"):
        source = geometry.findall("mesh/vertices/input[@semantic='POSITION']")[0].attrib["source"]
        numbers = _numbers(by_id[source].findall("float_array")[0])
        vertices[f"#{geometry.get('id')}"] = numbers.reshape(-1, 3)

    def placed(node: Element) -> np.ndarray:
        # Each mesh counts once, so that a small file can't ask for a huge number of copies.
        urls = [instance.attrib["url"] for instance in node.findall("instance_geometry")]
        parts = [vertices.pop(url) for url in urls if url in vertices]
        points = np.concatenate([np.zeros((0, 3)), *parts, *map(placed, node.findall("node"))])
        for step in reversed(node):
            points = _transformed(points, step)
        return points

    scene = placed(document.findall("library_visual_scenes/visual_scene")[0])
    units = [float(unit.get("meter", 1)) for unit in document.findall("asset/unit")]
    return [scene * (units[0] if units else 1.0)]


def _transformed(points: np.ndarray, step: Element) -> np.ndarray:
    if step.tag == "matrix":
        matrix = _numbers(step).reshape(4, 4)
        return quat.dot(points[:, None], matrix[:3, :3]) + matrix[:3, 3]
    if step.tag == "rotate":
        *axis, degrees = _numbers(step)
        return quat.rotate(quat.about(quat.normalize(np.array(axis)), np.radians(degrees)), points)
    if step.tag == "translate":
        return points + _numbers(step)
    return points * _numbers(step) if step.tag == "scale" else points


def _numbers(element: Element) -> np.ndarray:
    return np.array((element.text or "").split(), float)
