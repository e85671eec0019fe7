"""How much an imported file may hold."""

from __future__ import annotations

#: The size of a file, and of all that is unpacked from one.
MAX_BYTES = 2**30
#: The size of a file of settings, in JSON or YAML.
MAX_SETTINGS_BYTES = 16 * 2**20
#: The instructions in a pickle, and the values in it, with each use of a shared one counted.
MAX_VALUES = 1_000_000
#: How deeply the values in a pickle may nest.
MAX_DEPTH = 150
#: The arrays in one model, optimizer slots included.
MAX_ARRAYS = 4096
#: The columns of an encoded observation or action.
MAX_SPACE_SIZE = 2**22
#: The leaves of a nested space.
MAX_SPACE_LEAVES = 1024


class LimitError(Exception):
    """A file is past a limit. The message completes a sentence that starts with its name."""
