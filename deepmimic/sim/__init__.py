"""The simulated humanoid and its imitation task. Nothing here imports TensorFlow."""
