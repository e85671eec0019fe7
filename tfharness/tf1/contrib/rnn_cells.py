"""The cells of `tf.contrib.rnn`. Each `call` takes an input and a state, and gives both anew."""

from __future__ import annotations

from typing import Any, Callable, Sequence

from tensorflow.compat import v1

from tfharness.tf1.contrib.rnn_parts import Cell, LSTMStateTuple, Tensor, linear, width

__all__ = [
    "Conv1DLSTMCell",
    "Conv2DLSTMCell",
    "Conv3DLSTMCell",
    "ConvLSTMCell",
    "GRUBlockCell",
    "GRUBlockCellV2",
    "IndRNNCell",
    "LSTMBlockCell",
    "LayerNormBasicLSTMCell",
    "NASCell",
    "SRUCell",
    "UGRNNCell",
]
Activation = Callable[[Tensor], Tensor]


class LayerNormBasicLSTMCell(Cell):
    """An LSTM that normalizes each gate and its state, and drops out what it writes."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: int | None = None,
        activation: Activation = v1.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Tensor = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(LSTMStateTuple(num_units, num_units), num_units, reuse)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Take one step."""
        c, h = state
        gates = linear([inputs, h], 4 * self._num_units, False)
        if not self._layer_norm:
            gates += v1.get_variable("bias", [width(gates)], gates.dtype)
        gates = v1.split(gates, 4, 1)
        i, j, f, o = map(self._normalize, gates, ("input", "transform", "forget", "output"))
        written = self._activation(j)
        if not isinstance(self._keep_prob, float) or self._keep_prob < 1:
            written = v1.nn.dropout(written, self._keep_prob, seed=self._seed)
        c = c * v1.sigmoid(f + self._forget_bias) + v1.sigmoid(i) * written
        c = self._normalize(c, "state")
        h = self._activation(c) * v1.sigmoid(o)
        return h, LSTMStateTuple(c, h)

    def _normalize(self, x: Tensor, scope: str) -> Tensor:
        if not self._layer_norm:
            return x
        with v1.variable_scope(scope):
            gamma, beta = (
                v1.get_variable(name, [width(x)], x.dtype, v1.constant_initializer(value))
                for name, value in (("gamma", self._norm_gain), ("beta", self._norm_shift))
            )
        mean, variance = v1.nn.moments(x, [1], keep_dims=True)
        return v1.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-12)


class LSTMBlockCell(v1.nn.rnn_cell.LSTMCell):
    """An `LSTMCell` with the arguments of the one that was a single op."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: bool | None = None,
        name: str = "lstm_cell",
    ) -> None:
        options = dict(forget_bias=forget_bias, reuse=reuse, name=name, dtype=dtype)
        super().__init__(num_units, use_peephole, cell_clip, **options)

    def build(self, input_shape: Any) -> None:
        """Make the variables."""
        units = self._num_units
        self._kernel = self.add_weight("kernel", [int(input_shape[-1]) + units, 4 * units])
        self._bias = self.add_weight("bias", [4 * units], initializer=v1.zeros_initializer())
        self._w_i, self._w_f, self._w_o = (
            self.add_weight(f"w_{gate}_diag", [units]) if self._use_peepholes else 0.0
            for gate in "ifo"
        )
        self.built = True

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Take one step."""
        c, h = state
        i, j, f, o = v1.split(v1.concat([inputs, h], 1) @ self._kernel + self._bias, 4, 1)
        kept = c * v1.sigmoid(f + self._forget_bias + c * self._w_f)
        c = kept + v1.sigmoid(i + c * self._w_i) * v1.tanh(j)
        if self._cell_clip is not None and self._cell_clip > 0:
            # The op's gradient took no notice of the limit.
            c += v1.stop_gradient(v1.clip_by_value(c, -self._cell_clip, self._cell_clip) - c)
        h = v1.tanh(c) * v1.sigmoid(o + c * self._w_o)
        return h, LSTMStateTuple(c, h)


class GRUBlockCell(v1.nn.rnn_cell.GRUCell):
    """A `GRUCell` with the variables' names of the one that was a single op."""

    _NAMES: tuple[str, ...] = ("w_ru", "b_ru", "w_c", "b_c")

    def __init__(
        self,
        num_units: int | None = None,
        cell_size: int | None = None,
        reuse: bool | None = None,
        name: str = "gru_cell",
    ) -> None:
        super().__init__(num_units or cell_size, reuse=reuse, name=name)

    def build(self, input_shape: Any) -> None:
        """Make the variables."""
        units = self._num_units
        rows = int(input_shape[-1]) + units
        shapes = ([rows, 2 * units], [2 * units], [rows, units], [units])
        initializers = (None, v1.ones_initializer(), None, v1.zeros_initializer())
        self._gate_kernel, self._gate_bias, self._candidate_kernel, self._candidate_bias = (
            self.add_weight(name, shape, initializer=initializer)
            for name, shape, initializer in zip(self._NAMES, shapes, initializers)
        )
        self.built = True


class GRUBlockCellV2(GRUBlockCell):
    """The same, with the names of `GRUCell`."""

    _NAMES = ("gates/kernel", "gates/bias", "candidate/kernel", "candidate/bias")


