"""`tf.contrib.crf`, a chain of tags. Scores are `[batch, time, tags]`, transitions `[from, to]`."""

from __future__ import annotations

from typing import Any

import numpy as np
from tensorflow.compat import v1

__all__ = [
    "crf_decode",
    "crf_log_likelihood",
    "crf_log_norm",
    "crf_sequence_score",
    "viterbi_decode",
]
Tensor = Any


def crf_sequence_score(
    inputs: Tensor, tag_indices: Tensor, sequence_lengths: Tensor, transition_params: Tensor
) -> Tensor:
    """The score of the given tags."""
    inputs, tags = v1.convert_to_tensor(inputs), v1.convert_to_tensor(tag_indices)
    mask = v1.sequence_mask(sequence_lengths, v1.shape(tags)[1], inputs.dtype)
    own = v1.gather(inputs, tags[..., None], batch_dims=2)[..., 0]
    moves = v1.gather_nd(transition_params, v1.stack([tags[:, :-1], tags[:, 1:]], -1))
    return v1.reduce_sum(own * mask, 1) + v1.reduce_sum(moves * mask[:, 1:], 1)


def crf_log_norm(inputs: Tensor, sequence_lengths: Tensor, transition_params: Tensor) -> Tensor:
    """The log of the sum, over all sequences of tags, of the exponential of the score."""
    totals = _forward(inputs, sequence_lengths, transition_params, v1.reduce_logsumexp)[-1]
    norm = v1.reduce_logsumexp(totals, 1)
    return v1.where(v1.greater(sequence_lengths, 0), norm, v1.zeros_like(norm))


def crf_log_likelihood(
    inputs: Tensor, tag_indices: Tensor, sequence_lengths: Tensor, transition_params: Tensor = None
) -> tuple[Tensor, Tensor]:
    """The log-probability of the given tags, and the transitions, which are made if not given."""
    if transition_params is None:
        transition_params = v1.get_variable("transitions", [inputs.shape[2]] * 2)
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_decode(
    potentials: Tensor, transition_params: Tensor, sequence_length: Tensor
) -> tuple[Tensor, Tensor]:
    """The best tags, with 0 past each sequence's end, and their score."""
    best = _forward(potentials, sequence_length, transition_params, v1.reduce_max)
    lengths = v1.maximum(v1.cast(sequence_length, v1.int32), 1)
    into = v1.transpose(transition_params)

    def earlier(later: Tensor, time: Tensor) -> Tensor:
        scores = v1.where(time + 1 < lengths, best[time] + v1.gather(into, later), best[time])
        return v1.argmax(scores, 1, output_type=v1.int32)

    last = v1.argmax(best[-1], 1, output_type=v1.int32)
    tags = v1.transpose(v1.scan(earlier, v1.range(v1.shape(best)[0]), last, reverse=True))
    return tags * v1.sequence_mask(lengths, v1.shape(tags)[1], v1.int32), v1.reduce_max(best[-1], 1)


def viterbi_decode(score: np.ndarray, transition_params: np.ndarray) -> tuple[list[int], float]:
    """The best tags of one sequence, `[time, tags]`, and their score, in NumPy."""
    totals, choices = score[0], []
    for step in score[1:]:
        paths = totals[:, None] + transition_params
        choices.append(paths.argmax(0))
        totals = step + paths.max(0)
    tags = [totals.argmax()]
    for choice in reversed(choices):
        tags.append(choice[tags[-1]])
    return tags[::-1], totals.max()


def _forward(inputs: Tensor, lengths: Tensor, transitions: Tensor, combine: Any) -> Tensor:
    """For each step and tag, the combined score of the paths to it. It stays put past the end."""
    steps = v1.transpose(inputs, [1, 0, 2])
    lengths = v1.cast(lengths, v1.int32)

    def later(totals: Tensor, time: Tensor) -> Tensor:
        extended = steps[time] + combine(totals[..., None] + transitions, 1)
        return v1.where((time > 0) & (time < lengths), extended, totals)

    return v1.scan(later, v1.range(v1.shape(steps)[0]), steps[0])
