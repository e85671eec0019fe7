from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import tfharness as th
from tfharness.graph import products
from tfharness.graph.compat import tf, v1
from tfharness.graph.distributions import ActionDistribution

pytestmark = pytest.mark.smoke
RNG = np.random.RandomState(0)


@pytest.mark.parametrize(
    "make",
    [
        lambda scope: th.Dense(scope, "part", 3, 2),
        lambda scope: th.MLP(scope, "part", 3, [4, 2]),
        lambda scope: th.LSTMCell(scope, "part", 3, 2),
        lambda scope: th.Normalizer(scope, "part", 3),
    ],
)
def test_a_module_owns_its_named_variables_from_the_start(scope, make):
    module = make(scope)
    assert len(module.variables) == len(scope.variables) > 0
    assert all(name.startswith("part/") for name in scope.variables)
    with pytest.raises(th.ScopeError, match="already"):
        make(scope)


def test_mlp_equals_numpy(scope):
    x = scope.placeholder("x", [None, 3])
    y = th.MLP(scope, "mlp", 3, [5, 2])(x)
    scope.initialize()
    value, w = RNG.randn(4, 3), scope.get_weights()
    hidden = np.maximum(value @ w["mlp/0/kernel"] + w["mlp/0/bias"], 0)
    np.testing.assert_allclose(scope.run(y, {"x": value}), hidden @ w["mlp/1/kernel"], atol=1e-6)


def test_weights_are_numpys_draws_and_so_the_same_on_every_stack(scope):
    th.Dense(scope, "other", 3, 3)  # another layer mustn't shift the stream
    th.Dense(scope, "dense", 3, 2)
    scope.initialize()
    expected = scope.stream("dense/kernel").uniform(-1, 1, (3, 2)).astype(np.float32)
    np.testing.assert_array_equal(scope.get_weights()["dense/kernel"], expected)


def test_adam_equals_tensorflows(scope):
    with scope.build():
        ours, theirs = (scope.variable(name, [1.0, -2.0]) for name in ("ours", "theirs"))
        steps = [
            th.Adam(scope, "adam", [ours], max_grad_norm=1.0).minimize(tf.reduce_sum(ours**4), 0.1),
            v1.train.AdamOptimizer(0.1).apply_gradients(
                [(tf.clip_by_norm(4 * theirs**3, 1.0), theirs)]
            ),
        ]
    scope.initialize()
    for _ in range(30):
        scope.run(steps)
    np.testing.assert_allclose(*scope.run([ours, theirs]), atol=1e-5)


def test_log_prob_and_entropy_equal_scipys(scope):
    outputs, actions, std = (
        RNG.randn(4, 5).astype("f"),
        RNG.randn(4, 2).astype("f"),
        np.float32([0.5, 2]),
    )
    choices = np.array([[0], [2], [1], [2]])
    with scope.build():
        distribution = ActionDistribution(tf.constant(outputs), tf.constant(np.log(std)), 2, [3])
        fetches = distribution.log_prob(actions, tf.constant(choices)), distribution.mean_entropy()
    scope.initialize()
    log_prob, entropy = scope.run(fetches)
    normal, chances = stats.norm(outputs[:, :2], std), special.softmax(outputs[:, 2:], axis=1)
    np.testing.assert_allclose(
        log_prob,
        normal.logpdf(actions).sum(1) + np.log(chances[range(4), choices[:, 0]]),
        rtol=1e-5,
    )
    assert entropy == pytest.approx(
        np.mean(normal.entropy().sum(1) + stats.entropy(chances.T)), rel=1e-5
    )


