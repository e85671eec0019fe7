"""`tf.contrib`, as a table. Much only moved, to TensorFlow, tf-slim or TensorFlow Probability.

The rest is written in this package, with TF 1.15's names for variables, so that checkpoints match.
"""

from __future__ import annotations

from tfharness.tf1.modules import Names, Source, provide_all

_V1 = "tensorflow.compat.v1"
_INSIDE = "tensorflow.python"
_OURS = __name__

_DATA = """
    AUTOTUNE Counter CsvDataset Optional RandomDataset Reducer SqlDataset TFRecordWriter
    bucket_by_sequence_length choose_from_datasets copy_to_device dense_to_sparse_batch
    enumerate_dataset get_next_as_optional get_single_element group_by_reducer group_by_window
    ignore_errors make_batched_features_dataset make_csv_dataset make_saveable_from_iterator
    map_and_batch parallel_interleave parse_example_dataset prefetch_to_device rejection_resample
    sample_from_datasets scan shuffle_and_repeat unbatch unique
"""
_EAGER = """
    Checkpoint=train.Checkpoint GradientTape TensorSpec custom_gradient enable_eager_execution
    executing_eagerly function defun=function in_eager_mode=executing_eagerly make_template
    py_func=py_function run=app.run
"""
_EAGER_CONTEXT = """
    ASYNC SYNC DEVICE_PLACEMENT_EXPLICIT DEVICE_PLACEMENT_SILENT DEVICE_PLACEMENT_WARN
    async_clear_error async_wait execution_mode num_gpus set_execution_mode
"""
_EAGER_GRADIENTS = """
    gradients_function implicit_gradients=implicit_grad
    implicit_value_and_gradients=implicit_val_and_grad
    value_and_gradients_function=val_and_grad_function
"""
_FRAMEWORK = """
    TensorSpec argsort assert_same_float_dtype assert_scalar convert_to_tensor_or_sparse_tensor
    init_from_checkpoint=train.init_from_checkpoint is_tensor list_variables=train.list_variables
    load_checkpoint=train.load_checkpoint load_variable=train.load_variable sort
"""
_ORTHOGONAL = """
    convolutional_delta_orthogonal convolutional_orthogonal_1d convolutional_orthogonal_2d
    convolutional_orthogonal_3d
"""
_LOOKUP = """
    FastHashSpec HashTable HasherSpec IdTableWithHashBuckets InitializableLookupTableBase
    KeyValueTensorInitializer LookupInterface MutableDenseHashTable=DenseHashTable MutableHashTable
    StrongHashSpec TableInitializerBase TextFileIdTableInitializer TextFileIndex TextFileInitializer
    TextFileStringTableInitializer index_table_from_file index_to_string_table_from_file
    string_to_index_table_from_file=index_table_from_file
"""
_SUMMARY = """
    SummaryWriter all_summary_ops=all_v2_summary_ops always_record_summaries audio
    create_file_writer create_summary_file_writer=create_file_writer eval_dir generic
    graph=graph_v1 histogram image
    import_event initialize never_record_summaries record_summaries_every_n_global_steps scalar
    should_record_summaries summary_writer_initializer_op
"""
#: Today's classes take the same arguments and give the same densities. Their samples are others.
_FROM_PROBABILITY = """
    Autoregressive BatchReshape Binomial Cauchy Chi2 Deterministic Geometric HalfNormal InverseGamma
    Kumaraswamy NegativeBinomial Poisson PoissonLogNormalQuadratureCompound SinhArcsinh
    VectorDeterministic normal_conjugates_known_scale_posterior
    normal_conjugates_known_scale_predictive quadrature_scheme_lognormal_gauss_hermite
    quadrature_scheme_lognormal_quantiles
"""
_DISTRIBUTION_TOOLS = """
    fill_triangular fill_triangular_inverse matrix_diag_transform reduce_weighted_logsumexp
    softplus_inverse tridiag
"""

