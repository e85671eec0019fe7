"""Things that old programs do, each with the result that it had. It writes `outcomes.json`."""

import json
import random
import threading
import traceback
from pathlib import Path

import numpy as np
import pytest

WAYS = {}


def way(function):
    WAYS[function.__name__] = function
    return function


@way
def python_takes_old_seeds_and_sets():
    random.seed(np.arange(10)[5])
    assert random.random() == 0.6229016948897019
    assert random.sample({7: 0}.keys(), 1) == [7]


@way
def numpy_makes_ragged_arrays():
    rows = [[np.zeros(4), 1, 0.5], [np.ones(4), 0, 1.0]]
    for steps in (np.array(rows), np.asarray(rows), np.vstack(rows), np.reshape(rows, [2, 3])):
        assert (steps.dtype, steps[:, 2].sum()) == (object, 1.5)
    assert np.hstack(row for row in ([1], [2])).tolist() == [1, 2]
    assert isinstance(True, np.bool) and np.asfarray([1], np.float32).dtype == np.float32
    with pytest.raises(ValueError):
        np.array(rows, float)


@way
def tf2_numpy_raises_where_it_would_have_widened():
    with pytest.raises(OverflowError, match="--tf"):
        np.uint8(200) + 100
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert np.exp(np.float32(1000)) == np.inf


@way
def scipy_has_its_old_helpers():
    import scipy.misc
    from scipy.sparse.linalg.eigen.arpack import eigsh

    resized = scipy.misc.imresize(np.array([[0.0, 0.5], [0.5, 1.0]]), 2.0, "nearest")
    assert resized[::2, ::2].tolist() == [[0, 128], [128, 255]]
    scipy.misc.imsave("a.png", resized)
    assert (scipy.misc.imread("a.png") == resized).all() and callable(eigsh)


@way
def plots_need_no_screen():
    import matplotlib
    import matplotlib.pyplot as plt

    matplotlib.use("TkAgg")
    matplotlib.rcParams["backend"] = "Qt5Agg"
    plt.figure(figsize=(1, 1)).gca().set_axis_bgcolor("white")
    plt.ion()
    assert (matplotlib.get_backend(), plt.isinteractive()) == ("agg", False)


@way
def mpi_returns_copies():
    from mpi4py import MPI

    buffer = np.zeros(1)
    world = MPI.COMM_WORLD
    results = [world.allreduce(buffer), world.bcast(buffer), *world.gather(buffer)]
    buffer += 1
    assert not np.any(results)


@way
def gym_takes_old_environments_and_monitors_them():
    import gym
    from gym.spaces import prng

    class Old(gym.Env):
        def _reset(self):
            return 0

        def _step(self, action):
            return action, 2.0, True, {}

        def _render(self, mode="human", close=False):
            from gym.envs.classic_control import rendering

            viewer = rendering.Viewer(8, 8)
            viewer.draw_polygon([(0, 0), (0, 3), (3, 3), (3, 0)], color=(1, 0, 0))
            return viewer.render(mode == "rgb_array")

    gym.register("Old-v0", entry_point=Old, timestep_limit=5)
    env = gym.wrappers.Monitor(gym.make("Old-v0"), "monitor", video_callable=False)
    assert (env.reset(), env.step(3)[:3], env.render()) == (0, (3, 2.0, True), None)
    assert env.render("rgb_array")[-1, 0].tolist() == [255, 0, 0]
    env.close()
    assert gym.wrappers.monitor.load_results("monitor")["episode_rewards"] == [2]
    with pytest.raises(gym.error.Error, match="force=True"):
        gym.wrappers.Monitor(env, "monitor")
    assert (env.spec.timestep_limit, 0 <= prng.np_random.rand() < 1) == (5, True)
    assert gym.make("CartPole-v0").render() is None


@way
def tensorflow_keeps_its_old_types():
    import tensorflow as tf
    from tensorflow.python.ops import rnn_cell
    from tensorflow.python.util.nest import is_sequence

    state = rnn_cell.BasicLSTMCell(4).zero_state(1, tf.float32)
    assert isinstance(state, tf.nn.rnn_cell.LSTMStateTuple) and is_sequence(state)
    assert type(state.c) is tf.Tensor
    assert isinstance(tf.Variable(1.0, use_resource=True), tf.Variable)
    assert issubclass(tf.estimator.SessionRunHook, tf.train.SessionRunHook)


