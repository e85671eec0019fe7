"""The well-known packages: the only ones that are installed just because a program imports them."""

from __future__ import annotations

_SAME_NAME = """
    attrdict blosc click cloudpickle colorama cycler cython dill docopt easydict fire flask
    future gensim graphviz gym h5py imageio imgaug ipdb ipywidgets jinja2 joblib jsonpickle keras
    librosa lxml lz4 markdown matplotlib mock more_itertools moviepy mpi4py msgpack munch natsort
    networkx nltk nose numba numexpr numpy openpyxl optuna pandas parameterized pathos plotly
    prettytable psutil pybullet pydot pygame pyglet pymunk pyparsing pytest pytz regex requests
    scipy seaborn sentencepiece setproctitle shapely simplejson six sortedcontainers statsmodels
    sympy tables tabulate tensorforce tensorlayer termcolor tflearn toolz tqdm trfl ujson unidecode
    xlrd
"""
#: For each import name, the package that provides it.
BY_IMPORT = {
    **{name: name.replace("_", "-") for name in _SAME_NAME.split()},
    "Box2D": "box2d",
    "IPython": "ipython",
    "PIL": "pillow",
    "absl": "absl-py",
    "atari_py": "atari-py",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "dopamine": "dopamine-rl",
    "gflags": "python-gflags",
    "gin": "gin-config",
    "mpl_toolkits": "matplotlib",
    "progressbar": "progressbar2",
    "pyDOE": "pydoe",
    "pybullet_data": "pybullet",
    "pybullet_envs": "pybullet",
    "pybullet_utils": "pybullet",
    "pylab": "matplotlib",
    "rl": "keras-rl",
    "ruamel": "ruamel-yaml",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "sonnet": "dm-sonnet",
    "stable_baselines": "stable-baselines",
    "tensorboardX": "tensorboardx",
    "tensorflow_datasets": "tensorflow-datasets",
    "tensorflow_hub": "tensorflow-hub",
    "tensorflow_probability": "tensorflow-probability",
    "tf_agents": "tf-agents",
    "tf_slim": "tf-slim",
    "tree": "dm-tree",
    "yaml": "pyyaml",
    "zmq": "pyzmq",
}
#: What an import needs, and its package doesn't ask for.
UNSTATED = {
    "pybullet_envs": ["gym"],
    "sonnet": ["tensorflow-probability"],
    "trfl": ["tensorflow-probability"],
}
_GYM_0_23 = ["gym>=0.23.1,<0.24", "pygame"]
_GAMES = "Pong|Breakout|SpaceInvaders|MsPacman|Seaquest|Qbert|BeamRider|Enduro|Assault|Boxing"
#: What a program needs if its source or arguments match, whatever its day says.
BY_USE = {
    r"(?s)scipy.*\b(imresize|imrotate|toimage|bytescale)\b": ["scipy<1.3", "pillow"],
    r"\b(misc|ndimage)(\.|\s+import\s.*)(imread|imsave)\b": ["scipy<1.3", "pillow"],
    r"spaces(\.|\s+import\s.*)prng\b": ["gym<0.11"],
    r"toy_text\.utils|\b(Pendulum|FrozenLake|FrozenLake8x8|Blackjack)-v1\b": _GYM_0_23,
    r"\b(LunarLander|BipedalWalker|CarRacing)\w*-v\d": ["box2d"],
    rf"\b({_GAMES})(-ram)?(NoFrameskip|Deterministic)?-v\d": [
        "atari-py",
        "opencv-python-headless",
        "pillow",
    ],
    # Keras 2.3 fails on a function that has updates and no outputs.
    r"(?s)keras.*\bfunction\([^()]*,\s*(outputs=)?\[\],": ["keras<2.3"],
}
# Compiling these takes many minutes or fails, so only a version with a wheel will do.
_COMPILED = """
    atari-py box2d cython dm-tree grpcio h5py kiwisolver llvmlite lxml matplotlib numba numexpr
    numpy opencv-contrib-python opencv-python opencv-python-headless pandas pillow pybullet pygame
    pywavelets pyzmq scikit-image scikit-learn scipy sentencepiece shapely statsmodels tables
"""
# `--tf` chooses these, whatever a requirements file says.
_TENSORFLOW = """
    tensorflow tensorflow-gpu tensorflow-cpu tf-nightly tf-nightly-gpu tensorboard
    tensorflow-tensorboard tensorflow-estimator
"""
COMPILED = _COMPILED.split()
TENSORFLOW = _TENSORFLOW.split()
