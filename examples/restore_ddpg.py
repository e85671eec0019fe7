"""Train DDPG, save it and restore it: in a script, or cell by cell in a notebook, again and again.

The agent's graph is its own, and its Ornstein-Uhlenbeck noise is a NumPy array in the checkpoint.
So there is no variable left over from another graph to be "out of scope".
"""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfharness as th

# %% Eager TensorFlow, used first, does no harm.
print(tf.constant(1.0) + 1)
path = Path(tempfile.mkdtemp()) / "ddpg.tfh"

# %% Build, train and save.
config = th.DDPGConfig(hidden_sizes=[64, 64], warmup_steps=200)
agent = th.DDPG("Pendulum-v1", config, exploration=th.OrnsteinUhlenbeckNoise(sigma=0.2), seed=0)
agent.learn(350).save(path)
weights = agent.learn(100).get_weights()

# %% Restore, with the first agent still open, and take the same 100 steps.
with th.DDPG.load(path) as restored:
    again = restored.learn(100).get_weights()
    print("identical:", all(np.array_equal(weights[name], again[name]) for name in weights))
    print("action:", restored.compute_single_action([1.0, 0.0, 0.0]))
