"""The same random numbers on TF 1.15 and TF 2, and other ones in each graph and each worker."""

from __future__ import annotations

import functools
import itertools
import multiprocessing.process
import os
import random
import subprocess
import sys
from typing import Any, Callable

from tfharness.tf1.probe.hooks import after_import, wrap
from tfharness.tf1.probe.mpi import RANK_VARIABLES
from tfharness.tf1.probe.settings import VARIABLE, Settings


class Seeds:
    """The seeds of one process. All come from the one that it was given."""

    def __init__(self, seed: int) -> None:
        ranks = [os.environ.get(variable, "0") for variable in RANK_VARIABLES]
        self.restart(seed if set(ranks) == {"0"} else _derived(seed, ranks))

    def restart(self, seed: int) -> None:
        """Start every sequence again, from `seed`."""
        self.seed = seed
        self._counts: dict[str, int] = {}

    def new(self, kind: str) -> int:
        """A seed that nothing has had."""
        self._counts[kind] = self._counts.get(kind, 0) + 1
        return _derived(self.seed, kind, self._counts[kind])

    def own_then_new(self, kind: str) -> int:
        """The process's own seed for the first of a kind, and a new one for each of the others."""
        first, new = kind not in self._counts, self.new(kind)
        return self.seed if first else new


def seed_graphs(seeds: Seeds | None) -> None:
    """Number the random ops of every seeded graph, and give the other graphs one of `seeds`."""
    from tensorflow.python.eager import context
    from tensorflow.python.framework import ops, random_seed
    from tensorflow.python.ops.control_flow_ops import WhileContext

    from tfharness.graph import op_seeds

    @wrap(random_seed, "get_seed")
    def _get_seed(get_seed: op_seeds.GetSeed, op_seed: int | None) -> op_seeds.Seeds:
        graph = op_seeds.outermost_graph()
        if seeds is not None and graph.seed is None:
            graph.seed = seeds.own_then_new("graph")
        inner = ops.get_default_graph()
        if inner.seed is None:
            inner.seed = graph.seed
        return op_seeds.numbered(get_seed, op_seed)

    @wrap(WhileContext, "__init__")
    def _one_step_at_a_time(init: Callable[..., None], loop: Any, *args: Any, **kw: Any) -> None:
        # Steps that ran side by side would take their dropout masks in any order.
        init(loop, *args, **kw)
        if seeds is not None or op_seeds.outermost_graph().seed is not None:
            loop._parallel_iterations = 1

    if seeds is not None:
        context.set_global_seed(seeds.seed)  # for eager execution


def seed_libraries(seeds: Seeds) -> None:
    """Seed `random`, `numpy.random`, child processes, and gym wherever it is given no seed."""
    for name in ("random", "numpy.random"):
        after_import(name, functools.partial(_seed_global_stream, seeds))
    after_import("numpy.linalg", _fix_signs_of_svd)
    after_import("gym.utils.seeding", functools.partial(_seed_gym, seeds))
    after_import("gymnasium.utils.seeding", functools.partial(_seed_gymnasium, seeds))
    _seed_children(seeds)


def _seed_global_stream(seeds: Seeds, module: Any) -> None:
    module.seed(seeds.seed)

    @wrap(module, "seed")
    def _seed(seed: Callable[..., None], *args: object, **kwargs: object) -> None:
        # A program passes None on when it was given no seed, which would undo ours.
        if all(value is None for value in (*args, *kwargs.values())):
            args, kwargs = (seeds.new(module.__name__),), {}
        seed(*args, **kwargs)


def _derived(*sources: object) -> int:
    return random.Random(repr(sources)).getrandbits(31)


def _fix_signs_of_svd(linalg: Any) -> None:
    """Orthogonal weights are the singular vectors of noise, and each LAPACK picks other signs."""

    @wrap(linalg, "svd")
    def _svd(svd: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = svd(*args, **kwargs)
        if isinstance(result, tuple) and result[1].ndim == 1 and result[2].dtype.kind == "f":
            left, values, right = result
            for place in range(len(values)):
                if right[place, 0] < 0:
                    left[:, place] *= -1
                    right[place] *= -1
        return result


def _seed_children(seeds: Seeds) -> None:
    if hasattr(os, "register_at_fork"):
        forked: list[int] = []

        def enter_child() -> None:
            seeds.restart(forked[-1])
            random.seed(seeds.seed)  # Python has just reseeded it from the operating system

        os.register_at_fork(
            before=lambda: forked.append(seeds.new("fork")), after_in_child=enter_child
        )

    def settings_with(seed: int) -> str:
        return Settings.current()._replace(seed=seed).encode()

    @wrap(multiprocessing.process.BaseProcess, "start")
    def _start(start: Callable[..., None], process: object) -> None:
        os.environ[VARIABLE] = settings_with(seeds.new("worker"))
        start(process)

    @wrap(subprocess.Popen, "__init__")
    def _open(
        init: Callable[..., None], child: object, args: object, *rest: Any, **kw: Any
    ) -> None:
        # The first Python keeps the seed, since many a script only starts the real program.
        environment = kw.get("env") or os.environ
        if VARIABLE in environment and ("python" in str(args) or sys.executable in str(args)):
            kw["env"] = {**environment, VARIABLE: settings_with(seeds.own_then_new("python"))}
        init(child, args, *rest, **kw)


class _Unseeded:
    """A random stream that takes its seed when it is first drawn from.

    Each gym makes its streams at other moments, but a program draws from them in one order.
    """

    def __init__(self, make: Callable[[], Any]) -> None:
        self._stream = functools.lru_cache(None)(make)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._stream(), name)

    def __reduce__(self) -> Any:
        return self._stream().__reduce__()


def _seed_gym(seeds: Seeds, seeding: Any) -> None:
    labels = itertools.count()

    @wrap(seeding, "np_random")
    def _np_random(make: Callable[[int], Any], seed: int | None = None) -> object:
        if seed is not None:
            return make(seed)
        return _Unseeded(lambda: make(seeds.new("gym"))[0]), _derived(seeds.seed, next(labels))


def _seed_gymnasium(seeds: Seeds, seeding: Any) -> None:
    @wrap(seeding, "np_random")
    def _np_random(make: Callable[[int], Any], seed: int | None = None) -> object:
        return make(seeds.new("gymnasium") if seed is None else seed)
