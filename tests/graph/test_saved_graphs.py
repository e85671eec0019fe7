"""Opening and restoring what plain TensorFlow saved. Its own session gives the right values."""

import contextlib
import json
import random
import shutil
import warnings
from pathlib import Path

import numpy as np
import pybullet_data
import pytest

import tfharness as th
from tests.support import assert_identical
from tfharness.graph import compat, saver
from tfharness.graph.compat import tf, v1
from tfharness.graph.saved import reading
from tfharness.graph.saved.allowed_ops import allowed_ops
from tfharness.graph.saved.description import describe_graph
from tfharness.graph.saved.loading import open_graph

OBS = np.linspace(-1, 1, 12, dtype=np.float32).reshape(2, 2, 3)
FEED = {"ob:0": OBS, "seq_lens:0": [2, 1]}
MINITAUR = Path(pybullet_data.getDataPath(), "policies", "ppo", "minitaur_reactive_env")


@contextlib.contextmanager
def plain_session():
    with tf.Graph().as_default(), v1.Session() as session:
        yield session


def policy(use_resource):
    """A recurrent policy with a loop, a sampled action, a loss and an optimizer."""
    ob = v1.placeholder(tf.float32, [None, 2, 3], "ob")
    seq_lens = v1.placeholder(tf.int32, [None], "seq_lens")
    with v1.variable_scope("pi", use_resource=use_resource):
        kernel = v1.get_variable("lstm_cell/kernel", [3, 3])
        head = v1.get_variable("head", [3, 2])
        _, hidden = v1.while_loop(
            lambda t, _: t < tf.reduce_max(seq_lens),
            lambda t, h: (t + 1, tf.tanh(tf.matmul(ob[:, t] + h, kernel))),
            [0, tf.zeros_like(ob[:, 0])],
        )
        mean = tf.matmul(hidden, head, name="mean")
        tf.add(mean, tf.random.normal(tf.shape(mean)), name="sample")
    loss = tf.reduce_mean((mean - v1.placeholder(tf.float32, [None, 2], "target")) ** 2)
    v1.train.AdamOptimizer().minimize(loss, var_list=[head])
    v1.add_to_collection("action", mean)
    return ob, seq_lens, mean


@pytest.fixture(scope="module", params=[False, True], ids=["reference", "resource"])
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    with plain_session() as session:
        v1.disable_control_flow_v2()
        try:
            ob, seq_lens, mean = policy(request.param)
        finally:
            if not compat.IS_TF1:
                v1.enable_control_flow_v2()
        writer = v1.train.Saver()
        session.run(v1.global_variables_initializer())
        writer.save(session, str(folder / "run" / "model.ckpt"), global_step=7)
        inputs = {"ob": ob, "seq_lens": seq_lens}
        v1.saved_model.simple_save(session, str(folder / "model"), inputs, {"action": mean})
        return folder, session.run(mean, FEED)


@pytest.mark.smoke
@pytest.mark.parametrize("name", ["run", "run/model.ckpt-7", "run/model.ckpt-7.meta", "model"])
def test_gives_what_the_saving_session_gave(saved, name):
    folder, expected = saved
    with th.load_graph(folder / name) as scope:
        np.testing.assert_allclose(scope.run("pi/mean:0", FEED), expected, atol=1e-6)
        assert "pi/lstm_cell/kernel" in scope.get_weights()
        assert compat.names(scope.graph.get_collection("action")) == ["pi/mean:0"]
        with pytest.raises(th.FeedError, match=r"'seq_lens' \(int32, shape \[None\]\)"):
            scope.run("pi/mean:0", {"ob:0": OBS})


def test_a_moved_folder_whose_name_looks_like_a_pattern_opens(saved, tmp_path):
    shutil.copytree(saved[0] / "run", tmp_path / "run[1]")
    with th.load_graph(tmp_path / "run[1]") as scope:
        np.testing.assert_allclose(scope.run("pi/mean", FEED), saved[1], atol=1e-6)


