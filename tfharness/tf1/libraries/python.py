"""What the standard library and setuptools have dropped since TF 1's last Python, 3.7."""

from __future__ import annotations

import collections
import collections.abc
import importlib.machinery
import importlib.util
import inspect
import math
import numbers
import os
import random
import sys
import threading
import time
import types
from typing import Any, Callable

from tfharness.tf1.modules import Names, add_missing, provide
from tfharness.tf1.probe.hooks import after_import, wrap

_ArgSpec = collections.namedtuple("_ArgSpec", "args varargs keywords defaults")
_ASSERTIONS = {
    "assert_": "assertTrue",
    "assertAlmostEquals": "assertAlmostEqual",
    "assertEquals": "assertEqual",
    "assertNotEquals": "assertNotEqual",
    "assertRaisesRegexp": "assertRaisesRegex",
    "assertRegexpMatches": "assertRegex",
}


def put_back() -> None:
    """Add the old names, and let `random` take what it used to."""
    for name in collections.abc.__all__:
        vars(collections).setdefault(name, vars(collections.abc).get(name))
    vars(time).setdefault("clock", time.process_time)
    vars(inspect).setdefault("getargspec", lambda f: _ArgSpec(*inspect.getfullargspec(f)[:4]))
    threading.Thread.isAlive = threading.Thread.is_alive  # type: ignore[attr-defined]
    add_missing("fractions", {"gcd": math.gcd})
    add_missing("base64", Names("base64", "encodestring=encodebytes decodestring=decodebytes"))
    after_import("unittest", _put_back_assertions)
    if sys.version_info >= (3, 11):
        _put_back_random()
    if importlib.util.find_spec("imp") is None:
        names = Names("importlib", "reload")
        provide("imp", {"load_source": _load_source, "new_module": types.ModuleType}, names)
    if importlib.util.find_spec("pkg_resources") is None:
        provide(
            "pkg_resources",
            {"resource_filename": _resource_filename},
            Names("packaging.version", "parse_version=parse"),
            Names(
                "importlib.metadata",
                "get_distribution=distribution DistributionNotFound=PackageNotFoundError",
            ),
        )


def _put_back_assertions(unittest: Any) -> None:
    for old, new in _ASSERTIONS.items():
        if not hasattr(unittest.TestCase, old):
            setattr(unittest.TestCase, old, getattr(unittest.TestCase, new))


def _put_back_random() -> None:
    @wrap(random.Random, "seed")
    def _seed(seed: Callable[..., None], stream: object, a: Any = None, version: int = 2) -> None:
        if not isinstance(a, (type(None), int, float, str, bytes, bytearray)):
            a = hash(a) % 2**64  # what Python did with any other seed, such as NumPy's integers
        seed(stream, a, version)

    @wrap(random.Random, "sample")
    def _sample(sample: Any, stream: object, population: Any, *args: Any, **kwargs: Any) -> object:
        if isinstance(population, collections.abc.Set):
            population = tuple(population)
        return sample(stream, population, *args, **kwargs)

    if sys.version_info >= (3, 12):

        @wrap(random.Random, "randrange")
        def _randrange(randrange: Any, stream: object, *args: Any, **kwargs: Any) -> object:
            whole = (int(x) if isinstance(x, numbers.Real) and x % 1 == 0 else x for x in args)
            return randrange(stream, *whole, **kwargs)

    for name in ("seed", "sample", "randrange"):
        setattr(random, name, getattr(random._inst, name))


def _load_source(name: str, path: str, file: object = None) -> types.ModuleType:
    loader = importlib.machinery.SourceFileLoader(name, path)
    spec: Any = importlib.util.spec_from_file_location(name, path, loader=loader)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _resource_filename(package: str, name: str) -> str:
    return os.path.join(os.path.dirname(str(importlib.import_module(package).__file__)), name)
