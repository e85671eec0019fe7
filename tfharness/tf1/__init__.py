"""Running an unchanged TF 1 program on this TensorFlow, for `tfharness run`.

`launch` starts a new Python with `startup/` on its path. That Python, and every Python that it
starts, imports `startup/sitecustomize.py` before anything else, which calls `installation.install`.
`tensorflow/`, `contrib/`, `keras/`, `gym/` and `libraries/` each put back what a program expects of
one library, and `probe/` seeds and records it.

These modules change the whole process, so nothing else in the package uses them.
"""

from __future__ import annotations


def install(seed: int | None = None) -> None:
    """Make this Python behave as `tfharness run` would. In a notebook, call it in the first cell.

    Args:
        seed: seeds TensorFlow, NumPy, `random` and gym, as `--seed` does.

    Raises:
        HarnessError: TensorFlow, Keras or gym has been imported already.
    """
    from tfharness.tf1.installation import install_in_this_process

    install_in_this_process(seed)
