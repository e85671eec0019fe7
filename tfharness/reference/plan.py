"""What a program needs, read from its imports, its requirements file and its history."""

from __future__ import annotations

import datetime
import re
import shutil
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tfharness.errors import ConfigError, FileError
from tfharness.reference import packages
from tfharness.reference.eras import Era
from tfharness.system.text import MEGABYTE, read_text
from tfharness.tf1.program import Program, repository


class Plan(NamedTuple):
    """The wishes for an environment.

    Attributes:
        era: its TensorFlow.
        day: packages are taken as they were on this day.
        wanted: what the program asks for. A version that can't be had gives way to the nearest.
        demanded: what `--with` asks for, which never gives way.
        stand_in_for_mpi: whether `mpi4py` is wanted, and can't be compiled here.
        notes: what the user should know about these choices.
    """

    era: Era
    day: datetime.date
    wanted: list[str]
    demanded: list[str]
    stand_in_for_mpi: bool
    notes: list[str]

    @property
    def keras_2_2(self) -> bool:
        """Whether it asks for a Keras before 2.3, which computes otherwise."""
        return any(map(_is_keras_2_2, (*self.wanted, *self.demanded)))


def make_plan(
    program: Program, era: Era, date: datetime.date | None, extras: Sequence[str] = ()
) -> Plan:
    """Decide what to install.

    Raises:
        ConfigError: one of `extras` isn't a requirement.
        FileError: the program or its requirements can't be read.
    """
    day, notes = _choose_day(program, era, date)
    wanted = _wanted(program, era.python, notes)
    demanded = {name_of(text): text for text in map(_checked, extras)}
    for name in (*demanded, *packages.TENSORFLOW):
        wanted.pop(name, None)
    stand_in = "mpi4py" in wanted and shutil.which("mpicc") is None
    if stand_in:
        del wanted["mpi4py"]
        notes.append("This machine has no MPI, so a stand-in for mpi4py serves one process.")
    return Plan(era, day, sorted(wanted.values()), sorted(demanded.values()), stand_in, notes)


def needs_keras_2_2(program: Program) -> bool:
    """Tell whether `--tf 1.15` would give it a Keras before 2.3, whatever its day."""
    if not any(item.module.partition(".")[0] == "keras" for item in program.read()[1]):
        return False
    try:
        return _is_keras_2_2(_wanted(program, "3.7", [])["keras"])
    except FileError:  # a program runs here without its requirements
        return False


def name_of(requirement: str) -> str:
    """The package's name, in its usual spelling."""
    return canonicalize_name(Requirement(requirement).name)


def _is_keras_2_2(text: str) -> bool:
    is_early = re.search(r"<2\.3|(<=?|==)(1|2\.[0-2])\b|<2(?![.\d])", text)
    return name_of(text) == "keras" and is_early is not None


def _wanted(program: Program, python: str, notes: list[str]) -> dict[str, str]:
    """What its imports call for and its requirements list, by each package's name."""
    wanted = {name_of(text): text for text in sorted(_implied(program))}
    file = _requirements_file(program)
    if file is not None:
        notes.append(f"The requirements in {file} count.")
        listed = [text for text in _read_requirements(file, notes, set()) if _applies(text, python)]
        if any(name_of(text).startswith("opencv") for text in listed):
            wanted.pop("opencv-python-headless", None)
        for text in listed:
            if text != name_of(text) or text not in wanted:
                wanted[name_of(text)] = text
    return wanted


def _applies(text: str, python: str) -> bool:
    marker = Requirement(text).marker
    versions = {"python_version": python, "python_full_version": f"{python}.12"}
    return marker is None or marker.evaluate(versions)


def _choose_day(
    program: Program, era: Era, date: datetime.date | None
) -> tuple[datetime.date, list[str]]:
    day = date or program.day()
    if day is None:
        return era.end, ["The program has no git history; --date gives it another day."]
    if day > era.end:
        return era.end, [f"{day} is after the time of TensorFlow {era.version}."]
    return day, [] if date else ["That is the day of the program's last commit."]


def _checked(text: str) -> str:
    try:
        name = name_of(text)
    except InvalidRequirement:
        raise ConfigError(f"--with takes a package, such as gym==0.10.5, not {text!r}.") from None
    if name == "tensorflow":
        raise ConfigError("Choose TensorFlow with --tf, not --with.")
    return str(Requirement(text))


def _implied(program: Program) -> set[str]:
    """The well-known packages that the program uses."""
    sources, imports = program.read()
    tops = {item.module.partition(".")[0] for item in imports}
    implied = {packages.BY_IMPORT[top] for top in tops if top in packages.BY_IMPORT}
    implied.update(name for top in tops for name in packages.UNSTATED.get(top, []))
    texts = [*program.arguments, *(re.sub("#.*", "", source.text) for source in sources)]
    for pattern, needs in packages.BY_USE.items():
        if any(re.search(pattern, text) for text in texts):
            implied.update(needs)
    return implied


def _requirements_file(program: Program) -> Path | None:
    """The nearest one, beside the program or above it in its repository."""
    folder = program.folder.resolve()
    top = repository(folder) or (Path.cwd().resolve() if program.is_module else folder)
    for place in (folder, *(up for up in folder.parents if up == top or top in up.parents)):
        for path in sorted(place.glob("[Rr]*")):
            if path.name.lower() == "requirements.txt" and path.is_file():
                return path
    return None


def _read_requirements(path: Path, notes: list[str], seen: set[Path]) -> Iterator[str]:
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    has_text = not path.is_file() or path.read_bytes()[:MEGABYTE].strip()
    for line in read_text(path, MEGABYTE).replace("\\\n", " ").splitlines() if has_text else ():
        line = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", line).strip()
        included = re.fullmatch(r"(?:-r\s*|--requirement[=\s]+)(.+)", line)
        if included:
            yield from _read_requirements(path.parent / included[1], notes, seen)
        elif line:
            try:
                # conda writes `name=version=build`.
                requirement = Requirement(re.sub(r"^([\w.-]+)=([\d.]+)(=\S+)?$", r"\1==\2", line))
            except InvalidRequirement:
                requirement = None
            if requirement is None or requirement.url:
                notes.append(f"Left out `{line}` of {path.name}; add what it names with --with.")
            else:
                requirement.name = canonicalize_name(requirement.name)
                yield str(requirement)
