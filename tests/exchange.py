"""Files that one stack or release writes and another must open: `write DIR`, then `read DIR...`.

The fixtures of each format version were written by this too.
"""

import sys
import warnings
from pathlib import Path

import numpy as np

import tfharness as th
from tests import toys
from tfharness import checkpoint
from tfharness.cli.startup import load_tensorflow

AGENTS = {
    "ppo": lambda: th.PPO(
        toys.Drift,
        th.PPOConfig(
            hidden_sizes=[4],
            lstm_size=3,
            max_seq_len=4,
            num_envs=2,
            rollout_steps=8,
            epochs=2,
            use_prev_action=True,
        ),
    ),
    "ddpg": lambda: th.DDPG(
        toys.Drift,
        th.DDPGConfig(
            hidden_sizes=[4], activation="tanh", warmup_steps=8, batch_size=4, replay_capacity=12
        ),
    ),
}
OBS = np.array([[0.5, 0.25], [-1.0, 0.75]], np.float32)


def write(folder):
    for name, make in AGENTS.items():
        with make() as agent:
            agent.learn(16).save(folder / f"{name}.tfh")
            th.export_policy(agent.policy, folder / f"{name}.pb")
            expected = {
                "action": agent.policy.act(OBS).action,
                "later": agent.learn(16).get_weights(),
            }
            checkpoint.write(folder / f"{name}_expected.tfh", expected)


def read(folder, same_course=True):
    """Without `same_course`, training must go on, but needn't reach the weights that it did."""
    from tfharness.graph.compat import tf, v1

    for name in AGENTS:
        expected = checkpoint.read(folder / f"{name}_expected.tfh")
        with th.load_agent(folder / f"{name}.tfh", toys.Drift) as agent:
            np.testing.assert_allclose(agent.policy.act(OBS).action, expected["action"], atol=1e-5)
            with warnings.catch_warnings():
                warnings.simplefilter("error", th.HarnessWarning)  # the episodes must go on too
                later = agent.learn(16).get_weights()
            assert later.keys() == expected["later"].keys()
            for key, value in later.items() if same_course else ():
                np.testing.assert_allclose(value, expected["later"][key], atol=1e-4, err_msg=key)
            size = agent.policy.state_size
        with tf.Graph().as_default(), v1.Session() as session:
            tf.import_graph_def(
                v1.GraphDef.FromString((folder / f"{name}.pb").read_bytes()), name=""
            )
            feed = {"obs:0": OBS, **({"state:0": np.zeros((2, size))} if size else {})}
            np.testing.assert_allclose(session.run("action:0", feed), expected["action"], atol=1e-5)


if __name__ == "__main__":
    load_tensorflow()
    for path in sys.argv[2:]:
        {"write": write, "read": read}[sys.argv[1]](Path(path))
