"""`load_character`: a character from a built-in name, or from its files."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Union

from deepmimic.assets import pybullet_data
from deepmimic.character.assembly import assemble
from deepmimic.character.defaults import complete
from deepmimic.character.description import MAX_FILE_BYTES, Description, DescriptionError
from deepmimic.character.humanoid import humanoid
from deepmimic.character.model import Character
from deepmimic.character.original import find_controller, read_controller, read_original
from deepmimic.character.overrides import apply_overrides
from deepmimic.character.urdf import read_urdf
from deepmimic.character.xml_file import read_xml
from tfharness.errors import ConfigError, FileError
from tfharness.system.files import PathLike
from tfharness.system.text import peek_text, read_json_object

CharacterSource = Union[Character, PathLike, None]

#: Robots that pybullet installs, each as an overrides file in its data folder would give it.
_ROBOTS: dict[str, dict[str, Any]] = {
    "laikago": {
        "name": "laikago",
        "file": "laikago/laikago_toes_limits.urdf",
        # pybullet's laikago_walk.txt holds the motors' own angles.
        "joints": {
            "?R_hip_motor": {"sign": -1},
            "*_upper_leg": {"zero": -0.7},
            "*_lower_leg": {"zero": 0.7},
        },
    },
}
_XML_SUFFIXES = ".urdf", ".xacro", ".xml", ".mjcf"
BUILT_IN = ("humanoid", *_ROBOTS)


class Reading(NamedTuple):
    """A character, and what its reader has to say.

    Attributes:
        character: The result.
        assumed: What its files left open, and what was chosen.
        warnings: What looks wrong in them.
    """

    character: Character
    assumed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def load_character(source: CharacterSource = None, controller: PathLike | None = None) -> Character:
    """Read a character, and work out whatever training needs that its files leave open.

    `deepmimic character info` shows what was read and what was assumed.

    Args:
        source: "humanoid" or "laikago"; or the path of a URDF, of MJCF, of a character file of the
            original DeepMimic, or of a JSON file of overrides. None is the humanoid, and a
            `Character` is returned as it is.
        controller: The controller file that has the gains of a DeepMimic character. By default,
            one named `NAME_*ctrl.txt` beside the character or in `../controllers`.

    Raises:
        ConfigError: If `source` is neither a built-in name nor a file.
        FileError: If a file is damaged, is past a limit, or holds what can't be simulated.
    """
    return read_character(source, controller).character


def read_character(source: CharacterSource, controller: PathLike | None = None) -> Reading:
    """Like `load_character`, with the assumptions and warnings."""
    if isinstance(source, Character):
        return Reading(source)
    if not isinstance(source, (str, os.PathLike, type(None))):
        raise ConfigError(f"Expected a character's name or path, not {source!r}.")
    name = "humanoid" if source is None else os.fspath(source)
    if name.lower() in BUILT_IN:
        if controller is not None:
            raise ConfigError(f"The {name} has its own gains. Leave out the controller.")
        return _built_in(name.lower())
    if not os.path.exists(name):
        raise ConfigError(f"{name!r} is neither a file nor a character: {', '.join(BUILT_IN)}.")
    try:
        return _finish(_describe(Path(name), None if controller is None else Path(controller)))
    except DescriptionError as error:
        raise FileError(f"{name}: {error}.") from None


@functools.lru_cache(maxsize=None)
def _built_in(name: str) -> Reading:
    if name not in _ROBOTS:
        return Reading(humanoid())
    return _finish(_overridden(_ROBOTS[name], pybullet_data(), None))


def _finish(description: Description) -> Reading:
    character = complete(assemble(description), description)
    return Reading(character, tuple(description.assumed), tuple(description.warnings))


def _describe(path: Path, controller: Path | None, may_override: bool = True) -> Description:
    if peek_text(path).lstrip().startswith("<") or path.suffix.lower() in _XML_SUFFIXES:
        description = _describe_xml(path)
    else:
        content = read_json_object(path, MAX_FILE_BYTES)
        if may_override and "file" in content:
            return _overridden(content, path.parent, controller)
        if "skeleton" not in content:
            raise DescriptionError(
                "it is no character. Give a URDF, MJCF, a DeepMimic character file with a "
                '"Skeleton", or overrides whose "file" names one of those'
            )
        description = read_original(content, path.stem)
        if controller is None:
            controller = find_controller(path)
            if controller is not None:
                description.assumed.append(f"Its controller is {controller}.")
    if controller is not None:
        read_controller(controller, description)
    return description


def _describe_xml(path: Path) -> Description:
    outermost = read_xml(path, MAX_FILE_BYTES)
    if outermost.tag != "mujoco":
        return read_urdf(outermost, path)
    from deepmimic.character.mjcf import read_mjcf  # MuJoCo is slow to import

    return read_mjcf(path)


def _overridden(overrides: Mapping[str, Any], folder: Path, controller: Path | None) -> Description:
    def path_of(key: str) -> Path:
        path = folder / str(overrides[key]).replace("\\", "/")
        if not os.path.isfile(path):
            raise DescriptionError(f"{key} names {path}, which is no file")
        return path

    if controller is None and "controller" in overrides:
        controller = path_of("controller")
    name = str(overrides["file"]).lower()
    if name in _ROBOTS:
        description = _overridden(_ROBOTS[name], pybullet_data(), controller)
    else:
        path = path_of("file")
        try:
            description = _describe(path, controller, may_override=False)
        except DescriptionError as error:
            raise DescriptionError(f"{path}: {error}") from None
    apply_overrides(overrides, description)
    return description
