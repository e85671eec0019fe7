"""What runs inside a program on any TensorFlow: seeding, recording and a notebook's cells.

An old environment has none of our dependencies, so these modules import only the standard library,
NumPy and the program's own libraries.
"""