@way
def an_op_keeps_its_traceback_after_its_cell_has_run():
    import tensorflow as tf

    with tf.Graph().as_default():
        ops = [eval(compile("\n" * n + "tf.no_op()", "cell", "eval"), {"tf": tf}) for n in range(9)]
    lines = [frame[1] for op in ops for frame in op.traceback if frame[0] == "cell"]
    assert lines == list(range(1, 10))


@way
def tf2_messages_take_bools_and_arrays():
    import tensorflow as tf

    assert tf.ConfigProto(device_count={"GPU": False}).device_count == {"GPU": 0}
    summary = tf.Summary(value=[tf.Summary.Value(simple_value=np.array(1.0))])
    summary.value.add(tag="a", simple_value=np.array([2.0]))
    summary.value.add().simple_value = np.array([3])
    summary.value.extend(tf.Summary.FromString(summary.SerializeToString()).value[:1])
    assert [value.simple_value for value in tf.Summary(value=summary.value).value] == [1, 2, 3, 1]
    with pytest.raises(TypeError):
        summary.value.add(simple_value=np.ones(2))


@way
def tf2_contrib_has_its_inner_paths_and_names_what_it_lacks():
    import tensorflow as tf
    from tensorflow.contrib.layers.python.layers import utils
    from tensorflow.contrib.rnn.python.ops.core_rnn_cell import EmbeddingWrapper
    from tensorflow.contrib.training.python.training.hparam import HParams
    from tensorflow.python.keras.layers import Dense

    assert (EmbeddingWrapper, Dense) == (tf.contrib.rnn.EmbeddingWrapper, tf.keras.layers.Dense)
    assert tf.compat.v1.contrib.training.HParams is HParams and utils.smart_cond
    with pytest.raises(ImportError, match=r"tf.contrib.timeseries is gone.*--tf 1.15"):
        import tensorflow.contrib.timeseries  # noqa: F401
    for text in ("a", "a=x", "b=1", "a=1,a=2", "a=[1]", "a=1.5"):
        with pytest.raises(ValueError):
            HParams(a=1).parse(text)


@way
def tf2_a_vocabulary_runs_no_code():
    import tensorflow as tf

    Path("vocab").write_bytes(b"cos\nmkdir\n(S'ran'\ntR.")
    with pytest.raises(Exception, match="mkdir"):
        tf.contrib.learn.preprocessing.VocabularyProcessor.restore("vocab")
    assert not Path("ran").exists()


