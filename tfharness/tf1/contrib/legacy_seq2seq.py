"""`tf.contrib.legacy_seq2seq`. A sequence is a list of steps, each a batch.

A model returns its outputs and its last state. `feed_previous` has the decoder take its own most
likely symbol as its next input, and `output_projection` is the weights and biases for logits.
"""

from __future__ import annotations

import copy
import functools
from typing import Any, Callable, Sequence

from tensorflow.compat import v1

from tfharness.tf1.contrib.rnn_parts import Tensor, linear, width
from tfharness.tf1.contrib.rnn_wrappers import EmbeddingWrapper, OutputProjectionWrapper

__all__ = [
    "attention_decoder",
    "basic_rnn_seq2seq",
    "embedding_attention_decoder",
    "embedding_attention_seq2seq",
    "embedding_rnn_decoder",
    "embedding_rnn_seq2seq",
    "model_with_buckets",
    "rnn_decoder",
    "sequence_loss",
    "sequence_loss_by_example",
    "tied_rnn_seq2seq",
]
Steps = Sequence[Tensor]


def rnn_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    cell: Any,
    loop_function: Any = None,
    scope: Any = None,
) -> tuple[list, Any]:
    """Unroll a cell. `loop_function(output, step)` gives each input after the first."""
    state = initial_state
    outputs: list[Tensor] = []
    with v1.variable_scope(scope or "rnn_decoder"):
        for step, x in enumerate(decoder_inputs):
            output, state = cell(_input_at(step, x, outputs, loop_function), state)
            outputs.append(output)
    return outputs, state


def basic_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    dtype: Any = v1.float32,
    scope: Any = None,
) -> tuple[list, Any]:
    """Encode with a copy of the cell, and decode from its last state."""
    with v1.variable_scope(scope or "basic_rnn_seq2seq"):
        _, state = v1.nn.static_rnn(copy.deepcopy(cell), encoder_inputs, dtype=dtype)
        return rnn_decoder(decoder_inputs, state, cell)


def tied_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    loop_function: Any = None,
    dtype: Any = v1.float32,
    scope: Any = None,
) -> tuple[list, Any]:
    """Encode and decode with the same weights."""
    with v1.variable_scope("combined_tied_rnn_seq2seq") as outer:
        scope = scope or "tied_rnn_seq2seq"
        _, state = v1.nn.static_rnn(cell, encoder_inputs, dtype=dtype, scope=scope)
        outer.reuse_variables()
        return rnn_decoder(decoder_inputs, state, cell, loop_function, scope)


def embedding_rnn_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    scope: Any = None,
) -> tuple[list, Any]:
    """Decode from ids."""
    with v1.variable_scope(scope or "embedding_rnn_decoder"):
        table = v1.get_variable("embedding", [num_symbols, embedding_size])
        loop = _extract_argmax_and_embed(table, output_projection, update_embedding_for_previous)
        inputs = [v1.nn.embedding_lookup(table, ids) for ids in decoder_inputs]
        return rnn_decoder(inputs, initial_state, cell, loop if feed_previous else None)


def embedding_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> tuple[list, Any]:
    """Encode and decode from ids."""
    with v1.variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype) as inner:
        encoder = EmbeddingWrapper(copy.deepcopy(cell), num_encoder_symbols, embedding_size)
        _, state = v1.nn.static_rnn(encoder, encoder_inputs, dtype=inner.dtype)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        sizes = (num_decoder_symbols, embedding_size)
        return _either_way(
            feed_previous,
            lambda *feeding: embedding_rnn_decoder(
                decoder_inputs, state, cell, *sizes, output_projection, *feeding
            ),
        )


def attention_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    attention_states: Tensor,
    cell: Any,
    output_size: int | None = None,
    num_heads: int = 1,
    loop_function: Any = None,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> tuple[list, Any]:
    """Decode while attending to `attention_states`, `[batch, time, size]`."""
    size = width(attention_states)
    with v1.variable_scope(scope or "attention_decoder", dtype=dtype) as inner:
        heads = []
        for head in range(num_heads):
            w = v1.get_variable(f"AttnW_{head}", [1, 1, size, size])
            keys = v1.tensordot(attention_states, w[0, 0], 1)
            heads.append((keys, v1.get_variable(f"AttnV_{head}", [size])))

        def attend(state: Any) -> list[Tensor]:
            contexts = []
            for head, (keys, v) in enumerate(heads):
                with v1.variable_scope(f"Attention_{head}", reuse=v1.AUTO_REUSE):
                    query = linear(v1.nest.flatten(state), size, True)
                weights = v1.nn.softmax(v1.reduce_sum(v * v1.tanh(keys + query[:, None]), 2))
                contexts.append(v1.reduce_sum(weights[..., None] * attention_states, 1))
            return contexts

        state = initial_state
        outputs: list[Tensor] = []
        zeros = v1.zeros([v1.shape(decoder_inputs[0])[0], size], inner.dtype)
        contexts = attend(state) if initial_state_attention else [zeros] * num_heads
        for step, given in enumerate(decoder_inputs):
            x = _input_at(step, given, outputs, loop_function)
            output, state = cell(linear([x, *contexts], width(x), True), state)
            contexts = attend(state)
            with v1.variable_scope("AttnOutputProjection"):
                outputs.append(linear([output, *contexts], output_size or cell.output_size, True))
    return outputs, state


