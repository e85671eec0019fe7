#!/usr/bin/env python3
"""Runs other people's TF 1 programs as they are in their repositories, and reports which work.

    prove-tf1-programs.py FOLDER [reference] [here] [compare] [table] [--only TEXT ...]

FOLDER holds a checkout of each repository, as OWNER/NAME at the listed commit, and gets the logs
and `results.jsonl`. `reference` runs each program under `tfharness run --tf 1.15`, `here` under
`tfharness run`, and `compare` under `tfharness compare`. `table` rewrites the manual's table from
the results. Run it with a Python that has `.[old-programs]` and the packages in INSTALLED.

A step passes if it prints its sign of training and doesn't fail first. A step that would go on for
long is stopped at that sign. One with no sign must end with status 0.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator, NamedTuple

ROOT = Path(__file__).absolute().parent.parent
MANUAL = ROOT / "docs" / "known-programs.md"
INSTALLED = "stable-baselines==2.10.2 (with --no-deps), tflearn, optuna<3.3, quadprog and inputs"
#: Repositories that a program imports, and their commits.
COMPANIONS = {"openai/multiagent-particle-envs": "69ee7f8"}
SECONDS = 600
OUTCOMES = {True: "runs", False: "fails", None: "not tried"}


class Step(NamedTuple):
    command: str
    sign: str | None = None


class Program(NamedTuple):
    repository: str
    commit: str
    uses: str
    steps: list[Step]
    folder: str = "."
    #: The repository's folders that its instructions put on the path, and other repositories.
    path: str = ""
    #: What `--tf` needs to be told.
    flags: str = ""
    #: Python that makes a small data set, where the program's own must be downloaded or collected.
    data: str = ""
    #: What the benchmark runs, if the first step is too short.
    timed: str = ""
    #: How many runs to compare.
    runs: int = 100


def steps(*texts: str) -> list[Step]:
    """Each is a command, and after ` => ` its sign."""
    return [Step(*text.split(" => ")) for text in texts]


BASELINES = "-m baselines.run --num_timesteps"
MADDPG = "train.py --batch-size 8 --save-rate 20 --exp-name a --save-dir ./p/ --plots-dir ./"
DOPAMINE = (
    "-m dopamine.discrete_domains.train --base_dir out --gin_files "
    "dopamine/agents/dqn/configs/dqn_cartpole.gin --gin_bindings Runner.num_iterations="
)
MAML = "main.py --logdir=out --norm=None --metatrain_iterations=101 --update_batch_size=10"
NMT = (
    "-m nmt.nmt --src=src --tgt=tgt --out_dir=out --num_units=16 --attention=scaled_luong "
    "--vocab_prefix=d/vocab --train_prefix=d/a --dev_prefix=d/a --test_prefix=d/a "
    "--num_train_steps=20 --steps_per_stats=10 --batch_size=8 "
    "--infer_mode=beam_search --beam_width=3"
)
NMT_DATA = """
import os, random
random.seed(0); os.mkdir("d"); words = list("abcdefg")
lines = [random.choices(words, k=random.randint(2, 5)) for _ in range(32)]
for side, step in (("src", 1), ("tgt", -1)):
    print("<unk>", "<s>", "</s>", *words, sep="\\n", file=open(f"d/vocab.{side}", "w"))
    print(*(" ".join(line[::step]) for line in lines), sep="\\n", file=open(f"d/a.{side}", "w"))
"""
SERIES_DATA = """
import os, numpy as np
os.mkdir("series"); draw = np.random.RandomState(0).randn
np.savez("series/series.npz", mu=draw(100, 1000, 32), logvar=draw(100, 1000, 32) - 3,
         action=draw(100, 1000, 3))
