"""Random spaces, masks, wrappers and vectors, against a plain loop."""

import collections
import functools
import os

import numpy as np
import pytest

import tfharness as th
from tests import toys
from tests.agents.frozen import run_frozen_outputs
from tests.agents.test_environments import gym, needs_gymnasium
from tests.agents.test_ppo import SMALL
from tests.agents.test_resume import assert_resumes_exactly
from tests.agents.test_td3 import SMALL as OFF_POLICY
from tfharness.rollout.actions import ActionCodec
from tfharness.rollout.envs.batching import make_vector_env
from tfharness.rollout.envs.checked import CheckedEnv
from tfharness.rollout.envs.making import make_env
from tfharness.rollout.envs.results import StepResult
from tfharness.rollout.envs.sharded import _Share
from tfharness.rollout.episodes import EpisodeLog
from tfharness.system import nest

spaces = toys.spaces
#: Set GENERATED_CASES for a longer search.
SEEDS = range(int(os.environ.get("GENERATED_CASES", 4)))


class Counted(gym.Env):
    """Episode k of the environment `pay` lasts `2 + (k + pay) % 3` steps, and each earns `pay`."""

    observation_space = spaces.Box(-99, 99, (2,), np.float32)
    action_space = spaces.Box(-1, 1, (1,), np.float32)
    closed = False

    def __init__(self, pay=1):
        self.pay, self.episode = pay, -1

    def reset(self, *, seed=None, options=None):
        assert options is None and not self.closed
        self.episode, self.left = self.episode + 1, 2 + (self.episode + 1 + self.pay) % 3
        return np.array([self.left, self.pay], np.float32), {}

    def step(self, action):
        self.left -= 1
        assert self.left >= 0 and not self.closed
        return np.array([self.left, self.pay], np.float32), self.pay, self.left == 0, False, {}

    def close(self):
        self.closed = True


def random_vector(rng, pays):
    single, vector = gym.wrappers, gym.wrappers.vector
    inner = [single.NormalizeReward, single.NormalizeObservation, single.RecordEpisodeStatistics]
    inner += [single.ClipAction, lambda env: single.FrameStackObservation(env, 2)]
    inner = list(rng.permutation(inner)[: rng.randint(4)])

    def make(pay):
        return functools.reduce(lambda env, wrap: wrap(env), inner, Counted(pay))

    mode = rng.choice(["NextStep", "NextStep", "SameStep"])
    kind = [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv][rng.randint(2)]
    options = {"shared_memory": bool(rng.randint(2))} if kind is gym.vector.AsyncVectorEnv else {}
    env = kind([functools.partial(make, pay) for pay in pays], autoreset_mode=mode, **options)
    outer = [vector.NormalizeReward, vector.NormalizeObservation, vector.DictInfoToList]
    for wrap in rng.permutation(outer)[: rng.randint(4) if mode == "NextStep" else 0]:
        env = wrap(env)
    return env


@needs_gymnasium
@pytest.mark.parametrize("seed", range(2 * len(SEEDS)))
def test_any_stack_of_wrappers_and_vectors_gives_a_plain_loops_episodes(seed):
    pays = [5, -5, 3]
    env = random_vector(np.random.RandomState(seed), pays)
    envs, log, played = make_vector_env(env, 3), EpisodeLog(3), [[], [], []]
    envs.reset(seed=[0, 1, 2])
    for _ in range(16):
        result = StepResult.of(envs.step(np.zeros((3, 1), np.float32)))
        count = log.add_step(result)
        for row, episode in zip(result.episode_info, list(log._recent)[-count:]):
            played[row].append(episode.tolist())
    for pay, episodes in zip(pays, played):
        lengths = [2 + (k + pay) % 3 for k in range(3)]
        assert episodes[:3] == [[pay * length, length] for length in lengths]
    envs.close()
    with th.PPO(env, SMALL.replace(epochs=1)) as agent:
        for source in (None, env):
            agent.train()
            result = agent.evaluate(6, env=source)
            assert (result.returns / result.lengths).tolist() == 2 * pays
    env.close()


@needs_gymnasium
def test_evaluating_leaves_the_trainings_own_environment_alone():
    one, other = Counted(), Counted()
    for source in (lambda: one, gym.vector.SyncVectorEnv([lambda: other])):
        with th.TD3(source, th.TD3Config(**OFF_POLICY)) as agent:
            agent.learn(1).evaluate(1)
            assert agent.learn(2).episodes == 1


