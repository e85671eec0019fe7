"""A control step of our environment and of pybullet's, against the bare Bullet calls.

All of them play the same recorded walk, so Bullet does the same work for each.
"""

import argparse
import functools
from typing import Any, Callable, Dict, List

import numpy as np

import deepmimic
from benchmarks.common import interleaved, pybullet_env
from deepmimic.engine.bullet.client import pybullet
from deepmimic.training.config import PPO_ALONE
from tfharness.system.quiet import silenced

STEPS = 30


class Walk:
    """One second of pybullet's walking policy, from evenly spaced phases."""

    def __init__(self, characters: int) -> None:
        self.options = {"phase": np.arange(characters) / characters}
        self.envs = {
            name: deepmimic.DeepMimicVectorEnv("walk", characters, interface=name)
            for name in ("pybullet", "native")
        }
        self.actions: Dict[str, List[np.ndarray]] = {name: [] for name in self.envs}
        self.targets = []
        theirs, native = (envs.task for envs in self.envs.values())
        obs, _ = self.envs["pybullet"].reset(options=self.options)
        with deepmimic.load_policy("walk", "pybullet") as policy:
            for _ in range(STEPS):
                action, times = policy.act(obs).action, theirs.now(np.arange(characters))
                self.targets.append(theirs.interface.targets(action, times))
                self.actions["pybullet"].append(action)
                self.actions["native"].append(native.interface.actions_for(self.targets[-1], times))
                obs = self.envs["pybullet"].step(action)[0]

    def rewind(self) -> None:
        for envs in self.envs.values():
            envs.reset(options=self.options)

    def ours(self, interface: str) -> None:
        for action in self.actions[interface]:
            self.envs[interface].step(action)

    def floor(self) -> Callable[[], None]:
        """8 PD calls and 8 physics steps to a control step, with their arguments ready."""
        commands = [
            (world.client, world.motors.command(target))
            for targets in self.targets
            for world, target in zip(self.envs["native"].task.engine.worlds, targets)
        ]

        def play() -> None:
            for client, command in commands:
                for _ in range(8):
                    pybullet.setJointMotorControlMultiDofArray(*command)
                    pybullet.stepSimulation(client)

        return play

    def theirs(self, env: Any) -> None:
        for phase, actions in zip(
            self.options["phase"], np.swapaxes(self.actions["pybullet"], 0, 1)
        ):
            env.t = phase * env._humanoid.getCycleTime()
            env._humanoid.setSimTime(env.t)
            env._humanoid.resetPose()
            for action in actions:
                env.set_action(0, action)
                for _ in range(8):
                    env.update(1 / 240)
                env.record_state(0), env.calc_reward(0), env.is_episode_end()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--characters", type=int, default=PPO_ALONE.ppo.num_envs)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    with silenced():
        walk, theirs = Walk(args.characters), pybullet_env("walk")
    calls = {
        "floor": walk.floor(),
        "ours, native interface": functools.partial(walk.ours, "native"),
        "ours, pybullet interface": functools.partial(walk.ours, "pybullet"),
        "pybullet's environment": functools.partial(walk.theirs, theirs),
    }
    seconds = interleaved(calls, args.rounds, prepare=walk.rewind)
    for name, time in seconds.items():
        print(
            f"{name:25} {1e3 * time / STEPS / args.characters:5.2f} ms "
            f"{time / seconds['floor']:5.2f}"
        )


if __name__ == "__main__":
    main()
