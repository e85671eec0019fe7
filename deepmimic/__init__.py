"""DeepMimic characters: their task as an environment, policies for it, and their training.

The public names are listed in `__init__.pyi`. Each is imported on first use, so neither TensorFlow
nor pybullet loads until it is needed.
"""

import lazy_loader

from deepmimic.sim import gyms
from tfharness import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

gyms.register()