def embedding_attention_decoder(
    decoder_inputs: Steps,
    initial_state: Any,
    attention_states: Tensor,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: int | None = None,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> tuple[list, Any]:
    """Decode from ids, with attention."""
    with v1.variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        table = v1.get_variable("embedding", [num_symbols, embedding_size])
        loop = _extract_argmax_and_embed(table, output_projection, update_embedding_for_previous)
        inputs = [v1.nn.embedding_lookup(table, ids) for ids in decoder_inputs]
        return attention_decoder(
            *(inputs, initial_state, attention_states, cell, output_size, num_heads),
            loop_function=loop if feed_previous else None,
            initial_state_attention=initial_state_attention,
        )


def embedding_attention_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> tuple[list, Any]:
    """Encode and decode from ids, attending to the encoder's outputs."""
    with v1.variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype) as inner:
        encoder = EmbeddingWrapper(copy.deepcopy(cell), num_encoder_symbols, embedding_size)
        encoded, state = v1.nn.static_rnn(encoder, encoder_inputs, dtype=inner.dtype)
        memory = v1.stack(encoded, 1)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        decode = functools.partial(
            embedding_attention_decoder,
            *(decoder_inputs, state, memory, cell, num_decoder_symbols, embedding_size),
            *(num_heads, None, output_projection),
            initial_state_attention=initial_state_attention,
        )
        return _either_way(feed_previous, decode)


def sequence_loss_by_example(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    """The weighted cross-entropy of each sequence."""
    if not len(logits) == len(targets) == len(weights):
        raise ValueError("Lengths of logits, weights, and targets must be the same.")

    def cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
        labels = v1.reshape(labels, [-1])
        return v1.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)

    loss_of = softmax_loss_function or cross_entropy
    with v1.name_scope(name, "sequence_loss_by_example"):
        steps = zip(logits, targets, weights)
        total = v1.add_n([loss_of(labels=y, logits=x) * weight for x, y, weight in steps])
        return total / (v1.add_n(list(weights)) + 1e-12) if average_across_timesteps else total


def sequence_loss(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    """The weighted cross-entropy of a batch of sequences."""
    with v1.name_scope(name, "sequence_loss"):
        options = (average_across_timesteps, softmax_loss_function)
        total = v1.reduce_sum(sequence_loss_by_example(logits, targets, weights, *options))
        return (
            total / v1.cast(v1.shape(targets[0])[0], total.dtype) if average_across_batch else total
        )


def model_with_buckets(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    targets: Steps,
    weights: Steps,
    buckets: Sequence[tuple[int, int]],
    seq2seq: Callable[[Steps, Steps], Any],
    softmax_loss_function: Any = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list, list]:
    """Build the model for each pair of lengths, with shared weights. Give outputs and losses."""
    if len(encoder_inputs) < buckets[-1][0] or min(len(targets), len(weights)) < buckets[-1][1]:
        raise ValueError(
            f"The inputs, targets or weights are shorter than the bucket {buckets[-1]}."
        )
    loss_of: Any = sequence_loss_by_example if per_example_loss else sequence_loss
    outputs: list[Any] = []
    losses = []
    with v1.name_scope(name, "model_with_buckets"):
        for source, target in buckets:
            with v1.variable_scope(v1.get_variable_scope(), reuse=bool(outputs) or None):
                outputs.append(seq2seq(encoder_inputs[:source], decoder_inputs[:target])[0])
                steps = (outputs[-1], targets[:target], weights[:target])
                losses.append(loss_of(*steps, softmax_loss_function=softmax_loss_function))
    return outputs, losses


def _input_at(step: int, given: Tensor, outputs: list[Tensor], loop_function: Any) -> Tensor:
    """The input of a step. From the second on, the current scope reuses its variables."""
    if step == 0:
        return given
    v1.get_variable_scope().reuse_variables()
    if loop_function is None:
        return given
    with v1.variable_scope("loop_function"):
        return loop_function(outputs[-1], step)


def _extract_argmax_and_embed(
    embedding: Tensor, output_projection: Any = None, update_embedding: bool = True
) -> Callable[[Tensor, int], Tensor]:
    def embed_best(output: Tensor, step: int) -> Tensor:
        logits = (
            output if output_projection is None else v1.nn.xw_plus_b(output, *output_projection)
        )
        embedded = v1.nn.embedding_lookup(embedding, v1.argmax(logits, 1))
        return embedded if update_embedding else v1.stop_gradient(embedded)

    return embed_best


def _either_way(feed_previous: Any, decode: Callable[..., tuple]) -> tuple[list, Any]:
    """Decode as `feed_previous` says, which may be a tensor."""
    if isinstance(feed_previous, bool):
        return decode(feed_previous)

    def branch(feeding: bool) -> tuple:
        with v1.variable_scope(v1.get_variable_scope(), reuse=None if feeding else True):
            return decode(feeding, False)

    outputs, state = v1.cond(
        feed_previous, lambda: branch(True), lambda: branch(False), strict=True
    )
    return outputs, state
