"""What one iteration of `deepmimic train` costs the learner, the workers and the network."""

import functools
import time
from collections import Counter

import cloudpickle

import deepmimic
import tfharness as th
from deepmimic.training import recipe

ITERATIONS = 5


def main() -> None:
    totals = Counter()
    make = functools.partial(deepmimic.DeepMimicVectorEnv, "walk", **recipe.RULES)
    with th.PPO(th.Batched(make), recipe.PPO) as agent:
        agent.train()
        step = agent.envs.step

        def measured_step(actions):
            started = time.perf_counter()
            result = step(actions)
            totals["simulation, ms"] += 1e3 * (time.perf_counter() - started)
            totals["to workers, kB"] += len(cloudpickle.dumps(actions)) / 1e3
            totals["from workers, kB"] += len(cloudpickle.dumps(result)) / 1e3
            return result

        agent.envs.step = measured_step
        started = time.perf_counter()
        for _ in range(ITERATIONS):
            agent.train()
        totals["learner, ms"] = 1e3 * (time.perf_counter() - started) - totals["simulation, ms"]
    for name, total in totals.items():
        print(f"{name:18} {total / ITERATIONS:7.0f}")


if __name__ == "__main__":
    main()
