"""Reading a robot's MJCF. MuJoCo compiles it, with its defaults, includes and meshes."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any, Iterator

import mujoco
import numpy as np

from deepmimic.character.description import (
    MAX_FILE_BYTES,
    MAX_MAGNITUDE,
    MAX_SHAPES,
    WIDEST_RANGE,
    Description,
    DescriptionError,
    Part,
    check_link_count,
)
from deepmimic.character.looks import Visual
from deepmimic.character.mesh_files import MAX_CORNERS
from deepmimic.character.model import BALL, HINGE
from deepmimic.character.shapes import Z_TO_LENGTH, Shape
from deepmimic.character.surface import shape_visual
from deepmimic.character.xml_file import read_xml
from deepmimic.geometry import quaternion as quat
from deepmimic.geometry.hull import hull_corners

MAX_INCLUDES = 100
#: Each can make a short file stand for any number of bodies, or loads code.
_REFUSED_TAGS = "replicate", "composite", "flexcomp", "attach", "extension"
#: The arrays of a compiled model that a character is made from. MuJoCo lets NaN into them.
_NUMBERS = (
    *("body_pos", "body_quat", "body_ipos", "body_iquat", "body_mass", "body_inertia", "qpos0"),
    *("jnt_pos", "jnt_axis", "jnt_stiffness", "dof_damping", "actuator_gear", "actuator_biasprm"),
    *("geom_pos", "geom_quat", "geom_size", "mesh_vert"),
)
_W_LAST = [1, 2, 3, 0]
#: The share of a body's mass that goes to each link between its joints.
_BETWEEN_JOINTS = 1e-3
#: MuJoCo's viewer shows the geoms of the groups below this.
_HIDDEN_GROUP = 3
_Joint, _Geom = mujoco.mjtJoint, mujoco.mjtGeom


def read_mjcf(path: Path) -> Description:
    """What an MJCF file says of its robot. A floor and other things around it are left out.

    Raises:
        DescriptionError: If it is damaged, is past a limit, or holds what can't be simulated.
    """
    model = _compile(path)
    for name in _NUMBERS:
        if not (np.abs(getattr(model, name)) <= MAX_MAGNITUDE).all():
            raise DescriptionError(f"a {name} isn't finite, or is past {MAX_MAGNITUDE:g}")
    root = _find_robot(model)
    bodies = np.flatnonzero(model.body_rootid == root).tolist()
    check_link_count(len(bodies))
    if np.isin(model.geom_bodyid, bodies).sum() > 2 * MAX_SHAPES:
        raise DescriptionError(f"it has more geoms than the limit of {2 * MAX_SHAPES}")
    description = Description(path.stem, [], clip_up="z")
    for body in bodies:
        description.parts += _read_body(model, body, body == root)
    up = quat.heights_of_axes(quat.multiply(quat.about(quat.X, -np.pi / 2), _turn(model, root)))
    description.up = ("-" if up[np.abs(up).argmax()] < 0 else "") + "xyz"[np.abs(up).argmax()]
    _note_couplings(model, description)
    return description


def _compile(path: Path) -> Any:
    files, geoms, paired = [path], set(), set()
    for file in files:
        for element in read_xml(file, MAX_FILE_BYTES).iter():
            if element.tag == "geom":
                geoms.add(element.get("name"))
            if element.tag == "pair":
                paired |= {element.get("geom1", ""), element.get("geom2", "")} - {""}
            if element.tag in _REFUSED_TAGS:
                raise DescriptionError(f"it uses <{element.tag}>, which isn't supported")
            if element.tag == "include":
                name = element.get("file", "")
                beside_main = path.parent / name  # MuJoCo looks here first
                files.append(beside_main if beside_main.exists() else file.parent / name)
            if len(files) > MAX_INCLUDES:
                raise DescriptionError(f"it includes more files than the limit of {MAX_INCLUDES}")
    earlier = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)  # or it writes a log into the user's folder
    try:
        if paired <= geoms or not hasattr(mujoco, "MjSpec"):
            return mujoco.MjModel.from_xml_path(str(path.absolute()))
        # A robot's file may name the floor of the scene that includes it.
        spec = mujoco.MjSpec.from_file(str(path.absolute()))
        for name in paired - geoms:
            spec.worldbody.add_geom(name=name, size=[1, 1, 1])
        return spec.compile()
    except (ValueError, MemoryError, mujoco.FatalError) as error:
        problem = " ".join(str(error).split())[:300]
        if mujoco.__version__.startswith("2."):
            problem += ". A newer Python gets a newer MuJoCo, which may take it"
        raise DescriptionError(f"MuJoCo {mujoco.__version__} can't compile it: {problem}") from None
    finally:
        mujoco.set_mju_user_warning(earlier)


def _find_robot(model: Any) -> int:
    """The body under the world that has the most joints below it."""
    owners = model.body_rootid[model.jnt_bodyid]
    counts = np.bincount(owners[model.jnt_bodyid != owners], minlength=1)
    if not counts.any():
        raise DescriptionError("it has no joint that moves")
    rivals = np.flatnonzero(2 * counts > counts.max()).tolist()
    if len(rivals) > 1:
        names = ", ".join(_name(model, body) for body in rivals)
        raise DescriptionError(f"it holds several robots, and must hold one: {names}")
    return int(counts.argmax())


def _name(model: Any, body: int) -> str:
    return model.body(body).name or f"body{body}"


def _turn(model: Any, body: int) -> np.ndarray:
    return model.body_quat[body, _W_LAST]


def _joints(model: Any, body: int) -> list[int]:
    """Those of the root only set it free, as every character's is."""
    return np.flatnonzero(model.jnt_bodyid == body).tolist() if model.body_parentid[body] else []


