"""The statistics of `VecNormalize`, which are saved apart from the model, or forgotten."""

from __future__ import annotations

import re
from pathlib import Path

from tfharness.errors import warn
from tfharness.importers import openai
from tfharness.importers.network import Layer
from tfharness.importers.reading.arrays import numbers
from tfharness.importers.reading.files import (
    Unsupported,
    first_bytes,
    load_pickle,
    read_bytes,
    reading,
)
from tfharness.importers.reading.limits import MAX_SETTINGS_BYTES
from tfharness.importers.reading.pickles import PICKLE_START
from tfharness.importers.reading.records import attributes
from tfharness.system.text import decode

_STATISTICS_FILES = ("obs_rms.pkl", "ob_rms.pkl")


def is_normalizer(path: Path) -> bool:
    """Tell whether a file is a pickled `VecNormalize`, or one of its running statistics."""
    head = first_bytes(path)  # a pickled object starts with the name of its class
    return head.startswith(PICKLE_START) and (b"VecNormalize" in head or b"RunningMeanStd" in head)


def find_normalizer(model: Path, given: Path | bool | None) -> Path | None:
    """Return the normalizer that the user named, or else the one beside the model.

    Without either, this refuses a model that is known to need one, and warns of any other.
    """
    if given is False:
        return None
    if isinstance(given, Path) and not given.is_dir():
        return given
    own_folder = model.with_suffix("")  # as in the Stable-Baselines zoo
    folders = [given] if isinstance(given, Path) else [own_folder, model.parent]
    for folder in filter(Path.is_dir, folders):
        found = _normalizers_in(folder)
        if len(found) > 1:
            names = ", ".join(path.name for path in found[:5])
            raise Unsupported(f"{folder} has several normalizers: {names}. Pass --normalizer FILE.")
        if found:
            return found[0]
    if given:
        raise Unsupported(f"{given} holds no VecNormalize or obs_rms.pkl.")
    settings = zoo_settings(model)
    if re.search(r"(?im)\bnormalize\b['\"]?\s*[,:]\s*['\"]?(true|\{)", settings):
        raise Unsupported(
            "its config.yml says that it was trained with VecNormalize, whose statistics are "
            "missing. Pass --normalizer FILE."
        )
    if not settings:
        warn(
            f"Found no VecNormalize statistics beside {model}. If it was trained with them, its "
            "actions are wrong: pass --normalizer FILE. If not, pass --normalizer none."
        )
    return None


def read_normalizer(path: Path | None) -> list[Layer]:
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
        mean = numbers(statistics["mean"], "the mean")
        variance = numbers(statistics["var"], "the variance")
        clip = float(fields.get("clip_obs") or fields.get("clipob") or openai.CLIP)
        return [openai.vec_normalize(mean, variance, clip, fields.get("epsilon", openai.EPSILON))]


def zoo_settings(model: Path) -> str:
    """Return the text of the config.yml that the zoo keeps with a model, or ""."""
    path = model.with_suffix("") / "config.yml"
    # It is searched as text, since loading it as YAML would call the classes that it names.
    return decode(read_bytes(path, MAX_SETTINGS_BYTES)) if path.is_file() else ""


def _normalizers_in(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.iterdir())
        if is_normalizer(path)
        and (b"VecNormalize" in first_bytes(path) or path.name.lower() in _STATISTICS_FILES)
    ]
