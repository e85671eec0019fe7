"""The floors that a character can stand on. This module needs no pybullet."""

#: The floor of pybullet's own environment. Feet sink up to 6 cm into it.
PLANE = "plane"
#: A firm floor. A foot meets it with all its corners at once, where the plane adds one a step.
BOX = "box"
FLOORS = (PLANE, BOX)
