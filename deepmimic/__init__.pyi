# Editors and mypy read this file, and the package imports each name in it on first use.

from .character.loading import load_character as load_character
from .character.model import Character as Character
from .episodes import Score as Score
from .evaluation import evaluate as evaluate
from .motion.clip import Clip as Clip
from .motion.formats import read_motion as read_motion
from .motion.formats import write_motion as write_motion
from .motion.joining import join_motions as join_motions
from .policies import load_policy as load_policy
from .policies import make_env as make_env
from .policies import rules_for as rules_for
from .sim.env import DeepMimicEnv as DeepMimicEnv
from .sim.env import DeepMimicVectorEnv as DeepMimicVectorEnv
from .sim.rules import Rules as Rules
from .skills.catalogue import Skill as Skill
from .skills.catalogue import load_skill as load_skill
from .training.train import train as train

__version__: str
