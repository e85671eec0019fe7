"""Runs many small graphs, and keeps their values, gradients and variables' names in one file.

The programs in this folder run on real TF 1.15, to make the files in `expected/`, and under the
launcher, to be compared with those. Each takes the file to write, and any names of cases to run.
"""

import json
import sys
import traceback

import numpy as np
import tensorflow as tf

PLAIN = tf.ConfigProto()
PLAIN.graph_options.rewrite_options.disable_meta_optimizer = True  # it takes longer than the runs


def x(*shape, positive=False):
    """An input. Gradients are taken with respect to it."""
    values = np.random.RandomState(len(tf.get_collection("inputs"))).randn(*shape)
    tensor = tf.constant(np.abs(values) + 0.1 if positive else values, tf.float32)
    tf.add_to_collection("inputs", tensor)
    return tensor


def ids(below, *shape):
    return tf.constant(np.random.RandomState(sum(shape)).randint(below, size=shape), tf.int32)


def evaluate(build):
    """A case returns tensors, or a function that takes the session and returns arrays."""
    with tf.Graph().as_default(), tf.Session(config=PLAIN) as session:
        tf.set_random_seed(1)
        np.random.seed(1)
        outputs = build()
        names = sorted(variable.op.name for variable in tf.global_variables())
        start = [tf.global_variables_initializer(), tf.local_variables_initializer()]
        start.append(tf.tables_initializer())
        if callable(outputs):
            session.run(start)
            return names, tf.nest.flatten(outputs(session))
        outputs = [tf.convert_to_tensor(one) for one in tf.nest.flatten(outputs) if one is not None]
        floats = [one for one in outputs if one.dtype.is_floating]
        sources = [*tf.get_collection("inputs"), *sorted(tf.trainable_variables(), key=str)]
        gradients = tf.gradients(list(map(tf.sin, floats)), sources) if floats and sources else []
        dense = [tf.convert_to_tensor(one) for one in gradients if one is not None]
        session.run(start)
        return names, session.run([*outputs, *dense])


def main(cases):
    results = {}
    for name in sys.argv[2:] or cases:
        try:
            names, values = evaluate(cases[name])
            results[name] = {"variables": names, "values": list(map(summary, values))}
        except Exception:
            results[name] = {"error": traceback.format_exc()[-1500:]}
    with open(sys.argv[1], "w") as file:
        lines = (f"{json.dumps(name)}: {json.dumps(one)}" for name, one in results.items())
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


def summary(value):
    """The shape, and two sums that any change to an element shows in."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        return str(array.tolist())
    flat = np.nan_to_num(array.astype(float).ravel()).clip(-1e3, 1e3)
    sums = [flat @ wave(np.arange(flat.size) + 0.5) for wave in (np.cos, np.sin)]
    return [list(array.shape), *(float(f"{one:.7g}") for one in sums)]
