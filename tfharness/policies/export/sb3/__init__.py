"""A model that Stable-Baselines3 loads and trains, with nothing of ours installed."""
