"""Where the installed pybullet keeps its characters, clips and checkpoints."""

from pathlib import Path

from tfharness.errors import EnvError

HOW_TO_GET_PYBULLET = (
    "deepmimic needs pybullet. Run `conda install -c conda-forge pybullet`, or "
    "`pip install pybullet` where there is a C++ compiler."
)


def pybullet_data() -> Path:
    """The folder of pybullet's data.

    Raises:
        EnvError: If pybullet isn't installed.
    """
    try:
        from pybullet_data import getDataPath
    except ImportError:
        raise EnvError(HOW_TO_GET_PYBULLET) from None
    return Path(getDataPath())
