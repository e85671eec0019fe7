"""The loop that trains an agent in a run folder."""

from tfharness.runs.folder import Run as Run
from tfharness.runs.folder import check_limits as check_limits
from tfharness.runs.folder import check_unchanged as check_unchanged
