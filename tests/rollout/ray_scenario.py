"""Trains on a two-node Ray and kills a node halfway. `test_ray.py` runs it with only loopback."""

import os
import signal
import socket
import sys
import warnings

assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0",
    RAY_health_check_period_ms="500",
    RAY_health_check_initial_delay_ms="0",
)


def main(log):
    import ray
    from ray.cluster_utils import Cluster

    import tfharness as th
    from tests import toys
    from tests.agents.test_ppo import MEMORY
    from tests.support import assert_identical
    from tfharness import checkpoint
    from tfharness.cli import main as command
    from tfharness.rollout.workers import ray as ray_worker
    from tfharness.system.signals import Deferral

    ray_worker.SNAPSHOT_EVERY = 20
    small = {"object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False, **small}
    )
    # Connect while the head is alone, or Ray may attach us to the node that will be killed.
    with Deferral(signal.SIGTERM) as stop:
        th.WorkerPool(toys.Drift, toys.Centre, ray=cluster.address).close()
        os.kill(os.getpid(), signal.SIGTERM)
    assert stop.received == signal.SIGTERM  # connecting left our handler in place
    node = cluster.add_node(num_cpus=1, **small)  # so each node has one of the two workers
    try:
        with th.PPO(toys.Nested, MEMORY) as agent:
            expected = agent.learn(192).get_weights()
        with warnings.catch_warnings(record=True) as caught, th.PPO(
            toys.Nested, MEMORY, workers=2, ray=cluster.address
        ) as agent:
            warnings.simplefilter("always")
            agent.learn(96)
            cluster.remove_node(node, allow_graceful=False)
            cluster.add_node(num_cpus=1, **small)
            assert_identical(agent.learn(96).get_weights(), expected)
        assert sum("actor was lost" in str(warning.message) for warning in caught) == 1

        def out_of_memory_once(*args, **options):
            ray.get = get
            raise ray.exceptions.OutOfMemoryError("the memory monitor has killed the actor")

        with warnings.catch_warnings(record=True) as caught, th.WorkerPool(
            toys.Drift, toys.Centre, workers=2, ray=cluster.address
        ) as pool, th.WorkerPool(toys.Drift, toys.Centre) as local:
            warnings.simplefilter("always")
            assert_identical(pool.collect(steps=20).arrays(), local.collect(steps=20).arrays())
            get, ray.get = ray.get, out_of_memory_once
            assert_identical(pool.collect(steps=20).arrays(), local.collect(steps=20).arrays())
        assert sum("actor was lost" in str(warning.message) for warning in caught) == 1

        print("SHUTDOWN", file=sys.stderr, flush=True)
        for name, where in (("local", []), ("ray", ["--ray", cluster.address, "--workers", "2"])):
            words = ["train", "tests.toys:Drift", "--steps=32", "--set=rollout_steps=4"]
            assert command([*words, f"--out={log}/{name}", *where]) == 0
        assert_identical(
            *(checkpoint.read(f"{log}/{name}/latest.tfh")["weights"] for name in ("local", "ray"))
        )
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main(sys.argv[1])
