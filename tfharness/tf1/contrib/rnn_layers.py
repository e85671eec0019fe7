"""The parts of `tf.contrib.rnn` that take a whole sequence."""

from __future__ import annotations

from typing import Any, Callable, Sequence

from tensorflow.compat import v1

from tfharness.tf1.contrib.rnn_cells import LSTMBlockCell
from tfharness.tf1.contrib.rnn_parts import LSTMStateTuple, Tensor

__all__ = [
    "FusedRNNCell",
    "FusedRNNCellAdaptor",
    "LSTMBlockFusedCell",
    "TimeReversedFusedRNN",
    "stack_bidirectional_dynamic_rnn",
    "stack_bidirectional_rnn",
]


class FusedRNNCell:
    """Something that is called with a whole sequence, `[time, batch, size]` or a list of steps."""

    def __call__(
        self,
        inputs: Any,
        initial_state: Any = None,
        dtype: Any = None,
        sequence_length: Tensor = None,
        scope: Any = None,
    ) -> tuple[Any, Any]:
        """Give the outputs, in the form of the inputs, and the last state."""
        is_list = isinstance(inputs, list)
        sequence = v1.stack(inputs) if is_list else inputs
        outputs, state = self._unroll(sequence, initial_state, dtype, sequence_length, scope)
        return v1.unstack(outputs, len(inputs)) if is_list else outputs, state

    def _unroll(self, inputs: Tensor, state: Any, dtype: Any, lengths: Tensor, scope: Any) -> tuple:
        raise NotImplementedError


class FusedRNNCellAdaptor(FusedRNNCell):
    """Makes one from an ordinary cell."""

    def __init__(self, cell: Any, use_dynamic_rnn: bool = False) -> None:
        self._cell = cell

    def _unroll(self, inputs: Tensor, state: Any, dtype: Any, lengths: Tensor, scope: Any) -> tuple:
        return v1.nn.dynamic_rnn(
            self._cell, inputs, lengths, state, dtype, time_major=True, scope=scope
        )


class TimeReversedFusedRNN(FusedRNNCell):
    """Runs one from the end of each sequence to its start."""

    def __init__(self, cell: FusedRNNCell) -> None:
        self._cell = cell

    def _unroll(self, inputs: Tensor, state: Any, dtype: Any, lengths: Tensor, scope: Any) -> tuple:
        def reverse(x: Tensor) -> Tensor:
            return x[::-1] if lengths is None else v1.reverse_sequence(x, lengths, 0, 1)

        options = dict(initial_state=state, dtype=dtype, sequence_length=lengths, scope=scope)
        outputs, state = self._cell(reverse(inputs), **options)
        return reverse(outputs), state


class LSTMBlockFusedCell(FusedRNNCell):
    """An LSTM over a whole sequence. It takes the arguments of `LSTMBlockCell`."""

    def __init__(
        self, num_units: int, *args: Any, name: str = "lstm_fused_cell", **kwargs: Any
    ) -> None:
        self.num_units = num_units
        self._cell = LSTMBlockCell(num_units, *args, name=name, **kwargs)  # type: ignore[misc]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._cell, name)  # such as its variables

    def _unroll(self, inputs: Tensor, state: Any, dtype: Any, lengths: Tensor, scope: Any) -> tuple:
        if not self._cell.built:  # in the given scope, and not in the one of the loop
            zeros = self._cell.zero_state(v1.shape(inputs)[1], inputs.dtype)
            self._cell(inputs[0], zeros, scope=scope)
        state = state and LSTMStateTuple(*state)
        return v1.nn.dynamic_rnn(self._cell, inputs, lengths, state, inputs.dtype, time_major=True)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Tensor,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Tensor = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> tuple[Tensor, tuple, tuple]:
    """Stack layers that each see both directions of the one below."""

    def layer(fw: Any, bw: Any, x: Tensor, *states: Any) -> tuple:
        outputs, (last_fw, last_bw) = v1.nn.bidirectional_dynamic_rnn(
            fw, bw, x, sequence_length, *states, dtype, parallel_iterations, swap_memory, time_major
        )
        return v1.concat(outputs, 2), last_fw, last_bw

    return _stack(layer, cells_fw, cells_bw, inputs, initial_states_fw, initial_states_bw, scope)


def stack_bidirectional_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Sequence[Tensor],
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Tensor = None,
    scope: Any = None,
) -> tuple[Any, tuple, tuple]:
    """Do the same over a list of steps."""

    def layer(fw: Any, bw: Any, x: Any, *states: Any) -> tuple:
        scope = v1.get_variable_scope()
        return v1.nn.static_bidirectional_rnn(fw, bw, x, *states, dtype, sequence_length, scope)

    return _stack(layer, cells_fw, cells_bw, inputs, initial_states_fw, initial_states_bw, scope)


def _stack(
    layer: Callable[..., tuple],
    fws: Any,
    bws: Any,
    x: Any,
    first_fw: Any,
    first_bw: Any,
    scope: Any,
) -> tuple[Any, tuple, tuple]:
    if not fws or len(fws) != len(bws):
        raise ValueError("Forward and backward cells must be lists of one length, and not empty.")
    nothing = [None] * len(fws)
    states = []
    with v1.variable_scope(scope or "stack_bidirectional_rnn"):
        for depth, (fw, bw, *first) in enumerate(
            zip(fws, bws, first_fw or nothing, first_bw or nothing)
        ):
            with v1.variable_scope(f"cell_{depth}"):
                x, *last = layer(fw, bw, x, *first)
            states.append(last)
    last_fw, last_bw = zip(*states)
    return x, last_fw, last_bw
