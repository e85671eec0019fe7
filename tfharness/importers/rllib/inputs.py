"""What RLlib does to an observation before its network sees it: flattening and filtering."""

from __future__ import annotations

import collections
from typing import Any, Mapping

import numpy as np

from tfharness.importers import network
from tfharness.importers.network import Layer
from tfharness.importers.reading.arrays import from_text, numbers
from tfharness.importers.reading.files import Unsupported
from tfharness.importers.reading.records import Data, attributes
from tfharness.importers.rllib.checkpoint import SavedPolicy
from tfharness.importers.spaces import ForeignSpace
from tfharness.spaces import Space, Value

#: RLlib takes whatever has this shape for an Atari's memory.
_RAM_SHAPE = (128,)
#: From this version on, the filter adds 1e-6 to the spread, not 1e-8, and keeps its input's dtype.
_NEW_FILTER = 1, 10


def keys_as_flattened(space: Space, sample: Value) -> list[Any]:
    """Return the order in which a Dict observation was flattened.

    RLlib sorts a plain dict, and takes an `OrderedDict` as it comes. With no `sample` to show which
    the environment gave, it was a plain dict, unless the sorted parts wouldn't fit their places.
    """
    if sample is not None:
        return list(sample) if isinstance(sample, collections.OrderedDict) else list(space.parts)
    places = zip((space.parts[key] for key in space.order), space.parts.values())
    return list(space.parts) if all(_fills(*pair) for pair in places) else space.order


def input_layers(saved: SavedPolicy, observations: ForeignSpace) -> list[Layer]:
    """Return the preprocessor's arithmetic, if it has any, and the `MeanStdFilter`."""
    config, space = saved.config or {}, observations.space
    is_on = not config.get("_disable_preprocessor_api") and config.get("preprocessor_pref", True)
    is_ram = np.concatenate(
        [
            np.full(
                leaf.low.size if is_binary else leaf.encoded_size,
                bool(is_on) and leaf.shape == _RAM_SHAPE and (is_binary or not leaf.discrete),
            )
            for leaf, is_binary in observations.leaves
        ]
    )
    layers = []
    if is_ram.any() or (saved.filter and space.parts is not None):  # which rounds to float32 too
        layers.append(network.observation_filter(128.0 * is_ram, np.where(is_ram, 128.0, 1.0)))
    if saved.filter is None:
        return layers
    is_new = saved.version >= _NEW_FILTER or "no_preprocessor" in saved.filter
    is_as_given = not layers and (observations.leaves[0].is_binary or not space.discrete)
    truncate = is_new and is_as_given and space.dtype.kind != "f"
    if truncate and space.dtype.kind != "i":
        raise Unsupported(f"its MeanStdFilter casts negative numbers back to {space.dtype}.")
    mean, std = _statistics(saved.filter)
    clip = saved.filter["clip"] or np.inf
    last = network.observation_filter(
        network.as_rounded(mean, std, observations)
        if saved.filter["demean"]
        else np.zeros_like(mean),
        std + (1e-6 if is_new else 1e-8) if saved.filter["destd"] else np.ones_like(std),
        -clip,
        clip,
        truncate=truncate,
    )
    return [*layers, last]


def _fills(place: Space, part: Space) -> bool:
    if place.parts is not None or part.parts is not None:
        return place.matches(part)
    return (place.low.size, list(place.counts)) == (part.low.size, list(part.counts))


def _statistics(saved: Mapping[str, Data]) -> tuple[np.ndarray, np.ndarray]:
    running = saved.get("rs") or saved["running_stats"]
    if isinstance(running, list) and len(running) == 1:
        running = running[0]
    fields = attributes(running)
    if saved.get("no_preprocessor") or not fields:
        raise Unsupported("its filter has statistics for each part of the observation.")
    names = ("_n", "_M", "_S") if "_n" in fields else ("num_pushes", "mean_array", "std_array")
    count = float(fields[names[0]])
    mean, squares = (numbers(from_text(fields[name]), "the filter") for name in names[1:])
    if count < 2:
        raise Unsupported("its MeanStdFilter has no statistics: it was saved before it saw any.")
    return mean, np.sqrt(squares / (count - 1))