@pytest.mark.smoke
def test_an_extracted_or_frozen_part_gives_the_same(saved, tmp_path):
    folder, expected = saved
    with th.load_graph(folder / "run") as scope:
        part, weights = scope.extract(list(FEED), ["pi/mean:0"])
        frozen, none = scope.extract(list(FEED), ["pi/mean:0"], frozen=True)
    assert (sorted(weights), none) == (["pi/head", "pi/lstm_cell/kernel"], {})
    (tmp_path / "binary").write_bytes(frozen)
    text = str(v1.GraphDef.FromString(frozen)).replace("\n", "\r\n")
    (tmp_path / "text.pbtxt").write_bytes(text.encode("utf-8-sig"))
    files = [th.load_graph(tmp_path / name) for name in ("binary", "text.pbtxt")]
    for scope in (open_graph(part, weights, "part"), *files):
        with scope:
            np.testing.assert_allclose(scope.run("pi/mean:0", FEED), expected, atol=1e-6)


def test_the_description_has_inputs_outputs_and_variables(saved):
    data, text = describe_graph(saved[0] / "run")
    data = json.loads(json.dumps(data))
    assert list(data["inputs"]) == ["ob:0", "seq_lens:0", "target:0"]
    assert data["inputs"]["ob:0"] == {"dtype": "float32", "shape": [None, 2, 3]}
    assert list(data["outputs"]) == ["pi/mean:0", "pi/sample:0", "Mean:0"]
    assert data["variables"]["pi/head"]["shape"] == [3, 2]
    assert "ob, seq_lens" in text
    signature = describe_graph(saved[0] / "model")[0]["signatures"]["serving_default"]
    assert signature["outputs"] == {"action": "pi/mean:0"}


def test_renamed_partitioned_local_and_unsaved_variables(tmp_path):
    with plain_session() as session:
        renamed = v1.Variable([1.0, 2.0], name="renamed")
        parts = v1.get_variable("parts", [4, 2], partitioner=v1.fixed_size_partitioner(2))
        whole = tf.identity(parts, "whole")
        v1.Variable(5.0, name="local", collections=["local_variables"])
        tf.add(v1.Variable(7.0, name="unsaved"), v1.placeholder(tf.float32, [], "x"), "y")
        session.run(v1.global_variables_initializer())
        session.run(renamed.assign([3.0, 4.0]))
        v1.train.Saver({"other": renamed, "parts": parts}).save(session, str(tmp_path / "m"))
        expected = session.run(whole)
    with th.load_graph(tmp_path / "m") as scope:
        with pytest.raises(th.ScopeError, match="no value for unsaved,"):
            scope.run("y", {"x": 1})
        weights = scope.get_weights(["renamed", "local", "unsaved"])
        assert [value.tolist() for value in weights.values()] == [[3, 4], 5, 7]
        np.testing.assert_array_equal(scope.run("whole"), expected)


def test_pybullets_checkpoint_from_tf_1_6_opens_without_its_python_ops():
    with th.load_graph(MINITAUR) as scope:
        assert list(scope.blocked.values()).count("PyFunc") == 2
        theirs = v1.train.load_checkpoint(str(next(MINITAUR.glob("*.index")).with_suffix("")))
        names = theirs.get_variable_to_shape_map()
        assert_identical(scope.get_weights(names), {n: theirs.get_tensor(n) for n in names})


