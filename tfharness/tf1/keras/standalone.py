"""Where the layers of Keras 2.2 and 2.3 differ from those of tf-keras."""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any, Callable

import numpy as np
from tensorflow.compat import v1
from tensorflow.python.framework import ops
from tensorflow.python.training import moving_averages
from tf_keras.src import backend as K
from tf_keras.src.engine import base_layer, base_layer_v1, training_utils_v1
from tf_keras.src.utils import generic_utils, losses_utils

from tfharness.tf1.keras import crossentropy, models, old_arguments, optimizers
from tfharness.tf1.probe.hooks import wrap

Tensor = Any
_LAYER_CLASSES = (base_layer.Layer, base_layer_v1.Layer)
#: The standard deviation of a normal distribution that is cut off at two of its own.
_TRUNCATED_DEVIATION = 0.87962566103423978


def put_back(is_2_2: bool) -> None:
    """Change tf-keras, for the rest of the process."""
    K._SESSION = types.SimpleNamespace(**vars(K._SESSION))  # one for all threads
    _describe_tensors()
    _take_lists_as_arrays()
    _put_back_base_layer()
    _put_back_noise()
    _put_back_batch_normalization(is_2_2)
    optimizers.put_back()
    models.put_back()
    old_arguments.put_back()
    _put_back_2_2() if is_2_2 else _put_back_2_3()


def _is_keras_layer(layer: object) -> bool:
    """Those of `tf.layers` and `rnn_cell` share the base class, and stay as they are."""
    return not isinstance(layer, v1.layers.Layer)


class _NoLength(AttributeError, TypeError):
    """Lets a program tell a tensor from a list by `hasattr(x, "__len__")`."""


def _describe_tensors() -> None:
    def no_length(tensor: Tensor) -> int:
        raise _NoLength("A symbolic tensor has no len().")

    kind = ops.SymbolicTensor
    kind.__len__ = property(no_length)
    kind._keras_shape = property(
        lambda tensor: vars(tensor).get("_keras_shape") or K.int_shape(tensor),
        lambda tensor, shape: vars(tensor).update(_keras_shape=shape),
    )
    kind._uses_learning_phase = False


def _take_lists_as_arrays() -> None:
    """tf-keras would feed each item of an inner list to a placeholder of its own."""

    @wrap(K.GraphExecutionFunction, "__call__")
    def _call(call: Callable[..., Any], function: Any, inputs: Any) -> Any:
        if isinstance(inputs, (list, tuple)):
            inputs = [np.asarray(x) if isinstance(x, (list, tuple)) else x for x in inputs]
        return call(function, inputs)


def _put_back_base_layer() -> None:
    for kind in _LAYER_CLASSES:

        @wrap(kind, "_init_set_name")
        def _name(set_name: Any, layer: Any, name: str | None, *args: Any, **kwargs: Any) -> None:
            if not name and _is_keras_layer(layer):  # they count from `dense_1`
                own = "Model" if type(layer).__name__ == "Functional" else type(layer).__name__
                name = K.unique_object_name(generic_utils.to_snake_case(own), zero_based=False)
            set_name(layer, name, *args, **kwargs)

        @wrap(kind, "add_weight")
        def _add_weight(add_weight: Any, layer: Any, *args: Any, **kwargs: Any) -> Tensor:
            if not _is_keras_layer(layer) or isinstance(layer, v1.keras.metrics.Metric):
                return add_weight(layer, *args, **kwargs)
            is_keras_1 = args and not isinstance(args[0], str)
            names = (
                ("shape", "initializer")
                if is_keras_1
                else ("name", "shape", "dtype", "initializer")
            )
            kwargs.update(zip(names, args))
            shape = tuple(v1.TensorShape(kwargs.get("shape") or ()).as_list())
            initializer = v1.keras.initializers.get(kwargs.get("initializer") or "glorot_uniform")
            value = _draw(initializer, shape, kwargs.get("dtype") or K.floatx())
            kwargs.update(shape=shape, initializer=lambda *args, **options: value)
            return add_weight(layer, *args[len(names) :], **kwargs)

        for name in ("trainable_weights", "non_trainable_weights"):
            setter = functools.partial(_set_weights, f"_{name}")
            setattr(kind, name, getattr(kind, name).setter(setter))

    base_layer.Layer.__init_subclass__ = classmethod(_give_plain_shapes)


