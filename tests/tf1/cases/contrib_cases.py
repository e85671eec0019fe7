"""What is put back of `tf.contrib` and `tf.estimator`."""

import contextlib
import tempfile

import numpy as np
import tensorflow as tf
from harness import ids, main, x

contrib = tf.contrib
rnn, s2s, old, ds = contrib.rnn, contrib.seq2seq, contrib.legacy_seq2seq, contrib.distributions
layers = contrib.layers
LENGTHS = [3, 2]
CASES = {}


def add(prefix, wrap=lambda build: build(), **builders):
    for name, build in builders.items():
        CASES[f"{prefix}.{name}"] = lambda build=build: wrap(build)


def gru(units=4):
    return rnn.GRUCell(units)


def steps(count=3):
    return [x(2, 4) for _ in range(count)]


def symbols(count=3):
    return tf.unstack(ids(5, count, 2))


add(
    "cell",
    lambda cell: tf.nn.dynamic_rnn(cell(), x(2, 3, 4), LENGTHS, dtype=tf.float32),
    basic=lambda: rnn.BasicRNNCell(3),
    lstm=lambda: rnn.LSTMCell(3, use_peepholes=True, cell_clip=0.5, num_proj=2),
    stack=lambda: rnn.MultiRNNCell([rnn.ResidualWrapper(gru()), rnn.BasicLSTMCell(3)]),
    layer_norm=lambda: rnn.LayerNormBasicLSTMCell(3, norm_gain=0.5, norm_shift=0.1),
    no_layer_norm=lambda: rnn.LayerNormBasicLSTMCell(3, layer_norm=False, dropout_keep_prob=0.7),
    block=lambda: rnn.LSTMBlockCell(3, cell_clip=0.3),
    block_peephole=lambda: rnn.LSTMBlockCell(3, use_peephole=True),
    gru_block=lambda: rnn.GRUBlockCell(3),
    gru_block_2=lambda: rnn.GRUBlockCellV2(3),
    ugrnn=lambda: rnn.UGRNNCell(3),
    nas=lambda: rnn.NASCell(3, 2, True),
    sru=lambda: rnn.SRUCell(3),
    ind=lambda: rnn.IndRNNCell(3),
    output=lambda: rnn.OutputProjectionWrapper(gru(), 2, tf.tanh),
    input=lambda: rnn.InputProjectionWrapper(gru(), 2),
    highway=lambda: rnn.HighwayWrapper(gru(), False),
    attention=lambda: rnn.AttentionCellWrapper(rnn.BasicLSTMCell(3), 2),
)
add(
    "rnn",
    embedding=lambda: rnn.static_rnn(
        rnn.EmbeddingWrapper(gru(), 5, 3), [s[:, None] for s in symbols()], dtype=tf.float32
    ),
    conv=lambda: tf.nn.dynamic_rnn(
        rnn.Conv2DLSTMCell(input_shape=[3, 3, 1], output_channels=2, kernel_shape=[2, 2]),
        x(2, 2, 3, 3, 1),
        dtype=tf.float32,
    ),
    fused=lambda: rnn.LSTMBlockFusedCell(3)(x(3, 2, 4), dtype=tf.float32, sequence_length=LENGTHS),
    reversed=lambda: rnn.TimeReversedFusedRNN(rnn.FusedRNNCellAdaptor(gru()))(
        x(3, 2, 4), dtype=tf.float32, sequence_length=LENGTHS
    ),
    stack_dynamic=lambda: rnn.stack_bidirectional_dynamic_rnn(
        [gru(2)], [gru(2)], x(2, 3, 4), dtype=tf.float32, sequence_length=LENGTHS
    ),
    stack_static=lambda: rnn.stack_bidirectional_rnn(
        [gru(2), gru(2)], [gru(2), gru(2)], steps(2), dtype=tf.float32
    ),
)
add(
    "legacy",
    basic=lambda: old.basic_rnn_seq2seq(steps(2), steps(2), gru()),
    tied=lambda: old.tied_rnn_seq2seq(steps(2), steps(2), gru(), lambda output, _: output),
    embedding=lambda: old.embedding_rnn_seq2seq(symbols(2), symbols(), gru(), 5, 5, 3, None, True),
    either=lambda: old.embedding_rnn_seq2seq(
        symbols(1), symbols(2), rnn.BasicLSTMCell(3), 5, 5, 3, feed_previous=tf.constant(False)
    ),
    attention=lambda: old.attention_decoder(
        steps(2), x(2, 4), x(2, 3, 5), gru(), 3, 2, initial_state_attention=True
    ),
    buckets=lambda: old.model_with_buckets(
        *(symbols(2), symbols(2), symbols(2), [tf.ones(2)] * 2, [(1, 1), (2, 2)]),
        lambda a, b: old.embedding_attention_seq2seq(a, b, gru(), 5, 5, 3),
    ),
    loss=lambda: old.sequence_loss_by_example([x(2, 5)] * 2, symbols(2), [x(2, positive=True)] * 2),
)


