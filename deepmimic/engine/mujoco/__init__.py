"""Characters in MuJoCo."""
