import gc
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import tfharness as th
from tests.support import assert_identical, python
from tfharness.graph.compat import IS_TF1, tf, v1

pytestmark = pytest.mark.smoke


def linear(scope, factor=2.0):
    with scope.build():
        x = scope.placeholder("x", [None, 3])
        w = scope.variable("w", np.full(3, factor))
        return x, w, tf.multiply(x, w, name="y")


def test_runs_nested_fetches_with_a_dict_or_pairs(scope):
    x, w, y = linear(scope)
    scope.initialize()
    for feed in ({"x": [[1, 2, 3]]}, [(x, [[1, 2, 3]])]):
        result = scope.run({"y": y, "rest": (w, [y])}, feed)
        assert result["y"].tolist() == result["rest"][1][0].tolist() == [[2, 4, 6]]
        assert result["rest"][0].tolist() == [2, 2, 2]


def test_function_falls_back_to_session_run(scope, monkeypatch):
    x, _, y = linear(scope)
    scope.initialize()
    home = next(c for c in type(scope.session).__mro__ if "_make_callable_from_options" in vars(c))
    monkeypatch.delattr(home, "_make_callable_from_options")
    assert scope.function({"x": x}, y)(x=np.ones((1, 3))).tolist() == [[2, 2, 2]]


def test_changes_nothing_in_the_process():
    def snapshot():
        graph = v1.get_default_graph()
        return (
            tf.executing_eagerly(),
            graph,
            graph.version,
            dict(os.environ),
            np.random.get_state()[1].tolist(),
        )

    before = snapshot()
    with th.GraphScope(seed=3) as scope:
        th.MLP(scope, "mlp", 3, [4])
        scope.initialize()
        assert snapshot() == before
    assert before[0] != IS_TF1


def test_many_scopes_are_built_and_run_from_threads():
    def build(factor):
        scope = th.GraphScope()
        x, _, y = linear(scope, float(factor))
        function = scope.function({"x": x}, y)
        scope.initialize()
        return scope, function

    with ThreadPoolExecutor(4) as pool:
        built = list(pool.map(build, range(8)))
        results = pool.map(lambda i: built[i % 8][1](x=np.ones((1 + i % 3, 3)))[0, 0], range(400))
        assert list(results) == [i % 8 for i in range(400)]
    for scope, _ in built:
        scope.close()


@pytest.mark.long
def test_200_cycles_leak_nothing():
    def cycle(index):
        with th.GraphScope() as scope:
            y = linear(scope)[2]
            scope.variable("ballast", np.ones(250_000))  # 1 MB
            if index % 20 == 0:
                with scope.build():
                    y = th.load_keras().layers.Dense(2)(y)
            scope.initialize()
            scope.run(y, {"x": np.ones((1, 3))})
            return weakref.ref(scope.graph)

    def usage():
        gc.collect()
        process = psutil.Process()
        return np.array([process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()])

    for index in range(30):
        cycle(index)
    before = usage()
    graphs = [cycle(index) for index in range(200)]
    assert (usage() - before <= [60, 2, 0]).all()
    assert not any(graph() for graph in graphs)


FORKS = """
import os, signal, sys, tfharness as th
scope = th.GraphScope(threads=2)
w = scope.variable("w", 2.0)
scope.initialize()
scope.run(w)
for closes in (True, False):
    if not os.fork():
        signal.alarm(60)
        try:
            scope.run(w)
        except th.ScopeError as error:
            print("forked" in str(error), flush=True)
        if closes:
            scope.close()
        sys.exit()
    print(os.wait()[1], scope.run(w), flush=True)
"""


@pytest.mark.long
def test_a_forked_child_is_refused_and_exits():
    result = python("-c", FORKS)
    assert result.out == "True\n0 2.0\n" * 2, result.err


def foreign_weights(seed):
    layers = th.load_keras().layers
    with th.GraphScope(seed) as scope:
        with scope.build():
            x = scope.placeholder("x", [None, 2, 3])
            with v1.variable_scope("mine"):
                w = v1.get_variable("w", [2])
            loss = tf.reduce_sum(tf.square(layers.Dense(2)(layers.LSTM(4)(x)) * w - 1))
            step = v1.train.AdamOptimizer(0.1).minimize(loss, var_list=[w])
        scope.initialize()
        weights, feed = scope.get_weights(), {"x": np.ones((1, 2, 3))}
        first = scope.run(loss, feed)
        scope.run(step, feed)
        assert scope.run(loss, feed) < first
        return weights


def test_takes_in_v1_variables_optimizers_and_keras_layers_under_stable_names():
    weights = foreign_weights(0)
    assert set(weights) == {
        *("mine/w", "mine/w/Adam", "mine/w/Adam_1", "beta1_power", "beta2_power"),
        *("lstm/kernel", "lstm/recurrent_kernel", "lstm/bias", "dense/kernel", "dense/bias"),
    }
    assert_identical(weights, foreign_weights(0))
    assert not np.array_equal(weights["dense/kernel"], foreign_weights(1)["dense/kernel"])


def test_set_weights_changes_all_or_nothing(scope):
    linear(scope)
    scope.variable("b", 1.0)
    scope.initialize()
    for wrong, culprit in (({"w": np.ones(4)}, "'w'"), ({"nope": 1}, "'nope'")):
        with pytest.raises(th.FeedError, match=culprit):
            scope.set_weights({"b": 5.0, **wrong})
    assert scope.get_weights()["b"] == 1


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({}, "'x'.*isn't fed"),
        ({"x": np.ones((1, 4))}, r"'x' takes shape \[None, 3\], but was fed \[1, 4\]"),
        ({"x": np.ones(3)}, "Add a batch axis"),
        ({"x": [["a"] * 3]}, "'x' takes float32"),
        ({"x": np.ones((1, 3)), "w": np.ones(3)}, "'w' is a variable.*set_weights"),
    ],
)
def test_a_wrong_feed_is_named(scope, feed, message):
    _, _, y = linear(scope)
    scope.initialize()
    with pytest.raises(th.FeedError, match=message):
        scope.run(y, feed)


def test_each_step_out_of_order_is_named(scope):
    x, _, y = linear(scope)
    function, feed = scope.function({"x": x}, y), {"x": np.ones((1, 3))}
    calls = lambda: scope.run(y, feed), lambda: function(**feed)
    for call in calls:
        with pytest.raises(th.ScopeError, match=r"'y'.*scope.initialize\(\)"):
            call()
    scope.initialize()
    for call in (scope.initialize, scope.build().__enter__, lambda: scope.variable("v", 0)):
        with pytest.raises(th.ScopeError, match="initialize"):
            call()
    with pytest.raises(th.ScopeError, match="frozen"), scope.graph.as_default():
        tf.add(y, y)
    scope.close()
    for call in (*calls, scope.get_weights):
        with pytest.raises(th.ScopeError, match="closed"):
            call()


def test_a_tensor_from_elsewhere_is_named(scope):
    with th.GraphScope() as other:
        foreign = linear(other)[2]
    leaked = []

    @tf.function(autograph=False)
    def leak():
        leaked.append(tf.constant(1.0, name="leak"))

    leak.get_concrete_function()
    x, _, _ = linear(scope)
    for tensor in (foreign, leaked[0]):
        with pytest.raises(th.ScopeError, match="another graph"), scope.build():
            tf.add(x, tensor)
    scope.initialize()
    for tensor, message in (
        (foreign, "'y' belongs to another graph"),
        (leaked[0], "'leak'.*tf.function"),
    ):
        with pytest.raises(th.ScopeError, match=message):
            scope.run(tensor)
