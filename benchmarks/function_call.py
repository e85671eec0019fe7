"""`scope.function` against `session.run`, at batch 1 on a 197-1024-512-36 MLP, on one thread."""

import functools
import timeit

import numpy as np

import tfharness as th
from benchmarks.common import interleaved
from tfharness.graph.compat import v1

CALLS = 300


def main() -> None:
    with th.GraphScope() as scope:
        with scope.build():
            obs = scope.placeholder("obs", [None, 197])
            action = th.MLP(scope, "actor", 197, [1024, 512, 36])(obs)
            act = scope.function({"obs": obs}, action)
            initializer = v1.global_variables_initializer()
        scope.initialize()
        one_thread = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
        plain = v1.Session(graph=scope.graph, config=one_thread)
        plain.run(initializer)
        value = np.random.RandomState(0).randn(1, 197).astype(np.float32)
        calls = {
            "scope.function": lambda: act(obs=value),
            "session.run, plain session": lambda: plain.run(action, {obs: value}),
            "session.run, the scope's": lambda: scope.session.run(action, {obs: value}),
        }
        seconds = interleaved(
            {
                name: functools.partial(timeit.timeit, call, number=CALLS)
                for name, call in calls.items()
            },
            15,
        )
    for name, time in seconds.items():
        print(f"{name:28} {1e6 * time / CALLS:6.1f} us {time / seconds['scope.function']:5.2f}")


if __name__ == "__main__":
    main()
