"""The interface that users program against, as plain data.

At a release, `python -m tests.project.interface > tests/fixtures/releases/COMMIT.json` pins it.
"""

import argparse
import dataclasses
import importlib
import inspect
import json

PACKAGES = "tfharness", "deepmimic"
SPECIAL_METHODS = "__call__", "__enter__", "__exit__", "__getitem__", "__len__"


def parameters(function):
    """Each parameter's name, kind, and whether it must be given."""
    variadic = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    found = list(inspect.signature(function).parameters.values())
    # Before Python 3.9, a generic class's signature is that of `Generic.__new__`.
    if inspect.isclass(function) and inspect.isfunction(function.__init__):
        found = list(inspect.signature(function.__init__).parameters.values())[1:]
    return [
        f"{p.name} {p.kind.name.lower()} "
        + ("optional" if p.default is not p.empty or p.kind in variadic else "required")
        for p in found
    ]


def members(kind):
    """The methods, properties and fields of a class that come from our own code."""
    found = {}
    for base in reversed(kind.__mro__):
        if not base.__module__.startswith(PACKAGES):
            continue
        if dataclasses.is_dataclass(base):
            found.update({field.name: None for field in dataclasses.fields(base)})
        for name in vars(base):
            value = getattr(kind, name, None)
            is_method = inspect.isfunction(value) or inspect.ismethod(value)
            found[name] = parameters(value) if is_method else None
    return {
        name: signature
        for name, signature in sorted(found.items())
        if not name.startswith("_") or name in SPECIAL_METHODS
    }


def describe(value):
    if not inspect.isclass(value):
        return {"module": value.__module__, "parameters": parameters(value)}
    description = {
        "module": value.__module__,
        "bases": [b.__name__ for b in value.__mro__[1:] if not b.__name__.startswith("_")],
        "members": members(value),
    }
    if not issubclass(value, BaseException):
        description["parameters"] = parameters(value)
    return description


def public_names():
    names = {}
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            names[f"{package.__name__}.{name}"] = getattr(package, name)
    testing = names.pop("tfharness.testing")
    for name in ("check_env", "check_policy"):
        names[f"tfharness.testing.{name}"] = getattr(testing, name)
    return names


def flags(parser, command):
    """For each command, its positional arguments, and its flags with their choices."""
    own = {"positional": [], "flags": {}}
    found = {command: own}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                found.update(flags(subparser, f"{command} {name}"))
        elif not action.option_strings:
            own["positional"].append("optional" if action.nargs in ("?", "*") else "required")
        for flag in action.option_strings:
            own["flags"][flag] = {
                "takes_value": action.nargs != 0,
                "required": action.required,
                "choices": list(action.choices or ()),
            }
    return found


def commands():
    found = {}
    for package in PACKAGES:
        found.update(flags(importlib.import_module(f"{package}.cli").build_parser(), package))
    return found


if __name__ == "__main__":
    names = {name: describe(value) for name, value in public_names().items()}
    sections = [
        f'"{section}": {{\n'
        + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        + "\n}"
        for section, entries in (("names", names), ("commands", commands()))
    ]
    print("{\n" + ",\n".join(sections) + "\n}")
