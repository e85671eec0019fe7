"""Opening graphs that TensorFlow saved, without running their Python or file ops."""
