"""What tf-slim lacks of `tf.contrib.layers`."""

from __future__ import annotations

from typing import Any

import tf_slim
from tensorflow.compat import v1

__all__ = ["bow_encoder", "embed_sequence", "embedding_lookup_unique"]
Tensor = Any


def embedding_lookup_unique(
    params: Tensor, ids: Tensor, partition_strategy: str = "mod", name: str | None = None
) -> Tensor:
    """Look up rows, fetching each that is asked for only once."""
    with v1.name_scope(name, "EmbeddingLookupUnique"):
        ids = v1.convert_to_tensor(ids)
        unique, places = v1.unique(v1.reshape(ids, [-1]))
        rows = v1.nn.embedding_lookup(params, unique, partition_strategy)
        found = v1.gather(rows, v1.reshape(places, v1.shape(ids)))
        found.set_shape(ids.shape.concatenate(rows.shape[1:]))
        return found


def embed_sequence(
    ids: Tensor,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: bool | None = None,
) -> Tensor:
    """Map each id to a row of the variable `embeddings`."""
    with v1.variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        table = _embeddings(vocab_size, embed_dim, initializer, regularizer, trainable)
        return (embedding_lookup_unique if unique else v1.nn.embedding_lookup)(table, ids)


def bow_encoder(
    ids: Tensor,
    vocab_size: int,
    embed_dim: int,
    sparse_lookup: bool = True,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: bool | None = None,
) -> Tensor:
    """Average the embeddings of each row of ids. A sparse lookup leaves out the id 0."""
    with v1.variable_scope(scope, "bow_encoder", [ids], reuse=reuse):
        table = _embeddings(vocab_size, embed_dim, initializer, regularizer, trainable)
        if not sparse_lookup:
            return v1.reduce_mean(v1.nn.embedding_lookup(table, ids), 1)
        if not isinstance(ids, v1.SparseTensor):
            ids = tf_slim.dense_to_sparse(ids)
        return v1.nn.safe_embedding_lookup_sparse([table], ids, combiner="mean", default_id=0)


def _embeddings(
    rows: Any, width: Any, initializer: Any, regularizer: Any, trainable: bool
) -> Tensor:
    shape = None if rows is None or width is None else [rows, width]
    return tf_slim.model_variable(
        "embeddings", shape, v1.float32, initializer, regularizer, trainable
    )
