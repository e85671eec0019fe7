"""A folder for the path of a program that `tfharness run` starts. It holds one module."""
