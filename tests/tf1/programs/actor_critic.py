"""A program as people wrote them for TF 1: 20 updates of a noisy recurrent actor-critic."""

import collections
import multiprocessing
import random

import cloudpickle
import numpy as np
import tensorflow as tf
import tensorflow.contrib.layers as layers
import tensorflow.contrib.slim as slim
from tensorflow.contrib import rnn
from tensorflow.contrib.framework import nest
from tensorflow.keras.layers import GRU, Dense
from tensorflow.python import pywrap_tensorflow

tf.flags.DEFINE_float("rate", 0.001, "learning rate")
tf.flags.DEFINE_boolean("worker", False, "draw a number in a spawned process too")
FLAGS = tf.flags.FLAGS


def network(frames, keep):
    width = frames.shape[2].value
    x = tf.reshape(frames, [-1, width, width, 1])
    with slim.arg_scope([slim.conv2d], activation_fn=tf.tanh, normalizer_fn=slim.batch_norm):
        x = layers.flatten(slim.conv2d(x, 2, 3))
    x = layers.fully_connected(x, 8, None, weights_regularizer=layers.l2_regularizer(0.01))
    x = tf.nn.dropout(tf.nn.dropout(layers.layer_norm(x), 1.0), keep)
    x = tf.layers.dense(x, 8, tf.tanh, kernel_initializer=tf.orthogonal_initializer())
    x = tf.layers.dropout(x, 0.1, training=keep < 1)
    cell = rnn.MultiRNNCell([rnn.DropoutWrapper(rnn.BasicLSTMCell(4), keep), rnn.GRUCell(4)])
    _, state = tf.nn.dynamic_rnn(cell, tf.reshape(x, [-1, 3, 8]), dtype=tf.float32)
    return tf.concat(nest.flatten(state), 1)


def draw():
    with tf.Session() as session:
        print("worker", session.run(tf.random_uniform([], 0, 10**6, tf.int32)), np.float(1))


def main(_):
    assert tf.__version__.startswith("1.")
    assert isinstance([], collections.Iterable)
    frames = tf.placeholder(tf.float32, [None, 3, 4, 4], "frames")
    keep = tf.placeholder(tf.float32, [])
    features = network(frames, keep)
    log_std = tf.get_variable("log_std", [2], initializer=tf.truncated_normal_initializer(0, 0.1))
    policy = tf.contrib.distributions.MultivariateNormalDiag(Dense(2)(features), tf.exp(log_std))
    prior = tf.contrib.distributions.MultivariateNormalDiag(tf.zeros(2), tf.ones(2))
    action = tf.stop_gradient(policy.sample(), name="action")
    choice = tf.multinomial(features, 1, name="choice")
    target = tf.Variable(0.0, trainable=False)  # fed like a placeholder, as pybullet's agents do
    advantage = -tf.reduce_sum(tf.square(action - target), 1)
    terms = policy.log_prob(action) * advantage + policy.entropy() - policy.kl_divergence(prior)
    loss = tf.subtract(tf.losses.get_regularization_loss(), tf.reduce_mean(terms), "loss")
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        step = tf.train.AdamOptimizer(FLAGS.rate).minimize(loss)

    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(20):
            batch = np.random.randn(5, 3, 4, 4).astype(np.float)
            session.run(
                [loss, action, choice, step], {frames: batch, keep: 0.9, target: random.random()}
            )
        session.run(tf.trainable_variables())
    print(*(variable.op.name for variable in tf.trainable_variables()))
    gru = GRU(1)
    gru(frames[:, 0])
    assert gru.weights[0].name == "gru/kernel:0"
    assert pywrap_tensorflow.EventsWriter.WriteEvent
    sent = cloudpickle.loads(cloudpickle.dumps(lambda: (tf.placeholder, layers.flatten)))
    assert sent() == (tf.placeholder, layers.flatten)
    if FLAGS.worker:
        worker = multiprocessing.get_context("spawn").Process(target=draw)
        worker.start()
        worker.join()
    from tensorflow.contrib.rnn import Missing  # noqa: F401


if __name__ == "__main__":
    tf.app.run()
