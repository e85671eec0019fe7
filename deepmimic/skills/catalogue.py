"""What each skill is: its clip, what counts as a fall, and the policies that ship for it."""

from __future__ import annotations

import dataclasses
import difflib
import glob
import json
import os
import re
from pathlib import Path
from typing import Any, Mapping, Sequence, Union

import numpy as np

from deepmimic.assets import installed_data, pybullet_data
from deepmimic.character.humanoid import humanoid
from deepmimic.character.landmarks import is_biped
from deepmimic.character.loading import CharacterSource, load_character
from deepmimic.character.model import Character
from deepmimic.motion.clip import Clip
from deepmimic.motion.formats import read_motion, split_take
from deepmimic.motion.review import review
from deepmimic.skills import clip_lists
from tfharness import checkpoint
from tfharness.errors import ConfigError, warn
from tfharness.system.files import PathLike

FOLDER = Path(__file__).parent
#: For each stock skill, the links that may touch the floor. One that is steered names the clip
#: that it borrows, and its `steer_chance` for training.
CATALOGUE: dict[str, Any] = json.loads((FOLDER / "catalogue.json").read_text())
#: Before a stock skill's name, this says that no file of that name is meant.
STOCK_PREFIX = "stock:"
#: The name of the policy that plays any clip of the humanoid.
TRACKER = "tracker"
_MOTIONS = Path("data", "motions")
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
        weight: How often it is drawn when a policy learns several.
    """

    name: str
    clip: Clip
    fall_contact_bodies: tuple[int, ...]
    stock: bool = False
    sync_char_root_rot: bool = False
    weight: float = 1.0

    def get_state(self) -> dict[str, Any]:
        """Values that a checkpoint can hold. The clip is left out if pybullet installs it."""
        clip = self.clip.get_state()
        character = clip.pop("character")
        return {**vars(self), "clip": None if self.stock else clip, "character": character}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Skill:
        """The skill whose `get_state` gave this."""
        values = dict(state)
        character = values.pop("character")
        if values["stock"]:
            body = Character.from_state(character)
            clip = read_motion(find_clip(STOCK_PREFIX + values["name"], body), body)
        else:
            clip = Clip.from_state({**values["clip"], "character": character})
        return cls(**{**values, "clip": clip})


SkillSource = Union[PathLike, Skill, Clip]


def clip_path(name: str) -> Path:
    """Where pybullet keeps a stock skill's clip."""
    return pybullet_data() / _MOTIONS / f"humanoid3d_{CATALOGUE[name].get('clip', name)}.txt"


def policy_path(name: str) -> Path:
    """Where the tracker is, or our policy for a stock skill if we ship one."""
    return FOLDER / "policies" / f"{name}.tfh"


def stock_name(source: PathLike) -> str | None:
    """The stock skill that a name or a clip's path means, if any."""
    text = os.fspath(source)
    if _bare_name(text) in CATALOGUE:
        return _bare_name(text)
    name = Path(text).stem.replace("humanoid3d_", "")
    return name if name in CATALOGUE and _is_installed(Path(text)) else None


def find_clip(source: PathLike, character: Character | None = None) -> Path:
    """The clip that pybullet installs under a name, or else `source` itself, which must exist.

    Raises:
        ConfigError: It is neither, or it is both.
    """
    text = os.fspath(source)
    installed = _installed_clip(_bare_name(text), character or humanoid())
    if installed is None and not os.path.exists(split_take(text)[0]):
        if character is not None and not is_biped(character):
            raise ConfigError(f"{text!r} is no file. Give a clip of the {character.name}.")
        close = difflib.get_close_matches(text, CATALOGUE, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The skills: {', '.join(CATALOGUE)}."
        raise ConfigError(f"{text!r} is neither a skill nor a file. {hint}")
    if installed is not None and os.path.exists(text) and not is_run_folder(text):
        raise ambiguous_name(text)
    return installed or Path(text)


def is_run_folder(path: PathLike) -> bool:
    """Whether `path` is a folder that holds a checkpoint."""
    return any(os.path.isfile(Path(path, name)) for name in (checkpoint.LATEST, checkpoint.BEST))


def ambiguous_name(text: str) -> ConfigError:
    """The error for the name of a stock skill that is also a path."""
    return ConfigError(
        f"{text!r} is both a stock skill and a path here. Say ./{text} for yours, or "
        f"{STOCK_PREFIX}{text} for the skill."
    )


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
        source: A stock skill's name, a file for `read_motion`, a `Clip` or a `Skill`.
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
    character = load_character(character)
    path = find_clip(source, character)
    clip = read_motion(path, character, fps=fps, quaternion_order=quaternion_order)
    name = stock_name(source)
    if name is not None and character.has_joints_of(humanoid()):
        return _stock_skill(name, clip)
    if _is_installed(path):  # pybullet's own clips are known to read rightly
        is_stock = path == _installed_clip(path.stem, character)
        return dataclasses.replace(_own_skill(path.stem, clip), stock=is_stock)
    for message in review(clip):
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

    Such a file is the original DeepMimic's: `{"Motions": [{"File": "walk.txt", "Weight": 2}]}`.
    The other arguments are those of `load_skill`.

    Raises:
        ConfigError: There is no clip, or the clips are of different characters.
        FileError: A file can't be read.
    """
    sources = [source] if isinstance(source, str) or not isinstance(source, Sequence) else source
    if character is not None:
        character = load_character(character)
    skills = []
    for whole in sources:
        for part, weight in _clips_in(whole):
            skill = load_skill(part, character, fps=fps, quaternion_order=quaternion_order)
            skills.append(skill if weight == 1 else dataclasses.replace(skill, weight=weight))
    if not skills:
        raise ConfigError(f"There is no clip in {source}.")
    for skill in skills:
        if skill.clip.character != skills[0].clip.character:
            raise ConfigError(f"{skills[0].name} and {skill.name} are of different characters.")
    return skills


def _clips_in(source: SkillSource) -> Sequence[tuple[SkillSource, float]]:
    if not isinstance(source, (str, os.PathLike)) or stock_name(source):
        return [(source, 1)]
    return clip_lists.clip_files(Path(source)) or [(source, 1)]


def _bare_name(text: str) -> str:
    return re.sub(f"^{STOCK_PREFIX}", "", text.lower())


def _installed_clip(name: str, character: Character) -> Path | None:
    """A robot's clips are named after it, as in laikago_walk.txt. A biped gets the humanoid's."""
    if name in CATALOGUE and character.has_joints_of(humanoid()):
        return clip_path(name)
    stems = name, f"{character.name}_{name}"
    for folder in installed_data():
        for path in (folder / _MOTIONS).glob(f"{glob.escape(character.name)}_*.txt"):
            if path.stem in stems:
                return path
    return clip_path(name) if name in CATALOGUE and is_biped(character) else None


def _is_installed(path: Path) -> bool:
    return any(folder.resolve() in path.resolve().parents for folder in installed_data())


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