def decode(helper, cell=None, **options):
    cell = cell or gru()
    decoder = s2s.BasicDecoder(cell, helper, cell.zero_state(2, tf.float32), tf.layers.Dense(5))
    return s2s.dynamic_decode(decoder, maximum_iterations=4, **options)


def attend(mechanism, **options):
    cell = s2s.AttentionWrapper(gru(), mechanism, alignment_history=True, **options)
    outputs, state, _ = decode(s2s.TrainingHelper(x(2, 3, 4), LENGTHS), cell)
    histories = [one.stack() for one in tf.nest.flatten(state.alignment_history)]
    return outputs, state.attention, histories


def beams():
    memory, lengths = s2s.tile_batch((x(2, 3, 4), tf.constant(LENGTHS)), 3)
    cell = s2s.AttentionWrapper(gru(), s2s.LuongAttention(4, memory, lengths), 4, True)
    state = cell.zero_state(6, tf.float32).clone(cell_state=s2s.tile_batch(x(2, 4), 3))
    search = s2s.BeamSearchDecoder(cell, 3 * x(5, 4), [0, 2], 1, state, 3, tf.layers.Dense(5), 0.6)
    outputs, state, lengths = s2s.dynamic_decode(search, maximum_iterations=5)
    wanted = (outputs, lengths, state.log_probs, state.lengths, state.cell_state.attention)
    return lambda session: session.run(wanted)


add(
    "seq2seq",
    training=lambda: decode(s2s.TrainingHelper(x(2, 3, 4), LENGTHS), impute_finished=True),
    greedy=lambda: decode(s2s.GreedyEmbeddingHelper(x(5, 4), [0, 1], 2), output_time_major=True),
    sample=lambda: decode(s2s.SampleEmbeddingHelper(x(5, 4), [0, 1], 2, 2.0)),
    scheduled=lambda: decode(
        s2s.ScheduledEmbeddingTrainingHelper(x(2, 3, 4), LENGTHS, x(5, 4), 0.5)
    ),
    luong=lambda: attend(s2s.LuongAttention(4, x(2, 3, 5), LENGTHS, True), attention_layer_size=3),
    bahdanau=lambda: attend(
        [s2s.BahdanauAttention(3, x(2, 3, 5), LENGTHS, normalize) for normalize in (True, False)],
        output_attention=False,
    ),
    beams=beams,
    losses=lambda: [
        s2s.sequence_loss(x(2, 3, 5), ids(5, 2, 3), tf.constant([[1, 2, 0.0], [1, 0, 0]]), *flags)
        for flags in [(1, 1), (1, 0), (0, 1), (0, 0), (0, 0, 1, 1), (0, 0, 1, 0)]
    ],
    small=lambda: [s2s.hardmax(x(2, 3)), s2s.safe_cumprod(tf.sigmoid(x(2, 3)), 1, exclusive=True)],
)


def describe(make, sampled=True):
    one, other = make(), make()
    one = one.copy() if type(one) is ds.MultivariateNormalDiag else one
    value = tf.stop_gradient(one.sample(2)) if sampled else tf.round(x(2, 3, positive=True))
    results = [one.log_prob(value), one.batch_shape_tensor(), one.event_shape_tensor()]
    results += [one.sample()] if sampled else []
    for statistic in ("mean", "stddev", "entropy") if sampled else ():
        with contextlib.suppress(NotImplementedError):
            results.append(getattr(one, statistic)())
    if isinstance(one, (ds.MultivariateNormalDiag, ds.MultivariateNormalTriL, ds.Independent)):
        results.append(ds.kl_divergence(one, other))
    return results


def normal(*shape):
    return ds.Normal(x(*shape), x(*shape, positive=True))


