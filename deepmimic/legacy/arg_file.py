"""pybullet's arg files: `--key value ...`, with `#` comments."""

from __future__ import annotations

import dataclasses
import os
import re
from pathlib import Path
from typing import Iterable, Mapping, Sequence

from deepmimic.assets import installed_data, pybullet_data
from deepmimic.character.humanoid import humanoid
from deepmimic.character.loading import load_character
from deepmimic.character.model import Character
from tfharness.errors import ConfigError, FileError, warn
from tfharness.system.text import MEGABYTE, read_text

#: The one value of each key that describes what we simulate. Any other is refused.
_SUPPORTED = {
    "char_types": "general",
    "char_ctrls": "ct_pd",
    "terrain_file": "plane.txt",
}
_HONOURED = """
    scene motion_file model_files agent_files train_agents output_path fall_contact_bodies
    enable_char_contact_fall time_end_lim_max character_file character_files char_ctrl_files
    sync_char_root_rot
"""
#: Settings of the original C++ simulator, which pybullet's port never reads either.
_UNREAD = """
    num_update_substeps num_sim_substeps world_scale enable_char_soft_contact sync_char_root_pos
    kin_ctrl
"""
_NOT_APPLIED = """
    time_lim_min time_lim_max time_lim_exp time_end_lim_min time_end_lim_exp anneal_samples
    int_output_path enable_root_rot_fail hold_end_frame
"""
KNOWN_KEYS = {*_SUPPORTED, *f"{_HONOURED} {_UNREAD} {_NOT_APPLIED}".split()}
#: How pybullet's arg files name its humanoid. It installs neither file.
_HUMANOID_FILE, _HUMANOID_CONTROLLER = "humanoid3d.txt", "humanoid3d_ctrl.txt"
_TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


