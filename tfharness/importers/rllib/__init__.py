"""RLlib, from Ray 0.8 to 2.x: its TensorFlow policies."""
