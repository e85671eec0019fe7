"""The statistics of `VecNormalize`, which are saved apart from the model, or forgotten."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Callable

import numpy as np

from tfharness.importers import openai
from tfharness.importers.network import Layer
from tfharness.importers.reading.arrays import numbers
from tfharness.importers.reading.files import (
    ZIP_START,
    Unsupported,
    first_bytes,
    load_pickle,
    read_bytes,
    reading,
)
from tfharness.importers.reading.limits import MAX_SETTINGS_BYTES
from tfharness.importers.reading.pickles import PICKLE_START
from tfharness.importers.reading.records import attributes
from tfharness.importers.spaces import ForeignSpace
from tfharness.system.text import decode

_STATISTICS_FILES = ("obs_rms.pkl", "ob_rms.pkl")
_GENERIC_WORDS = re.compile(r"(vec)?(norm|normalize|normalizer)?|obs?|rms|env|stats|model")


def is_normalizer(path: Path) -> bool:
    """Tell whether a file is a pickled `VecNormalize`, or one of its running statistics."""
    head = first_bytes(path)  # a pickled object starts with the name of its class
    return head.startswith(PICKLE_START) and (b"VecNormalize" in head or b"RunningMeanStd" in head)


def find_normalizer(
    model: Path,
    given: Path | bool | None,
    *,
    may_have_one: bool = True,
    is_of_same_run: Callable[[Path], bool] = lambda other: other.name.isdigit(),
    count_tells: bool = False,
) -> Path | None:
    """Return the normalizer that the user named, or else the model's own, or refuse to guess.

    Args:
        model: The model's file.
        given: The user's file or folder, False for none, or None to look for one.
        may_have_one: Whether observations like the model's are ever normalized.
        is_of_same_run: Tells whether another model in its folder may share its normalizer.
        count_tells: Whether statistics from the model's time grew only if they were applied.
    """
    if given is False:
        return None
    if isinstance(given, Path):
        found = _only_one(given, _normalizers_in(given)) if given.is_dir() else given
        if found is None:
            raise Unsupported(f"{given} holds no VecNormalize or obs_rms.pkl.")
        return found
    own_folder = model.with_suffix("")  # as in the Stable-Baselines zoo
    settings = zoo_settings(model)
    if re.search(r"(?i)norm_obs\W+false", settings):
        return None
    found = _only_one(own_folder, _normalizers_in(own_folder)) if own_folder.is_dir() else None
    found = found or _beside(model, is_of_same_run)
    is_stated = bool(re.search(r"(?im)\bnormalize\b['\"]?\s*[,:]\s*['\"]?(true|\{|dict)", settings))
    if found and not (is_stated or count_tells or b"VecNormalize" in first_bytes(found)):
        raise Unsupported(
            f"{found.name} doesn't say whether its wrapper applied it (norm_obs). If so, pass "
            f"--normalizer {found}; if not, --normalizer none."
        )
    if not found and is_stated:
        raise Unsupported(
            "its config.yml says that it was trained with VecNormalize, whose statistics are "
            "missing. Pass --normalizer FILE."
        )
    # In the zoo's own folder, an agent has its statistics with it or was trained with none.
    is_in_zoo = model.absolute().parent.parent.name == "trained_agents"
    if not (found or settings or is_in_zoo) and may_have_one:
        raise Unsupported(
            "it doesn't say whether it was trained with VecNormalize, and no statistics of its own "
            "are beside it. If it was, pass --normalizer FILE; if not, --normalizer none."
        )
    return found


def read_normalizer(
    path: Path | None, observations: ForeignSpace, settings: str = ""
) -> list[Layer]:
    """Return the filter in a file, or no layer if observations weren't normalized."""
    if path is None:
        return []
    with reading(path):
        if path.exists() and not is_normalizer(path):
            raise Unsupported("it isn't a pickled VecNormalize or obs_rms.pkl.")
        fields = attributes(load_pickle(path))
        statistics = attributes(fields.get("obs_rms") or fields.get("ob_rms")) or fields
        # Statistics that never saw a sample belong to a wrapper that normalized only rewards.
        if not fields.get("norm_obs", True) or statistics["count"] < 1:
            return []
        if observations.space.discrete and not observations.leaves[0].is_binary:
            raise Unsupported("VecNormalize on observations that are choices isn't supported.")
        mean = numbers(statistics["mean"], "the mean")
        variance = numbers(statistics["var"], "the variance")
        stated = re.search(r"clip_obs\W+([\d.]+)", settings)
        clip = (
            fields.get("clip_obs") or fields.get("clipob") or (stated[1] if stated else openai.CLIP)
        )
        # Under a VecFrameStack, the statistics are those of one frame.
        frames = max(observations.space.low.size // mean.size, 1) if mean.ndim == 1 else 1
        mean, variance = np.tile(mean, frames), np.tile(variance, frames)
        epsilon = fields.get("epsilon", openai.EPSILON)
        return [openai.vec_normalize(mean, variance, float(clip), epsilon, frames)]


def zoo_settings(model: Path) -> str:
    """Return the text of the config.yml that the zoo keeps with a model, or ""."""
    path = model.with_suffix("") / "config.yml"
    # It is searched as text, since loading it as YAML would call the classes that it names.
    return decode(read_bytes(path, MAX_SETTINGS_BYTES)) if path.is_file() else ""


def _only_one(folder: Path, found: list[Path]) -> Path | None:
    if len(found) > 1:
        names = ", ".join(path.name for path in found[:5])
        raise Unsupported(f"{folder} has several normalizers: {names}. Pass --normalizer FILE.")
    return found[0] if found else None


def _beside(model: Path, is_of_same_run: Callable[[Path], bool]) -> Path | None:
    """The normalizer that has the model's name, or has no name of its own and no other owner."""
    found = _normalizers_in(model.parent)
    named = [path for path in found if _own_words(path) and _own_words(path) == _own_words(model)]
    if named:
        return _only_one(model.parent, named)
    only = _only_one(model.parent, found)
    if only is None or _own_words(only):
        return None
    others = [path for path in model.parent.iterdir() if path != model and may_be_model(path)]
    return only if all(map(is_of_same_run, others)) else None


def _own_words(path: Path) -> set[str]:
    words = re.findall(r"[a-z0-9]+", path.stem.lower())
    return {word for word in words if not _GENERIC_WORDS.fullmatch(word)}


def may_be_model(path: Path) -> bool:
    """Tell whether a file is a zip or a pickle, and none of those that lie beside a model."""
    is_container = first_bytes(path).startswith((ZIP_START, PICKLE_START))
    is_extra = path.name in ("model_info.pkl", "params.pkl") or path.name.startswith(".")
    return is_container and not is_extra and not is_normalizer(path)


def _normalizers_in(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.iterdir())
        if is_normalizer(path)
        and (b"VecNormalize" in first_bytes(path) or path.name.lower() in _STATISTICS_FILES)
    ]
