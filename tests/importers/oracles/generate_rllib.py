"""Random configurations of RLlib 2.2, played by its preprocessor, filter, model and distribution.

Usage: generate_rllib.py OUT COUNT [FIRST_SEED]. No Ray is started.
"""

import sys

import numpy as np
import tensorflow as tf
import tree
from ray import cloudpickle
from ray.rllib.algorithms.ppo import PPOTF1Policy
from ray.rllib.models import MODEL_DEFAULTS, ModelCatalog
from ray.rllib.policy.policy import PolicySpec
from ray.rllib.utils.filter import get_filter
from ray.rllib.utils.spaces import space_utils
from toy import EPISODE_STEPS, Toy, random_space, shaken, write_case, write_generated

OBSERVATIONS = [
    "box",
    "scaled",
    "scaled",
    "ram",
    "integers",
    "Discrete",
    "MultiDiscrete",
    "MultiBinary",
]
ACTIONS = ["box", "box", "integers", "Discrete", "MultiDiscrete"]
NESTED = ["dict", "dict", "tuple"]


def random_config(rng):
    def chance(share):
        return bool(rng.rand() < share)

    lstm = chance(0.35)
    model = {
        **MODEL_DEFAULTS,
        "fcnet_hiddens": rng.randint(3, 9, rng.randint(1, 4)).tolist(),
        "fcnet_activation": str(rng.choice(["tanh", "relu", "elu", "swish", "linear"])),
        "post_fcnet_hiddens": [4] * chance(0.15),
        "vf_share_layers": chance(0.5),
        "free_log_std": not lstm and chance(0.15),
        "no_final_linear": chance(0.1),
        "use_lstm": lstm,
        "lstm_cell_size": 4,
        "lstm_use_prev_action": lstm and chance(0.5),
        "lstm_use_prev_reward": lstm and chance(0.5),
    }
    observation_filter = "MeanStdFilter" if chance(0.6) else "NoFilter"
    return {
        "model": model,
        "observation_filter": observation_filter,
        "normalize_actions": chance(0.8),
    }


def write(folder, rng):
    spaces = [
        random_space(rng, OBSERVATIONS + NESTED),
        random_space(rng, ACTIONS + NESTED),
        bool(rng.rand() < 0.5),
    ]
    env, config = Toy(spaces), random_config(rng)
    preprocessor = ModelCatalog.get_preprocessor_for_space(env.observation_space, config["model"])
    running = get_filter(config["observation_filter"], preprocessor.shape)
    for _ in range(50):
        running(preprocessor.transform(env.reset()))
    with tf.Graph().as_default(), tf.Session() as session:
        act = build(session, preprocessor.observation_space, env.action_space, config["model"])
        weights = {
            variable.op.name: shaken(session.run(variable), rng)
            for variable in tf.global_variables()
        }
        for variable in tf.global_variables():
            variable.load(weights[variable.op.name], session)
        struct = space_utils.get_base_struct_from_space(env.action_space)
        for _ in range(2):
            obs, reward, action, state = env.reset(), 0, None, []
            for _ in range(EPISODE_STEPS):
                action, state = act(
                    running(preprocessor.transform(obs), update=False), state, action, reward
                )
                sent = (
                    space_utils.unsquash_action(action, struct)
                    if config["normalize_actions"]
                    else action
                )
                obs, reward = env.step(sent)[:2]

    spec = PolicySpec(
        PPOTF1Policy, preprocessor.observation_space, env.action_space, config
    ).serialize()
    files = {
        "algorithm_state.pkl": {"worker": {"filters": {"default_policy": running}}},
        "policies/default_policy/policy_state.pkl": {"weights": weights, "policy_spec": spec},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(cloudpickle.dumps(content))
    # Only the environment can tell that it gives an OrderedDict whose parts would fit sorted too.
    write_case(folder, spaces, env=not spaces[2])


def build(session, observation_space, action_space, settings):
    distribution, size = ModelCatalog.get_action_dist(action_space, settings)
    with tf.variable_scope("default_policy"):
        model = ModelCatalog.get_model_v2(observation_space, action_space, size, settings)
        inputs = {
            "obs": tf.placeholder(observation_space.dtype, [None, *observation_space.shape]),
            "prev_actions": ModelCatalog.get_action_placeholder(action_space),
            "prev_rewards": tf.placeholder(tf.float32, [None]),
        }
        states = [tf.placeholder(tf.float32, [None, len(s)]) for s in model.get_initial_state()]
        outputs, next_states = model(
            {**inputs, "is_training": False}, states, tf.constant([1]) if states else None
        )
        best = distribution(outputs, model).deterministic_sample()
    session.run(tf.global_variables_initializer())

    def act(obs, state, last_action, reward):
        last = np.zeros(inputs["prev_actions"].shape.as_list()[1:])
        if last_action is not None and settings["lstm_use_prev_action"]:
            last = space_utils.flatten_to_single_ndarray(last_action)
        feed = dict(zip(inputs.values(), ([obs], [last], [reward])))
        feed.update(zip(states, state or [[first] for first in model.get_initial_state()]))
        action, state = session.run([best, next_states], feed)
        return tree.map_structure(lambda leaf: leaf[0], action), state

    return act


if __name__ == "__main__":
    write_generated(write, *sys.argv[1:])
