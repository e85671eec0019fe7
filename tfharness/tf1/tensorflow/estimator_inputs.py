"""`tf.estimator.inputs`."""

from __future__ import annotations

from typing import Any, Callable

from tensorflow.compat import v1


def numpy_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Callable[[], Any]:
    """Make an input function that serves arrays, or dicts of them, in batches."""
    if not isinstance(shuffle, bool):
        raise ValueError("shuffle must be given, as True or False.")

    def input_fn() -> Any:
        arrays = x if y is None else (x, y)
        flat = v1.nest.flatten(arrays)
        count = len(flat[0])
        if any(len(array) != count for array in flat):
            raise ValueError(f"The arrays differ in length: {[len(array) for array in flat]}.")
        rows = v1.data.Dataset.range(count)
        rows = (rows.shuffle(count) if shuffle else rows).repeat(num_epochs).batch(batch_size)
        # The arrays stay outside the graph, which can't hold more than 2 GB.
        batch = v1.py_func(
            lambda chosen: [array[chosen] for array in flat],
            [v1.data.make_one_shot_iterator(rows).get_next()],
            [v1.as_dtype(array.dtype) for array in flat],
        )
        for tensor, array in zip(batch, flat):
            tensor.set_shape([batch_size if num_epochs is None else None, *array.shape[1:]])
        return v1.nest.pack_sequence_as(arrays, batch)

    return input_fn
