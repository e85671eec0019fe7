"""How far PPO's default rollout of 84x84x4 images, and two epochs on it, raise the peak memory."""

import resource
from typing import Any, Dict, Tuple

import numpy as np

SHAPE = (84, 84, 4)


def make_env() -> Any:
    """An environment that costs next to nothing, so that only the library is measured."""
    import gymnasium

    class Frames(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 255, SHAPE, np.uint8)
        action_space = gymnasium.spaces.Discrete(4)
        frames = np.random.RandomState(0).randint(256, size=(8, *SHAPE), dtype=np.uint8)

        def reset(self, *, seed: Any = None, options: Any = None) -> Tuple[Any, Dict[str, Any]]:
            self.steps = 0
            return self.frames[0], {}

        def step(self, action: Any) -> Tuple[Any, ...]:
            self.steps += 1
            reward = float(action == self.steps % 4)
            return self.frames[self.steps % 8], reward, self.steps == 100, False, {}

    return Frames()


def main() -> None:
    import psutil

    import tfharness as th

    with th.PPO(make_env, th.PPOConfig(epochs=2)) as agent:
        before = psutil.Process().memory_info().rss
        agent.train()
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # Linux counts in kB
    print(f"One iteration raises the peak by {(peak - before) / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
