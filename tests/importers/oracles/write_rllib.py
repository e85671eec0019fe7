"""Checkpoints of the installed RLlib, with the actions that its own sampler sends.

Usage: write_rllib.py OUT [CASE ...]. Eager cases need a process of their own.
This starts Ray: run it with no network but loopback.
"""

import importlib
import json
import sys
import traceback
from pathlib import Path

import numpy as np
import ray
import tensorflow as tf
from ray.rllib.models import MODEL_DEFAULTS
from ray.rllib.utils.filter import RunningStat
from ray.tune.logger import JsonLogger
from ray.tune.registry import get_trainable_cls, register_env
from toy import EPISODE_STEPS, Toy, shaken, write_case

VERSION = tuple(map(int, ray.__version__.split(".")[:3]))
FILTER = {"observation_filter": "MeanStdFilter"}
LSTM = {"use_lstm": True, "lstm_cell_size": 4}
PREVIOUS = {**LSTM, "lstm_use_prev_action_reward": True}
if "lstm_use_prev_action" in MODEL_DEFAULTS:
    PREVIOUS = {**LSTM, "lstm_use_prev_action": True, "lstm_use_prev_reward": True}
SMALL = {"actor_hiddens": [6, 5], "critic_hiddens": [4]}

# name: algorithm, spaces, model settings, other settings
CASES = {
    "ppo": ("PPO", "box lopsided", {}, FILTER),
    "ppo_choice": ("PPO", "choice choice", {"fcnet_activation": "relu"}, {}),
    "ppo_choices": ("PPO", "box choices", {"fcnet_activation": "swish"}, {}),
    "ppo_tuple": ("PPO", "box tuple", {}, {}),
    "ppo_dict": ("PPO", "dict lopsided", {}, FILTER),
    "ppo_ordered": ("PPO", "ordered lopsided", {}, {}),
    "ppo_free_std": ("PPO", "box lopsided", {"free_log_std": True}, {"normalize_actions": False}),
    "ppo_normalized": ("PPO", "box lopsided", {}, {"normalize_actions": True}),
    "ppo_matrix": ("PPO", "matrix lopsided", {}, FILTER),
    "saver": ("PPO", "box lopsided", LSTM, {"normalize_actions": False}),
    "lstm": ("PPO", "box lopsided", LSTM, FILTER),
    "lstm_previous": ("PPO", "dict lopsided", PREVIOUS, FILTER),
    "lstm_previous_choice": ("PPO", "box choice", PREVIOUS, {}),
    "lstm_previous_normalized": ("PPO", "box lopsided", PREVIOUS, {"normalize_actions": True}),
    "pg": ("PG", "box choice", {}, {}),
    "a2c": ("A2C", "box lopsided", {}, {}),
    "ddpg": ("DDPG", "box lopsided", {}, {**SMALL, **FILTER}),
    "td3": ("TD3", "dict lopsided", {}, {**SMALL, "actor_hidden_activation": "tanh"}),
    "ddpg_plain": ("DDPG", "box lopsided", {}, {**SMALL, "normalize_actions": False}),
    "appo": ("APPO", "box choice", {}, {}),
    "eager_ppo": ("PPO", "box lopsided", {}, FILTER),
    "eager_free_std": ("PPO", "box lopsided", {"free_log_std": True, "vf_share_layers": True}, {}),
    "eager_lstm": ("PPO", "box lopsided", PREVIOUS, {}),
    "eager_ddpg": ("DDPG", "box lopsided", {}, SMALL),
}


def write(folder, algorithm, spaces, model, settings):
    config = {
        "env": "toy",
        "env_config": {"spaces": spaces},
        "num_workers": 0,
        "explore": False,
        "batch_mode": "complete_episodes",
        "log_level": "ERROR",
        "model": {"fcnet_hiddens": [6, 5], **model},
        **settings,
    }
    if algorithm == "PPO":
        config["simple_optimizer"] = True  # the default builds a second graph, slowly
        config.update(train_batch_size=EPISODE_STEPS, sgd_minibatch_size=EPISODE_STEPS)
        config["model"]["max_seq_len"] = 4
    config["rollout_fragment_length" if VERSION >= (0, 8, 3) else "sample_batch_size"] = 1
    eager = folder.name.startswith("eager")
    if VERSION >= (0, 8, 6):
        config["framework"] = ("tf2" if VERSION >= (1,) else "tfe") if eager else "tf"
    else:
        config["eager"] = eager
    folder.mkdir(parents=True)
    trainer = trainer_type(algorithm)(
        config=config, logger_creator=lambda config: JsonLogger(config, str(folder))
    )
    policy, worker = trainer.get_policy(), trainer.workers.local_worker()
    weights, rng = policy.get_weights(), np.random.RandomState(0)
    if isinstance(weights, dict):
        policy.set_weights({name: shaken(value, rng) for name, value in weights.items()})
    else:
        policy.set_weights([shaken(value, rng) for value in weights])
    if VERSION < (0, 8, 3) and algorithm in ("DDPG", "TD3"):  # these ignored `explore`
        policy.set_epsilon(0)
    sample(worker)
    trainer.save(str(folder / "checkpoint_000000") if VERSION >= (2, 7) else None)
    push, RunningStat.push = RunningStat.push, lambda self, x: None  # the filter stays as saved
    try:
        sample(worker)
    finally:
        RunningStat.push = push
    if folder.name == "saver":  # the way in for a custom model
        with policy._sess.graph.as_default():
            tf.compat.v1.train.Saver().save(policy._sess, str(folder / "model"))
        inputs = [tensor.name for tensor in (policy._obs_input, *policy._state_inputs)]
        inputs.append("default_policy/timestep=0")
        outputs = [tensor.name for tensor in (policy._sampled_action, *policy._state_outputs)]
        write_case(folder, spaces, "model", env=True, inputs=inputs, outputs=outputs)
    else:
        gates = "hard_sigmoid" if tf.__version__.startswith("1.") else "sigmoid"
        is_unsaid = model.get("use_lstm") and (0, 8, 7) <= VERSION < (2,)
        write_case(
            folder, spaces, env=VERSION < (2,), **({"lstm_gates": gates} if is_unsaid else {})
        )
    trainer.stop()


def trainer_type(algorithm):
    if VERSION < (2,):
        return get_trainable_cls(algorithm)
    # The registry would import every algorithm, and some need PyTorch.
    return getattr(importlib.import_module(f"ray.rllib.algorithms.{algorithm.lower()}"), algorithm)


def sample(worker):
    Toy.episodes.clear()
    while len(Toy.episodes) < 3:
        worker.sample()


def main(out, *names):
    dashboard = "include_dashboard" if VERSION >= (0, 8, 7) else "include_webui"
    ray.init(num_cpus=1, object_store_memory=10**8, **{dashboard: False})
    register_env("toy", lambda config: Toy(config["spaces"]))
    failed = []
    for name in names or [name for name in CASES if not name.startswith("eager")]:
        try:
            write(Path(out, name).absolute(), *CASES[name])
        except Exception:  # not every version has every setting
            traceback.print_exc()
            failed.append(name)
    ray.shutdown()
    print(json.dumps({"ray": ray.__version__, "unsupported": failed}))


if __name__ == "__main__":
    main(*sys.argv[1:])
