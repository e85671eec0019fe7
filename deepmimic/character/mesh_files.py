"""Meshes as STL, OBJ and COLLADA files: their hulls to collide by, and their triangles to draw."""

from __future__ import annotations

import io
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import lazy_loader
import numpy as np

from deepmimic.character.description import MAX_MAGNITUDE, DescriptionError, read_bytes, to_number
from deepmimic.character.looks import Triangles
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
    file = _read(path)
    try:
        pieces = _pieces(file)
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


def read_triangles(name: str, folder: Path) -> Triangles | None:
    """A visual mesh, as for `find_mesh`. One that can't be read is None: it is only for show."""
    path = find_mesh(name, folder)
    if path is None:
        return None
    try:
        mesh = _whole(_read(path))
        mesh = trimesh.Trimesh(mesh.vertices, mesh.faces)  # which joins the corners that coincide
    except Exception:  # trimesh's readers raise whatever a damaged file leads to
        return None
    is_sound = len(mesh.faces) and np.abs(mesh.vertices).max() <= MAX_MAGNITUDE
    return (np.asarray(mesh.vertices), np.asarray(mesh.faces)) if is_sound else None


class _File(NamedTuple):
    data: bytes
    kind: str
    metres_per_unit: float = 1.0


def _read(path: Path) -> _File:
    kind = path.suffix.lower()[1:]
    if kind not in ("stl", "obj", "dae"):
        raise DescriptionError(f"the collision mesh {path} must be .stl, .obj or .dae")
    data = read_bytes(path, MAX_MESH_BYTES)
    if kind != "dae":
        return _File(data, kind)
    content = read_xml(path, MAX_MESH_BYTES)
    if len(list(content.iter("instance_node"))) > MAX_REPEATED_NODES:
        raise DescriptionError(f"{path} repeats more nodes than {MAX_REPEATED_NODES}")
    unit = content.find("asset/unit")  # which the trimesh of Python 3.7 ignores
    metres = "1" if unit is None else unit.get("meter", "1")
    return _File(data, kind, to_number(metres, f"the unit of {path}", low=0))


def _pieces(file: _File) -> list[np.ndarray]:
    if file.kind == "obj":  # only its vertices count, so its faces and materials may be anything
        objects = re.split(rb"(?m)^o[ \t]", file.data)
        vertices = [b"\n".join(re.findall(rb"(?m)^v[ \t].*", text)) for text in objects]
        return [trimesh.load(io.BytesIO(text), "obj").vertices for text in vertices if text]
    return [_whole(file).vertices]


def _whole(file: _File) -> Any:
    """All of a file's triangles, in metres, as one `Trimesh`."""
    scene = trimesh.load(io.BytesIO(file.data), file.kind, force="scene", process=False)
    bare = [
        trimesh.Trimesh(mesh.vertices * file.metres_per_unit, mesh.faces, process=False)
        for mesh in scene.dump()
    ]
    return trimesh.util.concatenate(bare)
