"""`mpi4py` for a program that runs as one process, where the real one isn't installed.

Baselines, Spinning Up and pybullet's agents import it even then. With one rank, every collective
operation gives back a copy of what it was given.
"""

from __future__ import annotations

import copy
import importlib.machinery
import os
import platform
import sys
import time
from types import ModuleType, SimpleNamespace
from typing import Any, Sequence

#: What a launcher sets to the number of ranks, in Open MPI, MPICH, MVAPICH and Slurm.
_SIZE_VARIABLES = (
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_NTASKS",
)
#: What it sets to this process's rank.
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
_CONSTANTS = "SUM PROD MIN MAX LAND LOR FLOAT DOUBLE INT LONG BOOL BYTE IN_PLACE"
#: An array, or a list of an array and its MPI datatype.
_Buffer = Any


def install() -> None:
    """Make `import mpi4py` work, unless this process is one of several ranks."""
    alone = all(os.environ.get(variable, "1") == "1" for variable in _SIZE_VARIABLES)
    if alone and all(os.environ.get(variable, "0") == "0" for variable in RANK_VARIABLES):
        sys.meta_path.append(_Finder())  # last, so that a real mpi4py comes first


class _Communicator:
    rank = 0
    size = 1

    def Get_rank(self) -> int:
        return self.rank

    def Get_size(self) -> int:
        return self.size

    def Abort(self, errorcode: int = 0) -> None:
        os._exit(errorcode)

    def _itself(self, *args: object, **kwargs: object) -> _Communicator:
        return self

    def _nothing(self, *args: object, **kwargs: object) -> None:
        pass

    def _copy(self, sendbuf: _Buffer, recvbuf: _Buffer, *args: object, **kwargs: object) -> None:
        if not isinstance(sendbuf, str):  # IN_PLACE
            source, target = (
                b[0] if isinstance(b, (list, tuple)) else b for b in (sendbuf, recvbuf)
            )
            target[...] = source.reshape(target.shape)

    def bcast(self, obj: object, root: int = 0) -> object:
        return copy.deepcopy(obj)

    def allreduce(self, sendobj: object, op: object = None, root: int = 0) -> object:
        return copy.deepcopy(sendobj)

    def allgather(self, sendobj: object, root: int = 0) -> list[object]:
        return [copy.deepcopy(sendobj)]

    def scatter(self, sendobj: Sequence[object], root: int = 0) -> object:
        return copy.deepcopy(sendobj[0])

    reduce = allreduce
    gather = allgather
    Split = Dup = Clone = _itself
    Barrier = barrier = Bcast = Free = _nothing
    Allreduce = Reduce = Allgather = Gather = Scatter = _copy


class _Finder:
    def find_spec(self, name: str, *args: object) -> importlib.machinery.ModuleSpec | None:
        if name != "mpi4py":
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, package: ModuleType) -> None:
        mpi = sys.modules["mpi4py.MPI"] = ModuleType("mpi4py.MPI")
        vars(mpi).update(
            {name: name for name in _CONSTANTS.split()},
            COMM_WORLD=_Communicator(),
            COMM_SELF=_Communicator(),
            Comm=_Communicator,
            Get_processor_name=platform.node,
            Wtime=time.perf_counter,
            Finalize=lambda: None,
        )
        vars(package).update(MPI=mpi, rc=SimpleNamespace())
