"""Attention over an encoder's outputs, which are called its memory."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from tensorflow.compat import v1

from tfharness.tf1.contrib.rnn_parts import Tensor, width

__all__ = [
    "AttentionMechanism",
    "AttentionWrapper",
    "AttentionWrapperState",
    "BahdanauAttention",
    "LuongAttention",
    "hardmax",
    "safe_cumprod",
]


class AttentionMechanism:
    """Is called with a query and a state, and gives a weight for each step and the next state."""


class _BaseAttentionMechanism(AttentionMechanism):
    def __init__(
        self,
        query_layer: Any,
        memory: Tensor,
        probability_fn: Any,
        memory_sequence_length: Tensor = None,
        memory_layer: Any = None,
        check_inner_dims_defined: bool = True,
        score_mask_value: Tensor = None,
        custom_key_value_fn: Any = None,
        name: str | None = None,
    ) -> None:
        self.query_layer, self.memory_layer = query_layer, memory_layer
        values = v1.convert_to_tensor(memory)
        self.dtype = values.dtype
        self.batch_size = values.shape[0].value or v1.shape(values)[0]
        self.alignments_size = self.state_size = values.shape[1].value or v1.shape(values)[1]
        mask = None
        if memory_sequence_length is not None:
            mask = v1.sequence_mask(memory_sequence_length, v1.shape(values)[1])
            values = v1.ensure_shape(values * v1.cast(mask, self.dtype)[..., None], values.shape)
        keys = memory_layer(values) if memory_layer else values
        if custom_key_value_fn is not None:
            keys, values = custom_key_value_fn(keys, values)
        self.keys = self._keys = keys
        self.values = self._values = values
        lowest = -np.inf if score_mask_value is None else score_mask_value

        def probabilities(scores: Tensor, previous: Tensor) -> Tensor:
            if mask is not None:
                scores = v1.where(mask, scores, lowest * v1.ones_like(scores))
            return probability_fn(scores, previous)

        self._probability_fn = probabilities

    def initial_alignments(self, batch_size: Tensor, dtype: Any) -> Tensor:
        return v1.zeros([batch_size, self.alignments_size], dtype)

    initial_state = initial_alignments


class LuongAttention(_BaseAttentionMechanism):
    """Scores a step by the product of its key and the query."""

    def __init__(
        self,
        num_units: int,
        memory: Tensor,
        memory_sequence_length: Tensor = None,
        scale: bool = False,
        probability_fn: Any = None,
        score_mask_value: Tensor = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "LuongAttention",
    ) -> None:
        super().__init__(
            None,
            memory,
            lambda scores, previous: (probability_fn or v1.nn.softmax)(scores),
            memory_sequence_length,
            _dense(num_units, "memory_layer", dtype),
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
        )
        self._num_units, self._scale = num_units, scale

    def __call__(self, query: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Weigh the steps."""
        with v1.variable_scope(None, "luong_attention"):
            scores = v1.matmul(query[:, None], self.keys, transpose_b=True)[:, 0]
            if self._scale:
                scores *= v1.get_variable("attention_g", (), query.dtype, v1.ones_initializer())
        alignments = self._probability_fn(scores, state)
        return alignments, alignments