def _origin(model: Any, body: int) -> np.ndarray:
    """Where the link's frame is in the body's: at its last joint."""
    joints = _joints(model, body)
    return model.jnt_pos[joints[-1]] if joints else np.zeros(3)


def _read_body(model: Any, body: int, is_root: bool) -> list[Part]:
    """A link for each of the body's joints. The last is the body itself."""
    name, parent = _name(model, body), model.body_parentid[body]
    joints = _joints(model, body)
    between = [Part(f"{name}:{joint - joints[0] + 1}", "") for joint in joints[:-1]]
    parts = [*between, Part(name, name)]
    if not is_root:
        first = parts[0]
        first.parent, first.rotation = _name(model, parent), _turn(model, body)
        anchor = model.jnt_pos[joints[0]] if joints else np.zeros(3)
        first.offset = (
            model.body_pos[body] + quat.rotate(first.rotation, anchor) - _origin(model, parent)
        )
    for above, part, joint in zip(parts, parts[1:], joints[1:]):
        part.parent, part.offset = above.name, model.jnt_pos[joint] - model.jnt_pos[joint - 1]
    for part, joint in zip(parts, joints):
        _read_joint(model, joint, part)

    mass, origin = model.body_mass[body], _origin(model, body)
    axes = model.body_iquat[body, _W_LAST]
    inertia = quat.rotate_tensor(axes, np.diag(model.body_inertia[body]))
    for part in between:
        part.mass, part.inertia = _BETWEEN_JOINTS * mass, _BETWEEN_JOINTS * inertia
    own, left = parts[-1], 1 - _BETWEEN_JOINTS * len(between)
    if mass:
        own.mass, own.inertia = left * mass, left * inertia
        own.centre = model.body_ipos[body] - origin
    _read_geoms(model, body, origin, own)
    return parts


def _read_joint(model: Any, joint: int, part: Part) -> None:
    part.joint_name = model.joint(joint).name or part.name
    if model.jnt_type[joint] not in (int(_Joint.mjJNT_HINGE), int(_Joint.mjJNT_BALL)):
        raise DescriptionError(f"the joint {part.joint_name} slides, but must be a hinge or a ball")
    part.joint_type = BALL
    if model.jnt_type[joint] == int(_Joint.mjJNT_HINGE):
        part.joint_type, part.axis = HINGE, model.jnt_axis[joint].copy()
        at_zero = quat.about(part.axis, -model.qpos0[model.jnt_qposadr[joint]])
        part.rotation = quat.multiply(part.rotation, at_zero)
        lowest, highest = model.jnt_range[joint]
        if model.jnt_limited[joint] and highest - lowest < WIDEST_RANGE:
            part.limits = lowest, highest
    part.joint_damping = float(np.ravel(model.dof_damping[model.jnt_dofadr[joint]])[0])

    limits = [limit for limit in _torque_limits(model, joint) if limit > 0]
    part.torque_limit = min(min(limits), MAX_MAGNITUDE) if limits else None
    for actuator, gear in _actuators(model, joint):
        _, kp, kd = -model.actuator_biasprm[actuator, :3] * gear**2
        if kp > 0:
            part.stiffness, part.damping = kp, (kd if kd > 0 else None)
    spring = float(np.ravel(model.jnt_stiffness[joint])[0])
    # A spring that the motor couldn't bend is no spring. Isaac's users write their gains so.
    if part.stiffness is None and spring >= (part.torque_limit or np.inf):
        part.stiffness, part.damping, part.joint_damping = spring, part.joint_damping or None, 0.0