@way
def tf2_mnist_is_read_from_its_files():
    import gzip

    from tensorflow.examples.tutorials.mnist import input_data

    for part in ("train", "t10k"):
        for kind, shape in (("images-idx3", (5, 2, 2)), ("labels-idx1", (5,))):
            header = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
            data = np.arange(5, dtype=np.uint8).repeat(np.prod(shape) // 5).tobytes()
            Path(f"{part}-{kind}-ubyte.gz").write_bytes(gzip.compress(header + data))
    train = input_data.read_data_sets(".", one_hot=True, validation_size=1).train
    images, labels = map(np.concatenate, zip(train.next_batch(3), train.next_batch(5)))
    assert (images[:, 0] * 255).round().tolist() == labels.argmax(1).tolist()
    assert labels.sum(0)[:5].tolist() == [0, 2, 2, 2, 2]


@way
def two_graphs_get_different_seeds():
    import tensorflow as tf

    def draw():
        with tf.Graph().as_default(), tf.Session() as session:
            return session.run(tf.random_normal([]))

    assert draw() != draw()


@way
def a_checkpoint_of_tf_1_15_restores():
    import tensorflow as tf

    with tf.Graph().as_default(), tf.Session() as session:
        cells = [tf.keras.layers.LSTMCell(2), tf.keras.layers.GRUCell(2)]
        x = tf.keras.layers.RNN(cells, return_sequences=True)(tf.ones([1, 2, 3]))
        y, _ = tf.nn.dynamic_rnn(tf.contrib.rnn.LayerNormBasicLSTMCell(3), x, dtype=tf.float32)
        expected = tf.get_variable("expected", [1, 2, 3])
        path = str(Path(__file__).with_name("checkpoint") / "model")
        if not Path(path).parent.exists():  # which is how it was made, on TF 1.15
            session.run(tf.global_variables_initializer())
            session.run(expected.assign(y))
            tf.train.Saver().save(session, path, write_meta_graph=False, write_state=False)
        tf.train.Saver().restore(session, path)
        np.testing.assert_allclose(*session.run([y, expected]), atol=1e-4)


def usual(session, fetches, feeds=None):
    """Any options make a call take TensorFlow's own way."""
    import tensorflow as tf

    return session.run(fetches, feeds, options=tf.RunOptions())


@way
def repeated_calls_give_what_the_usual_way_gives():
    import tensorflow as tf

    with tf.Graph().as_default(), tf.Session() as session:
        x, n = tf.placeholder(tf.float32, [None, 2], "x"), tf.placeholder(tf.int32, [])
        state = tf.nn.rnn_cell.LSTMStateTuple(tf.zeros(2), tf.zeros(2))
        w = tf.Variable([1.0, 2.0])
        session.run(w.initializer)
        y, tiny, op = tf.tanh(x * w + state.c, "y"), x * 1e-30 * 1e-10, tf.no_op()
        sparse = tf.SparseTensor([[0]], [n], [2])
        forms = [y, "y:0", [y, op, y], {"a": (tiny, n + 1), 3: [w]}, state._replace(c=y), x, sparse]
        rng = np.random.RandomState(0)
        for _ in range(15):
            rows = rng.randn(rng.randint(1, 4), 2)
            feeds = {"x:0": rows.tolist(), n: 3, state: (rows[0], rows[-1])}
            for fetches in forms:
                assert repr(session.run(fetches, feeds)) == repr(usual(session, fetches, feeds))
        assert len(session._known_calls) == len(forms) + 1
        assert 1e-320 * 2 > 0  # this thread keeps its own way of rounding


@way
def repeated_calls_fail_as_the_usual_way_does():
    import tensorflow as tf

    with tf.Graph().as_default():
        session = tf.Session()
        place = tf.placeholder(tf.int32, [])
        y = tf.gather([1.0, 2.0], place)
        for _ in range(15):
            session.run(y, {place: 1})
        for bad in (5, [1], "a", 2**40, place, None):
            errors = []
            for run in (session.run, lambda *args: usual(session, *args)):
                with pytest.raises(Exception) as caught:
                    run(y, {place: bad})
                errors.append((caught.type, str(caught.value)))
            assert errors[0] == errors[1]
        for k in range(300):
            assert session.run([y] * k, {place: 0}) == [1] * k
        assert len(session._known_calls) <= 256
        session.close()
        with pytest.raises(RuntimeError, match="closed Session"):
            session.run(y, {place: 1})


@way
def repeated_calls_work_with_queues_and_threads():
    import tensorflow as tf

    with tf.Graph().as_default(), tf.Session() as session:
        queue, x = tf.FIFOQueue(2, tf.int32, []), tf.placeholder(tf.int32, [])
        put, take, close = queue.enqueue(x), queue.dequeue(), queue.close()

        def fill():
            for n in range(50):
                session.run(put, {x: n})

        threads = [threading.Thread(target=fill) for _ in range(3)]
        for thread in threads:
            thread.start()
        assert sum(session.run(take) for _ in range(150)) == 3 * sum(range(50))
        session.run(close)
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(take)


@way
def eager_programs_have_their_helpers():
    import tensorflow as tf
    from tensorflow.python.eager import context

    with context.eager_mode():
        w = tf.contrib.eager.Variable(3.0)
        assert tf.contrib.eager.implicit_gradients(lambda: w * w)()[0][0].numpy() == 6
        assert isinstance(w + tf.random_normal([]), tf.Tensor)
        mean = tf.contrib.eager.metrics.Mean()
        for batch in tf.contrib.eager.Iterator(tf.data.Dataset.range(4).batch(3)):
            mean(batch)
        assert mean.result().numpy() == 1.5


@way
def summaries_of_contrib_are_written():
    import tensorflow as tf

    summary = tf.contrib.summary
    with tf.Graph().as_default(), tf.Session() as session:
        step = tf.train.create_global_step()
        with summary.create_file_writer("events").as_default(), summary.always_record_summaries():
            summary.scalar("loss", 2.0)
            session.run(step.initializer)
            summary.initialize()
            session.run(summary.all_summary_ops())
            session.run(summary.flush())
    events = tf.train.summary_iterator(str(next(Path("events").iterdir())))
    assert [value.simple_value for event in events for value in event.summary.value] == [2]


if __name__ == "__main__":
    outcomes = dict.fromkeys(WAYS)
    for name, function in WAYS.items():
        try:
            function()
        except BaseException:
            outcomes[name] = traceback.format_exc()
    Path("outcomes.json").write_text(json.dumps(outcomes))
