"""`tf.estimator.Estimator` for a program's own model function, on one machine."""

from __future__ import annotations

import contextlib
import copy
import inspect
import os
import tempfile
from typing import Any, Callable, Iterator, Sequence

import numpy as np
from tensorflow.compat import v1

from tfharness.tf1.tensorflow.estimator_specs import (
    EvalSpec,
    ModeKeys,
    RunConfig,
    TrainSpec,
    WarmStartSettings,
)

__all__ = ["Estimator", "train_and_evaluate"]


class Estimator:
    """Trains, evaluates and predicts with `model_fn`, keeping checkpoints in `model_dir`."""

    def __init__(
        self,
        model_fn: Callable[..., Any],
        model_dir: str | None = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: Any = None,
    ) -> None:
        config = config or RunConfig()
        self.model_dir = os.fspath(model_dir or config.model_dir or tempfile.mkdtemp())
        self.config = config.replace(model_dir=self.model_dir)
        self.params = copy.deepcopy(params or {})
        self._model_fn = model_fn
        is_path = isinstance(warm_start_from, str)
        self._warm_start = WarmStartSettings(warm_start_from) if is_path else warm_start_from

    def train(
        self,
        input_fn: Callable[..., Any],
        hooks: Sequence[Any] | None = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Sequence[Any] | None = None,
    ) -> Estimator:
        """Train for `steps` more, up to `max_steps`, or until the input ends."""
        done = self.get_variable_value("global_step") if self.latest_checkpoint() else 0
        if max_steps is not None and done >= max_steps:
            return self
        config = self.config
        with self._graph(input_fn, ModeKeys.TRAIN) as spec:
            if self._warm_start:
                v1.train.warm_start(*self._warm_start)
            v1.summary.scalar("loss", spec.loss)
            if not v1.get_collection(v1.GraphKeys.SAVERS) and spec.scaffold.saver is None:
                keeping = (config.keep_checkpoint_max, config.keep_checkpoint_every_n_hours)
                saver = v1.train.Saver(None, False, True, *keeping, save_relative_paths=True)
                v1.add_to_collection(v1.GraphKeys.SAVERS, saver)
            every = (config.save_checkpoints_secs, config.save_checkpoints_steps)
            hooks = [*(hooks or ()), *spec.training_hooks, *spec.training_chief_hooks]
            hooks.append(v1.train.NanTensorHook(spec.loss))
            if any(every):
                saving = dict(scaffold=spec.scaffold, listeners=list(saving_listeners or ()))
                hooks.append(v1.train.CheckpointSaverHook(self.model_dir, *every, **saving))
            if steps is not None or max_steps is not None:
                hooks.append(v1.train.StopAtStepHook(steps, max_steps))
            if config.log_step_count_steps:
                shown = {"loss": spec.loss, "step": v1.train.get_global_step()}
                hooks.append(v1.train.LoggingTensorHook(shown, config.log_step_count_steps))
            with v1.train.MonitoredTrainingSession(
                checkpoint_dir=self.model_dir,
                scaffold=spec.scaffold,
                hooks=hooks,
                save_checkpoint_secs=0,
                save_summaries_steps=config.save_summary_steps,
                config=config.session_config,
                log_step_count_steps=config.log_step_count_steps,
            ) as session:
                while not session.should_stop():
                    session.run([spec.train_op, spec.loss])
        return self

    def evaluate(
        self,
        input_fn: Callable[..., Any],
        steps: int | None = None,
        hooks: Sequence[Any] | None = None,
        checkpoint_path: str | None = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        """Give the mean loss, the model's metrics and the global step."""
        with self._graph(input_fn, ModeKeys.EVAL) as spec:
            metrics = {**spec.eval_metric_ops, "loss": v1.metrics.mean(spec.loss)}
            pairs = {
                key: (one.result(), one.updates) if hasattr(one, "result") else one
                for key, one in metrics.items()
            }
            values = {key: pair[0] for key, pair in pairs.items()}
            final = v1.train.FinalOpsHook({**values, "global_step": v1.train.get_global_step()})
            update = v1.group([pair[1] for pair in pairs.values()])
            hooks = [*(hooks or ()), *spec.evaluation_hooks, final]
            with self._session(spec, hooks, checkpoint_path) as session:
                done = 0
                while not session.should_stop() and done != steps:
                    session.run(update)
                    done += 1
            results = final.final_ops_values
            with v1.summary.FileWriter(self.eval_dir(name)) as writer:
                scalars = {k: x for k, x in results.items() if isinstance(x, np.floating)}
                shown = [v1.Summary.Value(tag=k, simple_value=x) for k, x in scalars.items()]
                writer.add_summary(v1.Summary(value=shown), results["global_step"])
        return results

    def predict(
        self,
        input_fn: Callable[..., Any],
        predict_keys: Sequence[str] | None = None,
        hooks: Sequence[Any] | None = None,
        checkpoint_path: str | None = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        """Yield the predictions for each example, or for each batch."""
        with self._graph(input_fn, ModeKeys.PREDICT) as spec:
            wanted = spec.predictions
            if predict_keys:
                wanted = {key: wanted[key] for key in wanted if key in predict_keys}
            session = self._session(spec, [*(hooks or ()), *spec.prediction_hooks], checkpoint_path)
        with session:
            while not session.should_stop():
                batch = session.run(wanted)
                if not yield_single_examples:
                    yield batch
                elif isinstance(batch, dict):
                    yield from (dict(zip(batch, row)) for row in zip(*batch.values()))
                else:
                    yield from batch

    def latest_checkpoint(self) -> str | None:
        """Give the path of the newest checkpoint."""
        return v1.train.latest_checkpoint(self.model_dir)

    def eval_dir(self, name: str | None = None) -> str:
        """Give the folder for an evaluation's summaries."""
        return os.path.join(self.model_dir, f"eval_{name}" if name else "eval")

    def get_variable_names(self) -> list[str]:
        """List the variables of the newest checkpoint."""
        return [name for name, _ in v1.train.list_variables(self.model_dir)]

    def get_variable_value(self, name: str) -> Any:
        """Read a variable from the newest checkpoint."""
        return v1.train.load_variable(self.model_dir, name)

    @contextlib.contextmanager
    def _graph(self, input_fn: Callable[..., Any], mode: str) -> Iterator[Any]:
        with v1.Graph().as_default():
            v1.set_random_seed(self.config.tf_random_seed)
            v1.train.create_global_step()
            known = {"mode": mode, "params": self.params, "config": self.config}
            inputs = _call(input_fn, known)
            if hasattr(inputs, "element_spec"):
                iterator = v1.data.make_initializable_iterator(inputs)
                v1.add_to_collection(_INPUTS, iterator.initializer)
                inputs = iterator.get_next()
            features, labels = inputs if isinstance(inputs, (list, tuple)) else (inputs, None)
            known.update(features=features, labels=None if mode == ModeKeys.PREDICT else labels)
            spec = _call(self._model_fn, known)
            starter = _StartInputs()
            yield spec._replace(
                training_hooks=(starter, *spec.training_hooks),
                evaluation_hooks=(starter, *spec.evaluation_hooks),
                prediction_hooks=(starter, *spec.prediction_hooks),
            )

    def _session(self, spec: Any, hooks: Sequence[Any], checkpoint: str | None) -> Any:
        creator = v1.train.ChiefSessionCreator(
            spec.scaffold,
            config=self.config.session_config,
            checkpoint_filename_with_path=checkpoint or self.latest_checkpoint(),
        )
        return v1.train.MonitoredSession(creator, hooks)


_INPUTS = "estimator_input_initializers"


class _StartInputs(v1.train.SessionRunHook):
    def after_create_session(self, session: Any, coord: object) -> None:
        session.run(session.graph.get_collection(_INPUTS))


def train_and_evaluate(
    estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec
) -> tuple[dict[str, Any], list]:
    """Train to the end, then evaluate."""
    if eval_spec.exporters:
        raise ValueError("Exporters aren't put back. Run the program with `--tf 1.15`.")
    estimator.train(train_spec.input_fn, train_spec.hooks, max_steps=train_spec.max_steps)
    results = estimator.evaluate(
        eval_spec.input_fn, eval_spec.steps, eval_spec.hooks, name=eval_spec.name
    )
    return results, []


def _call(function: Callable[..., Any], known: dict[str, Any]) -> Any:
    """Call it with those of the known arguments that it names."""
    names = inspect.signature(function).parameters
    return function(**{name: value for name, value in known.items() if name in names})
