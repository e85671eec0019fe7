"""The same random numbers on TF 1.15 and TF 2."""

from __future__ import annotations

import functools
import itertools
import multiprocessing
import os
import random
from types import ModuleType
from typing import Any, Callable

from wrapt import register_post_import_hook as after_import
from wrapt import wrap_function_wrapper

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK")


def seed_graphs(tf: ModuleType, default_seed: int | None) -> None:
    """Number the random ops of every seeded graph, and seed the others with `default_seed`."""
    from tensorflow.python.framework import random_seed
    from tensorflow.python.ops.control_flow_ops import WhileContext

    from tfharness.graph import op_seeds

    random_seed.get_seed = functools.partial(op_seeds.numbered, random_seed.get_seed)

    def one_step_at_a_time(init: Callable[..., None], loop: Any, args: Any, kwargs: Any) -> None:
        # Steps that ran side by side would take their dropout masks in any order.
        init(*args, **kwargs)
        if op_seeds.outermost_graph().seed is not None:
            loop._parallel_iterations = 1

    wrap_function_wrapper(WhileContext, "__init__", one_step_at_a_time)
    if default_seed is not None:
        own_seed = tf.Graph.seed

        def seed_or_default(graph: object) -> int:
            seed = own_seed.fget(graph)
            return default_seed if seed is None else seed

        tf.Graph.seed = own_seed.getter(seed_or_default)


def seed_libraries(seed: int) -> None:
    """Seed `random`, `numpy.random`, and each gym environment or space that is given no seed."""
    random.seed(seed)
    if hasattr(os, "register_at_fork"):
        # Python reseeds `random` in a forked child, from the operating system.
        forks: list[None] = []
        os.register_at_fork(
            before=lambda: forks.append(None),
            after_in_child=lambda: random.seed(f"{seed}/{len(forks)}"),
        )
    after_import(lambda module: module.seed(seed), "numpy.random")
    for package in ("gym", "gymnasium"):
        after_import(functools.partial(_seed_environments, seed), f"{package}.utils.seeding")


def _seed_environments(base_seed: int, seeding: Any) -> None:
    make_stream: Callable[[int], object] = seeding.np_random
    streams = itertools.count()

    def np_random(seed: int | None = None) -> object:
        if seed is None:
            # Workers must not all play the same episodes.
            ranks = [os.environ.get(variable) for variable in _RANK_VARIABLES]
            worker = multiprocessing.current_process().name
            seed = random.Random(f"{base_seed}/{ranks}/{worker}/{next(streams)}").getrandbits(31)
        return make_stream(seed)

    seeding.np_random = np_random
