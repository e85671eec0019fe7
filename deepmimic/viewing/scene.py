"""What the window shows, as a MuJoCo model that is only posed. Its world has z up."""

from __future__ import annotations

from typing import Sequence

import mujoco
import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.kinematics import Pose
from deepmimic.character.model import Character
from deepmimic.character.shapes import Shape
from deepmimic.character.surface import drawn_shapes
from deepmimic.engine.base import words
from deepmimic.engine.mujoco.mjcf import W_FIRST, geom_mjcf, mesh_mjcf
from deepmimic.geometry import quaternion as quat
from deepmimic.viewing.render import COLOURS, SKY

#: From our world to the window's.
TO_Z_UP = quat.about(quat.X, np.pi / 2)
_OUT_OF_SIGHT = -1000 * quat.Y


class Scene:
    """A floor, the character, the reference if there are two `bodies`, and a rod for pushes.

    Attributes:
        model: MuJoCo's description of them.
        data: Where they are.
    """

    def __init__(self, character: Character, bodies: int) -> None:
        self._character = character
        links = [drawn_shapes(character, link) for link in range(character.link_count)]
        size = character.size
        rod = Shape(
            0, "box", -0.5 * size * quat.X, half_extents=size * np.array([0.35, 0.03, 0.03])
        )
        parts = [(shapes, COLOURS[body]) for body in range(bodies) for shapes in links]
        meshes: list[str] = []
        movers = []
        for shapes, colour in [*parts, ([rod], COLOURS[2])]:
            geoms = ""
            for shape in shapes:
                name = f"hull{len(meshes)}"
                meshes.append(mesh_mjcf(shape, name))
                geoms += geom_mjcf(shape, name, f'rgba="{words(colour / 255)} 1"')
            movers.append(f'<body mocap="true">{geoms}</body>')
        self.model = mujoco.MjModel.from_xml_string(f"""<mujoco>
<statistic extent="{4 * size}"/>
<visual><global fovy="30"/><headlight ambient=".45 .45 .45" diffuse=".2 .2 .2"/>
  <quality shadowsize="2048"/></visual>
<asset>{"".join(meshes)}
  <texture type="skybox" builtin="gradient" rgb1="{words(SKY / 255)}" rgb2="1 1 1" width="32"
    height="192"/>
  <texture name="tiles" type="2d" builtin="checker" rgb1=".92 .93 .95" rgb2=".83 .85 .88" width="64"
    height="64"/>
  <material name="floor" texture="tiles" texuniform="true" specular="0"/>
</asset>
<worldbody><geom type="plane" size="0 0 1" material="floor"/>{"".join(movers)}
  <body mocap="true"><light directional="true" pos="-2 -1 5" dir="2 1 -5" diffuse=".45 .45 .45"/>
  </body>
</worldbody></mujoco>""")
        self.data = mujoco.MjData(self.model)

    def arrange(
        self, poses: Sequence[Pose], places: Sequence[np.ndarray], push: np.ndarray
    ) -> None:
        """Poses the bodies with their roots at `places`, and shows any `[3]` force."""
        positions, rotations = [], []
        for pose, place in zip(poses, places):
            links = kinematics.forward(self._character, pose._replace(root_position=place))
            positions += list(kinematics.joint_positions(self._character, links))
            rotations += list(links.rotations)
        positions.append(places[0] if push.any() else _OUT_OF_SIGHT)
        rotations.append(quat.shortest_arc(quat.X, push if push.any() else quat.X))
        # The light follows the character, since it casts shadows only nearby.
        self.data.mocap_pos = quat.rotate(TO_Z_UP, np.array([*positions, places[0]]))
        self.data.mocap_quat[:-1] = quat.multiply(TO_Z_UP, np.array(rotations))[:, W_FIRST]
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)
        mujoco.mj_camlight(self.model, self.data)
