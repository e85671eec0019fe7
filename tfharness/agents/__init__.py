"""Algorithms that train a policy in an environment."""
