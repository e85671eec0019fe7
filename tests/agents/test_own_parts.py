"""A user's own losses, cells, encoders and policies, inside our agents and pools."""

import numpy as np
import pytest

import tfharness as th
from tests import toys
from tests.agents.test_resume import assert_resumes_exactly
from tests.agents.test_td3 import SMALL
from tfharness.graph.compat import tf, v1

SHORT = th.PPOConfig([4], num_envs=2, rollout_steps=16, epochs=2, minibatch_size=16)


def penalized_network(scope, name, input_size):
    """Has four weights that only a loss can move, each added in another way."""
    keras = th.load_keras()

    class Layer(keras.layers.Layer):
        def build(self, shape):
            self.add_weight("by_regularizer", (), initializer="ones", regularizer="l2")
            self.weight = self.add_weight("by_add_loss", (), initializer="ones")

        def call(self, inputs):
            self.add_loss(tf.square(self.weight) + 0 * tf.reduce_sum(inputs))
            return inputs + 0

    layer = Layer(name=name.replace("/", "_"))
    v1.losses.add_loss(tf.square(scope.variable(f"{name}/by_losses", 1.0)))

    def apply(inputs):
        v1.get_variable("by_collection", (), None, tf.ones_initializer(), tf.nn.l2_loss)
        return layer(inputs)

    return apply


@pytest.mark.parametrize("algorithm", [th.PPO, th.TD3, th.SAC, th.DQN])
def test_losses_in_a_network_count(algorithm):
    config = SHORT if algorithm is th.PPO else algorithm.config_type(**SMALL)
    env = toys.Recall if algorithm is th.DQN else toys.Drift
    with algorithm(env, config, network=penalized_network) as agent:
        weights = agent.learn(40).scope.get_weights()
    own = {name: value for name, value in weights.items() if "/by_" in name and "adam" not in name}
    trained = {name: value for name, value in own.items() if "target" not in name}
    assert len(trained) >= 4
    assert all(value < 1 for value in trained.values()), trained


def test_an_extra_loss_trains_its_own_head_and_is_reported():
    def predict_reward(batch, features):
        head = th.Dense(batch.scope, "reward_head", features.shape.as_list()[1], 1)
        return {"reward_error": tf.reduce_mean(tf.square(head(features)[:, 0] - batch["reward"]))}

    with th.PPO(toys.Drift, SHORT, extra_loss=predict_reward) as agent:
        assert agent.train()["reward_error"] > 0
        assert agent.scope.get_weights()["reward_head/bias"].any()


def test_ppo_takes_any_cell_through_saving(tmp_path):
    def two_grus(scope, name, input_size, units):
        return [
            th.GRUCell(scope, f"{name}/0", input_size, 2),
            th.GRUCell(scope, f"{name}/1", 2, units),
        ]

    agent = th.PPO(toys.Recall, SHORT.replace(lstm_size=3, max_seq_len=4), cell=two_grus)
    assert agent.policy.state_size == 5
    assert_resumes_exactly(agent, tmp_path, 32, 32, env=toys.Recall, cell=two_grus)


class Entities(toys.Drift):
    observation_space = toys.spaces.Dict(
        {"entities": toys.spaces.Box(-9, 9, (3, 2)), "mask": toys.spaces.Box(0, 1, (3,))}
    )

    def reset(self, seed=None):
        self.rng = np.random.RandomState(seed)
        return self.step(None)[0], {}

    def step(self, action):
        entities = self.rng.rand(3, 2) * [[1], [3], [9]]
        return {"entities": entities, "mask": self.rng.rand(3) < [1, 0.7, 0.2]}, 0, False, False, {}


def test_an_encoder_gets_a_mask_as_it_is_and_equal_entities_equal():
    def encoder(scope, name, space):
        def encode(obs):
            return tf.concat([obs["mask"], obs["entities"][:, :, 0]], axis=1)

        return encode

    with th.PPO(Entities, SHORT.replace(hidden_sizes=[]), encoder=encoder) as agent:
        policy = agent.learn(64).policy
        rows = policy.check_rows({"entities": np.ones((3, 2)), "mask": [1, 1, 0]})
        batch = agent._update.actor.batch
        features = agent.scope.run(
            agent._update.actor.features, {batch.feeds["inputs"]: rows.columns}
        )[0]
    assert features[:3].tolist() == [1, 1, 0]
    assert features[3] == features[4] == features[5] != 1


class Constant(th.Policy):
    def __init__(self, observation_space, action_space):
        super().__init__(observation_space, action_space)
        self.scope = th.GraphScope()
        self.read = self.scope.function({}, self.scope.variable("action", [0.0]))
        self.scope.initialize()

    def act(self, obs, state=None, rng=None):
        return th.Step(self.read())


def test_a_pool_runs_a_graph_policy_and_is_sent_weights():
    with th.WorkerPool(toys.Drift, Constant, num_envs=2) as pool:
        pool.set_weights({"action": [0.5]})
        assert set(pool.collect(steps=8).action.ravel()) == {0.5}
    with pytest.raises(th.ConfigError, match="Pass its class"):
        th.WorkerPool(toys.Drift, Constant(None, None))
