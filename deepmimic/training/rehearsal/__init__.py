"""A head start for PPO: the actor learns from rollouts that a world model imagines."""
