"""Asking uv for the versions of a day, and for the nearest ones where those don't install."""

from __future__ import annotations

import contextlib
import datetime
import re
import tempfile
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from tfharness.reference import packages
from tfharness.reference.plan import Plan, name_of
from tfharness.reference.tools import BuildError, Uv, UvError

_UNREACHABLE = r"Failed to fetch|Request failed|network was disabled"
_NO_DATES = r"tensorflow-\S+ is missing an upload date|tensorflow\S* has no publish time"
_STEP = datetime.timedelta(days=92)
#: No package has a wheel for Python 3.7, our oldest, from before this day.
_FIRST_WHEELS = datetime.date(2018, 7, 20)
#: What builds a package that has no wheel. Later setuptools reject many an old setup.py.
BUILD_TOOLS = ("setuptools<66", "wheel<0.39")


class Resolver:
    """Chooses the versions for a plan.

    Attributes:
        notes: each wish that had to give way.
    """

    def __init__(self, plan: Plan, uv: Uv, python: Path) -> None:
        self.notes: list[str] = []
        self._plan = plan
        self._uv = uv
        self._python = python
        self._own_days: dict[str, datetime.date] = {}

    def resolve(self) -> list[str]:
        """Return an exact requirement for every package.

        Raises:
            BuildError: no set of versions will do, or the index can't be asked.
        """
        plan = self._plan
        try:
            self._own_days = self._days_of_tensorflow()
            try:
                chosen = self._compile([*plan.wanted, *plan.demanded], plan.day)
            except UvError as error:
                _raise_if_unreachable(error)
                chosen = self._compile_nearest()
        except UvError as error:
            raise _explained(error, plan) from None
        return sorted(chosen.values())

    def _days_of_tensorflow(self) -> dict[str, datetime.date]:
        """TensorFlow's own packages are of its day, however old the program is."""
        era = self._plan.era
        days = dict.fromkeys(self._compile([], era.released), era.released)
        days["wheel"] = days["setuptools"] = max(era.released, datetime.date(2021, 1, 1))
        # Programs see NumPy, so it keeps to their day as far as TensorFlow allows.
        days["numpy"] = max(self._plan.day, era.end - 5 * _STEP)
        return days

    def _compile_nearest(self) -> dict[str, str]:
        plan = self._plan
        pins, latest = [], max(plan.day, _FIRST_WHEELS)
        for text in (*plan.demanded, *plan.wanted):
            nearest = self._nearest(text, may_give_way=text in plan.wanted)
            if nearest is not None:
                pins.append(nearest[0])
                latest = max(latest, nearest[1])
        # Some need a later companion than the program's day can offer.
        stated = {name_of(text) for text in (*plan.wanted, *plan.demanded) if text != name_of(text)}
        loose = [pin if name_of(pin) in stated else pin.replace("==", ">=") for pin in pins]
        *earlier, last = [(pins, latest), *((loose, day) for day in self._days_from(latest))]
        for requirements, day in earlier:
            with contextlib.suppress(UvError):
                return self._compile(requirements, day)
        return self._compile(*last)

    def _nearest(self, text: str, may_give_way: bool) -> tuple[str, datetime.date] | None:
        """A pin for the first version that installs, and the day on which it does."""
        requirement, name = Requirement(text), name_of(text)
        days = self._days_from(self._plan.day)
        attempts = [text, *(_looser(requirement) if may_give_way else ())]
        failure = None
        for attempt in attempts:
            for day in days:
                try:
                    # Where it has to be a later version, the lowest is the nearest.
                    lowest = (day > days[0] or attempt != text) and ">" in attempt
                    chosen = self._compile([attempt], day, lowest)
                except UvError as error:
                    _raise_if_unreachable(error)
                    failure = error
                    if _later_day_may_help(attempt, day, error):
                        continue
                    break
                if name not in chosen:  # its marker excludes this machine
                    return None
                if attempt != text:
                    self.notes.append(f"{text} doesn't install here, so it is {chosen[name]}.")
                extras = ",".join(sorted(Requirement(attempt).extras))
                return chosen[name].replace("==", f"[{extras}]==" if extras else "=="), day
        if failure and not may_give_way:
            raise failure
        self.notes.append(f"Left out {text}: no version of it installs beside this TensorFlow.")
        return None

    def _days_from(self, first: datetime.date) -> list[datetime.date]:
        """That day, and later ones at growing distances, up to today."""
        days = [first, *([_FIRST_WHEELS] if first < _FIRST_WHEELS else [])]
        while days[-1] < datetime.date.today():
            days.append(days[-1] + _STEP * (1 if days[-1] < self._plan.era.end else 4))
        return days

    def _compile(
        self, requirements: Sequence[str], day: datetime.date, lowest: bool = False
    ) -> dict[str, str]:
        era = self._plan.era
        days: Mapping[str, datetime.date] = {
            name: max(own, day) for name, own in self._own_days.items()
        }
        demanded = set(map(name_of, self._plan.demanded))
        limits = [limit for limit in era.limits if name_of(limit) not in demanded]
        # It pins a cloudpickle that gym forbids, and works with gym's. pip used to allow that.
        has_clash = era.is_tf1 and "tensorflow-probability" in map(name_of, requirements)
        overrides = ["cloudpickle<1.4"] if has_clash and "cloudpickle" not in demanded else []
        with tempfile.TemporaryDirectory() as folder:
            options: list[object] = []
            lists = {
                "constraints": limits,
                "build-constraints": BUILD_TOOLS,
                "overrides": overrides,
            }
            for flag, lines in lists.items():
                Path(folder, flag).write_text("\n".join(lines))
                options += [f"--{flag}", Path(folder, flag)]
            output = self._uv(
                *("pip", "compile", "-", "--python", self._python, "--no-header", "--no-annotate"),
                *options,
                *("--exclude-newer", day, "--resolution", "lowest-direct" if lowest else "highest"),
                *(f"--exclude-newer-package={name}={own}" for name, own in days.items()),
                *(f"--only-binary={name}" for name in packages.COMPILED),
                given="\n".join([era.requirement, "setuptools>=41", *requirements]),
            )
        return {name_of(line): line for line in output.splitlines() if re.match(r"\w", line)}


