"""Action masks, which say which choices are legal.

A mask is a row of booleans: one for each value of the first choice, then of the second, and so
on. So it is `n` wide for `Discrete(n)`, and `sum(nvec)` wide for a `MultiDiscrete`. Users give
a Dict's choices in that space's own order, and networks have them with the keys sorted.
"""

from __future__ import annotations

from typing import Any, Callable, Mapping, Sequence

import numpy as np

from tfharness.errors import EnvError, SpaceError
from tfharness.rollout.actions import ActionCodec
from tfharness.spaces import Space, Value
from tfharness.system import nest

MASK_KEY = "action_mask"
#: Stands for the mask of an environment that gives one at each step, and none at the start.
MISSING_AT_RESET = np.zeros(0, bool)


def flat_mask(mask: Value, space: Space) -> np.ndarray:
    """Returns one step's mask as a row. It may come in parts, as the action `space` has them."""
    row = _as_row(mask, space)
    if row.dtype != bool and len(row) > 2 and np.array_equal(row, np.arange(len(row))):
        raise SpaceError(f"The action mask {row} lists values. Give a boolean for each value.")
    return row > 0


def stack_masks(masks: Sequence[Value] | np.ndarray | None) -> np.ndarray | None:
    """Returns each environment's flat mask as a row, or None if none has one. None allows all."""
    if masks is None or all(mask is None for mask in masks):
        return None
    rows = [None if mask is None else np.ravel(mask) > 0 for mask in masks]
    widths = {len(row) for row in rows if row is not None}
    if 0 in widths:
        return np.tile(MISSING_AT_RESET, (len(rows), 1))
    if len(widths) > 1:
        raise SpaceError(f"The action masks differ in size: {sorted(widths)}.")
    everything = np.ones(widths.pop(), bool)
    return np.array([everything if row is None else row for row in rows])


class ActionMasks:
    """Finds and checks the masks for one pair of spaces.

    Attributes:
        width: The size of a mask, or 0 if masks aren't used.
        in_observation: Whether the observation is a Dict with an `action_mask`.
        columns: For each value in a network's order, its place in a user's flat mask.
        observed_columns: Its place in the observation's mask, with the leaves side by side.
    """

    def __init__(self, observation_space: Space, action_space: Space, enabled: bool) -> None:
        self._codec = ActionCodec(action_space)
        self._starts = np.cumsum([0, *self._codec.counts])[:-1]
        self.width = sum(self._codec.counts) if enabled else 0
        self.columns = _own_order(action_space)[: self.width]
        self._network_columns = np.argsort(self.columns)
        parts = observation_space.parts
        self.in_observation = bool(self.width) and isinstance(parts, dict) and MASK_KEY in parts
        if self.in_observation:
            self._space: Space = parts[MASK_KEY]
            places = _as_row(_numbered(self._space, lambda leaf: leaf.low.size), action_space)
            self._require_width(len(places))
            self.observed_columns = places[self.columns]

    def combine(self, obs: Value, given: np.ndarray | None, rows: int) -> np.ndarray:
        """Returns what a batch of observations and `given` both allow, in a network's order."""
        mask = np.ones((rows, self.width), bool)
        if self.in_observation:
            leaves = [leaf.reshape(rows, -1) for leaf in self._space.flatten(obs[MASK_KEY])]
            mask &= np.concatenate(leaves, axis=1)[:, self.observed_columns] > 0
        if given is None or not self.width or (self.in_observation and not given.shape[1]):
            return mask
        if not given.shape[1]:
            raise EnvError(
                "step() gives an action mask and reset() doesn't, so an episode's first action may "
                "be illegal. Return it in reset's info too, or give the environment an "
                "action_masks() method."
            )
        self._require_width(given.shape[1])
        return mask & given[:, self.columns]

    def in_own_order(self, values: np.ndarray) -> np.ndarray:
        """Returns a mask, or anything as wide, from a network's order in a user's."""
        return values.take(self._network_columns, -1) if self.width else values

    def require_legal_action(self, mask: np.ndarray, when: Callable[[int], str]) -> None:
        """Raises an `EnvError` if a row leaves a choice no value. `when(row)` says where."""
        if nest.all_true(mask):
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
        if nest.all_true(mask):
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


class MaskRelay:
    """Checks an environment's masks, and hands them to any policy, in the order that it expects."""

    def __init__(self, policy: Any, observation_space: Space, action_space: Space) -> None:
        self._given = ActionMasks(observation_space, action_space, policy.takes_mask)
        self._taken = getattr(policy, "masks", None)
        self._always = getattr(policy, "mask_source", None) == "environment"

    def for_policy(
        self, obs: Value, given: np.ndarray | None, rows: int, when: Callable[[int], str]
    ) -> np.ndarray | None:
        """Returns the policy's `mask` argument for a batch. `when(row)` is for an error."""
        legal = self._given.combine(obs, given, rows)
        self._given.require_legal_action(legal, when)
        if not self._given.width or (given is None and not self._always):
            return None
        return (self._taken if isinstance(self._taken, ActionMasks) else self._given).in_own_order(
            legal
        )


def _own_order(space: Space) -> np.ndarray:
    return np.argsort(_as_row(_numbered(space, lambda leaf: int(leaf.counts.sum())), space))


def _numbered(space: Space, size: Callable[[Space], int]) -> Value:
    """Consecutive numbers for the leaves, of which each gets `size(leaf)`."""
    ends = np.cumsum([size(leaf) for leaf in space.leaves])
    return space.unflatten(np.split(np.arange(ends[-1]), ends[:-1]))


def _as_row(mask: Value, space: Space) -> np.ndarray:
    """The numbers of a mask in the space's own order."""
    if mask is None:  # gymnasium's mask for a Box
        return np.zeros(0, bool)
    parts = [space.parts[key] for key in space.order] if space.order else space.parts or ()
    if isinstance(mask, Mapping):
        mask = _by_key(mask, space)
    if isinstance(mask, (list, tuple)) and not all(np.isscalar(part) for part in mask):
        if len(parts) != len(mask):
            parts = [part for part in parts if _has_choices(part)]
        spaces = parts if len(parts) == len(mask) else [Space()] * len(mask)
        return np.concatenate([_as_row(item, part) for item, part in zip(mask, spaces)])
    array = np.asarray(mask)
    if array.dtype.kind not in "biuf":
        raise SpaceError(f"An action mask must be booleans or numbers, not {mask!r:.80}.")
    return array.ravel()


def _by_key(mask: Mapping[Any, Value], space: Space) -> list[Value]:
    """A dict's parts in order. Its keys are the action's, or a choice's values, or places."""
    if space.order:
        needed = {key for key in space.order if _has_choices(space.parts[key])}
        if needed <= mask.keys() <= set(space.order):
            return [mask.get(key) for key in space.order]
    else:
        first = int(space.low) if space.discrete and not space.shape else 0
        for keys in (
            range(first, first + len(mask)),
            list(map(str, range(first, first + len(mask)))),
        ):
            if mask.keys() == set(keys):
                return [mask[key] for key in keys]
    raise SpaceError(
        f"The action mask has the keys {list(mask)!r:.80}, which don't say what they mean for "
        f"{space}. Give a list of booleans, one for each value of each choice."
    )


def _has_choices(space: Space) -> bool:
    return any(leaf.discrete for leaf in space.leaves)
