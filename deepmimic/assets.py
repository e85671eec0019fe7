"""Where the installed pybullet keeps its characters, clips and checkpoints."""

from pathlib import Path

import pybullet_data

PYBULLET_DATA = Path(pybullet_data.getDataPath())
