"""TD3 with a hybrid action, and a look into its replay buffer and its critics."""

import numpy as np

import tfharness as th

try:
    from gymnasium import spaces
except ImportError:
    from gym import spaces


class Highway:
    """Hold a cruising speed on three lanes. At each step one or two lanes ahead are blocked."""

    # Our speed, the speed limit, our lane, and which lanes are blocked.
    observation_space = spaces.Dict(
        {
            "speeds": spaces.Box(0, 2, (2,), np.float32),
            "lane": spaces.Discrete(3),
            "blocked": spaces.MultiBinary(3),
        }
    )
    # The acceleration, and the lane to be in.
    action_space = spaces.Tuple((spaces.Box(-1, 1, (1,), np.float32), spaces.Discrete(3)))

    def reset(self, *, seed=None, options=None):
        self.rng, self.steps, self.lane = np.random.RandomState(seed), 0, 1
        self.speed, self.limit = self.rng.uniform(0.5, 1.5, 2)
        return self.look_ahead(), {}

    def step(self, action):
        (acceleration,), lane = action
        self.speed = np.clip(self.speed + 0.3 * acceleration, 0, 2)
        crashed = bool(self.blocked[lane])
        reward = -1.0 if crashed else 1 - abs(self.speed - self.limit) - 0.1 * (lane != self.lane)
        self.lane, self.steps = lane, self.steps + 1
        return self.look_ahead(), reward, crashed, self.steps == 20, {}

    def look_ahead(self):
        self.blocked = self.rng.permutation([1, self.rng.rand() < 0.3, 0])
        return {"speeds": [self.speed, self.limit], "lane": self.lane, "blocked": self.blocked}


def main():
    config = th.TD3Config(hidden_sizes=[64, 64], gamma=0.8, warmup_steps=500)
    exploration = [
        th.GaussianNoise(0.2),  # on the acceleration
        th.EpsilonGreedy(th.Schedule.linear(0.3, 0.05, 3000)),  # on the lane
    ]
    with th.TD3(Highway, config, exploration=exploration, seed=0) as agent:
        agent.learn(4000)
        print(agent.replay[-5:])
        print(f"mean return: {agent.evaluate(20).mean_return:.1f} of at most 20")

        obs = {"speeds": [0.6, 1.4], "lane": 1, "blocked": [1, 1, 0]}  # too slow, and boxed in
        grid = [([push], lane) for push in np.linspace(-1, 1, 21) for lane in range(3)]
        values = agent.policy.q_values(obs, grid).min(axis=0)
        action = agent.compute_single_action(obs)
        print(f"the actor's action: {action}, Q {agent.policy.q_values(obs, action).min():.2f}")
        print(f"the grid's best:    {grid[values.argmax()]}, Q {values.max():.2f}")


if __name__ == "__main__":
    main()
