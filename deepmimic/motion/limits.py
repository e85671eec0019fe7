"""The largest motion that is read or made."""

from tfharness.system.text import MEGABYTE

MAX_BYTES = 1024 * MEGABYTE
MAX_FRAMES = 1_000_000
#: Of any one number in a file.
MAX_MAGNITUDE = 1e6
