"""The imitation task, and its environments. Nothing here imports TensorFlow."""
