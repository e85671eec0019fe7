"""The largest motion that is read or made."""

from tfharness.system.text import MEGABYTE

MAX_BYTES = 1024 * MEGABYTE
MAX_FRAMES = 1_000_000
#: Of a capture's skeleton, and how deeply they may nest.
MAX_JOINTS, MAX_DEPTH = 2000, 200
#: Frames times joints, in a format whose short file can stand for a long motion.
MAX_JOINT_FRAMES = 20_000_000
#: Frames a second, of a file that doesn't say.
DEFAULT_FPS = 30.0
#: Of any one number in a file.
MAX_MAGNITUDE = 1e6
