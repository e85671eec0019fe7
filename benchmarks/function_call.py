"""`scope.function` against `session.run`, at batch 1 on a 197-1024-512-36 MLP."""

import timeit

import numpy as np

import tfharness as th


def main() -> None:
    with th.GraphScope() as scope:
        with scope.build():
            obs = scope.placeholder("obs", [None, 197])
            action = th.MLP(scope, "actor", 197, [1024, 512, 36])(obs)
            act = scope.function({"obs": obs}, action)
        scope.initialize()
        value = np.random.RandomState(0).randn(1, 197).astype(np.float32)
        session = scope.session
        calls = {
            "session.run": lambda: session.run(action, {obs: value}),
            "scope.function": lambda: act(obs=value),
        }
        rounds = [[timeit.timeit(call, number=500) for call in calls.values()] for _ in range(15)]
    slow, fast = micros = np.median(rounds, axis=0) / 500 * 1e6
    for name, time in zip(calls, micros):
        print(f"{name:15} {time:6.1f} us")
    print(f"{'ratio':15} {slow / fast:6.2f}")


if __name__ == "__main__":
    main()
