"""Dependencies are ranges. The exact versions that are tested are in constraints/."""

import re
from pathlib import Path

from setuptools import find_namespace_packages, setup

ROOT = Path(__file__).parent
TF1, TF2 = "python_version < '3.8'", "python_version >= '3.8'"
KERAS_3 = "python_version >= '3.9'"  # where pip picks a TensorFlow whose own Keras has no graphs
# Elsewhere pip would compile pybullet, which often fails. Only the stock skills need it.
HAS_PYBULLET = (
    "sys_platform == 'linux' and platform_machine == 'x86_64' and python_version < '3.12'"
)
HAS_UFBX = "python_version >= '3.9' and (sys_platform != 'win32' or python_version < '3.14')"

setup(
    name="tfharness",
    version=re.findall(r'__version__ = "(.+)"', (ROOT / "tfharness/__init__.py").read_text())[0],
    description="Graph-mode reinforcement learning and DeepMimic, the same on TF 1.15 and TF 2",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.7",
    package_dir={"": "."},  # makes an editable install a plain path, which editors can follow
    packages=find_namespace_packages(
        include=["tfharness", "tfharness.*", "deepmimic", "deepmimic.*"], exclude=["*.__pycache__"]
    ),
    package_data={"": ["py.typed", "*.pyi", "*.json", "*.tfh"]},
    install_requires=[
        f"tensorflow >=1.15.5,<2; {TF1}",
        f"numpy >=1.18.5,<1.19; {TF1}",
        f"protobuf >=3.8,<3.21; {TF1}",
        f"pybullet >=3.2.5,<3.2.6; {TF1} and {HAS_PYBULLET}",  # later wheels need a newer NumPy
        f"importlib-metadata >=4; {TF1}",
        f"tensorflow >=2.3.1,<3; {TF2}",
        f"tf-slim >=1.1; {TF2}",
        f"numpy >=1.18.5,<2.6; {TF2}",  # TensorFlow 2.22 doesn't import under 2.6
        f"pybullet >=3.2.5,<4; {TF2} and {HAS_PYBULLET}",
        # TensorFlow 2.11 and others of its age break under NumPy 2, and don't say so.
        # TensorFlow 2.22 breaks under NumPy 1, and doesn't say so either.
        "numpy <2; python_version < '3.11'",
        "tensorflow <2.21; python_version < '3.11'",
        # From 2.15.1 on it requires a TensorFlow as new. Earlier ones leave an older one in place.
        f"tf-keras >=2.14,<3; {KERAS_3}",
        f"gymnasium >=1.0,<2; {KERAS_3}",
        "gym >=0.23.1,<0.24; python_version < '3.9'",
        "pygame >=2.1,<3; python_version < '3.9'",  # gym 0.23's CartPole imports it
        "cloudpickle >=2",
        "defusedxml >=0.7",
        "fast-simplification >=0.1.3",
        "fast-simplification <0.1.4; python_version < '3.8'",  # the last with a wheel there
        "fast-simplification <0.1.8; python_version == '3.8'",
        "filelock >=3.8",
        "imageio-ffmpeg >=0.4.9",
        "joblib >=1.3",
        "lazy-loader >=0.4",
        "matplotlib >=3.5",
        "mujoco >=2.3.6,<5",
        # Later ones have no wheel there, and pip would try to compile them.
        "mujoco <3.2.4; python_version == '3.8'",
        "mujoco <3.4; python_version == '3.9'",
        "mujoco <3.11; sys_platform == 'darwin' and platform_machine == 'x86_64'",
        "packaging >=21",
        "pillow >=9",
        "platformdirs >=3",
        "psutil >=5.9",
        "py-rattler >=0.20; python_version >= '3.10'",
        "pycollada >=0.8",
        "pycollada <0.9; python_version < '3.9'",
        "pygltflib >=1.16",
        "pyjson5 >=1.6.2",
        "scipy >=1.7",
        "tabulate >=0.9",
        "tqdm >=4.60",
        "trimesh >=3.23",
        "trimesh <4; python_version < '3.9'",  # those stacks may have NumPy 1.18
        f"ufbx >=0.0.5,<0.1; {HAS_UFBX}",
        "uv >=0.9; python_version >= '3.8'",
        "wrapt >=1.12",
    ],
    extras_require={
        "old-programs": [
            "click",
            "gin-config",
            "gym >=0.23.1,<0.24",
            "imageio",
            "networkx",
            "numpy <2.3",  # later ones drop `tostring`, and refuse `float` of an array
            "opencv-python-headless",
            "pandas",
            "pygame >=2.1,<3",
            "pyyaml",
            "ruamel.yaml <0.18",  # later ones drop `load` and `dump`
            "scikit-image",
            "scikit-learn",
            "seaborn",
            f"ale-py >=0.10; {KERAS_3}",
            f"box2d >=2.3.10; {KERAS_3}",
            f"tensorboard; {KERAS_3}",
            f"tensorflow-probability >=0.24; {KERAS_3}",
        ],
        "onnx": ["onnx >=1.14", "tf2onnx >=1.16"],
        "pybullet": ["pybullet >=3.2.5,<4", f"pybullet-envs-gymnasium >=0.5; {KERAS_3}"],
        "ray": ["ray >=2.6"],
        "sb3": [
            "stable-baselines3 >=2.4; python_version >= '3.10'",
            "sb3-contrib >=2.4; python_version >= '3.10'",
        ],
        "test": [
            "pytest >=7.4",
            "pytest-xdist >=3",
            "hypothesis >=6.79",
            "ipykernel >=6",
            "jedi >=0.19",
            "docstring-parser >=0.16",
            "bvh >=0.3",
            "gym >=0.23.1,<0.24",
            "pygame >=2.1,<3",
            f"tensorflow-probability >=0.24; {KERAS_3}",
        ],
        "test-onnx": ["onnxruntime >=1.10"],
        "lint": ["ruff", "mypy", "types-tabulate", "types-tqdm"],
    },
    entry_points={
        "console_scripts": ["tfharness = tfharness.cli:main", "deepmimic = deepmimic.cli:main"],
        "gym.envs": ["__root__ = deepmimic.sim.gyms:register"],
    },
)
