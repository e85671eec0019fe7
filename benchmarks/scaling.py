"""How PPO on the walk scales: the parts of an iteration, and two workers against two whole runs."""

import argparse
import ctypes
import functools
import time
from collections import Counter

import cloudpickle
import numpy as np

import deepmimic
import tfharness as th
from deepmimic.training.config import PPO_ALONE
from tfharness.rollout.workers.group import WorkerGroup


def make_walkers(slowdown: float, num_envs: int) -> th.VectorEnv:
    """A step on core 0 takes `slowdown` times as long, as if it shared its hardware. Linux only."""
    envs = deepmimic.DeepMimicVectorEnv("walk", num_envs, **PPO_ALONE.rules)
    step = envs.step

    def slowed_step(actions):
        started = time.perf_counter()
        result = step(actions)
        if ctypes.CDLL(None).sched_getcpu() == 0:
            until = started + slowdown * (time.perf_counter() - started)
            while time.perf_counter() < until:
                pass
        return result

    if slowdown > 1:
        envs.step = slowed_step
    return envs


def make_agent(slowdown: float = 1.0, workers: int = 0) -> th.PPO:
    agent = th.PPO(
        th.Batched(functools.partial(make_walkers, slowdown)), PPO_ALONE.ppo, workers=workers
    )
    agent.train()
    return agent


def measure_parts(iterations: int) -> None:
    totals = Counter()
    with make_agent() as agent:
        step = agent.envs.step

        def measured_step(actions):
            started = time.perf_counter()
            result = step(actions)
            totals["simulation"] += time.perf_counter() - started
            totals["sent"] += len(cloudpickle.dumps(actions))
            totals["received"] += len(cloudpickle.dumps(result))
            return result

        agent.envs.step = measured_step
        started = time.perf_counter()
        for _ in range(iterations):
            agent.train()
        share = totals["simulation"] / (time.perf_counter() - started)
    print(f"simulation {share:.0%} of the time, acting and learning {1 - share:.0%}")
    print(
        f"an iteration sends {totals['sent'] / iterations / 1e6:.1f} MB to workers, and gets "
        f"{totals['received'] / iterations / 1e6:.1f} MB back"
    )


def measure_two_cores(rounds: int, slowdown: float) -> None:
    """Two runs and one run take turns at the very same iteration, so drift affects both alike."""
    independent = WorkerGroup([functools.partial(make_agent, slowdown)] * 2, workers=2)
    independent.get("steps")
    rates = {False: [], True: []}
    with make_agent(slowdown, workers=2) as agent:
        for workers_wait in [False, True] * rounds:
            theirs = sum(metrics["steps_per_second"] for metrics in independent.call("train"))
            agent._collector.workers_wait = workers_wait
            rates[workers_wait].append((agent.train()["steps_per_second"], theirs))
        ours = agent.get_weights()
    weights = independent.call("get_weights")[0]
    independent.close()
    for workers_wait, pairs in rates.items():
        one_run, two_runs = np.transpose(pairs)
        low, median, high = np.percentile(one_run / two_runs, [0, 50, 100])
        print(
            f"two workers {'waiting for each other' if workers_wait else 'at their own pace'}: "
            f"{np.median(one_run):,.0f} steps/s against {np.median(two_runs):,.0f} for two runs; "
            f"median {median:.0%}, from {low:.0%} to {high:.0%}"
        )
    print("same weights:", all(np.array_equal(ours[name], weights[name]) for name in ours))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["parts", "two-cores"])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--slow-core", type=float, default=1.0, help="slow core 0 by this factor")
    args = parser.parse_args()
    if args.what == "parts":
        measure_parts(args.rounds)
    else:
        measure_two_cores(args.rounds, args.slow_core)


if __name__ == "__main__":
    main()