class BahdanauAttention(_BaseAttentionMechanism):
    """Scores a step by a small network over the sum of its key and the query."""

    def __init__(
        self,
        num_units: int,
        memory: Tensor,
        memory_sequence_length: Tensor = None,
        normalize: bool = False,
        probability_fn: Any = None,
        score_mask_value: Tensor = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "BahdanauAttention",
    ) -> None:
        super().__init__(
            _dense(num_units, "query_layer", dtype),
            memory,
            lambda scores, previous: (probability_fn or v1.nn.softmax)(scores),
            memory_sequence_length,
            _dense(num_units, "memory_layer", dtype),
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
        )
        self._num_units, self._normalize = num_units, normalize

    def __call__(self, query: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Weigh the steps."""
        units, dtype = self._num_units, query.dtype
        with v1.variable_scope(None, "bahdanau_attention"):
            hidden = self.keys + self.query_layer(query)[:, None]
            v = v1.get_variable("attention_v", [units], dtype)
            if self._normalize:
                length = v1.constant_initializer(math.sqrt(1 / units))
                gain = v1.get_variable("attention_g", (), dtype, length)
                v = gain * v * v1.rsqrt(v1.reduce_sum(v1.square(v)))
                hidden += v1.get_variable("attention_b", [units], dtype, v1.zeros_initializer())
        alignments = self._probability_fn(v1.reduce_sum(v * v1.tanh(hidden), 2), state)
        return alignments, alignments


class AttentionWrapperState(NamedTuple):
    """The state of an `AttentionWrapper`."""

    cell_state: Any
    attention: Tensor
    time: Tensor
    alignments: Any
    alignment_history: Any
    attention_state: Any

    def clone(self, **kwargs: Any) -> AttentionWrapperState:
        """Give a copy with other parts. They keep the shapes that were known."""

        def with_shape(old: Any, new: Any) -> Any:
            return (
                v1.ensure_shape(new, old.shape) if v1.is_tensor(old) and v1.is_tensor(new) else new
            )

        return v1.nest.map_structure(with_shape, self, self._replace(**kwargs))


class AttentionWrapper(v1.nn.rnn_cell.RNNCell):
    """A cell that attends after each step, with one mechanism or a list of them."""

    def __init__(
        self,
        cell: Any,
        attention_mechanism: Any,
        attention_layer_size: Any = None,
        alignment_history: bool = False,
        cell_input_fn: Any = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: str | None = None,
        attention_layer: Any = None,
        attention_fn: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        self._is_multi = isinstance(attention_mechanism, (list, tuple))
        mechanisms = _listed(attention_mechanism)
        layers = [None] * len(mechanisms) if attention_layer is None else _listed(attention_layer)
        if attention_layer_size is not None:
            sizes = _listed(attention_layer_size)
            layers = [_dense(size, "attention_layer", mechanisms[0].dtype) for size in sizes]
        if len(layers) != len(mechanisms):
            raise ValueError("There must be one attention layer for each mechanism.")
        self._cell, self._attention_mechanisms, self._attention_layers = cell, mechanisms, layers
        self._attention_layer_size = sum(map(self._size_of, mechanisms, layers))
        self._alignment_history, self._output_attention = alignment_history, output_attention
        self._cell_input_fn = cell_input_fn or (lambda x, attention: v1.concat([x, attention], -1))
        self._attention_fn = attention_fn or _compute_attention
        self.__dict__["_initial_cell_state"] = initial_cell_state  # Keras would wrap its tuples

    @property
    def output_size(self) -> Any:
        """The size of the attention, or of the cell's output."""
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> AttentionWrapperState:
        """The size of each part of the state."""
        return AttentionWrapperState(
            self._cell.state_size,
            self._attention_layer_size,
            v1.TensorShape([]),
            self._for_each(lambda one: one.alignments_size),
            self._for_each(lambda one: one.alignments_size if self._alignment_history else ()),
            self._for_each(lambda one: one.state_size),
        )

    def zero_state(self, batch_size: Tensor, dtype: Any) -> AttentionWrapperState:
        """Give the first state."""

        def history(mechanism: Any) -> Any:
            if not self._alignment_history:
                return ()
            shape = mechanism.initial_alignments(batch_size, dtype).shape
            return v1.TensorArray(dtype, 0, dynamic_size=True, element_shape=shape)

        given = self._initial_cell_state
        return AttentionWrapperState(
            self._cell.zero_state(batch_size, dtype) if given is None else given,
            v1.zeros([batch_size, self._attention_layer_size], dtype),
            v1.zeros([], v1.int32),
            self._for_each(lambda one: one.initial_alignments(batch_size, dtype)),
            self._for_each(history),
            self._for_each(lambda one: one.initial_state(batch_size, dtype)),
        )

    def call(self, inputs: Tensor, state: Any) -> tuple[Tensor, AttentionWrapperState]:
        """Take one step."""
        output, cell_state = self._cell(
            self._cell_input_fn(inputs, state.attention), state.cell_state
        )
        before = (state.attention_state, state.alignment_history)
        attended = []
        for mechanism, layer, own_state, history in zip(
            self._attention_mechanisms,
            self._attention_layers,
            *(before if self._is_multi else ([part] for part in before)),
        ):
            attention, alignments, own_state = self._attention_fn(
                mechanism, output, own_state, layer
            )
            history = history.write(state.time, alignments) if self._alignment_history else ()
            attended.append((attention, alignments, history, own_state))
        attentions, *parts = zip(*attended)
        attention = v1.concat(attentions, 1)
        parts = parts if self._is_multi else [part[0] for part in parts]
        state = AttentionWrapperState(cell_state, attention, state.time + 1, *parts)
        return attention if self._output_attention else output, state

    def _for_each(self, function: Any) -> Any:
        results = tuple(map(function, self._attention_mechanisms))
        return results if self._is_multi else results[0]

    def _size_of(self, mechanism: Any, layer: Any) -> int:
        size = width(mechanism.values)
        if layer is None:
            return size
        return int(layer.compute_output_shape([None, self._cell.output_size + size])[-1])


def hardmax(logits: Tensor, name: str | None = None) -> Tensor:
    """Give 1 at the largest logit, and 0 elsewhere."""
    logits = v1.convert_to_tensor(logits)
    depth = logits.shape[-1].value or v1.shape(logits)[-1]
    return v1.one_hot(v1.argmax(logits, -1), depth, dtype=logits.dtype, name=name)


def safe_cumprod(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Give the running product of probabilities, computed through their logarithms."""
    x = v1.convert_to_tensor(x)
    tiny = np.finfo(x.dtype.as_numpy_dtype).tiny
    return v1.exp(v1.cumsum(v1.log(v1.clip_by_value(x, tiny, 1)), *args, **kwargs))


def _compute_attention(mechanism: Any, output: Tensor, state: Any, layer: Any) -> tuple:
    alignments, state = mechanism(output, state=state)
    context = v1.matmul(alignments[:, None], mechanism.values)[:, 0]
    return context if layer is None else layer(v1.concat([output, context], 1)), alignments, state


def _dense(units: int, name: str, dtype: Any) -> Any:
    return v1.layers.Dense(units, use_bias=False, name=name, dtype=dtype or v1.float32)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]
