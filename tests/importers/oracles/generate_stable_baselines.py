"""Random configurations of Stable-Baselines 2, with the actions that `predict` gives.

Usage: generate_stable_baselines.py OUT COUNT [FIRST_SEED]
"""

import sys

import tensorflow as tf
from toy import EPISODE_STEPS, Toy, random_space, shaken, write_case, write_generated
from write_stable_baselines import library, vec_env

CHOICES = ["Discrete", "MultiDiscrete", "MultiBinary"]
#: Each algorithm's share of the cases, its kinds of action, and its arguments.
ALGORITHMS = {
    "PPO2": (8, ["box", "box", *CHOICES], {"nminibatches": 1, "n_steps": 1}),
    "A2C": (3, ["box", "box", *CHOICES], {"n_steps": 1}),
    "PPO1": (1, ["box", *CHOICES], {}),
    "TRPO": (1, ["box", "Discrete"], {}),
    "DQN": (3, ["Discrete"], {}),
    "SAC": (2, ["box"], {}),
    "TD3": (2, ["box"], {}),
    "DDPG": (1, ["box"], {}),
}
ACTIVATIONS = [tf.tanh, tf.nn.relu, tf.nn.elu, tf.nn.leaky_relu, tf.nn.selu, tf.sigmoid]


def random_policy(rng, algorithm, is_image):
    def sizes(fewest):
        return rng.randint(3, 7, rng.randint(fewest, 3)).tolist()

    options = {"act_fun": rng.choice(ACTIVATIONS)} if rng.rand() < 0.7 else {}
    body = "Cnn" if is_image else "Mlp"
    if algorithm in ("DQN", "SAC", "TD3", "DDPG"):
        dueling = {"dueling": bool(rng.randint(2))} if algorithm == "DQN" else {}
        return f"{rng.choice(['', 'Ln'])}{body}Policy", {**options, **dueling, "layers": sizes(1)}
    split = [{"pi": sizes(0), "vf": sizes(0)}] * rng.randint(2)
    if algorithm in ("PPO2", "A2C") and rng.rand() < 0.4:
        layers = (
            {"layers": sizes(1)}
            if is_image or rng.randint(2)
            else {"net_arch": [*sizes(0), "lstm", *sizes(0), *split]}
        )
        return f"{body}{rng.choice(['', 'Ln'])}LstmPolicy", {**options, **layers, "n_lstm": 4}
    return f"{body}Policy", options if is_image else {**options, "net_arch": [*sizes(0), *split]}


def write(folder, rng):
    algorithm = rng.choice([name for name, (share, *_) in ALGORITHMS.items() for _ in range(share)])
    _, actions, arguments = ALGORITHMS[algorithm]
    kinds = (
        ["image"]
        if rng.rand() < 0.03
        else ["box", "scaled", "scaled", "matrix", "integers", "ram", *CHOICES]
    )
    spaces = [random_space(rng, kinds), random_space(rng, actions)]
    env = inner = vec_env.DummyVecEnv([lambda: Toy(spaces)])
    is_numeric = spaces[0][0] in ("box", "MultiBinary") and kinds != ["image"]
    is_normalized = is_numeric and rng.rand() < 0.6
    if is_normalized:
        env = vec_env.VecNormalize(
            inner,
            norm_obs=rng.rand() < 0.85,
            clip_obs=rng.choice([1.5, 10]),
            epsilon=rng.choice([1e-8, 1e-4]),
        )
        env.reset()
        for _ in range(2 * EPISODE_STEPS):
            env.step([env.action_space.sample()])
        env.training = False
        env.save(str(folder / "vec_normalize.pkl"))
    policy, options = random_policy(rng, algorithm, kinds == ["image"])
    model = getattr(library, algorithm)(policy, env, policy_kwargs=options, **arguments)
    model.load_parameters(
        {name: shaken(value, rng) for name, value in model.get_parameters().items()}
    )
    source = str(rng.choice(["model.zip", "model.zip", "named.pkl", "listed.pkl"]))
    if source == "listed.pkl":
        model.get_parameters = lambda: model.sess.run(model.get_parameter_list())
    model.save(str(folder / source), cloudpickle=source != "model.zip")

    obs, state, done = env.reset(), None, [False]
    for _ in range(2 * EPISODE_STEPS):
        action, state = model.predict(obs, state, done, deterministic=True)
        obs, _, done, _ = env.step(action)
    model.sess.close()
    write_case(folder, spaces, source, **({} if is_normalized else {"normalizer": False}))


if __name__ == "__main__":
    write_generated(write, *sys.argv[1:])