def far_sign():
    class Sign(toys.Sign, gym.Env):
        def reset(self, seed=None, options=None):
            return toys.Sign.reset(self, seed)

    return gym.wrappers.NormalizeObservation(Sign(shift=50))


@needs_gymnasium
def test_a_wrappers_statistics_are_carried_into_every_evaluation(tmp_path):
    with th.PPO(far_sign, th.PPOConfig([16], rollout_steps=64, learning_rate=3e-3)) as agent:
        assert agent.learn(2048).evaluate(30).mean_return > 9.2  # about 8.3 if they start afresh
        agent.policy.save(tmp_path / "p")
    with th.load_policy(tmp_path / "p") as policy, th.WorkerPool(
        far_sign, policy, num_envs=1
    ) as pool:
        assert pool.evaluate(1).mean_return >= 9
        with pytest.raises(th.ConfigError, match="NormalizeObservation"):
            th.export_policy(policy, tmp_path / "p.pb")


@needs_gymnasium
def test_a_native_vector_gives_the_same_on_any_number_of_workers():
    source, played = th.Batched(functools.partial(gym.make_vec, toys.CARTPOLE)), []
    for workers in (0, 2):
        with make_vector_env(source, 4, workers) as envs:
            envs.reset(seed=[0, 1, 2, 3])
            played.append([envs.step(np.zeros(4, int))[0].tolist() for _ in range(15)])
    assert played[0] == played[1]


class Orders(toys.SelfSaving, gym.Env):
    def reset(self, seed=None, **options):
        return toys.SelfSaving.reset(self, seed)

    def step(self, action):
        result = toys.SelfSaving.step(self, action)
        return result if gym.__name__ == "gymnasium" else (*result[:2], result[2] or result[3], {})


def test_get_state_is_found_under_wrappers_and_their_counts_are_kept(tmp_path):
    def make():
        return gym.wrappers.TimeLimit(Orders(), 5)

    agent = th.PPO(make, SMALL.replace(rollout_steps=2))
    assert_resumes_exactly(agent, tmp_path, 6, 12, env=make)  # past the time limit


def test_old_ways_of_seeding_are_followed():
    class Swallowing(toys.OldDrift):
        def reset(self, **kwargs):
            return super().reset()

    class Wrapper:
        def __init__(self, env):
            self.env, self.step = env, env.step
            self.observation_space, self.action_space = env.observation_space, env.action_space

        def reset(self, **kwargs):
            return self.env.reset(**kwargs)

    class Seedless(Wrapper):
        def reset(self):
            return self.env.reset()

    for env in (Swallowing(), Wrapper(Seedless(toys.OldDrift()))):
        assert CheckedEnv(env).reset(3).tolist() == toys.Drift().reset(3)[0].tolist()


def test_a_worker_that_cant_take_over_the_episodes_starts_new_ones():
    for env, lost in ((toys.Drift, False), (toys.Unseeded, True)):
        old, new = (_Share(functools.partial(make_vector_env, env), 1) for _ in range(2))
        last = old.reset(seed=[0])
        new.reset(seed=[0])
        new.take_over(last)
        result = StepResult.of(new.step(np.zeros((1, 1), np.float32)))
        assert (result.idle[0], result.observed.obs[0, 1] == 0) == (lost, lost)


def test_odd_spaces_and_ids_are_read_as_gymnasium_reads_them():
    assert not th.Space.of(spaces.Box(0, np.inf, (1,), np.int32)).bounded.any()
    pair = th.Space.of(spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2)]))
    assert pair.conform(np.array([2, 1]), "observation") == (2, 1)
    wide = th.Space.of(spaces.MultiDiscrete([3, 2], np.uint64))
    assert wide.encode(np.array([[2, 1]], np.uint64)).tolist() == [[0, 0, 1, 0, 1]]
    assert make_env(f"{gym.__name__}:CartPole").spec.id.startswith("CartPole")


def test_pybullets_environments_are_found_by_their_ids():
    pytest.importorskip(
        "pybullet_envs_gymnasium" if gym.__name__ == "gymnasium" else "pybullet_envs"
    )
    for name in ("AntBulletEnv-v0", "pybullet_envs:AntBulletEnv-v0"):
        assert make_env(name).action_space.shape == (8,)


