"""A model's settings and variables, from a zip or from either kind of pickle."""

from __future__ import annotations

import base64
from typing import NamedTuple

import numpy as np

from tfharness.importers.network import checked_arrays
from tfharness.importers.reading.arrays import from_npy
from tfharness.importers.reading.files import Unsupported, parse_json, unzip
from tfharness.importers.reading.pickles import read_pickle
from tfharness.importers.reading.records import Data

#: The settings that a zip may hold as pickles and that importing needs.
_PICKLED = ("policy", "policy_kwargs", "observation_space", "action_space", "observation_range")


class Model(NamedTuple):
    """What `model.save` wrote. Before version 2.6 the variables are a list, with no names."""

    settings: dict[str, Data]
    variables: dict[str, np.ndarray] | list[np.ndarray]


def is_pickled_model(content: Data) -> bool:
    """Tell whether a pickle's content is a model of Stable-Baselines."""
    is_pair = isinstance(content, tuple) and len(content) == 2
    return is_pair and isinstance(content[0], dict) and "policy" in content[0]


def from_pickle(content: Data) -> Model:
    """Return the model in a pickle's content."""
    settings, variables = content
    return Model(settings, variables if isinstance(variables, dict) else checked_arrays(variables))


def from_zip(data: bytes) -> Model:
    """Return the model in a zip's bytes."""
    members = unzip(data)
    if "policy.pth" in members:
        raise Unsupported("it is a model of Stable-Baselines3, which uses PyTorch.")
    if not {"data", "parameter_list", "parameters"} <= set(members):
        raise Unsupported("it is a zip, but not a model of Stable-Baselines 2. Unpack it first.")
    settings = dict(parse_json(members["data"]))
    for key in _PICKLED:
        if isinstance(settings.get(key), dict) and ":serialized:" in settings[key]:
            settings[key] = read_pickle(base64.b64decode(settings[key][":serialized:"]))
    files = unzip(members["parameters"])
    arrays = {name: from_npy(file) for name, file in files.items()}
    names = parse_json(members["parameter_list"])
    return Model(settings, {name: arrays[name + ".npy"] for name in names})
