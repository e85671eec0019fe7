"""The network of an actor or a critic: a trunk, an optional LSTM and a linear head."""

from __future__ import annotations

from typing import Callable, Sequence

from tfharness.errors import ConfigError
from tfharness.graph.compat import Tensor, static_shape, tf, v1
from tfharness.graph.layers import MLP, Dense, Module
from tfharness.graph.recurrent import LSTMCell, drop_padding, unroll, zero_padding
from tfharness.graph.scope import GraphScope

#: `network(scope, name, input_size)` returns a function from `[rows, input_size]` to features.
Network = Callable[[GraphScope, str, int], Callable[[Tensor], Tensor]]


def mlp_trunk(hidden_sizes: Sequence[int], activation: str) -> Network:
    """Returns the `Network` that is used when the user gives none."""
    return lambda scope, name, input_size: MLP(
        scope, name, input_size, hidden_sizes, activation, output_activation=activation
    )


class HeadedNetwork(Module):
    """An actor's or a critic's whole network: a trunk, an optional LSTM and a linear head.

    With an LSTM, the head sees the trunk's features too, so memory can only add to them.

    Attributes:
        trainable: The variables that an optimizer should train.
    """

    def __init__(
        self,
        scope: GraphScope,
        name: str,
        input_size: int,
        output_size: int,
        network: Network,
        lstm_size: int = 0,
        output_gain: float = 1.0,
    ) -> None:
        super().__init__(scope, name)
        self.input_size = input_size
        self.state_size = 2 * lstm_size
        with scope.build():
            before = scope.variables
            self._trunk = network(scope, f"{name}/trunk", input_size)
            # Keras makes its variables on the first call, which also shows the trunk's width.
            shape = static_shape(self._features(tf.zeros([1, input_size])))
            if shape is None or len(shape) != 2 or shape[1] is None:
                raise ConfigError(f"network must give features of shape [rows, n], not {shape}.")
            self._cell = LSTMCell(scope, f"{name}/lstm", shape[1], lstm_size) if lstm_size else None
            width = shape[1] + lstm_size
            self._head = Dense(scope, f"{name}/head", width, output_size, gain=output_gain)
            self.variables = [v for key, v in scope.variables.items() if key not in before]
        self.trainable = [variable for variable in self.variables if variable.trainable]

    def step(self, inputs: Tensor, state: Tensor = None) -> tuple[Tensor, Tensor]:
        """The outputs for `[rows, input_size]`, and the next state."""
        features = self._features(inputs)
        if self._cell:
            memory, state = self._cell(features, state)
            features = tf.concat([features, memory], axis=1)
        return self._head(features), state

    def over_sequences(self, inputs: Tensor, state: Tensor, seq_lens: Tensor) -> Tensor:
        """The outputs for the real steps of `[sequences, time, input_size]`, one to a row."""
        assert self._cell is not None
        rows = tf.reshape(zero_padding(inputs, seq_lens), [-1, self.input_size])
        shape = [-1, inputs.shape.as_list()[1], self._cell.input_size]
        features = tf.reshape(self._features(rows), shape)
        memory, _ = unroll(self._cell, features, state, seq_lens)
        return self._head(drop_padding(tf.concat([features, memory], axis=2), seq_lens))

    def _features(self, inputs: Tensor) -> Tensor:
        with v1.variable_scope(self.name, reuse=v1.AUTO_REUSE, use_resource=True):
            return self._trunk(inputs)
