"""Graph-mode TensorFlow for reinforcement learning, the same on TF 1.15 and TF 2.

The public names are listed in `__init__.pyi`. Each is imported on first use, so TensorFlow loads
only when something needs a graph.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