def _set_weights(name: str, layer: Any, weights: list[Tensor]) -> None:
    vars(layer)[name] = list(weights)


def _draw(initializer: Any, shape: tuple[int, ...], dtype: Any) -> Tensor:
    """Initial values, with seeds from NumPy's stream. So `np.random.seed` fixes them."""
    kinds = {kind.__name__ for kind in type(initializer).__mro__}
    options = {"dtype": dtype, "seed": getattr(initializer, "seed", None)}
    if "VarianceScaling" in kinds:
        inputs, outputs = _fans(shape)
        fan = {"fan_in": inputs, "fan_out": outputs}.get(initializer.mode, (inputs + outputs) / 2)
        variance = initializer.scale / max(1.0, fan)
        if initializer.distribution == "uniform":
            return K.random_uniform(
                shape, -((3 * variance) ** 0.5), (3 * variance) ** 0.5, **options
            )
        return K.truncated_normal(shape, 0.0, variance**0.5 / _TRUNCATED_DEVIATION, **options)
    if "RandomUniform" in kinds:
        return K.random_uniform(shape, initializer.minval, initializer.maxval, **options)
    if kinds & {"RandomNormal", "TruncatedNormal"}:
        draw = K.random_normal if "RandomNormal" in kinds else K.truncated_normal
        return draw(shape, initializer.mean, initializer.stddev, **options)
    if "Orthogonal" in kinds:
        stream: Any = (
            np.random if initializer.seed is None else np.random.RandomState(initializer.seed)
        )
        noise = stream.normal(0.0, 1.0, (int(np.prod(shape[:-1])), shape[-1]))
        left, _, right = np.linalg.svd(noise, full_matrices=False)
        matrix = left if left.shape == noise.shape else right
        return v1.constant(initializer.gain * matrix.reshape(shape), dtype)
    takes_dtype = "dtype" in inspect.signature(initializer).parameters
    return v1.cast(initializer(shape, dtype=dtype) if takes_dtype else initializer(shape), dtype)


def _fans(shape: tuple[int, ...]) -> tuple[float, float]:
    if 2 <= len(shape) <= 5:
        window = int(np.prod(shape[:-2]))
        return shape[-2] * window, shape[-1] * window
    return np.prod(shape) ** 0.5, np.prod(shape) ** 0.5


def _give_plain_shapes(kind: type, **options: object) -> None:
    """A program's own layer gets shapes as tuples of numbers."""
    if kind.__module__.startswith(("tf_keras", "tf_slim", "tensorflow", "tfharness")):
        return

    def plain(shape: Any) -> Any:
        return tuple(shape.as_list()) if isinstance(shape, v1.TensorShape) else shape

    for method in {"build", "compute_output_shape"}.intersection(vars(kind)):

        @wrap(kind, method)
        def _call(call: Callable[..., Any], layer: Any, input_shape: Any = None) -> Any:
            if not _is_keras_layer(layer):
                return call(layer, input_shape)
            shapes = call(layer, v1.nest.map_structure(plain, input_shape))
            return v1.TensorShape(shapes) if isinstance(shapes, tuple) else shapes


def _put_back_noise() -> None:
    """These too take their seeds from NumPy's stream."""
    layers = v1.keras.layers

    @wrap(layers.Dropout, "call")
    def _dropout(call: Any, layer: Any, inputs: Tensor, training: Any = None) -> Tensor:
        if not _is_keras_layer(layer):
            return call(layer, inputs, training)
        if not 0 < layer.rate < 1:
            return v1.identity(inputs)
        shape = layer._get_noise_shape(inputs)
        return K.in_train_phase(
            lambda: K.dropout(inputs, layer.rate, shape, layer.seed), inputs, training
        )

    @wrap(layers.GaussianNoise, "call")
    def _noise(call: Any, layer: Any, inputs: Tensor, training: Any = None) -> Tensor:
        return K.in_train_phase(
            lambda: inputs + K.random_normal(v1.shape(inputs), 0.0, layer.stddev), inputs, training
        )


