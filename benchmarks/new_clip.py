"""How long `deepmimic train` takes on a clip, from the start of the command.

    python -m benchmarks.new_clip steps CLIP [--baseline CHECKOUT]
    python -m benchmarks.new_clip whole CLIP...

`steps` times a fixed number of steps, here and in another release's checkout. `whole` times the
first evaluation that plays the clip whole.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator, Optional, Tuple

import psutil

from benchmarks.common import child_environment

HERE = Path(__file__).resolve().parent.parent


@contextlib.contextmanager
def training(checkout: Path, clip: Path, *flags: object) -> Iterator[Tuple[psutil.Popen, Path]]:
    """The running command, and its run folder."""
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        words = "train", clip.resolve(), "--out", run, *flags, "--json"
        with psutil.Popen(
            [sys.executable, "-m", "deepmimic", *map(str, words)],
            cwd=checkout,
            env={**child_environment(), "PYTHONPATH": str(checkout)},
            stdout=subprocess.PIPE,
        ) as command:
            yield command, run


def time_steps(args: argparse.Namespace) -> None:
    cases = {engine: (HERE, "--engine", engine) for engine in args.engines}
    if args.baseline:
        cases["baseline"] = (args.baseline.resolve(),)
    for name, (checkout, *flags) in cases.items():
        started = time.perf_counter()
        with training(checkout, args.clip, "--steps", args.steps, *flags) as (command, _):
            summary = json.loads(command.stdout.read())
        seconds = time.perf_counter() - started
        whole = {True: ", plays whole", False: ", falls"}.get(summary.get("whole_clip"), "")
        print(f"{name}: {seconds:.0f} s, final score {summary['score']:.3f}{whole}", flush=True)


def first_whole_step(metrics: Path) -> Optional[int]:
    finished_lines = metrics.read_text().split("\n")[:-1] if metrics.exists() else []
    rows = map(json.loads, finished_lines)
    return next((row["steps"] for row in rows if row.get("whole_clip")), None)


def time_until_whole(args: argparse.Namespace) -> None:
    settings = [f"--set={setting}" for setting in args.set]
    for clip in args.clips:
        started, step, memory = time.perf_counter(), None, 0
        with training(HERE, clip, "--steps", args.steps, *settings) as (command, run):
            while step is None and command.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    processes = command, *command.children(recursive=True)
                    memory = max(memory, sum(one.memory_info().rss for one in processes))
                time.sleep(0.5)
                step = first_whole_step(run / "metrics.jsonl")
            seconds = time.perf_counter() - started
            if command.poll() is None:
                command.terminate()
        outcome = f"whole at {step:,}" if step else f"still falls at {args.steps:,}"
        print(f"{clip.stem}: {outcome} steps, {seconds:.0f} s, {memory / 1e9:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("steps")
    command.add_argument("clip", type=Path)
    command.add_argument("--steps", type=int, default=30_000)
    command.add_argument("--baseline", type=Path, help="the other release's checkout")
    command.add_argument("--engines", nargs="*", default=["mujoco", "bullet"])
    command.set_defaults(handler=time_steps)
    command = commands.add_parser("whole")
    command.add_argument("clips", nargs="+", type=Path)
    command.add_argument("--steps", type=int, default=60_000, help="when to give up")
    command.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    command.set_defaults(handler=time_until_whole)
    args = parser.parse_args()
    args.handler(args)


if __name__ == "__main__":
    main()
