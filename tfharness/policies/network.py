"""The network of an actor or a critic: a trunk, an optional LSTM and a linear head."""

from __future__ import annotations

import inspect
from typing import Callable, Sequence

from tfharness.errors import ConfigError
from tfharness.graph.cells import Cell, LSTMCell, as_cell
from tfharness.graph.compat import Operation, Tensor, Variable, names, static_shape, tf, v1, where
from tfharness.graph.layers import MLP, Dense, Module
from tfharness.graph.losses import LossFinder, collected
from tfharness.graph.recurrent import unroll
from tfharness.graph.scope import GraphScope
from tfharness.spaces import Value

#: `network(scope, name, input_size)` returns a function from `[rows, input_size]` to features.
Network = Callable[[GraphScope, str, int], Callable[..., Tensor]]

#: `cell(scope, name, input_size, units)` returns a recurrent cell.
CellFactory = Callable[[GraphScope, str, int, int], Cell]

_ASSIGNMENTS = {"Assign", "AssignAdd", "AssignSub"}


def mlp_trunk(hidden_sizes: Sequence[int], activation: str) -> Network:
    """Returns the `Network` that is used when the user gives none."""
    return lambda scope, name, input_size: MLP(
        scope, name, input_size, hidden_sizes, activation, output_activation=activation
    )


class UserLayers:
    """Calls the function that a `network` or an `encoder` returned, and checks its result.

    A function with a `training` argument, as Keras layers have, gets True in updates. Whatever
    it then assigns, such as BatchNorm's statistics, is assigned whenever its result is computed.

    Attributes:
        takes_flag: Whether the function has a `training` argument.
        penalty: The sum of the losses that count for the last call, such as regularizers, or None.
    """

    def __init__(self, name: str, argument: str, make: Callable[[], Callable[..., Tensor]]) -> None:
        known = set(names(collected()))
        function = make()
        self._losses = LossFinder([loss for loss in collected() if loss.name not in known])
        if not callable(function):
            raise ConfigError(f"{argument} must return a function, not {function!r}.")
        self._name = name
        self._argument = argument
        self._function = function
        self._assigns = False
        parameters = inspect.signature(getattr(function, "call", function)).parameters
        self.takes_flag = "training" in parameters

    def __call__(self, inputs: Value, training: bool) -> Tensor:
        """Returns the function's features, `[rows, n]`."""
        graph = v1.get_default_graph()
        first_new_op = len(graph.get_operations()) if training else None
        flag = {"training": training} if self.takes_flag else {}
        with v1.variable_scope(self._name, reuse=v1.AUTO_REUSE, use_resource=True):
            features, self.penalty = self._losses.call(self._function, inputs, **flag)
        shape = static_shape(features)
        if shape is None or len(shape) != 2 or shape[1] is None:
            raise ConfigError(
                f"{self._argument} must give features of shape [rows, n], not {shape}."
            )
        new_ops = graph.get_operations()[first_new_op:] if training else []
        updates = [op for op in new_ops if _always_assigns(op)]
        if not updates:
            return features
        self._assigns = True
        with tf.control_dependencies(updates):
            return tf.identity(features)

    def require_moving_statistics(self, variables: Sequence[Variable]) -> None:
        """Raises a `ConfigError` for a BatchNorm among `variables` that no update would reach."""
        trained = {variable.name.rpartition("/")[0] for variable in variables if variable.trainable}
        for variable in variables:
            layer, _, part = variable.name.rpartition("/")
            if part.startswith("moving_mean") and layer in trained and not self._assigns:
                raise ConfigError(
                    f"The BatchNorm {layer!r} would never update its statistics. Give the function "
                    f"that {self._argument} returns a `training` argument, and pass that on to the "
                    "layer."
                )


class HeadedNetwork(Module):
    """An actor's or a critic's whole network: a trunk, an optional LSTM and a linear head.

    With an LSTM, the head sees the trunk's features too, so memory can only add to them.

    Attributes:
        layers: The trunk.
        trainable: The variables that an optimizer should train.
        head: The last layer.
        head_inputs: What the head got in the last call.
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
        cell: CellFactory | None = None,
    ) -> None:
        super().__init__(scope, name)
        self.input_size = input_size
        self.state_size = 0
        self._cell = None
        with scope.build():
            before = scope.variables
            self.layers = UserLayers(
                name, "network", lambda: network(scope, f"{name}/trunk", input_size)
            )
            # Keras makes its variables on the first call, which also shows the trunk's width.
            width = self.layers(tf.zeros([1, input_size]), training=False).shape.as_list()[1]
            if lstm_size:
                self._cell = as_cell((cell or LSTMCell)(scope, f"{name}/lstm", width, lstm_size))
                self.state_size = self._cell.state_size
                zeros = tf.zeros([1, width]), tf.zeros([1, self.state_size])
                with v1.variable_scope(name):  # for a cell that makes its variables in a call
                    width += self._cell(*zeros)[0].shape.as_list()[1]
            self.head = Dense(scope, f"{name}/head", width, output_size, gain=output_gain)
            self.variables = [v for key, v in scope.variables.items() if key not in before]
        self.trainable = [variable for variable in self.variables if variable.trainable]

    def step(
        self, inputs: Tensor, state: Tensor = None, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Returns the outputs for `[rows, input_size]`, and the next state."""
        features = self.layers(inputs, training)
        if self._cell:
            memory, state = self._cell(features, state)
            features = tf.concat([features, memory], axis=1)
        self.head_inputs = features
        return self.head(features), state

    def over_sequences(
        self, inputs: Tensor, state: Tensor, seq_lens: Tensor, max_seq_len: int, training: bool
    ) -> Tensor:
        """Returns the outputs for the steps of several sequences, which follow one another.

        Only the LSTM sees padding, so no statistic of the trunk's can count it.
        """
        assert self._cell is not None
        features = self.layers(inputs, training)
        places = tf.cast(where(tf.sequence_mask(seq_lens, max_seq_len)), tf.int32)
        shape = [tf.shape(seq_lens)[0], max_seq_len, features.shape.as_list()[1]]
        padded = tf.scatter_nd(places, features, shape)
        padded.set_shape([None, *shape[1:]])
        memory, _ = unroll(self._cell, padded, state, seq_lens)
        self.head_inputs = tf.concat([features, tf.gather_nd(memory, places)], axis=1)
        return self.head(self.head_inputs)


def _always_assigns(op: Operation) -> bool:
    """One in a branch of TF 1's `cond` doesn't count: waiting for it could mean no result."""
    is_assignment = op.type.replace("VariableOp", "") in _ASSIGNMENTS
    return is_assignment and not op.inputs[0].op.type.endswith("Switch")
