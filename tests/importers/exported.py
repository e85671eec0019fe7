"""Playing an export beside its policy."""

import numpy as np
import pytest

import tfharness as th
from tfharness.system import nest


def flat(value, prefix):
    return {name.replace(".", "_"): leaf for name, leaf in nest.named_leaves(value, prefix)}


def assert_onnx_acts_alike(policy, path, observations=None, rows=4):
    """Over several steps of a batch, with rewards and memory."""
    onnxruntime = pytest.importorskip("onnxruntime")
    written = th.export_policy(policy, path)
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    assert {tensor.name for tensor in session.get_inputs()} == set(written["inputs"])
    assert [tensor.name for tensor in session.get_outputs()] == list(written["outputs"])
    rng, space, actor = np.random.RandomState(0), policy.observation_space, policy.actor()
    state = np.zeros((rows, policy.state_size), np.float32)
    for reward in (0.0, 0.5, -1.0, 2.0):
        obs = observations
        if obs is None:
            obs = nest.stack([space.sample(rng) for _ in range(rows)])
        feed = {**flat(obs, "obs"), "state": state, "prev_reward": np.full(rows, reward, "f")}
        mask = None
        if "action_mask" in written["inputs"] or "obs_action_mask" in feed:
            counts = policy.codec.counts  # each choice keeps half of its values
            mask = np.array(
                [np.concatenate([rng.permutation(n) < n / 2 for n in counts]) for _ in state]
            )
            feed["action_mask"] = mask
        if "obs_action_mask" in feed:
            obs["action_mask"][...], mask = mask, None
        results = session.run(None, {name: feed[name] for name in written["inputs"]})
        results = dict(zip(written["outputs"], results))
        state = results.get("next_state", state)
        ours = actor(obs, reward) if mask is None else actor(obs, reward, mask=mask)
        for name, action in flat(ours, "action").items():
            assert results[name].dtype == action.dtype
            np.testing.assert_allclose(results[name], action, atol=1e-5)
