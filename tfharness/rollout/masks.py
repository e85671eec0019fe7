"""Action masks, which say which choices are legal.

A mask is a row of booleans: one for each value of the first choice, then of the second, and so
on. So it is `n` wide for `Discrete(n)`, and `sum(nvec)` wide for a `MultiDiscrete`.
"""

from __future__ import annotations

from typing import Callable, Mapping, Sequence

import numpy as np

from tfharness.errors import EnvError, SpaceError
from tfharness.rollout.actions import ActionCodec
from tfharness.spaces import Space, Value
from tfharness.system import nest

MASK_KEY = "action_mask"


def flat_mask(mask: Value) -> np.ndarray:
    """Returns one step's mask as a row. It may come in parts, in the order of the choices."""
    if isinstance(mask, Mapping):
        mask = [mask[key] for key in sorted(mask, key=str)]
    if isinstance(mask, (list, tuple)) and not all(np.isscalar(part) for part in mask):
        return np.concatenate([flat_mask(part) for part in mask])
    if mask is None:  # gymnasium's mask for a Box
        return np.zeros(0, bool)
    array = np.asarray(mask)
    if array.dtype.kind not in "biuf":
        raise SpaceError(f"An action mask must be booleans or numbers, not {mask!r:.80}.")
    return array.ravel() > 0


def stack_masks(masks: Sequence[Value] | np.ndarray | None) -> np.ndarray | None:
    """Returns each environment's mask as a row, or None if none has one. None allows all."""
    if masks is None:
        return None
    rows = [None if mask is None else flat_mask(mask) for mask in masks]
    widths = {len(row) for row in rows if row is not None}
    if not widths:
        return None
    if len(widths) > 1:
        raise SpaceError(f"The action masks differ in size: {sorted(widths)}.")
    everything = np.ones(widths.pop(), bool)
    return np.array([everything if row is None else row for row in rows])


class ActionMasks:
    """Finds and checks the masks for one pair of spaces.

    Attributes:
        width: The size of a mask, or 0 if masks aren't used.
        in_observation: Whether the observation is a Dict with an `action_mask`.
    """

    def __init__(self, observation_space: Space, action_space: Space, enabled: bool) -> None:
        self._codec = ActionCodec(action_space)
        self._starts = np.cumsum([0, *self._codec.counts])[:-1]
        self.width = sum(self._codec.counts) if enabled else 0
        parts = observation_space.parts
        self.in_observation = bool(self.width) and isinstance(parts, dict) and MASK_KEY in parts
        if self.in_observation:
            self._space: Space = parts[MASK_KEY]
            self._require_width(sum(leaf.low.size for leaf in self._space.leaves))

    def combine(self, obs: Value, given: np.ndarray | None, rows: int) -> np.ndarray:
        """Returns `[rows, width]`: what both a batch of observations and `given` allow."""
        mask = np.ones((rows, self.width), bool)
        if self.in_observation:
            leaves = self._space.flatten(obs[MASK_KEY])
            mask &= np.concatenate([leaf.reshape(rows, -1) for leaf in leaves], axis=1) > 0
        if given is not None and self.width:
            self._require_width(given.shape[1])
            mask &= given
        return mask

    def require_legal_action(self, mask: np.ndarray, when: Callable[[int], str]) -> None:
        """Raises an `EnvError` if a row leaves a choice no value. `when(row)` says where."""
        if mask.all():
            return
        stuck = np.argwhere(~np.logical_or.reduceat(mask, self._starts, axis=1))
        if len(stuck):
            row, choice = stuck[0]
            which = f" for choice {choice}" if len(self._starts) > 1 else ""
            raise EnvError(
                f"The action mask allows nothing{which} {when(int(row))}. Allow at least one "
                "action, or end the episode."
            )

    def make_legal(self, action: Value, mask: np.ndarray, rng: np.random.RandomState) -> Value:
        """Returns one action with each illegal choice drawn again, among the legal ones."""
        if mask.all():
            return action
        space = self._codec.space
        continuous, choices = self._codec.encode(nest.take(action, None))
        for index, allowed in enumerate(np.split(mask, self._starts[1:])):
            if not allowed[choices[0, index]]:
                choices[0, index] = rng.choice(np.flatnonzero(allowed))
        redrawn = space.flatten(nest.take(self._codec.decode(continuous, choices), 0))
        return space.unflatten(
            new if leaf.discrete else old
            for leaf, old, new in zip(space.leaves, space.flatten(action), redrawn)
        )

    def _require_width(self, width: int) -> None:
        if width != self.width:
            raise SpaceError(
                f"The action mask has {width} values, but {self._codec.space} needs {self.width}: "
                "one for each value of each choice. Correct it, or set use_action_mask=False."
            )
