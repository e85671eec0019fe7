"""Writing glTF 2.0: a skinned mesh and its animation, for Blender and game engines.

As glTF asks, the file is in metres with y up, and the character faces +z. At rest it stands on the
floor, and no bone is rotated.
"""

from __future__ import annotations

import lazy_loader
import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.model import Character
from deepmimic.character.surface import Mesh, body_mesh
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.bvh import Bvh
from deepmimic.motion.clip import Clip
from deepmimic.motion.key_frames import chunks
from tfharness.system.files import PathLike, atomic_path

gltf = lazy_loader.load("pygltflib")  # slow to import

#: From the character's world, in which it faces +x, to glTF's.
TO_GLTF = quat.about(quat.Y, -np.pi / 2)
#: The names of Unity's Humanoid, Godot's humanoid profile and VRM for a human's links.
_HUMAN_BONES = {
    "root": "Hips",
    "chest": "Spine",
    "neck": "Head",
    **{
        f"{side}_{link}": side.title() + bone
        for side in ("right", "left")
        for link, bone in (
            ("hip", "UpperLeg"),
            ("knee", "LowerLeg"),
            ("ankle", "Foot"),
            ("shoulder", "UpperArm"),
            ("elbow", "LowerArm"),
            ("wrist", "Hand"),
        )
    },
}
_COLOUR = [0.89, 0.26, 0.02, 1.0]
_COMPONENTS = {"float32": 5126, "uint16": 5123, "uint32": 5125}
_TYPES = {(): "SCALAR", (3,): "VEC3", (4,): "VEC4", (4, 4): "MAT4"}


def bone_names(character: Character) -> list[str]:
    """What the file calls each link: a human's get the names that engines map by themselves."""
    if _is_human(character):
        return [_HUMAN_BONES[name] for name in character.names]
    return list(character.names)


def write_glb(clip: Clip, path: PathLike) -> None:
    """Writes a clip and its character as one binary file."""
    character = clip.character
    joints, rotations = _rest_pose(character)
    document = _Document()
    for link, name in enumerate(bone_names(character)):
        offset = joints[link] - joints[character.parents[link]] if link else joints[link]
        children = np.flatnonzero(character.parents == link).tolist()
        document.file.nodes.append(
            gltf.Node(name=name, translation=offset.tolist(), children=children)
        )
    _add_skin(document, character.name, body_mesh(character).posed(joints, rotations), joints)
    _add_animation(document, clip, rotations)
    with atomic_path(path) as temporary:
        temporary.write_bytes(document.to_bytes())


def read_back(bvh: Bvh, character: Character) -> Clip | None:
    """The motion as it is if the skeleton is the one that `write_glb` writes, and else None."""
    places = {joint.name: index for index, joint in enumerate(bvh.joints)}
    if not places.keys() >= set(bone_names(character)):
        return None
    bones = [places[name] for name in bone_names(character)]
    joints, rest = _rest_pose(character)
    offsets = np.array([bvh.joints[bone].offset for bone in bones[1:]])
    if not np.allclose(offsets, joints[1:] - joints[character.parents[1:]], atol=1e-4):
        return None
    positions, turns = bvh.world(bones, bvh.values)
    world = quat.between(TO_GLTF, quat.multiply(turns, rest))
    still = np.zeros_like(positions)
    rotations = kinematics.inverse(
        character, kinematics.Links(still, world, still, still)
    ).rotations
    if (np.abs(rotations[:, character.hinges, :2]) > 1e-3).any():  # edited, and no longer hinges
        return None
    times = np.arange(len(rotations)) * bvh.frame_time
    root = quat.rotate(quat.conjugate(TO_GLTF), positions[:, 0])
    return Clip(times, root, quat.positive(rotations), len(times) == 1, bvh.warnings, character)


class _Document:
    """A glTF file, and the one buffer that holds its arrays."""

    def __init__(self) -> None:
        self.file = gltf.GLTF2(asset=gltf.Asset(generator="deepmimic"))
        self._buffer = bytearray()

    def add(self, values: np.ndarray, dtype: str = "float32", target: int | None = None) -> int:
        """Stores an array, and returns the index of its accessor."""
        values = np.ascontiguousarray(values, dtype)
        columns = values.reshape(len(values), -1)
        self.file.accessors.append(
            gltf.Accessor(
                bufferView=len(self.file.bufferViews),
                componentType=_COMPONENTS[dtype],
                count=len(values),
                type=_TYPES[values.shape[1:]],
                min=columns.min(axis=0).tolist(),
                max=columns.max(axis=0).tolist(),
            )
        )
        self.file.bufferViews.append(
            gltf.BufferView(
                buffer=0, byteOffset=len(self._buffer), byteLength=values.nbytes, target=target
            )
        )
        self._buffer += values.tobytes()
        return len(self.file.accessors) - 1

    def to_bytes(self) -> bytes:
        self.file.buffers = [gltf.Buffer(byteLength=len(self._buffer))]
        self.file.set_binary_blob(bytes(self._buffer))
        return b"".join(self.file.save_to_bytes())


