"""`import keras`, which is Keras 2.2 or 2.3 by the program's day."""

import os
import tempfile

import keras
import keras.backend as K
import numpy as np
import tensorflow as tf
from harness import main
from keras import layers as L
from keras import optimizers
from keras.engine.topology import Layer
from keras.models import Model, Sequential, load_model
from keras.utils import np_utils

CASES = {}


def fit(layers, shape=(3,), optimizer="rmsprop", loss="mse", targets=None, **options):
    start = L.Input(shape)
    end = start
    for layer in layers:
        end = layer(end)
    model = Model(input=start, output=end)
    model.compile(optimizer, loss, **options)
    data = np.abs(np.random.randn(6, *shape)).round(1)
    targets = np.random.randn(6, *K.int_shape(end)[1:]) if targets is None else targets

    def run(session):
        histories = [model.fit(data, targets, batch_size=4, verbose=0).history for _ in range(2)]
        batches = [model.train_on_batch(data, targets) for _ in range(2)]
        names = [layer.name for layer in model.layers], sorted(histories[1])
        return names, histories, batches, model.predict(data), model.get_weights()

    return run


class Scale(Layer):
    def build(self, input_shape):
        assert isinstance(input_shape, tuple)
        self.w = self.add_weight(name="w", shape=(input_shape[1] // 1,), initializer="uniform")
        self.b = K.zeros((1,))
        self.trainable_weights = [self.w, self.b]

    def call(self, inputs):
        return inputs * self.w + self.b

    def compute_output_shape(self, input_shape):
        return input_shape


def policy_gradient():
    """As agents do it: updates of their own, in a function whose loss weighs by advantages."""
    model = Sequential(
        [L.Dense(output_dim=2, input_dim=3, init="he_uniform", activation="softmax")]
    )
    advantages = K.placeholder((None, 2))
    loss = K.sum(K.categorical_crossentropy(advantages, model.output))
    updates = optimizers.RMSprop(lr=0.1).get_updates(model.trainable_weights, [], loss)
    train = K.function([model.input, advantages], [loss], updates=updates)
    data = [np.random.randn(4, 3), np.random.randn(4, 2)]
    rows, is_2_2 = [list(part) for part in data], keras.__version__ < "2.3"
    facts = [str(model.output._keras_shape), model.uses_learning_phase]
    return lambda session: [
        facts,
        train(data),
        train(rows if is_2_2 else data),
        model.get_weights(),
    ]


def callbacks():
    model = Sequential([L.Dense(2, input_shape=(3,))])
    model.compile("sgd", "mse")
    data, path = np.random.randn(8, 3), os.path.join(tempfile.mkdtemp(), "best.hdf5")
    hooks = [
        keras.callbacks.ModelCheckpoint(path, save_best_only=True),
        keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 / (1 + epoch)),
    ]

    def run(session):
        options = {"epochs": 2, "validation_split": 0.25, "callbacks": hooks, "verbose": 0}
        history = model.fit(data, data[:, :2], **options).history
        return history["val_loss"], load_model(path).predict(data)

    return run


def files():
    model = Sequential([L.Dense(2, input_shape=(3,)), L.Activation("softmax")])
    model.compile(optimizers.RMSprop(0.1), "categorical_crossentropy")
    data, labels = np.random.randn(4, 3), np_utils.to_categorical([0, 1, 1, 0])

    def run(session):
        path = os.path.join(tempfile.mkdtemp(), "model")
        model.fit(data, labels, nb_epoch=2, verbose=0)
        model.save(path)
        model.save_weights(f"{path}.h5f")
        again = load_model(path)
        losses = [again.train_on_batch(data, labels) for _ in range(2)]
        again.load_weights(f"{path}.h5f")
        return losses, again.predict_classes(data), sorted(os.listdir(os.path.dirname(path)))

    return run


def loss_as_output():
    """As DQNs do it: the model gives a flat loss, and its target is a flat dummy."""
    start = L.Input((3,))
    model = Model(start, L.Lambda(lambda x: K.sum(K.square(x), -1))(L.Dense(2)(start)))
    model.compile("sgd", lambda dummy, loss: loss)
    data = np.random.randn(4, 3)
    return lambda session: [model.train_on_batch(data, np.zeros(4)) for _ in range(3)]


def first_step(optimizer):
    """In a session with the usual settings, which decide a race for the count of steps."""
    model = Sequential([L.Dense(2, input_shape=(3,))])
    model.compile(optimizer, "mse")

    def run(session):
        with tf.Session():
            model.train_on_batch(np.ones((2, 3)), np.full((2, 2), 9.0))
            return model.get_weights(), K.eval(optimizer.iterations)

    return run


NAMES = ["adadelta", "adagrad", "rmsprop", "sgd"]
if keras.__version__ < "2.3":
    NAMES += ["adam", "adamax", "nadam"]
else:
    for name in ["Adam", "Adamax", "Nadam"]:
        CASES[name] = lambda name=name: first_step(getattr(optimizers, name)(0.1))
    CASES["decay"] = lambda: first_step(optimizers.SGD(0.1, decay=1.0))
for name in NAMES:
    CASES[name] = lambda name=name: fit([L.Dense(2)], optimizer=name)
CASES.update(
    version=lambda: lambda session: keras.__version__,
    clipped=lambda: fit([L.Dense(3), L.Dense(2)], optimizer=optimizers.SGD(0.1, 0.9, clipnorm=0.1)),
    accuracy=lambda: fit(
        [L.Dense(2, activation="softmax", kernel_initializer="he_normal")],
        loss="categorical_crossentropy",
        targets=np.eye(2)[np.arange(6) % 2] * 3,
        metrics=["accuracy"],
    ),
    binary=lambda: fit([L.Dense(1, activation="sigmoid")], loss="binary_crossentropy"),
    cosine=lambda: fit([L.Dense(2)], loss="cosine_proximity"),
    noise=lambda: fit([L.GaussianNoise(0.1), L.Dense(4), L.Dropout(0.3)]),
    normalized=lambda: fit(
        [L.Dense(3, use_bias=False), L.BatchNormalization(momentum=0.5)], optimizer="sgd"
    ),
    convolution=lambda: fit([L.Convolution2D(2, 2, 2, border_mode="same"), L.Flatten()], (3, 3, 1)),
    recurrent=lambda: fit([L.LSTM(3, return_sequences=True), L.GRU(2)], (2, 3)),
    masked=lambda: fit([L.Embedding(5, 2, mask_zero=True), L.TimeDistributed(L.Dense(1))]),
    own_layer=lambda: fit([Scale(), L.Lambda(lambda x: 2 * x)]),
    policy_gradient=policy_gradient,
    loss_as_output=loss_as_output,
    callbacks=callbacks,
    files=files,
)

if __name__ == "__main__":
    main(CASES)
