"""The time and the score of `deepmimic train` on a clip, here and in a checkout of another release.

The other release runs for fewer steps than it is compared at, if asked, and its time is scaled up.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Dict

from benchmarks.common import child_environment


def train(checkout: Path, clip: Path, steps: int) -> Dict[str, Any]:
    """The command's own summary, and the `seconds` from its start to its end."""
    with tempfile.TemporaryDirectory() as folder:
        words = "train", clip.resolve(), "--out", Path(folder, "run"), "--steps", steps, "--json"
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
    parser.add_argument("--baseline-steps", type=int, default=100_000)
    args = parser.parse_args()
    ours = train(Path(__file__).resolve().parent.parent, args.clip, args.steps)
    print(f"ours: {args.steps:,} steps, {ours['seconds']:.0f} s, score {ours['best_score']:.3f}")
    if args.baseline:
        theirs = train(args.baseline.resolve(), args.clip, args.baseline_steps)
        seconds = theirs["seconds"] + (100_000 - theirs["steps"]) / theirs["steps_per_second"]
        print(
            f"baseline: 100,000 steps, {seconds:.0f} s, {seconds / ours['seconds']:.1f} times ours"
        )


if __name__ == "__main__":
    main()
