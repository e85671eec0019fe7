"""How an observation reaches a network: images as they are, and the rest as normalized columns."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from tfharness.config import PolicyConfig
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


def image_feeds(images: Sequence[Value], prefix: str = "") -> dict[str, Value]:
    """Returns images, or their placeholders, by the names that a function takes them under."""
    return {f"{prefix}image_{index}": image for index, image in enumerate(images)}


class ObservationNormalizer(Normalizer):
    """Normalizes a policy's columns, but for those in the mask `one_hot`. There may be none.

    With no `obs_min_std`, no number in it has a unit. A feature that has never varied has no
    scale to go by, so it reads as 0 until it does.
    """

    def __init__(self, scope: GraphScope, one_hot: np.ndarray, config: PolicyConfig) -> None:
        self.unit_free = config.obs_min_std is None
        self._has_columns = len(one_hot) > 0
        super().__init__(
            scope,
            "obs_norm",
            max(len(one_hot), 1),
            min_std=config.obs_min_std or _SMALLEST_STD,
            clip=config.obs_clip,
            frozen=one_hot,
        )

    def normalize(self, inputs: Tensor) -> Tensor:
        """Returns `[..., size]` inputs with the mean taken off, over their spread, as float32."""
        if not self._has_columns:
            return tf.cast(inputs, tf.float32)
        with self.scope.build():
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
            return tf.clip_by_value(whitened, -self.clip, self.clip)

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
