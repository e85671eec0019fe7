"""Comparing an imported policy with the episodes that its own library played.

A case is a folder with a checkpoint and an `expected.json`, from one of the scripts in `oracles`.
`python -m tests.importers.cases FOLDER` checks every case under a folder. Those in
`tests/fixtures/imported` were written so, and then had their machine's paths blanked.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np

import tfharness as th
from tests.importers.oracles.toy import Toy
from tests.support import FIXTURES

IMPORTED = FIXTURES / "imported"
TOLERANCE = 1e-5


def box_lopsided():
    return Toy("box lopsided")


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def import_case(folder, source=None, **changes):
    case = expected(folder)
    options = dict(case["options"])
    options["env"] = (lambda: Toy(case["spaces"])) if options.get("env") else None
    if options.get("normalizer"):
        options["normalizer"] = folder / options["normalizer"]
    return th.import_policy(
        folder / (source or case["source"].split()[0]), **{**options, **changes}
    )


def largest_error(policy, folder):
    """Over whole episodes, with the policy carrying its own memory."""
    errors, space = [], policy.action_space
    for episode in expected(folder)["episodes"]:
        actor, reward = policy.actor(), None
        for step in episode:
            # Some libraries send actions out of bounds, and our policies never do.
            theirs = space.flatten(space.clip(step["action"], "action"))
            ours = space.flatten(actor(step["obs"], reward))
            errors += [np.abs(np.subtract(a, b, dtype=float)).max() for a, b in zip(ours, theirs)]
            reward = step["reward"]
    return max(errors)


def main(root):
    """Fails if any import is wrong, or over a tenth are refused."""
    warnings.simplefilter("ignore")
    errors, refused = [], 0
    for folder in sorted(path.parent for path in Path(root).rglob("expected.json")):
        for source in expected(folder)["source"].split():
            try:
                with import_case(folder, source) as policy:
                    errors.append(largest_error(policy, folder))
                if errors[-1] > TOLERANCE:
                    print("WRONG", (folder / source).relative_to(root), f"{errors[-1]:.1e}")
            except th.HarnessError as error:
                refused += 1
                print("refused:", error, flush=True)
    wrong = sum(error > TOLERANCE for error in errors)
    print(
        f"{len(errors) - wrong} right, {wrong} wrong, {refused} refused.",
        f"The largest error is {max(errors):.1e}.",
    )
    return int(wrong > 0 or refused > (refused + len(errors)) / 10)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
