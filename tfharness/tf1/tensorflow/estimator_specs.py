"""The records of `tf.estimator`: its modes, specs and settings."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

__all__ = ["EstimatorSpec", "EvalSpec", "ModeKeys", "RunConfig", "TrainSpec", "WarmStartSettings"]


class ModeKeys:
    """What a model function is asked to build."""

    TRAIN = "train"
    EVAL = "eval"
    PREDICT = INFER = "infer"


class _EstimatorSpec(NamedTuple):
    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metric_ops: Any = None
    export_outputs: Any = None
    training_chief_hooks: Any = None
    training_hooks: Any = None
    scaffold: Any = None
    evaluation_hooks: Any = None
    prediction_hooks: Any = None


class EstimatorSpec(_EstimatorSpec):
    """What a model function returns. It raises `ValueError` if the mode needs more."""

    def __new__(cls, *args: Any, **kwargs: Any) -> EstimatorSpec:
        """Check the fields, and fill in those that were left out."""
        from tensorflow.compat import v1

        fields = _EstimatorSpec(*args, **kwargs)._asdict()
        needs = {"train": ("train_op", "loss"), "eval": ("loss",), "infer": ("predictions",)}
        for name in needs.get(fields["mode"], ()):
            if fields[name] is None:
                raise ValueError(f"Missing {name}.")
        fields.update({name: tuple(fields[name] or ()) for name in fields if "hooks" in name})
        fields["eval_metric_ops"] = fields["eval_metric_ops"] or {}
        fields["scaffold"] = fields["scaffold"] or v1.train.Scaffold()
        if fields["predictions"] is None:
            fields["predictions"] = {}
        return super().__new__(cls, **fields)


class TrainSpec(NamedTuple):
    """The training half of `train_and_evaluate`."""

    input_fn: Any
    max_steps: Any = None
    hooks: Any = ()


class EvalSpec(NamedTuple):
    """The evaluating half of `train_and_evaluate`."""

    input_fn: Any
    steps: Any = 100
    name: Any = None
    hooks: Any = ()
    exporters: Any = ()
    start_delay_secs: float = 120
    throttle_secs: float = 600


class WarmStartSettings(NamedTuple):
    """The arguments of `tf.train.warm_start`."""

    ckpt_to_initialize_from: str
    vars_to_warm_start: Any = ".*"
    var_name_to_vocab_info: Any = None
    var_name_to_prev_var_name: Any = None


@dataclasses.dataclass
class RunConfig:
    """Where and how often an estimator saves, on one machine."""

    model_dir: Any = None
    tf_random_seed: int | None = None
    save_summary_steps: int | None = 100
    save_checkpoints_steps: int | None = None
    save_checkpoints_secs: float | None = 600
    session_config: Any = None
    keep_checkpoint_max: int | None = 5
    keep_checkpoint_every_n_hours: float = 10000
    log_step_count_steps: int | None = 100

    master = evaluation_master = ""
    is_chief = True
    task_type, task_id, num_worker_replicas, num_ps_replicas = "worker", 0, 1, 0

    def __post_init__(self) -> None:
        if self.save_checkpoints_steps is not None:
            self.save_checkpoints_secs = None

    def replace(self, **changes: Any) -> RunConfig:
        """Give a copy with other settings."""
        return dataclasses.replace(self, **changes)
