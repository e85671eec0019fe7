"""What the two commands share."""

from tfharness.cli.arguments import count as count
from tfharness.cli.command import BAD_INPUT as BAD_INPUT
from tfharness.cli.command import FAILED as FAILED
from tfharness.cli.command import Parser as Parser
from tfharness.cli.command import Result as Result
from tfharness.cli.command import add_command as add_command
from tfharness.cli.execution import execute as execute
from tfharness.cli.startup import load_tensorflow as load_tensorflow
from tfharness.cli.training import add_training_flags as add_training_flags
from tfharness.cli.training import settings_from as settings_from
from tfharness.cli.training import training_result as training_result
from tfharness.system.output import say as say
