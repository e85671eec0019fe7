"""Our layers and cells beside TF 1's and Keras's, and what a scope saves."""

import gc
import threading
import weakref

import numpy as np
import pytest

import tfharness as th
from tfharness.graph.compat import tf, v1

X = np.random.RandomState(0).randn(4, 5, 3).astype(np.float32)
LENS = np.array([5, 2, 0, 3])


def save_with_a_saver(path, build):
    """Returns what `build` computes from `X`."""
    with th.GraphScope() as scope:
        with scope.build():
            result, saver = build(tf.constant(X)), v1.train.Saver()
        scope.initialize()
        saver.save(scope.session, str(path))
        return scope.run(result)


def test_layers_follow_variable_scope_and_init_from_checkpoint(scope, tmp_path):
    kernel = save_with_a_saver(
        tmp_path / "old", lambda x: v1.get_variable("old/q/kernel", (3, 2), use_resource=True)
    )
    with scope.build():
        with v1.variable_scope("online", regularizer=tf.nn.l2_loss):
            layer = th.Dense(scope, "q", 3, 2)
        assert layer(tf.zeros([1, 3])).name.startswith("online/q/")
        assert v1.trainable_variables("online") == layer.variables
        assert len(v1.get_collection(v1.GraphKeys.REGULARIZATION_LOSSES)) == 2
        v1.train.init_from_checkpoint(str(tmp_path / "old"), {"old/q/kernel": "online/q/kernel"})
    scope.initialize()
    np.testing.assert_array_equal(scope.get_weights()["online/q/kernel"], kernel)


def test_variables_that_were_saved_without_their_scopes_name_still_open(scope, tmp_path):
    with th.GraphScope(seed=7) as old:
        th.Dense(old, "q", 3, 2)
        old.initialize()
        old.save(tmp_path / "old")
        kernel = old.get_weights()["q/kernel"]
    with scope.build(), v1.variable_scope("online"):
        th.Dense(scope, "q", 3, 2)
    scope.initialize()
    scope.restore(tmp_path / "old")
    np.testing.assert_array_equal(scope.get_weights()["online/q/kernel"], kernel)


CELLS = {
    "lstm": lambda scope: th.LSTMCell(scope, "a", 3, 4),
    "stack": lambda scope: [th.GRUCell(scope, "a", 3, 2), th.LSTMCell(scope, "b", 2, 4)],
    "v1": lambda scope: v1.nn.rnn_cell.LSTMCell(4),
    "keras": lambda scope: th.load_keras().layers.GRUCell(4),
}


@pytest.mark.parametrize("kind", CELLS)
def test_any_cell_unrolls_over_open_time_and_padding_reaches_nothing(kind, scope):
    with scope.build():
        made = CELLS[kind](scope)
        cell = th.CellStack(made if isinstance(made, list) else [made])
        x, lens = scope.placeholder("x", [None, None, 3]), th.seq_lens_placeholder(scope)
        outputs, final = th.unroll(made, x, tf.zeros([4, cell.state_size]), lens)
        gradients = tf.gradients([outputs, final], [x, *v1.trainable_variables()])
        steps = [(None, tf.zeros([4, cell.state_size]))]
        for t in range(5):
            steps.append(cell(tf.constant(X[:, t]), steps[-1][1]))
    scope.initialize()
    real = (np.arange(5) < LENS[:, None])[..., None]
    feed = {x: np.where(real, X, np.nan), lens: LENS}
    outputs, final, gradients = scope.run((outputs, final, gradients), feed)
    by_hand = np.stack(scope.run([output for output, _ in steps[1:]]), axis=1)
    np.testing.assert_allclose(outputs, by_hand * real, atol=1e-6)
    states = np.array(scope.run([state for _, state in steps]))
    np.testing.assert_allclose(final, states[LENS, range(4)], atol=1e-6)
    assert all(np.isfinite(gradient).all() and gradient.any() for gradient in gradients)


def test_a_long_unroll_adds_few_ops(scope):
    cell, counts = th.LSTMCell(scope, "a", 3, 4), []
    for time in (160, 480):
        with scope.build():
            before = len(scope.graph.get_operations())
            th.unroll(cell, tf.zeros([1, time, 3]), tf.zeros([1, 8]), tf.constant([9]))
            counts.append(len(scope.graph.get_operations()) - before)
    assert counts[1] < 1.1 * counts[0]


