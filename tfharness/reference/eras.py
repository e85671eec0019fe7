"""The TensorFlows that can be asked for, and what each needs around it."""

from __future__ import annotations

import datetime
import platform
import re
import sys
from typing import NamedTuple

from tfharness.errors import ConfigError


class Era(NamedTuple):
    """The time of one TensorFlow.

    Attributes:
        version: such as "1.15", or "1.15.2" if one release is meant.
        python: the Python that it runs on.
        end: the last day on which programs were commonly written for it.
        released: a day by which its last release was out.
        probability: the TensorFlow Probability that was made for it.
    """

    version: str
    python: str
    end: datetime.date
    released: datetime.date
    probability: str

    @property
    def is_tf1(self) -> bool:
        """Whether it is a TensorFlow 1."""
        return self.version.startswith("1.")

    @property
    def requirement(self) -> str:
        """What to install for it."""
        return f"tensorflow=={self.version}{'.*' if self.version.count('.') == 1 else ''}"

    @property
    def limits(self) -> list[str]:
        """Versions that packages need beside it, and don't state."""
        release = tuple(map(int, self.version.split(".")[:2]))
        limits = [f"tensorflow-probability=={self.probability}.*"]
        for last, more in _LIMITS.items():
            limits += more if release <= last else []
        return limits


#: For each TensorFlow and those before it.
_LIMITS = {
    (1, 14): ["gast<0.3", "numpy<1.17"],
    (1, 15): ["dm-sonnet<2", "tensorflow-datasets<4", "tf-agents<0.4", "cloudpickle<1.4"],
    (2, 1): ["keras<2.4"],
    (2, 3): ["h5py<3", "numpy<1.19"],
    (2, 8): ["protobuf<3.21"],
    (2, 17): ["numpy<2"],
}
_TABLE = """
1.13  3.7   2019-10-01  2019-08-01  0.6
1.14  3.7   2020-01-01  2019-07-01  0.7
1.15  3.7   2020-06-01  2021-01-10  0.8
2.0   3.7   2020-06-01  2021-01-10  0.8
2.1   3.7   2020-08-01  2021-06-20  0.9
2.2   3.8   2020-11-01  2021-06-20  0.10
2.3   3.8   2021-03-01  2021-08-20  0.11
2.4   3.8   2021-08-01  2021-11-10  0.12
2.5   3.8   2021-11-01  2022-02-10  0.13
2.6   3.9   2022-02-01  2022-05-30  0.14
2.7   3.9   2022-05-01  2022-09-10  0.15
2.8   3.9   2022-08-01  2022-11-25  0.16
2.9   3.9   2022-12-01  2022-11-25  0.17
2.10  3.10  2023-02-01  2022-11-25  0.18
2.11  3.10  2023-06-01  2023-03-25  0.19
2.12  3.10  2023-10-01  2023-07-15  0.20
2.13  3.11  2023-12-01  2023-10-05  0.21
2.14  3.11  2024-02-01  2023-11-20  0.22
2.15  3.11  2024-06-01  2024-03-15  0.23
2.16  3.11  2024-10-01  2024-07-05  0.24
2.17  3.11  2025-01-01  2024-11-01  0.24
2.18  3.11  2025-06-01  2025-03-20  0.25
2.19  3.11  2025-11-01  2025-08-20  0.25
2.20  3.11  2026-04-01  2025-08-20  0.25
"""
_day = datetime.date.fromisoformat
_ERAS = {
    version: Era(version, python, _day(end), _day(released), probability)
    for version, python, end, released, probability in map(str.split, _TABLE.strip().splitlines())
}


def era_of(version: str) -> Era:
    """Look up a version such as 1.15 or 1.15.2.

    Raises:
        ConfigError: there is no such TensorFlow, or none for this machine.
    """
    found = re.fullmatch(r"(\d+\.\d+)(\.\d+)?", version)
    if found is None or found[1] not in _ERAS:
        raise ConfigError(
            f"--tf takes 1.13, 1.14, 1.15 or 2.0 to {list(_ERAS)[-1]}, not {version!r}. Most "
            "programs for an earlier TensorFlow run on 1.13."
        )
    era = _ERAS[found[1]]._replace(version=version)
    machine = platform.machine()
    first_for_arm = "3.11" if sys.platform == "darwin" else "3.10"
    has_wheels = sys.platform != "win32" and era.python in (first_for_arm, "3.11")
    if machine.lower() not in ("x86_64", "amd64") and not has_wheels:
        raise ConfigError(
            f"TensorFlow {version} was built only for x86-64, and this machine is {machine}. Run "
            "the program without --tf, or use `tfharness pin` on an x86-64 machine for an image."
        )
    return era