def _later_day_may_help(requirement: str, day: datetime.date, error: UvError) -> bool:
    if day < _FIRST_WHEELS or "exclude-newer" in str(error):
        return True
    # A package may get its first wheels years after the program, but an old release gets none.
    is_one_release = name_of(requirement) in packages.COMPILED and "==" in requirement
    return "wheels" in str(error) and not is_one_release


def _looser(requirement: Requirement) -> Iterator[str]:
    """Ever weaker forms of a requirement: a later version, any version, then without extras."""
    loose = Requirement(str(requirement))
    floors = [part.version for part in loose.specifier if part.operator in ("==", "~=", "===")]
    if floors:
        loose.specifier = SpecifierSet(f">={floors[0].replace('.*', '').partition('+')[0]}")
        yield str(loose)
    if requirement.specifier:
        loose.specifier = SpecifierSet()
        yield str(loose)
    if requirement.extras:
        loose.extras = set()
        yield str(loose)


def _raise_if_unreachable(error: UvError) -> None:
    if re.search(_UNREACHABLE, str(error)):
        raise error


def _explained(error: UvError, plan: Plan) -> BuildError:
    text = str(error)
    lines = [line for line in text.splitlines() if not line.startswith(("warning:", "hint:"))]
    cause = re.sub(r"\s+", " ", re.sub(r"\b(error|cause|Caused by): ", "", " ".join(lines)))[:900]
    if re.search(_UNREACHABLE, text):
        return BuildError(
            f"The package index can't be reached ({cause}). The first run of a program needs it: "
            "check the network, and the index settings of pip and uv."
        )
    if re.search(_NO_DATES, text) and not re.search(r"tensorflow\S* depends on", text):
        return BuildError(
            "The package index gives no upload dates, so versions can't be chosen by day. "
            "Set UV_DEFAULT_INDEX to an index that does, or use `tfharness pin` where one is."
        )
    return BuildError(
        f"No set of versions installs beside TensorFlow {plan.era.version}: {cause} "
        "Choose a package's version with --with, another day with --date, or another --tf."
    )
