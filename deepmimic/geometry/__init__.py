"""Rotations in NumPy, batched."""
