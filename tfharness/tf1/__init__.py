"""Running an unchanged TF 1 program, for `tfharness run`.

`launch` starts a new Python with `startup/` on its path. That Python, and every Python that it
starts, imports `startup/sitecustomize.py` before anything else, which calls `install`. Each other
module here puts back one thing that the program expects.

These modules change the whole process, so nothing else in the package uses them.
"""
