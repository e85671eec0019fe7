"""The parts that a project built on tfharness needs, beyond its public names.

`deepmimic` takes from here all that isn't in `tfharness` itself, or in its `errors`, `checkpoint`
or `system`. These names may change between releases. They are listed in `toolkit.pyi`, and each is
imported on first use.
"""

import lazy_loader

# The stub's imports are relative to the package.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__package__, __file__)