"""
SHORT_TEXT = """
import pathlib
path = pathlib.Path("data/tinyshakespeare/input.txt"); path.write_text(path.read_text()[:20000])
"""

# fmt: off
AGENTS = [
    Program("openai/baselines", "ea25b9e", "PPO2, DQN, DDPG, TRPO, ACKTR", steps(
        f"{BASELINES} 2048 --alg ppo2 --env CartPole-v0 --save_path m",
        f"{BASELINES} 0 --alg ppo2 --env CartPole-v0 --load_path m",
        f"{BASELINES} 1200 --alg deepq --env CartPole-v0 --save_path q",
        f"{BASELINES} 200 --alg ddpg --env Pendulum-v0 --nb_epoch_cycles 2",
        f"{BASELINES} 1024 --alg trpo_mpi --env CartPole-v0",
        f"{BASELINES} 400 --alg acktr --env CartPole-v0 --num_env 2"),
        timed=f"{BASELINES} 1e6 --alg ppo2 --env CartPole-v0"),
    Program("openai/spinningup", "b6965d8", "PPO, SAC", steps(
        "spinup/algos/ppo/ppo.py --env CartPole-v0 --cpu 1 --steps 500 --epochs 2",
        "spinup/utils/test_policy.py data/ppo/ppo_s0 -n 2 -nr",
        "spinup/algos/sac/sac.py --env Pendulum-v0 --hid 16 --epochs 1"), path=".",
        timed="spinup/algos/ppo/ppo.py --env CartPole-v0 --cpu 1"),
    Program("openai/maddpg", "3ceefa0", "MADDPG, `gym.spaces.prng`", steps(
        f"{MADDPG} --num-episodes 40", f"{MADDPG} --num-episodes 20 --restore"),
        "experiments", ". openai/multiagent-particle-envs", timed="train.py --save-dir ./p/"),
    Program("google/dopamine", "70a6cb0", "DQN, gin, slim", steps(
        f"{DOPAMINE}1", f"{DOPAMINE}2 => Reloaded checkpoint(?s:.*)Average undiscounted"),
        timed=f"{DOPAMINE}500"),
    Program("keras-rl/keras-rl", "b74bf26", "DQN, DDPG, NAF on Keras 2", steps(
        "examples/dqn_cartpole.py => loss: \\d(?s:.*)loss: \\d",
        "examples/ddpg_pendulum.py =>  3\\d\\d/10000",
        "examples/naf_pendulum.py =>  3\\d\\d/10000"), path=".", flags="--tf 1.14"),
    Program("hill-a/stable-baselines", "259f278", "PPO2, DQN, SAC, TD3, DDPG", steps(
        str(ROOT / "tests/tf1/programs/stable_baselines_agents.py")), path=".",
        timed="-m stable_baselines.deepq.experiments.train_cartpole"),
    Program("araffin/rl-baselines-zoo", "ff84f39", "Stable-Baselines' A2C", steps(
        "train.py --algo a2c --env CartPole-v1 -n 400 --eval-freq -1",
        "enjoy.py --algo a2c --env CartPole-v1 -f logs --exp-id 1 -n 50 --no-render"),
        timed="train.py --algo a2c --env CartPole-v1 --eval-freq -1"),
    Program("erwincoumans/motion_imitation", "d0e7b96", "PPO, pybullet", steps(
        "motion_imitation/run.py --mode test --num_test_episodes 1 --seed 0 "
        "--model_file motion_imitation/data/policies/dog_pace.zip => Mean Return"), path="."),
    Program("google-research/batch-ppo", "3d09705", "in-graph PPO, distributions", steps(
        "-m agents.scripts.train --logdir out --config pendulum => mean_score|policy loss")),
    Program("google-research/planet", "c04226b", "its tests, `GRUBlockCell`", steps(
        "-m planet.tools.test_overshooting", "-m planet.tools.test_nested")),
    Program("hardmaru/WorldModelsExperiments", "fd982b9", "`LayerNormBasicLSTMCell`", steps(
        "rnn_train.py => step: 20"), "carracing", data=SERIES_DATA, runs=6),
    Program("awjuliani/DeepRL-Agents", "f3c9a3f", "notebooks, slim, ragged arrays", steps(
        "Vanilla-Policy.ipynb => (?m)(^\\d+\\.\\d+\\n){3}",
        "Contextual-Policy.ipynb => Mean reward(?s:.*)Mean reward(?s:.*)Mean reward")),
    Program("dennybritz/reinforcement-learning", "2b83228", "an actor-critic notebook", steps(
        "'CliffWalk Actor Critic Solution.ipynb' => Episode 3/"), "PolicyGradient"),
    Program("MorvanZhou/Reinforcement-learning-with-tensorflow", "93e3334", "PPO, DQN, DDPG", steps(
        "12_Proximal_Policy_Optimization/simply_PPO.py => Ep: 4",
        "6_OpenAI_gym/run_CartPole.py => target_params_replaced(?s:.*)target_params_replaced",
        "8_Actor_Critic_Advantage/AC_continue_Pendulum.py => episode: 3"), "contents"),
    Program("rlcode/reinforcement-learning", "2fe6984", "A2C, DQN on Keras 2", steps(
        "4-actor-critic/cartpole_a2c.py => episode: 5 "), "2-cartpole",
        data="import os; os.mkdir('save_graph'); os.mkdir('save_model')"),
    Program("pemami4911/deep-rl", "3cc7eb1", "DDPG, TFLearn, `Monitor`", steps(
        "ddpg/ddpg.py --max-episode-len 200 => Episode: 1 ")),
    Program("yukezhu/tensorflow-reinforce", "173a04f", "REINFORCE, `render()`", steps(
        "run_reinforce_cartpole.py => Episode 10")),
    Program("keon/deep-q-learning", "7856f2f", "DQN on Keras 2", steps("dqn.py => episode: 3/")),
    Program("germain-hug/Deep-RL-Keras", "a50cc30", "A2C, DDQN, `get_updates`", steps(
        "main.py --type A2C --env CartPole-v1 --nb_episodes 5",
        "main.py --type DDQN --env CartPole-v1 --nb_episodes 5 --batch_size 8"),
        timed="main.py --type A2C --env CartPole-v1"),
    Program("hunkim/ReinforcementZeroToAll", "276e950", "DQN, FrozenLake, `Monitor`", steps(
        "07_3_dqn_2015_cartpole.py => Episode: 10 "), flags="--with gym==0.9.1"),
    Program("uidilr/gail_ppo_tf", "0bdee5a", "PPO, summaries", steps(
        "run_ppo.py --iteration 5"), timed="run_ppo.py"),
    Program("lilianweng/deep-reinforcement-learning-gym", "4fec487", "actor-critic", steps(
        "learn.py configs/data/actor-critic-cartpole-v1.json => episodes:\\d+/step"),
        "playground", "."),
    Program("pat-coady/trpo", "c5050f4", "TRPO, scikit-learn", steps(
        "train.py Pendulum-v0 -n 10 -b 5"), "src", timed="train.py Pendulum-v0"),
    Program("yenchenlin/DeepLearningFlappyBird", "5a08d40", "DQN, pygame, OpenCV", steps(
        "deep_q_network.py => TIMESTEP 120 "),
        data="import os; os.remove('saved_networks/checkpoint')"),
    Program("PacktPublishing/Reinforcement-Learning-Algorithms-with-Python", "d144d31",
        "actor-critic, Box2D", steps("Chapter06/AC.py => MnRew")),
    Program("xiaochus/Deep-Reinforcement-Learning-Practice", "6b2efff", "DDPG on Keras 2", steps(
        "DDPG.py => Episode: 1/")),
    Program("stefanbo92/A3C-Continuous", "ffc9831", "A3C in threads", steps("a3c.py => Ep: 5")),
    Program("msinto93/D4PG", "538d2f2", "D4PG in threads", steps("train.py => Step 5\\d/")),
    Program("tensorforce/tensorforce", "375bc0c", "in-graph PPO", steps(
        "examples/quickstart.py => \\b[2-9]\\d/300"), path="."),
    Program("openai/safety-starter-agents", "4151a28", "SAC, MPI", steps(
        "safe_rl/sac/sac.py --env Pendulum-v0 --cpu 1 --hid 16 --steps_per_epoch 800 --epochs 1"),
        path=".", timed="safe_rl/sac/sac.py --env Pendulum-v0 --cpu 1"),
    Program("deepmind/trfl", "08ccb29", "its tests, TensorFlow Probability", steps(
        "trfl/retrace_ops_test.py", "trfl/policy_gradient_ops_test.py"), path="."),
    Program("kengz/openai_lab", "d0669d8", "DQN on Keras 1", steps(
        "main.py -b -e dev_dqn -x 3")),
    Program("Anjum48/rl-examples", "e36175a", "PPO, `tf.data`, `Monitor`, Box2D", steps(
        "ppo/ppo_joined.py => Trained in"), path="."),
    Program("jaromiru/AI-blog", "348628b", "A3C in threads on Keras 2", steps(
        "CartPole-A3C.py => Training finished")),
    Program("simoninithomas/Deep_reinforcement_learning_Course", "f42f62d",
        "a REINFORCE notebook", steps(
        "'Cartpole REINFORCE Monte Carlo Policy Gradients.ipynb' => Model saved(?s:.*)Episode:  9"),
        "Policy Gradients/Cartpole"),
    Program("princewen/tensorflow_practice", "b3696f7", "hindsight replay", steps(
        "HindSightExperienceReplay.py => epoch 2 "), "RL/Basic-HER-Demo"),
    Program("ljpzzz/machinelearning", "17302f7", "prioritized DQN, actor-critic", steps(
        "ddqn_prioritised_replay.py => episode:  100 ", "actor_critic.py => episode:  0 "),
        "reinforcement-learning"),
]
OTHERS = [
    Program("cbfinn/maml", "a7f45f1", "MAML, second derivatives", steps(
        MAML, f"{MAML} --train=False --test_set=True => Restoring model(?s:.*)Mean validation")),
    Program("sherjilozair/char-rnn-tensorflow", "4bff62d", "`legacy_seq2seq`", steps(
        "train.py --num_epochs 2 --rnn_size 32 --seq_length 10", "sample.py -n 30"),
        data=SHORT_TEXT),
    Program("tensorflow/nmt", "0be8642", "`seq2seq`, `HParams`, `lookup`", steps(NMT),
        data=NMT_DATA),
    Program("ematvey/tensorflow-seq2seq-tutorials", "f767fd6", "a `raw_rnn` notebook", steps(
        "2-seq2seq-advanced.ipynb => batch 1000")),
    Program("google-research/bert", "eedf571", "its tests, `tf.test.TestCase`", steps(
        "modeling_test.py", "optimization_test.py")),
    Program("dennybritz/cnn-text-classification-tf", "18762b4", "`contrib.learn`", steps(
        "train.py --embedding_dim 16 --num_filters 8 --checkpoint_every 20 => Saved model")),
    Program("tkipf/gcn", "39a4089", "sparse tensors, old SciPy", steps("train.py --epochs 20"),
        "gcn", "."),
    Program("PetarV-/GAT", "5af87e7", "sparse attention, old SciPy", steps(
        "execute_cora_sparse.py => (Training: loss.*\\n){3}"), runs=10),
    Program("maziarraissi/PINNs", "932f50a", "`ScipyOptimizerInterface`", steps(
        "Burgers.py => (Loss: .*\\n){30}"), "appendix/continuous_time_identification (Burgers)"),
    Program("aymericdamien/TensorFlow-Examples", "6dcbe14", "`contrib.eager`", steps(
        "2_BasicModels/linear_regression_eager_api.py",
        "2_BasicModels/linear_regression.py => Epoch: 0100"),
        "tensorflow_v1/examples"),
    Program("hunkim/DeepLearningZeroToAll", "60c707e", "`contrib.rnn`, `sequence_loss`", steps(
        "lab-12-2-char-seq-rnn.py", "lab-12-5-rnn_stock_prediction.py")),
    Program("MorvanZhou/Tensorflow-Tutorial", "42dc32d", "`Saver`, `tf.data`, GAN", steps(
        "303_save_reload.py", "306_dataset.py"), "tutorial-contents"),
    Program("golbin/TensorFlow-Tutorials", "c8ac1e4", "an encoder and a decoder", steps(
        "'10 - RNN/03 - Seq2Seq.py'")),
    Program("AYLIEN/gan-intro", "441295e", "a GAN, seaborn", steps("gan.py --num-steps 100")),
    Program("jaungiers/LSTM-Neural-Network-for-Time-Series-Prediction", "da44411",
        "LSTMs on Keras 2, pandas", steps("run.py =>  3/\\d+ .*loss: "), runs=5),
    Program("hunkim/word-rnn-tensorflow", "5df11c5", "`legacy_seq2seq`, beam search", steps(
        "train.py --num_epochs 2 --rnn_size 16 --seq_length 5", "sample.py -n 10"),
        data=SHORT_TEXT),
    Program("MarkPKCollier/NeuralTuringMachine", "5644e3b", "its own cell, `contrib.layers`", steps(
        "run_tasks.py --experiment_name a --num_train_steps 5 --num_units 16 --max_seq_len 4"),
        data="import os; os.mkdir('head_logs')"),
    Program("tkipf/gae", "0ebbe9b", "a graph autoencoder", steps("train.py --epochs 3"),
        "gae", ".", runs=6),
    Program("deepmind/neural-processes", "aca7e38", "a notebook, `contrib.distributions`", steps(
        "conditional_neural_process.ipynb => Iteration: 20000, loss: \\d")),
]
# fmt: on
PROGRAMS = AGENTS + OTHERS


@contextlib.contextmanager
def working_copy(program: Program, checkouts: Path) -> Iterator[tuple[Path, dict[str, str]]]:
    """The folder to run in, and the variables to run with."""
    with tempfile.TemporaryDirectory() as temporary:
        copy = Path(temporary, "copy")
        shutil.copytree(checkouts / program.repository, copy, symlinks=True)
        folder = copy / program.folder
        subprocess.run([sys.executable, "-c", program.data], cwd=folder, check=True)
        path = [copy / one if "/" not in one else checkouts / one for one in program.path.split()]
        yield (
            folder,
            {
                **os.environ,
                "PYTHONPATH": os.pathsep.join(map(str, path)),
                "PYTHONUNBUFFERED": "1",
                "TMPDIR": temporary,
                "SDL_VIDEODRIVER": "dummy",
                "SDL_AUDIODRIVER": "dummy",
            },
        )


def run_step(words: list[str], sign: str | None, log: Path, **where: object) -> bool:
    """Run `tfharness WORDS` until it ends or prints `sign`."""
    command = [sys.executable, "-m", "tfharness", *words]
    with open(log, "w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        child = subprocess.Popen(command, start_new_session=True, **streams, **where)
    deadline = time.monotonic() + SECONDS
    try:
        while time.monotonic() < deadline:
            status = child.poll()
            if sign and not status and re.search(sign, log.read_text(errors="replace")):
                return True
            if status is not None:
                return status == 0 and sign is None
            time.sleep(0.2)
        return False
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def attempt(program: Program, mode: str, checkouts: Path) -> dict[str, object]:
    log = checkouts / "logs" / f"{program.repository.replace('/', '+')}.{mode}.log"
    log.parent.mkdir(exist_ok=True)
    flags = shlex.split(program.flags)
    with working_copy(program, checkouts) as (folder, variables):
        if mode == "compare":
            words = [
                "compare",
                "--json",
                f"--runs={program.runs}",
                *flags,
                *shlex.split(program.steps[0].command),
            ]
            ok = run_step(words, None, log, cwd=folder, env=variables)
            reports = [line for line in log.read_text().splitlines() if line.startswith('{"ok"')]
            return {**json.loads(reports[0] if reports else "{}"), "ok": ok}
        start = ["run", "--tf", "1.15", *flags] if mode == "reference" else ["run"]
        for step in program.steps:
            words = [*start, *shlex.split(step.command)]
            if not run_step(words, step.sign, log, cwd=folder, env=variables):
                return {"ok": False, "step": step.command}
    return {"ok": True}


def check_checkouts(program: Program, checkouts: Path) -> None:
    companions = {name: COMPANIONS[name] for name in program.path.split() if name in COMPANIONS}
    for repository, commit in {program.repository: program.commit, **companions}.items():
        command = ["git", "-C", checkouts / repository, "rev-parse", "HEAD"]
        if not subprocess.run(command, capture_output=True, text=True).stdout.startswith(commit):
            sys.exit(f"Check out {repository} at {commit} in {checkouts}.")


def verdict_of(compared: dict) -> str:
    if compared.get("first_departure"):
        verdict = f"departs at {compared['first_departure'].split(',')[0]}"
        verdict += ", in a feed" if compared["fed"] else f", by {compared['difference']:.0e}"
        return verdict + ("; varies on TF 1.15" if compared.get("repeatable") is False else "")
    return {True: "agrees", False: "nothing to compare", None: "not tried"}[compared.get("ok")]


def write_table(results: list[dict]) -> None:
    latest = {(result["repository"], result["mode"]): result for result in results}
    rows = ["| Repository | Commit | Uses | `--tf 1.15` | `run` | `compare` |", "|---" * 6 + "|"]
    for program in PROGRAMS:
        reference, here, compared = (
            latest.get((program.repository, mode), {}) for mode in ("reference", "here", "compare")
        )
        runs = [OUTCOMES[side.get("ok")] for side in (reference, here)]
        verdict = verdict_of(compared)
        cells = [program.repository, program.commit, program.uses, *runs, verdict]
        rows.append(f"| {' | '.join(cells)} |")
    table = "\n".join(rows) + "\n"
    MANUAL.write_text(
        re.sub(r"(?m)^\| Repository .*\n(\|.*\n)*", lambda _: table, MANUAL.read_text())
    )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("modes", nargs="+", choices=["reference", "here", "compare", "table"])
    parser.add_argument("--only", nargs="+", default=[""])
    args = parser.parse_args()
    results = args.folder / "results.jsonl"
    failed = False
    for program in PROGRAMS:
        if not any(text in program.repository for text in args.only):
            continue
        for mode in (mode for mode in args.modes if mode != "table"):
            check_checkouts(program, args.folder)
            started = time.monotonic()
            result = attempt(program, mode, args.folder)
            with open(results, "a") as file:
                print(
                    json.dumps({"repository": program.repository, "mode": mode, **result}),
                    file=file,
                )
            failed |= not result["ok"]
            outcome = "ok" if result["ok"] else result.get("first_departure") or "FAILED"
            print(
                f"{program.repository} {mode}: {outcome} ({time.monotonic() - started:.0f} s)",
                flush=True,
            )
    if "table" in args.modes:
        write_table([json.loads(line) for line in results.read_text().splitlines()])
    sys.exit(failed)


if __name__ == "__main__":
    main()
