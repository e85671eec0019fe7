"""The arguments of Keras 1, which Keras 2 went on taking."""

from __future__ import annotations

from typing import Any, Callable

from tensorflow.compat import v1
from tf_keras.src.engine import functional, input_layer, training_v1

from tfharness.tf1.probe.hooks import wrap

_WEIGHTS = """
    init=kernel_initializer W_regularizer=kernel_regularizer b_regularizer=bias_regularizer
    W_constraint=kernel_constraint b_constraint=bias_constraint bias=use_bias
"""
_GRID = "border_mode=padding dim_ordering=data_format"
_RECURRENT = f"""
    {_WEIGHTS} output_dim=units inner_init=recurrent_initializer U_regularizer=recurrent_regularizer
    inner_activation=recurrent_activation dropout_W=dropout dropout_U=recurrent_dropout
    consume_less= forget_bias_init=
"""
_CONVOLUTION = f"""
    {_WEIGHTS} {_GRID} nb_filter=filters filter_length=kernel_size subsample=strides
    subsample_length=strides
"""
_POOLING = f"{_GRID} pool_length=pool_size stride=strides"
#: For each layer, every old name with its new one, or with none if it is to be dropped.
_LAYERS = {
    "AveragePooling1D AveragePooling2D MaxPooling1D MaxPooling2D": _POOLING,
    "BatchNormalization": "mode= beta_init=beta_initializer gamma_init=gamma_initializer",
    "Conv1D Conv2D Conv2DTranspose Conv3D": _CONVOLUTION,
    "Dense": f"{_WEIGHTS} output_dim=units",
    "Dropout": "p=rate",
    "Embedding": "init=embeddings_initializer W_regularizer=embeddings_regularizer dropout=",
    "GRU LSTM SimpleRNN": _RECURRENT,
    "GaussianNoise": "sigma=stddev",
    "UpSampling2D ZeroPadding2D": "dim_ordering=data_format",
}
_FORMATS = {"tf": "channels_last", "th": "channels_first", "default": None}
_FIT = "nb_epoch=epochs nb_worker=workers pickle_safe=use_multiprocessing max_q_size=max_queue_size"


def put_back() -> None:
    """Have layers and models translate them."""
    layers = v1.keras.layers
    for kinds, renames in _LAYERS.items():
        for kind in kinds.split():
            _rename(getattr(layers, kind), "__init__", renames)
    for method in ("fit", "fit_generator"):
        _rename(training_v1.Model, method, _FIT)

    @wrap(layers.Conv2D, "__init__")
    def _conv(init: Callable[..., None], layer: Any, *args: Any, **kwargs: Any) -> None:
        # `Conv2D(32, 3, 3)` was a kernel of 3 by 3, and not one with a stride of 3.
        if len(args) == 3 and all(isinstance(size, int) for size in args[1:]):
            args = (args[0], args[1:])
        if "nb_row" in kwargs:
            kwargs["kernel_size"] = (kwargs.pop("nb_row"), kwargs.pop("nb_col"))
        init(layer, *args, **kwargs)

    for kind in (layers.Conv1D, layers.GRU, layers.LSTM, layers.SimpleRNN):

        @wrap(kind, "__init__")
        def _sequence(init: Callable[..., None], layer: Any, *args: Any, **kwargs: Any) -> None:
            if "input_dim" in kwargs:
                kwargs["input_shape"] = (kwargs.pop("input_length", None), kwargs.pop("input_dim"))
            init(layer, *args, **kwargs)

    model = v1.keras.Model
    make = model.__new__
    model.__new__ = lambda kind, *args, **kwargs: make(kind, *args, **_renamed(kwargs, _ENDS))
    _rename(functional.Functional, "__init__", _ENDS)

    def make_input(shape: Any = None, batch_shape: Any = None, *args: Any, **kwargs: Any) -> Any:
        given = {"shape": shape} if batch_shape is None else {"batch_shape": batch_shape}
        return input_layer.Input(**given, **dict(zip(("name", "dtype", "sparse"), args)), **kwargs)

    v1.keras.Input = layers.Input = make_input


_ENDS = "input=inputs output=outputs"


def _rename(owner: type, method: str, renames: str) -> None:
    @wrap(owner, method)
    def _call(call: Callable[..., object], *args: object, **kwargs: object) -> object:
        return call(*args, **_renamed(kwargs, renames))


def _renamed(kwargs: dict[str, Any], renames: str) -> dict[str, Any]:
    new_names = dict(pair.split("=") for pair in renames.split())
    if "dim_ordering" in kwargs:
        kwargs = {**kwargs, "dim_ordering": _FORMATS[kwargs["dim_ordering"]]}
    return {
        new_names.get(key, key): value for key, value in kwargs.items() if new_names.get(key, key)
    }