def _put_back_batch_normalization(is_2_2: bool) -> None:
    """Its moving variance is unbiased, and a frozen layer still uses the batch's statistics."""
    kind = v1.keras.layers.BatchNormalization
    inherited = kind.call

    def call(layer: Any, inputs: Tensor, training: Any = None) -> Tensor:
        if not _is_keras_layer(layer):
            return inherited(layer, inputs, training=training)
        rank = inputs.shape.ndims
        others = [axis for axis in range(rank) if axis not in layer.axis]
        shape = [1 if axis in others else int(inputs.shape[axis]) for axis in range(rank)]

        def normalized(*statistics: Tensor) -> Tensor:
            parts = (*statistics, layer.beta, layer.gamma)
            spread = (None if part is None else v1.reshape(part, shape) for part in parts)
            return v1.nn.batch_normalization(inputs, *spread, layer.epsilon)

        if training in (0, False):
            return normalized(layer.moving_mean, layer.moving_variance)
        mean, variance = v1.nn.moments(inputs, others)
        count = v1.cast(v1.reduce_prod(v1.gather(v1.shape(inputs), others)), inputs.dtype)
        unbiased = variance * count / (count - 1 - layer.epsilon)
        for average, value in ((layer.moving_mean, mean), (layer.moving_variance, unbiased)):
            update = moving_averages.assign_moving_average(average, value, layer.momentum, is_2_2)
            layer.add_update(update)
        return K.in_train_phase(
            normalized(mean, variance),
            lambda: normalized(layer.moving_mean, layer.moving_variance),
            training,
        )

    kind.call = call
    if is_2_2:  # the variables of the correction for starting at 0, which Keras must initialize

        @wrap(moving_averages, "_zero_debias")
        def _debias(debias: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
            known = len(v1.global_variables())
            update = debias(*args, **kwargs)
            for variable in v1.global_variables()[known:]:
                K.track_variable(variable)
            return update


def _put_back_2_2() -> None:
    for name in crossentropy.__all__:
        for holder in (K, v1.keras.backend):
            setattr(holder, name, getattr(crossentropy, name))

    @wrap(losses_utils, "compute_weighted_loss")
    def _weigh(
        weigh: Any, losses: Tensor, sample_weight: Tensor = None, *args: Any, **kwargs: Any
    ) -> Tensor:
        if sample_weight is not None:  # what has no weight, such as padding, isn't counted
            weights = v1.cast(sample_weight, K.floatx())
            sample_weight = weights / v1.reduce_mean(v1.cast(v1.not_equal(weights, 0), K.floatx()))
        return weigh(losses, sample_weight, *args, **kwargs)


def _put_back_2_3() -> None:
    optimizers.count_one_ahead()
    layers = v1.keras.layers
    for kind in (layers.GRU, layers.GRUCell, layers.LSTM, layers.LSTMCell):

        @wrap(kind, "__init__")
        def _init(init: Callable[..., None], layer: Any, *args: Any, **kwargs: Any) -> None:
            if len(args) < 3 and "inner_activation" not in kwargs:
                kwargs.setdefault("recurrent_activation", "sigmoid")
            if len(args) < 3:
                kwargs.setdefault("implementation", 2)
            init(layer, *args, **kwargs)

    @wrap(K.GraphExecutionFunction, "__init__")
    def _function(init: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        K.get_session()  # it initialized the variables this early
        init(*args, **kwargs)

    @wrap(layers.Flatten, "call")
    def _flatten(call: Callable[..., Tensor], layer: Any, inputs: Tensor) -> Tensor:
        if _is_keras_layer(layer):
            np.random.randint(10_000)  # it drew a name for an op, and so moved NumPy's stream on
        return call(layer, inputs)

    @wrap(training_utils_v1, "get_metric_name")
    def _name(name_of: Callable[..., str], metric: object, *args: Any, **kwargs: Any) -> str:
        return metric if isinstance(metric, str) else name_of(metric, *args, **kwargs)
