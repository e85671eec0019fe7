"""The cells of `tf.contrib.rnn` that wrap another."""

from __future__ import annotations

import math
from typing import Any

from tensorflow.compat import v1

from tfharness.tf1.contrib.rnn_parts import Cell, Tensor, Wrapper, linear, width

__all__ = [
    "AttentionCellWrapper",
    "EmbeddingWrapper",
    "HighwayWrapper",
    "InputProjectionWrapper",
    "OutputProjectionWrapper",
]


class OutputProjectionWrapper(Wrapper):
    """Puts a dense layer after a cell."""

    def __init__(
        self, cell: Any, output_size: int, activation: Any = None, reuse: bool | None = None
    ) -> None:
        super().__init__(cell, output_size, reuse)
        self._activation = activation or v1.identity

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Take one step."""
        output, state = self._cell(inputs, state)
        return self._activation(linear(output, self.output_size, True)), state


class InputProjectionWrapper(Wrapper):
    """Puts a dense layer before a cell."""

    def __init__(
        self,
        cell: Any,
        num_proj: int,
        activation: Any = None,
        input_size: int | None = None,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(cell, reuse=reuse)
        self._num_proj, self._activation = num_proj, activation or v1.identity

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Take one step."""
        return self._cell(self._activation(linear(inputs, self._num_proj, True)), state)


class EmbeddingWrapper(Wrapper):
    """Puts an embedding before a cell, which so takes ids."""

    def __init__(
        self,
        cell: Any,
        embedding_classes: int,
        embedding_size: int,
        initializer: Any = None,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(cell, reuse=reuse)
        self._shape, self._initializer = (embedding_classes, embedding_size), initializer

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Take one step."""
        of_variance_1 = v1.random_uniform_initializer(-math.sqrt(3), math.sqrt(3))
        initializer = self._initializer or v1.get_variable_scope().initializer or of_variance_1
        dtype = v1.nest.flatten(state)[0].dtype
        table = v1.get_variable("embedding", list(self._shape), dtype, initializer)
        return self._cell(v1.nn.embedding_lookup(table, v1.reshape(inputs, [-1])), state)


class HighwayWrapper(Wrapper):
    """Mixes a cell's input into its output, through a learned gate."""

    def __init__(
        self, cell: Any, couple_carry_transform_gates: bool = True, carry_bias_init: float = 1.0
    ) -> None:
        super().__init__(cell)
        self._coupled, self._carry_bias = couple_carry_transform_gates, carry_bias_init

    def __call__(self, inputs: Tensor, state: Any, scope: Any = None) -> tuple[Tensor, Any]:
        """Take one step. The gates' variables lie in the caller's scope."""
        outputs, state = self._cell(inputs, state, scope=scope)
        return v1.nest.map_structure(self._mix, inputs, outputs), state

    def _mix(self, x: Tensor, y: Tensor) -> Tensor:
        def gate(name: str, bias: float) -> Tensor:
            w = v1.get_variable(f"{name}_w", [width(x)] * 2)
            b = v1.get_variable(f"{name}_b", [width(x)], initializer=v1.constant_initializer(bias))
            return v1.sigmoid(x @ w + b)

        carry = gate("carry", self._carry_bias)
        return x * carry + y * (
            1 - carry if self._coupled else gate("transform", -self._carry_bias)
        )


class AttentionCellWrapper(Cell):
    """Lets a cell attend to its own last `attn_length` outputs."""

    def __init__(
        self,
        cell: Any,
        attn_length: int,
        attn_size: int | None = None,
        attn_vec_size: int | None = None,
        input_size: int | None = None,
        state_is_tuple: bool = True,
        reuse: bool | None = None,
    ) -> None:
        size = attn_size or cell.output_size
        parts = (cell.state_size, size, size * attn_length)
        super().__init__(parts if state_is_tuple else sum(parts), size, reuse)
        self._cell, self._length, self._input_size = cell, attn_length, input_size
        self._vector_size, self._state_is_tuple = attn_vec_size or size, state_is_tuple

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Take one step."""
        size = self.output_size
        if not self._state_is_tuple:
            state = v1.split(state, [self._cell.state_size, size, size * self._length], 1)
        state, context, past = state
        past = v1.reshape(past, [-1, self._length, size])
        inputs = linear([inputs, context], self._input_size or width(inputs), True)
        output, state = self._cell(inputs, state)
        with v1.variable_scope("attention"):
            w = v1.get_variable("attn_w", [1, 1, size, self._vector_size])
            v = v1.get_variable("attn_v", [self._vector_size])
            query = linear(v1.nest.flatten(state), self._vector_size, True)
            scores = v1.reduce_sum(v * v1.tanh(v1.tensordot(past, w[0, 0], 1) + query[:, None]), 2)
            context = v1.reduce_sum(v1.nn.softmax(scores)[..., None] * past, 1)
        with v1.variable_scope("attn_output_projection"):
            output = linear([output, context], size, True)
        past = v1.reshape(v1.concat([past[:, 1:], output[:, None]], 1), [-1, self._length * size])
        state = (state, context, past)
        return output, state if self._state_is_tuple else v1.concat(state, 1)