class UGRNNCell(Cell):
    """A cell with one gate, which chooses between keeping the state and replacing it."""

    def __init__(
        self,
        num_units: int,
        initializer: Any = None,
        forget_bias: float = 1.0,
        activation: Activation = v1.tanh,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(num_units, num_units, reuse)
        self._initializer, self._forget_bias, self._activation = (
            initializer,
            forget_bias,
            activation,
        )

    def call(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Take one step."""
        both = linear([inputs, state], 2 * self.output_size, True, None, self._initializer)
        gate, candidate = v1.split(both, 2, 1)
        keep = v1.sigmoid(gate + self._forget_bias)
        state = keep * state + (1 - keep) * self._activation(candidate)
        return state, state


class NASCell(Cell):
    """The cell that Zoph and Le's architecture search found."""

    def __init__(
        self,
        num_units: int,
        num_proj: int | None = None,
        use_bias: bool = False,
        reuse: bool | None = None,
        name: str | None = None,
    ) -> None:
        output = num_proj or num_units
        super().__init__(LSTMStateTuple(num_units, output), output, reuse, name)
        self._projects, self._use_bias = num_proj is not None, use_bias

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Take one step."""
        c, h = state
        size = 8 * width(c)
        past = h @ v1.get_variable("recurrent_kernel", [width(h), size], h.dtype)
        present = linear(inputs, size, False)
        if self._use_bias:
            past += v1.get_variable("bias", [size], h.dtype, v1.zeros_initializer())
        sums, products = v1.split(present + past, 8, 1), v1.split(present * past, 8, 1)
        memory = v1.tanh(v1.tanh(v1.sigmoid(sums[0]) * v1.nn.relu(sums[1])) + c)
        c = memory * v1.tanh(v1.sigmoid(sums[2]) + v1.nn.relu(products[3]))
        left = v1.tanh(v1.tanh(sums[4]) * v1.sigmoid(sums[5]))
        right = v1.sigmoid(v1.tanh(sums[6]) + v1.sigmoid(sums[7]))
        h = v1.tanh(c * v1.tanh(left + right))
        if self._projects:
            h @= v1.get_variable("projection_weights", [width(c), self.output_size], h.dtype)
        return h, LSTMStateTuple(c, h)


class _InputOnlyCell(v1.nn.rnn_cell.BasicRNNCell):
    """The base of cells whose matrices multiply only the input."""

    def __init__(
        self,
        num_units: int,
        activation: Activation | None = None,
        reuse: bool | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype)


class SRUCell(_InputOnlyCell):
    """The simple recurrent unit, whose gates don't depend on the state."""

    def build(self, input_shape: Any) -> None:
        """Make the variables."""
        units = self._num_units
        self._kernel = self.add_weight("kernel", [int(input_shape[-1]), 4 * units])
        self._bias = self.add_weight("bias", [2 * units], initializer=v1.zeros_initializer())
        self.built = True

    def call(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Take one step."""
        candidate, forget, reset, passed = v1.split(inputs @ self._kernel, 4, 1)
        forget, reset = v1.split(v1.sigmoid(v1.concat([forget, reset], 1) + self._bias), 2, 1)
        state = forget * state + (1 - forget) * candidate
        return reset * self._activation(state) + (1 - reset) * passed, state


class IndRNNCell(_InputOnlyCell):
    """A cell in which each unit sees only its own past."""

    def build(self, input_shape: Any) -> None:
        """Make the variables."""
        units = self._num_units
        any_sign = v1.random_uniform_initializer(-1, 1)
        self._kernel = self.add_weight("kernel_w", [int(input_shape[-1]), units])
        self._recurrent = self.add_weight("kernel_u", [1, units], initializer=any_sign)
        self._bias = self.add_weight("bias", [units], initializer=v1.zeros_initializer())
        self.built = True

    def call(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Take one step."""
        state = self._activation(inputs @ self._kernel + state * self._recurrent + self._bias)
        return state, state


class ConvLSTMCell(Cell):
    """An LSTM over pictures or other grids, whose gates are convolutions."""

    def __init__(
        self,
        conv_ndims: int,
        input_shape: Sequence[int],
        output_channels: int,
        kernel_shape: Sequence[int],
        use_bias: bool = True,
        skip_connection: bool = False,
        forget_bias: float = 1.0,
        initializers: Any = None,
        name: str = "conv_lstm_cell",
    ) -> None:
        *grid, channels = input_shape
        if conv_ndims != len(grid):
            raise ValueError(f"Invalid input_shape {input_shape} for conv_ndims={conv_ndims}.")
        state = v1.TensorShape([*grid, output_channels])
        output = v1.TensorShape([*grid, output_channels + channels * skip_connection])
        super().__init__(LSTMStateTuple(state, state), output, name=name)
        self._kernel_shape, self._use_bias = tuple(kernel_shape), use_bias
        self._skip_connection, self._forget_bias = skip_connection, forget_bias

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Take one step."""
        c, h = state
        x, size = v1.concat([inputs, h], -1), 4 * width(c)
        kernel = v1.get_variable("kernel", [*self._kernel_shape, width(x), size], x.dtype)
        gates = v1.nn.convolution(x, kernel, "SAME")
        if self._use_bias:
            gates += v1.get_variable("biases", [size], x.dtype, v1.zeros_initializer())
        i, j, f, o = v1.split(gates, 4, -1)
        c = v1.sigmoid(f + self._forget_bias) * c + v1.sigmoid(i) * v1.tanh(j)
        h = v1.tanh(c) * v1.sigmoid(o)
        if self._skip_connection:
            h = v1.concat([h, inputs], -1)
        return h, LSTMStateTuple(c, h)


class Conv1DLSTMCell(ConvLSTMCell):
    """A convolutional LSTM over one axis."""

    def __init__(self, name: str = "conv_1d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(conv_ndims=1, name=name, **kwargs)


class Conv2DLSTMCell(ConvLSTMCell):
    """A convolutional LSTM over two axes."""

    def __init__(self, name: str = "conv_2d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(conv_ndims=2, name=name, **kwargs)


class Conv3DLSTMCell(ConvLSTMCell):
    """A convolutional LSTM over three axes."""

    def __init__(self, name: str = "conv_3d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(conv_ndims=3, name=name, **kwargs)
