# Editors and mypy read this file, and toolkit.py imports each name in it on first use.

from .agents.base import agent_section as agent_section
from .cli.arguments import count as count
from .cli.command import Commands as Commands
from .cli.command import Parser as Parser
from .cli.command import Result as Result
from .cli.command import add_command as add_command
from .cli.execution import execute as execute
from .cli.startup import load_tensorflow as load_tensorflow
from .cli.training import add_training_flags as add_training_flags
from .cli.training import settings_from as settings_from
from .cli.training import training_result as training_result
from .config import MAX_LAYER_SIZE as MAX_LAYER_SIZE
from .config import StochasticPolicyConfig as StochasticPolicyConfig
from .graph.compat import Tensor as Tensor
from .graph.compat import tf as tf
from .graph.compat import v1 as v1
from .graph.layers import Module as Module
from .policies.loading import restore_policy as restore_policy
from .policies.neural import NeuralPolicy as NeuralPolicy
from .policies.stochastic import StochasticPolicy as StochasticPolicy
from .rollout.envs.checked import gym_libraries as gym_libraries
from .rollout.vector import make_vector_env as make_vector_env
from .runs.loop import Run as Run
from .runs.loop import check_limits as check_limits
from .runs.loop import check_unchanged as check_unchanged
from .system.output import say as say