@pytest.fixture
def lstm(scope):
    with scope.build():
        cell, keras = (
            th.LSTMCell(scope, "ours", 3, 4),
            th.load_keras().layers.LSTM(
                4, recurrent_activation="sigmoid", return_sequences=True, unroll=True
            ),
        )
        x, state = scope.placeholder("x", [None, 6, 3]), scope.placeholder("state", [None, 8])
        seq_lens = th.seq_lens_placeholder(scope, 6)
        outputs, final = th.unroll(cell, x, state, seq_lens)
        tensors = {
            "outputs": outputs,
            "final": final,
            "step": cell(scope.placeholder("row", [None, 3]), state),
            "keras": keras(x, initial_state=tf.split(state, 2, axis=1)),
        }
        tensors["gradients"] = [
            tf.gradients(tf.reduce_sum(tf.sin(y)), [x, state, *variables])
            for y, variables in ((outputs, cell.variables), (tensors["keras"], keras.weights))
        ]
    scope.initialize()
    return tensors


def copy_to_keras(scope):
    ours = scope.get_weights()
    scope.set_weights(
        {f"lstm/{part}": ours[f"ours/{part}"] for part in ("kernel", "recurrent_kernel", "bias")}
    )


def test_the_cell_equals_kerass(scope, lstm):
    copy_to_keras(scope)
    feed = {"x": RNG.randn(5, 6, 3), "state": RNG.randn(5, 8), "seq_lens": [6] * 5}
    np.testing.assert_allclose(*scope.run([lstm["outputs"], lstm["keras"]], feed), atol=1e-6)


def test_gradients_equal_kerass(scope, lstm):
    copy_to_keras(scope)
    feed = {"x": RNG.randn(5, 6, 3), "state": RNG.randn(5, 8), "seq_lens": [6] * 5}
    for ours, theirs in zip(*scope.run(lstm["gradients"], feed)):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_step_by_step_equals_unrolled_whatever_the_padding_holds(scope, lstm):
    @given(st.lists(st.integers(0, 6), min_size=1, max_size=4))
    def check(lengths):
        x, states = RNG.randn(len(lengths), 6, 3), RNG.randn(len(lengths), 8)
        x[np.arange(6) >= np.array(lengths)[:, None]] = np.nan
        outputs, final = scope.run(
            [lstm["outputs"], lstm["final"]], {"x": x, "state": states, "seq_lens": lengths}
        )
        for row, length in enumerate(lengths):
            state = states[row : row + 1]
            for t in range(length):
                output, state = scope.run(
                    lstm["step"], {"row": x[row : row + 1, t], "state": state}
                )
                np.testing.assert_allclose(outputs[row, t], output[0], atol=1e-6)
            np.testing.assert_allclose(final[row], state[0], atol=1e-6)
            assert not outputs[row, length:].any()

    check()


@pytest.mark.parametrize(
    "lengths", [[-1, 2], [7, 2], [1.5, 2], [2], [2, 2, 2], [2**32 + 1, 1], None]
)
def test_bad_or_unfed_lengths_are_refused(scope, lstm, lengths):
    feed = {
        "x": np.ones((2, 6, 3)),
        "state": np.ones((2, 8)),
        **({"seq_lens": lengths} if lengths else {}),
    }
    with pytest.raises(th.FeedError, match="seq_lens"):
        scope.run(lstm["outputs"], feed)


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [((9, 16, 12, 2), 8, 4), ((1, 9, 11, 3), 4, 2), ((3, 5, 4, 1), 3, 1)],
)
def test_the_fast_products_have_tensorflows_own_values_and_gradients(shape, size, stride):
    def slow_convolve(maps, kernel, stride):
        return tf.nn.conv2d(maps, kernel, [1, stride, stride, 1], "VALID")

    with th.GraphScope() as scope:
        with scope.build():
            maps = scope.placeholder("maps", [None, *shape[1:]])
            kernel = scope.variable("kernel", 0.1 * RNG.randn(size, size, shape[-1], 5))
            dense = scope.variable("dense", RNG.randn(5, 7))
            results = []
            for conv, block in (products.convolve, products.few_rows), (slow_convolve, nullcontext):
                with block():
                    outputs = tf.matmul(tf.reshape(conv(maps, kernel, stride), [-1, 5]), dense)
                results.append([outputs, *tf.gradients(tf.sin(outputs), [maps, kernel, dense])])
        scope.initialize()
        for ours, theirs in zip(*scope.run(results, {maps: RNG.randn(*shape)})):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
