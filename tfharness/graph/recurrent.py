"""Running a cell over padded sequences of explicit length."""

from __future__ import annotations

import contextlib

import numpy as np

from tfharness.errors import ConfigError, check_integer
from tfharness.graph.cells import Cell, LSTMCell, as_cell
from tfharness.graph.checks import label
from tfharness.graph.compat import Tensor, static_shape, tf, v1, where, without_deprecation_notices
from tfharness.graph.layers import Module
from tfharness.graph.scope import GraphScope

#: Up to this many steps of an LSTM are written out, which runs faster than a loop.
_MOST_WRITTEN_OUT = 64


def seq_lens_placeholder(
    scope: GraphScope, max_seq_len: int | None = None, name: str = "seq_lens"
) -> Tensor:
    """Add the input that takes each sequence's length.

    Args:
        scope: where it goes.
        max_seq_len: the length to which sequences are padded, or None if that varies.
        name: what feeds and errors call it.

    Returns:
        An int32 placeholder of shape `[batch]`. Feeding it a length that is negative, fractional
        or above `max_seq_len` raises a `FeedError`.

    Raises:
        ConfigError: `max_seq_len` is below 1.
    """
    bounds = (0, np.inf if max_seq_len is None else check_integer("max_seq_len", max_seq_len, 1))
    return scope.placeholder(name, [None], np.int32, bounds=bounds)


def unroll(cell: Cell, inputs: Tensor, state: Tensor, seq_lens: Tensor) -> tuple[Tensor, Tensor]:
    """Run `cell` over padded sequences.

    Whatever the padding holds, even NaN, reaches no output, state or gradient.

    Args:
        cell: anything with a `state_size` that is called as `cell(x, state) -> (y, state)`; a cell
            of TF 1 or of Keras, whose states are then side by side; or a list of cells to stack.
        inputs: shape `[batch, time, features]`. The `time` may be left open.
        state: the state before the first step, `[batch, cell.state_size]`.
        seq_lens: each sequence's length, int32 of shape `[batch]`.

    Returns:
        The outputs, `[batch, time, units]`, which are 0 in the padding; and each sequence's
        state after its own last step, `[batch, cell.state_size]`.

    Raises:
        ConfigError: `inputs` has another rank or width.
    """
    shape = static_shape(inputs)
    if shape is None or len(shape) != 3 or shape[2] is None:
        raise ConfigError(
            f"{label(inputs)} has shape {shape}; unroll needs [batch, time, features]. Pad the "
            "sequences to one length and feed their seq_lens."
        )
    with cell.scope.build() if isinstance(cell, Module) else contextlib.nullcontext():
        inputs = zero_padding(inputs, seq_lens)
        if type(cell) is not LSTMCell or not 0 < (shape[1] or 0) <= _MOST_WRITTEN_OUT:
            return _in_a_loop(as_cell(cell), inputs, state, seq_lens)
        hs, cs = cell.over_time(inputs, tf.convert_to_tensor(state))
        last = tf.stack([tf.range(tf.shape(inputs)[0]), seq_lens], axis=1)
        final = tf.concat([tf.gather_nd(hs, last), tf.gather_nd(cs, last)], axis=1)
        return zero_padding(hs[:, 1:], seq_lens), final


def _in_a_loop(
    cell: Cell, inputs: Tensor, state: Tensor, seq_lens: Tensor
) -> tuple[Tensor, Tensor]:
    # Outside the loop: a first call may make variables, and a v1 cell keeps the second's graph.
    for _ in range(2):
        first = cell(inputs[:, 0], state)[0]

    def step(before: tuple[Tensor, Tensor], now: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        output, after = cell(now[0], before[1])
        after = where(now[1] < seq_lens, after, before[1])
        return tf.ensure_shape(output, first.shape), tf.ensure_shape(after, before[1].shape)

    time = tf.shape(inputs)[1]
    with tf.control_dependencies(
        [v1.assert_less_equal(seq_lens, time, message="A sequence is longer than the inputs.")]
    ):
        by_time = tf.transpose(inputs, [1, 0, 2]), tf.range(time)
    with without_deprecation_notices():
        outputs, states = tf.scan(
            step, by_time, (tf.zeros_like(first), tf.convert_to_tensor(state))
        )
    return zero_padding(tf.transpose(outputs, [1, 0, 2]), seq_lens), states[-1]


def zero_padding(padded: Tensor, seq_lens: Tensor) -> Tensor:
    """`[batch, time, features]` with zeros after each sequence's end."""
    _, time, features = padded.shape.as_list()
    steps = time or tf.shape(padded)[1]
    rows = tf.reshape(padded, [-1, features])
    real = tf.reshape(tf.sequence_mask(seq_lens, steps), [-1])
    # Unlike a product with a mask, this stops NaN, and refuses lengths for another batch size.
    return tf.reshape(where(real, rows, tf.zeros_like(rows)), [-1, steps, features])


def drop_padding(padded: Tensor, seq_lens: Tensor) -> Tensor:
    """The real steps of `[batch, time, features]` as `[steps, features]`, in order."""
    real = tf.sequence_mask(seq_lens, padded.shape.as_list()[1])
    return tf.gather_nd(padded, where(real))