def forbidden_graphs(marker):
    """Each makes a tensor that needs the op which it is listed under."""
    path = str(marker)

    def after(op):
        with tf.control_dependencies([op]):
            return tf.constant(1.0) + 0

    def touch():
        marker.touch()
        return np.float32(1)

    inner = tf.function(lambda: after(tf.io.write_file(path, "")), autograph=False)
    outer = tf.function(lambda: inner() + 1, autograph=False)
    return {
        "PyFunc": lambda: v1.py_func(touch, [], tf.float32),
        "PyFuncStateless": lambda: v1.py_func(touch, [], tf.float32, stateful=False),
        "ReadFile": lambda: tf.strings.to_number(tf.io.read_file(path)),
        "PrintV2": lambda: after(tf.print("x", output_stream=f"file://{path}")),
        "ImmutableConst": lambda: tf.raw_ops.ImmutableConst(
            dtype=tf.float32, shape=[], memory_region_name=path
        ),
        "WriteFile": outer,
    }


@pytest.mark.smoke
@pytest.mark.parametrize("op", list(forbidden_graphs(Path())))
def test_a_python_or_file_op_never_runs_and_is_named(tmp_path, op):
    marker = tmp_path / "marker"
    with plain_session() as session:
        w = v1.Variable(2.0, name="w")
        x = v1.placeholder(tf.float32, [], "x")
        tf.multiply(x, w, name="safe")
        forbidden = tf.identity(forbidden_graphs(marker)[op](), "forbidden")
        tf.multiply(forbidden, w, name="unsafe")
        # Everything that opening a checkpoint would normally run needs the op too.
        v1.Variable(forbidden, name="local", collections=["local_variables"], validate_shape=False)
        v1.add_to_collection(v1.GraphKeys.TABLE_INITIALIZERS, forbidden.op)
        with tf.control_dependencies([forbidden]):
            writer = v1.train.Saver([w])
        session.run(w.initializer)
        v1.train.Saver([w]).save(session, str(tmp_path / "m"), write_meta_graph=False)
        writer.export_meta_graph(str(tmp_path / "m.meta"))
    with th.load_graph(tmp_path / "m") as scope:
        assert scope.run("safe", {"x": 3}) == 6
        assert scope.run("unsafe", {"forbidden": 4}) == 8
        for call in (lambda: scope.run("unsafe"), lambda: scope.extract([], ["unsafe"])):
            with pytest.raises(th.ScopeError, match=f"'unsafe' needs .* '{op}' op"):
                call()
        with pytest.raises(tf.errors.InvalidArgumentError, match="must feed"):
            scope.session.run("unsafe:0")
        assert f'op: "{op}"' not in str(scope.graph.as_graph_def())
    assert not marker.exists()


def test_no_allowed_op_takes_a_file_or_python():
    signs = ("file", "path", "token", "url", "prefix", "memory_region", "output_stream", "address")
    for op in allowed_ops():
        definition = compat.op_definition(op)
        names = compat.names([*definition.input_arg, *definition.attr])
        assert not [name for name in names if any(sign in name for sign in signs)], op
    assert {"MatMul", "Conv2D", "ApplyAdam", "TensorArrayV3", "Multinomial"} <= allowed_ops()


def frozen_file(tmp_path, text):
    (tmp_path / "graph.pbtxt").write_text(text)
    return tmp_path / "graph.pbtxt"


def test_an_unknown_op_and_a_function_that_calls_itself_are_named(tmp_path):
    path = frozen_file(
        tmp_path,
        """node { name: "custom" op: "MyOp" }
        node { name: "y" op: "Neg" input: "custom:1" attr { key: "T" value { type: DT_INT64 } } }
        node { name: "call" op: "endless" }
        library { function {
          signature { name: "endless" output_arg { name: "out" type: DT_FLOAT } }
          node_def { name: "again" op: "endless" } ret { key: "out" value: "again:out:0" } } }""",
    )
    with th.load_graph(path) as scope:
        assert scope.run("y", {"custom:1": 3}) == -3
        for name, op in (("y", "MyOp"), ("call", "endless")):
            with pytest.raises(th.ScopeError, match=op):
                scope.run(name)


