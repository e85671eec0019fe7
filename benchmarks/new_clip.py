"""The time and the final score of `deepmimic train` on a clip, here and in another checkout."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Dict

from benchmarks.common import child_environment


def train(checkout: Path, clip: Path, *flags: object) -> Dict[str, Any]:
    """The command's own summary, and the `seconds` from its start to its end."""
    with tempfile.TemporaryDirectory() as folder:
        words = "train", clip.resolve(), "--out", Path(folder, "run"), *flags, "--json"
        started = time.perf_counter()
        output = subprocess.check_output(
            [sys.executable, "-m", "deepmimic", *map(str, words)],
            cwd=checkout,
            env={**child_environment(), "PYTHONPATH": str(checkout)},
        )
    return {**json.loads(output), "seconds": time.perf_counter() - started}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--baseline", type=Path, help="the other release's checkout")
    parser.add_argument("--engines", nargs="+", default=["mujoco", "bullet"])
    args = parser.parse_args()
    here = Path(__file__).resolve().parent.parent
    cases = {engine: (here, "--engine", engine) for engine in args.engines}
    if args.baseline:
        cases["baseline"] = (args.baseline.resolve(),)
    for name, (checkout, *flags) in cases.items():
        run = train(checkout, args.clip, "--steps", args.steps, *flags)
        whole = {True: ", plays whole", False: ", falls"}.get(run.get("whole_clip"), "")
        print(f"{name}: {run['seconds']:.0f} s, final score {run['score']:.3f}{whole}", flush=True)


if __name__ == "__main__":
    main()
