"""pybullet's TensorFlow checkpoints, as policies of ours."""

from __future__ import annotations

import dataclasses
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from deepmimic.assets import pybullet_data
from deepmimic.character.humanoid import humanoid
from deepmimic.engine.base import BULLET, PLANE
from deepmimic.record import Record
from deepmimic.sim.interfaces import PybulletInterface
from deepmimic.sim.rules import TaskConfig
from deepmimic.skills.catalogue import CATALOGUE, STOCK_PREFIX, load_skills
from tfharness import Space
from tfharness.errors import CheckpointError
from tfharness.system.files import PathLike
from tfharness.toolkit import StochasticPolicyConfig

if TYPE_CHECKING:
    from tfharness.toolkit import NeuralPolicy

#: pybullet's trainer has a floating-point clock that makes most actions last 9 physics steps.
SUBSTEPS = 9
_PARTS = ".index", ".data-00000-of-00001"
_LAYERS = {"0/dense": "trunk/0", "1/dense": "trunk/1", "dense": "head"}


def shipped_prefix(skill: str) -> Path | None:
    """The prefix of the checkpoint that pybullet installs for a stock skill, if there is one."""
    return find_prefix(
        pybullet_data() / "data" / "policies" / "humanoid3d" / f"humanoid3d_{skill}.ckpt"
    )


def find_prefix(path: PathLike) -> Path | None:
    """The checkpoint's prefix, if `path` is that or one of its files."""
    prefix = re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", os.fspath(path))
    return Path(prefix) if os.path.isfile(prefix + _PARTS[0]) else None


def skill_in_name(path: PathLike) -> str | None:
    """The stock skill in a checkpoint's name, if that is of the form pybullet gives its own."""
    match = re.match(rf"humanoid3d_({'|'.join(CATALOGUE)})[._]", Path(path).name)
    return match.group(1) if match else None


def load_pybullet_policy(prefix: PathLike) -> NeuralPolicy:
    """The actor of one of pybullet's checkpoints, with its statistics in our normalizer.

    Raises:
        CheckpointError: If it is damaged, or isn't for the humanoid.
    """
    from tfharness.toolkit import restore_policy

    saved = _read_tensors(prefix)
    weights = {
        f"actor/{ours}/{part}": saved[f"main/actor/{theirs}/{part}"]
        for theirs, ours in _LAYERS.items()
        for part in ("kernel", "bias")
    }
    sizes = len(saved["resource/s_norm/mean"]), len(saved["resource/a_norm/mean"])
    expected = PybulletInterface.sizes(humanoid())
    if sizes != expected:
        raise CheckpointError(
            f"{prefix} has {sizes[0]} observations and {sizes[1]} actions, but the humanoid has "
            f"{expected[0]} and {expected[1]}. Is it another character's?"
        )
    # The network gives normalized actions, and undoing that is linear, so the head can do it.
    mean, std = saved["resource/a_norm/mean"], saved["resource/a_norm/std"]
    weights["actor/head/kernel"] = weights["actor/head/kernel"] * std
    weights["actor/head/bias"] = weights["actor/head/bias"] * std + mean
    weights["actor/log_std"] = np.log(0.05 * std)  # pybullet's exploration noise
    weights["obs_norm/mean"] = saved["resource/s_norm/mean"]
    weights["obs_norm/variance"] = saved["resource/s_norm/std"].astype(float) ** 2
    weights["obs_norm/count"] = np.array(0.0)

    hidden = [len(weights[f"actor/trunk/{layer}/bias"]) for layer in range(2)]
    config = StochasticPolicyConfig(
        hidden, "relu", obs_clip=None, obs_min_std=1e-12, rescale_actions=False
    )
    spaces = [
        Space(*np.outer([-np.inf, np.inf], np.ones(size)).astype(np.float32)) for size in sizes
    ]
    task = TaskConfig(PybulletInterface.name, BULLET, SUBSTEPS, PLANE)
    name = skill_in_name(prefix)
    skills = load_skills(STOCK_PREFIX + name) if name else []
    record = Record({"task": dataclasses.asdict(task)}, humanoid(), tuple(skills))
    description = {
        "kind": "stochastic",
        "observation_space": spaces[0].get_state(),
        "action_space": spaces[1].get_state(),
        "config": config.to_dict(),
        "custom_network": False,
        "custom_encoder": False,
        "inputs": {"use_cnn": False, "use_action_mask": False, "mask_source": None},
        "metadata": record.to_metadata(),
    }
    return restore_policy({"policy": description, "weights": weights}, prefix)


def _read_tensors(prefix: PathLike) -> dict[str, np.ndarray]:
    from tfharness.toolkit import tf, v1

    names = [f"main/actor/{layer}/{part}" for layer in _LAYERS for part in ("kernel", "bias")]
    names += [f"resource/{norm}_norm/{part}" for norm in "sa" for part in ("mean", "std")]
    # TensorFlow reads a prefix as a glob pattern, so it gets a copy under a harmless name.
    with tempfile.TemporaryDirectory() as folder:
        try:
            for part in _PARTS:
                shutil.copyfile(f"{prefix}{part}", Path(folder) / f"model{part}")
            reader = v1.train.NewCheckpointReader(str(Path(folder) / "model"))
            return {name: reader.get_tensor(f"agent/{name}") for name in names}
        except OSError as error:
            raise CheckpointError(f"Can't read {error.filename}: {error.strerror}.") from None
        except (tf.errors.OpError, RuntimeError, IndexError, ValueError) as error:
            cause = str(error).partition("\n")[0].replace(folder, "")[:200]
            raise CheckpointError(
                f"{prefix} is damaged, or isn't one of pybullet's DeepMimic checkpoints ({cause})."
            ) from None