def _is_human(character: Character) -> bool:
    return set(character.names) == set(_HUMAN_BONES)


def _rest_pose(character: Character) -> tuple[np.ndarray, np.ndarray]:
    """Each link's joint and rotation in glTF's world. A human holds the T that engines expect."""
    pose = kinematics.rest_pose(character)
    pose.rotations[0] = TO_GLTF
    if _is_human(character):
        pose.rotations[character.index["right_shoulder"]] = quat.about(quat.X, -np.pi / 2)
        pose.rotations[character.index["left_shoulder"]] = quat.about(quat.X, np.pi / 2)
    links = kinematics.forward(character, pose)
    joints = kinematics.joint_positions(character, links)
    return joints - kinematics.clearances(character, links).min() * quat.Y, links.rotations


def _add_skin(document: _Document, name: str, mesh: Mesh, joints: np.ndarray) -> None:
    """Each vertex follows one bone, since the links are rigid."""
    first_of_four = np.array([1, 0, 0, 0])
    attributes = gltf.Attributes(
        POSITION=document.add(mesh.vertices, target=gltf.ARRAY_BUFFER),
        NORMAL=document.add(quat.normalize(mesh.normals), target=gltf.ARRAY_BUFFER),
        JOINTS_0=document.add(np.outer(mesh.links, first_of_four), "uint16", gltf.ARRAY_BUFFER),
        WEIGHTS_0=document.add(
            np.tile(first_of_four, (len(mesh.links), 1)), target=gltf.ARRAY_BUFFER
        ),
    )
    indices = document.add(mesh.triangles.ravel(), "uint32", gltf.ELEMENT_ARRAY_BUFFER)
    inverse_binds = np.tile(np.eye(4), (len(joints), 1, 1))
    inverse_binds[:, 3, :3] = -joints  # glTF stores a matrix column by column
    surface = gltf.PbrMetallicRoughness(
        baseColorFactor=_COLOUR, metallicFactor=0.0, roughnessFactor=0.6
    )

    file = document.file
    file.materials = [gltf.Material(name=name, pbrMetallicRoughness=surface)]
    primitive = gltf.Primitive(attributes=attributes, indices=indices, material=0)
    file.meshes = [gltf.Mesh(name=name, primitives=[primitive])]
    bones = list(range(len(joints)))
    file.skins = [
        gltf.Skin(inverseBindMatrices=document.add(inverse_binds), skeleton=0, joints=bones)
    ]
    file.nodes += [gltf.Node(name="Armature", children=[0]), gltf.Node(name=name, mesh=0, skin=0)]
    file.scenes = [gltf.Scene(nodes=[len(bones), len(bones) + 1])]
    file.scene = 0


def _add_animation(document: _Document, clip: Clip, rest: np.ndarray) -> None:
    character = clip.character
    # Times must still rise after they are rounded to 32 bits.
    frames = np.unique(clip.times.astype(np.float32), return_index=True)[1]
    rotations = np.empty((len(frames), character.link_count, 4))
    for part in chunks(len(frames)):
        world = kinematics.world_rotations(character, clip.rotations[frames[part]])
        bones = quat.multiply(quat.multiply(TO_GLTF, world), quat.conjugate(rest))
        rotations[part, 0] = bones[:, 0]
        rotations[part, 1:] = quat.between(bones[:, character.parents[1:]], bones[:, 1:])
    # Importers that interpolate each number by itself need neighbours to have the same sign.
    flips = np.where(quat.dot(rotations[1:], rotations[:-1]) < 0, -1, 1)
    rotations[1:] *= flips.cumprod(axis=0)[..., None]

    tracks = [(0, gltf.TRANSLATION, quat.rotate(TO_GLTF, clip.root_positions[frames]))]
    for link in (0, *character.motors.tolist()):
        tracks.append((link, gltf.ROTATION, quat.normalize(rotations[:, link])))
    times = document.add(clip.times[frames])
    animation = gltf.Animation(name="motion")
    for index, (link, kind, values) in enumerate(tracks):
        animation.samplers.append(gltf.AnimationSampler(input=times, output=document.add(values)))
        target = gltf.AnimationChannelTarget(node=link, path=kind)
        animation.channels.append(gltf.AnimationChannel(sampler=index, target=target))
    document.file.animations = [animation]
