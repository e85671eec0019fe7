"""TF 1.15's `tf.keras`, `tf.layers` and `tf.losses`."""

import numpy as np
import tensorflow as tf
from harness import ids, main, x

keras = tf.keras
L = keras.layers
CASES = {}
ROW, STEPS, IMAGE = (3, 4), (2, 3, 4), (2, 4, 4, 2)
#: Each layer's arguments, and the shape of its input.
LAYERS = {
    "Dense": ([3], ROW),
    "BatchNormalization": ([], IMAGE),
    "LayerNormalization": ([], STEPS),
    "Conv1D": ([2, 2, 1, "causal"], STEPS),
    "Conv2D": ([2, 2], IMAGE),
    "Conv2DTranspose": ([2, 2, 2], IMAGE),
    "SeparableConv2D": ([2, 2], IMAGE),
    "DepthwiseConv2D": ([2], IMAGE),
    "LocallyConnected1D": ([2, 2], STEPS),
    "ConvLSTM2D": ([2, 2], (2, 2, 3, 3, 1)),
    "SimpleRNN": ([3], STEPS),
    "GRU": ([3], STEPS),
    "LSTM": ([3], STEPS),
    "Dropout": ([0.4], ROW),
    "SpatialDropout1D": ([0.4], STEPS),
    "AlphaDropout": ([0.4], ROW),
    "GaussianNoise": ([0.4], ROW),
    "GaussianDropout": ([0.4], ROW),
    "UpSampling2D": ([2, None, "bilinear"], IMAGE),
    **dict.fromkeys(["ELU", "LeakyReLU", "PReLU", "ReLU", "Softmax", "ThresholdedReLU"], ([], ROW)),
    **dict.fromkeys(["AveragePooling2D", "GlobalMaxPooling2D", "ZeroPadding2D"], ([], IMAGE)),
}
LOSSES = """
    binary_crossentropy categorical_crossentropy categorical_hinge cosine cosine_proximity
    cosine_similarity hinge kld logcosh mae mape mse msle poisson squared_hinge
"""
LOSS_CLASSES = """
    BinaryCrossentropy CategoricalCrossentropy CosineSimilarity Huber KLDivergence LogCosh
    MeanSquaredError
"""
METRICS = """
    AUC BinaryAccuracy CategoricalAccuracy CosineSimilarity MeanAbsoluteError Precision
    RootMeanSquaredError TopKCategoricalAccuracy
"""
ACTIVATIONS = "elu exponential hard_sigmoid relu selu sigmoid softmax softplus softsign tanh"
INITIALIZERS = """
    glorot_normal glorot_uniform he_normal he_uniform identity lecun_normal normal orthogonal
    truncated_normal uniform
"""


def layer(name):
    arguments, shape = LAYERS[name]
    keras.backend.set_learning_phase(1)
    return getattr(L, name)(*arguments)(x(*shape))


def pair():
    return tf.stop_gradient(tf.nn.softmax(x(3, 6))), tf.nn.softmax(x(3, 6))


def metric(name):
    kept = getattr(keras.metrics, name)()
    truth, guess = pair()
    update = kept.update_state(tf.round(truth + 0.3), 1.5 * guess / 2)

    def run(session):
        session.run([variable.initializer for variable in kept.variables])
        session.run(update)
        return session.run(kept.result())

    return run


def fit(optimizer):
    model = keras.Sequential([L.Dense(4, "tanh", input_shape=[3]), L.Dense(2, "softmax")])
    model.compile(optimizer, "sparse_categorical_crossentropy", ["accuracy"])
    data, labels = np.random.randn(6, 3), np.arange(6) % 2

    def run(session):
        histories = [model.fit(data, labels, batch_size=4, verbose=0).history for _ in range(2)]
        batches = [model.train_on_batch(data, labels) for _ in range(2)]
        return (
            sorted(histories[1]),
            histories,
            batches,
            model.predict(data),
            model.predict_classes(data),
        )

    return run


def given_gradients():
    w = tf.Variable([3.0, 4.0], use_resource=True)
    optimizer = keras.optimizers.SGD(1.0, clipnorm=0.1)
    steps = [optimizer.apply_gradients([(tf.constant([3.0, 1.0]), w)])]
    steps.append(optimizer.minimize(lambda: tf.reduce_sum(w * w), [w]))
    return lambda session: [(session.run(step), session.run(w))[1] for step in steps]


def each(prefix, names, build):
    CASES.update({f"{prefix}.{name}": lambda name=name: build(name) for name in names})


each("layer", LAYERS, layer)
each("loss", LOSSES.split(), lambda name: getattr(keras.losses, name)(*pair()))
each(
    "loss",
    LOSS_CLASSES.split(),
    lambda name: [getattr(keras.losses, name)(reduction=how)(*pair()) for how in ("none", "sum")],
)
each("metric", METRICS.split(), metric)
each("activation", ACTIVATIONS.split(), lambda name: keras.activations.get(name)(x(3, 4)))
each("initializer", INITIALIZERS.split(), lambda name: L.Dense(4, kernel_initializer=name)(x(3, 4)))
each("fit", ["adadelta", "adagrad", "adam", "adamax", "nadam", "rmsprop", "sgd"], fit)
CASES.update(
    clipped=lambda: fit(keras.optimizers.Adam(0.1, amsgrad=True, clipnorm=0.01, decay=0.1)),
    given_gradients=given_gradients,
    huber_of_vectors=lambda: keras.losses.Huber(reduction="none")(x(3), 3 * x(3)),
    stacked=lambda: L.RNN([L.LSTMCell(3), L.GRUCell(2)])(x(*STEPS)),
    both_ways=lambda: L.Bidirectional(L.LSTM(2))(L.Embedding(5, 3, mask_zero=True)(ids(5, 2, 3))),
    cell_in_a_loop=lambda: tf.nn.dynamic_rnn(L.LSTMCell(3), x(*STEPS), dtype=tf.float32),
    each_step=lambda: L.TimeDistributed(L.Dense(2))(x(*STEPS)),
    merges=lambda: [kind()([x(*ROW), x(*ROW)]) for kind in (L.Average, L.Maximum, L.Concatenate)],
    attention=lambda: [
        kind()([x(*STEPS), x(*STEPS)]) for kind in (L.Attention, L.AdditiveAttention)
    ],
    regularizers=lambda: [keras.regularizers.get(name)(x(3)) for name in ("l1", "l2", "l1_l2")],
    constraints=lambda: [
        keras.constraints.get(name)(3 * x(3, 2)) for name in ("max_norm", "unit_norm")
    ],
    tf_layers=lambda: tf.layers.batch_normalization(
        tf.layers.conv2d(x(*IMAGE), 2, 2), training=True
    ),
    tf_losses=lambda: [
        getattr(tf.losses, name)(*pair())
        for name in ("huber_loss", "log_loss", "softmax_cross_entropy", "hinge_loss")
    ],
    tf_nn=lambda: [
        tf.nn.softmax_cross_entropy_with_logits(labels=pair()[0], logits=x(3, 6)),
        tf.image.resize_images(x(*IMAGE), [3, 5]),
        tf.where([True, False, True], x(*ROW), x(*ROW)),
        tf.clip_by_global_norm([x(3), x(2)], 0.5),
    ],
)

if __name__ == "__main__":
    main(CASES)