def random_actions(rng, depth=0):
    kind = rng.randint(*[(0, 3), (0, 5), (3, 5)][depth])
    if kind < 2:
        parts = [random_actions(rng, depth + 1) for _ in range(2)]
        keys = rng.permutation(["move", "fire"]).tolist()
        return (
            spaces.Dict(collections.OrderedDict(zip(keys, parts))) if kind else spaces.Tuple(parts)
        )
    if kind == 2:
        return spaces.Discrete(12)
    return spaces.MultiDiscrete([3, 2]) if kind == 3 else spaces.Discrete(3)


class Locked:
    """One value of each choice is legal, and any other raises. Masks come in a random form."""

    def __init__(self, seed):
        rng = np.random.RandomState(seed)
        self.action_space = random_actions(rng)
        self.source = ["info", "method", "property", "observation"][seed % 4]
        self.form = (
            "flat" if self.source == "observation" else rng.choice(["flat", "parts", "keys"])
        )
        self.observation_space = spaces.Box(0, 9, (1,), np.float32)
        if self.source == "observation":
            mask = spaces.MultiBinary(len(self.draw(self.action_space, rng)[1]))
            self.observation_space = spaces.Dict({"action_mask": mask, "t": self.observation_space})
        elif self.source != "info":
            ask = (
                (lambda self: self.mask)
                if self.source == "method"
                else property(lambda self: self.mask)
            )
            self.__class__ = type("Locked", (Locked,), {"action_masks": ask})

    def draw(self, space, rng):
        """The legal action, its flat mask, and its mask in parts."""
        if isinstance(space, spaces.Discrete):
            legal = rng.randint(space.n)
            flat = np.arange(space.n) == legal
            return legal, flat, dict(enumerate(flat.tolist())) if self.form == "keys" else flat
        is_dict = isinstance(space, spaces.Dict)
        is_multi = isinstance(space, spaces.MultiDiscrete)
        inner = map(spaces.Discrete, space.nvec) if is_multi else space.spaces
        legal, flat, parts = zip(
            *(self.draw(part, rng) for part in (inner.values() if is_dict else inner))
        )
        if is_dict:
            legal, parts = dict(zip(inner, legal)), dict(reversed(list(zip(inner, parts))))
        elif is_multi:
            legal, parts = np.array(legal), flat
        return legal, np.concatenate(flat), parts

    def reset(self, seed=None):
        self.rng, self.steps = np.random.RandomState(seed), 0
        return self.observe()

    def step(self, action):
        assert nest.equal(action, self.legal), "an illegal action"
        self.steps += 1
        obs, info = self.observe()
        return obs, 1.0, self.steps == 3, False, info

    def observe(self):
        self.legal, self.flat, parts = self.draw(self.action_space, self.rng)
        self.mask, obs = self.flat if self.form == "flat" else parts, np.float32([self.steps])
        if self.source == "observation":
            return {"action_mask": self.flat.astype(np.int8), "t": obs}, {}
        return obs, {"action_mask": self.mask} if self.source == "info" else {}


@pytest.mark.parametrize("seed", SEEDS)
def test_no_form_of_mask_lets_a_forbidden_action_through(seed, tmp_path):
    make = functools.partial(Locked, seed)
    env = make()
    few = np.prod(ActionCodec(th.Space.of(env.action_space)).counts) <= 200 and seed % 3 == 0
    with th.TD3(make, th.TD3Config(**OFF_POLICY)) if few else th.PPO(make, SMALL) as agent:
        agent.learn(24).evaluate(3)
        agent.policy.save(tmp_path / "p")
    with th.load_policy(tmp_path / "p") as policy:
        outputs = th.export_policy(policy, tmp_path / "p.pb")["outputs"]
        obs, _ = env.reset(0)
        in_obs = env.source == "observation"
        assert nest.equal(policy.act(obs, mask=None if in_obs else env.mask).action, env.legal)
        expected = policy.action_space.flatten(env.legal)
    feeds = (
        {f"obs_{k}": [v] for k, v in obs.items()}
        if in_obs
        else {"obs": [obs], "action_mask": [env.flat]}
    )
    for ours, legal in zip(run_frozen_outputs(tmp_path / "p.pb", feeds, outputs), expected):
        assert np.array_equal(ours[0], legal)


def test_a_mask_that_reset_doesnt_give_is_refused():
    class Late(toys.Doors):
        def reset(self, seed=None):
            obs, _ = super().reset(seed)
            self.open = [np.ones(4, bool)]
            return obs

    with th.PPO(Late, SMALL) as agent, pytest.raises(th.EnvError, match=r"reset\(\) doesn't"):
        agent.train()
