import contextlib

import numpy as np
import pytest

import deepmimic
import tfharness as th
from deepmimic.character import kinematics
from deepmimic.engine.base import ENGINES
from deepmimic.sim import gyms
from deepmimic.skills.catalogue import CATALOGUE
from tests.support import python
from tfharness import checkpoint
from tfharness.system import nest

ACTIONS = 0.2 * np.random.RandomState(0).randn(60, 3, 28)
STILL = np.zeros(28)


def opened(*args, **options):
    return contextlib.closing(deepmimic.DeepMimicEnv(*args, **options))


def play(env, actions):
    return nest.stack([env.step(action) for action in actions])


@pytest.mark.parametrize("skill", CATALOGUE)
def test_every_stock_clip_starts_on_its_reference(skill):
    with opened(skill) as env:
        obs, _ = env.reset(options={"phase": 0.5})
        _, reward, _, _, info = env.step(STILL)
    assert env.observation_space.contains(obs)
    weights = {"pose": 0.5, "velocity": 0.05, "ends": 0.15, "root": 0.2, "com": 0.1}
    assert (
        0.7
        < reward
        == pytest.approx(sum(w * info[f"reward_{name}"] for name, w in weights.items()))
    )


@pytest.mark.parametrize("interface", ["native", "pybullet"])
def test_passes_the_checkers(interface):
    with opened("walk", interface) as env:
        th.testing.check_env(env, steps=20)
    if gyms.library().__name__ == "gymnasium":
        from gymnasium.utils.env_checker import check_env

        with gyms.library().make("DeepMimic-v0", skill="walk", interface=interface) as env:
            check_env(env.unwrapped)


@pytest.mark.parametrize("imports", ["import gym, deepmimic", "import deepmimic, gym"])
def test_registers_with_gym_in_its_own_api(imports):
    program = f"""{imports}
env = gym.make("DeepMimic-v0", skill="run")
first = env.reset(seed=0)
print(gym.__version__[:4], isinstance(first, tuple), len(env.step(env.action_space.sample())))"""
    assert python("-c", program).out.strip() in ("0.23 False 4", "0.26 True 5")


@pytest.mark.smoke
@pytest.mark.parametrize("engine", ENGINES)
def test_an_episode_does_not_depend_on_the_past_and_can_be_restored(tmp_path, engine):
    with opened("run", engine=engine) as used, opened("run", engine=engine) as fresh:
        used.reset(seed=9)
        play(used, ACTIONS[:, 1])
        assert nest.equal(used.reset(seed=1), fresh.reset(seed=1))
        assert nest.equal(play(used, ACTIONS[:10, 0]), play(fresh, ACTIONS[:10, 0]))
        checkpoint.write(tmp_path / "state", used.get_state())
        fresh.reset(seed=2)
        fresh.set_state(checkpoint.read(tmp_path / "state"))
        assert nest.equal(play(used, ACTIONS[:30, 2]), play(fresh, ACTIONS[:30, 2]))
        assert nest.equal(used.reset(), fresh.reset())


@pytest.mark.parametrize("interface", ["native", "pybullet"])
def test_tangled_limbs_leave_no_trace_in_the_next_episode(interface):
    with opened("walk", interface) as env:
        for seed in range(4):
            th.testing.check_env(env, steps=20, seed=seed)  # its actions are as wild as can be


@pytest.mark.parametrize("engine", ENGINES)
def test_a_character_does_the_same_alone_and_in_a_batch_that_resets_itself(engine):
    rules = {"repeat_chance": 0.5, "engine": engine}
    with deepmimic.DeepMimicVectorEnv("walk", 3, **rules) as envs, opened("walk", **rules) as env:
        assert envs.observation_space.contains(envs.reset(seed=[5, 6, 7])[0])
        env.reset(seed=6)
        ends = 0
        for actions in ACTIONS:
            obs, reward, terminated, _, info = envs.step(actions)
            alone = env.step(actions[1])
            assert nest.equal(alone[:3], (info["final_obs"][1], reward[1], terminated[1]))
            assert nest.equal(obs[1], env.reset()[0] if terminated[1] else alone[0])
            ends += terminated[1]
    assert ends


