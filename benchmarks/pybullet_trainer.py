"""pybullet's own trainer on the walk, for `benchmarks.training`. It needs the tf1 stack.

For each line that it reads, it trains for an iteration and prints how many samples that took.
"""

import os
import sys
import tempfile
import types

from benchmarks.common import open_pybullet_envs


class OneRank:
    """What the trainer needs of MPI, for a single process."""

    def Get_size(self):
        return 1

    def Get_rank(self):
        return 0

    def Bcast(self, buffer, root=0):
        pass

    def Allreduce(self, source, target, op=None):
        target[...] = source

    Allgather = Allreduce


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the trainer's own log
    mpi = types.SimpleNamespace(COMM_WORLD=OneRank(), SUM=None, PROD=None, MIN=None, MAX=None)
    sys.modules["mpi4py"] = types.SimpleNamespace(MPI=mpi)
    open_pybullet_envs()
    from pybullet_envs.deep_mimic.testrl import build_world, update_timestep, update_world

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        world = build_world(["--arg_file", "train_humanoid3d_walk_args.txt"], False)
        agent = world.agents[0]
        for _ in sys.stdin:
            iteration, samples = agent.iter, agent._total_sample_count
            while agent.iter == iteration:
                update_world(world, update_timestep)
            print(int(agent._total_sample_count - samples), file=replies, flush=True)


if __name__ == "__main__":
    main()
