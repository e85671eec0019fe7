"""What earlier releases wrote must open, whole. Never regenerate a fixture: add one beside it."""

import numpy as np
import pytest

import tfharness as th
from tests import exchange, toys
from tests.agents.test_ppo import SMALL
from tests.agents.test_td3 import SMALL as OFF_POLICY
from tests.importers import cases
from tests.support import FIXTURES
from tfharness import checkpoint

VERSIONS = range(1, checkpoint.FORMAT_VERSION + 1)


@pytest.mark.smoke
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("stack", ["tf1", "tf2"])
def test_checkpoints_and_exports_of_either_stack_act_and_train_on(version, stack):
    folder = FIXTURES / f"format{version}" / stack
    assert {path.read_bytes()[8] for path in folder.glob("*.tfh")} == {version}
    exchange.read(folder, same_course=version > 1)


@pytest.mark.parametrize("case", ["rllib/1.0.1-tf2_lstm_previous", "graph/lstm"])
def test_an_imported_policy_still_gives_its_librarys_actions(case):
    saved = FIXTURES / "format2" / "imported" / f"{case.partition('/')[0]}.tfh"
    with th.load_policy(saved) as policy:
        assert cases.largest_error(policy, cases.IMPORTED / case) < cases.TOLERANCE


def test_a_checkpoint_from_before_masks_and_cnns_keeps_its_behaviour(tmp_path):
    old = SMALL.replace(use_cnn=False, use_action_mask=False, obs_min_std=0.25)
    with th.PPO(toys.Spot, old) as agent:
        agent.save(tmp_path / "a")
    content = checkpoint.read(tmp_path / "a")
    slots = content["agent"].pop("optimizer_slots")
    del content["policy"]["inputs"]
    del content["agent"]["config"]["use_cnn"], content["agent"]["config"]["use_action_mask"]
    checkpoint.write(tmp_path / "a", content)
    assert checkpoint.read(tmp_path / "a")["agent"]["optimizer_slots"] == slots
    for options in ({}, {"config": SMALL}):
        with th.PPO.load(tmp_path / "a", toys.Spot, **options) as agent:
            assert agent.config == old


def test_a_replay_buffer_that_held_every_image_twice_is_read_whole(tmp_path):
    config = th.TD3Config(**{**OFF_POLICY, "replay_capacity": 7}, use_cnn=False)
    with th.TD3(toys.Spot, config) as agent:
        agent.learn(10).save(tmp_path / "a")
        expected = agent.replay[:].next_obs
    content = checkpoint.read(tmp_path / "a")
    replay = content["agent"]["replay"]
    del replay["final_images"], replay["rows"]["extras"]
    replay["rows"]["next_obs"] = np.roll(expected, replay["added"] % 7, axis=0)
    checkpoint.write(tmp_path / "a", content)
    with th.TD3.load(tmp_path / "a", toys.Spot) as agent:
        np.testing.assert_array_equal(agent.replay[:].next_obs, expected)


def test_arguments_that_a_checkpoint_held_are_used_and_not_written_again(tmp_path):
    content = checkpoint.read(FIXTURES / "format2" / "tf2" / "ppo.tfh")
    del content["agent"]["env_kwarg_names"]
    content["agent"].update(env_name="Keyed", env_kwargs={"key": "sk-one"}, unsaved_env_kwargs=[])
    content["policy"]["metadata"]["scored_on"] = {"env_kwargs": {"key": "sk-two"}}
    checkpoint.write(tmp_path / "old", content)

    class Keyed(toys.Drift):
        def __init__(self, key):
            pass

    with th.PPO.load(tmp_path / "old", Keyed) as agent:
        assert (agent.env_kwargs, agent.eval_env_kwargs) == ({"key": "sk-one"}, {"key": "sk-two"})
        agent.save(tmp_path / "new")
    assert b"sk-" not in (tmp_path / "new").read_bytes()
