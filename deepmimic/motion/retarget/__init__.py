"""Moving motion between a user's BVH skeleton and the humanoid."""