def _actuators(model: Any, joint: int) -> Iterator[tuple[int, float]]:
    """Those that turn a joint, each with its gear."""
    for actuator in np.flatnonzero(model.actuator_trnid[:, 0] == joint).tolist():
        if model.actuator_trntype[actuator] == int(mujoco.mjtTrn.mjTRN_JOINT):
            yield actuator, float(np.abs(model.actuator_gear[actuator]).max())


def _torque_limits(model: Any, joint: int) -> Iterator[float]:
    if getattr(model, "jnt_actfrclimited", np.zeros(model.njnt))[joint]:  # new in MuJoCo 2.3.7
        yield np.abs(model.jnt_actfrcrange[joint]).max()
    for actuator, gear in _actuators(model, joint):
        if model.actuator_forcelimited[actuator]:
            yield gear * np.abs(model.actuator_forcerange[actuator]).max()
        if model.actuator_ctrllimited[actuator] and not model.actuator_biastype[actuator]:
            gain = abs(model.actuator_gainprm[actuator, 0])
            yield gear * gain * np.abs(model.actuator_ctrlrange[actuator]).max()


def _read_geoms(model: Any, body: int, origin: np.ndarray, part: Part) -> None:
    geoms = np.flatnonzero(model.geom_bodyid == body)
    collides = (model.geom_contype[geoms] | model.geom_conaffinity[geoms]) != 0
    collides |= np.isin(geoms, np.r_[model.pair_geom1, model.pair_geom2])
    part.shapes = [shape for geom in geoms[collides] for shape in _shape(model, geom, origin, part)]

    is_shown = (model.geom_group[geoms] < _HIDDEN_GROUP) & (model.geom_rgba[geoms, 3] > 0)
    for_show = is_shown & ~collides
    for geom in geoms[for_show if for_show.any() else is_shown]:
        if model.geom_type[geom] == int(_Geom.mjGEOM_MESH):
            mesh = functools.partial(tuple, _mesh(model, geom))
            place = model.geom_pos[geom] - origin, model.geom_quat[geom, _W_LAST]
            part.visuals.append(Visual(0, mesh, *place))  # type: ignore[arg-type]
        else:
            part.visuals += map(shape_visual, _shape(model, geom, origin, part))


def _mesh(model: Any, geom: int) -> tuple[np.ndarray, np.ndarray]:
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return vertices.astype(float), faces.copy()


def _shape(model: Any, geom: int, origin: np.ndarray, part: Part) -> list[Shape]:
    """The geom as a solid, unless it is flat."""
    kind = _Geom(model.geom_type[geom]).name[len("mjGEOM_") :].lower()
    position, rotation = model.geom_pos[geom] - origin, model.geom_quat[geom, _W_LAST]
    size = model.geom_size[geom].copy()
    if kind == "sphere":
        return [Shape(0, kind, position, radius=size[0])]
    if kind == "box":
        return [Shape(0, kind, position, rotation, size)]
    if kind in ("capsule", "cylinder"):
        rotation = quat.multiply(rotation, Z_TO_LENGTH)
        return [Shape(0, kind, position, rotation, size[1] * quat.Y, size[0])]
    if kind == "ellipsoid":
        points = size * quat.normalize(np.mgrid[-2:3, -2:3, -2:3].reshape(3, -1).T.astype(float))
    elif kind == "mesh":
        points = _mesh(model, geom)[0]
    else:
        raise DescriptionError(f"{part.name} has a geom of the type {kind}, which isn't supported")
    corners = hull_corners(points, MAX_CORNERS)
    return [Shape(0, "hull", position, rotation, points=corners)] if len(corners) else []


def _note_couplings(model: Any, description: Description) -> None:
    loops = np.isin(model.eq_type, [int(mujoco.mjtEq.mjEQ_CONNECT), int(mujoco.mjtEq.mjEQ_WELD)])
    if (loops & (model.eq_obj1id > 0) & (model.eq_obj2id > 0)).any():
        raise DescriptionError("an <equality> closes a loop, but the joints must form a tree")
    if model.neq or model.ntendon:
        description.assumed.append(
            "Its tendons and equalities are left out. Each joint has a motor."
        )
