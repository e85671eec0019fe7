"""The optimizers of `tf.contrib.opt`."""

from __future__ import annotations

from typing import Any, Sequence

from tensorflow.compat import v1

__all__ = [
    "AdaMaxOptimizer",
    "AdamWOptimizer",
    "DecoupledWeightDecayExtension",
    "LazyAdamOptimizer",
    "MomentumWOptimizer",
    "MovingAverageOptimizer",
    "NadamOptimizer",
    "extend_with_decoupled_weight_decay",
]
Tensor = Any


class _AdamVariant(v1.train.AdamOptimizer):
    """Adam's variables with another rule, which is applied to a whole variable or to some rows."""

    def _rule(self, grad: Tensor, m: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The step to subtract, and the two new averages."""
        beta1, beta2, epsilon = self._settings(grad)
        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * v1.square(grad)
        return self._corrected_rate(grad) * self._direction(grad, m) / (v1.sqrt(v) + epsilon), m, v

    def _direction(self, grad: Tensor, m: Tensor) -> Tensor:
        return m

    def _settings(self, like: Tensor) -> list[Tensor]:
        return [v1.cast(x, like.dtype) for x in (self._beta1_t, self._beta2_t, self._epsilon_t)]

    def _corrected_rate(self, like: Tensor) -> Tensor:
        first, second = (v1.cast(x, like.dtype) for x in self._get_beta_accumulators())
        return v1.cast(self._lr_t, like.dtype) * v1.sqrt(1 - second) / (1 - first)

    def _apply_dense(self, grad: Tensor, var: Tensor) -> Any:
        m, v = self.get_slot(var, "m"), self.get_slot(var, "v")
        step, new_m, new_v = self._rule(grad, m, v)
        with v1.control_dependencies([step]):
            return v1.group(var.assign_sub(step), m.assign(new_m), v.assign(new_v))

    def _resource_apply_sparse(self, grad: Tensor, var: Tensor, indices: Tensor) -> Any:
        m, v = self.get_slot(var, "m"), self.get_slot(var, "v")
        step, new_m, new_v = self._rule(grad, v1.gather(m, indices), v1.gather(v, indices))
        with v1.control_dependencies([step]):
            return v1.group(
                v1.scatter_sub(var, indices, step),
                self._set_rows(m, indices, new_m, self._beta1_t),
                self._set_rows(v, indices, new_v, self._beta2_t),
            )

    def _set_rows(self, average: Tensor, indices: Tensor, rows: Tensor, decay: Tensor) -> Any:
        return v1.scatter_update(average, indices, rows)

    def _apply_sparse(self, grad: Any, var: Tensor) -> Any:
        return self._resource_apply_sparse(grad.values, var, grad.indices)

    _resource_apply_dense = _apply_dense


class LazyAdamOptimizer(_AdamVariant):
    """Adam that leaves alone the rows that a sparse gradient lacks."""

    _apply_dense = v1.train.AdamOptimizer._apply_dense
    _resource_apply_dense = v1.train.AdamOptimizer._resource_apply_dense


class NadamOptimizer(_AdamVariant):
    """Adam with Nesterov's momentum."""

    def _direction(self, grad: Tensor, m: Tensor) -> Tensor:
        beta1 = self._settings(grad)[0]
        return beta1 * m + (1 - beta1) * grad

    def _set_rows(self, average: Tensor, indices: Tensor, rows: Tensor, decay: Tensor) -> Any:
        decayed = average.assign(average * v1.cast(decay, rows.dtype))
        with v1.control_dependencies([decayed]):
            return v1.scatter_update(average, indices, rows)


class AdaMaxOptimizer(_AdamVariant):
    """Adam that divides by the largest recent gradient."""

    def __init__(
        self,
        learning_rate: Tensor = 0.001,
        beta1: Tensor = 0.9,
        beta2: Tensor = 0.999,
        epsilon: Tensor = 1e-8,
        use_locking: bool = False,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)

    def _create_slots(self, var_list: Sequence[Tensor]) -> None:
        first = min(var_list, key=lambda variable: variable.name)
        self._create_non_slot_variable(self._beta1, "beta1_power", first)
        for variable in var_list:
            self._zeros_slot(variable, "m", self._name)
            self._zeros_slot(variable, "v", self._name)

    def _power(self) -> Tensor:
        graph = None if v1.executing_eagerly() else v1.get_default_graph()
        return self._get_non_slot_variable("beta1_power", graph=graph)

    def _rule(self, grad: Tensor, m: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        beta1, beta2, epsilon = self._settings(grad)
        m = beta1 * m + (1 - beta1) * grad
        v = v1.maximum(beta2 * v, v1.abs(grad))
        return v1.cast(self._lr_t / (1 - self._power()), grad.dtype) * m / (v + epsilon), m, v

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        with v1.control_dependencies(update_ops):
            return v1.group(self._power().assign(self._power() * self._beta1_t), name=name_scope)


class DecoupledWeightDecayExtension:
    """A base class to put before an optimizer's. It shrinks the variables before each step."""

    def __init__(self, weight_decay: Tensor, **kwargs: Any) -> None:
        self._weight_decay = weight_decay
        self._decayed: Sequence[Tensor] | None = None
        super().__init__(**kwargs)

    def minimize(self, *args: Any, decay_var_list: Any = None, **kwargs: Any) -> Any:
        """Make a step. If `decay_var_list` is given, only those variables shrink."""
        self._decayed = decay_var_list
        return super().minimize(*args, **kwargs)  # type: ignore[misc]

    def apply_gradients(
        self,
        grads_and_vars: Any,
        global_step: Any = None,
        name: Any = None,
        decay_var_list: Any = None,
    ) -> Any:
        """Make a step from given gradients."""
        self._decayed = decay_var_list or self._decayed
        return super().apply_gradients(grads_and_vars, global_step, name)  # type: ignore[misc]

    def _after_shrinking(self, grad: Tensor, var: Tensor, indices: Tensor = None) -> Any:
        if self._decayed and not any(var is one for one in self._decayed):
            return v1.control_dependencies([])
        decay = self._weight_decay() if callable(self._weight_decay) else self._weight_decay
        decay = v1.cast(decay, var.dtype.base_dtype)
        with v1.control_dependencies([grad]):  # which reads the variable
            if indices is None:
                shrunk = var.assign_sub(decay * var)
            else:
                shrunk = v1.scatter_sub(var, indices, decay * v1.gather(var, indices))
        return v1.control_dependencies([shrunk])

    def _apply_dense(self, grad: Tensor, var: Tensor) -> Any:
        with self._after_shrinking(grad, var):
            return super()._apply_dense(grad, var)  # type: ignore[misc]

    def _resource_apply_dense(self, grad: Tensor, var: Tensor) -> Any:
        with self._after_shrinking(grad, var):
            return super()._resource_apply_dense(grad, var)  # type: ignore[misc]

    def _apply_sparse(self, grad: Any, var: Tensor) -> Any:
        with self._after_shrinking(grad.values, var, grad.indices):
            return super()._apply_sparse(grad, var)  # type: ignore[misc]

    def _resource_apply_sparse(self, grad: Tensor, var: Tensor, indices: Tensor) -> Any:
        with self._after_shrinking(grad, var, indices):
            return super()._resource_apply_sparse(grad, var, indices)  # type: ignore[misc]


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """Make a class like `base_optimizer` whose first argument is the weight decay."""

    class OptimizerWithDecoupledWeightDecay(DecoupledWeightDecayExtension, base_optimizer):
        def __init__(self, weight_decay: Tensor, *args: Any, **kwargs: Any) -> None:
            self._weight_decay, self._decayed = weight_decay, None
            base_optimizer.__init__(self, *args, **kwargs)  # type: ignore[misc]

    return OptimizerWithDecoupledWeightDecay


class AdamWOptimizer(extend_with_decoupled_weight_decay(v1.train.AdamOptimizer)):  # type: ignore[misc]
    """Adam with weight decay that the gradient's scale doesn't touch."""

    def __init__(
        self, weight_decay: Tensor, *args: Any, name: str = "AdamW", **kwargs: Any
    ) -> None:
        super().__init__(weight_decay, *args, name=name, **kwargs)


class MomentumWOptimizer(extend_with_decoupled_weight_decay(v1.train.MomentumOptimizer)):  # type: ignore[misc]
    """Momentum with weight decay that the learning rate doesn't touch."""

    def __init__(
        self, weight_decay: Tensor, *args: Any, name: str = "MomentumW", **kwargs: Any
    ) -> None:
        super().__init__(weight_decay, *args, name=name, **kwargs)


class MovingAverageOptimizer(v1.train.Optimizer):
    """Wraps an optimizer, and keeps a moving average of each variable that it trains."""

    def __init__(
        self,
        opt: Any,
        average_decay: float = 0.9999,
        num_updates: Any = None,
        sequential_update: bool = True,
    ) -> None:
        self._optimizer = opt
        self._ema = v1.train.ExponentialMovingAverage(average_decay, num_updates)

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Any:
        """Ask the inner optimizer."""
        return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: Any = None
    ) -> Any:
        """Make a step, and then update the averages."""
        pairs = list(grads_and_vars)
        with v1.control_dependencies([self._optimizer.apply_gradients(pairs, global_step, name)]):
            return self._ema.apply([variable for grad, variable in pairs if grad is not None])

    def swapping_saver(
        self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any
    ) -> Any:
        """Make a saver that stores each average under its variable's name, and the reverse."""
        variables = var_list or v1.global_variables()
        named = (
            variables if isinstance(variables, dict) else {one.op.name: one for one in variables}
        )
        swapped = dict(named)
        for key, variable in named.items():
            average = self._ema.average(variable)
            if average is not None:
                swapped.update({key: average, average.op.name: variable})
        return v1.train.Saver(swapped, name=name, **kwargs)
