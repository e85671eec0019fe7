"""What each skill is: its clip, what counts as a fall, and the policies that ship for it."""

from __future__ import annotations

import dataclasses
import difflib
import json
import os
from pathlib import Path
from typing import Any, Mapping, Sequence, Union

import numpy as np

from deepmimic.assets import pybullet_data
from deepmimic.character.humanoid import humanoid
from deepmimic.character.loading import CharacterSource, load_character
from deepmimic.character.model import Character
from deepmimic.engine.floors import BOX, PLANE
from deepmimic.motion.clip import Clip
from deepmimic.motion.formats import read_motion
from deepmimic.skills import clip_lists
from tfharness.errors import ConfigError, warn
from tfharness.system.files import PathLike

FOLDER = Path(__file__).parent
#: For each stock skill, the links that may touch the floor. One that is steered names the clip
#: that it borrows, and its `steer_chance` for training.
CATALOGUE: dict[str, Any] = json.loads((FOLDER / "catalogue.json").read_text())
#: A link that comes within this many metres of the floor in a user's clip may touch it.
_NEAR_FLOOR = 0.025


@dataclasses.dataclass(frozen=True, eq=False)
class Skill:
    """A clip to imitate, and what counts as a fall in it. `load_skill` makes one.

    Attributes:
        name: The stock skill's name, or the stem of the clip's file.
        clip: The motion, which knows its character.
        fall_contact_bodies: The indices of the links whose touching the floor is a fall.
        stock: Whether the clip is one of those that pybullet installs.
        sync_char_root_rot: Whether each new cycle turns the reference to the character's heading.
    """

    name: str
    clip: Clip
    fall_contact_bodies: tuple[int, ...]
    stock: bool = False
    sync_char_root_rot: bool = False

    @property
    def floor(self) -> str:
        """The floor of an environment that isn't told which to use.

        It is the box, on which the shipped policies learned. But other clips of the humanoid get
        the plane, which policies from the first release may depend on. Whatever plays a checkpoint
        uses the checkpoint's own floor.
        """
        return PLANE if not self.stock and self.clip.character == humanoid() else BOX

    def get_state(self) -> dict[str, Any]:
        """Values that a checkpoint can hold. The clip is left out if every install has it."""
        return {**vars(self), "clip": None if self.stock else self.clip.get_state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Skill:
        """The skill whose `get_state` gave this."""
        clip = load_skill(state["name"]).clip if state["stock"] else Clip.from_state(state["clip"])
        return cls(**{**state, "clip": clip})


SkillSource = Union[PathLike, Skill, Clip]


def _motions_folder() -> Path:
    return pybullet_data() / "data" / "motions"


def clip_path(name: str) -> Path:
    """Where pybullet keeps a stock skill's clip."""
    return _motions_folder() / f"humanoid3d_{CATALOGUE[name].get('clip', name)}.txt"


def policy_path(name: str) -> Path:
    """Where our policy for a stock skill is, if we ship one."""
    return FOLDER / "policies" / f"{name}.tfh"


def stock_name(source: PathLike) -> str | None:
    """The stock skill that a name or a clip's path means, if any."""
    text = os.fspath(source)
    if text.lower() in CATALOGUE:
        return text.lower()
    name = Path(text).stem.replace("humanoid3d_", "")
    return name if name in CATALOGUE and Path(text).resolve() == clip_path(name).resolve() else None


def find_clip(source: PathLike, character: Character | None = None) -> Path:
    """The clip that pybullet installs under a name, or else `source` itself, which must exist."""
    if character is not None and character != humanoid():
        if os.path.isfile(source):
            return Path(source)
        installed = _motions_folder() / f"{character.name}_{Path(source).name.lower()}.txt"
        if os.path.isfile(installed):
            return installed
        raise ConfigError(f"{os.fspath(source)!r} is no file. Give a clip of the {character.name}.")
    name = stock_name(source)
    if name is None and not os.path.exists(source):
        close = difflib.get_close_matches(os.fspath(source), CATALOGUE, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The skills: {', '.join(CATALOGUE)}."
        raise ConfigError(f"{os.fspath(source)!r} is neither a skill nor a file. {hint}")
    return clip_path(name) if name else Path(source)


def load_skill(
    source: SkillSource,
    character: CharacterSource = None,
    *,
    fps: float | None = None,
    quaternion_order: str | None = None,
) -> Skill:
    """Load a stock skill, or make a skill of a clip.

    In a clip of your own, the feet may touch the floor, and so may any link that comes within
    2.5 cm of it. Any other link's touching it is a fall.

    Args:
        source: A stock skill's name, the path of a clip or a BVH file, a `Clip` or a `Skill`.
        character: Whose clip it is, as for `load_character`. By default the humanoid's, unless
            `source` is a `Clip` or a `Skill`, which know their own.
        fps: The frame rate of a CSV, as for `read_motion`.
        quaternion_order: "wxyz" or "xyzw", as for `read_motion`.

    Raises:
        ConfigError: It is neither a skill's name nor a file, or it is another character's.
        FileError: The file can't be read as a clip.
    """
    if isinstance(source, (Skill, Clip)):
        skill = source if isinstance(source, Skill) else _own_skill("clip", source)
        if character is not None and load_character(character) != skill.clip.character:
            raise ConfigError(
                f"This clip belongs to the {skill.clip.character.name} that it was read for. Read "
                "its file again with the other character."
            )
        return skill
    if not isinstance(source, (str, os.PathLike)):
        raise ConfigError(f"Expected a skill's name or a clip's path, not {source!r}.")
    name = stock_name(source)
    character = load_character(character)
    path = find_clip(source, character)
    clip = read_motion(path, character, fps=fps, quaternion_order=quaternion_order)
    if name is not None and character == humanoid():
        return _stock_skill(name, clip)
    if path.parent != _motions_folder():  # pybullet's own clips are known to read rightly
        for message in clip.warnings:
            warn(f"{source}: {message}")
    return _own_skill(path.stem, clip)


def load_skills(
    source: SkillSource | Sequence[SkillSource],
    character: CharacterSource = None,
    *,
    fps: float | None = None,
    quaternion_order: str | None = None,
) -> list[Skill]:
    """One skill, or several of one character: from a list, a folder of clips or a list's file.

    Such a file is the original DeepMimic's: `{"Motions": [{"File": "walk.txt"}, ...]}`. The other
    arguments are those of `load_skill`.

    Raises:
        ConfigError: There is no clip, or the clips are of different characters.
        FileError: A file can't be read.
    """
    sources = [source] if isinstance(source, str) or not isinstance(source, Sequence) else source
    if character is not None:
        character = load_character(character)
    skills = [
        load_skill(part, character, fps=fps, quaternion_order=quaternion_order)
        for whole in sources
        for part in _clips_in(whole)
    ]
    if not skills:
        raise ConfigError(f"There is no clip in {source}.")
    for skill in skills:
        if skill.clip.character != skills[0].clip.character:
            raise ConfigError(f"{skills[0].name} and {skill.name} are of different characters.")
    return skills


def _clips_in(source: SkillSource) -> Sequence[SkillSource]:
    if not isinstance(source, (str, os.PathLike)) or stock_name(source):
        return [source]
    return clip_lists.clip_files(Path(source)) or [source]


def _stock_skill(name: str, clip: Clip) -> Skill:
    allowed = CATALOGUE[name]["may_touch_floor"]
    falls = [
        index
        for index, link in enumerate(clip.character.names)
        if allowed != ["everything"] and link.split("_")[-1] not in allowed
    ]
    return Skill(name, clip, tuple(falls), stock=True)


def _own_skill(name: str, clip: Clip) -> Skill:
    heights = clip.clearances()
    # Against the lowest link, so that a clip that sinks into the floor doesn't excuse the shins.
    sunk = np.minimum(heights.min(axis=1, keepdims=True), 0)
    grounded = (heights - sunk).min(axis=0) < _NEAR_FLOOR * clip.character.size
    grounded[clip.character.may_touch_floor] = True
    return Skill(name, clip, tuple(np.flatnonzero(~grounded).tolist()))
