"""Recurrent cells. Each is called as `cell(x, state) -> (y, state)`, and has a `state_size`."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from tfharness.errors import ConfigError, check_integer
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.initializers import fan_in_uniform
from tfharness.graph.layers import Module, project
from tfharness.graph.products import with_gradient
from tfharness.graph.scope import GraphScope

#: A cell of ours, of TF 1 or of Keras; any other with a flat state; or a list of them to stack.
Cell = Any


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
        rng = self._stream()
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
        with self._adding_ops():
            h, c = tf.split(state, 2, axis=1)
            h, c, _ = _advance(self.project(inputs) + tf.matmul(h, self.recurrent_kernel), c)
            return h, tf.concat([h, c], axis=1)

    def project(self, inputs: Tensor) -> Tensor:
        """Map `[..., input_size]` to the inputs' share of the gates, `[..., 4 * units]`."""
        self._check_input(inputs, self.input_size)
        return tf.nn.bias_add(project(inputs, self.kernel), self.bias)

    def over_time(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return every h and c for `[batch, time, input_size]`, after the first state's.

        TensorFlow's own gradient would transpose the kernel, and make a gradient for it, at each
        step. Doing both once makes an update twice as fast. `time` must be a fixed number.
        """
        with self._adding_ops():
            projected, kernel = self.project(inputs), tf.convert_to_tensor(self.recurrent_kernel)
            states, steps = [tf.split(state, 2, axis=1)], []
            for step in tf.unstack(projected, axis=1):
                h, c, parts = _advance(step + tf.matmul(states[-1][0], kernel), states[-1][1])
                states.append((h, c))
                steps.append(parts)
            hs, cs = (tf.stack(part, axis=1) for part in zip(*states))

        def gradient(grad_hs: Tensor, grad_cs: Tensor) -> tuple[Tensor, ...]:
            # Without `ensure_shape`, the graph optimizer would transpose in each product again.
            transposed = tf.ensure_shape(tf.transpose(kernel), [None, None])
            upstream_h, upstream_c = (
                tf.unstack(grad, len(states), axis=1) for grad in (grad_hs, grad_cs)
            )
            grad_h, grad_c, grad_gates = upstream_h[-1], upstream_c[-1], []
            for t in reversed(range(len(steps))):
                grad_gate, grad_c = _step_back(steps[t], states[t][1], grad_h, grad_c)
                grad_h = upstream_h[t] + tf.matmul(grad_gate, transposed)
                grad_c = upstream_c[t] + grad_c
                grad_gates.append(grad_gate)
            grad_projected = tf.stack(grad_gates[::-1], axis=1)
            rows = [
                tf.reshape(x, [-1, x.shape.as_list()[-1]]) for x in (hs[:, :-1], grad_projected)
            ]
            return (
                grad_projected,
                tf.concat([grad_h, grad_c], axis=1),
                tf.matmul(*rows, transpose_a=True),
            )

        every_h, every_c = with_gradient([hs, cs], [projected, state, kernel], gradient)
        return every_h, every_c


class GRUCell(Module):
    """One step of a GRU, as Keras's is on TF 2. Its gates are update, reset and candidate.

    Args:
        scope: where the variables go. Its seed decides the kernels.
        name: the start of the variables' names.
        input_size: the number of features that go in.
        units: the number of features that come out.

    Attributes:
        state_size: `units`. The state is the last output, and all zeros at the start.
        kernel: shape `[input_size, 3 * units]`.
        recurrent_kernel: shape `[units, 3 * units]`.
        bias: shape `[2, 3 * units]`, with a row for each kernel.
        variables: those three.

    Raises:
        ConfigError: a size is below 1.
        ScopeError: the name is taken, or the scope is initialized or closed.
    """

    def __init__(self, scope: GraphScope, name: str, input_size: int, units: int) -> None:
        super().__init__(scope, name)
        self.input_size = check_integer(f"The input size of {name!r}", input_size, 1)
        self.units = self.state_size = check_integer(f"The size of {name!r}", units, 1)
        rng = self._stream()
        self.kernel = self._variable("kernel", fan_in_uniform(rng, input_size, 3 * units, 1.0))
        self.recurrent_kernel = self._variable(
            "recurrent_kernel", fan_in_uniform(rng, units, 3 * units, 0.5)
        )
        # The update gate starts by keeping the state, so that gradients reach back.
        self.bias = self._variable(
            "bias", np.repeat([[1.0, 0.0, 0.0], [0.0, 0.0, 0.0]], units, axis=1)
        )

    def __call__(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output for `inputs` and `state`, and the next state, which is the same."""
        with self._adding_ops():
            self._check_input(inputs, self.input_size)
            new = tf.split(tf.matmul(inputs, self.kernel) + self.bias[0], 3, axis=1)
            old = tf.split(tf.matmul(state, self.recurrent_kernel) + self.bias[1], 3, axis=1)
            keep, reset = tf.sigmoid(new[0] + old[0]), tf.sigmoid(new[1] + old[1])
            h = keep * state + (1 - keep) * tf.tanh(new[2] + reset * old[2])
            return h, h


class CellStack:
    """Cells that feed one another, as one cell. A stack of one gives any cell a flat state.

    Args:
        cells: ours, TF 1's or Keras's, from the input on.

    Attributes:
        state_size: the width of all their states, side by side.

    Raises:
        ConfigError: one of them has no `state_size`.
    """

    def __init__(self, cells: Sequence[Cell]) -> None:
        if not cells or not all(hasattr(cell, "state_size") for cell in cells):
            raise ConfigError(
                f"A cell needs a state_size, and these don't all have one: {cells!r:.200}."
            )
        self._cells = list(cells)
        self._sizes = [[int(size) for size in tf.nest.flatten(cell.state_size)] for cell in cells]
        self.state_size = sum(map(sum, self._sizes))

    def __call__(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the last cell's output for `inputs` and `state`, and the next state."""
        parts = iter(tf.split(state, [size for sizes in self._sizes for size in sizes], axis=1))
        next_parts = []
        for cell, sizes in zip(self._cells, self._sizes):
            own = tf.nest.pack_sequence_as(cell.state_size, [next(parts) for _ in sizes])
            is_keras = hasattr(cell, "call") and not hasattr(cell, "zero_state")
            inputs, own = cell(inputs, [own] if is_keras and not tf.nest.is_nested(own) else own)
            next_parts += tf.nest.flatten(own)
        return inputs, tf.concat(next_parts, axis=1)


def as_cell(cell: Cell) -> Cell:
    """Return `cell` with a flat state."""
    if isinstance(cell, (LSTMCell, GRUCell, CellStack)):
        return cell
    return CellStack(cell if isinstance(cell, (list, tuple)) else [cell])


def _advance(gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, ...]]:
    """The next h and c from the gates before their activations, and what the gradient needs."""
    write, keep, candidate, read = tf.split(gates, 4, axis=1)
    write, keep, candidate, read = (
        tf.sigmoid(write),
        tf.sigmoid(keep),
        tf.tanh(candidate),
        tf.sigmoid(read),
    )
    c = keep * c + write * candidate
    squashed = tf.tanh(c)
    return read * squashed, c, (write, keep, candidate, read, squashed)


def _step_back(
    parts: Sequence[Tensor], c: Tensor, grad_h: Tensor, grad_c: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients of one step's gates and of the `c` before it."""
    write, keep, candidate, read, squashed = parts
    sigmoid, tanh = tf.raw_ops.SigmoidGrad, tf.raw_ops.TanhGrad
    grad_c += tanh(y=squashed, dy=grad_h * read)
    gates = [
        sigmoid(y=write, dy=grad_c * candidate),
        sigmoid(y=keep, dy=grad_c * c),
        tanh(y=candidate, dy=grad_c * write),
        sigmoid(y=read, dy=grad_h * squashed),
    ]
    return tf.concat(gates, axis=1), grad_c * keep
