"""Characters in Bullet, the physics engine."""