add(
    "distribution",
    describe,
    normal=lambda: normal(2, 3),
    categorical=lambda: ds.Categorical(x(2, 3)),
    beta=lambda: ds.Beta(x(3, positive=True) + 1, x(3, positive=True) + 1),
    diag=lambda: ds.MultivariateNormalDiag(x(2, 3), 0.1 * x(3) + [1, -1, 2]),
    identity=lambda: ds.MultivariateNormalDiag(x(2, 3), scale_identity_multiplier=x(2)),
    softplus=lambda: ds.MultivariateNormalDiagWithSoftplusScale(x(2, 3), x(2, 3) + 2),
    tril=lambda: ds.MultivariateNormalTriL(x(2, 3), 0.2 * x(2, 3, 3) + tf.eye(3)),
    full=lambda: ds.MultivariateNormalFullCovariance(x(3), tf.eye(3) + 0.3),
    one_hot=lambda: ds.OneHotCategorical(x(2, 3)),
    gumbel=lambda: ds.RelaxedOneHotCategorical(2.0, x(2, 3)),
    exp_gumbel=lambda: ds.ExpRelaxedOneHotCategorical(0.5, x(2, 3)),
    coin=lambda: ds.RelaxedBernoulli(2.0, x(2, 3)),
    logistic=lambda: ds.Logistic(x(2, 3), x(3, positive=True)),
    independent=lambda: ds.Independent(normal(2, 3), 1),
    same_family=lambda: ds.MixtureSameFamily(ds.Categorical(x(2, 3)), normal(2, 3)),
    mixture=lambda: ds.Mixture(ds.Categorical(x(2, 2)), [normal(2), normal(2)]),
    transformed=lambda: ds.TransformedDistribution(normal(2, 3), ds.bijectors.Sigmoid()),
)
add(
    "density",
    lambda make: describe(make, sampled=False),
    poisson=lambda: ds.Poisson(x(3, positive=True)),
    binomial=lambda: ds.Binomial(5.0, x(3)),
    cauchy=lambda: ds.Cauchy(x(3), x(3, positive=True)),
    geometric=lambda: ds.Geometric(x(3)),
    half_normal=lambda: ds.HalfNormal(x(3, positive=True)),
    negative_binomial=lambda: ds.NegativeBinomial(5.0, x(3)),
)


def train(make):
    dense, table = tf.get_variable("dense", [3]), tf.get_variable("table", [4, 3])
    rows = tf.placeholder(tf.int32, [2])
    step = make().minimize(tf.reduce_sum(tf.gather(table, rows) * x(2, 3) + dense * x(3)))

    def run(session):
        for fed in ([0, 1], [1, 1], [2, 0]):
            session.run(step, {rows: fed})
        return session.run(sorted(tf.global_variables(), key=lambda one: one.name))

    return run


def scipy_fit():
    w = tf.get_variable("w", [3])
    loss = tf.reduce_sum(tf.square(w - [1, 2, 3]))
    optimizer = contrib.opt.ScipyOptimizerInterface(loss, var_to_bounds={w: (0, 2.5)})
    return lambda session: (optimizer.minimize(session), session.run(w))[1]


add(
    "opt",
    train,
    lazy=lambda: contrib.opt.LazyAdamOptimizer(0.1),
    nadam=lambda: contrib.opt.NadamOptimizer(0.1),
    adamax=lambda: contrib.opt.AdaMaxOptimizer(0.1),
    adam_w=lambda: contrib.opt.AdamWOptimizer(0.05, 0.1),
    momentum_w=lambda: contrib.opt.MomentumWOptimizer(0.05, 0.1, 0.9),
    average=lambda: contrib.opt.MovingAverageOptimizer(tf.train.GradientDescentOptimizer(0.1), 0.5),
    adam=lambda: tf.train.AdamOptimizer(0.1),
    rmsprop=lambda: tf.train.RMSPropOptimizer(0.1, momentum=0.5, centered=True),
    adagrad=lambda: tf.train.AdagradOptimizer(0.1),
    adadelta=lambda: tf.train.AdadeltaOptimizer(1.0),
    ftrl=lambda: tf.train.FtrlOptimizer(0.1, l1_regularization_strength=0.01),
)
add(
    "layers",
    dense=lambda: layers.fully_connected(x(2, 3), 4, normalizer_fn=layers.batch_norm),
    conv=lambda: layers.conv2d(x(2, 4, 4, 2), 3, 2, 2, normalizer_fn=layers.layer_norm),
    transposed=lambda: layers.conv2d_transpose(x(2, 3, 3, 2), 3, 2, 2),
    separable=lambda: layers.separable_conv2d(x(2, 4, 4, 2), 3, 2, 1),
    pools=lambda: [pool(x(1, 4, 4, 2), 2) for pool in (layers.max_pool2d, layers.avg_pool2d)],
    norms=lambda: [layers.instance_norm(x(2, 3, 3, 4)), layers.group_norm(x(2, 3, 3, 4), 2)],
    batch_norm=lambda: layers.batch_norm(x(4, 3), scale=True, updates_collections=None),
    dropout=lambda: layers.dropout(x(4, 3), 0.6),
    shapes=lambda: [layers.flatten(x(2, 3, 2)), layers.one_hot_encoding(ids(3, 4), 3)],
    softmax=lambda: [layers.softmax(x(2, 3, 2)), layers.maxout(x(2, 4), 2)],
    initializers=lambda: [
        tf.get_variable(f"w{place}", [3, 4], initializer=initializer)
        for place, initializer in enumerate(
            [layers.xavier_initializer(False), layers.variance_scaling_initializer()]
        )
    ],
    regularizers=lambda: layers.apply_regularization(layers.l1_l2_regularizer(0.1, 0.2), [x(3)]),
    embed=lambda: layers.embed_sequence(ids(5, 2, 3), 5, 3, unique=True),
    bag=lambda: layers.bow_encoder(tf.cast(ids(5, 2, 3), tf.int64), 5, 3),
    optimize=lambda: layers.optimize_loss(
        tf.reduce_sum(tf.get_variable("w", [2]) ** 2), tf.train.create_global_step(), 0.1, "Adam"
    ),
)


