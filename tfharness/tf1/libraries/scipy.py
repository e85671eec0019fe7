"""What SciPy has dropped since 1.2."""

from __future__ import annotations

from typing import Any

from tfharness.tf1.modules import Names, add_missing, provide
from tfharness.tf1.probe.hooks import after_import

_IMAGES = "tfharness.tf1.libraries.scipy_images"
_FROM_NUMPY = """
    absolute add amax amin append arange arccos arcsin arctan arctan2 argmax argmin argsort array
    asarray ceil clip concatenate cos cumsum diag dot empty exp eye float32 float64 floor hstack
    identity inf int32 int64 isnan linspace log log10 log2 matrix maximum mean median minimum nan
    ndarray newaxis ones ones_like outer pi power random reshape shape sign sin sort sqrt std sum
    tanh tile transpose uint8 unique var vstack where zeros zeros_like rand=random.rand
    randn=random.randn
"""
_MOVED = {
    "scipy": Names("numpy", _FROM_NUMPY),
    "scipy.integrate": Names(
        "scipy.integrate", "cumtrapz=cumulative_trapezoid simps=simpson trapz=trapezoid"
    ),
    "scipy.linalg": Names("scipy.linalg", "pinv2=pinv"),
    "scipy.ndimage": Names(_IMAGES, "imread"),
    "scipy.signal": Names(
        "scipy.signal.windows", "blackman boxcar gaussian hamming hann hanning=hann triang tukey"
    ),
}


def put_back() -> None:
    """Add `scipy.misc`, the old paths of ARPACK, and names that have moved."""
    for module, names in _MOVED.items():
        add_missing(module, names)
    after_import("scipy", _put_back_modules)
    after_import("scipy.sparse", _put_back_dense_view)


def _put_back_modules(scipy: Any) -> None:
    version = tuple(map(int, scipy.__version__.split(".")[:2]))
    helpers = (
        Names(_IMAGES, "bytescale fromimage imread imresize imrotate imsave toimage"),
        Names("scipy.special", "comb factorial factorial2 logsumexp"),
    )
    (provide if version >= (1, 15) else add_missing)("scipy.misc", *helpers)
    if version >= (1, 8):
        solvers = Names("scipy.sparse.linalg", "ArpackError ArpackNoConvergence eigs eigsh lobpcg")
        for path in ("eigen", "eigen.arpack", "eigen.arpack.arpack"):
            provide(f"scipy.sparse.linalg.{path}", solvers)


def _put_back_dense_view(sparse: Any) -> None:
    for kind in (sparse.spmatrix, getattr(sparse, "sparray", sparse.spmatrix)):
        if not hasattr(kind, "A") and not hasattr(kind, "__getattr__"):
            kind.A = property(lambda matrix: matrix.toarray())
