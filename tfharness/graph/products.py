"""Products with a large kernel, whose gradients are several times faster than TensorFlow's own.

On a CPU, TensorFlow is slow to read a large matrix transposed, and its own gradients do just that.
These transpose the small operand.
"""

from __future__ import annotations

from typing import Callable, ContextManager, Sequence

import numpy as np

from tfharness.graph.compat import Operation, Tensor, tf, v1

#: A batch's patches are made in this many parts, so that each stays in the processor's cache.
_PARTS = 8
_FEW_ROWS = "TfharnessFewRowsMatMul"
_OWN_GRADIENT = "TfharnessOwnGradient"


def with_gradient(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], gradient: Callable[..., Sequence[Tensor]]
) -> list[Tensor]:
    """Return `outputs`, whose gradients by `inputs` are `gradient(*upstream)`.

    `tf.custom_gradient` would register each use for good, and so keep its whole graph alive.
    """
    with v1.get_default_graph().gradient_override_map({"IdentityN": _OWN_GRADIENT}):
        results = tf.identity_n([*outputs, *inputs])
    results[0].op._tfharness_gradient = len(outputs), gradient
    return results[: len(outputs)]


@tf.RegisterGradient(_OWN_GRADIENT)
def _own_gradient(op: Operation, *upstream: Tensor) -> list[Tensor]:
    count, gradient = op._tfharness_gradient
    return [*[None] * count, *gradient(*map(tf.convert_to_tensor, upstream[:count]))]


def few_rows() -> ContextManager[None]:
    """A block for plain products `rows @ kernel` whose rows are much smaller than the kernel."""
    return v1.get_default_graph().gradient_override_map({"MatMul": _FEW_ROWS})


@tf.RegisterGradient(_FEW_ROWS)
def _product_gradients(product: Operation, upstream: Tensor) -> tuple[Tensor, Tensor]:
    assert not (product.get_attr("transpose_a") or product.get_attr("transpose_b"))
    rows, kernel = product.inputs
    by_rows = tf.transpose(tf.matmul(kernel, upstream, transpose_b=True))
    return by_rows, tf.matmul(rows, upstream, transpose_a=True)


def convolve(maps: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """Returns the convolution of `[n, height, width, channels]` maps, with no padding."""
    strides = [1, stride, stride, 1]
    kernel = tf.convert_to_tensor(kernel)

    def gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
        by_maps = v1.nn.conv2d_backprop_input(tf.shape(maps), kernel, upstream, strides, "VALID")
        return by_maps, _kernel_gradient(maps, upstream, kernel.shape.as_list(), stride)

    return with_gradient([tf.nn.conv2d(maps, kernel, strides, "VALID")], [maps, kernel], gradients)[
        0
    ]


def _kernel_gradient(maps: Tensor, upstream: Tensor, shape: list[int], stride: int) -> Tensor:
    size, _, channels, filters = shape
    _, height, width, _ = maps.shape.as_list()
    # Neighbouring pixels that every patch takes together are copied as one piece.
    run = int(np.gcd.reduce([size, stride, width]))
    pieces = tf.reshape(maps, [-1, height * width // run, run * channels])
    tops, lefts, down, across = np.ix_(
        range(0, height - size + 1, stride),
        range(0, width - size + 1, stride),
        range(size),
        range(0, size, run),
    )
    indices = ((tops + down) * width + lefts + across).ravel() // run

    bounds = tf.unstack(tf.shape(maps)[0] * np.arange(_PARTS + 1, dtype=np.int32) // _PARTS)
    total = tf.zeros([filters, size * size * channels])
    for start, stop in zip(bounds, bounds[1:]):
        with tf.control_dependencies([total]):  # one part at a time
            patches = tf.gather(pieces[start:stop], indices, axis=1)
        total += tf.matmul(
            tf.reshape(upstream[start:stop], [-1, filters]),
            tf.reshape(patches, [-1, size * size * channels]),
            transpose_a=True,
        )
    return tf.reshape(tf.transpose(total), shape)