def elements(dataset, count=2):
    element = dataset.make_one_shot_iterator().get_next()
    return lambda session: [session.run(element) for _ in range(count)]


def crf():
    scores = x(2, 3, 4)
    likelihood, moves = contrib.crf.crf_log_likelihood(scores, ids(4, 2, 3), tf.constant(LENGTHS))
    tags, best = contrib.crf.crf_decode(scores, moves, tf.constant(LENGTHS))
    return likelihood, tags * tf.sequence_mask(LENGTHS, 3, tf.int32), tf.stop_gradient(best)


def settings():
    hparams = contrib.training.HParams(rate=0.1, sizes=[1, 2], name="a", on=False)
    hparams.parse("rate=1,sizes=[3,4],on=true").parse_json('{"name": "b"}').add_hparam("k", 2)
    return lambda session: [hparams.to_json(sort_keys=True), str(hparams), "k" in hparams]


def vocabulary():
    words = contrib.learn.preprocessing.VocabularyProcessor(4, min_frequency=1)
    rows = list(words.fit_transform(["b a b c", "it's a HTTPServer, b it's"]))
    path = tempfile.mktemp()
    words.save(path)
    return lambda session: [rows, len(words.vocabulary_), list(words.restore(path).reverse(rows))]


def tpu_estimator():
    def model(features, mode, params):
        loss = tf.reduce_sum(tf.square(tf.Variable(1.0) - features)) / params["batch_size"]
        step = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
        metrics = (lambda seen: {"mean": tf.metrics.mean(seen)}, [features])
        return contrib.tpu.TPUEstimatorSpec(mode, loss=loss, train_op=step, eval_metrics=metrics)

    def inputs(params):
        return tf.data.Dataset.from_tensor_slices(tf.range(6.0)).batch(params["batch_size"])

    sizes = {"train_batch_size": 2, "eval_batch_size": 3}
    learner = contrib.tpu.TPUEstimator(
        model, config=contrib.tpu.RunConfig(), use_tpu=False, **sizes
    )
    return lambda session: learner.train(inputs, max_steps=2).evaluate(inputs, steps=2)


def estimator():
    def model(features, labels, mode, params):
        y = tf.layers.dense(features["x"], 1, kernel_initializer=tf.ones_initializer())
        if mode == tf.estimator.ModeKeys.PREDICT:
            return tf.estimator.EstimatorSpec(mode, {"y": y})
        loss = tf.losses.mean_squared_error(labels, y)
        step = tf.train.AdamOptimizer(params["rate"]).minimize(loss, tf.train.get_global_step())
        metrics = {"error": tf.metrics.mean_absolute_error(labels, y)}
        return tf.estimator.EstimatorSpec(mode, None, loss, step, metrics)

    data = np.random.randn(6, 3).astype("f")
    inputs = tf.estimator.inputs.numpy_input_fn({"x": data}, data[:, :1], 4, shuffle=False)
    learner = tf.estimator.Estimator(model, params={"rate": 0.1})
    learner.train(inputs).train(inputs, steps=1)
    return lambda session: [learner.evaluate(inputs), list(learner.predict(inputs))]


add(
    "other",
    scipy=scipy_fit,
    crf=crf,
    viterbi=lambda: (
        lambda _: contrib.crf.viterbi_decode(np.random.randn(4, 3), np.random.randn(3, 3))
    ),
    settings=settings,
    vocabulary=vocabulary,
    estimator=estimator,
    tpu_estimator=tpu_estimator,
    windows=lambda: elements(
        tf.data.Dataset.range(9).apply(contrib.data.sliding_window_batch(3, 2))
    ),
    batches=lambda: elements(
        tf.data.Dataset.range(9).apply(contrib.data.batch_and_drop_remainder(4))
    ),
    lookup=lambda: [
        contrib.lookup.string_to_index(tf.constant(["b", "z"]), mapping=["a", "b"]),
        contrib.lookup.index_to_string(tf.constant([1, 5], tf.int64), mapping=["a", "b"]),
    ],
    framework=lambda: [
        contrib.framework.reduce_sum_n([x(2), x(3)]),
        contrib.framework.smart_cond(True, lambda: x(2), lambda: x(3)),
    ],
)

if __name__ == "__main__":
    main(CASES)
