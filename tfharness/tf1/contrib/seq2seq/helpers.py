"""Helpers, which choose a decoder's next input from its output."""

from __future__ import annotations

from typing import Any, Callable

from tensorflow.compat import v1
from tensorflow.python.ops.rnn import _transpose_batch_time

__all__ = [
    "CustomHelper",
    "GreedyEmbeddingHelper",
    "Helper",
    "InferenceHelper",
    "SampleEmbeddingHelper",
    "ScheduledEmbeddingTrainingHelper",
    "TrainingHelper",
]
Tensor = Any


def embedder(embedding: Any) -> Callable[[Tensor], Tensor]:
    """The function from ids to inputs, for a table or for such a function."""
    return embedding if callable(embedding) else lambda ids: v1.nn.embedding_lookup(embedding, ids)


class Helper:
    """The interface of a helper."""

    _batch_size: Tensor = None
    _sample_shape, _sample_dtype = v1.TensorShape([]), v1.int32

    @property
    def batch_size(self) -> Tensor:
        """The number of sequences."""
        return self._batch_size

    @property
    def sample_ids_shape(self) -> Any:
        """The shape of one sequence's sample."""
        return self._sample_shape

    @property
    def sample_ids_dtype(self) -> Any:
        """The type of a sample."""
        return self._sample_dtype

    def initialize(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """Give which sequences are finished from the start, and the first inputs."""
        raise NotImplementedError

    def sample(self, time: Tensor, outputs: Tensor, state: Any, name: str | None = None) -> Tensor:
        """Choose a symbol for each sequence. By default, it is the most likely one."""
        return v1.argmax(outputs, -1, output_type=v1.int32)

    def next_inputs(
        self, time: Tensor, outputs: Tensor, state: Any, sample_ids: Tensor, name: str | None = None
    ) -> tuple[Tensor, Tensor, Any]:
        """Give which sequences are finished, the next inputs and the next state."""
        raise NotImplementedError


class CustomHelper(Helper):
    """A helper made of three functions."""

    def __init__(
        self,
        initialize_fn: Callable[[], Any],
        sample_fn: Callable[..., Tensor],
        next_inputs_fn: Callable[..., Any],
        sample_ids_shape: Any = None,
        sample_ids_dtype: Any = None,
    ) -> None:
        self._initialize, self._sample, self._next_inputs = initialize_fn, sample_fn, next_inputs_fn
        self._sample_shape = v1.TensorShape(sample_ids_shape or [])
        self._sample_dtype = sample_ids_dtype or v1.int32

    def initialize(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """Call the first function."""
        finished, inputs = self._initialize()
        self._batch_size = v1.size(finished)
        return finished, inputs

    def sample(self, time: Tensor, outputs: Tensor, state: Any, name: str | None = None) -> Tensor:
        """Call the second."""
        return self._sample(time=time, outputs=outputs, state=state)

    def next_inputs(
        self, time: Tensor, outputs: Tensor, state: Any, sample_ids: Tensor, name: str | None = None
    ) -> tuple[Tensor, Tensor, Any]:
        """Call the third."""
        return self._next_inputs(time=time, outputs=outputs, state=state, sample_ids=sample_ids)


class TrainingHelper(Helper):
    """Reads the inputs from the true sequences."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Tensor,
        time_major: bool = False,
        name: str | None = None,
    ) -> None:
        def steps_of(x: Tensor) -> Any:
            x = x if time_major else _transpose_batch_time(x)
            return v1.TensorArray(x.dtype, v1.shape(x)[0], element_shape=x.shape[1:]).unstack(x)

        self.inputs = v1.nest.map_structure(v1.convert_to_tensor, inputs)
        self.sequence_length = self._sequence_length = v1.convert_to_tensor(sequence_length)
        self._input_tas = v1.nest.map_structure(steps_of, self.inputs)
        self._zero_inputs = v1.nest.map_structure(
            lambda x: v1.zeros_like(x[0] if time_major else x[:, 0]), self.inputs
        )
        self._batch_size = v1.size(self.sequence_length)

    def initialize(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """Start at the first step."""
        return self._read(0)

    def next_inputs(
        self, time: Tensor, outputs: Tensor, state: Any, sample_ids: Tensor = None, name: Any = None
    ) -> tuple[Tensor, Tensor, Any]:
        """Go on to the next step."""
        return (*self._read(time + 1), state)

    def _read(self, time: Tensor) -> tuple[Tensor, Tensor]:
        finished = v1.greater_equal(v1.cast(time, self.sequence_length.dtype), self.sequence_length)
        inputs = v1.cond(
            v1.reduce_all(finished),
            lambda: self._zero_inputs,
            lambda: v1.nest.map_structure(lambda steps: steps.read(time), self._input_tas),
        )
        return finished, inputs


class ScheduledEmbeddingTrainingHelper(TrainingHelper):
    """With `sampling_probability`, feeds a sampled symbol in place of the true one."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Tensor,
        embedding: Any,
        sampling_probability: Tensor,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(inputs, sequence_length, time_major)
        self._embedding_fn, self._probability = embedder(embedding), sampling_probability
        self._seed, self._scheduling_seed = seed, scheduling_seed

    def sample(self, time: Tensor, outputs: Tensor, state: Any, name: str | None = None) -> Tensor:
        """Sample a symbol for some sequences, and give -1 for the others."""
        coin = v1.distributions.Bernoulli(probs=self._probability, dtype=v1.bool)
        chosen = coin.sample(self.batch_size, self._scheduling_seed)
        symbols = v1.distributions.Categorical(outputs).sample(seed=self._seed)
        return v1.where(chosen, symbols, -v1.ones_like(symbols))

    def next_inputs(
        self, time: Tensor, outputs: Tensor, state: Any, sample_ids: Tensor = None, name: Any = None
    ) -> tuple[Tensor, Tensor, Any]:
        """Go on with the sampled symbol where there is one."""
        finished, inputs = self._read(time + 1)
        sampled = self._embedding_fn(v1.maximum(sample_ids, 0))
        return finished, v1.where(sample_ids >= 0, sampled, inputs), state


class InferenceHelper(Helper):
    """Feeds the decoder its own samples, until `end_fn` says that a sequence is over."""

    def __init__(
        self,
        sample_fn: Callable[[Tensor], Tensor],
        sample_shape: Any,
        sample_dtype: Any,
        start_inputs: Tensor,
        end_fn: Callable[[Tensor], Tensor],
        next_inputs_fn: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self._sample_fn, self._end_fn = sample_fn, end_fn
        self._sample_shape, self._sample_dtype = v1.TensorShape(sample_shape), sample_dtype
        self._next_inputs_fn = next_inputs_fn or v1.identity
        self._start_inputs = v1.convert_to_tensor(start_inputs)
        self._batch_size = v1.shape(start_inputs)[0]

    def initialize(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """Start with no sequence finished."""
        return v1.zeros([self.batch_size], v1.bool), self._start_inputs

    def sample(self, time: Tensor, outputs: Tensor, state: Any, name: str | None = None) -> Tensor:
        """Sample from the outputs."""
        return self._sample_fn(outputs)

    def next_inputs(
        self, time: Tensor, outputs: Tensor, state: Any, sample_ids: Tensor, name: str | None = None
    ) -> tuple[Tensor, Tensor, Any]:
        """Go on with the samples."""
        return self._end_fn(sample_ids), self._next_inputs_fn(sample_ids), state


class GreedyEmbeddingHelper(InferenceHelper):
    """Feeds the decoder its most likely symbol."""

    def __init__(self, embedding: Any, start_tokens: Tensor, end_token: Tensor) -> None:
        self._embedding_fn = embedder(embedding)
        self._start_tokens = v1.convert_to_tensor(start_tokens, v1.int32)
        self._end_token = v1.convert_to_tensor(end_token, v1.int32)
        super().__init__(
            lambda logits: v1.argmax(logits, -1, output_type=v1.int32),
            [],
            v1.int32,
            self._embedding_fn(self._start_tokens),
            lambda ids: v1.equal(ids, self._end_token),
            self._embedding_fn,
        )


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Feeds the decoder a symbol that is sampled from its logits."""

    def __init__(
        self,
        embedding: Any,
        start_tokens: Tensor,
        end_token: Tensor,
        softmax_temperature: Tensor = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        temperature = 1.0 if softmax_temperature is None else softmax_temperature
        self._sample_fn = lambda x: v1.distributions.Categorical(x / temperature).sample(seed=seed)