@dataclasses.dataclass(frozen=True)
class ArgFile:
    """An arg file whose scene and simulation we support. Its methods raise `FileError`.

    Attributes:
        path: Where it was found.
        values: The words after each key. Keys are in lower case, without their dashes.
    """

    path: Path
    values: Mapping[str, Sequence[str]]

    @classmethod
    def load(cls, name: str, overrides: Mapping[str, Sequence[str]] | None = None) -> ArgFile:
        """Read it by its path, or by the name of one of pybullet's, with or without `args/`."""
        path = _first_existing(
            name, (Path(), *(d / part for d in installed_data() for part in ("", "args")))
        )
        if path is None:
            pybullet_data()  # if it is missing, that is the likely cause
            raise FileError(f"There is no arg file {name!r}, here or among pybullet's.")
        words = []
        for line in read_text(path, MEGABYTE).split("\n"):
            for word in re.findall(r'"[^"]*"|\S+', line):
                if word.startswith(("#", "//")):
                    break
                words.append(word.rstrip(",").strip('"'))
        values, strays = parse_words(filter(None, words))
        if strays or not values:
            raise FileError(f"{path} isn't an arg file: it must start with a --key.")
        arg_file = cls(path, {**values, **(overrides or {})})
        arg_file._check()
        return arg_file

    def text(self, key: str) -> str | None:
        """A key's words as one text, or None if it has none."""
        return " ".join(self.values.get(key, ())) or None

    def flag(self, key: str, default: bool) -> bool:
        """A key that is true or false."""
        text = self.text(key)
        if text is not None and text.lower() not in _TRUTH:
            raise FileError(f"{self.path}: --{key} must be true or false, not {text!r}.")
        return default if text is None else _TRUTH[text.lower()]

    def number(self, key: str) -> float | None:
        """A key that is a number, or None if it is absent."""
        text = self.text(key)
        try:
            return None if text is None else float(text)
        except ValueError:
            raise FileError(f"{self.path}: --{key} must be a number, not {text!r}.") from None

    def find(self, key: str, suffixes: Sequence[str] = ("",)) -> Path | None:
        """The file that a key names: here, beside or above the arg file, or in pybullet's data."""
        folders = Path(), self.path.parent, self.path.absolute().parent.parent, *installed_data()
        name = self.text(key)
        return None if name is None else _first_existing(name, folders, suffixes)

    def require(self, key: str) -> Path:
        """Like `find`, for a file that must exist."""
        path = self.find(key)
        if path is None:
            problem = (
                f"names {self.text(key)}, which doesn't exist" if self.text(key) else "is missing"
            )
            raise FileError(f"{self.path}: --{key} {problem}.")
        return path

    def character(self) -> Character:
        """The character that the file names, with its controller. By default, the humanoid."""
        key = "character_files" if self.text("character_files") else "character_file"
        controller = self._file_name("char_ctrl_files")
        is_stock = self._file_name(key) in ("", _HUMANOID_FILE)
        has_own_gains = bool(controller) and not (
            is_stock and controller == _HUMANOID_CONTROLLER and not self.find("char_ctrl_files")
        )
        if is_stock and self.find(key) is None:
            if controller not in ("", _HUMANOID_CONTROLLER) or has_own_gains:
                raise FileError(
                    f"{self.path}: --char_ctrl_files is {self.text('char_ctrl_files')}, but "
                    f"pybullet's humanoid has only its own {_HUMANOID_CONTROLLER}. Give the "
                    "character's file too."
                )
            return humanoid()
        gains = self.require("char_ctrl_files") if has_own_gains else None
        character = load_character(self.require(key), gains)
        if not (is_stock and character.names == humanoid().names):
            return character
        if not has_own_gains:
            character = character.replace(stiffness=humanoid().stiffness, lags=humanoid().lags)
        # The stock policies and pybullet's own need the built-in one.
        return humanoid() if character.resembles(humanoid()) else character

    def fall_contact_bodies(self, character: Character) -> tuple[int, ...] | None:
        """The links whose touching the floor is a fall, or None if the file doesn't say."""
        if not self.flag("enable_char_contact_fall", True):
            return ()
        if "fall_contact_bodies" not in self.values:
            return None
        words = (self.text("fall_contact_bodies") or "").replace(",", " ").split()
        links = [int(word) if word.isdecimal() and len(word) < 10 else word for word in words]
        try:
            return character.link_indices(links, "fall_contact_bodies")
        except ConfigError as error:
            raise FileError(f"{self.path}: {error}") from None

    def report_ignored(self) -> None:
        """Warn, once, of the keys that would have had an effect in pybullet and have none here."""
        used = {*_SUPPORTED, *f"{_HONOURED} {_UNREAD}".split()}
        ignored = [f"--{key}" for key in self.values if key not in used]
        if ignored:
            warn(f"{self.path.name}: these don't apply here, and are ignored: {' '.join(ignored)}.")

    def _file_name(self, key: str) -> str:
        return re.split(r"[\\/]", self.text(key) or "")[-1].lower()

    def _check(self) -> None:
        scene = (self.text("scene") or "imitate").lower()
        if scene not in ("imitate", "kin_char"):
            raise FileError(
                f"{self.path}: the scene {scene!r} isn't supported; imitate and kin_char are."
            )
        for key, supported in _SUPPORTED.items():
            if self._file_name(key) not in ("", supported):
                raise FileError(
                    f"{self.path}: --{key} is {self.text(key)}, but only {supported} is supported."
                )


def parse_words(words: Iterable[str]) -> tuple[dict[str, list[str]], list[str]]:
    """Each key's values, and the words before the first key. A key's first use wins."""
    values: dict[str, list[str]] = {}
    strays: list[str] = []
    current = strays
    for word in words:
        if word.startswith("--") and len(word) > 2:
            key, _, value = word[2:].partition("=")
            current = [value] if value else []
            values.setdefault(key.lower(), current)
        else:
            current.append(word)
    return values, strays


def _first_existing(
    name: str, folders: Iterable[Path], suffixes: Sequence[str] = ("",)
) -> Path | None:
    for folder in folders:
        for spelling in (name, name.replace("\\", "/")):
            if any(os.path.exists(f"{folder / spelling}{suffix}") for suffix in suffixes):
                return folder / spelling
    return None
