"""The DeepMimic humanoid: its task as an environment, policies for it, and their training.

Names are imported on first use, so neither TensorFlow nor pybullet loads until it is needed.
"""

from __future__ import annotations

from deepmimic.sim import gyms
from tfharness import __version__ as __version__
from tfharness.lazy import lazy_exports

__all__, __getattr__ = lazy_exports(
    __name__,
    {
        "sim.env": "DeepMimicEnv DeepMimicVectorEnv",
        "sim.rules": "Rules",
        "skills.catalogue": "Skill load_skill",
        "motion.clip": "Clip",
        "motion.formats": "read_motion write_motion",
        "policies": "load_policy",
        "evaluation": "Score evaluate",
        "training": "train",
    },
)

gyms.register()
