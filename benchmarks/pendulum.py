"""The step at which TD3 and DDPG, on their defaults, first reach a mean return of -200."""

import tfharness as th

for algorithm in (th.TD3, th.DDPG):
    for seed in range(3):
        with algorithm("Pendulum-v1", seed=seed) as agent:
            mean = agent.learn(3000).evaluate(100).mean_return
            while mean < -200 and agent.steps < 20_000:
                mean = agent.learn(1000).evaluate(100).mean_return
            print(
                f"{algorithm.__name__}, seed {seed}: {mean:.0f} after {agent.steps:,} steps",
                flush=True,
            )
