"""Characters in Bullet."""