@pytest.mark.parametrize(
    ("skill", "options", "phase", "ending"),
    [
        ("walk", {"max_seconds": 0.1}, 0.0, (False, True, False)),
        ("kick", {}, 0.9, (False, True, False)),
        ("walk", {}, 0.0, (True, False, True)),
        ("walk", {"min_reward": 0.8}, 0.0, (True, False, False)),
    ],
)
def test_a_fall_is_told_from_a_timeout_and_from_straying(skill, options, phase, ending):
    with opened(skill, **options) as env:
        horizon = env.reset(options={"phase": phase})[1]["horizon"]
        _, _, terminated, truncated, info = play(env, [STILL] * 90)
    end = np.argmax(terminated | truncated)
    assert (terminated[end], truncated[end], info["fell"][end]) == ending
    assert (end + 1 == horizon) == truncated[end]


def test_a_new_cycle_moves_the_reference_onto_the_character():
    with opened("walk") as env:
        env.reset(options={"phase": 0.8})
        while env.step(STILL)[4]["phase"] > 0.5:
            before = np.subtract(*(pose.root_position for pose in env.poses()))
        after = np.subtract(*(pose.root_position for pose in env.poses()))
    assert np.abs(after[[0, 2]]).max() < 1e-12 < 1e-3 < abs(after[1])
    assert abs(before[0]) > 1e-3


@pytest.mark.parametrize(("push", "axis"), [((90, 0), 0), ((0, 90), 2)])
def test_a_push_gives_its_impulse(push, axis):
    walk = deepmimic.load_skill("walk").clip
    in_the_air = walk.replace(root_positions=walk.root_positions + np.array([0, 50, 0]), loop=False)
    speeds = []
    for force in ((0, 0), push):
        with opened(in_the_air, push=force) as env:
            env.reset(options={"phase": 0.5})
            play(env, [STILL] * 17)
            speeds.append(
                kinematics.mass_average(
                    walk.character, env.task.actual(np.array([0])).links.velocities
                )[0, axis]
            )
    assert speeds[1] - speeds[0] == pytest.approx(90 * 0.2 / walk.character.masses.sum(), rel=0.15)


def test_misuse_is_named():
    with opened("walk") as env:
        with pytest.raises(th.EnvError, match="reset"):
            env.step(STILL)
        env.reset()
        for call, message in [
            (lambda: env.step(np.zeros(36)), r"\(36,\).*\(28,\)"),
            (lambda: env.step(STILL + np.nan), "NaN"),
            (lambda: env.reset(options={"phase": 2}), "phase"),
            (lambda: env.reset(seed=-1), "seed"),
            (lambda: deepmimic.DeepMimicEnv("wlak"), "Did you mean walk"),
            (lambda: deepmimic.DeepMimicEnv("walk", "mine"), "native or pybullet"),
            (lambda: deepmimic.DeepMimicVectorEnv("walk", 10**7), "GB"),
        ]:
            with pytest.raises(th.HarnessError, match=message):
                call()
    with pytest.raises(th.EnvError, match="closed"):
        env.reset()


def starts_and_ends(skill, **options):
    """The phases at which each of 30 episodes began and ended, with no action."""
    with opened(skill, **options) as env:
        episodes = []
        for episode in range(30):
            _, first = env.reset(seed=None if episode else 0)
            ended = False
            while not ended:
                _, _, terminated, truncated, last = env.step(STILL)
                ended = terminated or truncated
            episodes.append((first["phase"], last["phase"]))
        return np.transpose(episodes), env.skill.clip.duration


def seconds_apart(earlier, later, duration):
    return ((later - earlier + 0.3) % 1 - 0.3) * duration


@pytest.mark.parametrize(
    ("options", "low", "high"),
    [
        ({"min_reward": 1.0, "repeat_chance": 1.0}, 29, 29),
        ({"min_reward": 1.0, "repeat_chance": 0.5}, 8, 22),
        ({"min_reward": 1.0}, 0, 3),
        ({"max_seconds": 0.03, "repeat_chance": 1.0}, 0, 3),
    ],
)
def test_only_the_start_of_a_failed_episode_is_repeated(options, low, high):
    (starts, _), duration = starts_and_ends("backflip", repeat_spread=0.02, **options)
    moves = seconds_apart(starts[:-1], starts[1:], duration)
    assert low <= np.sum(np.abs(moves) <= 0.02) <= high
    assert moves.all()


def test_a_rewound_episode_starts_shortly_before_the_last_one_failed():
    walk = deepmimic.load_skill("walk").clip
    clip = deepmimic.join_motions([(walk, 8)])
    (starts, ends), duration = starts_and_ends(clip, rewind_chance=1.0)
    leads = (ends[:-1] - starts[1:]) * duration
    assert np.all((leads > 0.99) | (starts[1:] == 0)) and leads.max() < 2.51
    assert np.sum(starts > 0) >= 3
