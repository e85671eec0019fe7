"""Training a policy: a rehearsal in a learned world model, and then PPO."""
