"""How an observation reaches a network: images as they are, and the rest as normalized columns."""

from __future__ import annotations

from typing import Any, Collection, NamedTuple, Sequence

import numpy as np

from tfharness.config import PolicyConfig
from tfharness.errors import ConfigError
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.normalizer import Normalizer
from tfharness.graph.scope import GraphScope
from tfharness.spaces import Space, Value

#: A spread that is smaller than this share of the mean is only rounding.
_ROUNDING = 1e-12
_SMALLEST_STD = 1e-30
#: A value this many standard deviations from the mean shows that the statistics are out of date.
_STRAYING = 6.0


class Encoded(NamedTuple):
    """A batch of observations, ready to feed.

    Attributes:
        columns: Every leaf but the images, as floats `[rows, n]` with choices one-hot.
        images: Each image, as uint8 `[rows, ...]`.
    """

    columns: np.ndarray
    images: tuple[np.ndarray, ...]


class ObservationLayout:
    """Splits observations into columns and, with `keep_images`, the images among their leaves.

    Attributes:
        image_leaves: The indices of the images in `space.leaves`.
        size: The number of columns.
        dtype: Theirs: float64 if a leaf has more digits than float32, as a timestamp does.
    """

    def __init__(self, space: Space, keep_images: bool) -> None:
        self.space = space
        self.image_leaves = [
            index for index, leaf in enumerate(space.leaves) if keep_images and leaf.is_image
        ]
        self._column_leaves = [
            index for index in range(len(space.leaves)) if index not in self.image_leaves
        ]
        self.size = sum(space.leaves[index].encoded_size for index in self._column_leaves)
        boxes = [leaf for leaf in space.leaves if not leaf.discrete]
        fits = all(np.can_cast(leaf.dtype, np.float32) for leaf in boxes)
        self.dtype: type = np.float32 if fits else np.float64

    def encode(self, batch: Value) -> Encoded:
        """Splits a batch that conforms to the space."""
        if not self.image_leaves:
            return Encoded(self.space.encode(batch, self.dtype), ())
        values = self.space.flatten(batch)
        columns: list[np.ndarray] = [np.zeros((len(values[0]), 0), self.dtype)]
        columns += [self.space.leaves[i].encode(values[i], self.dtype) for i in self._column_leaves]
        images = tuple(np.asarray(values[index], np.uint8) for index in self.image_leaves)
        return Encoded(np.concatenate(columns, axis=1), images)

    def one_hot_mask(self) -> np.ndarray:
        """Returns which columns stand for choices."""
        masks = [self.space.leaves[index].one_hot_mask() for index in self._column_leaves]
        return np.concatenate([np.zeros(0, bool), *masks])

    def column_plan(
        self, exempt_keys: Collection[Any], for_encoder: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns which columns stay as they are, and which share statistics, by a number each.

        An encoder gets each leaf in its own shape. So there a Box from 0 to 1 is taken for a mask,
        and the rows of a matrix for entities, which must stay equal if they are.
        """
        keys = self.space.order
        if not set(exempt_keys) <= set(keys):
            raise ConfigError(
                f"unnormalized_keys has {list(exempt_keys)}, and the observation's keys are {keys}."
            )
        exempt_leaves = [leaf for key in exempt_keys for leaf in self.space.parts[key].leaves]
        exempt, groups, start = [np.zeros(0, bool)], [np.zeros(0, int)], 0
        for leaf in (self.space.leaves[index] for index in self._column_leaves):
            size, is_whole = leaf.encoded_size, for_encoder and not leaf.discrete
            is_mask = is_whole and (leaf.low == 0).all() and (leaf.high == 1).all()
            exempt.append(np.full(size, is_mask or any(leaf is other for other in exempt_leaves)))
            has_entities = (
                is_whole
                and len(leaf.shape) > 1
                and all((bound == bound[0]).all() for bound in (leaf.low, leaf.high))
            )
            groups.append(
                start + np.arange(size) % (size // leaf.shape[0] if has_entities else size)
            )
            start += size
        return np.concatenate(exempt), np.concatenate(groups)

    def image_placeholders(self, scope: GraphScope, prefix: str) -> list[Tensor]:
        """Returns a uint8 placeholder for each image. `image_feeds` names them."""
        return [
            scope.placeholder(f"{prefix}/image_{i}", [None, *self.space.leaves[i].shape], np.uint8)
            for i in self.image_leaves
        ]

    def as_tensors(self, columns: Tensor, images: Sequence[Tensor]) -> Value:
        """Returns the observation in its space's dicts and tuples, as an encoder gets it."""
        leaves, start = [], 0
        remaining_images = iter(images)
        for index, leaf in enumerate(self.space.leaves):
            if index in self.image_leaves:
                brightest = max(int(leaf.high.max()), 1)
                leaves.append(tf.cast(next(remaining_images), tf.float32) * (1 / brightest))
            else:
                own = columns[:, start : start + leaf.encoded_size]
                leaves.append(own if leaf.discrete else tf.reshape(own, [-1, *leaf.shape]))
                start += leaf.encoded_size
        return self.space.unflatten(leaves)


class ObservationInput:
    """The placeholders for a batch of observations, and the values to feed them.

    Attributes:
        tensors: The columns and the images, as a policy's `features` takes them.
        feeds: The same by name.
    """

    def __init__(self, scope: GraphScope, layout: ObservationLayout, name: str) -> None:
        self._layout, self._name = layout, name
        columns = scope.placeholder(f"update/{name}", [None, layout.size], layout.dtype)
        self.tensors = columns, layout.image_placeholders(scope, f"update/{name}_images")
        self.feeds = self._named(*self.tensors)

    def values(self, obs: Value) -> dict[str, np.ndarray]:
        """Returns what to feed for a batch of observations."""
        return self._named(*self._layout.encode(obs))

    def _named(self, columns: Value, images: Sequence[Value]) -> dict[str, Value]:
        return {self._name: columns, **image_feeds(images, f"{self._name}_")}


def image_feeds(images: Sequence[Value], prefix: str = "") -> dict[str, Value]:
    """Returns images, or their placeholders, by the names that a function takes them under."""
    return {f"{prefix}image_{index}": image for index, image in enumerate(images)}


class ObservationNormalizer(Normalizer):
    """Normalizes a policy's columns, but for those in the mask `one_hot`. There may be none.

    With no `obs_min_std`, no number in it has a unit. A feature that has never varied has no
    scale to go by, so it reads as 0 until it does. `plan` is the layout's `column_plan`.

    Attributes:
        unclipped: Which columns pass just as they are.
    """

    def __init__(
        self,
        scope: GraphScope,
        one_hot: np.ndarray,
        config: PolicyConfig,
        plan: tuple[np.ndarray, np.ndarray],
    ) -> None:
        others = np.arange(len(plan[0]), len(one_hot))  # the previous action and reward
        self.unclipped = np.concatenate([plan[0], others < 0])
        self._groups = np.unique(np.concatenate([plan[1], others]), return_inverse=True)[1]
        self.unit_free = config.obs_min_std is None
        self._has_columns = len(one_hot) > 0
        super().__init__(
            scope,
            "obs_norm",
            max(len(one_hot), 1),
            min_std=config.obs_min_std or _SMALLEST_STD,
            clip=config.obs_clip,
            frozen=one_hot | self.unclipped,
        )

    @property
    def divisor(self) -> np.ndarray:
        """What each feature is divided by, which is infinity for one that reads as 0."""
        mean, variance, _ = self._read()
        is_hidden = self.unit_free & (np.sqrt(variance) <= _ROUNDING * np.abs(mean))
        return np.where(is_hidden, np.inf, self.std)

    def normalize(self, inputs: Tensor) -> Tensor:
        """Returns `[..., size]` inputs with the mean taken off, over their spread, as float32."""
        if not self._has_columns:
            return tf.cast(inputs, tf.float32)
        with self._adding_ops():
            mean, variance, _ = self.variables
            std = tf.sqrt(variance)
            centred = tf.cast(inputs - tf.cast(mean, inputs.dtype), tf.float32)
            if self.unit_free:
                has_varied = tf.cast(std > _ROUNDING * tf.abs(mean), std.dtype)
                whitened = centred * tf.cast(
                    has_varied / tf.maximum(std, _SMALLEST_STD), tf.float32
                )
            else:
                whitened = centred / tf.cast(tf.maximum(std, self.min_std), tf.float32)
            if self.clip is None:
                return whitened
            limit = np.where(self.unclipped, np.inf, self.clip).astype(np.float32)
            return tf.minimum(tf.maximum(whitened, -limit), limit)

    def update(self, samples: Value) -> None:
        """Merges in samples of shape `[..., size]`."""
        if self._has_columns:
            super().update(samples)

    def newly_varying(self, rows: np.ndarray) -> np.ndarray:
        """Returns which features have been constant so far, and have another value in `rows`."""
        if not self._has_columns:
            return np.zeros(1, bool)
        mean, variance, _ = self._read()
        rounding = _ROUNDING * np.abs(mean)
        moved = np.abs(rows - mean).max(axis=0) > rounding
        return self.unit_free & ~self.frozen & (np.sqrt(variance) <= rounding) & moved

    def straying(self, rows: np.ndarray) -> np.ndarray:
        """Returns which features are so far from their mean in `rows` that they near the clip."""
        if not self._has_columns:
            return np.zeros(1, bool)
        farthest = np.abs(rows - self.mean).max(axis=0)
        limit = np.maximum(_STRAYING * self.std, _ROUNDING * np.abs(self.mean))
        return ~self.frozen & (farthest > limit)

    def refit(self, rows: np.ndarray, features: np.ndarray) -> None:
        """Gives the features in this mask the statistics of `rows`, and leaves the others."""
        mean, variance, count = self._read()
        self._write(
            np.where(features, rows.mean(axis=0, dtype=float), mean),
            np.where(features, rows.var(axis=0, dtype=float), variance),
            count,
        )

    def _write(self, *values: Any) -> None:
        """Gives the columns of each group the statistics of them all."""
        mean, variance, count = values
        sizes = np.bincount(self._groups)
        if (sizes > 1).any():
            pooled = (np.bincount(self._groups, mean) / sizes)[self._groups]
            spread = np.bincount(self._groups, variance + (mean - pooled) ** 2) / sizes
            mean, variance = pooled, spread[self._groups]
        super()._write(mean, variance, count)
