"""`tf.contrib.training.HParams`."""

from __future__ import annotations

import json
import numbers
import re
from typing import Any, Mapping

__all__ = ["HParams", "parse_values"]

_ASSIGNMENT = re.compile(
    r"(?P<name>[a-zA-Z][\w.]*)(\[\s*(?P<index>\d+)\s*\])?\s*=\s*"
    r"(\[(?P<items>[^\]]*)\]|(?P<value>[^,\[]*))($|,\s*)"
)


class HParams:
    """Named settings, as attributes. Each keeps the type of its first value."""

    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        if hparam_def is not None:
            raise ValueError("hparam_def isn't put back. Run the program with `--tf 1.15`.")
        #: For each name, the type and whether it is a list of that.
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        """Add a setting."""
        if getattr(self, name, None) is not None:
            raise ValueError(f"Hyperparameter name is reserved: {name}")
        is_list = isinstance(value, (list, tuple))
        if is_list and not value:
            raise ValueError(f"Multi-valued hyperparameters cannot be empty: {name}")
        self._hparam_types[name] = (type(value[0] if is_list else value), is_list)
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        """Change a setting, to a value of its type."""
        kind, is_list = self._hparam_types[name]
        if is_list != isinstance(value, list):
            raise ValueError(f"{name} takes {'a list' if is_list else 'one value'}, not {value!r}.")
        cast = [_cast(name, kind, one) for one in (value if is_list else [value])]
        setattr(self, name, cast if is_list else cast[0])

    def del_hparam(self, name: str) -> None:
        """Remove a setting, if it is there."""
        if hasattr(self, name):
            delattr(self, name)
            del self._hparam_types[name]

    def parse(self, values: str) -> HParams:
        """Change settings as a text such as `rate=0.1,sizes=[8,4]` says."""
        types = {name: kind for name, (kind, _) in self._hparam_types.items()}
        return self.override_from_dict(parse_values(values, types))

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> HParams:
        """Change several settings."""
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    set_from_map = override_from_dict

    def parse_json(self, values_json: str) -> HParams:
        """Change settings as a JSON object says."""
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: Any = None, separators: Any = None, sort_keys: bool = False) -> str:
        """Give the settings as JSON."""
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        """Give the settings by name."""
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        """Give a setting, or `default` if there is none of that name."""
        return getattr(self, key) if key in self else default

    def get_model_structure(self) -> Any:
        """Give what the constructor was given as that."""
        return self._model_structure

    def set_model_structure(self, model_structure: Any) -> None:
        """Keep anything beside the settings."""
        self._model_structure = model_structure

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"


def parse_values(values: str, type_map: Mapping[str, type], ignore_unknown: bool = False) -> dict:
    """Read `a=1,b=[2,3],c[0]=4`, as `{"a": 1, "b": [2, 3], "c": {0: 4}}`."""
    results: dict[str, Any] = {}
    position = 0
    while position < len(values):
        found = _ASSIGNMENT.match(values, position)
        if found is None:
            raise ValueError(f"Malformed hyperparameter value: {values[position:]}")
        position, name = found.end(), found["name"]
        if name not in type_map:
            if ignore_unknown:
                continue
            raise ValueError(f"Unknown hyperparameter type for {name}")
        holder, key = results, name
        if found["index"] is not None:
            holder, key = results.setdefault(name, {}), int(found["index"])
        if not isinstance(holder, dict) or key in holder:
            raise ValueError(f"Multiple assignments to variable {name!r} in {values}")
        if found["items"] is None:
            holder[key] = _read(name, type_map[name], found["value"])
        else:
            words = filter(None, re.split("[ ,]", found["items"]))
            holder[key] = [_read(name, type_map[name], word) for word in words]
    return results


def _read(name: str, kind: type, text: str) -> Any:
    try:
        if kind is bool:
            return text in ("true", "True") or (text not in ("false", "False") and bool(int(text)))
        return kind(text)
    except (ValueError, TypeError):
        raise ValueError(
            f"Could not parse hparam {name!r} of type {kind.__name__}: {text!r}"
        ) from None


def _cast(name: str, kind: type, value: Any) -> Any:
    if kind is type(None):
        return value
    loses_something = (
        (issubclass(kind, (str, bytes)) and not isinstance(value, (str, bytes)))
        or issubclass(kind, bool) != isinstance(value, bool)
        or (issubclass(kind, numbers.Integral) and not isinstance(value, numbers.Integral))
        or (issubclass(kind, numbers.Number) and not isinstance(value, numbers.Number))
    )
    if loses_something:
        raise ValueError(f"Could not cast hparam {name!r} of type {kind.__name__} from {value!r}")
    return kind(value)
