"""Beam search. Tensors are `[batch, beam, ...]`, and the cell sees `[batch * beam, ...]`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from tensorflow.compat import v1

from tfharness.tf1.contrib.seq2seq.decoder import Decoder
from tfharness.tf1.contrib.seq2seq.helpers import embedder

__all__ = [
    "BeamSearchDecoder",
    "BeamSearchDecoderOutput",
    "BeamSearchDecoderState",
    "FinalBeamSearchDecoderOutput",
    "gather_tree",
    "tile_batch",
]
Tensor = Any
_map = v1.nest.map_structure


class BeamSearchDecoderState(NamedTuple):
    """What each beam has come to."""

    cell_state: Any
    log_probs: Tensor
    finished: Tensor
    lengths: Tensor
    accumulated_attention_probs: Any = ()


class BeamSearchDecoderOutput(NamedTuple):
    """A step's choices: each beam's score, its symbol, and the beam that it continues."""

    scores: Tensor
    predicted_ids: Tensor
    parent_ids: Tensor


class FinalBeamSearchDecoderOutput(NamedTuple):
    """The whole sequences, best first, and the steps that led to them."""

    predicted_ids: Tensor
    beam_search_decoder_output: BeamSearchDecoderOutput


def tile_batch(t: Any, multiplier: int, name: str | None = None) -> Any:
    """Repeat each row of each tensor, once for each beam."""

    def tile(x: Tensor) -> Tensor:
        x = v1.convert_to_tensor(x)
        tiled = v1.gather(x, v1.range(v1.shape(x)[0] * multiplier) // multiplier)
        tiled.set_shape([x.shape[0] * multiplier, *x.shape[1:]])
        return tiled

    return _map(tile, t)


def gather_tree(
    step_ids: Tensor,
    parent_ids: Tensor,
    max_sequence_lengths: Tensor,
    end_token: Tensor,
    name: Any = None,
) -> Tensor:
    """Follow each beam back through its parents. Ids are `[time, batch, beam]`."""
    ids = _trace_back(step_ids, parent_ids, max_sequence_lengths)
    time = v1.range(v1.shape(ids)[0])[:, None, None]
    ended = v1.cumsum(v1.cast(v1.equal(ids, end_token), v1.int32), exclusive=True) > 0
    too_late = time >= v1.convert_to_tensor(max_sequence_lengths)[:, None]
    return v1.where_v2(ended | too_late, end_token, ids, name)


def _trace_back(values: Tensor, parents: Tensor, lengths: Tensor) -> Tensor:
    """For each final beam, the values of the beam that it came from at each step."""
    values, parents = v1.convert_to_tensor(values), v1.convert_to_tensor(parents)
    own = v1.zeros_like(parents[0]) + v1.range(v1.shape(parents)[2])

    def earlier(later: tuple[Tensor, Tensor], time: Tensor) -> tuple[Tensor, Tensor]:
        beams = later[1]
        return beams, v1.where(time < lengths, v1.gather(parents[time], beams, batch_dims=1), beams)

    beams, _ = v1.scan(earlier, v1.range(v1.shape(parents)[0]), (own, own), reverse=True)
    return v1.gather(values, beams, batch_dims=2)


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_width` best continuations. Its state and memory come from `tile_batch`."""

    tracks_own_finished = True

    def __init__(
        self,
        cell: Any,
        embedding: Any,
        start_tokens: Tensor,
        end_token: Tensor,
        initial_state: Any,
        beam_width: int,
        output_layer: Any = None,
        length_penalty_weight: float = 0.0,
        coverage_penalty_weight: float = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        if coverage_penalty_weight:
            raise ValueError("A coverage penalty isn't put back. Run the program with `--tf 1.15`.")
        self._cell, self._output_layer, self._embedding_fn = cell, output_layer, embedder(embedding)
        self._start_tokens = v1.convert_to_tensor(start_tokens, v1.int32)
        self._end_token = v1.convert_to_tensor(end_token, v1.int32)
        self._beam_width, self._length_penalty = beam_width, length_penalty_weight
        self._reorders = reorder_tensor_arrays
        self.batch_size = v1.size(self._start_tokens)
        self._initial_state = _map(self._split, initial_state)
        self._dtype = v1.nest.flatten(initial_state)[0].dtype
        self.output_size = BeamSearchDecoderOutput(*[v1.TensorShape([beam_width])] * 3)
        self.output_dtype = BeamSearchDecoderOutput(self._dtype, v1.int32, v1.int32)

    def initialize(self, name: str | None = None) -> tuple[Tensor, Any, Any]:
        """Start with one live beam, so that the first step chooses different symbols."""
        tokens = v1.tile(self._start_tokens[:, None], [1, self._beam_width])
        finished = v1.zeros_like(tokens) + v1.range(self._beam_width) > 0
        log_probs = v1.where_v2(finished, v1.constant(-np.inf, self._dtype), 0)
        lengths = v1.zeros_like(tokens, v1.int64)
        state = BeamSearchDecoderState(self._initial_state, log_probs, finished, lengths)
        return finished, self._embedding_fn(tokens), state

    def step(self, time: Tensor, inputs: Any, state: Any, name: str | None = None) -> tuple:
        """Extend each beam by each symbol, and keep the best."""
        logits, cell_state = self._cell(
            _map(self._merge, inputs), _map(self._merge, state.cell_state)
        )
        logits, cell_state = self._split(logits), _map(self._split, cell_state)
        if self._output_layer is not None:
            logits = self._output_layer(logits)
        symbols = logits.shape[-1].value or v1.shape(logits)[-1]
        goes_on = v1.not_equal(v1.range(symbols), self._end_token)
        finished = state.finished[..., None]
        only_the_end = v1.cast(goes_on, logits.dtype) * logits.dtype.min
        added = v1.where_v2(finished, only_the_end, v1.nn.log_softmax(logits))
        totals = state.log_probs[..., None] + added
        lengths = state.lengths[..., None] + v1.cast(goes_on & ~finished, v1.int64)
        penalty = ((5 + v1.cast(lengths, totals.dtype)) / 6) ** self._length_penalty
        scores, best = v1.nn.top_k(
            v1.reshape(totals / penalty, [self.batch_size, -1]), self._beam_width
        )
        ids, parents = best % symbols, best // symbols

        def of_parents(x: Any) -> Any:
            if isinstance(x, v1.TensorArray) or x.shape.ndims < 2:
                return x
            return v1.ensure_shape(v1.gather(x, parents, batch_dims=1), x.shape)

        had_finished = of_parents(state.finished)
        log_probs = v1.gather(v1.reshape(totals, [self.batch_size, -1]), best, batch_dims=1)
        state = BeamSearchDecoderState(
            _map(of_parents, cell_state),
            v1.ensure_shape(log_probs, state.log_probs.shape),
            v1.ensure_shape(had_finished | v1.equal(ids, self._end_token), state.finished.shape),
            of_parents(state.lengths) + v1.cast(~had_finished, v1.int64),
        )
        next_inputs = _map(
            lambda new, old: v1.ensure_shape(new, old.shape), self._embedding_fn(ids), inputs
        )
        return BeamSearchDecoderOutput(scores, ids, parents), state, next_inputs, state.finished

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Tensor) -> tuple[Any, Any]:
        """Put together the whole sequences."""
        longest = v1.cast(v1.reduce_max(final_state.lengths, 1), v1.int32)
        ids = gather_tree(outputs.predicted_ids, outputs.parent_ids, longest, self._end_token)

        def reordered(x: Any) -> Any:
            if not self._reorders or not isinstance(x, v1.TensorArray):
                return x
            steps = x.stack()
            by_beam = v1.reshape(steps, [v1.shape(steps)[0], self.batch_size, self._beam_width, -1])
            return v1.reshape(_trace_back(by_beam, outputs.parent_ids, longest), v1.shape(steps))

        final_state = final_state._replace(cell_state=_map(reordered, final_state.cell_state))
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state

    def _split(self, x: Any) -> Any:
        if isinstance(x, v1.TensorArray) or x.shape.ndims == 0:
            return x
        split = v1.reshape(x, v1.concat([[self.batch_size, self._beam_width], v1.shape(x)[1:]], 0))
        split.set_shape([v1.get_static_value(self.batch_size), self._beam_width, *x.shape[1:]])
        return split

    def _merge(self, x: Any) -> Any:
        if isinstance(x, v1.TensorArray) or x.shape.ndims < 2:
            return x
        merged = v1.reshape(
            x, v1.concat([[self.batch_size * self._beam_width], v1.shape(x)[2:]], 0)
        )
        merged.set_shape([x.shape[0] * self._beam_width, *x.shape[2:]])
        return merged