def test_a_v1_lstm_is_renamed_into_ours(scope, tmp_path):
    expected = save_with_a_saver(
        tmp_path / "old",
        lambda x: v1.nn.dynamic_rnn(v1.nn.rnn_cell.LSTMCell(4), x, LENS, dtype=tf.float32)[0],
    )
    with scope.build():
        cell = th.LSTMCell(scope, "memory", 3, 4)
        outputs, _ = th.unroll(cell, tf.constant(X), tf.zeros([4, 8]), tf.constant(LENS, tf.int32))
    scope.initialize()
    with pytest.raises(th.CheckpointError):
        scope.restore(tmp_path / "old", partial=True)
    scope.restore(tmp_path / "old", rename={"rnn/lstm_cell": "memory"})
    np.testing.assert_allclose(scope.run(outputs), expected, atol=1e-6)


@pytest.mark.parametrize("gates", ["sigmoid", "hard_sigmoid"])
def test_a_keras_lstm_is_renamed_into_ours_if_its_gates_are_ours(gates, scope, tmp_path):
    keras = th.load_keras()
    expected = save_with_a_saver(
        tmp_path / "old", lambda x: keras.layers.LSTM(4, recurrent_activation=gates, name="old")(x)
    )
    with scope.build():
        cell = th.LSTMCell(scope, "memory", 3, 4)
        outputs, _ = th.unroll(cell, tf.constant(X), tf.zeros([4, 8]), tf.constant([5] * 4))
    scope.initialize()
    name = tf.train.list_variables(str(tmp_path / "old"))[0][0].rpartition("/")[0]
    if gates == "hard_sigmoid":
        with pytest.raises(th.CheckpointError, match="hard_sigmoid"):
            scope.restore(tmp_path / "old", rename={name: "memory"})
    else:
        scope.restore(tmp_path / "old", rename={name: "memory"})
        np.testing.assert_allclose(scope.run(outputs)[:, -1], expected, atol=1e-6)


def norm_problem(scope):
    layer = th.Dense(scope, "layer", 3, 2)
    with scope.build():
        x = scope.placeholder("x", [None, 3])
        loss = tf.sqrt(tf.reduce_sum(layer(x) ** 2), name="length")
        step = th.Adam(scope, "adam", layer.variables).minimize(loss, 0.1)
    train = scope.function({"x": x}, (loss, step))
    scope.initialize()
    return train


def test_a_scope_resumes_bit_for_bit(tmp_path):
    with th.GraphScope() as first, th.GraphScope(seed=5) as second:
        train, rng = norm_problem(first), first.stream("data")
        train(x=rng.randn(2, 3))
        first.save(tmp_path / "saved", extra={"step": 1})
        train(x=rng.randn(2, 3))
        train, rng = norm_problem(second), second.stream("data")
        assert second.restore(tmp_path / "saved").state == {"step": 1}
        train(x=rng.randn(2, 3))
        np.testing.assert_equal(second.get_weights(), first.get_weights())


def test_a_step_that_isnt_finite_changes_nothing_and_names_its_op(scope):
    train = norm_problem(scope)
    before = scope.get_weights()
    with pytest.raises(th.NonFiniteError, match=r"gradient of the Sqrt op .length.*as_tf1.py:\d+"):
        train(x=np.zeros((2, 3)))
    np.testing.assert_equal(scope.get_weights(), before)


def test_a_function_is_timed_by_layer(scope):
    assert "layer" in norm_problem(scope).profile(x=np.ones((2, 3)))


def test_scalars_are_added_to_a_log(tmp_path):
    for step in (1, 2):
        th.write_scalars(tmp_path, step, {"loss": step / 2})
    events = v1.train.summary_iterator(str(next(tmp_path.iterdir())))
    assert [(e.step, e.summary.value[0].simple_value) for e in events] == [(1, 0.5), (2, 1)]


def test_no_result_mixes_two_sets_of_weights(scope):
    variables = [scope.variable(f"v{index}", np.zeros(200)) for index in range(12)]
    with scope.build():
        read = scope.function({}, tf.stack([tf.reduce_sum(variable) for variable in variables]))
    scope.initialize()
    spreads = []
    readers = [
        threading.Thread(target=lambda: spreads.extend(np.ptp(read()) for _ in range(300)))
        for _ in range(8)
    ]
    for reader in readers:
        reader.start()
    while any(reader.is_alive() for reader in readers):
        scope.set_weights(dict.fromkeys(scope.variables, np.full(200, len(spreads))))
    assert spreads == [0] * 2400


def test_a_closed_lstms_graph_is_freed():
    with th.GraphScope() as scope, scope.build():
        cell = th.LSTMCell(scope, "a", 3, 4)
        tf.gradients(
            th.unroll(cell, tf.constant(X), tf.zeros([4, 8]), tf.constant([5] * 4)), cell.variables
        )
        graph = weakref.ref(scope.graph)
    del cell, scope
    gc.collect()
    assert graph() is None
