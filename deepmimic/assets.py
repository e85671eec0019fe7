"""Where the installed pybullet keeps its characters, clips and checkpoints."""

from __future__ import annotations

from pathlib import Path

from tfharness.errors import EnvError

HOW_TO_GET_PYBULLET = (
    "The stock skills and the engine bullet need pybullet. Run `conda install -c conda-forge "
    "pybullet`, or `pip install pybullet` where there is a C++ compiler. A clip of your own needs "
    "neither."
)


def installed_data() -> list[Path]:
    """The folder of pybullet's data if that is installed, and otherwise nothing."""
    try:
        from pybullet_data import getDataPath
    except ImportError:
        return []
    return [Path(getDataPath())]


def pybullet_data() -> Path:
    """The folder of pybullet's data.

    Raises:
        EnvError: If pybullet isn't installed.
    """
    for folder in installed_data():
        return folder
    raise EnvError(HOW_TO_GET_PYBULLET)
