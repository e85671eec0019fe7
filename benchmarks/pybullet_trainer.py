"""The samples per second of pybullet's own trainer on the walk. It needs the tf1 stack."""

import json
import os
import sys
import tempfile
import time
import types

from benchmarks.common import open_pybullet_envs

ITERATIONS = 1  # of 4,096 samples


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
    mpi = types.SimpleNamespace(COMM_WORLD=OneRank(), SUM=None, PROD=None, MIN=None, MAX=None)
    sys.modules["mpi4py"] = types.SimpleNamespace(MPI=mpi)
    open_pybullet_envs()
    from pybullet_envs.deep_mimic.testrl import build_world, update_timestep, update_world

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        world = build_world(["--arg_file", "train_humanoid3d_walk_args.txt"], False)
        agent, marks = world.agents[0], []
        # Its test episodes come after iteration 0, and are left out, which favours it.
        for iteration in (2, 2 + ITERATIONS):
            while agent.iter < iteration:
                update_world(world, update_timestep)
            marks.append((agent._total_sample_count, time.perf_counter()))
    print(json.dumps((marks[1][0] - marks[0][0]) / (marks[1][1] - marks[0][1])))


if __name__ == "__main__":
    main()
