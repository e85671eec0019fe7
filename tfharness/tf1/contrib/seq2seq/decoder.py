"""Decoders, and the loop that runs one."""

from __future__ import annotations

from typing import Any, NamedTuple

from tensorflow.compat import v1
from tensorflow.python.ops.rnn import _transpose_batch_time

__all__ = ["BasicDecoder", "BasicDecoderOutput", "Decoder", "dynamic_decode"]
Tensor = Any
_map = v1.nest.map_structure


class Decoder:
    """The interface of a decoder. It also has `batch_size`, `output_size` and `output_dtype`."""

    #: Whether `step` names all the finished sequences, and not only those that have just ended.
    tracks_own_finished = False

    def initialize(self, name: str | None = None) -> tuple[Tensor, Any, Any]:
        """Give which sequences are finished, the first inputs and the first state."""
        raise NotImplementedError

    def step(self, time: Tensor, inputs: Any, state: Any, name: str | None = None) -> tuple:
        """Give the outputs, the next state, the next inputs and which sequences are finished."""
        raise NotImplementedError

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Tensor) -> tuple[Any, Any]:
        """Give the outputs and the state as the caller should see them."""
        return outputs, final_state


class BasicDecoderOutput(NamedTuple):
    """A step's logits, and the symbol that was chosen."""

    rnn_output: Tensor
    sample_id: Tensor


class BasicDecoder(Decoder):
    """Runs a cell, with a helper to choose its inputs."""

    def __init__(
        self, cell: Any, helper: Any, initial_state: Any, output_layer: Any = None
    ) -> None:
        self._cell, self._helper = cell, helper
        self._initial_state, self._output_layer = initial_state, output_layer

    @property
    def batch_size(self) -> Tensor:
        """The number of sequences."""
        return self._helper.batch_size

    @property
    def output_size(self) -> Any:
        """The shape of each output, without the batch."""
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> Any:
        """The type of each output."""
        dtype = v1.nest.flatten(self._initial_state)[0].dtype
        dtypes = _map(lambda size: dtype, self._rnn_output_size())
        return BasicDecoderOutput(dtypes, self._helper.sample_ids_dtype)

    def initialize(self, name: str | None = None) -> tuple[Tensor, Any, Any]:
        """Start as the helper says."""
        finished, inputs = self._helper.initialize()
        return finished, inputs, self._initial_state

    def step(self, time: Tensor, inputs: Any, state: Any, name: str | None = None) -> tuple:
        """Take one step."""
        outputs, state = self._cell(inputs, state)
        if self._output_layer is not None:
            outputs = self._output_layer(outputs)
        ids = self._helper.sample(time=time, outputs=outputs, state=state)
        finished, inputs, state = self._helper.next_inputs(
            time=time, outputs=outputs, state=state, sample_ids=ids
        )
        return BasicDecoderOutput(outputs, ids), state, inputs, finished

    def _rnn_output_size(self) -> Any:
        if self._output_layer is None:
            return self._cell.output_size
        batched = _map(
            lambda size: v1.TensorShape([None]).concatenate(size), self._cell.output_size
        )
        return _map(lambda shape: shape[1:], self._output_layer.compute_output_shape(batched))


def dynamic_decode(
    decoder: Any,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: Tensor = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Tensor]:
    """Step until every sequence is finished. Give the outputs, the last state and the lengths.

    With `impute_finished`, a finished sequence keeps its state and its outputs are 0.
    """

    def step(
        time: Tensor, past: Any, state: Any, inputs: Any, finished: Tensor, lengths: Tensor
    ) -> tuple:
        def keep(old: Any, new: Any) -> Any:
            if isinstance(old, v1.TensorArray) or old.shape.ndims == 0:
                return new
            return v1.where(finished, old, new)

        outputs, next_state, inputs, ended = decoder.step(time, inputs, state)
        lengths = v1.where(finished, lengths, v1.zeros_like(lengths) + time + 1)
        if impute_finished:
            outputs = _map(lambda output: keep(v1.zeros_like(output), output), outputs)
            next_state = _map(keep, state, next_state)
        past = _map(lambda steps, output: steps.write(time, output), past, outputs)
        ended = ended if decoder.tracks_own_finished else ended | finished
        return time + 1, past, next_state, inputs, v1.ensure_shape(ended, finished.shape), lengths

    def empty(size: Any, dtype: Any) -> Any:
        batch = v1.get_static_value(v1.convert_to_tensor(decoder.batch_size))
        shape = None if v1.is_tensor(size) else v1.TensorShape([batch]).concatenate(size)
        return v1.TensorArray(dtype, 0, dynamic_size=True, element_shape=shape)

    with v1.variable_scope(scope, "decoder") as inner:
        if inner.caching_device is None and not v1.executing_eagerly():
            inner.set_caching_device(lambda op: op.device)
        finished, inputs, state = decoder.initialize()
        past = _map(empty, decoder.output_size, decoder.output_dtype)
        _, past, state, _, _, lengths = v1.while_loop(
            lambda time, past, state, inputs, finished, lengths: ~v1.reduce_all(finished),
            step,
            (v1.constant(0), past, state, inputs, finished, v1.zeros_like(finished, v1.int32)),
            parallel_iterations=parallel_iterations,
            swap_memory=swap_memory,
            maximum_iterations=maximum_iterations,
        )
        outputs, state = decoder.finalize(_map(lambda steps: steps.stack(), past), state, lengths)
        return (
            outputs if output_time_major else _map(_transpose_batch_time, outputs),
            state,
            lengths,
        )
