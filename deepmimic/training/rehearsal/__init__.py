"""A head start for PPO: the actor practises the clip in a learned model of the physics."""
