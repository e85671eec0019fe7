"""The transformations of `tf.contrib.data` that became methods of a dataset."""

from __future__ import annotations

from typing import Any, Callable

from tensorflow.compat import v1

__all__ = [
    "batch_and_drop_remainder",
    "padded_batch_and_drop_remainder",
    "reduce_dataset",
    "sliding_window_batch",
    "sloppy_interleave",
]
Transformation = Callable[[Any], Any]


def batch_and_drop_remainder(batch_size: int) -> Transformation:
    """Make full batches only."""
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: int, padded_shapes: Any, padding_values: Any = None
) -> Transformation:
    """Make full, padded batches only."""
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, True)


def sliding_window_batch(
    window_size: int,
    stride: int | None = None,
    window_shift: int | None = None,
    window_stride: int = 1,
) -> Transformation:
    """Make a batch of each full window. `stride` is the older name of `window_shift`."""

    def batch(*window: Any) -> Any:
        parts = window[0] if len(window) == 1 else window
        return v1.data.Dataset.zip(parts).batch(window_size)

    shift = stride or window_shift or 1
    return lambda dataset: dataset.window(window_size, shift, window_stride, True).flat_map(batch)


def sloppy_interleave(map_func: Any, cycle_length: int, block_length: int = 1) -> Transformation:
    """Interleave in whichever order the elements are ready."""
    return v1.data.experimental.parallel_interleave(map_func, cycle_length, block_length, True)


def reduce_dataset(dataset: Any, reducer: Any) -> Any:
    """Reduce a dataset to one value."""
    return reducer.finalize_func(dataset.reduce(reducer.init_func(0), reducer.reduce_func))
