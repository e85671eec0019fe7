"""The vertices of collision meshes: STL, OBJ and COLLADA. Only their hulls are simulated."""

from __future__ import annotations

import io
import os
import re
from pathlib import Path

import lazy_loader
import numpy as np

from deepmimic.character.description import MAX_MAGNITUDE, DescriptionError, read_bytes
from deepmimic.character.xml_file import read_xml
from deepmimic.geometry.hull import hull_corners
from tfharness.system.text import MEGABYTE

trimesh = lazy_loader.load("trimesh")  # slow to import, and often not needed

MAX_MESH_BYTES = 64 * MEGABYTE
#: A mesh of more pieces than this is one hull.
MAX_PIECES = 16
MAX_CORNERS = 32
#: Of nodes in a COLLADA file that repeat others. Each may double the copies of a mesh.
MAX_REPEATED_NODES = 16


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
    kind = path.suffix.lower()[1:]
    if kind not in ("stl", "obj", "dae"):
        raise DescriptionError(f"the collision mesh {path} must be .stl, .obj or .dae")
    data = read_bytes(path, MAX_MESH_BYTES)
    if kind == "dae":
        repeats = list(read_xml(path, MAX_MESH_BYTES).iter("instance_node"))
        if len(repeats) > MAX_REPEATED_NODES:
            raise DescriptionError(f"{path} repeats more nodes than {MAX_REPEATED_NODES}")
    try:
        pieces = _pieces(data, kind)
        points = np.concatenate(pieces)
        if not (len(points) and (np.abs(points) <= MAX_MAGNITUDE).all()):
            raise ValueError
    except Exception:  # trimesh's readers raise whatever a damaged file leads to
        raise DescriptionError(f"the collision mesh {path} is damaged or unreadable") from None
    hulls = [hull_corners(piece, MAX_CORNERS) for piece in pieces[: MAX_PIECES + 1]]
    if len(hulls) > MAX_PIECES or not all(map(len, hulls)):
        hulls = [hull_corners(points, MAX_CORNERS)]
    if not len(hulls[0]):
        raise DescriptionError(f"the collision mesh {path} is flat, so it encloses nothing")
    return hulls


def _pieces(data: bytes, kind: str) -> list[np.ndarray]:
    if kind == "obj":  # only its vertices count, so its faces and materials may be anything
        objects = re.split(rb"(?m)^o[ \t]", data)
        vertices = [b"\n".join(re.findall(rb"(?m)^v[ \t].*", text)) for text in objects]
        return [trimesh.load(io.BytesIO(text), kind).vertices for text in vertices if text]
    scene = trimesh.load(io.BytesIO(data), kind, force="scene", process=False)
    if kind == "dae" and scene.units:
        scene = scene.convert_units("meters")
    return [np.concatenate([mesh.vertices for mesh in scene.dump()])]
