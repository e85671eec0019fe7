"""A short way through `predict`, `train_on_batch` and `fit`, for arrays of shapes seen before.

An agent calls these for a few rows at a time, and tf-keras takes a millisecond to check and arrange
each call. The first call of each shape takes its own way, so errors are its.
"""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from tfharness.tf1.probe.hooks import wrap

_DEFAULT_BATCH = 32
_MAX_SHAPES = 1024


def speed_up(backend: Any, model_class: type, callbacks: Any) -> None:
    """Give Keras's functions and models the short way."""
    _speed_up_functions(backend)

    def short_way(name: str, function: str, arguments: int) -> Callable[[Any], None]:
        def install(shortcut: Callable[..., Any]) -> None:
            @wrap(model_class, name)
            def _call(call: Callable[..., Any], model: Any, *args: Any, **options: Any) -> Any:
                given = [*args, *(options.get(key) for key in ("x", "y")[len(args) : arguments])]
                rest = {key: value for key, value in options.items() if key not in ("x", "y")}
                arrays = _arrays(given) if len(given) == arguments else None
                if arrays is None:
                    return call(model, *args, **options)
                shapes = tuple((array.shape[1:], array.dtype) for array in arrays)
                known = getattr(getattr(model, function, None), "known_shapes", ())
                if shapes in known and not getattr(model, "_feed_sample_weights", None):
                    result = shortcut(model, [_with_rows(array) for array in arrays], rest)
                    if result is not NotImplemented:
                        return result
                result = call(model, *args, **options)
                _remember(model, getattr(model, function, None), arrays, shapes)
                return result

        return install

    @short_way("predict", "predict_function", 1)
    def _predict(model: Any, arrays: list[np.ndarray], options: dict[str, Any]) -> Any:
        if not options.keys() <= {"batch_size", "verbose"} or options.get("verbose"):
            return NotImplemented
        size = options.get("batch_size") or _DEFAULT_BATCH
        starts = range(0, len(arrays[0]), size)
        batches = [model.predict_function([x[at : at + size] for x in arrays]) for at in starts]
        return _one_or_list([np.concatenate(parts) for parts in zip(*batches)])

    @short_way("predict_on_batch", "predict_function", 1)
    def _predict_on_batch(model: Any, arrays: list[np.ndarray], options: dict[str, Any]) -> Any:
        return NotImplemented if options else _one_or_list(model.predict_function(arrays))

    def train(model: Any, arrays: list[np.ndarray]) -> list[Any]:
        in_training = [True] * (len(model.train_function.inputs) - len(arrays))
        return model.train_function([*arrays, *in_training])

    def reset_metrics(model: Any) -> None:
        if model.train_function.resets:
            backend.get_session().run(model.train_function.resets)

    @short_way("train_on_batch", "train_function", 2)
    def _train_on_batch(model: Any, arrays: list[np.ndarray], options: dict[str, Any]) -> Any:
        if options:
            return NotImplemented
        outputs = train(model, arrays)
        reset_metrics(model)
        return _one_or_list(outputs)

    @short_way("fit", "train_function", 2)
    def _fit(model: Any, arrays: list[np.ndarray], options: dict[str, Any]) -> Any:
        usual = options.keys() <= {"batch_size", "epochs", "verbose", "shuffle"}
        if not usual or options.get("verbose", 1) or options.get("shuffle") == "batch":
            return NotImplemented
        size, count = options.get("batch_size") or _DEFAULT_BATCH, len(arrays[0])
        history = callbacks.History()
        history.epoch, history.model = list(range(options.get("epochs", 1))), model
        order = np.arange(count)
        for _ in history.epoch:
            reset_metrics(model)
            if options.get("shuffle", True):
                np.random.shuffle(order)
            total = 0.0
            for rows in (order[at : at + size] for at in range(0, count, size)):
                loss, *metrics = train(model, [array[rows] for array in arrays])
                total += float(loss) * len(rows)
            for name, value in zip(model.train_function.names, (total / count, *metrics)):
                history.history.setdefault(name, []).append(value)
        vars(model)["history"] = history
        return history


def _arrays(given: list[Any]) -> list[np.ndarray] | None:
    """The inputs and targets in one list, if they are arrays with the same number of rows."""
    arrays = [x for part in given for x in (part if type(part) is list else [part])]
    if arrays and all(
        type(x) is np.ndarray and x.ndim and len(x) == len(arrays[0]) for x in arrays
    ):
        return arrays if len(arrays[0]) else None
    return None


def _with_rows(array: np.ndarray) -> np.ndarray:
    return array[:, None] if array.ndim == 1 else array


def _remember(model: Any, function: Any, arrays: list[np.ndarray], shapes: tuple) -> None:
    """Let such arrays take the short way, if Keras has passed them on as they are."""
    if function is None or model.stateful or model._distribution_strategy:
        return
    is_training = id(function) == id(getattr(model, "train_function", None))
    inputs = [one for one in function.inputs if one.shape.ndims != 0]  # without the learning phase
    # Keras makes a column of a flat target whose loss is the program's own, whatever it feeds.
    is_open = [False] * len(model._feed_inputs)
    is_open += [shape is None for shape in model._feed_output_shapes] if is_training else []
    fit = len(inputs) == len(arrays) == len(is_open) and all(
        one.shape.ndims in (_with_rows(array).ndim, array.ndim if open_shape else -1)
        and one.shape.as_list()[0] is None
        for one, array, open_shape in zip(inputs, arrays, is_open)
    )
    known = vars(function).setdefault("known_shapes", set())
    if fit and len(known) < _MAX_SHAPES:
        if is_training:
            metrics = model._get_training_eval_metrics()
            function.resets = [
                weight.initializer for metric in metrics for weight in metric.variables
            ]
            function.names = list(model.metrics_names)
        known.add(shapes)


def _one_or_list(outputs: list[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else outputs


def _speed_up_functions(backend: Any) -> None:
    @wrap(backend.GraphExecutionFunction, "__call__")
    def _call(call: Callable[..., Any], self: Any, inputs: Any) -> Any:
        plain = type(inputs) is list and all(
            type(x) is np.ndarray or type(x) is bool for x in inputs
        )
        if not plain or self.fetches or self.feed_dict or self.run_metadata:
            self.ready_for = None
            return call(self, inputs)
        session = backend._get_session()
        # While the graph hasn't grown, it has no new variable for Keras to initialize.
        situation = (session, session.graph.version, len(inputs))
        if getattr(self, "ready_for", None) == situation:
            return self._callable_fn(*map(np.asarray, inputs, self.fed_types))
        outputs = call(self, inputs)
        is_flat = type(outputs) is list and len(outputs) == len(self.outputs)
        if is_flat and all(isinstance(x, (np.ndarray, np.generic)) for x in outputs):
            self.fed_types = [one.dtype.as_numpy_dtype for one in self._feed_arrays]
            self.ready_for = (session, session.graph.version, len(self.fed_types))
        return outputs