_layers: list[Source] = [
    "tf_slim.layers",
    Names(f"{_OURS}.layers"),
    Names(f"{_V1}:nn", "safe_embedding_lookup_sparse"),
]
_framework: list[Source] = [
    "tf_slim.ops.arg_scope",
    "tf_slim.ops.variables",
    f"{_OURS}.framework",
    Names(_V1, _FRAMEWORK),
    Names(f"{_INSIDE}.framework.ops", "prepend_name_scope strip_name_scope"),
    Names(f"{_INSIDE}.framework.smart_cond", "smart_case smart_cond smart_constant_value"),
    Names(f"{_INSIDE}.framework.tensor_spec", "BoundedTensorSpec"),
    Names(f"{_INSIDE}.ops.confusion_matrix", "remove_squeezable_dimensions"),
    Names(f"{_INSIDE}.ops.data_flow_ops", "RecordInput"),
    Names(f"{_INSIDE}.ops.init_ops", _ORTHOGONAL),
    Names(f"{_INSIDE}.util.deprecation", "deprecated deprecated_arg_values deprecated_args"),
    Names(f"{_INSIDE}.util", "nest"),
]
_rnn: list[Source] = [
    f"{_V1}:nn.rnn_cell",
    f"{_OURS}.rnn_cells",
    f"{_OURS}.rnn_wrappers",
    f"{_OURS}.rnn_layers",
    Names(f"{_V1}:nn", "static_bidirectional_rnn static_rnn static_state_saving_rnn"),
    Names(f"{_OURS}.rnn_parts", "_linear=linear"),
    Names(f"{_INSIDE}.ops.rnn_cell_impl", "LayerRNNCell"),
    Names(
        f"{_INSIDE}.ops.rnn",
        "best_effort_input_batch_size=_best_effort_input_batch_size "
        "transpose_batch_time=_transpose_batch_time",
    ),
]
_seq2seq: list[Source] = [
    f"{_OURS}.seq2seq.{part}" for part in ("attention", "beam_search", "decoder", "helpers", "loss")
]
_distributions: list[Source] = [
    f"{_OURS}.distributions.normal",
    f"{_OURS}.distributions.categorical",
    f"{_OURS}.distributions.composed",
    f"{_V1}:distributions",
    Names(f"{_INSIDE}.ops.distributions.util", _DISTRIBUTION_TOOLS),
    Names(f"{_INSIDE}.ops.distributions.beta", "BetaWithSoftplusConcentration"),
    Names(f"{_INSIDE}.ops.distributions.exponential", "ExponentialWithSoftplusRate"),
    Names(f"{_INSIDE}.ops.distributions.gamma", "GammaWithSoftplusConcentrationRate"),
    Names(f"{_INSIDE}.ops.distributions.laplace", "LaplaceWithSoftplusScale"),
    Names(f"{_INSIDE}.ops.distributions.normal", "NormalWithSoftplusScale"),
    Names(f"{_INSIDE}.ops.distributions.student_t", "StudentTWithAbsDfSoftplusScale"),
    Names("tensorflow_probability:distributions", _FROM_PROBABILITY),
    Names("tensorflow_probability", "bijectors"),
    Names("tensorflow_probability:stats", "auto_correlation percentile"),
]
_training: list[Source] = [
    f"{_OURS}.hparams",
    Names(
        "tf_slim.training.training",
        "add_gradients_summaries clip_gradient_norms clip_gradient_norms_fn create_train_op "
        "multiply_gradients train",
    ),
    Names(
        "tf_slim.training.evaluation",
        "StopAfterNEvalsHook SummaryAtEndHook checkpoints_iterator evaluate_once "
        "evaluate_repeatedly get_or_create_eval_step wait_for_new_checkpoint",
    ),
]
_eager: list[Source] = [
    f"{_OURS}.eager",
    Names(_V1, _EAGER),
    Names(f"{_INSIDE}.eager.backprop", _EAGER_GRADIENTS),
    Names(f"{_INSIDE}.eager.context", _EAGER_CONTEXT),
    Names(f"{_INSIDE}.ops.resource_variable_ops", "Variable=ResourceVariable"),
    Names(f"{_INSIDE}.ops.variable_scope", "EagerVariableStore"),
]
_lookup: list[Source] = [f"{_OURS}.lookup", Names(f"{_INSIDE}.ops.lookup_ops", _LOOKUP)]
_opt: list[Source] = [f"{_OURS}.optimizers", f"{_OURS}.external_optimizers"]
_mnist: list[Source] = ["tfharness.tf1.tensorflow.mnist"]
_text: list[Source] = [f"{_OURS}.text"]
_learn: list[Source] = [Names("tfharness.tf1.tensorflow.estimator_specs", "ModeKeys RunConfig")]
_slim: list[Source] = ["tf_slim", *_layers[1:], Names(f"{_INSIDE}.util", "nest")]

