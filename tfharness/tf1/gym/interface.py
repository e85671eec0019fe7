"""The old interface of environments, wrappers and spaces."""

from __future__ import annotations

import inspect
import sys
import warnings
from typing import Any, Callable

import gym
import numpy as np

from tfharness.tf1.gym import streams
from tfharness.tf1.modules import Names, add_missing, gone, provide
from tfharness.tf1.probe.hooks import wrap

#: Until this day, when gym 0.11 came out, every space drew from one stream with the seed 0.
_OWN_STREAMS = "2019-02-06"
#: Until this day, when gym 0.9.6 came out, `MultiDiscrete` took each part's lowest and highest.
_SIZES = "2018-02-01"
#: Until gym 0.9.6, a subclass defined each of these with an underscore before its name.
_METHODS = "step reset render close seed observation action reverse_action reward"
_OURS = "tfharness.tf1.gym"


def put_back(day: str) -> None:
    """Change gym's base classes, and add the modules and wrappers that it has dropped."""
    warnings.filterwarnings("ignore", r".*WARN: .*(is out of date|deprecated|precision lowered)")
    _put_back_methods()
    _put_back_spaces(day)
    classes = Names(f"{_OURS}.classes", "GoalEnv")
    add_missing("gym", classes, {"undo_logger_setup": lambda: None})
    add_missing("gym.core", classes)
    add_missing("gym.logger", {"setLevel": gym.logger.set_level, "warning": gym.logger.warn})
    add_missing("gym.wrappers", Names(f"{_OURS}.classes", "FlattenDictWrapper"))
    add_missing("gym.wrappers", Names(f"{_OURS}.monitor", "Monitor"))
    add_missing("gym.utils", {"reraise": _reraise})
    provide("gym.wrappers.monitor", f"{_OURS}.monitor")
    provide("gym.envs.toy_text.discrete", f"{_OURS}.classes")
    provide("gym.envs.classic_control.rendering", f"{_OURS}.viewer")
    provide("gym.spaces.prng", {"np_random": streams.shared, "seed": streams.shared.seed})
    add_missing("gym.spaces", {"np_random": streams.shared, "seed": streams.shared.seed})


def _reraise(prefix: str | None = None, suffix: str | None = None) -> None:
    raise gym.error.Error(" ".join(filter(None, [prefix, str(sys.exc_info()[1]), suffix])))


def _put_back_methods() -> None:
    bases = (gym.Env, gym.Wrapper, gym.ObservationWrapper, gym.ActionWrapper, gym.RewardWrapper)
    before = vars(gym.Env).get("__init_subclass__")

    def take_old_methods(kind: type, **options: object) -> None:
        if before is None:
            super(gym.Env, kind).__init_subclass__(**options)
        else:
            before.__func__(kind, **options)
        for name in _METHODS.split():
            inherited = (getattr(base, name, None) for base in bases)
            if callable(vars(kind).get(f"_{name}")) and getattr(kind, name, None) in inherited:
                setattr(kind, name, _calling(f"_{name}"))

    gym.Env.__init_subclass__ = classmethod(take_old_methods)
    # A wrapper of that time reached the environment through `super()._step`.
    gym.Wrapper._step = lambda wrapper, action: wrapper.env.step(action)
    gym.Wrapper._reset = lambda wrapper, **options: wrapper.env.reset(**options)

    @wrap(gym.Wrapper, "render")
    def _render(render: Any, wrapper: Any, *args: Any, **options: Any) -> object:
        if options.pop("close", False):
            return wrapper.close()
        return render(wrapper, *args, **options)


def _calling(name: str) -> Callable[..., object]:
    def method(env: object, *args: object, **kwargs: object) -> object:
        old = getattr(env, name)
        if name == "_seed" and not args and not kwargs and inspect.signature(old).parameters:
            return old(None)
        return old(*args, **kwargs)

    return method


def _put_back_spaces(day: str) -> None:
    space, box = gym.spaces.Space, gym.spaces.Box
    # Programs' own spaces assign these, often without calling the constructor of their base.
    space._np_random = space._shape = space.dtype = None
    for kind in (space, box, gym.spaces.MultiBinary, gym.spaces.MultiDiscrete):
        kind.shape = kind.shape.setter(lambda self, shape: setattr(self, "_shape", shape))
    own_stream = space.np_random.fget

    def stream(self: Any) -> object:
        return (
            streams.shared if self._np_random is None and day < _OWN_STREAMS else own_stream(self)
        )

    space.np_random = property(stream, lambda self, value: setattr(self, "_np_random", value))

    def contains(self: Any, x: object) -> bool:
        values = np.asarray(x)  # of any dtype
        return values.shape == self.shape and bool(
            ((values >= self.low) & (values <= self.high)).all()
        )

    box.contains = contains

    @wrap(gym.spaces.MultiDiscrete, "__init__")
    def _ranges(init: Callable[..., None], self: Any, nvec: Any, *args: Any, **kwargs: Any) -> None:
        if day < _SIZES and np.shape(nvec)[1:] == (2,):
            self.low, self.high = np.transpose(nvec)
            if self.low.any():
                raise gym.error.Error(gone("gym.spaces.MultiDiscrete with a range above 0"))
            nvec, self.num_discrete_space = self.high + 1, len(nvec)
        init(self, nvec, *args, **kwargs)

    @wrap(gym.spaces.Discrete, "__init__")
    def _discrete(init: Callable[..., None], self: Any, n: int, *args: Any, **kwargs: Any) -> None:
        init(self, n or 1, *args, **kwargs)  # it could have no choices at all
        self.n = int(n)
