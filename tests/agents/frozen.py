from tfharness.graph.compat import tf, v1


def run_frozen(path, feeds):
    """The `action` of an exported graph."""
    return run_frozen_outputs(path, feeds, ["action"])[0]


def run_frozen_outputs(path, feeds, outputs):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(v1.GraphDef.FromString(path.read_bytes()), name="")
        return session.run(
            [f"{name}:0" for name in outputs], {f"{name}:0": value for name, value in feeds.items()}
        )
