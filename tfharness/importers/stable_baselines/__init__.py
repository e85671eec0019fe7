"""Stable-Baselines 2: its three containers, and the networks of all its algorithms."""
