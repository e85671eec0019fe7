"""Acting in environments and keeping what happened. Nothing here imports TensorFlow."""
