"""`import_policy`: telling which library wrote a checkpoint, and making its policy."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Mapping, Sequence, Union

from tfharness import checkpoint
from tfharness.errors import ConfigError
from tfharness.graph.saved_files import find_saved_graph
from tfharness.importers import baselines, spinning_up, vec_normalize
from tfharness.importers.graphs.importer import import_graph
from tfharness.importers.network import Imported
from tfharness.importers.reading.files import (
    ZIP_START,
    Unsupported,
    first_bytes,
    load_pickle,
    read_bytes,
    reading,
)
from tfharness.importers.reading.limits import LimitError
from tfharness.importers.reading.pickles import PICKLE_START
from tfharness.importers.request import Request, spaces_of, started
from tfharness.importers.rllib import checkpoint as rllib_checkpoint
from tfharness.importers.rllib.importer import import_checkpoint
from tfharness.importers.spaces import foreign_space
from tfharness.importers.stable_baselines import container
from tfharness.importers.stable_baselines.importer import import_model
from tfharness.policies.imported.layers import activation_function
from tfharness.policies.neural import NeuralPolicy
from tfharness.rollout.envs.making import EnvSource
from tfharness.spaces import SpaceLike
from tfharness.system.files import PathLike
from tfharness.system.text import check_not_pointer

#: One tensor's name, a list of names that may be written "role=name", or a dict by role.
Tensors = Union[str, Sequence[str], Mapping[str, Union[str, Sequence[str], float]]]

_FACTS = "library", "algorithm", "source", "normalizer", "env"
_LIBRARIES = "RLlib, Stable-Baselines 2, Baselines or Spinning Up"


def import_policy(
    source: PathLike,
    *,
    normalizer: PathLike | bool | None = None,
    env: EnvSource | None = None,
    observation_space: SpaceLike = None,
    action_space: SpaceLike = None,
    activation: str | None = None,
    lstm_gates: str | None = None,
    policy_id: str | None = None,
    scale_observations: bool | None = None,
    normalize_actions: bool | None = None,
    inputs: Tensors = (),
    outputs: Tensors = (),
) -> NeuralPolicy:
    """Make a policy of ours from another library's checkpoint, or from any saved graph.

    The library needn't be installed, and no code in the file is run. The format is told from the
    content. Where it can't tell what the actions would be, the import is refused, naming the
    argument that settles it.

    Args:
        source: A checkpoint of RLlib, Stable-Baselines 2, Baselines or Spinning Up; a Saver
            checkpoint, a frozen graph or a SavedModel; or the folder that holds one.
        normalizer: The file of `VecNormalize`'s statistics. By default it is looked for beside the
            model. False says that the model was trained with none.
        env: The environment's id, or a function that makes it. It gives the spaces where the
            checkpoint has none, and an id becomes the default of `tfharness eval`.
        observation_space: The observation space, in place of `env`'s.
        action_space: The action space, in place of `env`'s.
        activation: The hidden layers' activation, such as "relu", where the checkpoint lacks it.
        lstm_gates: For RLlib's LSTM: "sigmoid" if it was trained on TF 2, "hard_sigmoid" on TF 1.
        policy_id: Which policy of a multi-agent RLlib checkpoint.
        scale_observations: Whether a custom policy of Stable-Baselines passed `scale=True`.
        normalize_actions: RLlib's setting of that name, where its params.json is lost.
        inputs: For a saved graph, the tensors to feed: the observation's, then any state's. A
            name may come with a role ("obs", "state", "seq_lens", "prev_action", "prev_reward"),
            as in "state=c:0", or with a constant to feed it, as in "keep_prob:0=1".
        outputs: For a saved graph, the action's tensor, then the next state's, in the same order.

    Returns:
        The policy, with its observation filter, action scaling and memory inside. Its
        `metadata["imported"]` says where it came from. Close it, or use it in a `with` block.

    Raises:
        CheckpointError: The source is missing, damaged, of an unknown kind or past a limit, has a
            custom network, or needs one of the arguments above.
        ConfigError: An argument has a wrong value.
        EnvError: `env` can't be made.
    """
    if not os.fspath(source):
        raise ConfigError("The name of the checkpoint to import is empty.")
    if normalizer is True:
        raise ConfigError("normalizer must be a file, False for none, or None to look for one.")
    if activation is not None:
        activation_function(activation)
    if lstm_gates not in (None, "sigmoid", "hard_sigmoid"):
        raise ConfigError(f"lstm_gates must be sigmoid or hard_sigmoid, not {lstm_gates!r}.")
    try:
        observations, actions = (None, None) if env is None else spaces_of(env)
        if observation_space is not None:
            observations = foreign_space(observation_space)
        if action_space is not None:
            actions = foreign_space(action_space)
    except (Unsupported, LimitError) as error:
        raise ConfigError(f"Can't import for this environment: {error}") from None
    request = Request(
        observations=observations,
        actions=actions,
        normalizer=normalizer if normalizer is None or normalizer is False else Path(normalizer),
        activation=activation,
        lstm_gates=lstm_gates,
        policy_id=policy_id,
        scale_observations=scale_observations,
        normalize_actions=normalize_actions,
        env=env,
        inputs=_as_words(inputs),
        outputs=_as_words(outputs),
    )
    imported = read_checkpoint(Path(source), request)
    policy = imported.policy_type.restore(imported.content, source)
    if (
        policy.takes_mask
        and env is not None
        and policy.mask_source is None
        and started(env).mask is not None
    ):
        policy.mask_source = "environment"
    facts = {name: imported.facts.get(name) for name in _FACTS}
    policy.metadata["imported"] = {**facts, "env": env} if isinstance(env, str) else facts
    return policy


def read_checkpoint(source: Path, request: Request) -> Imported:
    """Return what the importer of the right library makes of a file or a folder."""
    with reading(source):
        path = _main_file(source, request)
    with reading(path):
        imported = _read_main_file(path, request)
    # Every checkpoint of Ray 2 has these names, and only its folder tells it from the others.
    is_rays = path.name in (rllib_checkpoint.ALGORITHM_STATE, rllib_checkpoint.POLICY_STATE)
    imported.facts["source"] = "/".join(path.absolute().parts[-2 if is_rays else -1 :])
    return imported


def _main_file(source: Path, request: Request) -> Path:
    """The file to read, or for a saved graph whatever `load_graph` takes."""
    if not source.is_dir():
        with_suffix = [Path(f"{source}{suffix}") for suffix in ("", ".zip", ".pkl")]
        return next(filter(Path.exists, with_suffix), source)  # as Stable-Baselines' `load` does
    if request.inputs or request.outputs:
        return spinning_up.newest_save(source) or source
    found = rllib_checkpoint.newest_checkpoint(source) or spinning_up.newest_save(source)
    if found:
        return found
    folder = source / "checkpoints" if (source / "checkpoints").is_dir() else source  # Baselines'
    models = [path for path in sorted(folder.iterdir()) if vec_normalize.may_be_model(path)]
    if models and all(path.name.isdigit() for path in models):
        return max(models, key=lambda path: int(path.name))
    if len(models) > 1:
        names = ", ".join(path.name for path in models[:5])
        raise Unsupported(f"it holds several models. Name one: {names}.")
    if models:
        return models[0]
    beside = [Path(f"{source}{suffix}") for suffix in (".zip", ".pkl")]  # as in the zoo
    return next(filter(vec_normalize.may_be_model, beside), source)


def _read_main_file(path: Path, request: Request) -> Imported:
    start = first_bytes(path)
    check_not_pointer(start, path)
    if start.startswith(ZIP_START):
        return import_model(container.from_zip(read_bytes(path)), path, request)
    if start.startswith(checkpoint.MAGIC):
        raise Unsupported("it is one of ours already. Use load_policy, or `tfharness eval`.")
    if vec_normalize.is_normalizer(path):
        raise Unsupported("it is a normalizer. Give the model, and pass this as --normalizer.")
    if start.startswith(PICKLE_START):
        content = load_pickle(path)
        if container.is_pickled_model(content):
            return import_model(container.from_pickle(content), path, request)
        if rllib_checkpoint.is_checkpoint(content):
            return import_checkpoint(content, path, request)
        if baselines.is_model(content):
            return baselines.import_model(content, path, request)
        raise Unsupported(f"it is a pickle, but not a checkpoint of {_LIBRARIES}.")
    files = find_saved_graph(path)
    if files is None:
        path.stat()
        raise Unsupported(f"it isn't a checkpoint of {_LIBRARIES}, or a saved graph.")
    if files.graph and spinning_up.is_save(files.graph.parent) and not request.outputs:
        return spinning_up.import_save(files.graph.parent, request)
    return import_graph(path, request)


def _as_words(tensors: Tensors) -> list[str]:
    """Any way of naming tensors as the command's own: a list of "name" or "key=value"."""
    if isinstance(tensors, Mapping):
        return [
            f"{key}={float(item) if isinstance(item, bool) else item}"
            for key, value in tensors.items()
            for item in (value if isinstance(value, (list, tuple)) else [value])
        ]
    items = [tensors] if isinstance(tensors, str) else list(tensors or ())
    if not all(isinstance(item, str) for item in items):
        raise ConfigError(f"Tensors are given by name, such as 'ob:0', not as {tensors!r:.80}.")
    return [word for item in items for word in item.replace(",", " ").split()]
