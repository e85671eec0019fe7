"""An LSTM cell, and its unrolling over padded sequences of explicit length."""

from __future__ import annotations

from typing import Callable

import numpy as np

from tfharness.errors import ConfigError, check_integer
from tfharness.graph.checks import label
from tfharness.graph.compat import Tensor, static_shape, tf, where
from tfharness.graph.initializers import fan_in_uniform
from tfharness.graph.layers import Module, project
from tfharness.graph.scope import GraphScope


class LSTMCell(Module):
    """One step of an LSTM. Its gates are in Keras's order: input, forget, candidate, output.

    Args:
        scope: where the variables go. Its seed decides the kernels.
        name: the start of the variables' names.
        input_size: the number of features that go in.
        units: the number of features that come out.

    Attributes:
        state_size: `2 * units`. A state holds h and then c, and is all zeros at the start.
        kernel: shape `[input_size, 4 * units]`.
        recurrent_kernel: shape `[units, 4 * units]`.
        bias: shape `[4 * units]`.
        variables: those three.

    Raises:
        ConfigError: a size is below 1.
        ScopeError: the name is taken, or the scope is initialized or closed.
    """

    def __init__(self, scope: GraphScope, name: str, input_size: int, units: int) -> None:
        super().__init__(scope, name)
        self.input_size = check_integer(f"The input size of {name!r}", input_size, 1)
        self.units = check_integer(f"The size of {name!r}", units, 1)
        self.state_size = 2 * units
        rng = scope.stream(name)
        self.kernel = self._variable("kernel", fan_in_uniform(rng, input_size, 4 * units, 1.0))
        self.recurrent_kernel = self._variable(
            "recurrent_kernel", fan_in_uniform(rng, units, 4 * units, 0.5)
        )
        # The forget gate starts open, so that gradients reach back from the first update.
        self.bias = self._variable("bias", np.repeat([0.0, 1.0, 0.0, 0.0], units))

    def __call__(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Add the ops for one step.

        Args:
            inputs: shape `[batch, input_size]`.
            state: shape `[batch, state_size]`.

        Returns:
            The output, `[batch, units]`, and the next state.

        Raises:
            ConfigError: `inputs` has another width.
        """
        with self.scope.build():
            h, c = tf.split(state, 2, axis=1)
            h, c = _advance(self.project(inputs) + tf.matmul(h, self.recurrent_kernel), c)
            return h, tf.concat([h, c], axis=1)

    def project(self, inputs: Tensor) -> Tensor:
        """Map `[..., input_size]` to the inputs' share of the gates, `[..., 4 * units]`."""
        self._check_input(inputs, self.input_size)
        return tf.nn.bias_add(project(inputs, self.kernel), self.bias)


def seq_lens_placeholder(scope: GraphScope, max_seq_len: int, name: str = "seq_lens") -> Tensor:
    """Add the input that takes each sequence's length.

    Args:
        scope: where it goes.
        max_seq_len: the length to which sequences are padded.
        name: what feeds and errors call it.

    Returns:
        An int32 placeholder of shape `[batch]`. Feeding it a length that is negative, fractional
        or above `max_seq_len` raises a `FeedError`.

    Raises:
        ConfigError: `max_seq_len` is below 1.
    """
    bounds = (0, check_integer("max_seq_len", max_seq_len, 1))
    return scope.placeholder(name, [None], np.int32, bounds=bounds)


def unroll(
    cell: LSTMCell, inputs: Tensor, state: Tensor, seq_lens: Tensor
) -> tuple[Tensor, Tensor]:
    """Run `cell` over padded sequences.

    Whatever the padding holds, even NaN, reaches no output, state or gradient.

    Args:
        cell: the LSTM.
        inputs: shape `[batch, time, cell.input_size]`, where `time` is a fixed number.
        state: the state before the first step, `[batch, cell.state_size]`.
        seq_lens: each sequence's length, int32 of shape `[batch]`.

    Returns:
        The outputs, `[batch, time, cell.units]`, which are 0 in the padding; and each sequence's
        state after its own last step, `[batch, cell.state_size]`.

    Raises:
        ConfigError: `inputs` has another rank or width, or no fixed `time`.
    """
    shape = static_shape(inputs)
    if shape is None or len(shape) != 3 or shape[1] is None:
        raise ConfigError(
            f"{label(inputs)} has shape {shape}; unroll needs [batch, time, features] with a "
            "fixed time. Pad the sequences to one length and feed their seq_lens."
        )
    with cell.scope.build():
        projected = cell.project(zero_padding(inputs, seq_lens))
        hs, cs = _recur(projected, state, tf.convert_to_tensor(cell.recurrent_kernel))
        last = tf.stack([tf.range(tf.shape(inputs)[0]), seq_lens], axis=1)
        final = tf.concat([tf.gather_nd(hs, last), tf.gather_nd(cs, last)], axis=1)
        return zero_padding(hs[:, 1:], seq_lens), final


def _advance(gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """The next h and c, from the gates before their activations."""
    input_gate, forget_gate, candidate, output_gate = tf.split(gates, 4, axis=1)
    c = tf.sigmoid(forget_gate) * c + tf.sigmoid(input_gate) * tf.tanh(candidate)
    return tf.sigmoid(output_gate) * tf.tanh(c), c


@tf.custom_gradient
def _recur(
    projected: Tensor, state: Tensor, kernel: Tensor
) -> tuple[tuple[Tensor, Tensor], Callable[..., tuple[Tensor, ...]]]:
    """Every h and every c, `[batch, time + 1, units]`, with the first state's in front.

    TensorFlow's own gradient would transpose the kernel, and make a gradient for it, at each
    step. Doing both once makes an update twice as fast.
    """
    states = [tf.split(state, 2, axis=1)]
    gates = []
    for step in tf.unstack(projected, axis=1):
        h, c = states[-1]
        gates.append(step + tf.matmul(h, kernel))
        states.append(_advance(gates[-1], c))
    hs, cs = (tf.stack(part, axis=1) for part in zip(*states))

    def gradient(grad_hs: Tensor, grad_cs: Tensor) -> tuple[Tensor, ...]:
        # Without `ensure_shape`, the graph optimizer would transpose in each product again.
        transposed = tf.ensure_shape(tf.transpose(kernel), [None, None])
        upstream_h = tf.unstack(grad_hs, len(states), axis=1)
        upstream_c = tf.unstack(grad_cs, len(states), axis=1)
        grad_h = upstream_h[-1]
        grad_c = upstream_c[-1]
        grad_gates = []
        for t in reversed(range(len(gates))):
            inputs = [gates[t], states[t][1]]
            grad_gate, grad_c = tf.gradients(
                list(states[t + 1]), inputs, [grad_h, grad_c], stop_gradients=inputs
            )
            grad_h = upstream_h[t] + tf.matmul(grad_gate, transposed)
            grad_c = upstream_c[t] + grad_c
            grad_gates.append(grad_gate)
        grad_projected = tf.stack(grad_gates[::-1], axis=1)
        rows = [tf.reshape(x, [-1, x.shape.as_list()[-1]]) for x in (hs[:, :-1], grad_projected)]
        grad_state = tf.concat([grad_h, grad_c], axis=1)
        return grad_projected, grad_state, tf.matmul(*rows, transpose_a=True)

    return (hs, cs), gradient


def zero_padding(padded: Tensor, seq_lens: Tensor) -> Tensor:
    """`[batch, time, features]` with zeros after each sequence's end."""
    _, time, features = padded.shape.as_list()
    rows = tf.reshape(padded, [-1, features])
    real = tf.reshape(tf.sequence_mask(seq_lens, time), [-1])
    # Unlike a product with a mask, this stops NaN, and refuses lengths for another batch size.
    return tf.reshape(where(real, rows, tf.zeros_like(rows)), [-1, time, features])


def drop_padding(padded: Tensor, seq_lens: Tensor) -> Tensor:
    """The real steps of `[batch, time, features]` as `[steps, features]`, in order."""
    real = tf.sequence_mask(seq_lens, padded.shape.as_list()[1])
    return tf.gather_nd(padded, where(real))
