"""The functions of `tf.contrib.lookup` whose arguments TensorFlow has renamed."""

from __future__ import annotations

from typing import Any

from tensorflow.python.ops import lookup_ops

__all__ = [
    "index_table_from_tensor",
    "index_to_string",
    "index_to_string_table_from_tensor",
    "string_to_index",
    "string_to_index_table_from_tensor",
]


def index_table_from_tensor(mapping: Any, *args: Any, **kwargs: Any) -> Any:
    """Make a table from each string of `mapping` to its place."""
    return lookup_ops.index_table_from_tensor(mapping, *args, **kwargs)


def index_to_string_table_from_tensor(mapping: Any, *args: Any, **kwargs: Any) -> Any:
    """Make a table from each place in `mapping` to its string."""
    return lookup_ops.index_to_string_table_from_tensor(mapping, *args, **kwargs)


def string_to_index(tensor: Any, mapping: Any, default_value: int = -1, name: Any = None) -> Any:
    """Give the place of each string in `mapping`."""
    return index_table_from_tensor(mapping, default_value=default_value, name=name).lookup(tensor)


def index_to_string(tensor: Any, mapping: Any, default_value: str = "UNK", name: Any = None) -> Any:
    """Give the string at each place in `mapping`."""
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)


string_to_index_table_from_tensor = index_table_from_tensor
