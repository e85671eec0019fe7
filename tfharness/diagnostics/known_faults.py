"""Combinations of installed versions that are known not to work, and the cure for each."""

from __future__ import annotations

import sys
from typing import Iterator, Mapping, NamedTuple

from packaging.version import Version

_MISSING = ()


class Finding(NamedTuple):
    """Something wrong with an install.

    Attributes:
        problem: One sentence that says what is wrong.
        cure: A shell command that puts it right.
        fatal: False if most of the product works regardless.
    """

    problem: str
    cure: str
    fatal: bool = True


def diagnose(versions: Mapping[str, str], platform: str = sys.platform) -> list[Finding]:
    """The known faults among `versions`, which are those of `installed_versions()`."""
    return [
        *_tensorflow_faults(versions),
        *_pybullet_faults(versions, platform),
        *_gym_faults(versions),
    ]


def _release(versions: Mapping[str, str], *packages: str) -> tuple[int, ...]:
    """The version of the first of these packages that is installed."""
    for package in packages:
        if package in versions:
            return Version(versions[package]).release
    return _MISSING


def _tensorflow(versions: Mapping[str, str]) -> tuple[int, ...]:
    return _release(versions, "tensorflow", "tensorflow-cpu", "tensorflow-gpu")


def _needs_numpy_1_18(versions: Mapping[str, str]) -> bool:
    return _MISSING < _tensorflow(versions) < (2, 4)


def _tensorflow_faults(versions: Mapping[str, str]) -> Iterator[Finding]:
    tensorflow = _tensorflow(versions)
    numpy = _release(versions, "numpy")
    if _release(versions, "python") < (3, 8):
        install = "pip install tensorflow==1.15.5"
    else:
        install = "pip install tensorflow tf-keras"
    if tensorflow == _MISSING:
        yield Finding("TensorFlow isn't installed.", install)
        return
    if tensorflow < (1, 15):
        yield Finding("TensorFlow is older than 1.15, and aborts on our sessions.", install)
    if _needs_numpy_1_18(versions):
        if numpy >= (1, 20):
            yield Finding(
                "This TensorFlow breaks with NumPy 1.20 or later.", "pip install numpy==1.18.5"
            )
        if _release(versions, "protobuf") >= (3, 21):
            yield Finding(
                "This TensorFlow doesn't import with protobuf 3.21 or later.",
                'pip install "protobuf<3.21"',
            )
    elif tensorflow < (2, 18) and numpy >= (2,):
        yield Finding("This TensorFlow doesn't import with NumPy 2.", 'pip install "numpy<2"')
    elif tensorflow >= (2, 22) and _MISSING < numpy < (2,):
        yield Finding(
            "This TensorFlow can't run a graph with NumPy 1.", 'pip install "numpy==2.*,<2.6"'
        )
    elif tensorflow < (2, 23) and numpy >= (2, 6):
        yield Finding("This TensorFlow doesn't import with NumPy 2.6.", 'pip install "numpy<2.6"')
    if tensorflow >= (2, 16):
        series = f"{tensorflow[0]}.{tensorflow[1]}.*"
        if _release(versions, "tf-keras")[:2] != tensorflow[:2]:
            yield Finding(
                "Keras layers in a graph need the tf-keras that matches TensorFlow.",
                f'pip install "tf-keras=={series}"',
            )
        if "tensorflow-cpu" in versions and "tf-keras" in versions:
            yield Finding(
                "tf-keras requires tensorflow, whose files clash with those of tensorflow-cpu.",
                "pip uninstall -y tensorflow-cpu && "
                f'pip install --force-reinstall "tensorflow=={series}"',
            )


def _pybullet_faults(versions: Mapping[str, str], platform: str) -> Iterator[Finding]:
    pybullet = _release(versions, "pybullet")
    has_old_numpy = _needs_numpy_1_18(versions) or _MISSING < _release(versions, "numpy") < (1, 20)
    if pybullet == _MISSING:
        if platform != "linux" or _release(versions, "python") >= (3, 12):
            cure = "conda install -c conda-forge pybullet"  # pip would have to compile it
        elif has_old_numpy:
            cure = "pip install pybullet==3.2.5"
        else:
            cure = "pip install pybullet"
        problem = "pybullet isn't installed. Only its own skills, robots and engine need it."
        yield Finding(problem, cure, fatal=False)
    elif has_old_numpy and pybullet >= (3, 2, 6):
        yield Finding(
            "pybullet 3.2.6 and later don't import with the NumPy 1.18 that this stack needs.",
            "pip install pybullet==3.2.5",
        )


def _gym_faults(versions: Mapping[str, str]) -> Iterator[Finding]:
    gym = _release(versions, "gym")
    has_gymnasium = "gymnasium" in versions
    if gym == _MISSING and not has_gymnasium:
        wanted = "gym==0.23.1" if _needs_numpy_1_18(versions) else "gymnasium"
        yield Finding("Neither gymnasium nor gym is installed.", f"pip install {wanted}")
    if gym[:2] == (0, 23) and "pygame" not in versions:
        yield Finding("gym 0.23's CartPole needs pygame.", "pip install pygame", fatal=False)
    if gym >= (0, 24) and _release(versions, "numpy") >= (2,) and not has_gymnasium:
        yield Finding(
            "gym's environment checker fails under NumPy 2 (np.bool8).",
            "pip install gymnasium",
            fatal=False,
        )
