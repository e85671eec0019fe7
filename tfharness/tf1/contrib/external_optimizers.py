"""Minimizing a graph's loss with an optimizer outside TensorFlow, such as SciPy's L-BFGS."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np
from tensorflow.compat import v1

__all__ = ["ExternalOptimizerInterface", "ScipyOptimizerInterface"]
Tensor = Any


class ExternalOptimizerInterface:
    """Presents variables as one vector. A subclass defines `_minimize`.

    Args:
        loss: the scalar to minimize.
        var_list: the variables; by default, the trainable ones.
        equalities: scalars to hold at 0.
        inequalities: scalars to hold at 0 or more.
        var_to_bounds: the lowest and the highest value of some variables.
        optimizer_kwargs: for the optimizer.
    """

    def __init__(
        self,
        loss: Tensor,
        var_list: Sequence[Tensor] | None = None,
        equalities: Sequence[Tensor] | None = None,
        inequalities: Sequence[Tensor] | None = None,
        var_to_bounds: Any = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self.optimizer_kwargs = optimizer_kwargs
        self._vars = v1.trainable_variables() if var_list is None else list(var_list)
        self._shapes = [variable.shape.as_list() for variable in self._vars]
        self._loss = (loss, self._gradient(loss))
        self._equalities = [(one, self._gradient(one)) for one in equalities or ()]
        self._inequalities = [(one, self._gradient(one)) for one in inequalities or ()]
        self._packed_var = _pack(self._vars)
        self._new_values = [v1.placeholder(variable.dtype.base_dtype) for variable in self._vars]
        self._updates = list(map(v1.assign, self._vars, self._new_values))
        self._packed_bounds = None
        if var_to_bounds is not None:
            self._packed_bounds = [
                pair
                for variable, shape in zip(self._vars, self._shapes)
                for low, high in [var_to_bounds.get(variable, (-np.inf, np.inf))]
                for pair in zip(np.broadcast_to(low, shape).flat, np.broadcast_to(high, shape).flat)
            ]

    def minimize(
        self,
        session: Any = None,
        feed_dict: Any = None,
        fetches: Sequence[Tensor] | None = None,
        step_callback: Callable[..., None] | None = None,
        loss_callback: Callable[..., None] | None = None,
        **run_kwargs: Any,
    ) -> None:
        """Optimize to the end. `loss_callback` gets the values of `fetches` at each evaluation."""
        session = session or v1.get_default_session()

        def evaluator(tensors: Sequence[Tensor], callback: Any = None) -> Callable[..., list]:
            def evaluate(vector: np.ndarray) -> list:
                feed = {**dict(zip(self._vars, self._unpack(vector))), **(feed_dict or {})}
                values = session.run([*tensors, *(fetches or ())], feed)
                if callback is not None:
                    callback(*values[len(tensors) :])
                return values[: len(tensors)]

            return evaluate

        best = self._minimize(
            initial_val=session.run(self._packed_var),
            loss_grad_func=evaluator(self._loss, loss_callback),
            equality_funcs=[evaluator([value]) for value, _ in self._equalities],
            equality_grad_funcs=[evaluator([gradient]) for _, gradient in self._equalities],
            inequality_funcs=[evaluator([value]) for value, _ in self._inequalities],
            inequality_grad_funcs=[evaluator([gradient]) for _, gradient in self._inequalities],
            packed_bounds=self._packed_bounds,
            step_callback=step_callback or (lambda vector: None),
            optimizer_kwargs=self.optimizer_kwargs,
        )
        session.run(self._updates, dict(zip(self._new_values, self._unpack(best))), **run_kwargs)

    def _minimize(self, **problem: Any) -> np.ndarray:
        raise NotImplementedError

    def _gradient(self, scalar: Tensor) -> Tensor:
        gradients = v1.gradients(scalar, self._vars)
        return _pack([v1.zeros_like(x) if g is None else g for x, g in zip(self._vars, gradients)])

    def _unpack(self, vector: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([int(np.prod(shape)) for shape in self._shapes])
        return [
            part.reshape(shape) for part, shape in zip(np.split(vector, ends[:-1]), self._shapes)
        ]


class ScipyOptimizerInterface(ExternalOptimizerInterface):
    """Minimizes with `scipy.optimize.minimize`, by default with L-BFGS-B."""

    def _minimize(self, **problem: Any) -> np.ndarray:
        import scipy.optimize

        def loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = problem["loss_grad_func"](vector)
            return float(np.squeeze(loss)), gradient.astype(np.float64)

        constraints = [
            {"type": kind, "fun": value, "jac": gradient}
            for kind, name in (("eq", "equality"), ("ineq", "inequality"))
            for value, gradient in zip(problem[f"{name}_funcs"], problem[f"{name}_grad_funcs"])
        ]
        return scipy.optimize.minimize(
            loss_and_gradient,
            problem["initial_val"].astype(np.float64),
            jac=True,
            bounds=problem["packed_bounds"],
            constraints=constraints,
            callback=problem["step_callback"],
            **{"method": "L-BFGS-B", **problem["optimizer_kwargs"]},
        ).x


def _pack(tensors: Sequence[Tensor]) -> Tensor:
    return v1.concat([v1.reshape(tensor, [-1]) for tensor in tensors], 0)
