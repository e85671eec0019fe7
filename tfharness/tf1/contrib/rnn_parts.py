"""What the cells of `tf.contrib` are made from."""

from __future__ import annotations

from typing import Any, Sequence

from tensorflow.compat import v1

Tensor = Any
LSTMStateTuple = v1.nn.rnn_cell.LSTMStateTuple


class Cell(v1.nn.rnn_cell.RNNCell):
    """A cell that makes its variables with `get_variable`, in a scope named after its class."""

    def __init__(
        self, state_size: Any, output_size: Any, reuse: bool | None = None, name: str | None = None
    ) -> None:
        super().__init__(_reuse=reuse, name=name)
        self._sizes = _Sizes(state_size, output_size)

    @property
    def state_size(self) -> Any:
        """The size of each part of the state."""
        return self._sizes.state

    @property
    def output_size(self) -> Any:
        """The size of the output."""
        return self._sizes.output


class _Sizes:
    """Keeps Keras from wrapping the sizes, as it does with a layer's tuples."""

    def __init__(self, state: Any, output: Any) -> None:
        self.state, self.output = state, output


class Wrapper(Cell):
    """A cell around another, with its state."""

    def __init__(self, cell: Any, output_size: Any = None, reuse: bool | None = None) -> None:
        super().__init__(cell.state_size, output_size or cell.output_size, reuse)
        self._cell = cell

    def zero_state(self, batch_size: Tensor, dtype: Any) -> Any:
        """Give the first state of the inner cell."""
        return self._cell.zero_state(batch_size, dtype)


def width(tensor: Tensor) -> int:
    """The size of the last axis, which must be known."""
    return int(tensor.shape[-1])


def linear(
    args: Tensor | Sequence[Tensor],
    output_size: int,
    bias: bool,
    bias_initializer: Any = None,
    kernel_initializer: Any = None,
) -> Tensor:
    """Join the inputs, and apply the variables `kernel` and `bias` of the current scope."""
    x: Tensor = v1.concat(args, 1) if isinstance(args, (list, tuple)) else args
    y = x @ v1.get_variable("kernel", [width(x), output_size], x.dtype, kernel_initializer)
    if not bias:
        return y
    initializer = bias_initializer or v1.zeros_initializer()
    return v1.nn.bias_add(y, v1.get_variable("bias", [output_size], x.dtype, initializer))