def test_limits(saved, tmp_path, monkeypatch):
    huge = """node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
        attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 1
        tensor_shape { dim { size: 1000000 } dim { size: 1000000 } } } } } }"""
    with pytest.raises(th.CheckpointError, match=r"constants .* limit is 4 GB"):
        th.load_graph(frozen_file(tmp_path, huge))
    limits = [(reading, "MAX_GRAPH_BYTES"), (reading, "MAX_OPS"), (saver, "MAX_TENSOR_BYTES")]
    for module, limit in limits:
        with monkeypatch.context() as patch, pytest.raises(th.CheckpointError, match="limit"):
            patch.setattr(module, limit, 10)
            th.load_graph(saved[0] / "run")


@pytest.mark.parametrize(
    ("removed", "message"),
    [
        ("*.meta", r"no graph.*scope.restore\(\)"),
        ("*.data*", "damaged or incomplete"),
        ("*.index", "no saved values for its variables: pi/lstm_cell/kernel"),
        ("*", "isn't a saved graph"),
    ],
)
def test_a_missing_file_is_explained(saved, tmp_path, removed, message):
    shutil.copytree(saved[0] / "run", tmp_path / "run")
    for path in (tmp_path / "run").glob(removed):
        path.unlink()
    with pytest.raises(th.CheckpointError, match=message):
        th.load_graph(tmp_path / "run")


def damage(data, rng):
    """Truncate, or overwrite a few bytes."""
    if rng.random() < 0.1:
        return data[: rng.randrange(len(data))]
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        changed[rng.randrange(len(data))] = rng.choice([0, 1, 2, 9, 20, 49, 127, 255])
    return bytes(changed)


def open_damaged(folder, seeds):
    """Returns how many copies were refused. Anything but our own error is a failure."""
    refused = 0
    files = sorted(folder.glob("model.*"))
    for seed in seeds:
        rng = random.Random(seed)
        path = rng.choice([*files, files[-1], files[-1]])
        whole = path.read_bytes()
        path.write_bytes(damage(whole, rng))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                describe_graph(folder)
        except th.CheckpointError:
            refused += 1
        path.write_bytes(whole)
    return refused


def test_damaged_files_open_or_get_our_error(saved, tmp_path):
    shutil.copytree(saved[0] / "run", tmp_path / "run")
    assert open_damaged(tmp_path / "run", range(25)) > 10


def own_scope(scope, head_shape=(3, 2), *more):
    scope.variable("pi/lstm_cell/kernel", np.zeros((3, 3)))
    scope.variable("pi/head", np.zeros(head_shape))
    for name in more:
        scope.variable(name, 0.0)
    scope.initialize()
    return scope


@pytest.mark.smoke
def test_restore_reads_by_name(saved, scope):
    report = own_scope(scope).restore(saved[0] / "run")
    theirs = v1.train.load_checkpoint(str(saved[0] / "run"))
    for name, variable in scope.variables.items():
        np.testing.assert_array_equal(
            scope.get_weights()[name], theirs.get_tensor(variable.op.name)
        )
    assert report.extra == ["beta1_power", "beta2_power", "pi/head/Adam", "pi/head/Adam_1"]


def test_restore_lists_every_difference_and_changes_nothing(saved, scope):
    own_scope(scope, (3, 5), "new")
    listed = r"Missing.*: new\. .*pi/head \(float32 \[3, 5\] .* \[3, 2\] saved\)\. Extra.*beta1"
    with pytest.raises(th.CheckpointError, match=listed):
        scope.restore(saved[0] / "run")
    assert not any(value.any() for value in scope.get_weights().values())
    report = scope.restore(saved[0] / "run", partial=True)
    assert (report.missing, list(report.mismatched)) == (["new"], ["pi/head"])
    assert scope.get_weights()[report.restored[0]].all()


def test_restore_warns_of_saved_weights_that_go_unused(saved, scope):
    scope.variable("pi/head", np.zeros((3, 2)))
    scope.initialize()
    with pytest.warns(th.HarnessWarning, match=r"lacks: pi/lstm_cell/kernel\.$"):
        scope.restore(saved[0] / "model")
