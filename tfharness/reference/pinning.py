"""An environment as files that outlast this tool."""

from __future__ import annotations

from pathlib import Path

from tfharness.errors import FileError
from tfharness.reference.resolution import BUILD_TOOLS
from tfharness.reference.stack import Stack
from tfharness.system.files import write_text

_HEADING = "# Written by `tfharness pin`"
_NAMES = ("requirements.txt", "Dockerfile")
_DOCKERFILE = """\
{heading}. In the program's folder:
#   docker build -t old-program FOLDER_OF_THIS_FILE
#   docker run --rm -v "$PWD:/work" old-program python PROGRAM ARGS
FROM --platform=linux/amd64 python:{python}-bookworm
RUN apt-get update \\
    && apt-get install -y --no-install-recommends {system} \\
    && rm -rf /var/lib/apt/lists/*
COPY requirements.txt /tmp/requirements.txt
RUN pip install --no-cache-dir {tools} \\
    && pip install --no-cache-dir --no-deps -r /tmp/requirements.txt
WORKDIR /work
CMD ["python"]
"""


def check_folder(folder: Path) -> None:
    """Refuse a folder where a file that we didn't write would be replaced."""
    if folder.exists() and not folder.is_dir():
        raise FileError(f"{folder} isn't a folder.")
    for path in (folder / name for name in _NAMES):
        if path.exists() and not (
            path.is_file() and path.read_bytes().startswith(_HEADING.encode())
        ):
            raise FileError(f"Won't write over {path}. Remove it, or give another folder.")


def write(stack: Stack, folder: Path) -> list[Path]:
    """Write the exact requirements and a Dockerfile, and return their paths."""
    environment, plan = stack.environment, stack.plan
    system = ["libgl1", "libglu1-mesa", "xauth", "xvfb"]
    tools = [f'"{tool}"' for tool in ("pip<24.1", *BUILD_TOOLS)]
    pins = list(environment.requirements)
    if plan.stand_in_for_mpi:
        pins.append("# The program also imports mpi4py, which needs MPI. The Dockerfile adds both.")
    if plan.stand_in_for_mpi or environment.version_of("mpi4py"):
        system += ["libopenmpi-dev", "openmpi-bin"]
        tools += ["mpi4py==3.1.6"] * plan.stand_in_for_mpi
    heading = f"{_HEADING}, for Python {environment.python_version} and the packages of {plan.day}"
    dockerfile = _DOCKERFILE.format(
        heading=_HEADING,
        python=environment.python_version,
        system=" ".join(system),
        tools=" ".join(tools),
    )
    paths = [folder / name for name in _NAMES]
    for path, text in zip(paths, ("\n".join([f"{heading}.", *pins, ""]), dockerfile)):
        write_text(path, text)
    return paths
