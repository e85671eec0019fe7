"""`tfharness train`, `eval`, `plot` and `inspect` with a user's own arguments, data and numbers."""

import pytest

import tfharness as th
from tests.runs.chains import outcome
from tests.support import FIXTURES, assert_identical
from tests.toys import Drift
from tfharness import checkpoint
from tfharness.agents.saved import network_weights
from tfharness.cli.arguments import assignments
from tfharness.runs.metrics import read_metrics

TINY = "--set num_envs=2 --set rollout_steps=10 --set hidden_sizes=[4] --set epochs=1 --json"
SHOP, HELD_OUT = f"{__name__}:Shop", f"{__name__}:held_out"


class Shop(Drift):
    """Three steps, each of which earns `price`."""

    def __init__(self, price, name="shop"):
        self.price, self.name = price, name

    def step(self, action):
        obs = super().step(action)[0]
        return obs, self.price, False, self.steps == 3, {"pnl": 10 * self.price, "name": self.name}


def held_out():
    return Shop(7)


@pytest.fixture
def train(command):
    return lambda words: command("tfharness", "train", SHOP, *f"{TINY} {words}".split())


def test_arguments_are_kept_and_numbers_in_info_are_logged_and_drawn(command, train):
    assert train("--out a --steps 20 --env-arg price=2 --eval-env-arg price=5").json["score"] == 15
    train("--out a --resume --env-arg price=3").refused("--env-arg price is 2", "--init-from")
    train("--out a --resume --env-arg name=x").refused("--env-arg name is not set")
    train(f"--out a --resume --eval-env {HELD_OUT}").refused("--eval-env is")
    assert train("--out a --steps 40 --resume").json["score"] == 15
    expected = {"episode_return": 6, "info/pnl": 20, "eval_info/pnl": 50}
    for logged in (read_metrics("a")[-1], outcome("a")["tensorboard"][-1][1]):
        assert {name: logged[name] for name in expected} == expected
    drawn = command("tfharness", "plot", "a", "--json").json["metrics"]
    assert drawn[-2:] == ["info/pnl", "eval_info/pnl"]
    assert command("tfharness", "inspect", "a", "--json").json["env_kwarg_names"] == ["price"]
    play = ["tfharness", "eval", "a", "--env", SHOP, "--episodes", 2, "--json"]
    assert command(*play).json["info"] == {"pnl": [20, 20]}
    assert command(*play, "--env-arg", "price=1").json["returns"] == [3, 3]


def test_the_values_of_arguments_stay_out_of_checkpoints(command, train, tmp_path):
    secrets = "--env-arg price=2 --env-arg name=sk-one --eval-env-arg name=sk-two"
    train(f"--out a --steps 20 {secrets}")
    with th.load_policy("a") as policy:
        policy.save("shared.tfh")
    holders = [path for path in tmp_path.rglob("*.*") if b"sk-" in path.read_bytes()]
    assert [(path.name, path.stat().st_mode & 0o777) for path in holders] == [(".env-args", 0o600)]
    holders[0].unlink()
    command("tfharness", "eval", "a", "--env", SHOP).refused("price, name", "--env-arg")
    train("--out a --resume --steps 40").refused("price, name", "--env-arg")
    assert train(f"--out a --resume --steps 40 {secrets}").json["score"] == 6
    assert train("--out a --resume --steps 60").json["score"] == 6


def test_another_module_with_the_same_function_inherits_no_arguments(command, tmp_path):
    for module, price in (("shop_train", 1), ("shop_test", 5)):
        text = f"from {__name__} import Shop\ndef make(price={price}): return Shop(price)"
        (tmp_path / f"{module}.py").write_text(text)
    words = f"{TINY} --out a --steps 20 --env-arg price=2".split()
    command("tfharness", "train", "shop_train:make", *words)
    for module, expected in (("shop_train", 6), ("shop_test", 15)):
        scored = command("tfharness", "eval", "a", "--env", f"{module}:make", "--json")
        assert scored.json["mean_return"] == expected


def test_a_run_starts_from_another_and_is_scored_on_held_out_data(train, tmp_path):
    new = f"--env-arg price=1 --eval-env {HELD_OUT}"
    assert train(f"--out a --steps 20 {new}").json["best_score"] == 21
    train("--out a --resume").refused("Give --eval-env again")
    train("--out a --overwrite --init-from a/best.tfh").refused("which the run starts from")
    train("--out b --env-arg price=1 --eval-env CartPole-v1").refused("observation_space")
    assert not (tmp_path / "b").exists()

    result = train("--out b --steps 0 --init-from a --env-arg price=4 --set gamma=0.5")
    assert (result.json["score"], "warning" in result.err) == (12, False)
    assert_identical(*(network_weights(checkpoint.read(f"{run}/best.tfh")) for run in "ab"))


def test_sampled_actions_differ_from_the_likeliest_and_follow_the_seed(command):
    command("tfharness", "train", "tests.toys:Drift", *TINY.split(), "--out", "a", "--steps", 0)
    play = ["tfharness", "eval", "a", "--env", "tests.toys:Drift", "--json"]
    sampled = command(*play, "--sample").json["returns"]
    assert command(*play, "--sample").json["returns"] == sampled != command(*play).json["returns"]
    command(*play, "--episodes", "1e12").refused("--episodes")


def test_inspect_shows_a_saved_graph(command):
    shown = command("tfharness", "inspect", FIXTURES / "format1" / "tf1" / "ddpg.pb", "--json").json
    assert shown["format"] == "frozen" and any("obs" in name for name in shown["inputs"])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("1e-3", 0.001),
        ("False", False),
        ("true", True),
        ("None", None),
        ("(1, 2)", (1, 2)),
        ('{"Fee": null}', {"Fee": None}),
        ("inf", float("inf")),
        ("'3'", "3"),
        *((text, text) for text in ("Data/A=1.csv", "007", "2020-10-10", "", "print(1)")),
    ],
)
def test_an_argument_is_a_literal_or_else_text(text, value):
    assert repr(assignments("--env-arg", [f"key={text}"])) == repr({"key": value})
