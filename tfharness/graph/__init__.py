"""Managed TensorFlow graphs, and the modules that live in them."""