_PARTS: dict[str, list[Source]] = {
    "": [Names(_V1, "autograph lite signal")],
    "cluster_resolver": [f"{_V1}:distribute.cluster_resolver"],
    "crf": [f"{_OURS}.crf"],
    "data": [f"{_OURS}.data", Names(f"{_V1}:data.experimental", _DATA)],
    "distributions": _distributions,
    "eager": _eager,
    "eager.metrics": [f"{_OURS}.eager_metrics"],
    "framework": _framework,
    "keras": [f"{_V1}:keras"],
    "layers": _layers,
    "learn": _learn,
    "learn.datasets": [],
    "learn.datasets.mnist": _mnist,
    "learn.preprocessing": _text,
    "legacy_seq2seq": [f"{_OURS}.legacy_seq2seq"],
    "lookup": _lookup,
    "losses": ["tf_slim.losses"],
    "metrics": ["tf_slim.metrics"],
    "nn": [Names(f"{_V1}:nn", "conv1d_transpose")],
    "opt": _opt,
    "rnn": _rnn,
    "seq2seq": _seq2seq,
    "slim": _slim,
    "staging": [Names(f"{_INSIDE}.ops.data_flow_ops", "StagingArea MapStagingArea")],
    "stateless": [f"{_INSIDE}.ops.stateless_random_ops"],
    "summary": [
        Names(f"{_INSIDE}.ops.summary_ops_v2", _SUMMARY),
        Names(f"{_INSIDE}.ops.summary_ops_v2", "flush=legacy_raw_flush"),
    ],
    "tensorboard.plugins.projector": ["tensorboard.plugins.projector"],
    "tpu": [f"{_OURS}.tpu", Names(f"{_V1}:tpu", "CrossShardOptimizer")],
    "training": _training,
    "util": [Names(_V1, "constant_value=get_static_value make_ndarray make_tensor_proto")],
}
#: The inner paths that programs import from, and the modules at each. A module offers the names of
#: its whole part.
_INNER: dict[str, tuple[list[Source], str]] = {
    "distributions.python.ops": (_distributions, "distribution_util mixture mvn_diag normal"),
    "eager.python": (_eager, "tfe"),
    "framework.python.framework": (_framework, "checkpoint_utils tensor_util"),
    "framework.python.ops": (_framework, "ops variables"),
    "keras.api": ([f"{_V1}:keras"], "keras"),
    "keras.python": ([f"{_V1}:keras"], "keras"),
    "learn.python.learn": (_text, "preprocessing"),
    "learn.python.learn.datasets": (_mnist, "base mnist"),
    "legacy_seq2seq.python.ops": ([f"{_OURS}.legacy_seq2seq"], "seq2seq"),
    "lookup": (_lookup, "lookup_ops"),
    "opt.python.training": (
        _opt,
        "adamax external_optimizer lazy_adam_optimizer nadam_optimizer weight_decay_optimizers",
    ),
    "rnn.python.ops": (_rnn, "core_rnn core_rnn_cell gru_ops lstm_ops rnn rnn_cell"),
    "seq2seq.python.ops": (
        _seq2seq,
        "attention_wrapper basic_decoder beam_search_decoder beam_search_ops decoder helper loss",
    ),
    "training.python.training": (_training, "evaluation hparam training"),
}
#: Inner paths that tf-slim has under another name.
_IN_SLIM = {
    "layers.python.layers": (
        "layers",
        "initializers layers optimizers regularizers summaries utils",
    ),
    "slim.python.slim": ("", "evaluation learning model_analyzer queues"),
    "slim.python.slim.nets": (
        "nets",
        "alexnet inception overfeat resnet_utils resnet_v1 resnet_v2 vgg",
    ),
    "slim.nets": ("nets", "alexnet inception overfeat resnet_utils resnet_v1 resnet_v2 vgg"),
}


def put_back() -> None:
    """Make `tensorflow.contrib` and all its packages importable."""
    table = dict(_PARTS)
    for path, (sources, modules) in _INNER.items():
        table.setdefault(path, sources)
        table.update({f"{path}.{module}": sources for module in modules.split()})
    for path, (home, modules) in _IN_SLIM.items():
        package = f"tf_slim.{home}".rstrip(".")
        table[path] = [package]
        table.update({f"{path}.{one}": [f"{package}.{one}"] for one in modules.split()})
    provide_all("tensorflow.contrib", dict(sorted(table.items())))
